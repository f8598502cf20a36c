//! The names that the kernel may be caching as absent.
//!
//! It never says when it drops one, but it keeps none in a directory that it has forgotten. For
//! the directories that stay, the record has a bound.

use std::ffi::OsStr;

use foldhash::{HashMap, HashSet};

use super::nodes::{Name, NodeId, shrink};

const MOST: usize = 32 * 1024;

#[derive(Default)]
pub struct Absent {
    by_directory: HashMap<NodeId, HashSet<Box<OsStr>>>,
    count: usize,
}

impl Absent {
    /// Says whether the name is on record, which it may not be if that is full.
    pub fn insert(&mut self, directory: NodeId, name: &OsStr) -> bool {
        if self.count >= MOST {
            return self.by_directory.get(&directory).is_some_and(|names| names.contains(name));
        }
        self.count +=
            usize::from(self.by_directory.entry(directory).or_default().insert(name.into()));
        true
    }

    pub fn remove(&mut self, directory: NodeId, name: &OsStr) {
        let Some(names) = self.by_directory.get_mut(&directory) else { return };
        self.count -= usize::from(names.remove(name));
        if names.is_empty() {
            self.by_directory.remove(&directory);
        }
    }

    /// The caller must expire each name, unless the kernel has forgotten the directory.
    pub fn take_in(&mut self, directory: NodeId) -> impl Iterator<Item = Name> + use<> {
        let names = self.by_directory.remove(&directory).unwrap_or_default();
        self.count -= names.len();
        shrink(&mut self.by_directory);
        named((directory, names))
    }

    /// The caller must expire each name.
    pub fn take_all(&mut self) -> impl Iterator<Item = Name> + use<> {
        std::mem::take(self).by_directory.into_iter().flat_map(named)
    }
}

fn named((parent, names): (NodeId, HashSet<Box<OsStr>>)) -> impl Iterator<Item = Name> {
    names.into_iter().map(move |name| Name { parent, name })
}
