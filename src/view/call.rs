//! One request: finding what a node stands for, judging it, and taking hold of it.

use std::cell::Cell;
use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, OFlags};
use rustix::io::{Errno, Result};

use super::disk;
use super::nodes::{NodeId, Place};
use super::stat::{Stat, kind_of};
use super::store::{Directory, Held, Side, Store};
use super::{Op, Refusal, View};
use crate::policy::{Axis, Cursor, Kind, Object, Policy, Read, Rule, Storage, Verdict, Write};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caller {
    pub pid: u32,
    pub uid: u32,
    pub gid: u32,
}

/// The daemon's own look at a path, whose refusal is no news.
pub(super) const DAEMON: Caller = Caller { pid: u32::MAX, uid: u32::MAX, gid: u32::MAX };

pub struct Call<'v> {
    pub(super) view: &'v View,
    pub(super) policy: &'v Policy,
    pub(super) caller: Caller,
    pub(super) op: Op,
    /// The most that the user has approved for this call, where the verdict is ask.
    pub(super) approved: Cell<Option<Axis>>,
}

/// A node, judged. Where it has several names, by the one that allows least.
pub(super) struct Subject<'v> {
    pub id: NodeId,
    pub format: FileType,
    pub place: Place,
    pub cursor: Cursor<'v>,
    pub verdict: Verdict<'v>,
}

/// A visible directory node, held.
pub(super) struct Folder<'v> {
    pub id: NodeId,
    pub directory: Directory<'v>,
    pub cursor: Cursor<'v>,
    /// Whether the host's changes to its entries are reported.
    pub watched: bool,
}

/// A name in a folder, whether or not anything is there.
pub(super) struct Slot<'v, 'n> {
    pub name: &'n OsStr,
    pub path: PathBuf,
    pub cursor: Cursor<'v>,
    pub storage: Storage,
}

/// For the judge: whatever is at a path.
pub(super) struct AtPath<'a> {
    pub store: &'a Store,
    pub path: &'a Path,
    pub storage: Storage,
    pub format: FileType,
}

/// For the judge: the very object that will be used.
pub(super) struct InHand<'a>(pub BorrowedFd<'a>, pub FileType);

impl View {
    pub fn call<T>(&self, caller: Caller, op: Op, act: impl FnOnce(&Call) -> T) -> T {
        let act = |policy: &Policy| {
            act(&Call { view: self, policy, caller, op, approved: Cell::new(None) })
        };
        // A rename changes the paths of nodes, and its check must not miss an entry being made.
        if op == Op::Rename { act(&self.exclusive_policy()) } else { act(&self.shared_policy()) }
    }
}

impl<'v> Call<'v> {
    /// Judges a node. Its content, where that matters, is `file`'s if given.
    pub(super) fn subject(&self, id: NodeId, file: Option<BorrowedFd>) -> Result<Subject<'v>> {
        let (format, mut place) = {
            let nodes = self.view.nodes.lock();
            nodes.get(id).map(|node| node.format).zip(nodes.place(id)).ok_or(Errno::STALE)?
        };
        let judged = place.paths.iter().enumerate().map(|(index, path)| {
            let cursor = self.policy.cursor(path);
            let verdict = match file {
                Some(file) => cursor.verdict(path, &InHand(file, format)),
                None => self.view.judge(&cursor, path, format),
            };
            (index, cursor, verdict)
        });
        let (index, cursor, verdict) =
            judged.min_by_key(|(_, _, verdict)| rights(verdict)).ok_or(Errno::STALE)?;
        place.paths.swap(0, index);
        Ok(Subject { id, format, place, cursor, verdict })
    }

    /// A node that may at least be seen. One that the kernel still holds after it became hidden
    /// is a working directory or an open file, so it is refused and not reported missing.
    pub(super) fn visible(&self, id: NodeId) -> Result<Subject<'v>> {
        let subject = self.subject(id, None)?;
        self.may_read(subject.path(), &subject.verdict, Read::Withheld)?;
        Ok(subject)
    }

    pub(super) fn may_read(&self, path: &Path, verdict: &Verdict, least: Read) -> Result<()> {
        if verdict.read >= least || verdict.read == Read::Ask && self.approved.get().is_some() {
            Ok(())
        } else {
            Err(self.refuse(path, Axis::Read, verdict))
        }
    }

    pub(super) fn may_write(&self, path: &Path, verdict: &Verdict) -> Result<()> {
        if verdict.write == Write::Allow
            || verdict.write == Write::Ask && self.is_approved_to_write(path)
        {
            Ok(())
        } else {
            Err(self.refuse(path, Axis::Write, verdict))
        }
    }

    /// Content that other hard links share may be protected where the name is not.
    pub(super) fn may_write_content(&self, subject: &Subject, stat: &Stat) -> Result<()> {
        match subject.verdict.linked_rule {
            Some(rule) if stat.is_linked() => {
                Err(self.refuse_by(subject.path(), Axis::Write, Some(rule)))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn refuse(&self, path: &Path, axis: Axis, verdict: &Verdict) -> Errno {
        let (ask, rule) = match axis {
            Axis::Read => (verdict.read == Read::Ask, verdict.read_rule),
            Axis::Write => (verdict.write == Write::Ask, verdict.write_rule),
        };
        let withheld = verdict.read == Read::Withheld;
        if self.caller != DAEMON {
            self.view.witness.refused(Refusal {
                ask,
                withheld,
                unreadable: verdict.read < Read::Ask,
                ..self.refusal(path, axis, rule)
            });
        }
        Errno::ACCESS
    }

    pub(super) fn refuse_by(&self, path: &Path, axis: Axis, rule: Option<&Rule>) -> Errno {
        self.view.witness.refused(self.refusal(path, axis, rule));
        Errno::ACCESS
    }

    pub(super) fn refusal<'a>(
        &self,
        path: &'a Path,
        axis: Axis,
        rule: Option<&'a Rule>,
    ) -> Refusal<'a> {
        Refusal::new(self.op, path, axis, rule, self.caller.pid)
    }

    pub(super) fn changed(&self, path: &Path) {
        self.view.witness.changed(self.op, path);
    }

    pub(super) fn folder(&self, id: NodeId) -> Result<Folder<'v>> {
        let Subject { mut place, cursor, .. } = self.visible(id)?;
        let path = place.paths.swap_remove(0);
        // A path that leads nowhere is simply absent; one that leads elsewhere is looked up again.
        let directory =
            self.view.store.directory(path, cursor.storage()).map_err(|error| match error {
                Errno::NOTDIR | Errno::LOOP => Errno::STALE,
                other => other,
            })?;
        if !self.view.nodes.lock().stands_for(id, &directory.stat) {
            return Err(Errno::STALE);
        }
        let watched = cursor.storage() != Storage::Scratch
            && place.named
            && directory
                .host
                .as_ref()
                .is_some_and(|host| self.view.watch(id, host.as_fd(), &directory.stat));
        Ok(Folder { id, directory, cursor, watched })
    }

    /// Opens the object that a node stands for, if its names still lead to it.
    ///
    /// Otherwise the answer is `ESTALE`, on which the kernel looks the path up again and repeats
    /// the request once. That second request gets the object that the lookup found.
    pub(super) fn hold(&self, subject: &Subject, flags: OFlags) -> Result<Held> {
        let view = self.view;
        let retry = view.retries.take(self.caller.pid);
        match self.hold_by_name(subject, flags) {
            Ok(held) if retry.is_some() || flags == OFlags::PATH || self.op != Op::Open => {
                return Ok(held);
            }
            Ok(held) => return self.unless_just_moved(subject.id).map(|()| held),
            Err(
                Errno::NOENT
                | Errno::NOTDIR
                | Errno::LOOP
                | Errno::STALE
                | Errno::ISDIR
                | Errno::NXIO,
            ) => {}
            Err(other) => return Err(other),
        }
        let reopen = |file: BorrowedFd| {
            let side =
                if subject.cursor.storage() == Storage::Scratch { Side::Layer } else { Side::Host };
            view.store.hold(disk::reopen(file, flags)?, side)
        };
        if let Some(kept) = view.nodes.lock().kept(subject.id) {
            return reopen(kept.as_fd());
        }
        if let Some(pinned) = retry.as_ref().and_then(|retry| retry.pinned(subject.id)) {
            return reopen(pinned);
        }
        // Only a descriptor leads to the same node twice, or reaches one without opening it anew.
        let by_descriptor =
            flags == OFlags::PATH || retry.is_some_and(|retry| retry.stale == subject.id);
        if let Some(handle) = view.handles.any(subject.id).filter(|_| by_descriptor) {
            return reopen(handle.file().as_fd());
        }
        view.retries.expect(self.caller.pid, subject.id);
        Err(Errno::STALE)
    }

    /// A node follows a directory that the host moved, for whoever works in it. A request that
    /// came by the old path must look again.
    pub(super) fn unless_just_moved(&self, id: NodeId) -> Result<()> {
        if !self.view.nodes.lock().was_just_moved(id) {
            return Ok(());
        }
        self.view.retries.expect(self.caller.pid, id);
        Err(Errno::STALE)
    }

    pub(super) fn hold_by_name(&self, subject: &Subject, flags: OFlags) -> Result<Held> {
        let open = |path: &Path, flags| {
            let held = self.view.store.open(path, subject.cursor.storage(), flags)?;
            let same = subject.id == NodeId::ROOT
                || self.view.nodes.lock().stands_for(subject.id, &held.stat);
            if same { Ok(held) } else { Err(Errno::STALE) }
        };
        if !subject.place.named {
            return Err(Errno::STALE);
        }
        for other in &subject.place.paths[1..] {
            if let Err(error) = open(other, OFlags::PATH) {
                // Nobody knows which name the caller used, so all of them start afresh.
                self.view.nodes.lock().disown(subject.id, subject.path().to_owned());
                return Err(if error == Errno::ACCESS { Errno::STALE } else { error });
            }
        }
        open(subject.path(), flags)
    }

    /// Judges a change to a node and holds the object to change: in scratch, the layer's copy.
    pub(super) fn hold_to_change(&self, subject: &Subject, flags: OFlags) -> Result<Held> {
        self.may_write(subject.path(), &subject.verdict)?;
        if subject.cursor.storage() == Storage::Scratch {
            self.copy_up(subject)?;
        }
        let held = self.hold(subject, flags)?;
        if subject.verdict.vouched {
            self.may_write(subject.path(), &subject.verdict_on(&held))?;
        }
        Ok(held)
    }

    /// Moves a node, and whoever has it open, from the host's file to the layer's copy.
    pub(super) fn copy_up(&self, subject: &Subject) -> Result<()> {
        let (store, path) = (&self.view.store, subject.path());
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
        let original = match self.hold_by_name(subject, OFlags::PATH) {
            Ok(held) if held.side == Side::Host => held,
            Ok(_) => return Ok(()),
            // What is held without a name may be the host's, which must never be changed.
            Err(_) if self.view.handles.has_writer(subject.id) => return Ok(()),
            Err(_) => return Err(Errno::STALE),
        };
        let mut directory = store.directory(parent.to_owned(), Storage::Scratch)?;
        directory.copy_up(name)?;
        if !original.stat.is_directory() {
            self.adopt(subject.id, &directory.open(name, Storage::Scratch, OFlags::PATH)?)?;
        }
        Ok(())
    }

    /// Whether the request comes from the daemon's companion, and not from a program.
    pub(super) fn is_companions(&self) -> bool {
        self.view.coherence.kernel().is_some_and(|kernel| kernel.is_own(self.caller.pid))
    }

    /// Makes a node stand for a copy of its object.
    pub(super) fn adopt(&self, id: NodeId, copy: &Held) -> Result<()> {
        self.view.nodes.lock().renumber(id, &copy.stat);
        self.view.locks.follow(id, &self.view.handles.redirect(id, copy.file.as_fd())?)
    }
}

impl View {
    pub(super) fn judge<'p>(
        &self,
        cursor: &Cursor<'p>,
        path: &Path,
        format: FileType,
    ) -> Verdict<'p> {
        cursor
            .verdict(path, &AtPath { store: &self.store, path, storage: cursor.storage(), format })
    }
}

impl<'v> Subject<'v> {
    pub fn path(&self) -> &Path {
        &self.place.paths[0]
    }

    pub fn verdict_on(&self, held: &Held) -> Verdict<'v> {
        self.cursor.verdict(self.path(), &InHand(held.file.as_fd(), self.format))
    }
}

impl<'v> Folder<'v> {
    pub fn slot<'n>(&self, name: &'n OsStr) -> Slot<'v, 'n> {
        let cursor = self.cursor.child(name);
        let mut path =
            PathBuf::with_capacity(self.directory.path.as_os_str().len() + name.len() + 1);
        path.extend([self.directory.path.as_os_str(), name]);
        Slot { name, path, storage: cursor.storage(), cursor }
    }
}

/// Orders verdicts from least allowed to most. Names with equal rights may share a node.
pub(super) fn rights(verdict: &Verdict) -> (Read, Write, bool, bool) {
    (verdict.read, verdict.write, verdict.linked_rule.is_none(), !verdict.vouched)
}

impl Object for AtPath<'_> {
    fn kind(&self) -> Kind {
        kind_of(self.format)
    }

    fn content(&self, limit: u64) -> Option<Vec<u8>> {
        disk::content(self.store.open(self.path, self.storage, OFlags::PATH).ok()?.file, limit)
    }

    fn is_linked(&self) -> bool {
        !self
            .store
            .open(self.path, self.storage, OFlags::PATH)
            .is_ok_and(|held| !held.stat.is_linked())
    }
}

impl Object for InHand<'_> {
    fn kind(&self) -> Kind {
        kind_of(self.1)
    }

    fn content(&self, limit: u64) -> Option<Vec<u8>> {
        disk::content(self.0, limit)
    }

    fn is_linked(&self) -> bool {
        !self.1.is_dir() && !rustix::fs::fstat(self.0).is_ok_and(|stat| stat.st_nlink <= 1)
    }
}
