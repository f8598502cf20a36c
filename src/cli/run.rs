//! `axisfs run`

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, ensure};

use super::output::say;
use super::policy_args::PolicyArgs;
use super::target::{SessionArg, Target};
use crate::policy::{Command, Environment, Mode, escape};
use crate::sandbox::{self, Network};
use crate::session::Name;

/// Run a command that sees, of the whole machine, only what the policy allows
#[derive(clap::Args)]
pub struct Args {
    /// What other commands call this session [default: the workspace's name]
    #[arg(long)]
    name: Option<Name>,
    /// Start from this session's policy, and never exceed it
    #[arg(long, value_name = "NAME")]
    parent: Option<Name>,
    /// The command's network
    #[arg(long, value_enum, default_value = "host")]
    net: Network,
    /// Expose one of the host's Unix sockets, such as $SSH_AUTH_SOCK
    #[arg(long, value_name = "PATH")]
    socket: Vec<PathBuf>,
    /// Promise that the policy will not change, which lets root's daemon move data faster
    #[arg(long)]
    fixed: bool,
    /// Print no notices, and no summary of what was refused
    #[arg(long, short)]
    quiet: bool,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    policy: PolicyArgs,
}

impl Args {
    pub fn run(mut self) -> anyhow::Result<ExitCode> {
        let mut sockets = Vec::new();
        for typed in &self.socket {
            sockets
                .push(find_socket(typed).with_context(|| format!("--socket {}", typed.display()))?);
            // Its name has to be visible, by way of whatever links it is spelled with.
            let spelled = std::path::absolute(typed)?;
            self.policy.lift.push(OsString::from_vec(escape(spelled.as_os_str().as_bytes())));
        }
        let command = Command::find(&self.command[0], &Environment::current()?);
        let Self { name, command: words, net: network, fixed, quiet, .. } = self;
        let executable = command.executable.clone();
        let options =
            sandbox::Options { name, command: words, executable, network, sockets, fixed, quiet };
        let parent = match self.parent {
            Some(name) => Some(SessionArg { session: Some(name) }.connect()?),
            None => Target::enclosing()?,
        };
        if let Some(parent) = parent {
            return super::child::run(parent, &self.policy, options);
        }
        let policy = self.policy.resolve(Mode::Run(command))?;
        if !quiet {
            policy.notices().iter().for_each(say);
            for path in sandbox::covered_grants(&policy) {
                let path = path.display();
                say(format_args!(
                    "{path} does not exist, so it will be private temp: make it first to keep it"
                ));
            }
        }
        let outcome = sandbox::run(policy, &options)?;
        outcome.remarks.iter().for_each(say);
        Ok(sandbox::exit_like(outcome.status))
    }
}

fn find_socket(typed: &Path) -> anyhow::Result<PathBuf> {
    let path = typed.canonicalize()?;
    ensure!(path.metadata()?.file_type().is_socket(), "not a socket");
    Ok(path)
}
