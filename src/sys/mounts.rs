//! The mounts of this process's namespace.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

#[derive(PartialEq, Eq, Hash)]
pub struct Mount {
    pub id: u64,
    pub point: PathBuf,
    /// The filesystem's type, such as `ext4` or `fuse.sshfs`.
    pub kind: String,
    /// `major:minor`. It also tells this from an earlier mount that had the same id.
    pub device: Vec<u8>,
}

/// Its descriptor has `POLLPRI` once after each change.
pub struct MountTable(File);

impl MountTable {
    pub fn open() -> io::Result<MountTable> {
        File::open("/proc/self/mountinfo").map(MountTable)
    }

    pub fn read<C: FromIterator<Mount>>(&self) -> io::Result<C> {
        let (mut file, mut text) = (&self.0, Vec::with_capacity(8192));
        file.rewind()?;
        file.read_to_end(&mut text)?;
        Ok(text.split(|&byte| byte == b'\n').filter_map(parse).collect())
    }
}

impl AsFd for MountTable {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn parse(line: &[u8]) -> Option<Mount> {
    let mut fields = line.split(|&byte| byte == b' ');
    Some(Mount {
        id: str::from_utf8(fields.next()?).ok()?.parse().ok()?,
        device: fields.nth(1)?.to_vec(),
        point: unescape(fields.nth(1)?)?,
        kind: String::from_utf8_lossy(fields.skip_while(|field| *field != b"-").nth(1)?).into(),
    })
}

/// Every backslash starts three octal digits.
fn unescape(field: &[u8]) -> Option<PathBuf> {
    let mut pieces = field.split(|&byte| byte == b'\\');
    let mut path = pieces.next()?.to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(3)?;
        path.push(u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok()?);
        path.extend(rest);
    }
    Some(OsString::from_vec(path).into())
}
