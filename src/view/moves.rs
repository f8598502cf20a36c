//! Renames and hard links: nothing may gain access by one, or land where it could not be written.

use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, CWD, FileType, OFlags, RenameFlags};
use rustix::io::{Errno, Result};

use super::call::{AtPath, InHand, Slot};
use super::create::keepable;
use super::disk::{held_path, present};
use super::nodes::NodeId;
use super::scratch::{self, End};
use super::store::{Held, Side};
use super::{Call, Entry};
use crate::policy::{Axis, Cursor, Kind, Move, Object, Storage};

/// Where one moved entry is, or will be.
type Spot<'v> = (PathBuf, Cursor<'v>);

impl<'v> Call<'v> {
    pub fn rename(
        &self,
        from: (NodeId, &OsStr),
        to: (NodeId, &OsStr),
        flags: RenameFlags,
    ) -> Result<()> {
        if flags.contains(RenameFlags::WHITEOUT) {
            return Err(Errno::PERM);
        }
        let exchange = flags.contains(RenameFlags::EXCHANGE);
        let (mut old_folder, mut new_folder) = (self.folder(from.0)?, self.folder(to.0)?);
        let (old, new) = (old_folder.slot(from.1), new_folder.slot(to.1));
        let source = old_folder.directory.open(old.name, old.storage, OFlags::PATH)?;
        let target = present(new_folder.directory.open(new.name, new.storage, OFlags::PATH))?;
        self.may_move((&old.path, &old.cursor), &new, &source)?;
        match &target {
            Some(target) if exchange => self.may_move((&new.path, &new.cursor), &old, target)?,
            Some(_) if flags.contains(RenameFlags::NOREPLACE) => {
                return Err(self.unless_hidden(Errno::EXIST, &new_folder, &new));
            }
            Some(target) => self.may_replace(&new, target, source.stat.is_directory())?,
            None if exchange => return Err(Errno::NOENT),
            None => {}
        }

        let replaced = target.and_then(keepable);
        let on_host = old.storage == Storage::Host && new.storage == Storage::Host;
        if on_host {
            new_folder.directory.materialise(Side::Host)?;
            let (from, to) =
                (old_folder.directory.on(Side::Host)?, new_folder.directory.on(Side::Host)?);
            fs::renameat_with(from, old.name, to, new.name, flags)?;
        } else if exchange {
            return Err(Errno::INVAL);
        } else {
            let from =
                End { directory: &mut old_folder.directory, name: old.name, storage: old.storage };
            let to =
                End { directory: &mut new_folder.directory, name: new.name, storage: new.storage };
            scratch::rename(from, to, &source)?;
        }

        if source.stat.is_directory() {
            self.policy.moved(&old.path, &new.path);
        }
        let mut nodes = self.view.nodes.lock();
        let (moved, displaced) = (nodes.detach(from.0, from.1), nodes.detach(to.0, to.1));
        moved.inspect(|&id| nodes.attach(id, to.0, to.1));
        displaced.filter(|_| exchange).inspect(|&id| nodes.attach(id, from.0, from.1));
        // The kernel carries a name's lifetime along, and the host may have swapped the source.
        let trusted = new_folder.watched
            && new.storage != Storage::Scratch
            && moved.is_some_and(|id| nodes.stands_for(id, &source.stat));
        drop(nodes);
        if !trusted {
            self.view
                .coherence
                .later(|stale| stale.objects.insert(super::nodes::Name::new(to.0, to.1)));
        }
        if let Some(id) = moved.filter(|_| !on_host && !source.stat.is_directory()) {
            let placed = new_folder.directory.open(new.name, new.storage, OFlags::PATH)?;
            if placed.stat.number != source.stat.number {
                self.adopt(id, &placed)?;
            }
        }
        self.keep(displaced, replaced);
        self.view.witness.moved(&old.path, &new.path);
        Ok(())
    }

    pub fn link(&self, node: NodeId, parent: NodeId, name: &OsStr) -> Result<Entry> {
        let subject = self.subject(node, None)?;
        let mut folder = self.folder(parent)?;
        let slot = folder.slot(name);
        let source = self.hold(&subject, OFlags::PATH)?;
        for path in &subject.place.paths {
            self.may_move((path, &self.policy.cursor(path)), &slot, &source)?;
        }
        // Another name for a tracked secret would show whatever the host writes into it later.
        for (path, cursor) in [(subject.path(), &subject.cursor), (&slot.path, &slot.cursor)] {
            if cursor.verdict(path, &Kind::Absent).vouched {
                let secret = cursor.verdict(path, &Kind::File);
                return Err(self.refuse_by(path, Axis::Read, secret.read_rule));
            }
        }
        // A link out of scratch would let a cache be changed from the host's side.
        let source = match (subject.cursor.storage(), slot.storage) {
            (Storage::Scratch, Storage::Scratch) => self.hold_to_change(&subject, OFlags::PATH)?,
            (Storage::Scratch, _) => return Err(Errno::XDEV),
            _ => source,
        };
        let side = folder.directory.make_room(name, slot.storage)?;
        let directory = folder.directory.on(side)?;
        // A link into scratch would let a later session, with other axes, reach the host's file.
        // pnpm uses its store only if one succeeds, so the layer gets a copy.
        if side == Side::Layer && source.side == Side::Host {
            scratch::copy(&source, directory, name, RenameFlags::NOREPLACE)?;
            self.changed(&slot.path);
            let found = folder.directory.find(name, slot.storage)?.ok_or(Errno::NOENT)?;
            return Ok(self.admit(&folder, &slot, found));
        }
        fs::linkat(CWD, held_path(&source.file), directory, name, AtFlags::SYMLINK_FOLLOW)
            .map_err(|error| self.unless_hidden(error, &folder, &slot))?;
        self.changed(&slot.path);
        let stat = self.view.store.disk.stat(&source.file)?;
        let mut nodes = self.view.nodes.lock();
        nodes.attach(node, parent, name);
        nodes.count_lookup(node, &stat);
        drop(nodes);
        // A file that had no name is within the host's reach from now on.
        if !folder.watched && side == Side::Host {
            self.view.polled.add(node, None);
        }
        Ok(self.entry(node, stat, folder.watched && side == Side::Host, false))
    }

    /// Walks a moved directory only as far as rules tell its two places apart.
    fn may_move(&self, from: (&Path, &Cursor<'v>), to: &Slot<'v, '_>, moved: &Held) -> Result<()> {
        let mut pending = Vec::new();
        let (from, to) =
            ((from.0.to_owned(), from.1.clone()), (to.path.clone(), to.cursor.clone()));
        let object = InHand(moved.file.as_fd(), moved.stat.format);
        if self.must_look_inside(&from, &to, &object, true)? {
            pending.push((from, to));
        }
        let store = &self.view.store;
        while let Some((from, to)) = pending.pop() {
            let directory = store.directory(from.0, from.1.storage())?;
            for (name, _) in directory.names()? {
                let from = (directory.path.join(&name), from.1.child(&name));
                let to = (to.0.join(&name), to.1.child(&name));
                let storage = from.1.storage();
                let Some(found) = directory.find(&name, storage)? else { continue };
                let format: FileType = found.stat.format;
                if self.must_look_inside(
                    &from,
                    &to,
                    &AtPath { store, path: &from.0, storage, format },
                    false,
                )? {
                    pending.push((from, to));
                }
            }
        }
        Ok(())
    }

    fn must_look_inside(
        &self,
        from: &Spot<'v>,
        to: &Spot<'v>,
        object: &dyn Object,
        top: bool,
    ) -> Result<bool> {
        match from.1.judge_move(&from.0, &to.1, &to.0, object, top) {
            Move::Allowed => Ok(false),
            Move::LookInside => Ok(object.kind() == Kind::Directory),
            Move::Refused(axis, rule) => {
                // Report the end that is not writable, as that is the path a grant would name.
                let unwritable = [from, to].into_iter().find_map(|(path, cursor)| {
                    let verdict = cursor.verdict(path, object);
                    (verdict.write != crate::policy::Write::Allow).then_some((path, verdict))
                });
                Err(match unwritable {
                    Some((path, verdict)) => self.refuse(path, Axis::Write, &verdict),
                    None => self.refuse_by(&to.0, axis, rule),
                })
            }
        }
    }
}
