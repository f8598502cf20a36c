//! Waiting for a lock, on a thread of the waiter's own.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use rustix::fs::{FlockOperation, OFlags, flock};
use rustix::io::{Errno, Result};

use super::records::Obstacle;
use super::{Attempt, Guard, Lock, Span, Strength, Table};
use crate::sys::interrupt::Interruptible;
use crate::view::View;

const PAUSE: Duration = Duration::from_millis(1);
/// How many pauses a lock that must not wait allows for a release that may be on its way.
const GRACE: usize = 10;

/// A caller's wait, which another thread can end.
#[derive(Default)]
pub struct Wait {
    cancelled: AtomicBool,
    thread: OnceLock<Interruptible>,
}

impl View {
    /// May come a moment too early for the waiter to notice, so repeat it until the wait ends.
    pub fn cancel(&self, wait: &Wait) {
        wait.cancelled.store(true, Ordering::Relaxed);
        wait.thread.get().inspect(|thread| thread.interrupt());
        self.locks.wake(&mut self.locks.table.lock());
    }

    pub(super) fn wait_briefly(&self, lock: &Lock) -> Result<()> {
        for _ in 0..GRACE {
            sleep(PAUSE);
            if let Attempt::Done = self.attempt(&mut self.locks.table.lock(), lock)? {
                return Ok(());
            }
        }
        Err(Errno::AGAIN)
    }

    pub(super) fn wait_for(&self, lock: &Lock, strength: Strength, wait: &Wait) -> Result<()> {
        wait.thread.get_or_init(Interruptible::this_thread);
        let mut table = self.locks.table.lock();
        let result = loop {
            let attempt = self.attempt(&mut table, lock);
            // What the host granted during the wait goes back, unless the attempt took it over.
            table.records.get(&lock.node).zip(lock.span).inspect(|(it, span)| it.weaken(*span));
            let waited = match attempt {
                Ok(Attempt::Done) => break Ok(()),
                Ok(_) if wait.cancelled.load(Ordering::Relaxed) => break Err(Errno::INTR),
                Ok(Attempt::Flocked { .. }) => {
                    Guard::unlocked(&mut table, || self.wait_for_flock(lock, strength))
                }
                Ok(Attempt::Blocked(_, Obstacle::Owner(hold))) => {
                    self.wait_for_owner(&mut table, lock.owner, hold.owner)
                }
                Ok(Attempt::Blocked(span, Obstacle::Host(outward))) => {
                    wait_for_host(&mut table, lock, span, outward)
                }
                Err(error) => break Err(error),
            };
            if waited.is_err_and(|error| error != Errno::INTR) {
                break waited;
            }
        };
        table.tidy(lock.node);
        result
    }

    fn wait_for_flock(&self, lock: &Lock, strength: Strength) -> Result<()> {
        let operation = match strength {
            Strength::Shared => FlockOperation::LockShared,
            Strength::Exclusive => FlockOperation::LockExclusive,
        };
        flock(self.handles.get(lock.node, lock.handle)?.file(), operation)
    }

    fn wait_for_owner(&self, table: &mut Guard, waiter: u64, holder: u64) -> Result<()> {
        if table.waits_for(holder, waiter) {
            return Err(Errno::DEADLK);
        }
        table.waits.push((waiter, holder));
        self.locks.changed.wait(table);
        Ok(())
    }
}

/// Queues in the kernel beside the host's own waiters, so that a busy host cannot starve the view.
fn wait_for_host(table: &mut Guard, lock: &Lock, span: Span, outward: Strength) -> Result<()> {
    let host = table.records.get(&lock.node).ok_or(Errno::NOLCK)?.host.clone();
    if outward == Strength::Exclusive {
        return Guard::unlocked(table, || host.set_when_free(span, outward));
    }
    // Granted on the common descriptor, a shared lock could replace another owner's exclusive one.
    let Some(conflict) = host.conflict(span, outward)? else { return Ok(()) };
    let contested = conflict.span.start.max(span.start);
    Guard::unlocked(table, || match host.reopened(OFlags::RDONLY) {
        Ok(probe) => probe.set_when_free(Span { start: contested, end: contested }, outward),
        Err(_) => {
            sleep(PAUSE * GRACE as u32);
            Ok(())
        }
    })
}

impl Table {
    fn waits_for(&self, waiter: u64, holder: u64) -> bool {
        let next = |owner: &u64| self.waits.iter().find(|wait| wait.0 == *owner).map(|wait| wait.1);
        std::iter::successors(next(&waiter), next).take(self.waits.len()).any(|it| it == holder)
    }
}
