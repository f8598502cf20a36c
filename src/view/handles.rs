//! Open files. Each holds the descriptor that was verified when it was opened.

use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard};
use rustix::fs::OFlags;
use rustix::io::{Errno, Result};
use smallvec::SmallVec;

use super::disk;
use super::nodes::NodeId;
use super::pages::Route;
use super::store::Held;
use crate::policy::Axis;
use crate::sys::descriptors::is_reserved;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HandleId(pub u64);

pub struct Handle {
    pub id: HandleId,
    /// `O_RDONLY`, `O_WRONLY` or `O_RDWR`.
    pub access: OFlags,
    pub route: Route,
    /// Whether the file had record locks when it was opened.
    pub amid_locks: AtomicBool,
    /// What the user approved for this one open.
    pub approved: OnceLock<Option<Axis>>,
    file: Mutex<Arc<File>>,
    writes_under_way: AtomicU32,
}

type OfNode = SmallVec<[Arc<Handle>; 1]>;

struct OpenNode {
    handles: OfNode,
    content_end: u64,
}

#[derive(Default)]
pub struct Handles {
    by_node: Mutex<HashMap<NodeId, OpenNode>>,
    count: AtomicU64,
    /// Descriptors have run short before.
    was_short: AtomicBool,
    turns: [Mutex<()>; 32],
}

impl Handle {
    pub fn file(&self) -> Arc<File> {
        self.file.lock().clone()
    }

    pub fn writes(&self) -> bool {
        self.access != OFlags::RDONLY
    }

    pub fn is_writing(&self) -> bool {
        self.writes_under_way.load(Ordering::SeqCst) > 0
    }

    pub fn while_writing<T>(&self, write: impl FnOnce() -> T) -> T {
        self.writes_under_way.fetch_add(1, Ordering::SeqCst);
        let result = write();
        self.writes_under_way.fetch_sub(1, Ordering::SeqCst);
        result
    }

    /// Each `close` then costs a request, so only where POSIX locks are likely to end with it.
    pub fn reports_closes(&self) -> bool {
        self.access == OFlags::RDWR || self.amid_locks.load(Ordering::Relaxed)
    }
}

impl Handles {
    /// Refuses a further handle if it would eat into the reserve of descriptors.
    pub fn check_room(&self) -> Result<()> {
        let next = || rustix::io::fcntl_dupfd_cloexec(rustix::stdio::stderr(), 0);
        let is_short = self.was_short.load(Ordering::Relaxed) && is_reserved(next()?.as_raw_fd());
        if is_short { Err(Errno::MFILE) } else { Ok(()) }
    }

    pub fn insert(&self, node: NodeId, held: Held, access: OFlags, route: Route) -> Arc<Handle> {
        let Held { file, stat, .. } = held;
        if is_reserved(file.as_raw_fd()) {
            self.was_short.store(true, Ordering::Relaxed);
        }
        let id = HandleId(self.count.fetch_add(1, Ordering::Relaxed) + 1);
        let handle = Arc::new(Handle {
            id,
            access,
            route,
            amid_locks: false.into(),
            approved: OnceLock::new(),
            file: Mutex::new(Arc::new(file.into())),
            writes_under_way: 0.into(),
        });
        let first = OpenNode { handles: OfNode::new(), content_end: stat.size };
        self.by_node.lock().entry(node).or_insert(first).handles.push(handle.clone());
        handle
    }

    /// How far the kernel has seen an open file's content. Past it, its pages hold only padding and
    /// what mappings have stored since they were written back.
    pub fn content_end(&self, node: NodeId) -> Option<u64> {
        self.by_node.lock().get(&node).map(|open| open.content_end)
    }

    pub fn move_content_end(&self, node: NodeId, to: impl FnOnce(u64) -> u64) {
        if let Some(open) = self.by_node.lock().get_mut(&node) {
            open.content_end = to(open.content_end);
        }
    }

    pub fn remove(&self, node: NodeId, id: HandleId) -> Option<Arc<Handle>> {
        let mut by_node = self.by_node.lock();
        let handles = &mut by_node.get_mut(&node)?.handles;
        let handle = handles.swap_remove(handles.iter().position(|handle| handle.id == id)?);
        if handles.is_empty() {
            by_node.remove(&node);
        }
        Some(handle)
    }

    pub fn get(&self, node: NodeId, id: HandleId) -> Result<Arc<Handle>> {
        self.find(node, |handle| handle.id == id).ok_or(Errno::BADF)
    }

    pub fn any(&self, node: NodeId) -> Option<Arc<Handle>> {
        self.find(node, |_| true)
    }

    pub fn has_writer(&self, node: NodeId) -> bool {
        self.find(node, Handle::writes).is_some()
    }

    pub fn reader(&self, node: NodeId) -> Option<Arc<Handle>> {
        self.find(node, |handle| handle.access != OFlags::WRONLY)
    }

    pub fn open_nodes(&self) -> Vec<NodeId> {
        self.by_node.lock().keys().copied().collect()
    }

    pub fn find(&self, node: NodeId, wanted: impl Fn(&Handle) -> bool) -> Option<Arc<Handle>> {
        self.by_node.lock().get(&node)?.handles.iter().find(|handle| wanted(handle)).cloned()
    }

    /// The nodes that could have a shared writable mapping.
    pub fn mapped_for_writing(&self) -> Vec<NodeId> {
        let by_node = self.by_node.lock();
        let mappable =
            |open: &OpenNode| open.handles.iter().any(|handle| handle.access == OFlags::RDWR);
        by_node.iter().filter(|(_, open)| mappable(open)).map(|(&node, _)| node).collect()
    }

    /// Points every handle of a node at a copy of its file, and returns them.
    pub fn redirect(&self, node: NodeId, copy: BorrowedFd) -> Result<OfNode> {
        let handles =
            self.by_node.lock().get(&node).map(|open| open.handles.clone()).unwrap_or_default();
        for handle in &handles {
            *handle.file.lock() = Arc::new(disk::reopen(copy, handle.access)?.into());
        }
        Ok(handles)
    }

    /// Waits for the opens that are being finished now.
    pub fn await_turns(&self) {
        self.turns.iter().for_each(|turn| drop(turn.lock()));
    }

    /// While this is held, nobody else opens or truncates the node.
    pub fn turn(&self, node: NodeId) -> MutexGuard<'_, ()> {
        self.turns[node.0 as usize % self.turns.len()].lock()
    }
}
