//! One method for each FUSE request, each of which only translates.

use std::ffi::OsStr;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;

use fuser::{
    AccessFlags, CopyFileRangeFlags, FallocateFlags, FileHandle, FileType, Filesystem, INodeNo,
    InitFlags, IoctlFlags, KernelConfig, LockOwner, LockType, Mode, OpenFlags, Owner, RenameFlags,
    ReplyAttr, ReplyCopyFileRange, ReplyCreate, ReplyData, ReplyDirectoryPlus, ReplyEmpty,
    ReplyEntry, ReplyIoctl, ReplyLock, ReplyLseek, ReplyOpen, ReplyStatfs, ReplyWrite, ReplyXattr,
    Request, SecurityContext, SetAttr, Whence, WriteFlags, XattrFlags,
};
use rustix::fs::{self, OFlags, SeekFrom};
use rustix::io::Result;

use super::convert::{self, GENERATION, errno, reply_attr, reply_empty, reply_entry, reply_xattr};
use super::locks;
use super::pace::Pace;
use super::waiting::Waiting;
use crate::view::{
    At, Backing, Call, Callers, Entry, HandleId, Listed, Lock, Lookup, NodeId, Op, Opened, Opening,
    Shape, Span, View,
};

const LARGEST_WRITE: u32 = 1 << 20;
/// The size that the kernel's readahead grows to.
const STREAMING_READ: u32 = 128 << 10;
/// Closes are sent in the background, and queue behind reads past this many.
const BACKGROUND_REQUESTS: u16 = 64;

#[derive(Clone)]
pub struct Adapter {
    view: Arc<View>,
    offered: InitFlags,
    pub pace: Arc<Pace>,
    waiting: Waiting,
}

impl Adapter {
    pub fn new(view: Arc<View>) -> Adapter {
        Adapter {
            view,
            offered: InitFlags::empty(),
            pace: Arc::new(Pace::new()),
            waiting: Waiting::default(),
        }
    }

    fn call<T>(&self, request: &Request, op: Op, act: impl FnOnce(&Call) -> T) -> T {
        self.view.call(convert::caller(request), op, act)
    }

    fn make(
        &self,
        request: &Request,
        op: Op,
        at: (INodeNo, &OsStr),
        shape: Shape,
        reply: ReplyEntry,
    ) {
        reply_entry(reply, self.call(request, op, |call| call.make(node(at.0), at.1, shape)));
    }

    fn finish_open(
        &self,
        opening: Opening,
        lend: impl FnOnce(BorrowedFd) -> Option<Backing>,
    ) -> Opened {
        // Older kernels can neither map such a file nor keep its pages in step with its writes.
        let has_direct = self.offered.contains(InitFlags::FUSE_DIRECT_IO_ALLOW_MMAP);
        self.view.finish_open(opening, has_direct, lend)
    }

    fn reply_opened(&self, reply: ReplyOpen, opening: Result<Opening>) {
        let lend = |file: BorrowedFd| Some(Arc::new(reply.open_backing(file).ok()?) as Backing);
        match opening.map(|opening| self.finish_open(opening, lend)) {
            Ok(opened) => self.view.after_open(opened, |opened| {
                let (handle, flags) = (FileHandle(opened.handle.0), convert::opened_flags(&opened));
                match convert::backing(&opened) {
                    Some(backing) => reply.opened_passthrough(handle, flags, backing),
                    None => reply.opened(handle, flags),
                }
            }),
            Err(error) => reply.error(errno(error)),
        }
    }

    fn reply_created(&self, reply: ReplyCreate, created: Result<(Entry, Opening)>) {
        match created {
            Ok((entry, opening)) => {
                let (opened, attr) =
                    (self.finish_open(opening, |_| None), convert::entry_attr(&entry));
                let (handle, flags) = (FileHandle(opened.handle.0), convert::opened_flags(&opened));
                let lifetime = &entry.attributes.lifetime;
                reply.created_with_ttls(
                    lifetime,
                    &entry.lifetime,
                    &attr,
                    GENERATION,
                    handle,
                    flags,
                );
            }
            Err(error) => reply.error(errno(error)),
        }
    }
}

fn node(ino: INodeNo) -> NodeId {
    NodeId(ino.0)
}

fn handle(fh: FileHandle) -> HandleId {
    HandleId(fh.0)
}

fn at(ino: INodeNo, fh: FileHandle, offset: u64) -> At {
    At { node: node(ino), handle: handle(fh), offset }
}

impl Filesystem for Adapter {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        self.offered = config.capabilities();
        let mut wanted = InitFlags::FUSE_DO_READDIRPLUS
            | InitFlags::FUSE_PARALLEL_DIROPS
            | InitFlags::FUSE_CACHE_SYMLINKS
            | InitFlags::FUSE_ATOMIC_O_TRUNC
            | InitFlags::FUSE_POSIX_LOCKS
            | InitFlags::FUSE_FLOCK_LOCKS
            | InitFlags::FUSE_DONT_MASK
            | InitFlags::FUSE_HANDLE_KILLPRIV_V2
            | InitFlags::FUSE_DIRECT_IO_ALLOW_MMAP
            | InitFlags::FUSE_NO_EXPORT_SUPPORT;
        if self.view.callers() == Callers::Anyone {
            // This makes the kernel check modes, whether or not the mounter asked it to.
            let unchecked = |_| io::Error::other("this kernel cannot check other users' rights");
            config.add_capabilities(InitFlags::FUSE_POSIX_ACL).map_err(unchecked)?;
        }
        if self.view.is_fixed() && config.set_max_stack_depth(1).is_ok() {
            wanted |= InitFlags::FUSE_PASSTHROUGH;
        }
        let refused = |flags| io::Error::other(format!("the kernel refused {flags:?}"));
        config.add_capabilities(wanted & self.offered).map_err(refused)?;
        let _ = config.set_max_write(LARGEST_WRITE);
        let _ = config.set_max_background(BACKGROUND_REQUESTS);
        Ok(())
    }

    fn interrupt(
        &self,
        _: &Request,
        id: fuser::RequestId,
    ) -> std::result::Result<(), fuser::Errno> {
        self.waiting.interrupt(id)
    }

    fn lookup(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let _turn = self.pace.turn(request.pid());
        // Replies that the kernel caches are sent within the call, ahead of any policy change.
        self.call(request, Op::Lookup, |call| match call.lookup(node(parent), name) {
            Ok(Lookup::Found(entry)) => reply_entry(reply, Ok(entry)),
            Ok(Lookup::Absent(lifetime)) => convert::reply_absent(reply, lifetime),
            Err(error) => reply.error(errno(error)),
        });
    }

    fn forget(&self, request: &Request, ino: INodeNo, lookups: u64) {
        let _turn = self.pace.turn(request.pid());
        self.view.forget(node(ino), lookups);
    }

    fn batch_forget(&self, request: &Request, nodes: &[fuser::Forget]) {
        let _turn = self.pace.turn(request.pid());
        nodes
            .iter()
            .for_each(|forgotten| self.view.forget(node(forgotten.ino()), forgotten.nlookup()));
    }

    fn getattr(&self, request: &Request, ino: INodeNo, fh: Option<FileHandle>, reply: ReplyAttr) {
        let _turn = self.pace.turn(request.pid());
        self.call(request, Op::Stat, |call| match call.stat(node(ino), fh.map(handle)) {
            Ok(found) => {
                call.after_stat(&self.view, node(ino), found, |it| reply_attr(reply, Ok(it)))
            }
            Err(error) => reply.error(errno(error)),
        });
    }

    fn setattr(
        &self,
        request: &Request,
        ino: INodeNo,
        changes: SetAttr,
        fh: Option<FileHandle>,
        _: bool,
        reply: ReplyAttr,
    ) {
        let _turn = self.pace.turn(request.pid());
        if super::companion::is_announcement(&changes) {
            return reply_attr(
                reply,
                self.call(request, Op::Stat, |call| call.answer_announcement(node(ino))),
            );
        }
        let changes = convert::changes(changes);
        reply_attr(
            reply,
            self.call(request, Op::Setattr, |call| {
                call.change(node(ino), fh.map(handle), &changes)
            }),
        );
    }

    fn readlink(&self, request: &Request, ino: INodeNo, reply: ReplyData) {
        let _turn = self.pace.turn(request.pid());
        match self.call(request, Op::Readlink, |call| call.read_link(node(ino))) {
            Ok(target) => reply.data(&target),
            Err(error) => reply.error(errno(error)),
        }
    }

    fn mknod(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        kind: FileType,
        mode: Mode,
        umask: Mode,
        _: u32,
        _: Owner,
        _: &[SecurityContext],
        reply: ReplyEntry,
    ) {
        let _turn = self.pace.turn(request.pid());
        let shape = Shape::Node(convert::format(kind), convert::permissions(mode, umask));
        self.make(request, Op::Create, (parent, name), shape, reply);
    }

    fn mkdir(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: Mode,
        umask: Mode,
        _: Owner,
        _: &[SecurityContext],
        reply: ReplyEntry,
    ) {
        let _turn = self.pace.turn(request.pid());
        let shape = Shape::Directory(convert::permissions(mode, umask));
        self.make(request, Op::Mkdir, (parent, name), shape, reply);
    }

    fn symlink(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        target: &Path,
        _: Owner,
        _: &[SecurityContext],
        reply: ReplyEntry,
    ) {
        let _turn = self.pace.turn(request.pid());
        self.make(request, Op::Symlink, (parent, name), Shape::Symlink(target), reply);
    }

    fn unlink(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let _turn = self.pace.turn(request.pid());
        reply_empty(
            reply,
            self.call(request, Op::Unlink, |call| call.remove(node(parent), name, false)),
        );
    }

    fn rmdir(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let _turn = self.pace.turn(request.pid());
        reply_empty(
            reply,
            self.call(request, Op::Rmdir, |call| call.remove(node(parent), name, true)),
        );
    }

    fn rename(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        new_parent: INodeNo,
        new_name: &OsStr,
        flags: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        let _turn = self.pace.turn(request.pid());
        let (from, to) = ((node(parent), name), (node(new_parent), new_name));
        let flags = fs::RenameFlags::from_bits_retain(flags.bits());
        reply_empty(reply, self.call(request, Op::Rename, |call| call.rename(from, to, flags)));
    }

    fn link(
        &self,
        request: &Request,
        ino: INodeNo,
        parent: INodeNo,
        name: &OsStr,
        reply: ReplyEntry,
    ) {
        let _turn = self.pace.turn(request.pid());
        reply_entry(
            reply,
            self.call(request, Op::Link, |call| call.link(node(ino), node(parent), name)),
        );
    }

    fn open(&self, request: &Request, ino: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        let _turn = self.pace.turn(request.pid());
        let flags = convert::open_flags(flags);
        match self.call(request, Op::Open, |call| call.open(node(ino), flags)) {
            Err(rustix::io::Errno::ACCESS) => {
                let adapter = self.clone();
                let reply = move |opening| adapter.reply_opened(reply, opening);
                super::asking::ask(&self.view, &self.waiting, request, (node(ino), flags), reply);
            }
            opening => self.reply_opened(reply, opening),
        }
    }

    fn create(
        &self,
        request: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: Mode,
        umask: Mode,
        flags: OpenFlags,
        _: bool,
        _: Owner,
        _: &[SecurityContext],
        reply: ReplyCreate,
    ) {
        let _turn = self.pace.turn(request.pid());
        let (permissions, flags) = (convert::permissions(mode, umask), convert::open_flags(flags));
        let created = self
            .call(request, Op::Create, |call| call.create(node(parent), name, permissions, flags));
        self.reply_created(reply, created);
    }

    fn tmpfile(
        &self,
        request: &Request,
        parent: INodeNo,
        mode: Mode,
        umask: Mode,
        flags: OpenFlags,
        _: bool,
        _: Owner,
        _: &[SecurityContext],
        reply: ReplyCreate,
    ) {
        let _turn = self.pace.turn(request.pid());
        let (permissions, flags) = (convert::permissions(mode, umask), convert::open_flags(flags));
        let created = self.call(request, Op::Create, |call| {
            call.create_unnamed(node(parent), permissions, flags)
        });
        self.reply_created(reply, created);
    }

    fn read(
        &self,
        request: &Request,
        ino: INodeNo,
        fh: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let turn = self.pace.turn(request.pid());
        if size >= STREAMING_READ {
            turn.streams();
        }
        self.call(request, Op::Read, |call| {
            call.read(at(ino, fh, offset), size as usize, |data| match data {
                Ok(data) => reply.data(data),
                Err(error) => reply.error(errno(error)),
            });
        });
    }

    fn write(
        &self,
        request: &Request,
        ino: INodeNo,
        fh: FileHandle,
        offset: u64,
        data: &[u8],
        how: WriteFlags,
        flags: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let _turn = self.pace.turn(request.pid());
        let (at, is_mapped) = (at(ino, fh, offset), how.contains(WriteFlags::FUSE_WRITE_CACHE));
        let written = self.call(request, Op::Write, |call| match is_mapped {
            true => call.write_back(at, data),
            false => call.write(at, data, convert::open_flags(flags).contains(OFlags::APPEND)),
        });
        match written {
            Ok(length) if is_mapped => reply.written(length as u32),
            Ok(length) => {
                self.view.after_write(node(ino), handle(fh), move || reply.written(length as u32))
            }
            Err(error) => reply.error(errno(error)),
        }
    }

    fn flush(
        &self,
        request: &Request,
        ino: INodeNo,
        fh: FileHandle,
        by: LockOwner,
        reply: ReplyEmpty,
    ) {
        let _turn = self.pace.turn(request.pid());
        self.view.close(node(ino), handle(fh), by.0);
        reply.ok();
    }

    fn getlk(
        &self,
        request: &Request,
        ino: INodeNo,
        fh: FileHandle,
        owner: LockOwner,
        start: u64,
        end: u64,
        kind: LockType,
        reply: ReplyLock,
    ) {
        let _turn = self.pace.turn(request.pid());
        let span = Some(Span { start, end });
        locks::test(&self.view, Lock { span, ..locks::whole(ino, fh, owner, kind, 0) }, reply);
    }

    fn setlk(
        &self,
        request: &Request,
        ino: INodeNo,
        fh: FileHandle,
        owner: LockOwner,
        start: u64,
        end: u64,
        kind: LockType,
        pid: u32,
        waits: bool,
        reply: ReplyEmpty,
    ) {
        let _turn = self.pace.turn(request.pid());
        let span = Some(Span { start, end });
        let lock = Lock { span, ..locks::whole(ino, fh, owner, kind, pid) };
        locks::set(&self.view, request, lock, waits.then_some(&self.waiting), reply);
    }

    fn flock(
        &self,
        request: &Request,
        ino: INodeNo,
        fh: FileHandle,
        owner: LockOwner,
        kind: LockType,
        pid: u32,
        waits: bool,
        reply: ReplyEmpty,
    ) {
        let _turn = self.pace.turn(request.pid());
        let lock = locks::whole(ino, fh, owner, kind, pid);
        locks::set(&self.view, request, lock, waits.then_some(&self.waiting), reply);
    }

    fn release(
        &self,
        request: &Request,
        ino: INodeNo,
        fh: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        let _turn = self.pace.turn(request.pid());
        self.view.release(node(ino), handle(fh));
        reply.ok();
    }

    fn fsync(
        &self,
        request: &Request,
        ino: INodeNo,
        fh: FileHandle,
        only_data: bool,
        reply: ReplyEmpty,
    ) {
        let _turn = self.pace.turn(request.pid());
        reply_empty(
            reply,
            self.view.sync(convert::caller(request), node(ino), Some(handle(fh)), only_data),
        );
    }

    /// Listings need no handle. Saying so also makes the kernel cache them.
    fn opendir(&self, request: &Request, _: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        let _turn = self.pace.turn(request.pid());
        reply.error(fuser::Errno::ENOSYS);
    }

    fn readdirplus(
        &self,
        request: &Request,
        ino: INodeNo,
        _: FileHandle,
        offset: u64,
        mut reply: ReplyDirectoryPlus,
    ) {
        let _turn = self.pace.turn(request.pid());
        if self.view.is_listed(offset) {
            return reply.ok();
        }
        self.call(request, Op::List, |call| {
            let room = reply.remaining_capacity();
            let listed =
                call.list(node(ino), offset, room, convert::listed_size, |offset, name, listed| {
                    let _full = match listed {
                        Listed::Entry(entry) => {
                            let (attr, lifetime) =
                                (convert::entry_attr(&entry), &entry.attributes.lifetime);
                            reply.add_with_ttls(
                                offset,
                                name,
                                lifetime,
                                &entry.lifetime,
                                &attr,
                                GENERATION,
                            )
                        }
                        Listed::Name { number, format } => reply.add_without_attr(
                            INodeNo(number),
                            offset,
                            convert::kind(format),
                            name,
                        ),
                    };
                });
            match listed {
                Ok(()) => reply.ok(),
                Err(error) => reply.error(errno(error)),
            }
        });
    }

    fn fsyncdir(
        &self,
        request: &Request,
        ino: INodeNo,
        _: FileHandle,
        only_data: bool,
        reply: ReplyEmpty,
    ) {
        let _turn = self.pace.turn(request.pid());
        reply_empty(reply, self.view.sync(convert::caller(request), node(ino), None, only_data));
    }

    fn statfs(&self, request: &Request, ino: INodeNo, reply: ReplyStatfs) {
        let _turn = self.pace.turn(request.pid());
        match self.call(request, Op::Stat, |call| call.usage(node(ino))) {
            Ok(usage) => {
                let [block, name, fragment] =
                    [usage.f_bsize, usage.f_namemax, usage.f_frsize].map(|n| n as u32);
                reply.statfs(
                    usage.f_blocks,
                    usage.f_bfree,
                    usage.f_bavail,
                    usage.f_files,
                    usage.f_ffree,
                    block,
                    name,
                    fragment,
                );
            }
            Err(error) => reply.error(errno(error)),
        }
    }

    fn setxattr(
        &self,
        request: &Request,
        ino: INodeNo,
        name: &OsStr,
        value: &[u8],
        flags: XattrFlags,
        _: u32,
        _: bool,
        reply: ReplyEmpty,
    ) {
        let _turn = self.pace.turn(request.pid());
        let flags = fs::XattrFlags::from_bits_retain(flags.bits() as u32);
        reply_empty(
            reply,
            self.call(request, Op::Setxattr, |call| call.set_xattr(node(ino), name, value, flags)),
        );
    }

    fn getxattr(
        &self,
        request: &Request,
        ino: INodeNo,
        name: &OsStr,
        size: u32,
        reply: ReplyXattr,
    ) {
        let _turn = self.pace.turn(request.pid());
        reply_xattr(
            reply,
            size,
            self.call(request, Op::Getxattr, |call| call.get_xattr(node(ino), name)),
        );
    }

    fn listxattr(&self, request: &Request, ino: INodeNo, size: u32, reply: ReplyXattr) {
        let _turn = self.pace.turn(request.pid());
        reply_xattr(
            reply,
            size,
            self.call(request, Op::Getxattr, |call| call.list_xattrs(node(ino))),
        );
    }

    fn removexattr(&self, request: &Request, ino: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let _turn = self.pace.turn(request.pid());
        reply_empty(
            reply,
            self.call(request, Op::Setxattr, |call| call.remove_xattr(node(ino), name)),
        );
    }

    fn access(&self, request: &Request, ino: INodeNo, mask: AccessFlags, reply: ReplyEmpty) {
        let _turn = self.pace.turn(request.pid());
        let wanted = fs::Access::from_bits_truncate(mask.bits() as _);
        reply_empty(reply, self.call(request, Op::Access, |call| call.access(node(ino), wanted)));
    }

    /// None is passed on: several change a file through a descriptor that is open only to read.
    fn ioctl(
        &self,
        request: &Request,
        _: INodeNo,
        _: FileHandle,
        _: IoctlFlags,
        _: u32,
        _: &[u8],
        _: u32,
        reply: ReplyIoctl,
    ) {
        let _turn = self.pace.turn(request.pid());
        reply.error(fuser::Errno::ENOTTY);
    }

    fn fallocate(
        &self,
        request: &Request,
        ino: INodeNo,
        fh: FileHandle,
        offset: u64,
        length: u64,
        mode: FallocateFlags,
        reply: ReplyEmpty,
    ) {
        let _turn = self.pace.turn(request.pid());
        let mode = fs::FallocateFlags::from_bits_retain(mode.bits() as u32);
        reply_empty(
            reply,
            self.call(request, Op::Write, |call| call.allocate(at(ino, fh, offset), length, mode)),
        );
    }

    fn lseek(
        &self,
        request: &Request,
        ino: INodeNo,
        fh: FileHandle,
        offset: u64,
        whence: Whence,
        reply: ReplyLseek,
    ) {
        let _turn = self.pace.turn(request.pid());
        let to = match whence {
            Whence::Data => SeekFrom::Data(offset),
            Whence::Hole => SeekFrom::Hole(offset),
        };
        match self.call(request, Op::Read, |call| call.seek(at(ino, fh, offset), to)) {
            Ok(offset) => reply.offset(offset),
            Err(error) => reply.error(errno(error)),
        }
    }

    fn copy_file_range(
        &self,
        request: &Request,
        ino: INodeNo,
        fh: FileHandle,
        offset: u64,
        to_ino: INodeNo,
        to_fh: FileHandle,
        to_offset: u64,
        length: u64,
        _: CopyFileRangeFlags,
        reply: ReplyCopyFileRange,
    ) {
        let _turn = self.pace.turn(request.pid());
        let (from, to) = (at(ino, fh, offset), at(to_ino, to_fh, to_offset));
        match self.call(request, Op::Write, |call| call.copy(from, to, length)) {
            Ok(length) => reply.copied(length as u64),
            Err(error) => reply.error(errno(error)),
        }
    }
}
