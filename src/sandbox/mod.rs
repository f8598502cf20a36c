//! Runs a command whose whole world is a view of the host.
//!
//! ```text
//! front ─┬─ daemon             the host's namespaces, a session of its own; serves the view
//!        └─ init ── command    private namespaces; in the front's process group
//! ```
//!
//! The front is the process that the caller started, and stands in for the command: it passes
//! signals on, and stops and dies as the command does. The kernel kills init when the front dies,
//! and everything inside when init dies. The daemon ends with the front and the front with the
//! daemon. Mounts exist only in the private namespace, so nothing ever needs cleaning up.

mod channel;
mod child;
mod command;
mod confine;
mod daemon;
mod databases;
mod front;
pub mod helper;
mod init;
mod keep;
mod layout;
mod logins;
mod namespaces;
pub mod probe;
mod reveal;
mod root;
mod scratch;
mod seccomp;
mod stdio;
mod summary;
mod terminal;

use std::ffi::OsString;
use std::io::Write;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::{Context, Result};

use crate::policy::Policy;
use crate::sys::process::own_descriptors;

pub use child::{Parent, host};
pub use front::exit_like;
pub use layout::covered_grants;
pub use scratch::delete_layer;

/// The exit status for a failure of the sandbox itself.
pub const FAILED: u8 = 125;

/// The network that the command has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Network {
    /// The host's
    Host,
    /// Only a loopback interface of its own
    None,
}

/// What to run, and how.
pub struct Options {
    pub name: Option<crate::session::Name>,
    /// The program and its arguments. Never empty.
    pub command: Vec<OsString>,
    /// Where the search path has the program.
    pub executable: Option<PathBuf>,
    pub network: Network,
    /// Host sockets to expose, by canonical path. The policy must show each.
    pub sockets: Vec<PathBuf>,
    pub fixed: bool,
    pub quiet: bool,
}

/// How the command ended.
pub struct Outcome {
    pub status: ExitStatus,
    /// Lines for the user. They may hold control characters.
    pub remarks: Vec<String>,
}

/// Runs the command to its end. The calling process must have one thread, and is afterwards good
/// only for exiting: it has left the host's namespaces and given up its standard input and output.
pub fn run(policy: Policy, options: &Options) -> Result<Outcome> {
    let policy_descriptors = own_descriptors().context("cannot read /proc")?;
    let signals = front::InheritedSignals::take_over()?;
    let mut streams = stdio::Streams::inspect()?;
    let mut layout = layout::Layout::plan(&policy, &options.sockets)?;
    layout.add_console();
    let setting = command::Setting::of(&policy, policy.context().cwd());
    let front = front::Front::new()?;
    let launch = command::Launch::new(setting, options, signals, front.has_terminal())?;
    let daemon = daemon::Daemon::start(
        policy.clone(),
        policy_descriptors,
        layout.overlays(options.network == Network::None),
        options,
        streams.take_relays(),
    )?;

    let view = namespaces::enter(options.network)?;
    daemon.serve(view.device, view.mount.as_fd())?;
    let wanted = |entry: &Path| layout::is_singled_out(&policy, entry);
    let init = init::Init::start(view.mount, &layout, streams, &launch, &daemon, &wanted)?;
    let status = front.follow(init, &daemon)?;
    daemon.finish(status)
}

/// Prints a line from a forked process. A closed standard error is no reason to stop.
fn tell(message: impl std::fmt::Display) {
    let _ = std::io::stderr().write_all(format!("axisfs: {message}\n").as_bytes());
}

/// The exit status of a forked process whose work ended with `result`.
fn exit_status(result: Result<()>) -> u8 {
    result.map_or_else(
        |error| {
            tell(format_args!("{error:#}"));
            FAILED
        },
        |()| 0,
    )
}
