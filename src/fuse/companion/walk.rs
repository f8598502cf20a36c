//! Listing directories ahead of a program that looks names up one by one, as git does.
//!
//! A listing caches all its entries in one request. The walk spreads from where the program is, and
//! only as far as the program's own lookups have paid for. It sees what any program sees, and opens
//! no file.

use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use parking_lot::{Condvar, Mutex, MutexGuard};
use rustix::fs::{OFlags, RawDir};

use super::Mount;

/// Requests are served in turn, and git asks from up to 20 threads.
pub const WALKERS: usize = 16;
/// The entries that may be listed for each hint, and in all before another comes.
const CREDIT_PER_HINT: usize = 64;
const MOST_CREDIT: usize = 4096;
/// A pause this long starts a new walk.
const PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Walk {
    plan: Mutex<Plan>,
    has_work: Condvar,
}

#[derive(Default)]
struct Plan {
    /// The next directory is the last.
    ahead: Vec<PathBuf>,
    planned: HashSet<PathBuf>,
    credit: usize,
    last_hint: Option<Instant>,
}

impl Walk {
    pub fn aim(&self, directory: &Path) {
        let mut plan = self.plan.lock();
        if plan.last_hint.is_some_and(|last| last.elapsed() > PAUSE) {
            *plan = Plan::default();
        }
        plan.last_hint = Some(Instant::now());
        plan.credit = MOST_CREDIT.min(plan.credit + CREDIT_PER_HINT);
        plan.extend(directory.ancestors().take(2).map(Path::to_owned));
        self.has_work.notify_one();
    }

    /// One walker's whole life.
    pub fn follow(&self, mount: &Mount) {
        let mut plan = self.plan.lock();
        loop {
            self.has_work.wait_while(&mut plan, |plan| plan.credit == 0 || plan.ahead.is_empty());
            let (Some(path), credit) = (plan.ahead.pop(), plan.credit) else { continue };
            if !plan.ahead.is_empty() {
                self.has_work.notify_one();
            }
            let (listed, inside) = MutexGuard::unlocked(&mut plan, || list(mount, &path, credit));
            plan.credit = plan.credit.saturating_sub(listed);
            plan.extend(inside);
        }
    }
}

impl Plan {
    fn extend(&mut self, directories: impl IntoIterator<Item = PathBuf>) {
        self.ahead.extend(directories.into_iter().filter(|path| self.planned.insert(path.clone())));
    }
}

/// Lists about `most` entries. Returns how many, and the directories among them in name order,
/// so that the walk starts with those that the program will come to last.
fn list(mount: &Mount, path: &Path, most: usize) -> (usize, Vec<PathBuf>) {
    let (mut listed, mut inside) = (0, Vec::new());
    let Some(directory) = mount.open(path, OFlags::RDONLY | OFlags::DIRECTORY) else {
        return (1, inside);
    };
    let mut buffer = [MaybeUninit::uninit(); 32 * 1024];
    let mut entries = RawDir::new(directory, &mut buffer);
    while listed < most
        && let Some(Ok(entry)) = entries.next()
    {
        listed += 1;
        let name = entry.file_name().to_bytes();
        if entry.file_type().is_dir() && !name.starts_with(b".") {
            inside.push(path.join(OsStr::from_bytes(name)));
        }
    }
    inside.sort_unstable();
    (listed, inside)
}
