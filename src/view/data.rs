//! Reading and writing open files. Each request is judged, so a policy change reaches handles.

use std::fs::File;
use std::io::IoSlice;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use rustix::fs::{self, FallocateFlags, OFlags, SeekFrom};
use rustix::io::{Errno, ReadWriteFlags, Result};

use super::handles::HandleId;
use super::nodes::NodeId;
use super::size::KnownSize;
use super::vouching::Edit;
use super::{Call, Caller, Op, Route, View};
use crate::policy::Read;
use crate::sys::thread::keep_set_id;

/// The most that one request copies, so that it does not hold up a rename or a policy change.
const COPY_LIMIT: u64 = 64 << 20;

/// A position in an open file.
#[derive(Clone, Copy)]
pub struct At {
    pub node: NodeId,
    pub handle: HandleId,
    pub offset: u64,
}

impl Call<'_> {
    pub fn read<T>(&self, at: At, size: usize, take: impl FnOnce(Result<&[u8]>) -> T) -> T {
        self.view.buffers.lend(size, |buffer| {
            let length = self.reading(at, |file| {
                // The kernel takes a short answer for the end of the file.
                let mut filled = 0;
                while filled < size {
                    match rustix::io::pread(file, &mut buffer[filled..], at.offset + filled as u64)?
                    {
                        0 => break,
                        length => filled += length,
                    }
                }
                Ok(filled)
            });
            if let Ok(length) = length {
                self.view.was_read(at, length, length < size);
            }
            take(length.map(|length| &buffer[..length]))
        })
    }

    pub fn seek(&self, at: At, to: SeekFrom) -> Result<u64> {
        self.reading(at, |file| fs::seek(file, to))
    }

    /// An append goes to the real end of the file, which the kernel may not know.
    pub fn write(&self, at: At, data: &[u8], append: bool) -> Result<usize> {
        let flags = if append { ReadWriteFlags::APPEND } else { ReadWriteFlags::empty() };
        let edit = if append { Edit::Append(data) } else { Edit::Write(at.offset, data) };
        self.view.handles.get(at.node, at.handle)?.while_writing(|| {
            self.writing(at, edit, |file| {
                rustix::io::pwritev2(file, &[IoSlice::new(data)], at.offset, flags)
            })
            .inspect(|&length| self.view.extended(at.node, at.offset + length as u64))
        })
    }

    pub fn allocate(&self, at: At, length: u64, mode: FallocateFlags) -> Result<()> {
        self.writing(at, Edit::Opaque, |file| fs::fallocate(file, mode, at.offset, length))?;
        if !mode.contains(FallocateFlags::KEEP_SIZE) {
            self.view.extended(at.node, at.offset.saturating_add(length));
        }
        Ok(())
    }

    pub fn copy(&self, mut from: At, mut to: At, length: u64) -> Result<usize> {
        let source = self.file_of(from.node, from.handle)?;
        let subject = self.subject(from.node, Some(source.as_fd()))?;
        self.may_read(subject.path(), &subject.verdict, Read::Allow)?;
        self.writing(to, Edit::Opaque, |target| {
            let length = length.min(COPY_LIMIT) as usize;
            fs::copy_file_range(
                &source,
                Some(&mut from.offset),
                target,
                Some(&mut to.offset),
                length,
            )
        })
        .inspect(|_| self.view.extended(to.node, to.offset))
    }

    /// Judges after reading, so that content which decides the verdict is no older than what was read.
    fn reading<T>(&self, at: At, read: impl FnOnce(&File) -> Result<T>) -> Result<T> {
        let file = self.file_of(at.node, at.handle)?;
        let result = read(&file);
        let subject = self.subject(at.node, Some(file.as_fd()))?;
        self.may_read(subject.path(), &subject.verdict, Read::Allow).and(result)
    }

    fn writing<T>(&self, at: At, edit: Edit, write: impl FnOnce(&File) -> Result<T>) -> Result<T> {
        let file = self.file_of(at.node, at.handle)?;
        let subject = self.subject(at.node, Some(file.as_fd()))?;
        self.may_write(subject.path(), &subject.verdict)?;
        keep_set_id(false)?;
        let result = self.edit(&subject, file.as_fd(), edit, || write(&file));
        self.view.tell_twin(at.node);
        self.changed(subject.path());
        result
    }
}

impl View {
    /// Calls `done` once every reader of the node can see a write made through `handle`.
    pub fn after_write(
        &self,
        node: NodeId,
        handle: HandleId,
        done: impl FnOnce() + Send + 'static,
    ) {
        let went_around = self
            .handles
            .find(node, |other| other.id == handle && matches!(other.route, Route::Direct))
            .is_some();
        if went_around && self.handles.reader(node).is_some() {
            self.coherence.refresh_then(node, done);
        } else {
            done();
        }
    }

    pub(super) fn truncate(&self, node: NodeId, file: BorrowedFd, size: u64) -> Result<()> {
        let turn = self.handles.turn(node);
        keep_set_id(false)?;
        fs::ftruncate(file, size)?;
        self.note_size(node, |known| *known = KnownSize::exactly(size));
        self.handles.move_content_end(node, |_| size);
        drop(turn);
        self.raising.limit(node, size);
        self.tell_twin(node);
        Ok(())
    }

    /// The daemon's own changes raise no event, and the kernel knows of just the one node.
    fn tell_twin(&self, node: NodeId) {
        let Some(twin) = self.nodes.lock().twin(node) else { return };
        self.coherence.kernel().inspect(|kernel| kernel.drop_attributes(twin));
        if self.handles.any(twin).is_some() {
            self.coherence.later(|stale| stale.contents.insert(twin));
        }
    }

    /// Waits for the disk outside any call, so that it holds up nobody else.
    pub fn sync(
        &self,
        caller: Caller,
        node: NodeId,
        handle: Option<HandleId>,
        only_data: bool,
    ) -> Result<()> {
        let file = match handle {
            Some(handle) => self.handles.get(node, handle)?.file(),
            None => self.call(caller, Op::List, |call| {
                let held = call.hold(&call.visible(node)?, OFlags::RDONLY | OFlags::DIRECTORY)?;
                Ok::<_, Errno>(Arc::new(File::from(held.file)))
            })?,
        };
        if only_data { fs::fdatasync(file) } else { fs::fsync(file) }
    }
}
