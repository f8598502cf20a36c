//! The messages of the control socket. `docs/protocol.md` describes them.

use std::fmt::Display;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Child, Refused};
use crate::policy::{self, Axis, Base, Explanation, Format, Narrowing, Text};

/// Raised when a client that was written for the last one could be misled.
pub const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(tag = "method", content = "params", rename_all = "lowercase", deny_unknown_fields)]
pub enum Request {
    Hello {},
    Allow(RuleChange),
    Deny(RuleChange),
    Drop(RuleChange),
    Lift {
        pattern: Text,
        cwd: Option<Text>,
        #[serde(default)]
        always: bool,
    },
    Set {
        axis: Axis,
        base: Base,
    },
    Freeze {},
    Thaw {},
    Reload {},
    Why {
        paths: Vec<Text>,
    },
    Filter {
        paths: Vec<Text>,
    },
    Show {
        #[serde(default)]
        format: Format,
    },
    Log {
        #[serde(default)]
        follow: bool,
    },
    Watch {},
    Answer {
        ask: u64,
        answer: Choice,
    },
    Read {
        path: Text,
        offset: Option<u64>,
        limit: Option<u64>,
    },
    Bytes {
        path: Text,
        offset: Option<u64>,
        length: Option<u64>,
    },
    Stat {
        path: Text,
    },
    List {
        #[serde(default)]
        path: Text,
    },
    Changes {},
    /// Comes with a channel, on which `run` does the rest.
    Child(Box<Child>),
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RuleChange {
    pub axis: Axis,
    pub pattern: Text,
    /// Where a relative pattern starts, if that is in the workspace.
    pub cwd: Option<Text>,
    #[serde(default)]
    pub always: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Hello {
    pub protocol: u32,
    pub name: String,
    /// The daemon's.
    pub pid: u32,
    pub mode: String,
    pub workspace: Text,
    pub mountpoint: Option<Text>,
    pub command: Option<Text>,
    pub parent: Option<String>,
    pub socket: Text,
    pub started: Timestamp,
    pub fixed: bool,
    pub frozen: bool,
    /// Why everything is refused.
    pub fault: Option<String>,
}

/// What a change of policy came to.
#[derive(Default, Serialize, Deserialize)]
pub struct Changed {
    /// What the write axis lost to the read axis by this change.
    pub narrowing: Narrowing,
    pub notes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Explained {
    pub answers: Vec<Explanation>,
    /// By axis.
    pub bases: [Base; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Choice {
    Once,
    Session,
    Always,
    No,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Ask {
    pub id: u64,
    /// A program is waiting for the answer. Otherwise it was refused, and may try again.
    pub waiting: bool,
    pub choices: Vec<Choice>,
    #[serde(flatten)]
    pub about: Refused,
}

/// A notification.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "method", content = "params", rename_all = "lowercase")]
pub enum Event {
    Refused(Refused),
    Ask(Ask),
    /// An ask is no longer open.
    Settled {
        ask: u64,
    },
    Change(Change),
    /// The client read too slowly, and has missed some.
    Behind {},
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub absolute_path: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub absent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    ParseError,
    InvalidRequest,
    UnknownMethod,
    BadRequest,
    BadPolicy,
    /// Not on this socket, or not in a fixed session.
    Forbidden,
    NotFound,
    OutsideWorkspace,
    TooLarge,
    NotText,
    NotRegularFile,
    NotDirectory,
    Failed,
}

#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct Failure {
    #[serde(rename = "error")]
    pub code: Code,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Failure>;

impl Code {
    pub fn because(self, message: impl Display) -> Failure {
        Failure { code: self, message: message.to_string() }
    }

    /// JSON-RPC's own number where it has one.
    pub(super) fn number(self) -> i32 {
        match self {
            Self::ParseError => -32700,
            Self::InvalidRequest => -32600,
            Self::UnknownMethod => -32601,
            Self::BadRequest => -32602,
            _ => -32000,
        }
    }
}

impl From<policy::Error> for Failure {
    fn from(error: policy::Error) -> Self {
        Code::BadPolicy.because(error)
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Code::Failed.because(error)
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Code::Failed.because(error)
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Code::Failed.because(format_args!("{error:#}"))
    }
}
