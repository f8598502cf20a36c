//! `axisfs log`

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use jiff::tz::TimeZone;

use super::output::{json, printable, say};
use super::target::{SessionArg, Target, dirs};
use crate::session::log_file::{self, Header};
use crate::session::protocol::{Event, Request};
use crate::session::{Refused, Verdict};

/// Print what a session refused, also after it has ended
#[derive(clap::Args)]
pub struct Args {
    /// Go on printing until the session ends
    #[arg(long, short)]
    follow: bool,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    session: SessionArg,
}

pub struct History {
    pub workspace: PathBuf,
    pub entries: Vec<Refused>,
    pub running: Option<Target>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let print = |entry: &Refused| {
            let line = if self.json { json(entry)? } else { line(entry) };
            anyhow::Ok(writeln!(io::stdout(), "{line}")?)
        };
        let History { entries, running, .. } = History::of(&self.session, self.follow)?;
        entries.iter().try_for_each(print)?;
        let Some(mut target) = running.filter(|_| self.follow) else { return Ok(()) };
        while let Some(event) = target.client.event()? {
            match event {
                Event::Refused(entry) => print(&entry)?,
                _ => say("fell behind, so some refusals are left out here"),
            }
        }
        Ok(())
    }
}

impl History {
    /// Without a name, a session that worked in this directory comes before one running elsewhere.
    pub fn of(session: &SessionArg, follow: bool) -> Result<Self> {
        let cwd = std::env::current_dir().unwrap_or_default();
        let (dirs, running) = (dirs()?, session.find()?);
        let is_named = |header: &Header| match &session.session {
            Some(name) => header.session == name.as_str(),
            None => cwd.starts_with(header.workspace.path()),
        };
        let is_meant = |it: &Target| {
            session.session.is_some() || it.on_host(&cwd).starts_with(it.hello.workspace.path())
        };
        let mut ended = None;
        if !running.as_ref().is_some_and(is_meant) {
            ended = log_file::latest(&dirs, is_named)?;
        }
        if let Some(mut target) = running.filter(|_| ended.is_none()) {
            let entries = target.client.call(&Request::Log { follow })?;
            let workspace = target.hello.workspace.path().into();
            return Ok(Self { workspace, entries, running: Some(target) });
        }
        if ended.is_none() && session.session.is_none() {
            ended = log_file::latest(&dirs, |_| true)?;
        }
        let (header, entries) = ended.ok_or_else(|| match &session.session {
            Some(name) => anyhow!("there is no log of a session named {name}"),
            None => anyhow!("there is no log, since no session has run"),
        })?;
        Ok(Self { workspace: header.workspace.path().into(), entries, running: None })
    }
}

/// Names are quoted, so that none can pass for another part of the line.
pub fn line(entry: &Refused) -> String {
    let Refused { op, axis, rule, count, .. } = entry;
    let time = entry.time.to_zoned_datetime(TimeZone::system()).strftime("%H:%M:%S").to_string();
    let repeats = if *count > 1 { format!(" ({count} times)") } else { String::new() };
    let reason = match rule {
        Some(rule) if entry.is_notice() => {
            return format!("{time} {}{repeats}", printable(&rule.source));
        }
        Some(rule) => format!("{axis} rule {}", printable(rule.to_string())),
        None => format!("outside the {axis} axis"),
    };
    let outcome = if entry.verdict == Verdict::Ask { "not approved" } else { "denied" };
    format!("{time} {outcome}: {op} {} by {}{repeats}: {reason}", quoted(&entry.path), who(entry))
}

pub fn who(entry: &Refused) -> String {
    format!("{} (pid {})", quoted(&entry.command), entry.pid)
}

pub fn quoted(name: impl AsRef<std::ffi::OsStr>) -> String {
    format!("\"{}\"", printable(name).replace('"', "\\u{22}"))
}
