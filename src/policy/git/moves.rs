//! Where the directories that a session has renamed were at its start.
//!
//! A denied file travels with its directory. If it stopped counting as tracked, it would be hidden
//! after `git mv`, and the next `git commit -a` would delete it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Each directory's first path, by its present one.
#[derive(Default)]
pub(super) struct Moves(BTreeMap<PathBuf, PathBuf>);

impl Moves {
    pub fn origin<'p>(&self, path: &'p Path) -> Cow<'p, Path> {
        let moved = |top: &Path| Some(rebased(path, top, self.0.get(top)?));
        path.ancestors().find_map(moved).map_or(path.into(), Cow::Owned)
    }

    /// `origin` is that of `from`, if it holds anything tracked.
    pub fn record(&mut self, from: &Path, to: &Path, origin: Option<PathBuf>) {
        let inside = self.0.range(from.to_owned()..).map(|(path, _)| path);
        let inside: Vec<_> = inside.take_while(|path| path.starts_with(from)).cloned().collect();
        for path in inside {
            let moved = self.0.remove(&path).map(|first| (rebased(&path, from, to), first));
            self.0.extend(moved);
        }
        self.0.extend(origin.map(|origin| (to.into(), origin)));
    }
}

fn rebased(path: &Path, from: &Path, to: &Path) -> PathBuf {
    to.iter().chain(path.iter().skip(from.iter().count())).collect()
}
