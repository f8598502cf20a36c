//! Finds out what the machine offers a sandbox, and leaves the calling process as it was.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;

use anyhow::{Result, ensure};
use nix::sys::wait::{WaitStatus, waitpid};

use super::{Network, confine, namespaces};
use crate::sys::fork::fork;

/// The error names the remedy. The calling process must have one thread.
pub fn namespaces() -> Result<()> {
    let (mut reader, mut writer) = io::pipe()?;
    let child = fork(&[writer.as_raw_fd()], move || {
        let entered = namespaces::leave_host(Network::Host, None);
        u8::from(entered.inspect_err(|error| _ = write!(writer, "{error:#}")).is_err())
    })?;
    let mut cause = String::new();
    reader.read_to_string(&mut cause)?;
    ensure!(waitpid(child, None)? == WaitStatus::Exited(child, 0), cause);
    Ok(())
}

pub fn has_landlock_scopes() -> bool {
    confine::scopes().is_ok()
}
