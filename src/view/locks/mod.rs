//! File locks, shared with the host.
//!
//! A `flock` is taken on the handle's own descriptor; record locks are kept in `records`. Taking a
//! lock brings the file's pages up to date, and giving one up first writes its mappings back.
//! Nothing here blocks a worker or holds the policy still.

mod host;
mod records;
mod span;
mod wait;

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::{Condvar, Mutex, MutexGuard};
use rustix::fs::{FlockOperation, OFlags, flock};
use rustix::io::{Errno, Result};

pub use span::Span;
pub use wait::Wait;

use self::host::Descriptor;
use self::records::{Obstacle, Records};
use super::handles::{Handle, HandleId};
use super::nodes::NodeId;
use super::{Caller, Callers, Op, View, sqlite};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strength {
    Shared,
    Exclusive,
}

/// A request to take, change or give up a lock.
#[derive(Clone, Copy)]
pub struct Lock {
    pub node: NodeId,
    pub handle: HandleId,
    /// A process for a POSIX lock, an open file for an OFD lock. The kernel does not say which.
    pub owner: u64,
    pub pid: u32,
    /// `None` for a `flock`.
    pub span: Option<Span>,
    /// `None` to unlock.
    pub strength: Option<Strength>,
}

/// Somebody else's record lock. `pid` is 0 where the caller could not name the process.
pub struct Conflict {
    pub span: Span,
    pub strength: Strength,
    pub pid: u32,
}

#[derive(Default)]
pub struct Locks {
    table: Mutex<Table>,
    changed: Condvar,
}

#[derive(Default)]
struct Table {
    records: HashMap<NodeId, Records>,
    flocks: HashMap<NodeId, HashMap<HandleId, Strength>>,
    /// Which owner has waited for which since the last change.
    waits: Vec<(u64, u64)>,
}

type Guard<'l> = MutexGuard<'l, Table>;

enum Attempt {
    Done,
    Flocked { within_view: bool },
    Blocked(Span, Obstacle),
}

impl View {
    /// Calls `done` with the outcome, on any thread. Without a `wait`, a conflict is `EAGAIN`.
    pub fn lock(
        self: &Arc<Self>,
        caller: Caller,
        lock: Lock,
        wait: Option<Arc<Wait>>,
        done: impl FnOnce(Result<()>) + Send + 'static,
    ) {
        if lock.strength.is_some()
            && let Err(error) =
                self.call(caller, Op::Read, |call| call.visible(lock.node).map(drop))
        {
            return done(Err(error));
        }
        let table = self.locks.table.lock();
        // Whoever has a claim has kept the host out, and goes on doing so.
        let alone = table.has_claim(&lock);
        let publishes = !alone && table.gives_up_exclusive(&lock);
        drop(table);
        let view = self.clone();
        let finish = move |result: Result<()>| match lock.strength {
            Some(strength) if result.is_ok() && !alone => {
                view.catch_up(&lock, strength, move || done(result))
            }
            _ => done(result),
        };
        let view = self.clone();
        let change = move || view.change_lock(lock, wait, finish);
        if publishes && self.handles.find(lock.node, |it| it.access == OFlags::RDWR).is_some() {
            self.coherence.refresh_then(lock.node, change);
        } else {
            change();
        }
    }

    fn change_lock(
        self: Arc<Self>,
        lock: Lock,
        wait: Option<Arc<Wait>>,
        done: impl FnOnce(Result<()>) + Send + 'static,
    ) {
        let mut table = self.locks.table.lock();
        let attempt = self.attempt(&mut table, &lock);
        table.tidy(lock.node);
        drop(table);
        let may_be_closed = match attempt {
            Ok(Attempt::Done) | Err(_) => return done(attempt.map(drop)),
            Ok(Attempt::Flocked { within_view }) => within_view,
            Ok(Attempt::Blocked(_, Obstacle::Owner(hold))) => hold.ends_late,
            Ok(Attempt::Blocked(_, Obstacle::Host(_))) => false,
        };
        if wait.is_none() && !may_be_closed {
            return done(Err(Errno::AGAIN));
        }
        // Without the thread the reply is dropped, which fails its request.
        let _ = crate::sys::priority::spawn("lock", move || {
            done(match wait.zip(lock.strength) {
                Some((wait, strength)) => self.wait_for(&lock, strength, &wait),
                None => self.wait_briefly(&lock),
            });
        });
    }

    fn attempt(&self, table: &mut Table, lock: &Lock) -> Result<Attempt> {
        let handle = self.handles.get(lock.node, lock.handle)?;
        let Some(span) = lock.span else { return table.flock(lock.node, &handle, lock.strength) };
        if let Some(strength) = lock.strength {
            let records = table
                .records
                .entry(lock.node)
                .or_insert_with(|| Records::new(&handle, self.is_index(lock.node)));
            if let Some(obstacle) = records.take(lock, span, strength, &handle)? {
                return Ok(Attempt::Blocked(span, obstacle));
            }
        } else if let Some(records) = table.records.get_mut(&lock.node) {
            records.release(span, |hold| hold.owner == lock.owner);
        }
        self.locks.wake(table);
        Ok(Attempt::Done)
    }

    fn is_index(&self, id: NodeId) -> bool {
        self.nodes.lock().names(id).any(|name| sqlite::is_index(&name.name))
    }

    /// Calls `done` once the kernel has nothing of the file from before the lock was taken.
    fn catch_up(
        self: Arc<Self>,
        lock: &Lock,
        strength: Strength,
        done: impl FnOnce() + Send + 'static,
    ) {
        let id = lock.node;
        let handle = self.handles.get(id, lock.handle);
        let stat = handle.and_then(|handle| self.store.disk.stat(handle.file()));
        let settled = stat.ok().filter(|stat| stat.is_settled());
        let current = settled.is_some_and(|stat| {
            let nodes = self.nodes.lock();
            nodes
                .get(id)
                .is_some_and(|it| it.stamp == stat.version() && it.has_attributes_of(&stat))
        });
        // A write through the host's mapping may leave no trace in the file's times, and a writer
        // that missed it would undo it.
        if current && strength == Strength::Shared {
            return done();
        }
        let view = self.clone();
        let finish = move || {
            if let Some((node, stat)) = view.nodes.lock().get_mut(id).zip(settled) {
                node.stamp = stat.version();
            }
            done();
        };
        match stat.ok().filter(|stat| !self.reconcile_size(id, stat)) {
            Some(resized) => self.tell_size(id, resized.size, finish),
            None => self.coherence.refresh_then(id, finish),
        }
    }

    /// The lock that would stand in the way of this one.
    pub fn conflict(&self, lock: &Lock) -> Result<Option<Conflict>> {
        let (span, strength) = lock.span.zip(lock.strength).ok_or(Errno::INVAL)?;
        let handle = self.handles.get(lock.node, lock.handle)?;
        let table = self.locks.table.lock();
        let on_host = match table.records.get(&lock.node) {
            Some(records) => match records.rival(lock.owner, span, strength) {
                Some(rival) => return Ok(Some(rival.as_conflict())),
                None => records.host.conflict(span, strength)?,
            },
            None => Descriptor::of(&handle).conflict(span, strength)?,
        };
        let pid = |pid| if self.callers == Callers::Sandboxed { 0 } else { pid };
        Ok(on_host.map(|conflict| Conflict { pid: pid(conflict.pid), ..conflict }))
    }

    /// Closing any descriptor of a file ends its process's POSIX locks on it.
    pub fn close(&self, node: NodeId, handle: HandleId, owner: u64) {
        self.locks.edit_records(node, |records| {
            records.release(Span::ALL, |hold| hold.owner == owner);
            let remaining = records.holds.iter_mut().filter(|hold| hold.handle == handle);
            remaining.for_each(|hold| hold.ends_late = true);
        });
    }
}

impl Locks {
    pub fn has_records(&self, node: NodeId) -> bool {
        self.table.lock().records.contains_key(&node)
    }

    /// Ends every lock that was taken through a handle, whose descriptor others may still share.
    pub fn release(&self, node: NodeId, handle: &Handle) {
        self.edit_records(node, |records| {
            records.release(Span::ALL, |hold| hold.handle == handle.id);
        });
        let mut table = self.table.lock();
        if table.flocks.get(&node).is_some_and(|flocks| flocks.contains_key(&handle.id)) {
            let _ = table.flock(node, handle, None);
            table.tidy(node);
        }
    }

    /// Takes a node's locks again once its handles lead to a copy of its file.
    pub fn follow(&self, node: NodeId, handles: &[Arc<Handle>]) -> Result<()> {
        let mut table = self.table.lock();
        for handle in handles {
            if let Some(&held) = table.flocks.get(&node).and_then(|flocks| flocks.get(&handle.id)) {
                table.flock(node, handle, Some(held))?;
            }
        }
        match table.records.get_mut(&node).zip(handles.first()) {
            Some((records, handle)) => records.move_to(Descriptor::of(handle)),
            None => Ok(()),
        }
    }

    fn edit_records(&self, node: NodeId, edit: impl FnOnce(&mut Records)) {
        let mut table = self.table.lock();
        if let Some(records) = table.records.get_mut(&node) {
            edit(records);
            table.tidy(node);
            self.wake(&mut table);
        }
    }

    /// A waiter that has yet to run may be waiting no more, so it must not count towards a deadlock.
    fn wake(&self, table: &mut Table) {
        table.waits.clear();
        self.changed.notify_all();
    }
}

impl Table {
    fn flock(&mut self, node: NodeId, handle: &Handle, to: Option<Strength>) -> Result<Attempt> {
        let operation = match to {
            Some(Strength::Shared) => FlockOperation::NonBlockingLockShared,
            Some(Strength::Exclusive) => FlockOperation::NonBlockingLockExclusive,
            None => FlockOperation::Unlock,
        };
        // A conversion that fails has given up the old lock too.
        let holders = self.flocks.entry(node).or_default();
        holders.remove(&handle.id);
        match flock(handle.file(), operation) {
            Err(Errno::AGAIN) => return Ok(Attempt::Flocked { within_view: !holders.is_empty() }),
            other => other?,
        }
        holders.extend(to.map(|strength| (handle.id, strength)));
        Ok(Attempt::Done)
    }

    fn has_claim(&self, lock: &Lock) -> bool {
        self.records.get(&lock.node).is_some_and(|it| it.of(lock.owner).any(|hold| hold.claim))
    }

    fn gives_up_exclusive(&self, lock: &Lock) -> bool {
        let exclusive = Strength::Exclusive;
        let held = match lock.span {
            Some(span) => self.records.get(&lock.node).is_some_and(|records| {
                records.of(lock.owner).any(|it| it.strength == exclusive && it.span.overlaps(span))
            }),
            None => {
                self.flocks.get(&lock.node).and_then(|it| it.get(&lock.handle)) == Some(&exclusive)
            }
        };
        held && lock.strength != Some(exclusive)
    }

    fn tidy(&mut self, node: NodeId) {
        if self.records.get(&node).is_some_and(Records::is_idle) {
            self.records.remove(&node);
        }
        if self.flocks.get(&node).is_some_and(HashMap::is_empty) {
            self.flocks.remove(&node);
        }
    }
}
