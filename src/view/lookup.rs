//! Giving names and attributes to the kernel, with how long it may keep them.

use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::fs::OFlags;
use rustix::io::{Errno, Result};

use super::call::{Folder, Slot, rights};
use super::disk::{self, DIRECTORY, present};
use super::nodes::{NodeId, Place, Reunion};
use super::sqlite::is_journal;
use super::stat::{Filesystem, Stat};
use super::store::{Found, Side};
use super::{Call, Callers, Habit, View, folding};
use crate::policy::{Axis, Cursor, Kind, Read, Storage};

/// For what a watch keeps true. It bounds only changes that raise no event.
pub(super) const LONG: Duration = Duration::from_secs(600);
/// For the rest: under 50 ms even once the kernel has rounded it up to its ticks.
pub(super) const SHORT: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
pub struct Attributes {
    pub stat: Stat,
    pub lifetime: Duration,
}

/// One counted lookup, which must reach the kernel.
pub struct Entry {
    pub node: NodeId,
    pub attributes: Attributes,
    pub lifetime: Duration,
}

pub enum Lookup {
    Found(Entry),
    /// Nothing is there, and the kernel may remember that for so long.
    Absent(Duration),
}

impl<'v> Call<'v> {
    pub fn lookup(&self, parent: NodeId, name: &OsStr) -> Result<Lookup> {
        let folder = self.folder(parent).inspect_err(|&error| {
            if error == Errno::STALE {
                self.view.retries.expect(self.caller.pid, parent);
            }
        })?;
        let slot = folder.slot(name);
        let (found, pin) = if self.view.retries.is_expected(self.caller.pid) {
            let held = present(folder.directory.open(name, slot.storage, OFlags::PATH))?;
            held.map(|held| (Found { stat: held.stat, side: held.side }, held.file)).unzip()
        } else {
            (folder.directory.find(name, slot.storage)?, None)
        };
        let Some(found) = found else { return self.absent(&folder, &slot) };
        let verdict = self.view.judge(&slot.cursor, &slot.path, found.stat.format);
        if verdict.read == Read::Deny {
            self.refuse(&slot.path, Axis::Read, &verdict);
            return Err(Errno::NOENT);
        }
        if self.view.nodes.lock().child(parent, name).is_none() {
            self.met_cold(&folder, Habit::LooksUp);
        }
        let mut entry = self.admit(&folder, &slot, found);
        if let Some(file) = pin.filter(|_| !found.stat.is_directory()) {
            // The pin must not outlive this system call, so any later one has to look again.
            self.view.retries.pin(self.caller.pid, entry.node, file);
            (entry.lifetime, entry.attributes.lifetime) = (Duration::ZERO, Duration::ZERO);
        }
        Ok(Lookup::Found(entry))
    }

    fn absent(&self, folder: &Folder, slot: &Slot) -> Result<Lookup> {
        // A denied name is never cached, or caching would tell whether it exists.
        let denied = slot.cursor.verdict(&slot.path, &Kind::Absent).read == Read::Deny;
        // The companion looks just when the host is making a file anew, which no program need see.
        let uncached = is_journal(slot.name) || self.is_companions();
        let mut nodes = self.view.nodes.lock();
        nodes.detach(folder.id, slot.name);
        if denied {
            return Err(Errno::NOENT);
        }
        if uncached {
            return Ok(Lookup::Absent(Duration::ZERO));
        }
        if folder.watched && slot.storage == Storage::Host {
            if nodes.absent.insert(folder.id, slot.name) {
                return Ok(Lookup::Absent(LONG));
            }
            self.view.coherence.later(|stale| stale.names.extend(nodes.absent.take_all()));
        }
        Ok(Lookup::Absent(SHORT))
    }

    /// Hands a visible entry to the kernel.
    pub(super) fn admit(&self, folder: &Folder, slot: &Slot, found: Found) -> Entry {
        let (view, mut stat) = (self.view, found.stat);
        let is_new = || {
            let nodes = view.nodes.lock();
            !nodes.child(folder.id, slot.name).is_some_and(|id| nodes.stands_for(id, &found.stat))
        };
        folding::probe(self.policy, &slot.path, &stat, is_new, |flags| {
            disk::beneath(folder.directory.on(Side::Host)?, slot.name.as_ref(), flags)
        });
        let node = view.nodes.lock().admit(folder.id, slot.name, &stat, |place| {
            self.reunion(place, &slot.cursor, &slot.path, &found)
        });
        let watched =
            folder.watched && found.side == Side::Host && slot.storage != Storage::Scratch;
        // Only a directory's own watch reports the changes to its times and size.
        let mut attributes_watched = watched;
        if watched && stat.is_directory() && !view.watches.covers(node) {
            let first_seen = self.watch_child(folder, slot.name, node, &stat);
            attributes_watched = first_seen.is_some();
            stat = first_seen.unwrap_or(stat);
        }
        let entry = self.entry(node, stat, watched, attributes_watched);
        let uncached = stat.format.is_file() && is_journal(slot.name);
        if uncached { Entry { lifetime: Duration::ZERO, ..entry } } else { entry }
    }

    pub(super) fn entry(
        &self,
        node: NodeId,
        stat: Stat,
        name_watched: bool,
        watched: bool,
    ) -> Entry {
        let mut attributes = self.view.attributes(node, stat, watched);
        if node.0 != stat.number {
            // An entry has room for one number, the node's. This makes `stat` ask for the other.
            attributes.lifetime = Duration::ZERO;
        }
        Entry { node, attributes, lifetime: if name_watched { LONG } else { SHORT } }
    }

    /// Starts to watch a directory, and returns its attributes as of then.
    fn watch_child(&self, folder: &Folder, name: &OsStr, id: NodeId, seen: &Stat) -> Option<Stat> {
        if seen.filesystem != Filesystem::Local {
            return None;
        }
        let child =
            disk::beneath(folder.directory.on(Side::Host).ok()?, name.as_ref(), DIRECTORY).ok()?;
        let stat =
            || self.view.store.disk.stat(&child).ok().filter(|stat| stat.number == seen.number);
        stat().filter(|stat| self.view.watch(id, child.as_fd(), stat)).and_then(|_| stat())
    }

    /// Decides about a known node whose inode number has turned up at `path`.
    pub(super) fn reunion(
        &self,
        known: &Place,
        cursor: &Cursor,
        path: &std::path::Path,
        found: &Found,
    ) -> Reunion {
        let (view, stat) = (self.view, &found.stat);
        let still_there = |path, storage| {
            view.store
                .open(path, storage, OFlags::PATH)
                .is_ok_and(|held| held.stat.number == stat.number)
        };
        if stat.is_directory() {
            let (old_path, old) = (&known.paths[0], self.policy.cursor(&known.paths[0]));
            let moved = stat.born.is_some()
                && old.same_below(cursor)
                && (old_path == path || !still_there(old_path, old.storage()));
            return if moved { Reunion::Move } else { Reunion::Separate };
        }
        // The host's links in scratch stay apart, as a change copies only one of them.
        let shareable = cursor.storage() != Storage::Scratch || found.side == Side::Layer;
        let wanted = (rights(&view.judge(cursor, path, stat.format)), cursor.storage());
        let alike = |other| {
            let cursor = self.policy.cursor(other);
            (rights(&view.judge(&cursor, other, stat.format)), cursor.storage()) == wanted
                && still_there(other, cursor.storage())
        };
        match shareable && known.named && known.paths.iter().all(|other| alike(other)) {
            true => Reunion::Join,
            false => Reunion::Separate,
        }
    }
}

impl View {
    pub(super) fn attributes(&self, node: NodeId, mut stat: Stat, watched: bool) -> Attributes {
        let lifetime = match stat.is_linked() {
            // Its other names may have another node, which hears nothing of changes to this one.
            true if node.0 != stat.number => Duration::ZERO,
            _ if watched && stat.raises_events() => LONG,
            _ => SHORT,
        };
        // The kernel refuses to change a file whose ids the caller's namespace does not map.
        let (uid, gid) = self.owner;
        let may_be_writable = stat.uid == uid || stat.permissions & 0o022 != 0;
        if self.callers == Callers::Sandboxed && uid != 0 && may_be_writable {
            (stat.uid, stat.gid) = (uid, gid);
        }
        Attributes { stat, lifetime }
    }

    pub fn forget(&self, id: NodeId, lookups: u64) {
        let mut nodes = self.nodes.lock();
        if !nodes.count_off(id, lookups) {
            return;
        }
        if nodes.get(id).is_some_and(|node| node.format.is_dir()) {
            self.watches.remove(id, || {
                let place = nodes.place(id).filter(|place| place.named)?;
                self.store.disk.open(&place.paths[0], DIRECTORY).ok()
            });
            self.listings.discard(id);
        }
        let removed = nodes.kept(id);
        let shrunk = nodes.remove(id);
        drop(nodes);
        removed.into_iter().for_each(|file| self.disposal.close(file, self.spare_descriptors));
        if shrunk {
            crate::sys::memory::release_unused();
        }
    }
}
