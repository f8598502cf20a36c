//! Patterns, and the automaton that matches them one path component at a time.

mod automaton;
mod glob;
mod pattern;

pub(super) use automaton::{Automaton, Name, NodeId, Root};
pub(super) use pattern::{Anchor, Pattern, Segment, escape};

/// Why a pattern is not one.
pub(super) type Flaw = &'static str;
