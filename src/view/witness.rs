//! What the view reports to its session.

use std::path::Path;
use std::sync::mpsc::Sender;

use serde::{Deserialize, Serialize};

use crate::policy::{Axis, Rule};

/// What a program asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Op {
    Lookup,
    Stat,
    Access,
    List,
    Readlink,
    Open,
    Read,
    Write,
    Create,
    Mkdir,
    Symlink,
    Link,
    Rename,
    Unlink,
    Rmdir,
    Setattr,
    Getxattr,
    Setxattr,
    /// Only in a log: the policy's files stopped making sense.
    Policy,
    /// Only in a log: refusals were left out.
    Flood,
}

impl std::fmt::Display for Op {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// How an ask ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Once,
    /// The policy has changed, and now decides by itself.
    Moot,
    No,
    Interrupted,
}

/// To be called with how an ask ended.
pub type Ticket = Box<dyn FnOnce(Answer) + Send>;

/// A refused change, or a refused read of something that exists.
pub struct Refusal<'a> {
    pub op: Op,
    pub path: &'a Path,
    pub axis: Axis,
    /// The verdict was ask, not deny.
    pub ask: bool,
    /// The path is denied but shown, because git tracks it.
    pub withheld: bool,
    /// The path is not readable either.
    pub unreadable: bool,
    pub rule: Option<&'a Rule>,
    /// The calling thread, or 0 if it lies outside the mount's PID namespace.
    pub pid: u32,
}

impl<'a> Refusal<'a> {
    /// An outright denial of a path that is otherwise readable.
    pub fn new(op: Op, path: &'a Path, axis: Axis, rule: Option<&'a Rule>, pid: u32) -> Self {
        Self { op, path, axis, ask: false, withheld: false, unreadable: false, rule, pid }
    }
}

/// Called on a request's thread before it is answered, so it must be quick and must not call
/// back into the view.
pub trait Witness: Send + Sync {
    fn refused(&self, refusal: Refusal);

    /// Asks the user about an open, unless nobody is there to send an `answer`.
    fn ask(&self, refusal: Refusal, answer: Sender<Answer>) -> Option<Ticket>;

    /// Uses up the user's approval of one change that was refused before.
    fn approves_once(&self, op: Op, path: &Path) -> bool;

    /// The entry at `path` was made, changed or removed.
    fn changed(&self, op: Op, path: &Path);

    /// An entry was renamed, or two were exchanged.
    fn moved(&self, from: &Path, to: &Path);
}
