//! Giving a thread a FUSE device of its own.

use std::io;
use std::os::fd::{AsRawFd, RawFd};

use nix::errno::Errno;

nix::ioctl_read!(join_connection, 229, 0, u32);

/// Leaves this thread with one descriptor: a clone of `device`, under the same number. A clone
/// reaches the same mount, but does not keep the original's requests alive.
///
/// The thread must use and drop no other descriptor afterwards, even if this fails.
pub fn keep_only_a_clone(device: RawFd) -> io::Result<()> {
    let close = |first: RawFd, last: RawFd| {
        // SAFETY: it closes only this thread's copies, which the caller no longer uses.
        Errno::result(unsafe {
            libc::syscall(libc::SYS_close_range, first, last, libc::CLOSE_RANGE_UNSHARE)
        })
    };
    close(device + 1, RawFd::MAX)?;
    if device > 0 {
        close(0, device - 1)?;
    }
    let clone = std::fs::File::options().read(true).write(true).open("/dev/fuse")?;
    // SAFETY: the request reads one `u32`, and `dup2` replaces only this thread's copy.
    unsafe {
        join_connection(clone.as_raw_fd(), &mut (device as u32))?;
        Errno::result(libc::dup2(clone.as_raw_fd(), device))?;
    }
    Ok(())
}
