//! Noticing a program that looks up many uncached names one at a time.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::View;
use super::call::Folder;
use super::nodes::NodeId;

/// A burst is this many new names, each within [`GAP`] of the last.
const BURST: u32 = 48;
const GAP: Duration = Duration::from_millis(2);

#[derive(Default)]
pub struct Warming(Mutex<Option<Burst>>);

struct Burst {
    length: u32,
    last: Instant,
    directory: NodeId,
}

impl View {
    /// Notes that a lookup in `folder` found a name that was new to the kernel.
    pub(super) fn looked_up_cold(&self, folder: &Folder) {
        let mut burst = self.warming.0.lock();
        let ongoing = burst.take().filter(|burst| burst.last.elapsed() < GAP);
        let length = ongoing.as_ref().map_or(0, |burst| burst.length.saturating_add(1));
        let moved_on = length == BURST || ongoing.is_some_and(|burst| burst.directory != folder.id);
        *burst = Some(Burst { length, last: Instant::now(), directory: folder.id });
        drop(burst);
        if length >= BURST && moved_on && folder.watched {
            let path = self.store.disk.relative(&folder.directory.path);
            self.coherence.kernel().inspect(|kernel| kernel.warm(path));
        }
    }
}
