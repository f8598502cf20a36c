//! Change events for directories, from a fanotify group that needs no privilege.

use std::ffi::OsStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use rustix::io::{Errno, Result};

const NAME_EVENTS: u64 =
    libc::FAN_CREATE | libc::FAN_DELETE | libc::FAN_MOVED_FROM | libc::FAN_MOVED_TO;
const EVENTS: u64 = NAME_EVENTS
    | libc::FAN_MODIFY
    | libc::FAN_ATTRIB
    | libc::FAN_CLOSE_WRITE
    | libc::FAN_DELETE_SELF
    | libc::FAN_ONDIR
    | libc::FAN_EVENT_ON_CHILD;

/// `struct file_handle` with room for the largest handle.
#[repr(C)]
struct HandleBuffer {
    length: u32,
    kind: i32,
    bytes: [u8; libc::MAX_HANDLE_SZ as usize],
}

/// What happened, in the directory whose file handle is `directory`.
pub enum Event<'b> {
    /// The queue overflowed, so anything may have changed.
    Lost,
    /// The directory's own attributes changed, or it was deleted.
    Directory { directory: &'b [u8], deleted: bool },
    /// An entry changed. `renamed` says that the name itself came or went.
    Entry { directory: &'b [u8], name: &'b OsStr, renamed: bool },
}

pub struct Group(OwnedFd);

impl Group {
    pub fn new() -> Result<Group> {
        let flags = libc::FAN_CLOEXEC | libc::FAN_NONBLOCK | libc::FAN_REPORT_DFID_NAME;
        // SAFETY: no pointers are passed.
        let fd = checked(unsafe { libc::fanotify_init(flags, libc::O_RDONLY as u32) })?;
        // SAFETY: the descriptor is new and has no other owner.
        Ok(Group(unsafe { OwnedFd::from_raw_fd(fd) }))
    }

    pub fn watch(&self, directory: BorrowedFd) -> Result<()> {
        self.mark(libc::FAN_MARK_ADD, directory)
    }

    pub fn unwatch(&self, directory: BorrowedFd) -> Result<()> {
        self.mark(libc::FAN_MARK_REMOVE, directory)
    }

    fn mark(&self, action: u32, directory: BorrowedFd) -> Result<()> {
        let (group, directory) = (self.0.as_raw_fd(), directory.as_raw_fd());
        // SAFETY: the path is NUL-terminated. Naming "." lets `directory` be an O_PATH descriptor.
        checked(unsafe { libc::fanotify_mark(group, action, EVENTS, directory, c".".as_ptr()) })
            .map(drop)
    }

    /// Hands over every queued event that another process caused.
    pub fn drain(&self, buffer: &mut [u8], mut each: impl FnMut(Event)) -> Result<()> {
        let own_pid = std::process::id();
        loop {
            let length = match rustix::io::read(&self.0, &mut *buffer) {
                Err(Errno::AGAIN) => return Ok(()),
                other => other?,
            };
            let mut rest = &buffer[..length];
            while !rest.is_empty() {
                let size = u32::from_ne_bytes(field(rest, 0)?).max(1) as usize;
                let record;
                (record, rest) = rest.split_at_checked(size).ok_or(Errno::PROTO)?;
                let mask = u64::from_ne_bytes(field(record, 8)?);
                if mask & libc::FAN_Q_OVERFLOW != 0 {
                    each(Event::Lost);
                } else if u32::from_ne_bytes(field(record, 20)?) != own_pid {
                    each(parse(record, mask)?);
                }
            }
            // A buffer with room to spare emptied the queue; a busy host must not hold us here.
            if length < buffer.len() / 2 {
                return Ok(());
            }
        }
    }
}

impl AsFd for Group {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Passes on the bytes by which events name `directory`.
pub fn with_handle<T>(directory: BorrowedFd, take: impl FnOnce(&[u8]) -> T) -> Result<T> {
    let mut handle = HandleBuffer { length: libc::MAX_HANDLE_SZ as u32, kind: 0, bytes: [0; _] };
    let mut mount_id = 0;
    // SAFETY: `handle` has the layout of `file_handle` and the room that its length announces.
    checked(unsafe {
        libc::name_to_handle_at(
            directory.as_raw_fd(),
            c"".as_ptr(),
            (&raw mut handle).cast(),
            &mut mount_id,
            libc::AT_EMPTY_PATH,
        )
    })?;
    handle.bytes.get(..handle.length as usize).map(take).ok_or(Errno::PROTO)
}

/// After the metadata come a 4-byte info header, an 8-byte filesystem id, a file handle and a name.
fn parse(record: &[u8], mask: u64) -> Result<Event<'_>> {
    let handle_at = usize::from(u16::from_ne_bytes(field(record, 6)?)) + 12;
    let handle_length = u32::from_ne_bytes(field(record, handle_at)?) as usize;
    let (directory, name) = record
        .get(handle_at + 8..)
        .and_then(|rest| rest.split_at_checked(handle_length))
        .ok_or(Errno::PROTO)?;
    Ok(match name.split(|&byte| byte == 0).next().unwrap_or_default() {
        b"" | b"." => Event::Directory { directory, deleted: mask & libc::FAN_DELETE_SELF != 0 },
        name => {
            let renamed = mask & NAME_EVENTS != 0;
            Event::Entry { directory, name: OsStr::from_bytes(name), renamed }
        }
    })
}

fn field<const N: usize>(record: &[u8], at: usize) -> Result<[u8; N]> {
    record.get(at..).and_then(<[u8]>::first_chunk).copied().ok_or(Errno::PROTO)
}

fn checked(result: libc::c_int) -> Result<libc::c_int> {
    if result < 0 {
        Err(Errno::from_raw_os_error(nix::errno::Errno::last_raw()))
    } else {
        Ok(result)
    }
}
