//! Directory listings.
//!
//! An entry's offset is a hash of its name, and entries come in that order. So an offset stays
//! valid whatever is added, removed or hidden, on any filesystem, with no state per reader.

use std::collections::VecDeque;
use std::collections::hash_map::RandomState;
use std::ffi::{OsStr, OsString};
use std::hash::BuildHasher;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::fs::FileType;
use rustix::io::{Errno, Result};

use super::call::Folder;
use super::nodes::NodeId;
use super::{Call, Entry, Habit, View};
use crate::policy::{Read, Storage};

/// "." and ".." come first, at 1 and 2.
const FIRST: u64 = 3;
/// Given to the last entry, so that the kernel's closing request costs no work.
const END: u64 = i64::MAX as u64;
/// How many unfinished listings are kept. One that is dropped is read again.
const MOST_UNFINISHED: usize = 16;

type Names = Arc<[(u64, OsString, FileType)]>;

pub enum Listed {
    Entry(Entry),
    /// A name without attributes, which counts as no lookup.
    Name {
        number: u64,
        format: FileType,
    },
}

#[derive(Default)]
pub struct Listings {
    unfinished: Mutex<VecDeque<(NodeId, Names)>>,
    hasher: RandomState,
}

impl Listings {
    pub fn discard(&self, id: NodeId) {
        self.unfinished.lock().retain(|(directory, _)| *directory != id);
    }

    fn resume(&self, id: NodeId) -> Option<Names> {
        let mut unfinished = self.unfinished.lock();
        let index = unfinished.iter().position(|(directory, _)| *directory == id)?;
        unfinished.make_contiguous()[..=index].rotate_right(1);
        unfinished.front().map(|(_, names)| names.clone())
    }

    /// Only for names just read: older ones could lack what another reader has a right to see.
    fn suspend(&self, id: NodeId, names: Names) {
        let mut unfinished = self.unfinished.lock();
        unfinished.retain(|(directory, _)| *directory != id);
        unfinished.truncate(MOST_UNFINISHED - 1);
        unfinished.push_front((id, names));
    }

    fn read(&self, folder: &Folder) -> Result<Names> {
        let offset = |name: &OsStr| (self.hasher.hash_one(name) >> 2) + FIRST;
        let names = folder.directory.names()?.into_iter();
        let mut names: Vec<_> = names.map(|(name, format)| (offset(&name), name, format)).collect();
        names.sort_unstable_by_key(|entry| entry.0);
        Ok(names.into())
    }
}

impl View {
    /// Whether a listing that has come to `offset` is complete.
    pub fn is_listed(&self, offset: u64) -> bool {
        offset >= END
    }
}

impl Call<'_> {
    /// Gives `add` the visible entries after `offset`, while their `size` fits in `room`.
    pub fn list(
        &self,
        id: NodeId,
        offset: u64,
        mut room: usize,
        size: impl Fn(&OsStr) -> usize,
        mut add: impl FnMut(u64, &OsStr, Listed),
    ) -> Result<()> {
        let (view, folder) = (self.view, self.folder(id)?);
        let resumed = view.listings.resume(id).filter(|_| offset >= FIRST);
        let fresh = resumed.is_none();
        if fresh && view.nodes.lock().children(id).next().is_none() {
            self.met_cold(&folder, Habit::Lists);
        }
        let names = resumed.map_or_else(|| view.listings.read(&folder), Ok)?;
        if !folder.watched || folder.cursor.storage() != Storage::Host {
            // The kernel keeps a listing until it is told otherwise.
            view.coherence.later(|stale| stale.contents.insert(id));
        }
        let parent = {
            let nodes = view.nodes.lock();
            nodes.names(id).next().and_then(|name| nodes.number(name.parent))
        };
        let own = folder.directory.stat.number;
        for (at, name, number) in [(1, ".", own), (2, "..", parent.unwrap_or(own))] {
            if offset < at {
                room = room.saturating_sub(size(name.as_ref()));
                let at = if at == 2 && names.is_empty() { END } else { at };
                add(at, name.as_ref(), Listed::Name { number, format: FileType::Directory });
            }
        }
        for index in names.partition_point(|entry| entry.0 <= offset)..names.len() {
            let (at, name, format) = &names[index];
            if size(name) > room {
                if fresh {
                    view.listings.suspend(id, names);
                }
                return Ok(());
            }
            let listed = self.listed(&folder, name, *format);
            if !matches!(listed, Some(Listed::Entry(_))) {
                view.nodes.lock().note_untracked(id);
            }
            if let Some(listed) = listed {
                room -= size(name);
                add(if index + 1 == names.len() { END } else { *at }, name, listed);
            }
        }
        view.listings.discard(id);
        Ok(())
    }

    fn listed(&self, folder: &Folder, name: &OsStr, hint: FileType) -> Option<Listed> {
        let slot = folder.slot(name);
        let visible = |format| self.view.judge(&slot.cursor, &slot.path, format).read != Read::Deny;
        // What is hidden is not even looked at: it may be a mount that hangs.
        if hint != FileType::Unknown && !visible(hint) {
            return None;
        }
        match folder.directory.find(name, slot.storage) {
            Ok(found) => found
                .filter(|found| found.stat.format == hint || visible(found.stat.format))
                .map(|found| Listed::Entry(self.admit(folder, &slot, found))),
            Err(Errno::NOENT) => None,
            Err(_) => visible(hint).then_some(Listed::Name { number: u64::MAX, format: hint }),
        }
    }
}
