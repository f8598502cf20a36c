//! Edits to a tracked secret, which stays open to the session only while it knows the content.
//!
//! The new content is worked out from the old and the edit. Reading it back instead would vouch for
//! whatever the host wrote in between.

use std::os::fd::BorrowedFd;

use rustix::io::{Errno, Result};

use super::call::Subject;
use super::{Call, disk};
use crate::policy::MAX_SECRET_BYTES;

#[derive(Clone, Copy)]
pub(super) enum Edit<'a> {
    Write(u64, &'a [u8]),
    Append(&'a [u8]),
    Resize(u64),
    /// Copying and allocating. Where they are not supported, callers write instead.
    Opaque,
}

impl Edit<'_> {
    /// `None` if the result is too large to be vouched for.
    fn replay(self, mut content: Vec<u8>) -> Option<Vec<u8>> {
        let bounded = |size: u64| (size <= MAX_SECRET_BYTES).then_some(size as usize);
        match self {
            Self::Write(offset, data) => {
                let start = bounded(offset)?;
                content.resize(content.len().max(start + data.len()), 0);
                content[start..][..data.len()].copy_from_slice(data);
            }
            Self::Append(data) => content.extend(data),
            Self::Resize(size) => content.resize(bounded(size)?, 0),
            Self::Opaque => return None,
        }
        Some(content)
    }
}

impl Call<'_> {
    /// Runs `act`, which makes `edit` to the writable `file`.
    pub(super) fn edit<T>(
        &self,
        subject: &Subject,
        file: BorrowedFd,
        edit: Edit,
        act: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if !subject.verdict.vouched {
            return act();
        }
        if matches!(edit, Edit::Opaque) {
            return Err(Errno::OPNOTSUPP);
        }
        let before = disk::content(file, MAX_SECRET_BYTES).ok_or(Errno::ACCESS)?;
        self.may_write(subject.path(), &subject.cursor.verdict(subject.path(), &before))?;
        let done = act()?;
        edit.replay(before).inspect(|after| self.policy.vouch(subject.path(), after));
        Ok(done)
    }
}
