//! Judged access by path, for readers outside the mount. It never leaves the workspace, and takes
//! ask for deny.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;

use super::call::InHand;
use super::{Stat, View, disk, folding};
use crate::policy::{Kind, Policy, Read};

/// The kernel's own limit on symlinks in one path.
const MOST_LINKS: usize = 40;

pub enum Unreachable {
    Outside,
    /// Nothing is there, and it could be read if it were.
    Absent,
    Hidden,
    Failed(Errno),
}

/// A readable object, held. A final symlink is not followed.
pub struct Reached {
    pub path: PathBuf,
    pub stat: Stat,
    file: OwnedFd,
}

#[derive(Default)]
pub struct Entries {
    /// In the order of their names. One that cannot be examined has no attributes.
    pub entries: Vec<(OsString, Option<Stat>)>,
    pub truncated: bool,
    pub withheld: usize,
}

impl Reached {
    pub fn open(&self) -> std::io::Result<File> {
        Ok(disk::reopen(&self.file, OFlags::RDONLY)?.into())
    }

    fn verdict(&self, policy: &Policy) -> Read {
        policy.judge(&self.path, &InHand(self.file.as_fd(), self.stat.format)).read
    }
}

impl View {
    /// `path` is absolute, or relative to the workspace.
    pub fn reach(&self, path: &Path) -> Result<Reached, Unreachable> {
        loop {
            let policy = self.shared_policy();
            let reached = self.walk(&policy, path);
            if !policy.misses_folding() {
                return reached;
            }
        }
    }

    fn walk(&self, policy: &Policy, path: &Path) -> Result<Reached, Unreachable> {
        let workspace = policy.workspace();
        let mut ahead = names(&policy.context().respell(path));
        let mut as_spelled = PathBuf::new();
        ahead.iter().rev().for_each(|name| step(&mut as_spelled, name));
        if !as_spelled.starts_with(workspace) {
            return Err(Unreachable::Outside);
        }
        let (mut at, mut links) = (PathBuf::new(), 0);
        while let Some(name) = ahead.pop() {
            step(&mut at, &name);
            if !at.starts_with(workspace) {
                // The workspace's own path has no symlink, and nothing else outside is looked at.
                if workspace.starts_with(&at) {
                    continue;
                }
                break;
            }
            let found = self.hold_visible(policy, &at)?;
            folding::probe(policy, &at, &found.stat, || true, |it| disk::reopen(&found.file, it));
            match found.stat.format {
                _ if ahead.is_empty() => return confirm(policy, &found).map(|()| found),
                FileType::Directory => {}
                FileType::Symlink if links < MOST_LINKS => {
                    let target = rustix::fs::readlinkat(&found.file, "", Vec::new())?;
                    ahead.extend(names(OsString::from_vec(target.into_bytes()).as_ref()));
                    at.pop();
                    links += 1;
                }
                _ => return Err(Unreachable::Absent),
            }
        }
        Err(Unreachable::Outside)
    }

    /// Judges again once the content has been read, since policy or content may have changed.
    pub fn confirm(&self, reached: &Reached) -> Result<(), Unreachable> {
        confirm(&self.shared_policy(), reached)
    }

    fn hold_visible(&self, policy: &Policy, path: &Path) -> Result<Reached, Unreachable> {
        let cursor = policy.cursor(path);
        match self.store.open(path, cursor.storage(), OFlags::PATH) {
            Ok(held) => Some(Reached { path: path.into(), stat: held.stat, file: held.file })
                .filter(|found| found.verdict(policy) >= Read::Traverse)
                .ok_or(Unreachable::Hidden),
            Err(_) if cursor.verdict(path, &Kind::Absent).read != Read::Allow => {
                Err(Unreachable::Hidden)
            }
            Err(errno) => Err(errno.into()),
        }
    }

    /// The first `limit` readable entries of a directory.
    pub fn readable_entries(&self, of: &Reached, limit: usize) -> Result<Entries, Unreachable> {
        let policy = self.policy();
        confirm(&policy, of)?;
        let cursor = policy.cursor(&of.path);
        let directory = self.store.directory(of.path.clone(), cursor.storage())?;
        let mut names = directory.names()?;
        names.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let mut listing = Entries::default();
        for (name, hint) in names {
            let (cursor, path) = (cursor.child(&name), of.path.join(&name));
            let shows = |format| is_readable(self.judge(&cursor, &path, format).read, format);
            if hint != FileType::Unknown && !shows(hint) {
                listing.withheld += 1;
                continue;
            }
            if hint != FileType::Unknown && listing.truncated {
                continue;
            }
            let stat = match directory.find(&name, cursor.storage()) {
                Ok(None) => continue,
                found => found.ok().flatten().map(|found| found.stat),
            };
            if !shows(stat.map_or(hint, |stat| stat.format)) {
                listing.withheld += 1;
            } else if listing.entries.len() < limit {
                listing.entries.push((name, stat));
            } else {
                listing.truncated = true;
            }
        }
        Ok(listing)
    }
}

fn is_readable(read: Read, format: FileType) -> bool {
    read == Read::Allow || read == Read::Traverse && !format.is_file()
}

fn confirm(policy: &Policy, reached: &Reached) -> Result<(), Unreachable> {
    is_readable(reached.verdict(policy), reached.stat.format)
        .then_some(())
        .ok_or(Unreachable::Hidden)
}

/// The last comes first.
fn names(path: &Path) -> Vec<OsString> {
    path.iter().rev().map(Into::into).collect()
}

fn step(path: &mut PathBuf, name: &OsString) {
    match name.as_encoded_bytes() {
        b"." => {}
        b".." => drop(path.pop()),
        _ => path.push(name),
    }
}

impl From<Errno> for Unreachable {
    fn from(errno: Errno) -> Self {
        match errno {
            Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::NAMETOOLONG => Self::Absent,
            other => Self::Failed(other),
        }
    }
}
