//! Finding out, without writing, whether a directory ignores the case of names.
//!
//! The start asks home and the workspace. A view asks each further directory as it meets it.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::{fstatfs, ioctl_getflags};

use super::host::Host;
use super::{Axis, Kind, Policy, Rule};
use crate::sys::mounts::{Mount, MountTable};

/// Where other spellings reach the same file, so that denies and asks must match them too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Folding {
    pub workspace: bool,
    /// Or anywhere else outside the workspace.
    pub home: bool,
}

impl Folding {
    pub(super) fn anywhere(self) -> bool {
        self.workspace || self.home
    }
}

/// What a session and its children have found so far. It only grows.
pub(super) struct Findings {
    workspace: AtomicBool,
    home: AtomicBool,
}

impl Findings {
    pub fn new(Folding { workspace, home }: Folding) -> Arc<Self> {
        Arc::new(Self { workspace: workspace.into(), home: home.into() })
    }

    pub fn get(&self) -> Folding {
        let [workspace, home] = [&self.workspace, &self.home].map(|it| it.load(Ordering::Acquire));
        Folding { workspace, home }
    }
}

impl Policy {
    /// Asks a directory whether it folds: the whole filesystem if it `is_mount_root`, and
    /// otherwise only its own flag.
    pub fn probe_folding(
        &self,
        path: &Path,
        is_mount_root: bool,
        open: impl FnOnce() -> Option<OwnedFd>,
    ) {
        let context = self.context();
        let Findings { workspace, home } = &*context.folding;
        let found = if path.starts_with(self.workspace()) { workspace } else { home };
        let folds = || match is_mount_root {
            true => folds_case(&context.host, path),
            false => open().is_some_and(|directory| has_flag(&directory)),
        };
        if !found.load(Ordering::Acquire) && folds() {
            found.store(true, Ordering::Release);
        }
    }

    /// Whether a directory was found to fold after this was resolved. It must then judge no more.
    pub fn misses_folding(&self) -> bool {
        let refuses_all = self.veto.as_ref().is_some_and(|veto| veto.axis == Axis::Read);
        !refuses_all
            && (self.resolved.table.folding != self.context().folding.get()
                || self.parent.as_ref().is_some_and(|parent| parent.misses_folding()))
    }

    /// The same rules, for all the folding that has been found.
    pub fn refolded(&self) -> Self {
        let parent = self.parent.as_ref().map(|parent| Arc::new(parent.refolded()));
        match Self::resolve(self.context().clone(), self.layers().into()) {
            Ok(again) => Self { veto: self.veto.clone(), parent, ..again },
            Err(error) => {
                let source = format!("a directory ignores case, and then: {error}");
                self.refusing(Rule { pattern: "/".into(), source, group: None })
            }
        }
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
    has_flag(&fd)
        || ALWAYS_FOLD.contains(&filesystem)
        || !FOLD_BY_FLAG.contains(&filesystem)
            && answers_to_unlisted_spelling(host, directory)
                .unwrap_or(MAY_FOLD.contains(&filesystem))
}

fn has_flag(directory: &OwnedFd) -> bool {
    ioctl_getflags(directory).is_ok_and(|flags| flags.bits() & CASEFOLD_FLAG != 0)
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
