//! Saving what the command made in private temp under a name that the policy grants on the host.
//!
//! Such a name had nothing to mount at the start. The copy goes through the view, so it is judged.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::sys::signal::{SIGKILL, kill};
use nix::unistd::Pid;

/// Whether an entry of a temp directory belongs to the host.
pub type Wanted<'w> = &'w dyn Fn(&Path) -> bool;

/// For init, once the command has ended. `covered` holds the view's directory under each private
/// one. Saves all that it can, and returns the first failure.
pub fn save(covered: &[(PathBuf, OwnedFd)], wanted: Wanted) -> Result<()> {
    let mut pending = Vec::new();
    for (temp, view) in covered {
        let (Ok(private), Ok(entries)) = (temp.metadata(), fs::read_dir(temp)) else { continue };
        let view = PathBuf::from(format!("/proc/self/fd/{}", view.as_raw_fd()));
        let is_made = |entry: &fs::DirEntry| {
            entry.metadata().is_ok_and(|it| it.dev() == private.dev() && !it.is_symlink())
        };
        let made = entries.flatten().filter(|entry| wanted(&entry.path()) && is_made(entry));
        pending.extend(made.map(|entry| (entry.path(), view.join(entry.file_name()))));
    }
    if !pending.is_empty() {
        // In this PID namespace, that is what the command left running.
        let _ = kill(Pid::from_raw(-1), SIGKILL);
        while nix::sys::wait::wait().is_ok() {}
    }
    let mut result = Ok(());
    while let Some((from, to)) = pending.pop() {
        let copied = copy_entry(&from, &to, &mut pending);
        result = result.and(copied.with_context(|| format!("cannot keep {from:?}")));
    }
    result
}

fn copy_entry(from: &Path, to: &Path, pending: &mut Vec<(PathBuf, PathBuf)>) -> io::Result<()> {
    let original = from.symlink_metadata()?;
    if original.is_dir() {
        fs::create_dir_all(to)?;
        for entry in fs::read_dir(from)? {
            let name = entry?.file_name();
            pending.push((from.join(&name), to.join(&name)));
        }
        fs::set_permissions(to, PermissionsExt::from_mode(original.mode() & 0o777 | 0o700))?;
    } else if original.is_symlink() {
        symlink(from.read_link()?, to)?;
    } else if original.is_file() {
        fs::copy(from, to)?;
        File::open(to)?.set_modified(original.modified()?)?;
    }
    Ok(())
}
