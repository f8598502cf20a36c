//! Raising the size that the kernel has for a file, without undoing a truncation.
//!
//! The size is read on one thread and sent on another. If the view truncated the file in between,
//! the kernel would be left with too much, and would pad reads and mappings out to it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::call::DAEMON;
use super::nodes::NodeId;
use super::{Op, View};

/// A raise that takes longer has set the size, and is waiting for a page. Whoever has that page
/// may be waiting for the truncation.
const PATIENCE: Duration = Duration::from_millis(200);

/// A size that is on its way to the kernel.
#[derive(Clone)]
pub struct Raise(Arc<Mutex<u64>>);

#[derive(Default)]
pub struct Raising(Mutex<Vec<(NodeId, Raise)>>);

impl Raise {
    pub fn deliver(&self, send: impl FnOnce(u64)) {
        // Held until it is sent, so that a truncation either limits it or is answered after it.
        let size = self.0.lock();
        send(*size);
    }

    fn limit(&self, most: u64) {
        if let Some(mut size) = self.0.try_lock_for(PATIENCE) {
            *size = most.min(*size);
        }
    }
}

impl Raising {
    /// Call it between truncating a file and answering, after which nothing raises it past `size`.
    pub fn limit(&self, node: NodeId, size: u64) {
        let raises: Vec<_> = self.0.lock().iter().filter(|it| it.0 == node).cloned().collect();
        raises.iter().for_each(|(_, raise)| raise.limit(size));
    }
}

impl View {
    /// The pages must have been dropped since `size` was read, or the zeros that pad an older last
    /// page would be read as content. Returns what was sent. Never call it on a worker or under a lock.
    pub(super) fn raise_size(&self, node: NodeId, size: u64) -> Option<u64> {
        let kernel = self.coherence.kernel()?;
        self.call(DAEMON, Op::Stat, |call| call.visible(node).map(drop)).ok()?;
        self.note_size(node, |known| known.offer(size));
        let raise = Raise(Arc::new(Mutex::new(size)));
        self.raising.0.lock().push((node, raise.clone()));
        // A truncation has either found the raise by now, or shows here.
        raise.limit(self.stat_open(node).map_or(0, |now| now.size));
        kernel.raise_size(node, raise.clone());
        self.raising.0.lock().retain(|(_, other)| !Arc::ptr_eq(&other.0, &raise.0));
        Some(*raise.0.lock())
    }
}
