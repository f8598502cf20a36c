//! `axisfs sessions`

use std::io::{self, Write};

use super::output::{json, printable};
use super::target::Target;
use crate::session::protocol::Hello;

/// List the running sessions
#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let sessions = Target::enclosing()?.map_or_else(Target::all, |own| Ok(vec![own]))?;
        let width = sessions.iter().map(|it| it.hello.name.chars().count()).max().unwrap_or(0);
        for Target { hello, .. } in &sessions {
            let line = if self.json { json(hello)? } else { line(hello, width) };
            writeln!(io::stdout(), "{line}")?;
        }
        Ok(())
    }
}

fn line(hello: &Hello, width: usize) -> String {
    let Hello { name, mode, workspace, mountpoint, command, .. } = hello;
    let what = mountpoint.iter().chain(command).map(|it| printable(it.path())).collect::<String>();
    let remarks = [
        hello.parent.as_ref().map(|parent| format!("child of {parent}")),
        hello.fixed.then(|| "fixed".into()),
        hello.frozen.then(|| "frozen".into()),
        hello.fault.as_ref().map(|fault| format!("refusing everything: {}", printable(fault))),
    ];
    let remarks: String = remarks.iter().flatten().map(|it| format!("  ({it})")).collect();
    format!("{name:<width$}  {}  {mode} {what}{remarks}", printable(workspace.path()))
}
