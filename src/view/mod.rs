//! Judged operations on real files.
//!
//! Every request becomes a [`Call`], which holds the policy still while it judges and acts.
//! Nothing here speaks FUSE: the kernel's caches are reached through [`KernelCache`].

mod absent;
mod announcing;
mod ask;
mod attributes;
mod buffers;
mod call;
mod coherence;
mod create;
mod data;
mod disk;
mod disposal;
mod files;
mod folding;
mod following;
mod handles;
mod listing;
mod locks;
mod lookup;
mod mounts;
mod moves;
mod nodes;
mod open;
mod padding;
mod pages;
mod raising;
mod retry;
mod revoke;
mod scratch;
mod size;
mod sqlite;
mod stat;
mod store;
mod vouching;
mod warming;
mod watches;
mod witness;
mod xattr;

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::{Mutex, RwLock};

pub use announcing::PATIENCE;
pub use attributes::{Changes, Time};
pub use call::{Call, Caller};
pub use coherence::KernelCache;
pub use create::{Permissions, Shape};
pub use data::At;
pub use files::{Reached, Unreachable};
pub use handles::HandleId;
pub use listing::Listed;
pub use locks::{Conflict, Lock, Span, Strength, Wait};
pub use lookup::{Attributes, Entry, Lookup};
pub use nodes::{Name, NodeId};
pub use open::Opening;
pub use pages::{Backing, Opened, Route};
pub use raising::Raise;
pub use scratch::FILES as SCRATCH_FILES;
pub use stat::Stat;
pub use warming::Habit;
pub use witness::{Answer, Op, Refusal, Ticket, Witness};

use crate::policy::Policy;

/// Who can reach the mount.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callers {
    /// The daemon's own user, so the filesystem underneath checks modes.
    Owner,
    /// The daemon's own user, from a namespace that may map no other id.
    Sandboxed,
    /// Every user, so the kernel checks modes before it asks.
    Anyone,
}

pub struct View {
    /// Shared by each call, and exclusive to a rename or a policy change: while a call runs, no
    /// path that it judged changes its meaning or its verdict.
    policy: RwLock<Arc<Policy>>,
    policy_changes: AtomicU64,
    store: store::Store,
    nodes: Mutex<nodes::Nodes>,
    handles: handles::Handles,
    buffers: buffers::Buffers,
    listings: listing::Listings,
    locks: locks::Locks,
    retries: retry::Retries,
    watches: watches::Watches,
    polled: following::Polled,
    announcing: announcing::Announcing,
    raising: raising::Raising,
    warming: warming::Warming,
    disposal: disposal::Disposal,
    coherence: coherence::Coherence,
    witness: Arc<dyn Witness>,
    callers: Callers,
    /// The policy will never change.
    fixed: bool,
    /// The daemon's user and group.
    owner: (u32, u32),
    /// How many descriptors may be spent on removed files that could still be in use.
    spare_descriptors: usize,
}

impl View {
    /// A view of the directory `root`, which is the policy's workspace or above it.
    pub fn new(
        root: &Path,
        policy: Arc<Policy>,
        callers: Callers,
        fixed: bool,
        witness: Arc<dyn Witness>,
    ) -> io::Result<View> {
        let disk = disk::Disk::new(root, policy.workspace())?;
        let nodes = nodes::Nodes::new(root.to_owned(), &disk.stat(disk.root())?);
        Ok(View {
            store: store::Store { disk, layer: policy.scratch_layer().map(scratch::Layer::new) },
            policy: RwLock::new(policy),
            policy_changes: AtomicU64::new(0),
            nodes: Mutex::new(nodes),
            handles: handles::Handles::default(),
            buffers: buffers::Buffers::default(),
            listings: listing::Listings::default(),
            locks: locks::Locks::default(),
            retries: retry::Retries::default(),
            watches: watches::Watches::default(),
            polled: following::Polled::default(),
            announcing: announcing::Announcing::default(),
            raising: raising::Raising::default(),
            warming: warming::Warming::default(),
            disposal: disposal::Disposal::default(),
            coherence: coherence::Coherence::new()?,
            witness,
            callers,
            fixed,
            owner: (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw()),
            spare_descriptors: *crate::sys::descriptors::LIMIT / 8,
        })
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.shared_policy().clone()
    }

    pub fn callers(&self) -> Callers {
        self.callers
    }

    pub fn is_fixed(&self) -> bool {
        self.fixed
    }

    /// Keeps the view out of its own mount. Call it before the first request is served.
    pub fn mounted_at(&self, mountpoint: &Path) -> io::Result<()> {
        Ok(self.store.disk.seal(mountpoint)?)
    }
}
