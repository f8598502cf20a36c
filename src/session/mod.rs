//! One running view: its policy as it changes, its control socket, its asks and its log.

mod asks;
mod change;
mod client;
mod connection;
mod feed;
mod files;
mod follow;
mod log;
pub mod log_file;
mod methods;
mod process;
pub mod protocol;
mod record;
mod registry;
mod rules;
mod wire;

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::{EventfdFlags, eventfd};

pub use change::Overlays;
pub use client::Client;
pub use log::{Refused, Verdict};
pub use registry::{Name, OwnDirectory, Registry};
pub use rules::save;

use self::connection::{Door, spawn};
use self::log_file::LogFile;
use self::process::Processes;
use self::protocol::Hello;
use self::record::Record;
use self::rules::Rules;
use crate::fuse::Server;
use crate::policy::{Audience, Mode, Policy, Text};
use crate::view::{Callers, View};

/// Where a sandbox has its session's restricted socket.
pub const INSIDE: &str = "/dev/axisfs/session";
/// How long the end of a session waits for clients to take what is left of their streams.
const FAREWELL: Duration = Duration::from_millis(200);

pub struct Options {
    /// Without one, the session is named after its workspace.
    pub name: Option<Name>,
    /// Where the workspace is shown. Without one, the view is of the whole machine, for a sandbox.
    pub mountpoint: Option<PathBuf>,
    pub callers: Callers,
    /// The policy will not change.
    pub fixed: bool,
}

pub struct Session {
    name: Name,
    hello: Hello,
    view: Arc<View>,
    record: Arc<Record>,
    rules: Mutex<Rules>,
    /// Whether it is frozen, and its fault, for those who must not wait for a change to end.
    status: Mutex<(bool, Option<String>)>,
    overlays: Mutex<Overlays>,
    registry: Registry,
    /// Empty once the session is closed.
    doors: Mutex<Vec<Arc<Door>>>,
    /// Readable once the session is closed.
    closed: OwnedFd,
}

impl Session {
    /// Takes a name. Starts no thread: clients wait until [`Session::open`].
    pub fn new(policy: Policy, options: Options) -> io::Result<Arc<Session>> {
        let (context, workspace) = (policy.context().clone(), policy.workspace());
        let registry = Registry(OwnDirectory::make(&context.dirs().runtime)?);
        let like = || Name::like(&workspace.file_name().unwrap_or_default().to_string_lossy());
        let exact = options.name.is_some();
        let (name, listener) = registry.claim(&options.name.unwrap_or_else(like), exact)?;
        let (mode, command) = match context.mode() {
            Mode::Run(command) => ("run", Some(Text::from(&command.name))),
            Mode::Mount => ("mount", None),
        };
        let hello = Hello {
            protocol: protocol::VERSION,
            name: name.to_string(),
            pid: std::process::id(),
            mode: mode.into(),
            workspace: workspace.into(),
            mountpoint: options.mountpoint.as_ref().map(Text::from),
            command,
            parent: None,
            socket: Text::from(&registry.path_of(&name)),
            started: jiff::Timestamp::now(),
            fixed: options.fixed,
            frozen: false,
            fault: None,
        };
        let file = LogFile::create(context.dirs(), &hello).inspect_err(|error| {
            tell(format_args!("the log will not outlive the session: {error}"));
        });
        let record = Arc::new(Record::new(log::Log::new(file.ok()), Processes::ours(), None));
        let root = if options.mountpoint.is_some() { workspace } else { Path::new("/") };
        let view = View::new(
            root,
            Arc::new(policy.clone()),
            options.callers,
            options.fixed,
            record.clone(),
        )?;
        Ok(Arc::new(Session {
            name,
            hello,
            view: Arc::new(view),
            record,
            rules: Mutex::new(Rules::new(policy)),
            status: Mutex::default(),
            overlays: Mutex::default(),
            registry,
            doors: Mutex::new(vec![Door::new(listener, Audience::Owner)]),
            closed: eventfd(0, EventfdFlags::CLOEXEC)?,
        }))
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.view.policy()
    }

    pub fn refusals(&self) -> Vec<Refused> {
        let (entries, _) = self.record.log.read(false);
        entries.into_iter().filter(|entry| !entry.is_notice()).collect()
    }

    /// The `.git` entries made in this session.
    pub fn new_repositories(&self) -> Vec<PathBuf> {
        self.record.new_repositories()
    }

    /// Mounts and serves the view. `ended` is called when the mount is gone.
    pub fn mount(&self, at: &Path, ended: impl FnOnce() + Send + 'static) -> io::Result<Server> {
        Server::mount(self.view.clone(), at, ended)
    }

    /// Like [`Session::mount`], where somebody else has done the mounting.
    pub fn adopt(
        &self,
        device: OwnedFd,
        ended: impl FnOnce() + Send + 'static,
    ) -> io::Result<Server> {
        Server::attach(self.view.clone(), device, None, ended).map_err(|error| {
            let is_unmounted = error.raw_os_error() == Some(libc::EPERM);
            if is_unmounted {
                io::Error::other("the descriptor has not been mounted")
            } else {
                error
            }
        })
    }

    /// Serves the view on a device that is mounted already.
    pub fn serve(&self, device: OwnedFd, root: Option<OwnedFd>) -> io::Result<Server> {
        Server::attach(self.view.clone(), device, root, || {})
    }

    /// Lets clients in. Every mount must be in place, or a change could miss one. A sandbox has
    /// a socket `inside`.
    pub fn open(self: &Arc<Self>, inside: Option<(UnixListener, Overlays)>) -> io::Result<()> {
        let mut doors = self.doors.lock();
        if let Some((listener, overlays)) = inside {
            *self.overlays.lock() = overlays;
            doors.push(Door::new(listener, Audience::Confined));
        }
        doors.iter().try_for_each(|door| door.clone().open(self.clone()))?;
        let session = self.clone();
        if self.hello.fixed {
            Ok(())
        } else {
            spawn("follow-files", move || session.follow_files())
        }
    }

    /// Completes the log, gives up the name and sends clients away.
    pub fn close(&self) {
        let doors = std::mem::take(&mut *self.doors.lock());
        if doors.is_empty() {
            return;
        }
        let _ = rustix::io::write(&self.closed, &1u64.to_ne_bytes());
        self.record.log.close();
        self.registry.release(&self.name);
        let deadline = Instant::now() + FAREWELL;
        doors.iter().for_each(|door| door.close(deadline));
    }

    /// Clears away what earlier sessions left. Nobody needs to wait for it.
    pub fn tidy(&self) {
        let _ = self.registry.names();
        let _ = log_file::prune(self.policy().context().dirs());
    }

    fn hello(&self) -> Hello {
        let (frozen, fault) = self.status.lock().clone();
        Hello { frozen, fault, ..self.hello.clone() }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.close();
    }
}

/// A closed standard error is no reason to stop.
fn tell(message: impl std::fmt::Display) {
    let line = format!("axisfs: {}\n", crate::policy::printable(message.to_string()));
    let _ = io::Write::write_all(&mut io::stderr(), line.as_bytes());
}
