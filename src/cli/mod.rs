//! The command line: one file a command, parsing and printing only.

use std::process::ExitCode;

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    ExitCode::FAILURE
}
