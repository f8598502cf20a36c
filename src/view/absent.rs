//! The names that the kernel may be caching as absent.
//!
//! It never says when it drops one, but it keeps none in a directory that it has forgotten, and
//! trusts none past its lifetime. For the rest, the record has a bound.

use std::ffi::OsStr;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::lookup::LONG;
use super::nodes::{Name, NodeId, shrink};

const MOST: usize = 32 * 1024;
/// The kernel starts a lifetime only when the caller gets to read the answer.
const LATEST_ANSWER: Duration = Duration::from_secs(60);

/// Each with when it was last answered.
type Names = HashMap<Box<OsStr>, Instant>;

#[derive(Default)]
pub struct Absent {
    by_directory: HashMap<NodeId, Names>,
    count: usize,
}

impl Absent {
    /// Says whether the name is on record, which it may not be if that is full.
    pub fn insert(&mut self, directory: NodeId, name: &OsStr) -> bool {
        self.remove(directory, name);
        let has_room = self.count < MOST;
        if has_room {
            self.by_directory.entry(directory).or_default().insert(name.into(), Instant::now());
            self.count += 1;
        }
        has_room
    }

    pub fn drop_expired(&mut self, now: Instant) {
        self.by_directory.retain(|_, names| {
            names.retain(|_, answered| now - *answered < LONG + LATEST_ANSWER);
            shrink(names);
            !names.is_empty()
        });
        self.count = self.by_directory.values().map(Names::len).sum();
    }

    pub fn remove(&mut self, directory: NodeId, name: &OsStr) {
        let Some(names) = self.by_directory.get_mut(&directory) else { return };
        self.count -= usize::from(names.remove(name).is_some());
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

fn named((parent, names): (NodeId, Names)) -> impl Iterator<Item = Name> {
    names.into_keys().map(move |name| Name { parent, name })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_on_record_for_as_long_as_the_kernel_may_trust_it() {
        for (age, kept) in [(LONG, 1), (LONG * 2, 0)] {
            let mut absent = Absent::default();
            assert!(absent.insert(NodeId::ROOT, "name".as_ref()));
            absent.drop_expired(Instant::now() + age);
            assert_eq!((absent.count, absent.take_all().count()), (kept, kept));
        }
    }
}
