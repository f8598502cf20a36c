//! Telling the kernel what to forget.

use std::ffi::OsStr;
use std::io;
use std::path::Path;

use fuser::{INodeNo, Notifier};

use super::companion::{Companion, Job};
use crate::view::{KernelCache, NodeId};

pub struct Cache {
    pub notifier: Notifier,
    pub companion: Option<Companion>,
}

impl KernelCache for Cache {
    fn expire_name(&self, parent: NodeId, name: &OsStr) {
        // Dropping a name outright detaches mounts below it, so it is only for kernels before 6.2.
        harmless_if_refused(match self.notifier.expire_entry(INodeNo(parent.0), name) {
            Err(error) if error.raw_os_error() == Some(libc::ENOTSUP) => {
                self.notifier.inval_entry(INodeNo(parent.0), name)
            }
            other => other,
        });
    }

    fn drop_name(&self, parent: NodeId, name: &OsStr) {
        harmless_if_refused(self.notifier.inval_entry(INodeNo(parent.0), name));
    }

    fn drop_attributes(&self, node: NodeId) {
        harmless_if_refused(self.notifier.inval_inode(INodeNo(node.0), -1, 0));
    }

    fn drop_content(&self, node: NodeId) {
        harmless_if_refused(self.notifier.inval_inode(INodeNo(node.0), 0, 0));
    }

    fn preload(&self, node: NodeId, content: &[u8]) -> bool {
        self.notifier.store(INodeNo(node.0), 0, content).is_ok()
    }

    fn prune(&self, nodes: &[NodeId]) {
        for batch in nodes.chunks(512) {
            let batch: Vec<_> = batch.iter().map(|node| INodeNo(node.0)).collect();
            harmless_if_refused(self.notifier.prune(&batch));
        }
    }

    fn extend(&self, node: NodeId, size: u64) {
        harmless_if_refused(self.notifier.store(INodeNo(node.0), size, &[]));
    }

    fn warm(&self, directory: &Path) {
        self.companion.iter().for_each(|companion| companion.send(Job::Warm, directory));
    }

    fn announce(&self, path: &Path) {
        self.companion.iter().for_each(|companion| companion.send(Job::Announce, path));
    }
}

/// The kernel refuses only what it no longer holds, or everything once the mount is gone.
fn harmless_if_refused(_: io::Result<()>) {}
