//! The threads that serve one mount.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use fuser::{Config, MountOption, Session, SessionACL, SessionUnmounter};
use nix::sys::signal::{SigSet, Signal};
use rustix::fs::CWD;

use super::adapter::Adapter;
use super::cache::Cache;
use super::companion::{Companion, Entrance, device_at};
use super::mountpoint::{NAME, check_device};
use super::pace::Pace;
use crate::view::{Callers, View};

/// A command that ends this soon is not worth starting another process for.
const SHORT_SESSION: Duration = Duration::from_millis(5);

pub struct Server {
    view: Arc<View>,
    workers: JoinHandle<io::Result<()>>,
    follower: JoinHandle<()>,
    unmounter: SessionUnmounter,
    /// Where this process mounted the view, and the device that the view is.
    place: Option<(PathBuf, u64)>,
}

impl Server {
    /// Mounts by `mount(2)`, or failing that by fusermount3. `ended` is called when the mount is gone.
    pub fn mount(
        view: Arc<View>,
        at: &Path,
        ended: impl FnOnce() + Send + 'static,
    ) -> io::Result<Server> {
        check_device()?;
        let adapter = Adapter::new(view.clone());
        let pace = adapter.pace.clone();
        let session = Session::new(adapter, at, &config(&view, &pace)).map_err(advise)?;
        pace.connect(session.as_fd().try_clone_to_owned()?);
        view.mounted_at(at)?;
        let companion = Companion::start(
            session.as_fd().try_clone_to_owned()?,
            Entrance::Path(at.into()),
            Duration::ZERO,
        )?;
        let place = Some((at.into(), device_at(CWD, at)?));
        Ok(Server { place, ..Server::start(view, session, Some(companion), ended)? })
    }

    /// Serves a device that somebody else has mounted. Giving the mount's `root` allows for a
    /// companion, but keeps the mount alive until the process exits.
    pub fn attach(
        view: Arc<View>,
        device: OwnedFd,
        root: Option<OwnedFd>,
        ended: impl FnOnce() + Send + 'static,
    ) -> io::Result<Server> {
        // The kernel has already let only the right users through.
        let adapter = Adapter::new(view.clone());
        let pace = adapter.pace.clone();
        pace.connect(device.try_clone()?);
        let session = Session::from_fd(adapter, device, SessionACL::All, config(&view, &pace))?;
        let start = |root| {
            Companion::start(
                session.as_fd().try_clone_to_owned()?,
                Entrance::Held(root),
                SHORT_SESSION,
            )
        };
        let companion = root.map(start).transpose()?;
        Server::start(view, session, companion, ended)
    }

    fn start(
        view: Arc<View>,
        mut session: Session<Adapter>,
        companion: Option<Companion>,
        ended: impl FnOnce() + Send + 'static,
    ) -> io::Result<Server> {
        abort_on_panic();
        view.connect(Arc::new(Cache::new(&session, companion)));
        let unmounter = session.unmount_callable();
        let followed = view.clone();
        let follower = thread::Builder::new().name("follow-host".into()).spawn(move || {
            // Without this thread the kernel would go on trusting what it has cached.
            followed.follow_host().expect("cannot follow the host's changes");
        })?;
        let polled = view.clone();
        thread::Builder::new().name("poll-files".into()).spawn(move || polled.poll_open_files())?;
        let workers = thread::Builder::new().name("serve".into()).spawn(move || {
            // A write past the daemon's own size limit then fails, and does not end the session.
            let _ = SigSet::from(Signal::SIGXFSZ).thread_block();
            let result = session.run();
            ended();
            result
        })?;
        Ok(Server { view, workers, follower, unmounter, place: None })
    }

    /// Waits until the mount is gone.
    pub fn wait(self) -> io::Result<()> {
        let result = self.workers.join().unwrap_or(Ok(()));
        self.view.disconnect();
        result
    }

    /// Takes the mount away even if it is in use, after which the process may exit.
    pub fn unmount(mut self) -> io::Result<()> {
        // Unmounting goes by path, where another mount may have followed or covered this one.
        let on_top = self.place.is_some_and(|(at, device)| device_at(CWD, &at) == Ok(device));
        let unmounted = if on_top { self.unmounter.unmount() } else { Ok(()) };
        // A thread waiting for a lock that an unanswered request holds could never exit.
        self.view.disconnect();
        let _ = self.follower.join();
        unmounted
    }
}

/// fusermount3 says what it refused, and not what to do about it.
fn advise(error: io::Error) -> io::Error {
    let said = error.to_string();
    let fix = match error.kind() {
        io::ErrorKind::NotFound => "install the fuse3 package, which has fusermount3",
        _ if said.contains("user_allow_other") => "add that line to /etc/fuse.conf",
        _ if said.contains("not permitted") || said.contains("determine username") => {
            "a container needs `--cap-add SYS_ADMIN` for `mount`, though not for `run`"
        }
        _ => return error,
    };
    io::Error::other(format!("{}; {fix}", said.trim()))
}

fn config(view: &View, pace: &Pace) -> Config {
    let mut config = Config::default();
    config.mount_options = vec![
        MountOption::FSName(NAME.into()),
        MountOption::Subtype(NAME.into()),
        MountOption::NoDev,
        MountOption::NoSuid,
    ];
    if view.callers() == Callers::Anyone {
        config.acl = SessionACL::All;
        config.mount_options.push(MountOption::DefaultPermissions);
    }
    config.n_threads = Some(pace.threads());
    config
}

/// A lost thread is not replaced. Ending the process fails every request instead of hanging it.
fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::Command;
    use std::{env, thread};

    #[test]
    fn a_panic_on_any_thread_ends_the_process() {
        const IN_CHILD: &str = "AXISFS_TEST_PANICS";
        if env::var_os(IN_CHILD).is_some() {
            super::abort_on_panic();
            return drop(thread::spawn(|| panic!("a worker's fault")).join());
        }
        let mut child = Command::new(env::current_exe().unwrap());
        child.arg("a_panic_on_any_thread").env(IN_CHILD, "").current_dir(env::temp_dir());
        assert_eq!(child.output().unwrap().status.signal(), Some(libc::SIGABRT));
    }
}
