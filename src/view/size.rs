//! What the kernel takes a file's size to be.
//!
//! Cached reads end at that size, and the kernel discards a reply that would correct it if any
//! invalidation arrives while the request is out. So after the host has resized a file, a cached
//! read may come back short or padded with zeros. Until the size is certain, opens go around the pages.

use std::time::Duration;

use rustix::fs::OFlags;
use rustix::io::Result;

use super::call::DAEMON;
use super::handles::{Handle, HandleId};
use super::nodes::NodeId;
use super::stat::Stat;
use super::{At, Op, View};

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

    /// Raises the kernel's size to `size` for `asker`, whose request is waiting. Never call it on a
    /// worker or under a lock.
    ///
    /// The only way is to store the last byte, which could undo a write to it through a mapping. So
    /// it is not done where another handle may be mapped, nor to SQLite's index.
    pub(super) fn tell_size(&self, node: NodeId, asker: HandleId, size: u64) {
        self.announcing.wait_out(node);
        let may_map = |other: &Handle| other.id != asker && other.access == OFlags::RDWR;
        let is_safe = self.handles.find(node, may_map).is_none() && !self.is_index(node);
        let reader = self.handles.reader(node).filter(|_| is_safe);
        let Some((kernel, reader)) = self.coherence.kernel().zip(reader) else { return };
        let at = At { node, handle: reader.id, offset: size.saturating_sub(1) };
        let first = |bytes: Result<&[u8]>| bytes.ok()?.first().copied();
        if let Some(last) = self.call(DAEMON, Op::Read, |call| call.read(at, 1, first)) {
            kernel.extend(node, at.offset, last);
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
