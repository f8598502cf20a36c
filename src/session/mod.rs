//! One running view, with its policy and the record of what it refused.

mod record;

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use record::Refused;

use crate::fuse::Server;
use crate::policy::Policy;
use crate::view::{Callers, View};

pub struct Options {
    /// The host's directory that the view shows.
    pub root: PathBuf,
    pub callers: Callers,
    /// The policy will not change.
    pub fixed: bool,
}

pub struct Session {
    view: Arc<View>,
    record: Arc<record::Record>,
}

impl Session {
    /// Starts no thread.
    pub fn new(policy: Policy, options: Options) -> io::Result<Arc<Session>> {
        let record = Arc::new(record::Record::default());
        let view = View::new(
            &options.root,
            Arc::new(policy),
            options.callers,
            options.fixed,
            record.clone(),
        )?;
        Ok(Arc::new(Session { view: Arc::new(view), record }))
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.view.policy()
    }

    pub fn refusals(&self) -> Vec<Refused> {
        self.record.refusals()
    }

    /// The `.git` entries made in this session.
    pub fn new_repositories(&self) -> Vec<PathBuf> {
        self.record.new_repositories()
    }

    /// Mounts and serves the view. `ended` is called when the mount is gone.
    pub fn mount(&self, at: &Path, ended: impl FnOnce() + Send + 'static) -> io::Result<Server> {
        Server::mount(self.view.clone(), at, ended)
    }

    /// Serves the view on a device that is mounted already.
    pub fn serve(&self, device: OwnedFd, root: Option<OwnedFd>) -> io::Result<Server> {
        Server::attach(self.view.clone(), device, root, || {})
    }
}
