//! Keeping SQLite safe between a view and the host.
//!
//! In WAL mode, connections coordinate through a mapping of the `-shm` file, and the two sides do
//! not share mappings. So the locks that a connection holds while it lives are held exclusively
//! against the other side, which gets "database is locked".

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

use super::locks::Span;

/// Where each reader of a database holds a shared lock.
const READERS: Span = Span { start: 0x4000_0002, end: 0x4000_01FF };
/// Where each user of a `-shm` file holds one.
const USERS: Span = Span { start: 128, end: 128 };
const MAGIC: &[u8] = b"SQLite format 3\0";
/// The header's byte for the journal mode, and its value for WAL.
const WAL: (usize, u8) = (18, 2);

/// Whether a shared lock on `span` announces a connection in WAL mode.
pub fn is_wal_connection(file: &File, is_index: bool, span: Span) -> bool {
    let mut header = [0; WAL.0 + 1];
    match span {
        USERS => is_index,
        READERS => {
            file.read_exact_at(&mut header, 0).is_ok()
                && header.starts_with(MAGIC)
                && header[WAL.0] == WAL.1
        }
        _ => false,
    }
}

pub fn is_index(name: &OsStr) -> bool {
    name.as_bytes().ends_with(b"-shm")
}

/// Such a name is never cached: whoever takes the lock of a writer that has just crashed must
/// find its journal, or reads half a transaction.
pub fn is_journal(name: &OsStr) -> bool {
    name.as_bytes().ends_with(b"-journal") || name.as_bytes().ends_with(b"-wal")
}
