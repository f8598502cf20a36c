//! What the kernel takes a file's size to be.
//!
//! Cached reads, `copy_file_range` and `sendfile` end at that size, and the kernel discards a reply
//! that would correct it if any invalidation arrives while the request is out. So after the host
//! has resized a file they could come back short or padded with zeros. The daemon therefore sets the
//! size itself, and until it is certain, opens go around the pages.

use std::sync::Arc;
use std::time::Duration;

use super::View;
use super::nodes::NodeId;
use super::stat::Stat;

/// The invalidations that follow a change have all been sent by then.
const QUIET: Duration = Duration::from_secs(1);
/// No size has this bit, and a node has no room for a flag beside it.
const UNCERTAIN: u64 = 1 << 63;

/// The kernel's size, or the most that it can be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct KnownSize(u64);

impl KnownSize {
    /// A node's first size is never discarded.
    pub fn exactly(size: u64) -> KnownSize {
        KnownSize(size)
    }

    fn at_most(size: u64) -> KnownSize {
        KnownSize(size | UNCERTAIN)
    }

    pub fn most(self) -> u64 {
        self.0 & !UNCERTAIN
    }

    /// The kernel may or may not take on this size.
    pub fn offer(&mut self, size: u64) {
        if *self != KnownSize::exactly(size) {
            *self = KnownSize::at_most(self.most().max(size));
        }
    }

    pub fn show(&mut self, stat: &Stat) {
        let is_quiet = || stat.changed.elapsed().is_ok_and(|age| age > QUIET);
        if *self != KnownSize::exactly(stat.size) && is_quiet() {
            *self = KnownSize::exactly(stat.size);
        }
        self.offer(stat.size);
    }

    /// The kernel will take on this size, though it may not have done so yet.
    pub fn announce(&mut self, size: u64) {
        if *self != KnownSize::exactly(size) {
            *self = KnownSize::at_most(size);
        }
    }

    /// A change through the view has reached `end`.
    pub fn extend(&mut self, end: u64) {
        self.0 = self.0 & UNCERTAIN | self.most().max(end);
    }
}

impl View {
    pub(super) fn note_size(&self, id: NodeId, note: impl FnOnce(&mut KnownSize)) {
        if let Some(node) = self.nodes.lock().get_mut(id) {
            note(&mut node.size);
        }
    }

    /// If not, the caller is taken to be about to tell it.
    pub(super) fn kernel_knows_size(&self, id: NodeId, stat: &Stat) -> bool {
        self.nodes.lock().get_mut(id).is_none_or(|node| {
            if node.has_attributes_of(stat) {
                node.size.show(stat);
            }
            node.size.offer(stat.size);
            node.size == KnownSize::exactly(stat.size)
        })
    }

    /// Drops a file's pages and gives the kernel its `size`, and then calls `done` on another thread.
    pub(super) fn tell_size(
        self: Arc<Self>,
        id: NodeId,
        size: u64,
        done: impl FnOnce() + Send + 'static,
    ) {
        let has_shrunk = self.nodes.lock().get(id).is_some_and(|node| node.size.most() > size);
        let raise = move |view: Arc<View>| {
            view.clone().coherence.refresh_then(id, move || {
                view.announcing.wait_out(id);
                view.raise_size(id, size);
                done();
            });
        };
        if !has_shrunk {
            return raise(self);
        }
        // An announcement waits for the file's lock, whose holder may be waiting for the refresher.
        // Without the thread the reply is dropped, which fails its request.
        let _ = crate::sys::priority::spawn("resize", move || {
            self.announce_now(id);
            raise(self);
        });
    }

    /// Drops the nodes' pages, and lets the open files among them reach their new ends. Never call
    /// it on a worker or under a lock.
    pub(super) fn renew_contents(&self, ids: Vec<NodeId>) {
        let resized: Vec<_> = (ids.iter())
            .filter_map(|&id| Some((id, self.stat_open(id)?)))
            .filter(|(id, stat)| !self.kernel_knows_size(*id, stat))
            .collect();
        self.coherence.kernel().inspect(|kernel| kernel.drop_contents(ids));
        resized.into_iter().for_each(|(id, stat)| self.raise_size(id, stat.size));
    }
}
