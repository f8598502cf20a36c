//! Seeing a request through a host that keeps replacing its file.
//!
//! The kernel repeats a request only once after `ESTALE`. So the lookup in between holds on to the
//! object it found, which was current at a moment during the caller's system call, and the
//! repeated request uses that one if the name has moved on again.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::nodes::NodeId;

/// A repeat that takes longer is not coming.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Retry {
    /// The node that was answered `ESTALE`.
    pub stale: NodeId,
    pinned: Option<(NodeId, OwnedFd)>,
    since: Instant,
}

#[derive(Default)]
pub struct Retries {
    by_thread: Mutex<HashMap<u32, Retry>>,
    /// Spares every ordinary request the lock.
    any: AtomicBool,
}

impl Retry {
    pub fn pinned(&self, id: NodeId) -> Option<BorrowedFd<'_>> {
        self.pinned.as_ref().filter(|(pinned, _)| *pinned == id).map(|(_, file)| file.as_fd())
    }
}

impl Retries {
    pub fn expect(&self, thread: u32, stale: NodeId) {
        let mut retries = self.by_thread.lock();
        retries.insert(thread, Retry { stale, pinned: None, since: Instant::now() });
        self.any.store(true, Ordering::Relaxed);
    }

    pub fn is_expected(&self, thread: u32) -> bool {
        self.current(|retries| retries.contains_key(&thread).then_some(())).is_some()
    }

    pub fn pin(&self, thread: u32, id: NodeId, file: OwnedFd) {
        self.current(|retries| retries.get_mut(&thread)?.pinned.replace((id, file)));
    }

    pub fn take(&self, thread: u32) -> Option<Retry> {
        self.current(|retries| retries.remove(&thread))
    }

    fn current<T>(&self, act: impl FnOnce(&mut HashMap<u32, Retry>) -> Option<T>) -> Option<T> {
        if !self.any.load(Ordering::Relaxed) {
            return None;
        }
        let mut retries = self.by_thread.lock();
        retries.retain(|_, retry| retry.since.elapsed() < PATIENCE);
        let result = act(&mut retries);
        self.any.store(!retries.is_empty(), Ordering::Relaxed);
        result
    }
}
