//! What fuser cannot do with a FUSE device.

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

/// Raises the size that the kernel has for a node, without changing any of its pages.
///
/// Only storing a byte raises it, and a real byte could undo a write through a mapping. The kernel
/// sets the size before it fetches the byte, so this names one that cannot be fetched.
pub fn raise_size(device: RawFd, node: u64, size: u64) {
    /// `fuse_out_header` and `fuse_notify_store_out`.
    #[repr(C)]
    struct Store {
        length: u32,
        code: i32,
        request: u64,
        node: u64,
        offset: u64,
        bytes: u32,
        padding: u32,
    }
    const STORE: i32 = 4;

    let Some(offset) = size.checked_sub(1) else { return };
    let length = size_of::<Store>() as u32 + 1;
    let mut store = Store { length, code: STORE, request: 0, node, offset, bytes: 1, padding: 0 };
    let parts = [
        libc::iovec { iov_base: (&raw mut store).cast(), iov_len: size_of::<Store>() },
        libc::iovec { iov_base: std::ptr::null_mut(), iov_len: 1 },
    ];
    // SAFETY: the kernel only reads the parts, and answers the null one with `EFAULT`.
    unsafe { libc::writev(device, parts.as_ptr(), 2) };
}
