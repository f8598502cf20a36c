//! Axes, patterns, groups and layers, resolved into the one judge. Nothing here needs a mount.
//!
//! A [`Context`] is captured once. [`Layer`]s are loaded, merged into one list of [`Statement`]s and
//! compiled into an automaton over path components, which a [`Cursor`] walks to reach a [`Verdict`].
//! A change of policy is another [`Policy::resolve`] with the same context.

mod amendment;
mod builtin;
mod command;
mod compile;
mod context;
mod cursor;
mod describe;
mod document;
mod error;
mod folding;
mod git;
mod host;
pub mod import;
mod inquiry;
mod layer;
mod matcher;
mod merge;
mod position;
mod reload;
mod report;
mod resolved;
mod statement;
mod table;
mod text;
mod transcripts;
mod trust;
mod verdict;

pub use amendment::{Amendment, Saved, Verb};
pub use builtin::SOURCE as BUILT_IN;
pub use command::Command;
pub use context::{Context, Dirs, Environment, Mode};
pub use cursor::Cursor;
pub use describe::{Audience, Explanation, Format};
pub use error::Error;
pub use folding::Folding;
pub use git::MAX_SECRET_BYTES;
pub use inquiry::{Answer, Inquiry};
pub use layer::{
    AxisLayer, FILE_NAME, FileCaps, Group, Layer, Mention, Provenance, load_layers, read_pipe,
};
pub use matcher::escape;
pub use merge::{Merged, MergedAxis};
pub use reload::{reload, sources};
pub use report::Narrowing;
pub use resolved::Policy;
pub use statement::{Base, Effect, Only, Origin, Statement};
pub use text::{Text, json, printable};
pub use trust::Candidate;
pub use verdict::{Axis, Kind, Move, Object, Read, Rule, Storage, Verdict, Write};
