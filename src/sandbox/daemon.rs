//! The process that serves the view. It has a session of its own, so it keeps answering while the
//! job is stopped, and no signal for the job reaches it.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::UnixListener;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use anyhow::{Context, Result, bail};
use nix::sys::signal::SigSet;
use serde::{Deserialize, Serialize};

use super::channel::Channel;
use super::stdio::{self, Relay};
use super::{FAILED, Options, Outcome, exit_status, logins, scratch, summary};
use crate::policy::Policy;
use crate::session::{self, Overlays, Session};
use crate::sys::fork::fork;
use crate::sys::process::{Signal, discard_pending_signals};
use crate::view::Callers;

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Comes twice: with the mounted FUSE device, and with its mount.
    Serve,
    /// Every mount is in place. Comes twice: with the socket that listens inside, and with a
    /// channel to init.
    Open,
    /// Every process inside is gone.
    Finish { failed: bool },
}

/// The daemon's last message.
#[derive(Serialize, Deserialize)]
pub struct Finished {
    output_lost: bool,
    pub remarks: Vec<String>,
}

impl Finished {
    /// Waits until the command's output is stored.
    pub fn after(outputs: Vec<std::thread::JoinHandle<std::io::Result<u64>>>) -> Self {
        let errors = outputs.into_iter().filter_map(|output| output.join().ok()?.err());
        let remarks: Vec<_> =
            errors.map(|error| format!("cannot store the command's output: {error}")).collect();
        Self { output_lost: !remarks.is_empty(), remarks }
    }
}

/// The front's handle on the daemon. The daemon exits once it is dropped.
pub struct Daemon(Channel<Request, Finished>);

impl Daemon {
    /// `keep` holds the descriptors that the policy may use.
    pub fn start(
        policy: Policy,
        mut keep: Vec<RawFd>,
        overlays: Overlays,
        options: &Options,
        relays: Vec<Relay>,
    ) -> Result<Self> {
        keep.extend(relays.iter().flat_map(Relay::descriptors));
        Self::fork(keep, |front| main(front, policy, overlays, options, relays))
    }

    pub fn fork(
        mut keep: Vec<RawFd>,
        main: impl FnOnce(&Channel<Finished, Request>) -> Result<()>,
    ) -> Result<Self> {
        let (channel, front) = Channel::pair()?;
        keep.push(front.as_fd().as_raw_fd());
        fork(&keep, || exit_status(main(&front))).context("cannot start the filesystem daemon")?;
        Ok(Self(channel))
    }

    pub fn serve(&self, device: OwnedFd, mount: BorrowedFd) -> Result<()> {
        self.0.send(&Request::Serve, Some(device.as_fd()))?;
        Ok(self.0.send(&Request::Serve, Some(mount))?)
    }

    pub fn open(&self, inside: UnixListener, init: BorrowedFd) -> Result<()> {
        self.0.send(&Request::Open, Some(inside.as_fd()))?;
        Ok(self.0.send(&Request::Open, Some(init))?)
    }

    /// Waits until the command's output is stored, but not for the daemon's exit, which the kernel
    /// can be slow over.
    pub fn finish(self, status: ExitStatus) -> Result<Outcome> {
        let interrupted = status.signal() == Some(libc::SIGINT) || status.code() == Some(130);
        self.0.send(&Request::Finish { failed: !status.success() && !interrupted }, None)?;
        let Some((finished, _)) = self.0.receive()? else { bail!("the filesystem daemon died") };
        let false_success = finished.output_lost && status.success();
        let status =
            if false_success { ExitStatus::from_raw(i32::from(FAILED) << 8) } else { status };
        Ok(Outcome { status, remarks: finished.remarks })
    }
}

impl AsFd for Daemon {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Leaves the caller's job, and returns `/dev/null`.
pub fn detach() -> Result<std::fs::File> {
    nix::unistd::setsid()?;
    // Those were for the job, which this process has only now left.
    discard_pending_signals()?;
    SigSet::empty().thread_set_mask()?;
    // A write past the caller's limit on file size should fail, and not end the session.
    Signal(libc::SIGXFSZ).set_ignored(true);
    std::env::set_current_dir("/")?;
    let null = stdio::open_null()?;
    stdio::let_go(&null)?;
    Ok(null)
}

fn main(
    front: &Channel<Finished, Request>,
    policy: Policy,
    overlays: Overlays,
    options: &Options,
    relays: Vec<Relay>,
) -> Result<()> {
    let null = detach()?;
    // Where the layer cannot be made, writing to scratch will say so.
    let layer = policy.scratch_layer().map(scratch::hold);
    policy.scratch_layer().inspect(|layer| logins::follow_host(&policy, layer));
    let served = session::Options {
        name: options.name.clone(),
        mountpoint: None,
        callers: Callers::Sandboxed,
        fixed: options.fixed,
        host: super::host,
    };
    let session = Session::new(policy, served).context("cannot start the session")?;
    let Some((Request::Serve, Some(device))) = front.receive()? else { return Ok(()) };
    let Some((Request::Serve, mount)) = front.receive()? else { return Ok(()) };
    let server = session.serve(device, mount).context("cannot serve the view")?;
    let outputs: Vec<_> = relays.into_iter().filter_map(Relay::start).collect();

    let mut request = front.receive()?;
    if let Some((Request::Open, Some(inside))) = request {
        let Some((Request::Open, Some(init))) = front.receive()? else { return Ok(()) };
        session.cover(overlays);
        session.open(Some((inside.into(), super::reveal::through(init))))?;
        request = front.receive()?;
    }
    let mut finished = Finished::after(outputs);
    if let Some((Request::Finish { failed }, _)) = request
        && !options.quiet
    {
        finished.remarks.extend(summary::lines(&session, failed));
    }
    session.close();
    // Whoever reads our standard error waits for its end.
    rustix::stdio::dup2_stderr(&null)?;
    drop(layer);
    front.send(&finished, None)?;
    session.tidy();
    // The process is about to end, and taking the caches apart would only delay that.
    std::mem::forget(session);
    Ok(server.unmount()?)
}
