//! Starting a child process that runs this program's own code.

use std::io;
use std::os::fd::RawFd;
use std::panic::{AssertUnwindSafe, catch_unwind};

use nix::errno::Errno;
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{ForkResult, Pid};

/// Runs `body` in a child process, which exits with what it returns.
///
/// The child has only descriptors 0 to 2 and `keep`, and `body` must use no other that exists now.
/// Fails in a process that has started a thread.
pub fn fork(keep: &[RawFd], body: impl FnOnce() -> u8) -> io::Result<Pid> {
    // Changes nothing, and is refused exactly when another thread shares the address space.
    unshare(CloneFlags::CLONE_VM).or_else(|errno| match errno {
        // A container's filter may refuse the call itself, and then no sandbox will start.
        Errno::EPERM => Ok(()),
        _ => Err(errno),
    })?;
    // SAFETY: there is one thread, so the child inherits no lock that is held.
    match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Ok(child),
        ForkResult::Child => {
            let status = match close_all_but(keep) {
                Ok(()) => catch_unwind(AssertUnwindSafe(body)).ok(),
                Err(_) => None,
            };
            match status {
                // SAFETY: ends the process without running the parent's destructors.
                Some(status) => unsafe { libc::_exit(status.into()) },
                None => std::process::abort(),
            }
        }
    }
}

fn close_all_but(keep: &[RawFd]) -> io::Result<()> {
    let mut bounds: Vec<RawFd> = keep.iter().copied().chain([2, RawFd::MAX]).collect();
    bounds.sort_unstable();
    for gap in bounds.windows(2).filter(|gap| gap[0] >= 2 && gap[1] - gap[0] > 1) {
        // SAFETY: the owners of these descriptors are frames that a forked child never returns to.
        Errno::result(unsafe { libc::syscall(libc::SYS_close_range, gap[0] + 1, gap[1] - 1, 0) })?;
    }
    Ok(())
}
