//! Listing directories ahead of a program.
//!
//! A listing caches all its entries in one request, and it can be made on another core. The walk
//! spreads from where the program is, and only as far as the program's own requests have paid for.
//! It sees what any program sees, and opens no file.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::hash::BuildHasher;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use parking_lot::{Condvar, Mutex, MutexGuard};
use rustix::fs::{OFlags, RawDir};

use super::Mount;
use crate::view::Habit;

/// Requests are served in turn, and git asks from up to 20 threads.
const WALKERS_FOR_LOOKUPS: usize = 48;
/// More would only take the program's own core from it.
const WALKERS_FOR_LISTINGS: usize = 2;
/// The entries that may be listed for each hint, and in all before another comes.
const CREDIT_PER_HINT: isize = 64;
const MOST_CREDIT: isize = 4096;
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
    ahead: VecDeque<PathBuf>,
    /// By hash, which is smaller. A collision only leaves a directory to the program.
    planned: HashSet<u64>,
    /// Each walker may overdraw it by one request.
    credit: isize,
    last_hint: Option<(Instant, Habit)>,
    walkers: usize,
    walking: usize,
}

impl Walk {
    pub fn aim(&'static self, mount: &'static Mount, directory: &Path, habit: Habit) {
        let mut plan = self.plan.lock();
        if plan.last_hint.is_some_and(|(last, _)| last.elapsed() > PAUSE) {
            *plan = Plan { walkers: plan.walkers, walking: plan.walking, ..Plan::default() };
        }
        plan.last_hint = Some((Instant::now(), habit));
        plan.credit = MOST_CREDIT.min(plan.credit + CREDIT_PER_HINT);
        let earlier = plan.ahead.len();
        plan.extend(directory.ancestors().take(2).map(Path::to_owned));
        if habit == Habit::Lists {
            // The program lists what is near it by itself, so that comes last.
            plan.ahead.rotate_left(earlier);
        }
        self.wake(mount, &mut plan);
    }

    /// Sets one more walker going, if there is work for it.
    fn wake(&'static self, mount: &'static Mount, plan: &mut Plan) {
        if plan.next_habit().is_some()
            && !self.has_work.notify_one()
            && plan.walking == plan.walkers
        {
            let started = std::thread::Builder::new().spawn(move || self.follow(mount));
            plan.walkers += usize::from(started.is_ok());
        }
    }

    /// One walker's whole life.
    fn follow(&'static self, mount: &'static Mount) {
        let mut plan = self.plan.lock();
        loop {
            let Some((habit, path)) =
                plan.next_habit().and_then(|it| Some((it, plan.ahead.pop_back()?)))
            else {
                self.has_work.wait(&mut plan);
                continue;
            };
            plan.walking += 1;
            self.wake(mount, &mut plan);
            let inside = MutexGuard::unlocked(&mut plan, || self.list(mount, &path, habit));
            plan.walking -= 1;
            plan.extend(inside);
        }
    }

    /// Lists while there is credit. Returns the directories found, in the program's order, so that
    /// the walk starts with those that it will come to last.
    fn list(&self, mount: &Mount, path: &Path, habit: Habit) -> Vec<PathBuf> {
        let mut inside = Vec::new();
        let Some(directory) = mount.open(path, OFlags::RDONLY | OFlags::DIRECTORY) else {
            return inside;
        };
        let mut buffer = [MaybeUninit::uninit(); 32 * 1024];
        let (mut entries, mut unpaid) = (RawDir::new(&directory, &mut buffer), 0);
        while let Some(Ok(entry)) = entries.next() {
            let name = entry.file_name().to_bytes();
            if entry.file_type().is_dir() && !name.starts_with(b".") {
                inside.push(path.join(OsStr::from_bytes(name)));
            }
            unpaid += 1;
            if entries.is_buffer_empty() && !self.plan.lock().pay(std::mem::take(&mut unpaid)) {
                break;
            }
        }
        match habit {
            Habit::LooksUp => inside.sort_unstable(),
            // Listing made the kernel doubt the access time, which the next `stat` would ask for.
            Habit::Lists => _ = rustix::fs::fstat(&directory),
        }
        inside
    }
}

impl Plan {
    /// Says whether any credit is left.
    fn pay(&mut self, entries: isize) -> bool {
        self.credit -= entries;
        self.credit > 0
    }

    /// The habit that a further walker would serve, if one is wanted.
    fn next_habit(&self) -> Option<Habit> {
        let (_, habit) = self.last_hint?;
        let wanted = match habit {
            Habit::LooksUp => WALKERS_FOR_LOOKUPS,
            Habit::Lists => WALKERS_FOR_LISTINGS,
        };
        (self.credit > 0 && !self.ahead.is_empty() && self.walking < wanted).then_some(habit)
    }

    fn extend(&mut self, directories: impl IntoIterator<Item = PathBuf>) {
        let is_new = |path: &PathBuf| self.planned.insert(self.planned.hasher().hash_one(path));
        self.ahead.extend(directories.into_iter().filter(is_new));
    }
}
