//! Between fuser's types and the view's.

use std::ffi::OsStr;
use std::time::{Duration, SystemTime};

use fuser::{
    BackingId, FileAttr, FileType as Kind, FopenFlags, Generation, INodeNo, ReplyAttr, ReplyEmpty,
    ReplyEntry, ReplyXattr, Request, SetAttr, TimeOrNow,
};
use rustix::fs::{FileType, Mode, OFlags};
use rustix::io::{Errno, Result};

use crate::view::{Attributes, Caller, Changes, Entry, Opened, Permissions, Route, Stat, Time};

/// A node id is reused only once the kernel has forgotten it.
pub const GENERATION: Generation = Generation(0);

const FORMATS: [(FileType, Kind); 7] = [
    (FileType::RegularFile, Kind::RegularFile),
    (FileType::Directory, Kind::Directory),
    (FileType::Symlink, Kind::Symlink),
    (FileType::Fifo, Kind::NamedPipe),
    (FileType::Socket, Kind::Socket),
    (FileType::CharacterDevice, Kind::CharDevice),
    (FileType::BlockDevice, Kind::BlockDevice),
];

pub fn kind(format: FileType) -> Kind {
    FORMATS.iter().find(|pair| pair.0 == format).map_or(Kind::RegularFile, |pair| pair.1)
}

pub fn format(kind: Kind) -> FileType {
    FORMATS.iter().find(|pair| pair.1 == kind).map_or(FileType::Unknown, |pair| pair.0)
}

pub fn errno(error: Errno) -> fuser::Errno {
    fuser::Errno::from_i32(error.raw_os_error())
}

pub fn caller(request: &Request) -> Caller {
    let id = |id: Option<u32>| id.unwrap_or(u32::MAX);
    Caller { pid: request.pid(), uid: id(request.uid()), gid: id(request.gid()) }
}

pub fn permissions(mode: fuser::Mode, umask: fuser::Mode) -> Permissions {
    let [mode, umask] = [mode, umask].map(|bits| Mode::from_raw_mode(bits.bits().into()));
    Permissions { mode, umask }
}

pub fn open_flags(flags: fuser::OpenFlags) -> OFlags {
    OFlags::from_bits_retain(flags.0 as u32)
}

pub fn changes(changes: SetAttr) -> Changes {
    let time = |time| match time {
        TimeOrNow::Now => Time::Now,
        TimeOrNow::SpecificTime(at) => Time::At(at),
    };
    Changes {
        permissions: changes.mode.map(|mode| mode.bits()),
        uid: changes.uid,
        gid: changes.gid,
        size: changes.size,
        accessed: changes.atime.map(time),
        modified: changes.mtime.map(time),
    }
}

/// Nothing is buffered in the daemon, so only locks need to hear of a `close`.
pub fn opened_flags(opened: &Opened) -> FopenFlags {
    let mut flags = FopenFlags::empty();
    flags.set(FopenFlags::FOPEN_NOFLUSH, !opened.reports_closes);
    flags.set(FopenFlags::FOPEN_KEEP_CACHE, opened.keep_pages);
    let direct = matches!(opened.route, Route::Direct | Route::Passthrough { writes: true, .. });
    flags.set(FopenFlags::FOPEN_DIRECT_IO, direct);
    flags
}

pub fn backing(opened: &Opened) -> Option<&BackingId> {
    match &opened.route {
        Route::Passthrough { backing, .. } => backing.downcast_ref(),
        _ => None,
    }
}

/// In an entry, fuser sends `ino` as the node id too.
pub fn entry_attr(entry: &Entry) -> FileAttr {
    attr(entry.node.0, &entry.attributes.stat)
}

fn attr(ino: u64, stat: &Stat) -> FileAttr {
    FileAttr {
        ino: INodeNo(ino),
        size: stat.size,
        blocks: stat.blocks,
        atime: stat.accessed,
        mtime: stat.modified,
        ctime: stat.changed,
        kind: kind(stat.format),
        perm: stat.permissions,
        nlink: stat.links,
        uid: stat.uid,
        gid: stat.gid,
        rdev: stat.device as u32,
        blksize: stat.block_size,
        ..NOTHING
    }
}

/// Node 0 is how a name is cached as absent.
const NOTHING: FileAttr = FileAttr {
    ino: INodeNo(0),
    size: 0,
    blocks: 0,
    atime: SystemTime::UNIX_EPOCH,
    mtime: SystemTime::UNIX_EPOCH,
    ctime: SystemTime::UNIX_EPOCH,
    crtime: SystemTime::UNIX_EPOCH,
    kind: Kind::RegularFile,
    perm: 0,
    nlink: 0,
    uid: 0,
    gid: 0,
    rdev: 0,
    blksize: 0,
    flags: 0,
};

/// The room that a name takes in a READDIRPLUS reply.
pub fn listed_size(name: &OsStr) -> usize {
    (152 + name.len()).next_multiple_of(8)
}

pub fn reply_absent(reply: ReplyEntry, lifetime: Duration) {
    reply.entry(&lifetime, &NOTHING, GENERATION);
}

pub fn reply_entry(reply: ReplyEntry, entry: Result<Entry>) {
    match entry {
        Ok(entry) => {
            let attr = entry_attr(&entry);
            reply.entry_with_ttls(&entry.attributes.lifetime, &entry.lifetime, &attr, GENERATION);
        }
        Err(error) => reply.error(errno(error)),
    }
}

pub fn reply_attr(reply: ReplyAttr, attributes: Result<Attributes>) {
    match attributes {
        Ok(Attributes { stat, lifetime }) => reply.attr(&lifetime, &attr(stat.number, &stat)),
        Err(error) => reply.error(errno(error)),
    }
}

pub fn reply_empty(reply: ReplyEmpty, result: Result<()>) {
    match result {
        Ok(()) => reply.ok(),
        Err(error) => reply.error(errno(error)),
    }
}

/// A `size` of 0 asks only for the length.
pub fn reply_xattr(reply: ReplyXattr, size: u32, bytes: Result<Vec<u8>>) {
    match bytes {
        Ok(bytes) if size == 0 => reply.size(bytes.len() as u32),
        Ok(bytes) if bytes.len() > size as usize => reply.error(fuser::Errno::ERANGE),
        Ok(bytes) => reply.data(&bytes),
        Err(error) => reply.error(errno(error)),
    }
}
