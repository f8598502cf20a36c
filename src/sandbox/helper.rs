//! What a daemon cannot do for a child by itself, since a process with threads cannot enter a user
//! namespace. It starts this program again, which hands back descriptors and exits.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow};
use clap::ValueEnum;
use nix::sched::{CloneFlags, setns};

use super::channel::Channel;
use super::{Network, namespaces};

/// The hidden subcommand that runs [`Job::main`].
pub const COMMAND: &str = "for-child";

#[derive(Clone, Copy, ValueEnum)]
pub enum Job {
    /// Gives a FUSE device and its mount, which is attached nowhere.
    Mount,
    /// Takes a user namespace, and gives one below it that maps only the user's own ids.
    Namespace,
}

impl Job {
    pub(super) fn run<const N: usize>(self, input: Option<OwnedFd>) -> Result<[OwnedFd; N]> {
        let (results, far) = Channel::<(), ()>::pair()?;
        let name = self.to_possible_value().context("a job without a name")?;
        let output = Command::new("/proc/self/exe")
            .arg0("axisfs")
            .args([COMMAND, name.get_name()])
            .stdin(input.map_or_else(Stdio::null, Stdio::from))
            .stdout(OwnedFd::from(far))
            .output()?;
        let received = std::iter::from_fn(|| results.receive().ok()??.1);
        Vec::from_iter(received.take(N)).try_into().map_err(|_| {
            anyhow!(
                "{}",
                String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("axisfs: ")
            )
        })
    }

    pub fn main(self) -> Result<()> {
        let daemon = Channel::<(), ()>::from(rustix::stdio::stdout().try_clone_to_owned()?);
        let results = match self {
            Self::Mount => {
                let view = namespaces::enter(Network::Host)?;
                vec![view.device, view.mount]
            }
            Self::Namespace => {
                setns(rustix::stdio::stdin(), CloneFlags::CLONE_NEWUSER)
                    .context("cannot enter the child's user namespace")?;
                namespaces::unshare_with_own_ids().context("cannot make a user namespace")?;
                vec![File::open("/proc/self/ns/user")?.into()]
            }
        };
        Ok(results.iter().try_for_each(|result| daemon.send(&(), Some(result.as_fd())))?)
    }
}
