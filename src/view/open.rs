//! Opening a file, which is where the kernel's cached pages are checked against the host.

use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;

use rustix::fs::OFlags;
use rustix::io::Result;

use super::data::with_buffer;
use super::handles::HandleId;
use super::nodes::NodeId;
use super::store::Held;
use super::{Call, View};
use crate::policy::Read;

/// A file's stamp until the kernel has any of its pages.
pub(super) const NO_CONTENT: u64 = 0;
/// A file's stamp where the kernel may have pages of unknown age.
pub(super) const UNKNOWN_CONTENT: u64 = 1;
/// Files up to this size are handed over with their first open, which saves a request or two.
const PRELOAD_LIMIT: u64 = 256 * 1024;
/// The flags that the real file is opened with. Appending is decided at each write.
pub(super) const PASSED_ON: OFlags =
    OFlags::RWMODE.union(OFlags::SYNC).union(OFlags::DSYNC).union(OFlags::NOATIME);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caching {
    /// The kernel's pages are current.
    Keep,
    Discard,
    /// Go around the pages. The kernel splits cached writes at page boundaries, where another
    /// process's append could land in between.
    Bypass,
}

pub struct Opened {
    pub handle: HandleId,
    pub caching: Caching,
}

/// A judged and verified file that the kernel has not been told about yet.
pub struct Opening {
    pub(super) node: NodeId,
    pub(super) held: Held,
    pub(super) flags: OFlags,
    /// Its verdict depends on its content, so that is judged at every read.
    pub(super) vouched: bool,
}

impl Call<'_> {
    pub fn open(&self, node: NodeId, flags: OFlags) -> Result<Opening> {
        let subject = self.subject(node, None)?;
        let truncates = flags.contains(OFlags::TRUNC);
        let writes = flags & OFlags::RWMODE != OFlags::RDONLY;
        let held = if writes || truncates {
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
            self.wrote(subject.path(), &subject.verdict, held.file.as_fd());
        }
        Ok(Opening { node, held, flags, vouched: subject.verdict.vouched })
    }
}

impl View {
    /// Makes the handle, and brings the kernel's idea of the file up to date.
    ///
    /// This is the one place where a worker touches the kernel's pages. It does so only while the
    /// node has no other handle, when no request can be in flight with a page locked.
    pub fn finish_open(&self, opening: Opening, may_bypass: bool) -> Opened {
        let Opening { node, held: Held { file, stat, .. }, flags, vouched } = opening;
        let access = flags & OFlags::RWMODE;
        let appends = access == OFlags::RDWR && flags.contains(OFlags::APPEND);
        let bypass = may_bypass && (access == OFlags::WRONLY || appends);
        let _turn = self.handles.turn(node);
        let alone = self.handles.any(node).is_none();
        let handle = self.handles.insert(node, file, access, !bypass);
        let truncated = flags.contains(OFlags::TRUNC);
        let unchanging = stat.is_settled() && access == OFlags::RDONLY && !truncated;
        let (pages, has_attributes) =
            self.nodes.lock().get_mut(node).map_or((NO_CONTENT, false), |node| {
                let pages = node.stamp;
                if !bypass || appends || pages != NO_CONTENT {
                    node.stamp = if unchanging { stat.version() } else { UNKNOWN_CONTENT };
                }
                (pages, node.has_attributes_of(&stat))
            });
        let opened = |caching| Opened { handle: handle.id, caching };
        let Some(kernel) = self.coherence.kernel() else { return opened(Caching::Discard) };
        if pages == stat.version() && !bypass {
            return opened(Caching::Keep);
        }
        let small = (1..=PRELOAD_LIMIT).contains(&stat.size) && !truncated;
        let preloads = alone && small && !bypass && !vouched;
        match has_attributes {
            true => {}
            // The file may have shrunk, and its old tail would not be overwritten.
            false if preloads && pages != NO_CONTENT => kernel.drop_content(node),
            false => kernel.drop_attributes(node),
        }
        let preloaded = preloads
            && with_buffer(stat.size as usize, |content| {
                handle.file().read_exact_at(content, 0).is_ok() && kernel.preload(node, content)
            });
        opened(match (bypass, preloaded) {
            (true, _) => Caching::Bypass,
            (_, true) => Caching::Keep,
            _ => Caching::Discard,
        })
    }

    pub fn release(&self, node: NodeId, handle: HandleId) {
        self.handles.remove(node, handle);
    }
}
