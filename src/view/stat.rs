//! The attributes of a real file, and the identities derived from them.

use std::hash::BuildHasher;
use std::time::{Duration, SystemTime};

use rustix::fs::{FileType, Statx, StatxAttributes, StatxFlags, StatxTimestamp};

use crate::policy::Kind;

pub const SET_ID: u16 = 0o6000;

/// What kind of filesystem a file lies on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filesystem {
    /// Every change to it passes through this kernel, which reports it.
    Local,
    /// It may change without an event.
    Silent,
    /// Never served: the view's own mount, and the kernel's interfaces. Its root shows as empty.
    Sealed,
}

#[derive(Clone, Copy, Debug)]
pub struct Stat {
    /// Unique across filesystems, and the real inode number on the workspace's own.
    pub number: u64,
    pub filesystem: Filesystem,
    pub is_mount_root: bool,
    pub format: FileType,
    pub permissions: u16,
    pub links: u32,
    pub uid: u32,
    pub gid: u32,
    pub size: u64,
    pub blocks: u64,
    pub block_size: u32,
    pub device: u64,
    pub accessed: SystemTime,
    pub modified: SystemTime,
    pub changed: SystemTime,
    pub born: Option<SystemTime>,
}

impl Stat {
    pub(super) fn new(raw: &Statx, number: u64, filesystem: Filesystem) -> Stat {
        Stat {
            number,
            filesystem,
            is_mount_root: raw.stx_attributes.contains(StatxAttributes::MOUNT_ROOT),
            format: FileType::from_raw_mode(raw.stx_mode.into()),
            permissions: raw.stx_mode & 0o7777,
            links: raw.stx_nlink,
            uid: raw.stx_uid,
            gid: raw.stx_gid,
            size: raw.stx_size,
            blocks: raw.stx_blocks,
            block_size: raw.stx_blksize,
            device: rustix::fs::makedev(raw.stx_rdev_major, raw.stx_rdev_minor),
            accessed: time(raw.stx_atime),
            modified: time(raw.stx_mtime),
            changed: time(raw.stx_ctime),
            born: (raw.stx_mask & StatxFlags::BTIME.bits() != 0).then(|| time(raw.stx_btime)),
        }
    }

    pub fn is_directory(&self) -> bool {
        self.format == FileType::Directory
    }

    /// Whether the file has other names, through which it may change unseen.
    pub(super) fn is_linked(&self) -> bool {
        self.links > 1 && !self.is_directory()
    }

    /// Whether a watch on its directory tells of every change.
    pub(super) fn raises_events(&self) -> bool {
        self.filesystem == Filesystem::Local && !self.is_linked()
    }

    /// Changes whenever the content may have changed.
    pub fn version(&self) -> u64 {
        digest((self.number, self.size, self.modified, self.changed))
    }

    /// Whether a further change is certain to give another version. Within one tick of the
    /// filesystem's clock it might not.
    pub(super) fn is_settled(&self) -> bool {
        let whole_seconds = self
            .changed
            .duration_since(SystemTime::UNIX_EPOCH)
            .is_ok_and(|since| since.subsec_nanos() == 0);
        let tick = Duration::from_millis(if whole_seconds { 2000 } else { 20 });
        self.changed.elapsed().is_ok_and(|age| age > tick)
    }

    /// Tells a directory or symlink from an earlier one that had the same inode number. A file
    /// needs none: under one name, a new file and new content are the same thing.
    pub(super) fn incarnation(&self) -> u64 {
        match self.format {
            FileType::Directory => digest(self.born),
            FileType::Symlink => digest((self.born.unwrap_or(self.changed), self.size)),
            _ => 0,
        }
    }
}

pub(super) fn kind_of(format: FileType) -> Kind {
    match format {
        FileType::Directory => Kind::Directory,
        FileType::Symlink => Kind::Symlink,
        _ => Kind::File,
    }
}

/// The same in every run of one build.
pub(super) fn digest(value: impl std::hash::Hash) -> u64 {
    foldhash::quality::FixedState::with_seed(0).hash_one(value)
}

fn time(stamp: StatxTimestamp) -> SystemTime {
    let (epoch, seconds) =
        (SystemTime::UNIX_EPOCH, Duration::from_secs(stamp.tv_sec.unsigned_abs()));
    if stamp.tv_sec < 0 { epoch.checked_sub(seconds) } else { epoch.checked_add(seconds) }
        .and_then(|whole| whole.checked_add(Duration::from_nanos(stamp.tv_nsec.into())))
        .unwrap_or(epoch)
}
