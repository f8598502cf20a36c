//! Judging an open.

use std::os::fd::AsFd;
use std::sync::atomic::Ordering;

use rustix::fs::OFlags;
use rustix::io::Result;

use super::Call;
use super::nodes::NodeId;
use super::store::Held;
use crate::policy::{Axis, Read, Storage, Verdict};

/// The flags that the real file is opened with. Appending is decided at each write.
pub(super) const PASSED_ON: OFlags =
    OFlags::RWMODE.union(OFlags::SYNC).union(OFlags::DSYNC).union(OFlags::NOATIME);

/// A judged and verified file that the kernel has not been told about yet.
pub struct Opening {
    pub(super) node: NodeId,
    pub(super) held: Held,
    pub(super) flags: OFlags,
    /// Whether its verdict cannot change with its content, so that it may be read unjudged.
    pub(super) settled: bool,
    /// Whether a change may move it to the scratch layer.
    pub(super) movable: bool,
    /// Whether the host's changes by way of its name are reported.
    pub(super) watched: bool,
    pub(super) approved: Option<Axis>,
    /// How many changes of policy there had been when it was judged.
    pub(super) judged_at: u64,
}

impl Opening {
    pub(super) fn new(
        call: &Call,
        node: NodeId,
        held: Held,
        flags: OFlags,
        verdict: &Verdict,
        storage: Storage,
        watched: bool,
    ) -> Opening {
        Opening {
            node,
            held,
            flags,
            settled: !verdict.vouched,
            movable: storage == Storage::Scratch,
            watched,
            approved: call.approved.get(),
            judged_at: call.view.policy_changes.load(Ordering::SeqCst),
        }
    }
}

impl Call<'_> {
    pub fn open(&self, node: NodeId, flags: OFlags) -> Result<Opening> {
        self.view.handles.check_room()?;
        let subject = self.subject(node, None)?;
        let truncates = flags.contains(OFlags::TRUNC);
        let writes = flags & OFlags::RWMODE != OFlags::RDONLY;
        let mut held = if writes || truncates {
            let access = if writes { OFlags::empty() } else { OFlags::RDWR };
            let held = self.hold_to_change(&subject, flags & PASSED_ON | access)?;
            self.may_write_content(&subject, &held.stat)?;
            held
        } else {
            self.may_read(subject.path(), &subject.verdict, Read::Allow)?;
            let held = self.hold(&subject, flags & PASSED_ON)?;
            if subject.verdict.vouched {
                self.may_read(subject.path(), &subject.verdict_on(&held), Read::Allow)?;
            }
            held
        };
        if truncates {
            self.view.truncate(node, held.file.as_fd(), 0)?;
            held.stat.size = 0;
            self.changed(subject.path());
        }
        let (storage, watched) = (subject.cursor.storage(), self.is_watched(&subject));
        Ok(Opening::new(self, node, held, flags, &subject.verdict, storage, watched))
    }
}
