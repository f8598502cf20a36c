//! Finding out, without writing, whether a directory ignores the case of names.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use rustix::fs::{fstatfs, ioctl_getflags};

use super::Kind;
use super::host::Host;
use crate::sys::mounts::{Mount, MountTable};

/// Where other spellings reach the same file, so that denies and asks must match them too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Folding {
    pub workspace: bool,
    pub home: bool,
}

impl Folding {
    pub(super) fn anywhere(self) -> bool {
        self.workspace || self.home
    }
}

const CASEFOLD_FLAG: u32 = 0x4000_0000;
/// ext4, btrfs, tmpfs and f2fs, which fold only where the flag says so.
const FOLD_BY_FLAG: [u32; 4] = [0xEF53, 0x9123_683E, 0x0102_1994, 0xF2F5_2010];
/// FAT and exFAT.
const ALWAYS_FOLD: [u32; 2] = [0x4D44, 0x2011_BAB0];
/// FUSE, 9P, both SMBs and NTFS, which may fold, and are taken to where no name is there to try.
const MAY_FOLD: [u32; 5] = [0x6573_5546, 0x0102_1997, 0xFF53_4D42, 0xFE53_4D42, 0x7366_746E];

/// Whether a filesystem that is mounted below `directory` folds.
pub(super) fn folds_below(host: &Host, directory: &Path) -> bool {
    let mounts: Vec<Mount> = MountTable::open().and_then(|table| table.read()).unwrap_or_default();
    // Asking these could wait for a server, or for this very process.
    let may_ask = |kind: &str| !["fuse.axisfs", "autofs", "nfs", "nfs4"].contains(&kind);
    let mut below = mounts.iter().filter(|it| it.point.starts_with(directory) && may_ask(&it.kind));
    below.any(|mount| folds_case(host, &mount.point))
}

pub(super) fn folds_case(host: &Host, directory: &Path) -> bool {
    let Some(fd) = host.open_directory(directory) else { return false };
    let filesystem = fstatfs(&fd).map_or(0, |stat| stat.f_type as u32);
    let flagged = ioctl_getflags(&fd).is_ok_and(|flags| flags.bits() & CASEFOLD_FLAG != 0);
    flagged
        || ALWAYS_FOLD.contains(&filesystem)
        || !FOLD_BY_FLAG.contains(&filesystem)
            && answers_to_unlisted_spelling(host, directory)
                .unwrap_or(MAY_FOLD.contains(&filesystem))
}

fn answers_to_unlisted_spelling(host: &Host, directory: &Path) -> Option<bool> {
    let entries = host.list(directory);
    let swap = |&byte: &u8| if byte.is_ascii_alphabetic() { byte ^ 0x20 } else { byte };
    entries
        .iter()
        .map(|(name, _)| OsString::from_vec(name.as_bytes().iter().map(swap).collect()))
        .find(|swapped| entries.iter().all(|(name, _)| name != swapped))
        .map(|swapped| host.kind(&directory.join(swapped)) != Kind::Absent)
}
