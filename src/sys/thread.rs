//! Settings of the calling thread that decide the mode and owner of the files it changes.

use std::cell::Cell;

use nix::sched::{CloneFlags, unshare};
use nix::unistd::{Gid, Uid, setfsgid, setfsuid};
use rustix::fs::Mode;
use rustix::io::{Errno, Result};
use rustix::thread::{
    CapabilitiesSecureBits, CapabilitySet, capabilities, set_capabilities,
    set_capabilities_secure_bits,
};

thread_local! {
    /// `None` until this thread has a umask of its own.
    static UMASK: Cell<Option<Mode>> = const { Cell::new(None) };
    static KEEPS_SET_ID: Cell<Option<bool>> = const { Cell::new(None) };
}

/// Sets this thread's umask, which the filesystem ignores under a default ACL, as it should.
pub fn set_umask(umask: Mode) -> Result<()> {
    if UMASK.get().is_none() {
        unshare(CloneFlags::CLONE_FS).map_err(|errno| Errno::from_raw_os_error(errno as i32))?;
    }
    if UMASK.replace(Some(umask)) != Some(umask) {
        rustix::process::umask(umask);
    }
    Ok(())
}

/// While it lives, files that this thread creates belong to another user. Only root can have one.
pub struct CreatingAs(Uid, Gid);

impl CreatingAs {
    /// The thread keeps its capabilities: the kernel has checked the user's own rights already,
    /// with supplementary groups that the daemon is not told.
    pub fn user(uid: u32, gid: u32) -> Result<CreatingAs> {
        set_capabilities_secure_bits(CapabilitiesSecureBits::NO_SETUID_FIXUP)?;
        Ok(CreatingAs(setfsuid(Uid::from_raw(uid)), setfsgid(Gid::from_raw(gid))))
    }
}

impl Drop for CreatingAs {
    fn drop(&mut self) {
        setfsuid(self.0);
        setfsgid(self.1);
    }
}

/// Whether this thread, if it is root's, leaves set-id bits on the files that it changes.
/// Without the privilege the kernel clears them, as it does for any user.
pub fn keep_set_id(keep: bool) -> Result<()> {
    if KEEPS_SET_ID.get() != Some(keep) {
        let mut sets = capabilities(None)?;
        sets.effective.set(CapabilitySet::FSETID, keep);
        sets.effective &= sets.permitted;
        set_capabilities(None, sets)?;
        KEEPS_SET_ID.set(Some(keep));
    }
    Ok(())
}
