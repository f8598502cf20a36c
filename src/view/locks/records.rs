//! The POSIX and OFD locks on one file.
//!
//! Owners within the view are told apart here. The host sees their union, as OFD locks on one
//! descriptor, and that union is never weaker than any hold.

use std::sync::Arc;

use rustix::io::{Errno, Result};

use super::host::Descriptor;
use super::{Conflict, Lock, Span, Strength};
use crate::view::handles::{Handle, HandleId};
use crate::view::sqlite::is_wal_connection;

/// Every request walks the file's holds, so there is a limit, past which the answer is `ENOLCK`.
const MOST_HOLDS: usize = 65_536;

#[derive(Clone, Copy)]
pub struct Hold {
    pub owner: u64,
    pub handle: HandleId,
    pub pid: u32,
    pub span: Span,
    pub strength: Strength,
    /// Shared within the view, and exclusive against the host.
    pub claim: bool,
    /// Only its handle's release will end it, and `close` returns before that arrives.
    pub ends_late: bool,
}

pub struct Records {
    pub holds: Vec<Hold>,
    pub host: Arc<Descriptor>,
    is_wal_index: bool,
}

/// What stands in a lock's way.
pub enum Obstacle {
    Owner(Hold),
    /// The host's lock, against one of this strength.
    Host(Strength),
}

impl Hold {
    pub fn as_conflict(&self) -> Conflict {
        Conflict { span: self.span, strength: self.strength, pid: self.pid }
    }

    fn excludes_host(&self) -> bool {
        self.claim || self.strength == Strength::Exclusive
    }
}

impl Records {
    pub fn new(handle: &Handle, is_wal_index: bool) -> Records {
        // One that holds exclusive locks cannot be exchanged later, so it must be able to do all.
        let writable = Some(handle).filter(|handle| handle.writes());
        let host = writable.and_then(Descriptor::for_writing).unwrap_or(Descriptor::of(handle));
        Records { holds: Vec::new(), host: Arc::new(host), is_wal_index }
    }

    /// A waiter shares the descriptor.
    pub fn is_idle(&self) -> bool {
        self.holds.is_empty() && Arc::strong_count(&self.host) == 1
    }

    pub fn of(&self, owner: u64) -> impl Iterator<Item = &Hold> {
        self.holds.iter().filter(move |hold| hold.owner == owner)
    }

    pub fn rival(&self, owner: u64, span: Span, strength: Strength) -> Option<&Hold> {
        self.holds.iter().find(|hold| {
            hold.owner != owner
                && hold.span.overlaps(span)
                && [hold.strength, strength].contains(&Strength::Exclusive)
        })
    }

    pub fn take(
        &mut self,
        lock: &Lock,
        span: Span,
        strength: Strength,
        handle: &Handle,
    ) -> Result<Option<Obstacle>> {
        if let Some(rival) = self.rival(lock.owner, span, strength) {
            return Ok(Some(Obstacle::Owner(*rival)));
        }
        if self.holds.len() >= MOST_HOLDS {
            return Err(Errno::NOLCK);
        }
        let (file, is_index) = (handle.file(), self.is_wal_index);
        let connects = || strength == Strength::Shared && is_wal_connection(&file, is_index, span);
        let connected = connects();
        if (connected || strength == Strength::Exclusive)
            && !self.host.is_writable()
            && let Some(writable) = Descriptor::for_writing(handle)
        {
            self.move_to(writable)?;
        }
        let hold = Hold {
            owner: lock.owner,
            handle: handle.id,
            pid: lock.pid,
            span,
            strength,
            claim: connected && self.host.is_writable(),
            ends_late: !handle.reports_closes(),
        };
        let claimed = self.holds.iter().any(|other| other.claim && other.span.overlaps(span));
        let outward = if hold.claim || claimed { Strength::Exclusive } else { strength };
        match self.host.set(span, Some(outward)) {
            Err(Errno::AGAIN | Errno::ACCESS) => return Ok(Some(Obstacle::Host(outward))),
            other => other?,
        }
        // Until the lock was held, the host could still change the journal mode.
        if !connected && connects() {
            self.weaken(span);
            return self.take(lock, span, strength, handle);
        }
        self.cut(span, |other| other.owner == hold.owner);
        self.add(hold);
        if claimed {
            self.weaken(span);
        }
        Ok(None)
    }

    pub fn release(&mut self, span: Span, ends: impl Fn(&Hold) -> bool) {
        if self.cut(span, ends) {
            self.weaken(span);
        }
    }

    /// Gives back to the host whatever of `span` no hold needs.
    pub fn weaken(&self, span: Span) {
        let exclusive = self.holds.iter().filter(|hold| hold.excludes_host());
        let free = span.without(self.holds.iter().map(|hold| hold.span));
        let shared = span.without(exclusive.map(|hold| hold.span).chain(free.iter().copied()));
        // Only a lack of kernel memory can fail these, and the lock then stays the stronger one.
        free.into_iter().for_each(|part| _ = self.host.set(part, None));
        shared.into_iter().for_each(|part| _ = self.host.set(part, Some(Strength::Shared)));
    }

    /// Exchanges a descriptor that has only shared locks, with no moment at which they are not held.
    pub fn move_to(&mut self, new: Descriptor) -> Result<()> {
        self.holds.iter().try_for_each(|hold| new.set(hold.span, Some(Strength::Shared)))?;
        std::mem::replace(&mut self.host, Arc::new(new)).set(Span::ALL, None)
    }

    fn cut(&mut self, span: Span, chosen: impl Fn(&Hold) -> bool) -> bool {
        let affected = |hold: &mut Hold| hold.span.overlaps(span) && chosen(hold);
        let cut: Vec<Hold> = self.holds.extract_if(.., affected).collect();
        for hold in &cut {
            let rest = hold.span.without([span]).into_iter();
            self.holds.extend(rest.map(|span| Hold { span, ..*hold }));
        }
        !cut.is_empty()
    }

    fn add(&mut self, new: Hold) {
        let kind = |hold: &Hold| (hold.owner, hold.handle, hold.strength, hold.claim);
        let continues = |hold: &mut Hold| kind(hold) == kind(&new) && hold.span.adjoins(new.span);
        let neighbours = self.holds.extract_if(.., continues);
        let span = neighbours.fold(new.span, |span, hold| span.hull(hold.span));
        self.holds.push(Hold { span, ..new });
    }
}
