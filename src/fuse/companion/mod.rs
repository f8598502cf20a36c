//! A second process, for what the daemon must not or cannot do itself.
//!
//! Some things are only had by using the mount like any program: filling the kernel's name cache,
//! and raising inotify events. A daemon that waited on its own mount could never be killed. And
//! once the daemon is killed, somebody has to empty the caches that would go on answering.

mod aftermath;
mod walk;

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use nix::sys::signal::{SigSet, Signal};
use parking_lot::Mutex;
use rustix::fs::{
    self, AtFlags, CWD, Mode, OFlags, ResolveFlags, StatxFlags, Timespec, Timestamps,
};
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

use self::walk::Walk;
use crate::view::{Habit, PATIENCE};

/// The hidden subcommand that runs [`main`].
pub const COMMAND: &str = "companion";
const ROOT_VARIABLE: &str = "AXISFS_COMPANION_ROOT";
const DEVICE_VARIABLE: &str = "AXISFS_COMPANION_DEVICE";
const DAEMON_GONE: Signal = Signal::SIGUSR1;

/// Setting only this modification time changes nothing, but the kernel reports a modification.
const ANNOUNCEMENT: Duration = Duration::new(0x7861_7869, 737_846_973);

pub fn is_announcement(changes: &fuser::SetAttr) -> bool {
    let time = fuser::TimeOrNow::SpecificTime(SystemTime::UNIX_EPOCH + ANNOUNCEMENT);
    changes.mtime == Some(time) && changes.atime.is_none() && changes.size.is_none()
}

/// How the companion finds the mount.
pub enum Entrance {
    /// Opened for each job, so that an idle mount is not busy.
    Path(PathBuf),
    /// The root of a mount in another namespace.
    Held(OwnedFd),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Job {
    /// List this directory and those after it.
    Warm(Habit),
    /// Tell the watchers of this entry that it changed.
    Announce,
    /// The same, and then send a receipt.
    AnnounceNow,
}

/// A message starts with its job's place here.
const JOBS: [Job; 4] =
    [Job::Warm(Habit::LooksUp), Job::Warm(Habit::Lists), Job::Announce, Job::AnnounceNow];

/// The daemon's end. Jobs are hints: one that does not fit in the queue is dropped.
pub struct Companion {
    jobs: OwnedFd,
    process: Arc<OnceLock<u32>>,
    /// Of the mount's PID namespace, so that its requests name thread 0.
    is_outside: bool,
    /// How many receipts are still to come. The last is for whoever holds this.
    owed: Mutex<usize>,
}

impl Companion {
    /// The process starts after `delay`, which a short session does not outlive.
    pub fn start(device: OwnedFd, entrance: Entrance, delay: Duration) -> io::Result<Companion> {
        let (near, far) = rustix::net::socketpair(
            AddressFamily::UNIX,
            SocketType::SEQPACKET,
            SocketFlags::CLOEXEC,
            None,
        )?;
        for timeout in [Timeout::Send, Timeout::Recv] {
            set_socket_timeout(&near, timeout, Some(PATIENCE))?;
        }
        let process = Arc::new(OnceLock::new());
        let (started, is_outside) = (process.clone(), matches!(entrance, Entrance::Held(_)));
        let wait = move |mut child: std::process::Child| {
            started.get_or_init(|| child.id());
            child.wait()
        };
        // The kernel signals the child when this thread ends, even if another thread is stuck.
        std::thread::Builder::new().name("companion".into()).spawn(move || {
            std::thread::sleep(delay);
            if let Err(error) = spawn(far, device, entrance).and_then(wait) {
                let _ = writeln!(io::stderr(), "axisfs: cannot start the helper process: {error}");
            }
        })?;
        Ok(Companion { jobs: near, process, is_outside, owed: Mutex::new(0) })
    }

    pub fn may_own(&self, thread: u32) -> bool {
        (thread == 0 && self.is_outside)
            || self.process.get().is_some_and(|&id| crate::sys::process::has_thread(id, thread))
    }

    /// `path` is relative to the view's root.
    pub fn send(&self, job: Job, path: &Path) {
        let _ = self.post(job, path, SendFlags::DONTWAIT);
    }

    /// Returns when it is done, or when patience has run out.
    pub fn announce_now(&self, path: &Path) {
        let Some(mut owed) = self.owed.try_lock_for(PATIENCE) else { return };
        *owed += usize::from(self.post(Job::AnnounceNow, path, SendFlags::empty()).is_ok());
        let receive = || rustix::net::recv(&self.jobs, &mut [0], RecvFlags::empty());
        while *owed > 0 && matches!(rustix::io::retry_on_intr(receive), Ok((1, _))) {
            *owed -= 1;
        }
    }

    fn post(&self, job: Job, path: &Path, flags: SendFlags) -> rustix::io::Result<usize> {
        let code = JOBS.iter().take_while(|other| **other != job).count();
        let message = [&[code as u8], path.as_os_str().as_bytes()].concat();
        rustix::net::send(&self.jobs, &message, flags | SendFlags::NOSIGNAL)
    }
}

fn spawn(jobs: OwnedFd, device: OwnedFd, entrance: Entrance) -> io::Result<std::process::Child> {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("axisfs").arg(COMMAND).env_clear().process_group(0);
    let (base, root, number) = match entrance {
        Entrance::Path(path) => (Stdio::null(), path.clone(), device_at(CWD, &path)?),
        Entrance::Held(root) => {
            let number = device_at(&root, Path::new(""))?;
            (root.into(), ".".into(), number)
        }
    };
    command.env(ROOT_VARIABLE, root).env(DEVICE_VARIABLE, number.to_string());
    command.stdin(jobs).stdout(device).stderr(base).spawn()
}

/// Asks nothing of the filesystem that is there.
pub(super) fn device_at(directory: impl AsFd, path: &Path) -> rustix::io::Result<u64> {
    let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
    let stat = fs::statx(directory, path, flags, StatxFlags::empty())?;
    Ok(fs::makedev(stat.stx_dev_major, stat.stx_dev_minor))
}

/// The mount, as the companion sees it.
struct Mount {
    root: PathBuf,
    device: u64,
}

impl Mount {
    /// Opens nothing that is not the view's, whatever has been mounted or linked in the way.
    fn open(&self, relative: &Path, flags: OFlags) -> Option<OwnedFd> {
        let (path, flags) = (self.root.join(relative), flags | OFlags::NOFOLLOW);
        let file = fs::openat2(
            rustix::stdio::stderr(),
            path,
            flags,
            Mode::empty(),
            ResolveFlags::NO_SYMLINKS,
        )
        .ok()?;
        (device_at(&file, Path::new("")) == Ok(self.device)).then_some(file)
    }

    fn announce(&self, relative: &Path) {
        let times = Timestamps {
            last_access: Timespec { tv_sec: 0, tv_nsec: fs::UTIME_OMIT },
            last_modification: Timespec {
                tv_sec: ANNOUNCEMENT.as_secs() as _,
                tv_nsec: ANNOUNCEMENT.subsec_nanos().into(),
            },
        };
        if let Some(file) = self.open(relative, OFlags::PATH) {
            let _ = fs::utimensat(&file, "", &times, AtFlags::EMPTY_PATH);
            // Tells the daemon that the kernel has taken in the answer.
            let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_FORCE_SYNC;
            let _ = fs::statx(&file, "", flags, StatxFlags::SIZE);
        }
    }
}

/// The companion itself. Standard input brings jobs, standard output is the FUSE device, and
/// standard error is the directory that a relative root starts from.
pub fn main() -> io::Result<()> {
    let device = std::env::var(DEVICE_VARIABLE).ok().and_then(|number| number.parse().ok());
    let Some((root, device)) = std::env::var_os(ROOT_VARIABLE).zip(device) else {
        return Err(io::Error::other("only the daemon starts its companion"));
    };
    nix::sys::prctl::set_name(c"axisfs-helper")?;
    let gone = SigSet::from(DAEMON_GONE);
    gone.thread_block()?;
    nix::sys::prctl::set_pdeathsig(DAEMON_GONE)?;
    std::thread::spawn(move || {
        // Giving up here would close down the connection of a daemon that is alive.
        let _ = let_go_of_device();
        work(Box::leak(Box::new(Mount { root: root.into(), device })));
        nix::sys::signal::kill(nix::unistd::Pid::this(), DAEMON_GONE)
    });
    gone.wait()?;
    aftermath::close_down(rustix::stdio::stdout(), rustix::stdio::stdin())
}

/// For this thread and those that it starts. One that waits for a dead daemon's answer cannot be
/// killed, so if it kept the device open the connection would never end.
fn let_go_of_device() -> io::Result<()> {
    nix::sched::unshare(nix::sched::CloneFlags::CLONE_FILES)?;
    Ok(rustix::stdio::dup2_stdout(rustix::stdio::stdin())?)
}

/// Until the daemon's end of the queue is closed.
fn work(mount: &'static Mount) {
    let walk: &Walk = Box::leak(Box::default());
    let queue = rustix::stdio::stdin();
    // A path that is cut off here is still too long to open, so its job fails like any other.
    let mut buffer = [0; libc::PATH_MAX as usize + 1];
    while let Ok((length @ 1.., _)) =
        rustix::io::retry_on_intr(|| rustix::net::recv(queue, &mut buffer, RecvFlags::empty()))
    {
        let path = Path::new(OsStr::from_bytes(&buffer[1..length]));
        match JOBS.get(usize::from(buffer[0])) {
            Some(&Job::Warm(habit)) => walk.aim(mount, path, habit),
            Some(Job::Announce) => mount.announce(path),
            Some(Job::AnnounceNow) => {
                mount.announce(path);
                let _ = rustix::net::send(queue, &[0], SendFlags::NOSIGNAL);
            }
            None => {}
        }
    }
}
