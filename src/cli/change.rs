//! `axisfs allow`, `deny`, `lift`, `drop`, `set`, `freeze` and `thaw`

use std::ffi::OsString;
use std::fmt;

use anyhow::{Error, Result, anyhow};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::de::IgnoredAny;

use super::output::say;
use super::policy_args::{PolicyArgs, base};
use super::target::{SessionArg, Target};
use crate::policy::{Axis, Base, Mode, Text};
use crate::session::protocol::{Changed, Code, Failure, Request, RuleChange};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Let a running session read or write more
    Allow(Added),
    /// Take access away from a running session, open files included
    Deny(Added),
    /// Except a path from the built-in denies, and allow reading it
    Lift {
        /// What a built-in group denies, such as .env
        path: OsString,
        #[command(flatten)]
        scope: Scope,
    },
    /// Take back a live or saved rule
    Drop {
        #[command(flatten)]
        rule: Rule,
        #[command(flatten)]
        session: SessionArg,
    },
    /// Change the base of an axis in a running session
    Set {
        /// The axis to change
        #[arg(value_parser = axis())]
        axis: Axis,
        /// What it grants before any rule
        #[arg(value_parser = base())]
        base: Base,
        #[command(flatten)]
        session: SessionArg,
    },
    /// Refuse every change that a session tries, until `thaw`
    Freeze(SessionArg),
    /// Let a frozen session make changes again
    Thaw(SessionArg),
}

#[derive(clap::Args)]
pub struct Rule {
    /// The axis that the rule is on
    #[arg(value_parser = axis())]
    axis: Axis,
    /// A path or glob, with all below it; in a deny, a bare name matches at any depth
    pattern: OsString,
}

#[derive(clap::Args)]
pub struct Scope {
    /// Save the rule for every session in this workspace, now and later
    #[arg(long)]
    always: bool,
    #[command(flatten)]
    session: SessionArg,
}

#[derive(clap::Args)]
pub struct Added {
    #[command(flatten)]
    rule: Rule,
    #[command(flatten)]
    scope: Scope,
}

fn axis() -> impl TypedValueParser<Value = Axis> {
    PossibleValuesParser::new(["read", "write"])
        .map(|word| if word == "read" { Axis::Read } else { Axis::Write })
}

impl Command {
    pub fn run(self) -> Result<()> {
        let (session, may_save) = match &self {
            Self::Allow(Added { scope, .. })
            | Self::Deny(Added { scope, .. })
            | Self::Lift { scope, .. } => (&scope.session, scope.always),
            Self::Drop { session, .. } => (session, true),
            Self::Set { session, .. } | Self::Freeze(session) | Self::Thaw(session) => {
                (session, false)
            }
        };
        let found = match may_save && session.session.is_none() {
            true => session.find()?,
            false => Some(session.connect()?),
        };
        let Some(mut target) = found else {
            let policy = PolicyArgs::default().resolve(Mode::Mount)?;
            let cwd = Some(policy.context().cwd().into());
            crate::session::save(policy.clone(), self.request(cwd, |pattern| pattern.into()))
                .map_err(|failure| self.advise(failure, "axisfs show"))?;
            say(format_args!(
                "changed the saved rules of {}: {self}",
                policy.workspace().display()
            ));
            return Ok(());
        };
        let through_mount = |pattern: &OsString| Text::from(&target.on_host(pattern.as_ref()));
        let request = self.request(target.cwd(), through_mount);
        let show = format!("axisfs show --session {}", target.hello.name);
        let changed: Changed =
            target.client.call(&request).map_err(|failure| self.advise(failure, &show))?;
        if may_save {
            share_saved(&target)?;
        }
        let workspace = target.hello.workspace.path().display();
        say(format_args!("changed session {} in {workspace}: {self}", target.hello.name));
        let narrowing = match self {
            Self::Deny(_) => changed.narrowing.brief_notice(),
            _ => changed.narrowing.notice(),
        };
        narrowing.into_iter().chain(changed.notes).for_each(say);
        Ok(())
    }

    /// `show` is the command that lists the rules among which a `drop` looked.
    fn advise(&self, failure: Failure, show: &str) -> Error {
        match (self, &failure.code) {
            (Self::Drop { .. }, Code::NotFound) => {
                anyhow!("{failure}; `{show}` says where each rule comes from")
            }
            _ => failure.into(),
        }
    }

    fn request(&self, cwd: Option<Text>, text: impl Fn(&OsString) -> Text) -> Request {
        let change = |Rule { axis, pattern }: &Rule, always| RuleChange {
            axis: *axis,
            pattern: text(pattern),
            cwd: cwd.clone(),
            always,
        };
        match self {
            Self::Allow(Added { rule, scope }) => Request::Allow(change(rule, scope.always)),
            Self::Deny(Added { rule, scope }) => Request::Deny(change(rule, scope.always)),
            Self::Lift { path, scope } => {
                Request::Lift { pattern: text(path), cwd, always: scope.always }
            }
            Self::Drop { rule, .. } => Request::Drop(change(rule, false)),
            Self::Set { axis, base, .. } => Request::Set { axis: *axis, base: *base },
            Self::Freeze(_) => Request::Freeze {},
            Self::Thaw(_) => Request::Thaw {},
        }
    }
}

/// What the command did, once it has succeeded.
impl fmt::Display for Command {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let rule = |Rule { axis, pattern }: &Rule| format!("{axis} `{}`", pattern.display());
        let saved = |scope: &Scope| if scope.always { ", always" } else { "" };
        match self {
            Self::Allow(it) => write!(out, "allowed {}{}", rule(&it.rule), saved(&it.scope)),
            Self::Deny(it) => write!(out, "denied {}{}", rule(&it.rule), saved(&it.scope)),
            Self::Lift { path, scope } => {
                write!(out, "lifted `{}`{}", path.display(), saved(scope))
            }
            Self::Drop { rule: it, .. } => write!(out, "dropped {}", rule(it)),
            Self::Set { axis, base, .. } => write!(out, "set the {axis} base to `{base}`"),
            Self::Freeze(_) => write!(out, "frozen until `axisfs thaw`"),
            Self::Thaw(_) => write!(out, "thawed"),
        }
    }
}

/// The workspace's other sessions would notice by themselves, but not before this command returns.
pub fn share_saved(target: &Target) -> Result<()> {
    for mut other in Target::all()? {
        if other.hello.workspace == target.hello.workspace && other.hello.name != target.hello.name
        {
            // One that has just ended needs no telling.
            let _ = other.client.call::<IgnoredAny>(&Request::Reload {});
            if other.hello.fixed {
                say(format_args!("session {} is fixed, and keeps its policy", other.hello.name));
            }
        }
    }
    Ok(())
}
