//! Descriptors, signals, mounts and the loopback interface of a sandbox.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use nix::errno::Errno;
use nix::sys::signal::SigSet;
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;
use rustix::mount::MountAttrFlags;
use rustix::net::{AddressFamily, SocketType};

/// The descriptors that this program opened itself. An inherited one cannot be close-on-exec.
pub fn own_descriptors() -> io::Result<Vec<RawFd>> {
    let listed = std::fs::read_dir("/proc/self/fd")?.flatten();
    let mut open: Vec<_> = listed.filter_map(|it| it.file_name().to_str()?.parse().ok()).collect();
    // SAFETY: only asks. The listing's own descriptor is closed by now, and gives an error.
    open.retain(
        |&descriptor| unsafe { libc::fcntl(descriptor, libc::F_GETFD) } == libc::FD_CLOEXEC,
    );
    Ok(open)
}

/// Takes over a descriptor above 2 that the parent left open for this program.
pub fn take_inherited(descriptor: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: only asks.
    if descriptor <= 2 || unsafe { libc::fcntl(descriptor, libc::F_GETFD) } != 0 {
        return Err(io::Error::other("no such descriptor above 2 was inherited"));
    }
    // SAFETY: whatever has an owner in this program is close-on-exec, as this is from here on.
    let owned = unsafe { OwnedFd::from_raw_fd(descriptor) };
    rustix::io::fcntl_setfd(&owned, rustix::io::FdFlags::CLOEXEC)?;
    Ok(owned)
}

/// A signal by number, so that real-time signals are included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal(pub i32);

impl Signal {
    /// Sends it to a process; to the caller's process group if `to` is 0.
    pub fn send(self, to: Pid) {
        // SAFETY: takes no pointer. It fails only if the process is gone.
        unsafe { libc::kill(to.as_raw(), self.0) };
    }

    /// Sets whether it is ignored or has its default action, and says whether it was ignored.
    pub fn set_ignored(self, ignored: bool) -> bool {
        let action = if ignored { libc::SIG_IGN } else { libc::SIG_DFL };
        // SAFETY: installs no handler.
        unsafe { libc::signal(self.0, action) == libc::SIG_IGN }
    }

    /// Lets this blocked signal take its default action if it is pending, then blocks it again.
    pub fn let_through(self) {
        self.set_ignored(false);
        let set = self.as_set();
        for how in [libc::SIG_UNBLOCK, libc::SIG_BLOCK] {
            // SAFETY: the set is initialised.
            unsafe { libc::sigprocmask(how, &set, std::ptr::null_mut()) };
        }
    }

    /// Consumes this blocked signal if it is pending, and says whether it was.
    pub fn take_pending(self) -> bool {
        let now = libc::timespec::default();
        // SAFETY: both arguments are initialised, and no details are asked for.
        unsafe { libc::sigtimedwait(&self.as_set(), std::ptr::null_mut(), &now) == self.0 }
    }

    fn as_set(self) -> libc::sigset_t {
        let mut set = *SigSet::empty().as_ref();
        // SAFETY: the set is initialised. A number out of range leaves it empty.
        unsafe { libc::sigaddset(&mut set, self.0) };
        set
    }
}

/// Consumes every blocked signal that is pending.
pub fn discard_pending_signals() -> io::Result<()> {
    let pending = SignalFd::with_flags(&SigSet::all(), SfdFlags::SFD_NONBLOCK)?;
    while pending.read_signal()?.is_some() {}
    Ok(())
}

/// Sets whether input on `socket`, or its end, continues this process when it is stopped.
pub fn continue_on_input(socket: BorrowedFd, enabled: bool) -> io::Result<()> {
    const F_SETSIG: i32 = 10;
    let settings = [
        (libc::F_SETOWN, Pid::this().as_raw()),
        (F_SETSIG, libc::SIGCONT),
        (libc::F_SETFL, if enabled { libc::O_ASYNC } else { 0 }),
    ];
    for (command, value) in settings {
        // SAFETY: each of these commands takes an integer.
        Errno::result(unsafe { libc::fcntl(socket.as_raw_fd(), command, value) })?;
    }
    Ok(())
}

/// Sets `flags` on a mount and on every mount below it.
pub fn restrict_mounts(tree: BorrowedFd, flags: MountAttrFlags) -> io::Result<()> {
    let change = libc::mount_attr {
        attr_set: flags.bits().into(),
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let at = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
    let (fd, size) = (tree.as_raw_fd(), size_of_val(&change));
    // SAFETY: the path is a C string, and `size` is the size of what `change` points to.
    let result =
        unsafe { libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), at, &change, size) };
    Ok(Errno::result(result).map(drop)?)
}

/// Brings up the loopback interface of this network namespace.
pub fn raise_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: all zeroes is a valid request.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
    // SAFETY: this command reads one `ifreq`.
    Errno::result(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) })?;
    Ok(())
}

pub fn has_thread(process: u32, thread: u32) -> bool {
    // SAFETY: it takes no pointer, and signal 0 is only a question.
    unsafe { libc::syscall(libc::SYS_tgkill, process, thread, 0) == 0 }
}
