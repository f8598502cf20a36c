//! Making a handle, which is when the kernel's cached pages are checked against the host.
//!
//! This is the one place where a worker touches the kernel's pages. It does so only while the node
//! has no other handle, when no request can be in flight with a page locked.

use std::any::Any;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rustix::fs::OFlags;

use super::View;
use super::handles::{Handle, HandleId};
use super::nodes::NodeId;
use super::open::Opening;
use super::stat::Stat;

/// A file's stamp until the kernel has any of its pages.
pub(super) const NO_CONTENT: u64 = 0;
/// A file's stamp where the kernel may have pages of unknown age.
pub(super) const UNKNOWN_CONTENT: u64 = 1;
/// Files up to this size are handed over with their first open, which saves a request or two.
const SMALL: u64 = 256 * 1024;

/// The kernel's reference to a real file, which lasts as long as this does.
pub type Backing = Arc<dyn Any + Send + Sync>;

/// How a handle's data travels.
#[derive(Clone)]
pub enum Route {
    /// Through the kernel's pages.
    Pages,
    /// Around the pages. The kernel splits cached writes at page boundaries, where another
    /// process's append could land in between.
    Direct,
    /// Between the kernel and the real file, unjudged and so only in a fixed session. Writes still
    /// come to the daemon, which reports them.
    Passthrough { backing: Backing, writes: bool },
}

pub struct Opened {
    pub handle: HandleId,
    pub route: Route,
    /// Whether the pages that the kernel has are current.
    pub keep_pages: bool,
    pub reports_closes: bool,
    /// The file's size, where the kernel may have another; see [`View::after_open`].
    resized: Option<(NodeId, u64)>,
}

impl View {
    /// `has_direct` says that the kernel supports [`Route::Direct`], and `lend` gives it a file.
    pub fn finish_open(
        &self,
        opening: Opening,
        has_direct: bool,
        lend: impl FnOnce(BorrowedFd) -> Option<Backing>,
    ) -> Opened {
        let (node, stat, flags) = (opening.node, opening.held.stat, opening.flags);
        let access = flags & OFlags::RWMODE;
        let only_reads = access == OFlags::RDONLY && !flags.contains(OFlags::TRUNC);
        let appends = access == OFlags::RDWR && flags.contains(OFlags::APPEND);

        let _turn = self.handles.turn(node);
        let other = self.handles.any(node);
        // The kernel wants all of a node's handles to pass through to one file, or none.
        let backing = match other.as_ref().map(|other| &other.route) {
            Some(Route::Passthrough { backing, .. }) => Some(backing.clone()),
            None if self.fixed
                && opening.settled
                && !opening.movable
                && only_reads
                && stat.size > SMALL =>
            {
                lend(opening.held.file.as_fd())
            }
            _ => None,
        };
        let resized = !flags.contains(OFlags::TRUNC) && !self.reconcile_size(node, &stat);
        let route = match backing {
            Some(backing) => Route::Passthrough { backing, writes: access != OFlags::RDONLY },
            None if has_direct && (access == OFlags::WRONLY || appends) => Route::Direct,
            None if has_direct && resized => Route::Direct,
            None => Route::Pages,
        };
        let handle = self.handles.insert(node, opening.held, access, route.clone());
        handle.amid_locks.store(self.locks.has_records(node), Ordering::Relaxed);
        handle.approved.get_or_init(|| opening.approved);
        let reads = access != OFlags::WRONLY;
        if reads && !opening.movable && !(opening.watched && stat.raises_events()) {
            self.polled.add(node, Some(&stat));
        }
        // A change of policy since then has missed this handle, so it must start with no pages.
        let still_judged = opening.judged_at == self.policy_changes.load(Ordering::SeqCst);
        let keep_pages = match route {
            Route::Pages if still_judged => {
                let preloads = opening.settled && !flags.contains(OFlags::TRUNC);
                self.check_pages(node, &handle, &stat, other.is_none(), preloads, only_reads)
            }
            _ => {
                // Only a handle that can read can be mapped, and so bring pages in.
                let stamp =
                    |pages| if reads || pages != NO_CONTENT { UNKNOWN_CONTENT } else { pages };
                self.restamp(node, &stat, stamp);
                false
            }
        };
        let resized = (resized && reads).then_some((node, stat.size));
        Opened {
            handle: handle.id,
            route,
            keep_pages,
            reports_closes: handle.reports_closes(),
            resized,
        }
    }

    /// Calls `reply` once the kernel has the file's size, which `copy_file_range` and `sendfile`
    /// go by on every route.
    pub fn after_open(
        self: &Arc<Self>,
        opened: Opened,
        reply: impl FnOnce(Opened) + Send + 'static,
    ) {
        match opened.resized {
            Some((node, size)) => self.clone().tell_size(node, size, || reply(opened)),
            None => reply(opened),
        }
    }

    /// Says whether the kernel's pages are current, having made them so where that is cheap.
    fn check_pages(
        &self,
        node: NodeId,
        handle: &Handle,
        stat: &Stat,
        alone: bool,
        preloads: bool,
        only_reads: bool,
    ) -> bool {
        // Left to drop the pages itself, the kernel may do so after the next open is answered.
        let will_be_current = |pages| alone || pages == stat.version();
        let lasts = only_reads && stat.is_settled();
        let stamp =
            |pages| if lasts && will_be_current(pages) { stat.version() } else { UNKNOWN_CONTENT };
        let (pages, had_attributes) = self.restamp(node, stat, stamp);
        let Some(kernel) = self.coherence.kernel().filter(|_| alone && pages != stat.version())
        else {
            return pages == stat.version();
        };
        let preloads = preloads && (1..=SMALL).contains(&stat.size);
        // A preload overwrites every page, unless the file has shrunk behind the kernel's back.
        if pages != NO_CONTENT && !(preloads && had_attributes) {
            kernel.drop_idle_content(node);
        }
        let preload = |content: &mut [u8]| {
            handle.file().read_exact_at(content, 0).is_ok() && kernel.preload(node, content)
        };
        if preloads && !self.buffers.lend(stat.size as usize, preload) {
            kernel.drop_idle_content(node);
        }
        true
    }

    /// Replaces a node's stamp and drops its attributes if they are outdated. Returns the old
    /// stamp, and whether they were current.
    fn restamp(&self, id: NodeId, stat: &Stat, stamp: impl FnOnce(u64) -> u64) -> (u64, bool) {
        let (pages, had_attributes) =
            self.nodes.lock().get_mut(id).map_or((NO_CONTENT, false), |node| {
                let pages = node.stamp;
                node.stamp = stamp(pages);
                (pages, node.has_attributes_of(stat))
            });
        if !had_attributes {
            self.coherence.kernel().inspect(|kernel| kernel.drop_attributes(id));
        }
        (pages, had_attributes)
    }

    pub fn release(&self, node: NodeId, handle: HandleId) {
        self.handles.remove(node, handle).inspect(|handle| self.locks.release(node, handle));
    }
}
