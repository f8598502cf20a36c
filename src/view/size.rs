//! What the kernel takes a file's size to be.
//!
//! Cached reads end at that size, and the kernel discards a reply that would correct it if any
//! invalidation arrives while the request is out. So after the host has resized a file, a cached
//! read may come back short or padded with zeros. Until the size is certain, opens go around the pages.

use std::time::Duration;

use super::View;
use super::nodes::NodeId;
use super::stat::Stat;

/// The invalidations that follow a change have all been sent by then.
const QUIET: Duration = Duration::from_secs(1);
const UNCERTAIN: u64 = u64::MAX;

#[derive(Clone, Copy)]
pub struct KnownSize(u64);

impl KnownSize {
    /// A node's first size is never discarded.
    pub fn exactly(size: u64) -> KnownSize {
        KnownSize(size)
    }

    pub fn show(&mut self, stat: &Stat) {
        if self.0 != stat.size {
            let quiet = stat.changed.elapsed().is_ok_and(|age| age > QUIET);
            self.0 = if quiet { stat.size } else { UNCERTAIN };
        }
    }
}

impl View {
    pub(super) fn kernel_knows_size(&self, id: NodeId, stat: &Stat) -> bool {
        self.nodes.lock().get_mut(id).is_none_or(|node| {
            if node.has_attributes_of(stat) {
                node.size.show(stat);
            }
            node.size.0 == stat.size
        })
    }

    /// For an open file whose pages were dropped after it had `size`.
    pub(super) fn tell_size(&self, id: NodeId, size: u64) {
        let _turn = self.handles.turn(id);
        let now = self.handles.any(id).and_then(|handle| handle.file().metadata().ok());
        if let Some((kernel, now)) = self.coherence.kernel().zip(now) {
            kernel.extend(id, size.min(now.len()));
        }
    }

    /// Notes a write through the view that reached `end`.
    pub(super) fn extended(&self, id: NodeId, end: u64) {
        self.nodes.lock().get_mut(id).into_iter().for_each(|it| it.size.0 = it.size.0.max(end));
    }

    pub(super) fn resized(&self, id: NodeId, size: u64) {
        self.nodes.lock().get_mut(id).into_iter().for_each(|it| it.size.0 = size);
    }
}
