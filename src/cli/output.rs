//! Printing that other people's file names and patterns cannot subvert.

use std::fmt::Display;
use std::io::{self, Write};

pub use crate::policy::{json, printable};

/// Tells the user one line on stderr. A closed stderr is no reason to stop.
pub fn say(message: impl Display) {
    let line = format!("axisfs: {}\n", printable(message.to_string()));
    let _ = io::stderr().write_all(line.as_bytes());
}

/// For a command whose exit status is a verdict, which a reader that has left must not change.
pub fn print_line(line: impl Display) -> io::Result<()> {
    match writeln!(io::stdout(), "{line}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}
