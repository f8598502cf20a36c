//! `axisfs mount`

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;

use super::output::say;
use super::policy_args::PolicyArgs;
use crate::fuse::{Descriptor, Mountpoint};
use crate::policy::Mode;
use crate::session::{Name, Options, Session};
use crate::sys::fork::fork;
use crate::view::Callers;

/// What the daemon sends itself when somebody else has unmounted it.
const UNMOUNTED: Signal = Signal::SIGUSR2;

/// Show a judged view of a workspace at a mount point
#[derive(clap::Args)]
#[command(mut_arg("workspace_dir", |flag| flag.hide(true)))]
pub struct Args {
    /// What other commands call this session [default: the workspace's name]
    #[arg(long)]
    name: Option<Name>,
    /// Stay in the foreground until the view is unmounted
    #[arg(long)]
    foreground: bool,
    /// Let other users in; file modes bind each as on the host
    #[arg(long)]
    allow_other: bool,
    /// Promise that the policy will not change, which lets root's daemon move data faster
    #[arg(long)]
    fixed: bool,
    /// The directory to show
    #[arg(conflicts_with = "workspace_dir")]
    workspace: PathBuf,
    /// Where to show it; may be the workspace itself, or /dev/fd/N for a mounted FUSE descriptor
    mountpoint: PathBuf,
    #[command(flatten)]
    policy: PolicyArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let descriptor = Descriptor::named(&self.mountpoint).transpose();
        let descriptor = descriptor.with_context(|| self.failure())?;
        if self.foreground {
            return self.serve(descriptor, || Ok(())).map(|()| ExitCode::SUCCESS);
        }
        let (mut started, mut announce) = std::io::pipe()?;
        let keep = descriptor.iter().map(Descriptor::number).chain([announce.as_raw_fd()]);
        let daemon = fork(&Vec::from_iter(keep), || {
            let ready = || detach().and_then(|()| announce.write_all(&[0]));
            let result = self.serve(descriptor, ready);
            result.map_or_else(|error| super::report(&error), |()| 0)
        })?;
        drop(announce);
        if started.read(&mut [0])? == 1 {
            return Ok(ExitCode::SUCCESS);
        }
        match waitpid(daemon, None)? {
            WaitStatus::Exited(_, status @ 1..) => Ok(ExitCode::from(status as u8)),
            other => bail!("the daemon ended as it started: {other:?}"),
        }
    }

    fn failure(&self) -> String {
        format!("cannot mount on {}", self.mountpoint.display())
    }

    /// The canonical mount point, with no view on it.
    fn vacant_mountpoint(&self) -> anyhow::Result<PathBuf> {
        let mountpoint = Mountpoint::find(&self.mountpoint)?;
        let directory = std::env::current_dir();
        if mountpoint.clear_dead()? {
            // The working directory may have been inside the dead mount.
            directory.and_then(std::env::set_current_dir)?;
        }
        if mountpoint.has_view()? {
            bail!("a view is mounted there already");
        }
        Ok(mountpoint.path().into())
    }

    fn serve(
        mut self,
        descriptor: Option<Descriptor>,
        ready: impl FnOnce() -> std::io::Result<()>,
    ) -> anyhow::Result<()> {
        let failure = self.failure();
        let mountpoint = match &descriptor {
            Some(descriptor) => descriptor
                .mountpoint(&self.workspace)
                .map(|found| found.unwrap_or_else(|| self.mountpoint.clone()))
                .map_err(anyhow::Error::from),
            None => self.vacant_mountpoint(),
        };
        let mountpoint = mountpoint.context(failure.clone())?;
        self.policy.workspace.directory = Some(self.workspace);
        let context = self.policy.workspace.context(Mode::Mount)?;
        let policy = self.policy.resolve_in(context.with_mountpoint(mountpoint.clone()))?;
        policy.seek_withheld();
        policy.notices().into_iter().chain(policy.withheld_notice()).for_each(say);

        // Whoever mounted a descriptor chose who gets in, and we cannot find out.
        let is_shared = self.allow_other || descriptor.is_some();
        let callers = if is_shared { Callers::Anyone } else { Callers::Owner };
        let options = Options {
            name: self.name,
            mountpoint: Some(mountpoint.clone()),
            callers,
            fixed: self.fixed,
            host: crate::sandbox::host,
        };
        let session = Session::new(policy, options).context("cannot start the session")?;
        let endings =
            SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, UNMOUNTED]);
        endings.thread_block()?;
        std::env::set_current_dir("/")?;
        let unmounted = || _ = kill(Pid::this(), UNMOUNTED);
        let server = match descriptor {
            Some(descriptor) => session.adopt(descriptor.into_device(), unmounted),
            None => session.mount(&mountpoint, unmounted),
        };
        let server = server.context(failure)?;
        let ending = session.open(None).and_then(|()| ready()).and_then(|()| {
            session.tidy();
            Ok(endings.wait()?)
        });
        let unmounted =
            if matches!(ending, Ok(UNMOUNTED)) { server.wait() } else { server.unmount() };
        session.close();
        ending?;
        unmounted.context("cannot unmount")
    }
}

/// Lets go of the terminal, and of pipes whose reader waits for their end.
fn detach() -> std::io::Result<()> {
    nix::unistd::setsid()?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(&null)?;
    Ok(rustix::stdio::dup2_stderr(&null)?)
}
