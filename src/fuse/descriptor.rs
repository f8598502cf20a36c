//! A FUSE device that something privileged has mounted, and passed down as `/dev/fd/N`.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, fstat, makedev};

use super::mountpoint::NAME;
use crate::sys::process::take_inherited;

const FUSE_DEVICE: (u32, u32) = (10, 229);

pub struct Descriptor(OwnedFd);

impl Descriptor {
    /// `None` unless `path` is `/dev/fd/N`.
    pub fn named(path: &Path) -> Option<io::Result<Descriptor>> {
        let number = path.strip_prefix("/dev/fd").ok()?.to_str()?.parse().ok()?;
        Some(take_inherited(number).and_then(Descriptor::check))
    }

    fn check(device: OwnedFd) -> io::Result<Descriptor> {
        let status = fstat(&device)?;
        let is_device = FileType::from_raw_mode(status.st_mode) == FileType::CharacterDevice;
        match is_device && status.st_rdev == makedev(FUSE_DEVICE.0, FUSE_DEVICE.1) {
            true => Ok(Descriptor(device)),
            false => Err(io::Error::other("the descriptor is not /dev/fuse")),
        }
    }

    pub fn number(&self) -> RawFd {
        self.0.as_raw_fd()
    }

    pub fn into_device(self) -> OwnedFd {
        self.0
    }

    /// Where it is mounted, if that shows in this namespace. Fails if the daemon would meet its own
    /// mount in `workspace`, since it would then wait for itself.
    pub fn mountpoint(&self, workspace: &Path) -> io::Result<Option<PathBuf>> {
        let workspace = std::path::absolute(workspace)?;
        let facts = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", self.number()))?;
        // Before Linux 6.16 the kernel does not say, and any view might be this one.
        let connection = facts.lines().find_map(|line| line.strip_prefix("fuse_connection:"));
        let device = connection.map(|minor| format!("0:{}", minor.trim()));
        let kind = format!("fuse.{NAME}");
        let mut found = None;
        for line in std::fs::read("/proc/self/mountinfo")?.split(|&byte| byte == b'\n') {
            let fields: Vec<_> = line.split(|&byte| byte == b' ').collect();
            let &[_, _, number, _, at, .., fs_type, _, _] = fields.as_slice() else { continue };
            if device.as_ref().map_or(fs_type == kind.as_bytes(), |ours| number == ours.as_bytes())
            {
                let at = unescape(at);
                let inside = || workspace.canonicalize().is_ok_and(|real| at.starts_with(real));
                if workspace.starts_with(&at) || inside() {
                    return Err(io::Error::other("its mount and the workspace must lie apart"));
                }
                found = found.or(device.is_some().then_some(at));
            }
        }
        Ok(found)
    }
}

/// The kernel writes a blank, a newline or a backslash as `\` and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|&byte| byte == b'\\');
    let mut path = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
        path.push(digits.iter().fold(0, |byte: u8, digit| byte << 3 | digit & 7));
        path.extend(rest);
    }
    OsStr::from_bytes(&path).into()
}
