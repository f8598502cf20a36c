//! `run` as a child of a session, whose daemon plans, mounts and serves the view.
//!
//! The FUSE device never reaches the child, so a program inside a session gets no more from this
//! exchange than a mount that is judged like its own. The front's own daemon only stores output.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::channel::{Channel, wait_for_input};
use super::command::{Launch, Setting};
use super::daemon::{self, Daemon, Finished, Request};
use super::helper::Job;
use super::layout::Layout;
use super::stdio::{Relay, Streams};
use super::{Network, Options, Outcome, front, init, namespaces, reveal, scratch, summary};
use crate::policy::Text;
use crate::session::{INSIDE, Overlays, Session};

#[derive(Serialize, Deserialize)]
enum ToParent {
    Plan {
        cwd: Text,
        sockets: Vec<Text>,
        offline: bool,
    },
    /// Comes with the sender's user namespace.
    Namespace,
    Front(Request),
}

#[derive(Serialize, Deserialize)]
enum ToChild {
    /// Comes with the view's mount.
    Planned {
        layout: Layout,
        setting: Setting,
        offline: bool,
    },
    /// Comes with a user namespace below the one that was sent.
    Namespace,
    Finished(Vec<String>),
    Failed(String),
}

/// The child's end of the channel to its parent's daemon.
pub struct Parent(Channel<ToParent, ToChild>);

impl Parent {
    /// The second is for the parent.
    pub fn pair() -> Result<(Self, OwnedFd)> {
        let (near, far) = Channel::pair()?;
        Ok((Self(near), far.into()))
    }

    fn call(
        &self,
        message: &ToParent,
        with: Option<BorrowedFd>,
    ) -> Result<(ToChild, Option<OwnedFd>)> {
        self.0.send(message, with)?;
        match self.0.receive()?.context("the parent session has ended")? {
            (ToChild::Failed(cause), _) => bail!(cause),
            answer => Ok(answer),
        }
    }

    /// As [`super::run`]. `cwd` is the host's name for the working directory.
    pub fn run(self, cwd: &Path, mut options: Options) -> Result<Outcome> {
        let signals = front::InheritedSignals::take_over()?;
        let mut streams = Streams::inspect()?;
        let sockets = options.sockets.iter().map(Text::from).collect();
        let plan =
            ToParent::Plan { cwd: cwd.into(), sockets, offline: options.network == Network::None };
        let (ToChild::Planned { mut layout, setting, offline }, Some(mount)) =
            self.call(&plan, None)?
        else {
            bail!("the parent session sent no view");
        };
        if offline {
            options.network = Network::None;
        }
        layout.add_console();
        // Inside a session, root could not give a namespace of its own a map.
        let mut namespace = None;
        if Path::new(INSIDE).exists() {
            layout.take_private_from_around();
            let own = File::open("/proc/self/ns/user")?;
            namespace = self.call(&ToParent::Namespace, Some(own.as_fd()))?.1;
        }
        let front = front::Front::new()?;
        let launch = Launch::new(setting, &options, signals, front.has_terminal())?;
        let relays = streams.take_relays();
        let mut keep = Vec::from_iter(relays.iter().flat_map(Relay::descriptors));
        keep.push(self.0.as_fd().as_raw_fd());
        let daemon = Daemon::fork(keep, |front| self.stand_in(front, relays, options.quiet))?;

        namespaces::leave_host(options.network, namespace)?;
        let init = init::Init::start(mount, &layout, streams, &launch, &daemon, &|_| false)?;
        let status = front.follow(init, &daemon)?;
        daemon.finish(status)
    }

    /// Passes the front's requests on, and ends when the parent does.
    fn stand_in(
        self,
        front: &Channel<Finished, Request>,
        relays: Vec<Relay>,
        quiet: bool,
    ) -> Result<()> {
        let null = daemon::detach()?;
        let outputs: Vec<_> = relays.into_iter().filter_map(Relay::start).collect();
        loop {
            let [_, parent_ended] = wait_for_input([front.as_fd(), self.0.as_fd()])?;
            ensure!(!parent_ended, "the parent session has ended");
            match front.receive()? {
                Some((request @ Request::Finish { .. }, _)) => {
                    let mut finished = Finished::after(outputs);
                    if let Ok((ToChild::Finished(remarks), _)) =
                        self.call(&ToParent::Front(request), None)
                    {
                        finished.remarks.extend(remarks.into_iter().filter(|_| !quiet));
                    }
                    rustix::stdio::dup2_stderr(&null)?;
                    return Ok(front.send(&finished, None)?);
                }
                Some((request, with)) => {
                    self.0.send(&ToParent::Front(request), with.as_ref().map(AsFd::as_fd))?;
                }
                None => return Ok(()),
            }
        }
    }
}

/// The parent's side. Whatever comes through `channel` may come from a confined program.
pub fn host(session: &Arc<Session>, parent: &Overlays, channel: OwnedFd) {
    let (child, mut server) = (Channel::from(channel), None);
    let _layer = session.policy().scratch_layer().map(scratch::hold);
    let mut serve = || {
        let Some((ToParent::Plan { cwd, sockets, offline }, _)) = child.receive()? else {
            return Ok(());
        };
        let sockets: Vec<PathBuf> = sockets.iter().map(|socket| socket.path().into()).collect();
        if let Some(socket) = sockets.iter().find(|socket| !parent.sockets.contains(socket)) {
            bail!("--socket {}: the parent session does not have it", socket.display());
        }
        let (policy, offline) = (session.policy(), offline || parent.offline);
        let (layout, setting) =
            (Layout::plan(&policy, &sockets)?, Setting::of(&policy, cwd.path()));
        session.cover(layout.overlays(offline));
        let [device, mount] = Job::Mount.run(None)?;
        server = Some(session.serve(device, None)?);
        child.send(&ToChild::Planned { layout, setting, offline }, Some(mount.as_fd()))?;
        drop(mount);

        let mut request = child.receive()?;
        if let Some((ToParent::Namespace, own)) = request {
            let [namespace] = Job::Namespace.run(own)?;
            child.send(&ToChild::Namespace, Some(namespace.as_fd()))?;
            request = child.receive()?;
        }
        if let Some((ToParent::Front(Request::Open), Some(inside))) = request {
            let Some((_, Some(init))) = child.receive()? else { return Ok(()) };
            session.open(Some((inside.into(), reveal::through(init))))?;
            request = child.receive()?;
        }
        if let Some((ToParent::Front(Request::Finish { failed }), _)) = request {
            let remarks = summary::lines(session, failed);
            session.retire();
            child.send(&ToChild::Finished(remarks), None)?;
        }
        anyhow::Ok(())
    };
    if let Err(error) = serve() {
        session.retire();
        let _ = child.send(&ToChild::Failed(format!("{error:#}")), None);
    }
    session.close();
    server.map(crate::fuse::Server::wait);
}
