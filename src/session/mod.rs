//! One running view: its policy as it changes, its control socket, its asks and its log.

mod asks;
mod change;
mod children;
mod client;
mod connection;
mod feed;
mod files;
mod follow;
mod log;
pub mod log_file;
mod methods;
mod overlays;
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
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::{EventfdFlags, eventfd};

pub use children::{Child, Host};
pub use client::Client;
pub use log::{Refused, Verdict};
pub use overlays::{BringUp, Overlays};
pub use registry::{Name, OwnDirectory, Registry};
pub use rules::save;

use self::children::Birth;
use self::connection::{Door, spawn};
use self::log_file::LogFile;
use self::protocol::Hello;
use self::record::Record;
use self::rules::Rules;
use crate::fuse::Server;
use crate::policy::{Audience, Kind, Mode, Policy, Read, Text};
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
    pub host: Host,
}

type Ending = Box<dyn FnOnce() + Send>;

pub struct Session {
    name: Name,
    hello: Hello,
    view: Arc<View>,
    record: Arc<Record>,
    rules: Mutex<Rules>,
    /// Whether it is frozen, and its fault, for those who must not wait for a change to end.
    status: Mutex<(bool, Option<String>)>,
    mounts: Mutex<overlays::Mounts>,
    registry: Registry,
    /// Empty once the session has retired.
    doors: Mutex<Vec<Arc<Door>>>,
    /// Readable once the session has retired.
    closed: OwnedFd,
    /// `None` once the session is closed.
    endings: Mutex<Option<Vec<Ending>>>,
    children: Mutex<Vec<Weak<Session>>>,
    /// Shared by a session and its descendants, and so counts them. Children queue here to be
    /// started, which keeps a crowd of them from delaying a change of policy.
    family: Arc<Mutex<()>>,
    host: Host,
    /// It was started by a program in its parent.
    from_inside: bool,
}

impl Session {
    /// Takes a name. Starts no thread: clients wait until [`Session::open`].
    pub fn new(policy: Policy, options: Options) -> io::Result<Arc<Session>> {
        crate::sys::memory::keep_heap_small();
        Session::start(Rules::new(policy), options, None)
    }

    fn start(rules: Rules, options: Options, birth: Option<Birth>) -> io::Result<Arc<Session>> {
        let (policy, parent) = (rules.policy(), birth.as_ref().map(|birth| birth.parent));
        let (context, workspace) = (policy.context().clone(), policy.workspace());
        let registry = Registry(OwnDirectory::make(&context.dirs().runtime)?);
        let like = || match parent {
            Some(parent) => Name::like(&format!("{}.child", parent.name)),
            None => Name::like(&workspace.file_name().unwrap_or_default().to_string_lossy()),
        };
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
            command: birth.as_ref().map(|birth| birth.command.clone()).or(command),
            parent: parent.map(|parent| parent.name.to_string()),
            socket: Text::from(&registry.path_of(&name)),
            started: jiff::Timestamp::now(),
            fixed: options.fixed,
            frozen: false,
            fault: None,
        };
        // Its parent's log holds it all, and a program must not crowd out the logs of other sessions.
        let from_inside = birth.is_some_and(|birth| birth.asked_by == Audience::Confined);
        let complain =
            |error: &_| tell(format_args!("the log will not outlive the session: {error}"));
        let create = || LogFile::create(context.dirs(), &hello).inspect_err(complain).ok();
        let log = log::Log::new(if from_inside { None } else { create() });
        let record = Arc::new(Record::new(log, parent.map(|parent| parent.record.clone())));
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
            rules: Mutex::new(rules),
            status: Mutex::default(),
            mounts: Mutex::default(),
            registry,
            doors: Mutex::new(vec![Door::new(listener, Audience::Owner)]),
            closed: eventfd(0, EventfdFlags::CLOEXEC)?,
            endings: Mutex::new(Some(Vec::new())),
            children: Mutex::default(),
            family: parent.map(|parent| parent.family.clone()).unwrap_or_default(),
            host: options.host,
            from_inside,
        }))
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.view.policy()
    }

    /// Those that whoever started the session may know of.
    pub fn refusals(&self) -> Vec<Refused> {
        let (entries, _) = self.record.log.read(false);
        let starter = self.rules.lock().ceiling.clone().filter(|_| self.from_inside);
        let hides = |policy: &Policy, path: &Path| {
            [Kind::File, Kind::Directory]
                .iter()
                .any(|kind| policy.judge(path, kind).read == Read::Deny)
        };
        let is_told = |entry: &&Refused| {
            !entry.is_notice() && !starter.as_ref().is_some_and(|it| hides(it, &entry.path))
        };
        entries.iter().filter(is_told).cloned().collect()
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

    /// Says what a sandbox is about to mount on the view.
    pub fn cover(&self, overlays: Overlays) {
        self.mounts.lock().overlays = overlays;
    }

    /// Lets clients in, once every mount is in place. A sandbox has a socket `inside`.
    pub fn open(self: &Arc<Self>, inside: Option<(UnixListener, BringUp)>) -> io::Result<()> {
        let (inside, bring_up) = inside.unzip();
        let mut mounts = self.mounts.lock();
        mounts.bring_up = bring_up;
        // A parent may have changed while the mounts were being made.
        mounts.withdraw(&self.view, &self.policy());
        drop(mounts);
        let mut doors = self.doors.lock();
        if doors.is_empty() {
            return Ok(());
        }
        doors.extend(inside.map(|listener| Door::new(listener, Audience::Confined)));
        doors.iter().try_for_each(|door| door.clone().open(self.clone()))?;
        let session = self.clone();
        if self.hello.fixed {
            Ok(())
        } else {
            spawn("follow-files", move || session.follow_files())
        }
    }

    /// Ends the children, completes the log, gives up the name and sends clients away.
    pub fn retire(&self) {
        let doors = std::mem::take(&mut *self.doors.lock());
        if doors.is_empty() {
            return;
        }
        let _ = rustix::io::write(&self.closed, &1u64.to_ne_bytes());
        if self.hello.parent.is_some() {
            // This daemon lives on, and somebody may have kept hold of the mount.
            let mut rules = self.rules.lock();
            rules.ended = true;
            self.enforce(&rules);
        }
        self.children().iter().for_each(|child| child.close());
        self.record.log.close();
        self.registry.release(&self.name);
        let deadline = Instant::now() + FAREWELL;
        doors.iter().for_each(|door| door.close(deadline));
    }

    /// Retires, and ends a child's command if that still runs.
    pub fn close(&self) {
        self.retire();
        let endings = self.endings.lock().take();
        endings.into_iter().flatten().for_each(|ending| ending());
    }

    fn at_close(&self, ending: impl FnOnce() + Send + 'static) {
        if let Some(endings) = &mut *self.endings.lock() {
            endings.push(Box::new(ending));
        }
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
