//! Noticing filesystems that come and go under the view, of which no watch hears.

use std::io;
use std::path::Path;

use foldhash::HashSet;
use rustix::event::{PollFd, PollFlags};

use super::View;
use super::nodes::NodeId;
use crate::sys::mounts::{Mount, MountTable};

pub struct Mounts {
    table: MountTable,
    known: HashSet<Mount>,
}

impl Mounts {
    pub fn new() -> io::Result<Mounts> {
        let table = MountTable::open()?;
        Ok(Mounts { known: table.read()?, table })
    }

    pub fn source(&self) -> PollFd<'_> {
        PollFd::new(&self.table, PollFlags::PRI)
    }

    /// Whether a mount has come or gone, since the last call, at a path that the kernel has cached.
    pub fn disturb(&mut self, view: &View) -> io::Result<bool> {
        let before = std::mem::replace(&mut self.known, self.table.read()?);
        Ok(before.symmetric_difference(&self.known).any(|mount| view.has_node_at(&mount.point)))
    }
}

impl View {
    fn has_node_at(&self, path: &Path) -> bool {
        let nodes = self.nodes.lock();
        path.strip_prefix(self.store.disk.root_path()).is_ok_and(|relative| {
            let found = relative.iter().try_fold(NodeId::ROOT, |id, name| nodes.child(id, name));
            found.is_some_and(|id| id != NodeId::ROOT)
        })
    }
}
