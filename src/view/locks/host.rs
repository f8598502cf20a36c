//! The descriptor through which the host sees a file's record locks.

use std::fs::File;
use std::sync::Arc;

use nix::fcntl::{FcntlArg, fcntl};
use rustix::fs::OFlags;
use rustix::io::{Errno, Result};

use super::{Conflict, Span, Strength};
use crate::view::disk::reopen;
use crate::view::handles::Handle;

pub struct Descriptor {
    pub file: Arc<File>,
    access: OFlags,
}

impl Descriptor {
    pub fn of(handle: &Handle) -> Descriptor {
        Descriptor { file: handle.file(), access: handle.access }
    }

    /// One that can hold an exclusive lock, and a shared one too if the file's mode allows.
    pub fn for_writing(handle: &Handle) -> Option<Descriptor> {
        let own = Descriptor::of(handle);
        match handle.access {
            OFlags::RDWR => Some(own),
            _ => own.reopened(OFlags::RDWR).ok().or(own.is_writable().then_some(own)),
        }
    }

    /// Another open file, whose locks conflict with this one's.
    pub fn reopened(&self, access: OFlags) -> Result<Descriptor> {
        Ok(Descriptor { file: Arc::new(reopen(&self.file, access)?.into()), access })
    }

    pub fn is_writable(&self) -> bool {
        self.access != OFlags::RDONLY
    }

    pub fn set(&self, span: Span, strength: Option<Strength>) -> Result<()> {
        self.control(FcntlArg::F_OFD_SETLK(&self.record(span, strength)))
    }

    pub fn set_when_free(&self, span: Span, strength: Strength) -> Result<()> {
        self.control(FcntlArg::F_OFD_SETLKW(&self.record(span, Some(strength))))
    }

    pub fn conflict(&self, span: Span, strength: Strength) -> Result<Option<Conflict>> {
        let mut found = record(span, Some(strength));
        self.control(FcntlArg::F_OFD_GETLK(&mut found))?;
        let strength = match found.l_type.into() {
            libc::F_RDLCK => Strength::Shared,
            libc::F_WRLCK => Strength::Exclusive,
            _ => return Ok(None),
        };
        let (start, length) = (found.l_start as u64, found.l_len as u64);
        let end = if length == 0 { Span::ALL.end } else { start + length - 1 };
        let pid = found.l_pid.try_into().unwrap_or(0);
        Ok(Some(Conflict { span: Span { start, end }, strength, pid }))
    }

    /// A descriptor that cannot read can hold only the stronger lock.
    fn record(&self, span: Span, strength: Option<Strength>) -> libc::flock {
        match self.access {
            OFlags::WRONLY => record(span, strength.and(Some(Strength::Exclusive))),
            _ => record(span, strength),
        }
    }

    fn control(&self, command: FcntlArg) -> Result<()> {
        fcntl(&*self.file, command).map(drop).map_err(|errno| Errno::from_raw_os_error(errno as _))
    }
}

fn record(span: Span, strength: Option<Strength>) -> libc::flock {
    let kind = match strength {
        Some(Strength::Shared) => libc::F_RDLCK,
        Some(Strength::Exclusive) => libc::F_WRLCK,
        None => libc::F_UNLCK,
    };
    let length = if span.end == Span::ALL.end { 0 } else { span.end - span.start + 1 };
    libc::flock {
        l_type: kind as _,
        l_whence: libc::SEEK_SET as _,
        l_start: span.start as _,
        l_len: length as _,
        l_pid: 0,
    }
}
