//! Opens that wait for the user, and what an answer of "once" admits.
//!
//! An approval only ever turns ask into allow. It belongs to one call, and to the handle that the
//! call opens, so a deny that comes later still holds.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use rustix::fs::OFlags;
use rustix::io::{Errno, Result};

use super::store::Held;
use super::{Answer, Call, Caller, HandleId, NodeId, Op, Opening, Refusal, Ticket, View};
use crate::policy::{Axis, Read, Write};

/// An open that the user has been asked about.
pub struct Question {
    caller: Caller,
    node: NodeId,
    flags: OFlags,
    axis: Axis,
    /// Held, so that its inode number cannot pass to another file.
    object: Held,
    ticket: Ticket,
}

impl Call<'_> {
    /// Follows up an open that was refused. With `Ok`, the answer will be sent to `answer`.
    pub fn ask(&self, node: NodeId, flags: OFlags, answer: Sender<Answer>) -> Result<Question> {
        let subject = self.subject(node, None)?;
        let reads_only = flags & (OFlags::RWMODE | OFlags::TRUNC) == OFlags::RDONLY;
        let (axis, rule) = match subject.verdict {
            verdict if reads_only && verdict.read == Read::Ask => (Axis::Read, verdict.read_rule),
            verdict if !reads_only && verdict.write == Write::Ask => {
                (Axis::Write, verdict.write_rule)
            }
            _ => return Err(Errno::ACCESS),
        };
        let object = self.hold(&subject, OFlags::PATH)?;
        let refusal = Refusal { ask: true, ..self.refusal(subject.path(), axis, rule) };
        let ticket = self.view.witness.ask(refusal, answer).ok_or(Errno::ACCESS)?;
        Ok(Question { caller: self.caller, node, flags, axis, object, ticket })
    }

    /// An open file. From here on the call has whatever approval it was opened with.
    pub(super) fn file_of(&self, node: NodeId, handle: HandleId) -> Result<Arc<File>> {
        let handle = self.view.handles.get(node, handle)?;
        self.approved.set(handle.approved.get().copied().flatten());
        Ok(handle.file())
    }

    pub(super) fn is_approved_to_write(&self, path: &Path) -> bool {
        if self.approved.get().is_none() && self.view.witness.approves_once(self.op, path) {
            self.approved.set(Some(Axis::Write));
        }
        self.approved.get() == Some(Axis::Write)
    }
}

impl View {
    pub fn resume(&self, question: Question, answer: Answer) -> Result<Opening> {
        let Question { caller, node, flags, axis, object, ticket } = question;
        ticket(answer);
        let approved = match answer {
            Answer::Once => Some(axis),
            Answer::Moot => None,
            Answer::No => return Err(Errno::ACCESS),
            Answer::Interrupted => return Err(Errno::INTR),
        };
        self.call(caller, Op::Open, |call| {
            if !self.nodes.lock().stands_for(node, &object.stat) {
                return Err(Errno::STALE);
            }
            call.approved.set(approved);
            call.open(node, flags)
        })
    }
}
