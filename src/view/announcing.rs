//! Raising inotify events in the view for the host's edits.
//!
//! Only a change through the mount raises one, so the companion makes one that changes nothing. The
//! kernel takes the size in the answer on trust, however late it gets to it. The companion's next
//! request, a `stat`, shows that it has. That is also the only sure way to lower the kernel's size.

use std::time::Duration;

use foldhash::HashSet;
use parking_lot::{Condvar, Mutex};
use rustix::fs::FileType;
use rustix::io::Result;

use super::call::DAEMON;
use super::handles::Handle;
use super::nodes::{Name, NodeId};
use super::{Attributes, Call, Op, View};
use crate::policy::Read;

/// Of each batch, so that a build on the host does not keep the view busy.
const MOST_ANNOUNCED: usize = 64;
/// How long anything waits for the companion, which may have been stopped.
pub const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Announcing {
    /// The node whose answer is under way, and the thread that asked.
    pending: Mutex<Option<(NodeId, u32)>>,
    ended: Condvar,
}

impl Announcing {
    pub fn heard_from(&self, thread: u32) {
        if self.pending.lock().take_if(|(_, announcer)| *announcer == thread).is_some() {
            self.ended.notify_all();
        }
    }

    /// Returns once no earlier answer can still change the node's size.
    pub fn wait_out(&self, node: NodeId) {
        let is_pending =
            |pending: &mut Option<(NodeId, u32)>| pending.is_some_and(|it| it.0 == node);
        let mut pending = self.pending.lock();
        if self.ended.wait_while_for(&mut pending, is_pending, PATIENCE).timed_out() {
            *pending = None;
        }
    }
}

impl Call<'_> {
    pub fn answer_announcement(&self, node: NodeId) -> Result<Attributes> {
        *self.view.announcing.pending.lock() = Some((node, self.caller.pid));
        let attributes = self.current_attributes(node, None)?;
        self.view.note_size(node, |known| known.announce(attributes.stat.size));
        Ok(attributes)
    }
}

impl View {
    /// Waits for the companion. Never call it on a worker or under a lock.
    pub(super) fn announce_now(&self, node: NodeId) {
        let path = self.call(DAEMON, Op::Stat, |call| {
            let subject = call.visible(node).ok().filter(|subject| subject.place.named)?;
            Some(self.store.disk.relative(subject.path()).to_owned())
        });
        if let Some((kernel, path)) = self.coherence.kernel().zip(path) {
            kernel.announce_now(&path);
        }
    }

    /// Watchers in the view hear of a changed entry, or of its directory if it is gone.
    pub(super) fn announce(&self, changed: &HashSet<Name>) {
        let Some(kernel) = self.coherence.kernel() else { return };
        for name in changed.iter().take(MOST_ANNOUNCED) {
            self.call(DAEMON, Op::Stat, |call| {
                // The answer could undo the size that a lock has just brought.
                let known = self.nodes.lock().child(name.parent, &name.name);
                if known.and_then(|id| self.handles.find(id, Handle::reports_closes)).is_some() {
                    return None;
                }
                let folder = call.folder(name.parent).ok()?;
                let slot = folder.slot(&name.name);
                let found = folder.directory.find(slot.name, slot.storage).ok()?;
                let format = found.map_or(FileType::RegularFile, |found| found.stat.format);
                let path = if found.is_some() { &slot.path } else { &folder.directory.path };
                let readable = self.judge(&slot.cursor, &slot.path, format).read == Read::Allow;
                readable.then(|| kernel.announce(self.store.disk.relative(path)))
            });
        }
    }
}
