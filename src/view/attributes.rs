//! Reading and changing a node's attributes.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::SystemTime;

use rustix::fs::{
    self, Access, AtFlags, CWD, Gid, Mode, OFlags, StatVfs, Timespec, Timestamps, Uid,
};
use rustix::io::{Errno, Result};

use super::call::Subject;
use super::disk::held_path;
use super::handles::HandleId;
use super::nodes::NodeId;
use super::stat::{Filesystem, SET_ID, Stat};
use super::vouching::Edit;
use super::{Attributes, Call};
use crate::policy::{Read, Storage, Write};
use crate::sys::thread::keep_set_id;

#[derive(Clone, Copy)]
pub enum Time {
    Now,
    At(SystemTime),
}

/// What to change; the rest stays.
pub struct Changes {
    pub permissions: Option<u16>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub size: Option<u64>,
    pub accessed: Option<Time>,
    pub modified: Option<Time>,
}

impl Call<'_> {
    pub fn stat(&self, node: NodeId, handle: Option<HandleId>) -> Result<Attributes> {
        self.view.announcing.heard_from(self.caller.pid);
        self.current_attributes(node, handle)
    }

    pub(super) fn current_attributes(
        &self,
        node: NodeId,
        handle: Option<HandleId>,
    ) -> Result<Attributes> {
        let subject = self.visible(node)?;
        let stat = match handle.and_then(|handle| self.view.handles.get(node, handle).ok()) {
            Some(handle) => self.view.store.disk.stat(handle.file())?,
            None => self.hold(&subject, OFlags::PATH)?.stat,
        };
        Ok(self.attributes(&subject, stat))
    }

    fn attributes(&self, subject: &Subject, stat: Stat) -> Attributes {
        self.view.nodes.lock().get_mut(subject.id).into_iter().for_each(|node| node.show(&stat));
        self.view.attributes(subject.id, stat, self.is_watched(subject))
    }

    /// Whether the host's changes by way of the node's name are reported.
    pub(super) fn is_watched(&self, subject: &Subject) -> bool {
        let reporter = match subject.format.is_dir() {
            true => Some(subject.id),
            false => self.view.nodes.lock().names(subject.id).next().map(|name| name.parent),
        };
        subject.place.named
            && subject.cursor.storage() != Storage::Scratch
            && reporter.is_some_and(|directory| self.view.watches.covers(directory))
    }

    pub fn change(
        &self,
        node: NodeId,
        handle: Option<HandleId>,
        changes: &Changes,
    ) -> Result<Attributes> {
        // Only `ftruncate` names its handle, whose rights were settled when it was opened.
        let open = handle.and_then(|handle| self.view.handles.get(node, handle).ok());
        if let Some(open) = open.filter(|open| open.writes()) {
            let file = self.file_of(node, open.id)?;
            let subject = self.subject(node, Some(file.as_fd()))?;
            self.may_write(subject.path(), &subject.verdict)?;
            return self.apply(&subject, file.as_fd(), &self.view.store.disk.stat(&file)?, changes);
        }
        let subject = self.subject(node, None)?;
        let flags = if changes.size.is_some() { OFlags::WRONLY } else { OFlags::PATH };
        let held = self.hold_to_change(&subject, flags)?;
        if changes.size.is_some() {
            self.may_write_content(&subject, &held.stat)?;
        }
        self.apply(&subject, held.file.as_fd(), &held.stat, changes)
    }

    fn apply(
        &self,
        subject: &Subject,
        file: BorrowedFd,
        before: &Stat,
        changes: &Changes,
    ) -> Result<Attributes> {
        let view = self.view;
        if before.filesystem == Filesystem::Sealed {
            return Err(Errno::ACCESS);
        }
        if let Some(permissions) = changes.permissions {
            if permissions & SET_ID & !before.permissions != 0 && !before.is_directory() {
                return Err(Errno::PERM);
            }
            keep_set_id(true)?;
            fs::chmod(held_path(&file), Mode::from_raw_mode(permissions.into()))?;
            if before.is_directory() && before.permissions & !permissions & 0o555 != 0 {
                view.close_off(subject.id);
            }
        }
        if changes.uid.is_some() || changes.gid.is_some() {
            let (uid, gid) = (
                changes.uid.map(Uid::from_raw_unchecked),
                changes.gid.map(Gid::from_raw_unchecked),
            );
            fs::chownat(file, "", uid, gid, AtFlags::EMPTY_PATH)?;
        }
        if let Some(size) = changes.size {
            self.edit(subject, file, Edit::Resize(size), || view.truncate(subject.id, file, size))?;
        }
        if changes.accessed.is_some() || changes.modified.is_some() {
            let times = Timestamps {
                last_access: timespec(changes.accessed),
                last_modification: timespec(changes.modified),
            };
            fs::utimensat(file, "", &times, AtFlags::EMPTY_PATH)?;
        }
        self.changed(subject.path());
        // A merged scratch directory is known by the host's number.
        let stat = view.store.disk.stat(file)?;
        let number = if stat.is_directory() { before.number } else { stat.number };
        Ok(self.attributes(subject, Stat { number, ..stat }))
    }

    /// A question and not an attempt, so a "no" is not reported.
    pub fn access(&self, node: NodeId, wanted: Access) -> Result<()> {
        let subject = self.visible(node)?;
        let least = if subject.format.is_dir() { Read::Withheld } else { Read::Allow };
        let reads = wanted.intersects(Access::READ_OK | Access::EXEC_OK);
        let writes = wanted.contains(Access::WRITE_OK);
        if (reads && subject.verdict.read < least)
            || (writes && subject.verdict.write != Write::Allow)
        {
            return Err(Errno::ACCESS);
        }
        let held = self.hold(&subject, OFlags::PATH)?;
        if writes && subject.verdict.linked_rule.is_some() && held.stat.is_linked() {
            return Err(Errno::ACCESS);
        }
        if wanted.is_empty() || held.stat.filesystem == Filesystem::Sealed {
            return Ok(());
        }
        fs::accessat(CWD, held_path(&held.file), wanted, AtFlags::EACCESS)
    }

    pub fn read_link(&self, node: NodeId) -> Result<Vec<u8>> {
        let subject = self.subject(node, None)?;
        self.may_read(subject.path(), &subject.verdict, Read::Traverse)?;
        Ok(fs::readlinkat(self.hold(&subject, OFlags::PATH)?.file, "", Vec::new())?.into_bytes())
    }

    pub fn usage(&self, node: NodeId) -> Result<StatVfs> {
        let held = self.hold(&self.visible(node)?, OFlags::PATH)?;
        match held.stat.filesystem {
            Filesystem::Sealed => fs::fstatvfs(self.view.store.disk.root()),
            _ => fs::fstatvfs(held.file),
        }
    }
}

fn timespec(time: Option<Time>) -> Timespec {
    let special = |tv_nsec| Timespec { tv_sec: 0, tv_nsec };
    let at = match time {
        None => return special(fs::UTIME_OMIT),
        Some(Time::Now) => return special(fs::UTIME_NOW),
        Some(Time::At(at)) => at,
    };
    let nanoseconds = match at.duration_since(SystemTime::UNIX_EPOCH) {
        Ok(after) => after.as_nanos() as i128,
        Err(before) => -(before.duration().as_nanos() as i128),
    };
    const SECOND: i128 = 1_000_000_000;
    Timespec {
        tv_sec: nanoseconds.div_euclid(SECOND) as _,
        tv_nsec: nanoseconds.rem_euclid(SECOND) as _,
    }
}
