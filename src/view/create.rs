//! Making and removing entries.

use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::path::Path;

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::{Errno, Result};

use super::call::{Folder, InHand, Slot};
use super::disk::harmless;
use super::nodes::NodeId;
use super::open::{Opening, PASSED_ON};
use super::stat::Filesystem;
use super::store::{Found, Held, Side};
use super::{Call, Callers, Entry};
use crate::policy::{Axis, Kind, Read, Storage, Verdict, Write};
use crate::sys::thread::{CreatingAs, set_umask};

/// What an unnamed file is judged as, in its directory.
pub(super) const UNNAMED: &str = "#tmpfile";

/// The mode that a program asked for, and its umask.
#[derive(Clone, Copy)]
pub struct Permissions {
    pub mode: Mode,
    pub umask: Mode,
}

/// A new entry that is not opened as it is made.
#[derive(Clone, Copy)]
pub enum Shape<'a> {
    Directory(Permissions),
    Symlink(&'a Path),
    Node(FileType, Permissions),
}

impl<'v> Call<'v> {
    pub fn make(&self, parent: NodeId, name: &OsStr, shape: Shape) -> Result<Entry> {
        let mut folder = self.folder(parent)?;
        let slot = folder.slot(name);
        let storage = match shape {
            Shape::Directory(_) if self.leads_only_to_scratch(&folder, &slot)? => Storage::Scratch,
            Shape::Directory(_) => self.may_create(&slot, Kind::Directory).map(|_| slot.storage)?,
            Shape::Symlink(_) => self.may_create(&slot, Kind::Symlink).map(|_| slot.storage)?,
            Shape::Node(..) => self.may_create(&slot, Kind::Absent).map(|_| slot.storage)?,
        };
        let side = folder.directory.make_room(name, storage)?;
        let (directory, _owner) = (folder.directory.on(side)?, self.as_caller()?);
        let made = match shape {
            Shape::Directory(permissions) => {
                fs::mkdirat(directory, name, permissions.of_directory()?)
            }
            Shape::Symlink(target) => fs::symlinkat(target, directory, name),
            Shape::Node(FileType::CharacterDevice | FileType::BlockDevice, _) => Err(Errno::PERM),
            Shape::Node(format, permissions) => {
                fs::mknodat(directory, name, format, permissions.of_file()?, 0)
            }
        };
        made.map_err(|error| self.unless_hidden(error, &folder, &slot))?;
        if side == Side::Layer && matches!(shape, Shape::Directory(_)) {
            folder.directory.mask(name)?;
        }
        self.changed(&slot.path);
        let found = self.find_visible(&folder, &slot)?.ok_or(Errno::NOENT)?;
        Ok(self.admit(&folder, &slot, found))
    }

    /// A missing directory above a scratch path is made in the layer, where it reaches nobody.
    fn leads_only_to_scratch(&self, folder: &Folder, slot: &Slot) -> Result<bool> {
        let verdict = slot.cursor.verdict(&slot.path, &Kind::Directory);
        Ok(slot.storage == Storage::AboveScratch
            && verdict.read >= Read::Traverse
            && verdict.write == Write::Deny
            && verdict.write_rule.is_none()
            && folder.directory.stat_on(Side::Host, slot.name)?.is_none())
    }

    pub fn create(
        &self,
        parent: NodeId,
        name: &OsStr,
        permissions: Permissions,
        flags: OFlags,
    ) -> Result<(Entry, Opening)> {
        self.view.handles.check_room()?;
        let mut folder = self.folder(parent)?;
        if self.view.retries.take(self.caller.pid).is_none() {
            self.unless_just_moved(parent)?;
        }
        let slot = folder.slot(name);
        let verdict = self.may_create(&slot, Kind::Absent)?;
        let created = folder.directory.make_room(name, slot.storage).and_then(|side| {
            self.new_file(
                &folder,
                side,
                name,
                flags & PASSED_ON | OFlags::CREATE | OFlags::EXCL,
                permissions,
            )
        });
        let held = match created.map_err(|error| self.unless_hidden(error, &folder, &slot)) {
            // The host got there first. Looking the name up again opens its file, with every check.
            Err(Errno::EXIST) if !flags.contains(OFlags::EXCL) => {
                self.view.retries.expect(self.caller.pid, parent);
                return Err(Errno::STALE);
            }
            other => other?,
        };
        if verdict.vouched {
            self.policy.vouch(&slot.path, &Vec::new());
        }
        self.changed(&slot.path);
        let entry = self.admit(&folder, &slot, Found { stat: held.stat, side: held.side });
        let opening =
            Opening::new(self, entry.node, held, flags, &verdict, slot.storage, folder.watched);
        Ok((entry, opening))
    }

    pub fn create_unnamed(
        &self,
        parent: NodeId,
        permissions: Permissions,
        flags: OFlags,
    ) -> Result<(Entry, Opening)> {
        self.view.handles.check_room()?;
        let mut folder = self.folder(parent)?;
        let slot = folder.slot(UNNAMED.as_ref());
        let verdict = self.may_create(&slot, Kind::Absent)?;
        let side = folder.directory.make_room(slot.name, slot.storage)?;
        let passed = flags & (PASSED_ON | OFlags::EXCL) | OFlags::TMPFILE;
        let held = self.new_file(&folder, side, ".".as_ref(), passed, permissions)?;
        let node = self.view.nodes.lock().admit_nameless(&held.stat, slot.path);
        // The kernel takes the one link away itself, and refuses an entry that has none.
        let entry = self.entry(node, super::Stat { links: 1, ..held.stat }, false, false);
        // The host cannot reach it, so there is no change to miss.
        Ok((entry, Opening::new(self, node, held, flags, &verdict, slot.storage, true)))
    }

    fn new_file(
        &self,
        folder: &Folder,
        side: Side,
        name: &OsStr,
        flags: OFlags,
        permissions: Permissions,
    ) -> Result<Held> {
        let _owner = self.as_caller()?;
        let file =
            fs::openat(folder.directory.on(side)?, name, harmless(flags), permissions.of_file()?)?;
        self.view.store.hold(file, side)
    }

    fn may_create(&self, slot: &Slot<'v, '_>, kind: Kind) -> Result<Verdict<'v>> {
        let verdict = slot.cursor.verdict(&slot.path, &kind);
        self.may_write(&slot.path, &verdict)?;
        match slot.cursor.symlink_rule().filter(|_| kind == Kind::Symlink) {
            Some(rule) => Err(self.refuse_by(&slot.path, Axis::Write, Some(rule))),
            None => Ok(verdict),
        }
    }

    /// What root makes for another user belongs to that user.
    fn as_caller(&self) -> Result<Option<CreatingAs>> {
        let (caller, owner) = ((self.caller.uid, self.caller.gid), self.view.owner);
        let for_another = self.view.callers == Callers::Anyone && owner.0 == 0 && caller != owner;
        for_another.then(|| CreatingAs::user(caller.0, caller.1)).transpose()
    }

    /// A name may be allowed for what is being made and denied for what is there.
    pub(super) fn unless_hidden(&self, error: Errno, folder: &Folder, slot: &Slot) -> Errno {
        if error == Errno::EXIST {
            self.find_visible(folder, slot).err().unwrap_or(error)
        } else {
            error
        }
    }

    fn find_visible(&self, folder: &Folder, slot: &Slot) -> Result<Option<Found>> {
        let Some(found) = folder.directory.find(slot.name, slot.storage)? else { return Ok(None) };
        let verdict = self.view.judge(&slot.cursor, &slot.path, found.stat.format);
        if verdict.read == Read::Deny {
            Err(self.refuse(&slot.path, Axis::Write, &verdict))
        } else {
            Ok(Some(found))
        }
    }

    pub fn remove(&self, parent: NodeId, name: &OsStr, directory: bool) -> Result<()> {
        let mut folder = self.folder(parent)?;
        let slot = folder.slot(name);
        let held = folder.directory.open(name, slot.storage, OFlags::PATH)?;
        self.may_replace(&slot, &held, directory)?;
        let (node, found) = (
            self.view.nodes.lock().child(parent, name),
            Found { stat: held.stat, side: held.side },
        );
        let kept = keepable(held);
        if slot.storage == Storage::Scratch || found.side == Side::Layer {
            folder.directory.remove_scratch(name, found)?;
        } else {
            let flags = if directory { AtFlags::REMOVEDIR } else { AtFlags::empty() };
            fs::unlinkat(folder.directory.on(Side::Host)?, name, flags)?;
        }
        self.view.nodes.lock().detach(parent, name);
        self.keep(node, kept);
        self.changed(&slot.path);
        Ok(())
    }

    /// Judges removing what is at a slot, in favour of nothing or of a `directory` or a file.
    pub(super) fn may_replace(&self, slot: &Slot, held: &Held, directory: bool) -> Result<()> {
        let verdict = slot.cursor.verdict(&slot.path, &InHand(held.file.as_fd(), held.stat.format));
        self.may_write(&slot.path, &verdict)?;
        match (held.stat.is_directory(), directory) {
            (true, false) => Err(Errno::ISDIR),
            (false, true) => Err(Errno::NOTDIR),
            // Neither side alone knows whether a merged directory is empty.
            (true, true) if slot.storage != Storage::Host => {
                let inner = self.view.store.directory(slot.path.clone(), slot.storage)?;
                for (name, _) in inner.names()? {
                    if inner.find(&name, slot.cursor.child(&name).storage())?.is_some() {
                        return Err(Errno::NOTEMPTY);
                    }
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// The kernel does not say when a directory, a FIFO or an `O_PATH` descriptor is open, so a
    /// removed object is held until its node is forgotten.
    pub(super) fn keep(&self, node: Option<NodeId>, removed: Option<Held>) {
        let mut nodes = self.view.nodes.lock();
        if let Some((id, held)) =
            node.zip(removed).filter(|(id, held)| nodes.stands_for(*id, &held.stat))
        {
            nodes.keep(id, held.file, self.view.spare_descriptors);
        }
    }
}

/// A network filesystem renames a file that is removed while held, and keeps its directory.
pub(super) fn keepable(held: Held) -> Option<Held> {
    Some(held)
        .filter(|held| held.stat.filesystem == Filesystem::Local || !held.stat.format.is_file())
}

impl Permissions {
    fn of_directory(self) -> Result<Mode> {
        set_umask(self.umask).map(|()| self.mode)
    }

    fn of_file(self) -> Result<Mode> {
        if self.mode.intersects(Mode::SUID | Mode::SGID) {
            Err(Errno::PERM)
        } else {
            self.of_directory()
        }
    }
}
