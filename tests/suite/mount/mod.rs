//! `axisfs mount`, seen from outside: system calls and real tools on a view, checked on the host.

mod allow_other;
mod bad_input;
mod coherence;
mod defaults;
mod descriptor;
mod files;
mod git;
mod handles;
mod lifecycle;
mod links;
mod listing;
mod moving;
mod races;
mod rules;
mod special;
mod table;

use std::fs::{File, OpenOptions};
use std::io;
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags, RenameFlags};

use crate::support::Fixture;

/// `open(2)` with exactly these flags. A new file gets mode 0644.
fn open(path: impl AsRef<Path>, flags: OFlags) -> io::Result<File> {
    Ok(rustix::fs::open(path.as_ref(), flags | OFlags::CLOEXEC, Mode::from(0o644))?.into())
}

fn append(path: impl AsRef<Path>, text: &str) -> io::Result<()> {
    io::Write::write_all(&mut OpenOptions::new().append(true).open(path)?, text.as_bytes())
}

fn rename_with(flags: RenameFlags, from: impl AsRef<Path>, to: impl AsRef<Path>) -> io::Result<()> {
    Ok(rustix::fs::renameat_with(CWD, from.as_ref(), CWD, to.as_ref(), flags)?)
}

pub fn exchange(a: impl AsRef<Path>, b: impl AsRef<Path>) -> io::Result<()> {
    rename_with(RenameFlags::EXCHANGE, a, b)
}

/// Describes a tree so that any change shows, since every change moves some ctime.
const DESCRIBE_TREE: &str = "find . -printf '%p %y %m %n %s %T@ %C@\\n' | sort";

pub fn snapshot(fx: &Fixture, tree: impl AsRef<Path>) -> String {
    fx.sh(DESCRIBE_TREE).dir(tree).ok()
}
