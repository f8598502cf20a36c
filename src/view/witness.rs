//! What the view reports to its session.

use std::path::Path;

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
}

/// A refused change, or a refused read of something that exists.
pub struct Refusal<'a> {
    pub op: Op,
    pub path: &'a Path,
    pub axis: Axis,
    /// The verdict was ask, not deny.
    pub ask: bool,
    /// The path is denied but shown, because git tracks it.
    pub withheld: bool,
    pub rule: Option<&'a Rule>,
    /// The calling thread, or 0 if it lies outside the mount's PID namespace.
    pub pid: u32,
}

/// Called on a request's thread before it is answered, so it must be quick and must not call
/// back into the view.
pub trait Witness: Send + Sync {
    fn refused(&self, refusal: Refusal);

    /// The entry at `path` was made, changed or removed.
    fn changed(&self, op: Op, path: &Path);
}
