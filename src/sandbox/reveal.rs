//! Showing a path in the host's temp that is granted while the command runs. Only init can mount
//! in the sandbox, so the daemon asks it to.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::channel::Channel;
use super::layout::{Layout, Source};
use super::root;
use crate::policy::Text;
use crate::session::BringUp;

/// Init may be stopped or an impostor, and a change of policy must not wait for it for ever.
const PATIENCE: Duration = Duration::from_secs(2);

/// An entry, and what went wrong with it.
type Done = (Text, Option<String>);

/// Init's side.
pub struct Revealer {
    channel: Channel<Done, Text>,
    /// For the daemon. Keeping a copy means that the channel never ends.
    pub far: OwnedFd,
    /// The view's temp directories, held since before they were covered.
    pub covered: Vec<(PathBuf, OwnedFd)>,
}

impl Revealer {
    /// Call it before anything is mounted on `view`.
    pub fn new(view: BorrowedFd, layout: &Layout) -> io::Result<Self> {
        let temps = layout
            .layers()
            .filter(|(path, layer)| layer.source == Source::Temp && !path.starts_with("/dev"));
        let hold = |(path, _): (&Path, _)| {
            Some((path.into(), root::open(view, root::relative(path)).ok()?))
        };
        let (channel, far) = Channel::pair()?;
        Ok(Self { channel, far: far.into(), covered: temps.filter_map(hold).collect() })
    }

    pub fn answer(&self) -> io::Result<()> {
        let Some((entry, _)) = self.channel.receive()? else { return Ok(()) };
        let holder = self.covered.iter().find(|(temp, _)| entry.path().parent() == Some(temp));
        let result = match holder {
            Some((_, covered)) => root::bring_up(covered.as_fd(), entry.path()),
            None => Err(io::ErrorKind::NotFound.into()),
        };
        self.channel.send(&(entry, result.err().map(|error| error.to_string())), None)
    }
}

impl AsFd for Revealer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}

/// The daemon's side, from [`Revealer::far`].
pub fn through(far: OwnedFd) -> BringUp {
    let init = Channel::<Text, Done>::from(far);
    Box::new(move |entry| match init.ask(&entry.into(), PATIENCE)? {
        Some((done, None)) if done.path() == entry => Ok(()),
        Some((_, Some(cause))) => Err(io::Error::other(cause)),
        _ => Err(io::Error::other("the sandbox does not answer")),
    })
}
