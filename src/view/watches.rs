//! Which directories the host's changes are reported for.
//!
//! A directory that cannot be watched is simply not covered, and its entries get short lifetimes.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;

use foldhash::HashMap;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::View;
use super::nodes::{NodeId, shrink};
use super::stat::{Filesystem, Stat, digest};
use crate::sys::fanotify::{self, Group};

/// A digest of the file handle by which events name a directory. Were two to collide, both
/// would hear of each other's changes, which costs only time.
type Key = u64;
type Watchers = SmallVec<[NodeId; 1]>;

#[derive(Default)]
pub struct Watches {
    group: OnceLock<Option<Group>>,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    by_node: HashMap<NodeId, Watch>,
    by_key: HashMap<Key, Watchers>,
}

#[derive(Clone, Copy)]
struct Watch {
    /// `None` where watching was tried and failed.
    key: Option<Key>,
    /// It is to be renewed at its next use. Its events count meanwhile.
    doubted: bool,
}

impl Table {
    /// Returns the key of a directory that has lost its last watcher.
    fn remove(&mut self, id: NodeId) -> Option<Key> {
        let key = self.by_node.remove(&id)?.key?;
        let watchers = self.by_key.get_mut(&key)?;
        watchers.retain(|other| *other != id);
        if !watchers.is_empty() {
            return None;
        }
        self.by_key.remove(&key);
        Some(key)
    }
}

impl View {
    /// Says whether changes in a directory are reported from now on.
    pub(super) fn watch(&self, id: NodeId, directory: BorrowedFd, stat: &Stat) -> bool {
        let mut table = self.watches.table.lock();
        if let Some(watch) = table.by_node.get(&id).filter(|watch| !watch.doubted) {
            return watch.key.is_some();
        }
        table.remove(id);
        let group = self.watches.group().filter(|_| stat.filesystem == Filesystem::Local);
        let key =
            group.and_then(|group| group.watch(directory).ok()).and_then(|()| key_of(directory));
        table.by_node.insert(id, Watch { key, doubted: false });
        key.map(|key| table.by_key.entry(key).or_default().push(id)).is_some()
    }
}

impl Watches {
    pub fn group(&self) -> Option<&Group> {
        self.group.get_or_init(|| Group::new().ok()).as_ref()
    }

    pub fn covers(&self, id: NodeId) -> bool {
        self.table
            .lock()
            .by_node
            .get(&id)
            .is_some_and(|watch| watch.key.is_some() && !watch.doubted)
    }

    pub fn watchers(&self, handle: &[u8]) -> Watchers {
        self.table.lock().by_key.get(&digest(handle)).cloned().unwrap_or_default()
    }

    /// Ends a node's watch. `directory` finds what to unmark, if it is still there.
    pub fn remove(&self, id: NodeId, directory: impl FnOnce() -> Option<OwnedFd>) {
        let mut table = self.table.lock();
        if let Some(key) = table.remove(id) {
            let directory = directory().filter(|directory| key_of(directory.as_fd()) == Some(key));
            if let Some((group, directory)) = self.group().zip(directory) {
                let _ = group.unwatch(directory.as_fd());
            }
        }
        shrink(&mut table.by_node);
        shrink(&mut table.by_key);
    }

    /// After lost events any watch may have ended unnoticed.
    pub fn distrust(&self) {
        self.table.lock().by_node.values_mut().for_each(|watch| watch.doubted = true);
    }
}

fn key_of(directory: BorrowedFd) -> Option<Key> {
    fanotify::with_handle(directory, |handle| digest(handle)).ok()
}
