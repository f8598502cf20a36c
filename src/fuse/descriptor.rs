//! A FUSE device that something privileged has mounted, and passed down as `/dev/fd/N`.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, fstat, makedev};

use super::mountpoint::NAME;
use crate::sys::mounts::{Mount, MountTable};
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
        // An older kernel does not say, and any view might be this one.
        let connection = facts.lines().find_map(|line| line.strip_prefix("fuse_connection:"));
        let device = connection.map(|minor| format!("0:{}", minor.trim()));
        let kind = format!("fuse.{NAME}");
        let mut mounts: Vec<Mount> = MountTable::open()?.read()?;
        mounts.retain(|it| device.as_ref().map_or(it.kind == kind, |d| it.device == d.as_bytes()));
        // Resolving a workspace that lies in the mount would already wait.
        let overlaps = |Mount { point, .. }: &Mount| {
            workspace.starts_with(point)
                || workspace.canonicalize().is_ok_and(|real| point.starts_with(real))
        };
        if mounts.iter().any(overlaps) {
            return Err(io::Error::other("its mount and the workspace must lie apart"));
        }
        Ok(device.and(mounts.into_iter().next()).map(|mount| mount.point))
    }
}
