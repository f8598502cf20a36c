//! Noticing a program that works its way through what the kernel has not cached.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::call::{Call, Folder};
use super::nodes::NodeId;

/// How a program comes to new names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Habit {
    /// One at a time, as git does with those in its index.
    LooksUp,
    /// A directory at a time, as `find` does.
    Lists,
}

/// A burst for each habit.
#[derive(Default)]
pub struct Warming([Mutex<Option<Burst>>; 2]);

struct Burst {
    length: u32,
    last: Instant,
    /// The last that was suggested.
    directory: Option<NodeId>,
}

impl Habit {
    /// How many requests make a burst, each within what time of the last.
    fn burst(self) -> (u32, Duration) {
        match self {
            Habit::LooksUp => (48, Duration::from_millis(2)),
            Habit::Lists => (6, Duration::from_millis(10)),
        }
    }
}

impl Call<'_> {
    /// Notes that the caller has asked about `folder` for what was new to the kernel.
    pub(super) fn met_cold(&self, folder: &Folder, habit: Habit) {
        let (enough, gap) = habit.burst();
        let mut burst = self.view.warming.0[habit as usize].lock();
        let ongoing = burst.take().filter(|burst| burst.last.elapsed() < gap);
        let (length, suggested) =
            ongoing.map_or((0, None), |burst| (burst.length.saturating_add(1), burst.directory));
        let directory = (length >= enough).then_some(folder.id);
        *burst = Some(Burst { length, last: Instant::now(), directory });
        drop(burst);
        // A walk that paid for itself would never end.
        if directory != suggested && folder.watched && !self.is_companions() {
            let path = self.view.store.disk.relative(&folder.directory.path);
            self.view.coherence.kernel().inspect(|kernel| kernel.warm(path, habit));
        }
    }
}
