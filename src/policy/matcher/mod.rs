//! Patterns, and the automaton that matches them one path component at a time.

mod automaton;
mod glob;
mod pattern;

pub(super) use automaton::{Automaton, Name, NodeId, Root};
pub use glob::Glob;
pub use pattern::escape;
pub(super) use pattern::{Anchor, Pattern, Segment, with_literal_root};

/// Why a pattern is not one.
pub(super) type Flaw = &'static str;
