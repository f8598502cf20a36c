//! Closing removed files. The last close frees a file's blocks, which may wait for the disk, so
//! it is left to a thread of its own.

use std::os::fd::OwnedFd;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// Lets files gather, so that the thread is not woken for each.
const PAUSE: Duration = Duration::from_millis(4);
const MOST_WAITING: usize = 1024;

#[derive(Default)]
pub struct Disposal(OnceLock<SyncSender<Arc<OwnedFd>>>);

impl Disposal {
    /// Closes `file` at once if `budget` others are waiting already.
    pub fn close(&self, file: Arc<OwnedFd>, budget: usize) {
        let queue = self.0.get_or_init(|| {
            let (queue, files) = sync_channel(budget.min(MOST_WAITING));
            let _ = crate::sys::priority::spawn("disposal", move || {
                while files.recv().is_ok() {
                    std::thread::sleep(PAUSE);
                    files.try_iter().for_each(drop);
                }
            });
            queue
        });
        let _ = queue.try_send(file);
    }
}
