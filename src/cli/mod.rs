//! The command line: each command's arguments, the steps that only it takes, and what it prints.

mod change;
mod child;
mod clean;
mod doctor;
mod files;
mod filter;
mod import;
mod init;
mod log;
mod manuals;
mod mount;
mod output;
mod policy_args;
mod run;
mod sessions;
mod show;
mod subject;
mod suggest;
mod target;
mod trust;
mod unmount;
mod watch;
mod why;

use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::output::say;
use crate::session::protocol::{Code, Failure};

/// Bad usage or a bad policy.
const USAGE: u8 = 2;

const FIRST_STEPS: &str = "\
To begin, in a project:
  axisfs doctor          check this machine
  axisfs run -- claude   run an agent, or any command, with secrets hidden
  axisfs log             see what it was refused";

/// Judges every read and write that a program makes against a policy.
#[derive(Parser)]
#[command(name = "axisfs", version, after_help = FIRST_STEPS)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Mount(mount::Args),
    Unmount(unmount::Args),
    Why(why::Args),
    Show(show::Args),
    Filter(filter::Args),
    Sessions(sessions::Args),
    #[command(flatten)]
    Change(change::Command),
    Log(log::Args),
    Watch(watch::Args),
    Suggest(suggest::Args),
    Files(files::Args),
    Init(init::Args),
    Import(import::Args),
    Trust(trust::Args),
    Doctor(doctor::Args),
    #[command(name = crate::fuse::companion::COMMAND, hide = true)]
    Companion,
    #[command(name = crate::sandbox::helper::COMMAND, hide = true)]
    ForChild {
        job: crate::sandbox::helper::Job,
    },
    Clean(clean::Args),
    #[command(hide = true)]
    Manuals(manuals::Args),
}

impl Command {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Run(args) => return args.run(),
            Self::Mount(args) => return args.run(),
            Self::Unmount(args) => args.run()?,
            Self::Why(args) => args.run()?,
            Self::Show(args) => args.run()?,
            Self::Filter(args) => args.run()?,
            Self::Sessions(args) => args.run()?,
            Self::Change(command) => command.run()?,
            Self::Log(args) => args.run()?,
            Self::Watch(args) => args.run()?,
            Self::Suggest(args) => args.run()?,
            Self::Files(args) => return args.run(),
            Self::Init(args) => args.run()?,
            Self::Import(args) => args.run()?,
            Self::Doctor(args) => return args.run(),
            Self::Trust(args) => args.run()?,
            Self::ForChild { job } => job.main()?,
            Self::Companion => crate::fuse::companion::main()?,
            Self::Clean(args) => args.run()?,
            Self::Manuals(args) => args.run()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let is_run = std::env::args_os().nth(1).is_some_and(|word| word == "run");
    let failure = |status| ExitCode::from(if is_run { crate::sandbox::FAILED } else { status });
    match Cli::try_parse().map(|cli| cli.command.run()) {
        Ok(Ok(status)) => status,
        Ok(Err(error)) if is_closed_pipe(&error) && !is_run => ExitCode::SUCCESS,
        Ok(Err(error)) => failure(report(&error)),
        Err(usage) => {
            let _ = usage.print();
            if usage.use_stderr() { failure(USAGE) } else { ExitCode::SUCCESS }
        }
    }
}

/// Prints a failure and returns its exit status.
fn report(error: &anyhow::Error) -> u8 {
    say(format_args!("{error:#}"));
    let is_misuse = |failure: &Failure| matches!(failure.code, Code::BadRequest | Code::BadPolicy);
    if error.is::<crate::policy::Error>() || error.downcast_ref().is_some_and(is_misuse) {
        USAGE
    } else {
        1
    }
}

/// The reader has seen enough, as in `axisfs show | head`.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    fn check(command: &clap::Command) {
        assert!(command.get_about().is_some(), "{command} has no help");
        for argument in command.get_arguments() {
            assert!(argument.get_help().is_some(), "{command} {} has no help", argument.get_id());
        }
        command.get_subcommands().filter(|it| !it.is_hide_set()).for_each(check);
    }

    #[test]
    fn every_command_and_argument_has_help() {
        check(&super::Cli::command());
    }
}
