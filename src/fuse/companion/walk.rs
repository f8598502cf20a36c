//! Listing directories ahead of a program that looks names up one by one, as git does.
//!
//! A listing caches all its entries in one request. The walk goes on in name order from where the
//! program is, and only as far as the program's own lookups have paid for. It sees what any
//! program sees, and opens no file.

use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use rustix::fs::{OFlags, RawDir};

use super::Mount;

/// The entries that may be listed for each hint, and in all before another comes.
const CREDIT_PER_HINT: usize = 256;
const MOST_CREDIT: usize = 4096;
/// A pause this long starts a new walk.
const PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Walk {
    /// The next directory is the last.
    ahead: Vec<PathBuf>,
    listed: HashSet<PathBuf>,
    credit: usize,
    last_hint: Option<Instant>,
}

impl Walk {
    pub fn has_work(&self) -> bool {
        self.credit > 0 && !self.ahead.is_empty()
    }

    pub fn aim(&mut self, directory: &Path) {
        if self.last_hint.is_some_and(|last| last.elapsed() > PAUSE) {
            *self = Walk::default();
        }
        self.last_hint = Some(Instant::now());
        self.credit = MOST_CREDIT.min(self.credit + CREDIT_PER_HINT);
        if !self.listed.contains(directory) {
            self.ahead.push(directory.to_owned());
        }
    }

    pub fn step(&mut self, mount: &Mount) {
        let Some(path) = self.ahead.pop().filter(|path| self.listed.insert(path.clone())) else {
            return;
        };
        let Some(directory) = mount.open(&path, OFlags::RDONLY | OFlags::DIRECTORY) else { return };
        let mut buffer = [MaybeUninit::uninit(); 32 * 1024];
        let mut entries = RawDir::new(directory, &mut buffer);
        let first_found = self.ahead.len();
        while self.credit > 0
            && let Some(Ok(entry)) = entries.next()
        {
            self.credit -= 1;
            let name = entry.file_name().to_bytes();
            if entry.file_type().is_dir() && !name.starts_with(b".") {
                self.ahead.push(path.join(OsStr::from_bytes(name)));
            }
        }
        self.ahead[first_found..].sort_unstable_by(|a, b| b.cmp(a));
    }
}
