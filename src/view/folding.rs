//! Directories that ignore case and that the start did not see: a later mount, or `chattr +F`.
//!
//! A directory is probed before the kernel hears of it, and every request starts by bringing the
//! policy up to date with what was found. So no name inside is ever judged by its spelling alone.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use parking_lot::{RwLockReadGuard, RwLockWriteGuard};
use rustix::fs::{OFlags, fstatfs};
use rustix::io::Result;

use super::View;
use super::stat::{Filesystem, Stat};
use crate::policy::Policy;

/// Opening its root would mount what it stands in for.
const AUTOFS: u32 = 0x0187;

impl View {
    pub(super) fn shared_policy(&self) -> RwLockReadGuard<'_, Arc<Policy>> {
        let policy = self.policy.read();
        if !policy.misses_folding() {
            return policy;
        }
        drop(policy);
        RwLockWriteGuard::downgrade(self.exclusive_policy())
    }

    pub(super) fn exclusive_policy(&self) -> RwLockWriteGuard<'_, Arc<Policy>> {
        let mut policy = self.policy.write();
        while policy.misses_folding() {
            *policy = Arc::new(policy.refolded());
        }
        policy
    }
}

/// Probing a filesystem takes a listing, so that is done only for a mount that `is_new`.
pub fn probe(
    policy: &Policy,
    path: &Path,
    stat: &Stat,
    is_new: impl FnOnce() -> bool,
    open: impl Fn(OFlags) -> Result<OwnedFd>,
) {
    if !stat.is_directory() || stat.filesystem == Filesystem::Sealed {
        return;
    }
    let is_real =
        || open(OFlags::PATH).and_then(fstatfs).is_ok_and(|it| it.f_type as u32 != AUTOFS);
    let whole = stat.is_mount_root && is_new() && is_real();
    if whole || stat.filesystem == Filesystem::Local {
        policy.probe_folding(path, whole, || open(OFlags::RDONLY | OFlags::DIRECTORY).ok());
    }
}
