//! Extended attributes. Access control lists count as attributes, and the rest as content.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, OFlags, XattrFlags};
use rustix::io::{Errno, Result};

use super::call::Subject;
use super::disk::held_path;
use super::nodes::NodeId;
use super::stat::Filesystem;
use super::{Call, Callers};
use crate::policy::Read;
use crate::sys::thread::keep_set_id;

/// File capabilities are set-id by another name.
const CAPABILITIES: &str = "security.capability";
const USUAL_SIZE: usize = 1024;
const LARGEST_SIZE: usize = 64 * 1024;

impl Call<'_> {
    pub fn get_xattr(&self, node: NodeId, name: &OsStr) -> Result<Vec<u8>> {
        let subject = self.visible(node)?;
        let is_content = name.as_bytes().starts_with(b"user.") && !subject.format.is_dir();
        if is_content {
            self.may_read(subject.path(), &subject.verdict, Read::Allow)?;
        } else if subject.verdict.read < Read::Allow && !name.as_bytes().starts_with(b"system.") {
            return Err(Errno::NODATA);
        }
        self.read_xattrs(&subject, |file, value| fs::getxattr(file, name, value))?
            .ok_or(Errno::NODATA)
    }

    /// What may be listed but not read shows no names, so that `ls -l` works on it.
    pub fn list_xattrs(&self, node: NodeId) -> Result<Vec<u8>> {
        let subject = self.visible(node)?;
        if subject.verdict.read < Read::Allow {
            return Ok(Vec::new());
        }
        Ok(self
            .read_xattrs(&subject, |file, names| fs::listxattr(file, names))?
            .unwrap_or_default())
    }

    fn read_xattrs(
        &self,
        subject: &Subject,
        read: impl Fn(&Path, &mut [u8]) -> Result<usize>,
    ) -> Result<Option<Vec<u8>>> {
        let held = self.hold(subject, OFlags::PATH)?;
        if held.stat.filesystem == Filesystem::Sealed {
            return Ok(None);
        }
        // The kernel allocates as much as it is offered, so the most it allows is a second try.
        let path = held_path(&held.file);
        let read = |size| {
            self.view
                .buffers
                .lend(size, |buffer| read(&path, buffer).map(|length| buffer[..length].to_vec()))
        };
        match read(USUAL_SIZE) {
            Err(Errno::RANGE) => read(LARGEST_SIZE),
            other => other,
        }
        .map(Some)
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
