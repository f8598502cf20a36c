//! Ending another thread's blocking system call.

use std::sync::Once;

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use rustix::process::Pid;

/// Ignored by default, so nobody else relies on it.
const SIGNAL: Signal = Signal::SIGURG;

/// A thread of this process whose system calls can be made to fail with `EINTR`.
#[derive(Clone, Copy)]
pub struct Interruptible(Pid);

impl Interruptible {
    pub fn this_thread() -> Interruptible {
        static HANDLED: Once = Once::new();
        extern "C" fn nothing(_: libc::c_int) {}
        HANDLED.call_once(|| {
            let action =
                SigAction::new(SigHandler::Handler(nothing), SaFlags::empty(), SigSet::empty());
            // SAFETY: the handler does nothing.
            let _ = unsafe { sigaction(SIGNAL, &action) };
        });
        let _ = SigSet::from(SIGNAL).thread_unblock();
        Interruptible(rustix::thread::gettid())
    }

    /// Has no effect on a call that the thread has yet to make.
    pub fn interrupt(self) {
        let thread = self.0.as_raw_nonzero().get();
        // SAFETY: no pointers are passed, and only a thread of this process can be reached.
        unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), thread, SIGNAL as libc::c_int) };
    }
}
