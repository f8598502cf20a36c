//! Telling the kernel what to forget.
//!
//! Errors are ignored: the kernel refuses only what it no longer holds, or everything once the
//! mount is gone.

use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;

use fuser::{Filesystem, INodeNo, Notifier, Session};

use super::companion::{Companion, Job};
use super::courier::Courier;
use crate::sys::device;
use crate::view::{Habit, KernelCache, Name, NodeId, Raise};

pub struct Cache {
    notifier: Notifier,
    /// Two, so that pages never wait for a directory.
    names: Courier,
    pages: Courier,
    companion: Option<Companion>,
}

impl Cache {
    pub fn new(session: &Session<impl Filesystem>, companion: Option<Companion>) -> Cache {
        let courier = || Courier::new(session.notifier(), session.as_fd().as_raw_fd());
        Cache { notifier: session.notifier(), names: courier(), pages: courier(), companion }
    }
}

impl KernelCache for Cache {
    fn expire_names(&self, names: Vec<Name>) {
        if names.is_empty() {
            return;
        }
        self.names.deliver(|notifier| {
            for Name { parent, name } in names {
                let expired = notifier.expire_entry(INodeNo(parent.0), &name);
                // Dropping a name detaches mounts below it, so that is only for kernels before 6.2.
                if expired.is_err_and(|error| error.raw_os_error() == Some(libc::ENOTSUP)) {
                    let _ = notifier.inval_entry(INodeNo(parent.0), &name);
                }
            }
        });
    }

    fn drop_name(&self, Name { parent, name }: Name) {
        self.names.deliver(move |notifier| _ = notifier.inval_entry(INodeNo(parent.0), &name));
    }

    fn drop_attributes(&self, node: NodeId) {
        let _ = self.notifier.inval_inode(INodeNo(node.0), -1, 0);
    }

    fn drop_contents(&self, nodes: Vec<NodeId>) {
        if nodes.is_empty() {
            return;
        }
        self.pages.deliver(|notifier| nodes.into_iter().for_each(|id| drop_content(notifier, id)));
    }

    fn drop_idle_content(&self, node: NodeId) {
        drop_content(&self.notifier, node);
    }

    fn preload(&self, node: NodeId, content: &[u8]) -> bool {
        self.notifier.store(INodeNo(node.0), 0, content).is_ok()
    }

    fn raise_size(&self, node: NodeId, size: Raise) {
        let device = self.pages.device;
        self.pages.deliver(move |_| size.deliver(|size| device::raise_size(device, node.0, size)));
    }

    fn prune(&self, nodes: &[NodeId]) {
        for batch in nodes.chunks(512) {
            let batch: Vec<_> = batch.iter().map(|node| INodeNo(node.0)).collect();
            let _ = self.notifier.prune(&batch);
        }
    }

    fn is_own(&self, thread: u32) -> bool {
        self.companion.as_ref().is_some_and(|companion| companion.may_own(thread))
    }

    fn warm(&self, directory: &Path, habit: Habit) {
        self.companion.iter().for_each(|companion| companion.send(Job::Warm(habit), directory));
    }

    fn announce(&self, path: &Path) {
        self.companion.iter().for_each(|companion| companion.send(Job::Announce, path));
    }

    fn announce_now(&self, path: &Path) {
        self.companion.iter().for_each(|companion| companion.announce_now(path));
    }
}

fn drop_content(notifier: &Notifier, node: NodeId) {
    let _ = notifier.inval_inode(INodeNo(node.0), 0, 0);
}
