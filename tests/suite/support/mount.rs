//! A running `axisfs mount` that cannot outlive or hang its test.

use std::marker::PhantomData;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fs, thread};

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use super::{AXISFS, Dir, Fixture, Output, Process, patience};

/// Dereferences to the mount point. Dropping it stops the daemon and unmounts.
pub struct Mount<'f> {
    view: Dir,
    daemon: Option<Process>,
    _watchdog: mpsc::Sender<()>,
    _fixture: PhantomData<&'f Fixture>,
}

impl<'f> Mount<'f> {
    #[track_caller]
    pub(super) fn start(fx: &'f Fixture, workspace: &Path, at: &Path, options: &[&str]) -> Self {
        let daemon = fx
            .command("setpriv")
            .args(["--pdeathsig", "TERM", AXISFS, "mount", "--foreground"])
            .args(options)
            .args([workspace, at])
            .timeout(Duration::from_secs(20))
            .spawn();
        let watchdog = kill_when_hung(daemon.pid());
        let answers = || is_mounted(at) && rustix::fs::statfs(at).is_ok();
        let started = daemon.poll(|| daemon.has_exited() || answers()) && !daemon.has_exited();
        assert!(started, "no mount from {daemon}");
        Self { view: Dir::at(at), daemon: Some(daemon), _watchdog: watchdog, _fixture: PhantomData }
    }

    /// The daemon: its `pid()`, its `stderr()` so far.
    pub fn daemon(&self) -> &Process {
        self.daemon.as_ref().unwrap()
    }

    /// Waits for the daemon to end, and leaves the mount point as the daemon left it.
    #[track_caller]
    pub fn wait(mut self) -> Output {
        self.daemon.take().unwrap().wait()
    }
}

impl Drop for Mount<'_> {
    fn drop(&mut self) {
        let Some(daemon) = self.daemon.take() else { return };
        let died = daemon.has_exited();
        daemon.signal(Signal::TERM);
        let stopped = daemon.poll(|| daemon.has_exited());
        let report = daemon.to_string();
        drop(daemon);
        detach_under(&self.view);
        if thread::panicking() {
            eprintln!("the daemon was {report}");
        } else {
            assert!(!died, "the daemon ended during the test: {report}");
            assert!(stopped, "the daemon ignored SIGTERM: {report}");
        }
    }
}

impl Deref for Mount<'_> {
    type Target = Dir;

    fn deref(&self) -> &Dir {
        &self.view
    }
}

impl AsRef<Path> for Mount<'_> {
    fn as_ref(&self) -> &Path {
        &self.view
    }
}

/// Killing its daemon fails every call that waits on a hung mount. Dropping the result calls it off.
fn kill_when_hung(daemon: Pid) -> mpsc::Sender<()> {
    let pidfd = pidfd_open(daemon, PidfdFlags::empty()).unwrap();
    let (guard, dropped) = mpsc::channel();
    thread::spawn(move || {
        if dropped.recv_timeout(patience()) == Err(RecvTimeoutError::Timeout) {
            eprintln!("the mount is still in use after {:?}: killing its daemon", patience());
            let _ = pidfd_send_signal(pidfd, Signal::KILL);
        }
    });
    guard
}

/// The mount points at or below `dir`, oldest first. It touches none of them.
pub fn mounts_under(dir: impl AsRef<Path>) -> Vec<PathBuf> {
    String::from_utf8_lossy(&fs::read("/proc/self/mounts").unwrap())
        .lines()
        .filter_map(|line| line.split(' ').nth(1))
        .map(|point| PathBuf::from(point.replace("\\040", " ")))
        .filter(|point| point.starts_with(&dir))
        .collect()
}

pub fn is_mounted(path: impl AsRef<Path>) -> bool {
    mounts_under(&path).iter().any(|point| point == path.as_ref())
}

pub(super) fn detach_under(dir: &Path) {
    for point in mounts_under(dir).iter().rev() {
        if rustix::mount::unmount(point, rustix::mount::UnmountFlags::DETACH).is_err() {
            let _ = Command::new("fusermount3").arg("-uqz").arg(point).status();
        }
    }
}
