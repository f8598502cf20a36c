//! Noticing edits to the files that a session's policy comes from, at no cost while there are none.

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::time::Duration;

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};
use rustix::event::{PollFd, PollFlags, poll};

use super::Session;
use crate::policy;

/// An editor's steps count as one edit. And a short session sets no watch, which is slow to close.
const SETTLING: Duration = Duration::from_millis(100);
/// Where the user's quota of watches has run out.
const POLLING: Duration = Duration::from_millis(500);

const EDITS: AddWatchFlags = AddWatchFlags::IN_CLOSE_WRITE
    .union(AddWatchFlags::IN_ATTRIB)
    .union(AddWatchFlags::IN_CREATE)
    .union(AddWatchFlags::IN_DELETE)
    .union(AddWatchFlags::IN_MOVE)
    .union(AddWatchFlags::IN_MOVE_SELF)
    .union(AddWatchFlags::IN_ONLYDIR);

impl Session {
    /// Returns when the session is closed.
    pub(super) fn follow_files(&self) {
        while !self.wait(None, Some(SETTLING)) {
            let watched = self.watch_sources();
            self.reload();
            let Some((inotify, names)) = watched else {
                self.wait(None, Some(POLLING));
                continue;
            };
            let concerns_us = |event: nix::sys::inotify::InotifyEvent| {
                event.name.is_none_or(|name| names.contains(&(event.wd, name)))
            };
            while !self.wait(Some(&inotify), None) {
                let events = std::iter::from_fn(|| inotify.read_events().ok());
                // Other files in the same directories must not keep this thread busy.
                if events.flatten().any(concerns_us) || self.wait(None, Some(SETTLING)) {
                    break;
                }
            }
        }
    }

    /// Watches, for each source, the nearest directory above it that exists.
    fn watch_sources(&self) -> Option<(Inotify, Vec<(WatchDescriptor, OsString)>)> {
        let inotify = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).ok()?;
        let (context, layers) = {
            let rules = self.rules.lock();
            (rules.context().clone(), rules.at_start().to_vec())
        };
        let mut names = Vec::new();
        for source in policy::sources(&context, &layers) {
            for path in source.ancestors() {
                match inotify.add_watch(&context.uncovered(path.parent()?), EDITS) {
                    Ok(watch) => names.push((watch, path.file_name()?.into())),
                    Err(nix::Error::ENOENT | nix::Error::ENOTDIR) => continue,
                    Err(_) => return None,
                }
                break;
            }
        }
        Some((inotify, names))
    }

    /// Waits for an event or for the time to pass, and says whether the session is closed.
    fn wait(&self, inotify: Option<&Inotify>, limit: Option<Duration>) -> bool {
        let sources = [self.closed.as_fd()].into_iter().chain(inotify.map(AsFd::as_fd));
        let mut sources: Vec<_> =
            sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN)).collect();
        let _ = poll(&mut sources, limit.and_then(|limit| limit.try_into().ok()).as_ref());
        !sources[0].revents().is_empty()
    }
}
