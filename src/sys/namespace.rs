//! Questions about a PID namespace.

use std::os::fd::{AsRawFd, BorrowedFd};

use nix::errno::Errno;

/// Our id for the process that has the thread `thread` in a PID namespace. Needs Linux 6.11.
pub fn process_of(namespace: BorrowedFd, thread: u32) -> nix::Result<u32> {
    const NS_GET_TGID_FROM_PIDNS: libc::Ioctl =
        nix::request_code_read!(0xb7, 7, size_of::<libc::c_int>());
    // SAFETY: the request takes a number, and touches no memory.
    let pid = unsafe {
        libc::ioctl(namespace.as_raw_fd(), NS_GET_TGID_FROM_PIDNS, libc::c_ulong::from(thread))
    };
    Errno::result(pid).map(|pid| pid as u32)
}
