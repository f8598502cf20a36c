//! A thread for the notifications that wait for a lock of the kernel's.
//!
//! Such a wait cannot be interrupted, and the lock's holder may be waiting for a worker's answer.
//! If the daemon is killed then, only closing the workers' device fails that request. A waiting
//! thread that shared their descriptors would keep it open, and could never exit.

use std::os::fd::RawFd;
use std::sync::OnceLock;
use std::sync::mpsc::{Sender, channel};

use fuser::Notifier;

type Errand = Box<dyn FnOnce() + Send>;

pub struct Courier {
    notifier: Notifier,
    /// The descriptor that `notifier` writes to.
    pub device: RawFd,
    errands: OnceLock<Sender<Errand>>,
}

impl Courier {
    pub fn new(notifier: Notifier, device: RawFd) -> Courier {
        Courier { notifier, device, errands: OnceLock::new() }
    }

    /// Returns when `notify` has run. It must own and use no descriptor but the notifier's.
    pub fn deliver(&self, notify: impl FnOnce(&Notifier) + Send + 'static) {
        let (notifier, (delivered, receipt)) = (self.notifier.clone(), channel());
        let errand: Errand = Box::new(move || {
            notify(&notifier);
            // While the caller still has its own, so that the device is not closed from here.
            drop(notifier);
            let _ = delivered.send(());
        });
        if let Err(unsent) = self.errands.get_or_init(|| self.start()).send(errand) {
            unsent.0();
        }
        let _ = receipt.recv();
    }

    fn start(&self) -> Sender<Errand> {
        let (device, (errands, queue)) = (self.device, channel::<Errand>());
        let _ = crate::sys::priority::spawn("courier", move || {
            // A sidecar may have no /dev/fuse to open. Its notifications still arrive.
            let _ = crate::sys::device::keep_only_a_clone(device);
            queue.into_iter().for_each(|errand| errand());
        });
        errands
    }
}
