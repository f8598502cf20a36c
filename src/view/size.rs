//! What the kernel takes a file's size to be.
//!
//! Cached reads, `copy_file_range` and `sendfile` end at that size, and the kernel discards a reply
//! that would correct it if any invalidation arrives while the request is out. So after the host
//! has resized a file they could come back short or padded with zeros. The daemon therefore sets the
//! size itself, and until it is certain, opens go around the pages.

use std::sync::Arc;
use std::time::Duration;

use super::handles::Handle;
use super::nodes::NodeId;
use super::stat::Stat;
use super::{Attributes, Call, View};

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

    /// The kernel has at least this size.
    fn confirm(&mut self, size: u64) {
        if self.most() == size {
            *self = KnownSize::exactly(size);
        }
    }

    /// A change through the view has reached `end`.
    pub fn extend(&mut self, end: u64) {
        self.0 = self.0 & UNCERTAIN | self.most().max(end);
    }
}

impl Call<'_> {
    /// Calls `reply`, perhaps later and on another thread, once the kernel has an open file's size.
    /// It may discard the reply and still pass it on, to a program that then maps up to that size.
    pub fn after_stat(
        &self,
        view: &Arc<View>,
        id: NodeId,
        attributes: Attributes,
        reply: impl FnOnce(Attributes) + Send + 'static,
    ) {
        let stat = attributes.stat;
        // The view's own writes bring the kernel their size, and a smaller one needs this reply.
        let is_behind = view.handles.reader(id).is_some()
            && view.handles.find(id, Handle::is_writing).is_none()
            && view.handles.content_end(id).is_some_and(|end| end < stat.size)
            && !view.reconcile_size(id, &stat)
            && !view.may_have_more(id, stat.size);
        if !is_behind || self.is_companions() {
            return reply(attributes);
        }
        // The policy may have changed by then, so nothing is to be cached.
        let reply = move || reply(Attributes { stat, lifetime: Duration::ZERO });
        view.clone().tell_growth(id, stat.size, reply);
    }
}

impl View {
    pub(super) fn note_size(&self, id: NodeId, note: impl FnOnce(&mut KnownSize)) {
        if let Some(node) = self.nodes.lock().get_mut(id) {
            note(&mut node.size);
        }
    }

    /// Notes a file's real size, and says whether the kernel is sure to have it already.
    pub(super) fn reconcile_size(&self, id: NodeId, stat: &Stat) -> bool {
        self.nodes.lock().get_mut(id).is_none_or(|node| {
            match node.has_attributes_of(stat) {
                true => node.size.show(stat),
                false => node.size.offer(stat.size),
            }
            node.size == KnownSize::exactly(stat.size)
        })
    }

    fn may_have_more(&self, id: NodeId, size: u64) -> bool {
        self.nodes.lock().get(id).is_some_and(|node| node.size.most() > size)
    }

    /// Drops a file's pages and gives the kernel its `size`, and then calls `done` on another thread.
    pub(super) fn tell_size(
        self: Arc<Self>,
        id: NodeId,
        size: u64,
        done: impl FnOnce() + Send + 'static,
    ) {
        if !self.may_have_more(id, size) {
            return self.tell_growth(id, size, done);
        }
        // An announcement waits for the file's lock, whose holder may be waiting for the refresher.
        // Without the thread the reply is dropped, which fails its request.
        let _ = crate::sys::priority::spawn("resize", move || {
            self.announce_now(id);
            self.tell_growth(id, size, done);
        });
    }

    /// The same, but leaves the kernel's size alone if it is larger.
    fn tell_growth(self: Arc<Self>, id: NodeId, size: u64, done: impl FnOnce() + Send + 'static) {
        self.clone().coherence.refresh_then(id, move || {
            self.announcing.wait_out(id);
            if let Some(sent) = self.raise_size(id, size) {
                self.note_size(id, |known| known.confirm(sent));
            }
            done();
        });
    }

    /// Drops the nodes' pages, and lets the open files among them reach their new ends. Never call
    /// it on a worker or under a lock.
    pub(super) fn renew_contents(&self, ids: Vec<NodeId>) {
        let resized: Vec<_> = (ids.iter())
            .filter_map(|&id| Some((id, self.stat_open(id)?)))
            .filter(|(id, stat)| !self.reconcile_size(*id, stat))
            .collect();
        self.coherence.kernel().inspect(|kernel| kernel.drop_contents(ids));
        resized.into_iter().for_each(|(id, stat)| _ = self.raise_size(id, stat.size));
    }
}
