//! Which policy a question is about: a running session's, or one resolved for the occasion.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{Result, ensure};

use super::output::say;
use super::policy_args::PolicyArgs;
use super::target::{SessionArg, Target};
use crate::policy::{Command, Environment, Mode, Policy, Text};
use crate::session::protocol::{Code, Hello};

#[derive(clap::Args, Clone, Debug)]
pub struct Subject {
    /// Answer for this running session
    #[arg(long, value_name = "NAME")]
    session: Option<crate::session::Name>,
    /// Answer as for `axisfs run -- COMMAND`, not as for a mount
    #[arg(long = "for", value_name = "COMMAND")]
    command: Option<OsString>,
    #[command(flatten)]
    policy: PolicyArgs,
}

pub enum Judge {
    Own(Policy),
    Session(Box<Target>),
}

impl Subject {
    /// Also says what an untrusted file lost, without which the answer would puzzle.
    pub fn judge(&self) -> Result<Judge> {
        let names_a_policy = self.command.is_some() || self.policy != PolicyArgs::default();
        if self.session.is_some() {
            let both = "--session answers for that session's policy, so it takes no other";
            ensure!(!names_a_policy, Code::BadRequest.because(both));
            return Ok(Judge::Session(
                SessionArg { session: self.session.clone() }.connect()?.into(),
            ));
        }
        if !names_a_policy && let Some(own) = Target::enclosing()? {
            return Ok(Judge::Session(own.into()));
        }
        let policy = self.policy.resolve(match &self.command {
            Some(name) => Mode::Run(Command::find(name, &Environment::current()?)),
            None => Mode::Mount,
        })?;
        policy.trust_notice().inspect(|notice| say(notice));
        if !names_a_policy && io::stderr().is_terminal() {
            mention_sessions(&policy);
        }
        Ok(Judge::Own(policy))
    }
}

/// A person who has just changed a session expects the answer to show it.
fn mention_sessions(policy: &Policy) {
    let mut sessions = Target::all().unwrap_or_default().into_iter().map(|it| it.hello);
    if let Some(Hello { name, .. }) = sessions.find(|it| it.workspace.path() == policy.workspace())
    {
        say(format_args!(
            "this answers for a new mount; for the running session, add --session {name}"
        ));
    }
}

impl Target {
    /// Typed outside the workspace, a relative path that names nothing there is the workspace's.
    pub fn locate<'p>(&self, typed: impl IntoIterator<Item = &'p Path>) -> Vec<Text> {
        let cwd = std::env::current_dir().unwrap_or_default();
        let is_confined = Path::new(crate::session::INSIDE).exists();
        let locate = |typed: &Path| {
            let (here, workspace) = (cwd.join(typed), self.hello.workspace.path());
            let on_host = self.on_host(&here);
            match is_confined || on_host.starts_with(workspace) || here.symlink_metadata().is_ok() {
                true => Text::from(&on_host),
                false => typed.into(),
            }
        };
        typed.into_iter().map(locate).collect()
    }
}
