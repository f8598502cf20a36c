//! What the judge is told about a path, and what it answers.

use serde::{Deserialize, Serialize};

/// One of the two things that are judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Axis {
    Read,
    Write,
}

impl Axis {
    pub const BOTH: [Self; 2] = [Self::Read, Self::Write];
}

/// What is at a path, or is about to be put there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Directory,
    Symlink,
    /// A regular file, a FIFO, a socket or a device.
    File,
    /// Nothing is there. Judged as a file, except that it has no content to keep secret.
    Absent,
}

/// The object at a judged path. A bare [`Kind`] is one whose content is unknown.
pub trait Object {
    fn kind(&self) -> Kind;

    /// The bytes of a regular file no longer than `limit`. Asked only of a secret that git tracks.
    fn content(&self, _limit: u64) -> Option<Vec<u8>> {
        None
    }

    /// Whether a file has several hard links. Asked only of a move.
    fn is_linked(&self) -> bool {
        true
    }
}

impl Object for Kind {
    fn kind(&self) -> Kind {
        *self
    }
}

/// The content of a regular file with one name.
impl Object for Vec<u8> {
    fn kind(&self) -> Kind {
        Kind::File
    }

    fn content(&self, limit: u64) -> Option<Vec<u8>> {
        (self.len() as u64 <= limit).then(|| self.clone())
    }

    fn is_linked(&self) -> bool {
        false
    }
}

/// How much of a path can be seen, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Read {
    /// It does not exist.
    Deny,
    /// Denied, but git tracks it: it has a name and attributes, and does not open.
    Withheld,
    /// A directory or symlink on the way to something visible.
    Traverse,
    Ask,
    Allow,
}

/// Whether a path can be changed, from least to most. Never more than its [`Read`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Write {
    Deny,
    Ask,
    Allow,
}

/// Where changes to a path land.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Storage {
    /// In the real files.
    Host,
    /// In the real files, but some path below it is scratch.
    AboveScratch,
    /// In the workspace's private layer.
    Scratch,
}

/// A rule as its author wrote it, and where.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Rule {
    pub pattern: String,
    pub source: String,
    pub group: Option<String>,
}

impl std::fmt::Display for Rule {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { pattern, source, group } = self;
        match group {
            Some(group) => write!(formatter, "`{pattern}` (group {group}, {source})"),
            None => write!(formatter, "`{pattern}` ({source})"),
        }
    }
}

/// The judge's answer for one path. A rule is `None` where the base decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict<'p> {
    pub read: Read,
    pub write: Write,
    pub read_rule: Option<&'p Rule>,
    pub write_rule: Option<&'p Rule>,
    /// Refuses writing to the content while the file has several hard links.
    pub linked_rule: Option<&'p Rule>,
    /// A tracked secret that is allowed only because its content is already known to the session.
    pub vouched: bool,
}

/// The judge's answer for one entry of a rename or a hard link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move<'p> {
    /// It may move, and so may anything below it.
    Allowed,
    /// It may move, but rules tell the two ends apart further down: judge its entries too.
    LookInside,
    Refused(Axis, Option<&'p Rule>),
}
