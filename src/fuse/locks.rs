//! Lock requests, in the view's terms.

use std::sync::Arc;

use fuser::{FileHandle, INodeNo, LockOwner, LockType, ReplyEmpty, ReplyLock, Request};

use super::convert::{caller, errno, reply_empty};
use super::waiting::Waiting;
use crate::view::{Conflict, HandleId, Lock, NodeId, Span, Strength, View, Wait};

/// A `flock`; a record lock is this with a span.
pub fn whole(ino: INodeNo, fh: FileHandle, owner: LockOwner, kind: LockType, pid: u32) -> Lock {
    let strength = match kind {
        LockType::Read => Some(Strength::Shared),
        LockType::Write => Some(Strength::Exclusive),
        LockType::Unlock => None,
    };
    Lock { node: NodeId(ino.0), handle: HandleId(fh.0), owner: owner.0, pid, span: None, strength }
}

/// With `waiting`, the caller waits for the lock until it gets a signal.
pub fn set(
    view: &Arc<View>,
    request: &Request,
    lock: Lock,
    waiting: Option<&Waiting>,
    reply: ReplyEmpty,
) {
    let (wait, parked) = waiting
        .map(|waiting| {
            let (view, wait) = (view.clone(), Arc::new(Wait::default()));
            (wait.clone(), waiting.park(request, move || view.cancel(&wait)))
        })
        .unzip();
    view.lock(caller(request), lock, wait, move |result| {
        reply_empty(reply, result);
        drop(parked);
    });
}

pub fn test(view: &View, lock: Lock, reply: ReplyLock) {
    let (span, kind, pid) = match view.conflict(&lock) {
        Ok(Some(Conflict { span, strength: Strength::Shared, pid })) => (span, LockType::Read, pid),
        Ok(Some(Conflict { span, pid, .. })) => (span, LockType::Write, pid),
        Ok(None) => (Span::ALL, LockType::Unlock, 0),
        Err(error) => return reply.error(errno(error)),
    };
    reply.locked(span.start, span.end, kind, pid);
}
