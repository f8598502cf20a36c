//! Extended attributes. Access control lists count as attributes, and the rest as content.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, OFlags, XattrFlags};
use rustix::io::{Errno, Result};

use super::disk::held_path;
use super::nodes::NodeId;
use super::stat::Filesystem;
use super::{Call, Callers};
use crate::policy::Read;
use crate::sys::thread::keep_set_id;

/// File capabilities are set-id by another name.
const CAPABILITIES: &str = "security.capability";

impl Call<'_> {
    /// Fills `value` and returns the length, which is all that an empty `value` asks for.
    pub fn get_xattr(&self, node: NodeId, name: &OsStr, value: &mut [u8]) -> Result<usize> {
        let least =
            if name.as_bytes().starts_with(b"system.") { Read::Withheld } else { Read::Allow };
        self.read_xattrs(node, least, |file| fs::getxattr(file, name, value))?.ok_or(Errno::NODATA)
    }

    pub fn list_xattrs(&self, node: NodeId, names: &mut [u8]) -> Result<usize> {
        Ok(self.read_xattrs(node, Read::Allow, |file| fs::listxattr(file, names))?.unwrap_or(0))
    }

    /// What may be listed but not read has no attributes to show, so that `ls -l` works on it.
    fn read_xattrs(
        &self,
        node: NodeId,
        least: Read,
        read: impl FnOnce(&Path) -> Result<usize>,
    ) -> Result<Option<usize>> {
        let subject = self.visible(node)?;
        if subject.verdict.read < least {
            return Ok(None);
        }
        let held = self.hold(&subject, OFlags::PATH)?;
        (held.stat.filesystem != Filesystem::Sealed)
            .then(|| read(&held_path(&held.file)))
            .transpose()
    }

    pub fn set_xattr(
        &self,
        node: NodeId,
        name: &OsStr,
        value: &[u8],
        flags: XattrFlags,
    ) -> Result<()> {
        self.change_xattrs(node, |file| match self.is_privileged(name) {
            true => Err(Errno::PERM),
            false => fs::setxattr(file, name, value, flags),
        })
    }

    /// A sandboxed root must not label files with the rights of its daemon.
    fn is_privileged(&self, name: &OsStr) -> bool {
        let is_label = [b"security.".as_slice(), b"trusted."]
            .iter()
            .any(|space| name.as_bytes().starts_with(space));
        name == CAPABILITIES || (is_label && self.view.callers == Callers::Sandboxed)
    }

    pub fn remove_xattr(&self, node: NodeId, name: &OsStr) -> Result<()> {
        self.change_xattrs(node, |file| fs::removexattr(file, name))
    }

    fn change_xattrs(&self, node: NodeId, change: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let subject = self.subject(node, None)?;
        let held = self.hold_to_change(&subject, OFlags::PATH)?;
        if held.stat.filesystem == Filesystem::Sealed {
            return Err(Errno::ACCESS);
        }
        keep_set_id(true)?;
        change(&held_path(&held.file))?;
        // An access control list carries the mode with it.
        self.view.coherence.kernel().inspect(|kernel| kernel.drop_attributes(node));
        self.changed(subject.path());
        Ok(())
    }
}
