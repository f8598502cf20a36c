//! Axes, patterns, groups and layers, resolved into the one judge. Nothing here needs a mount.

mod verdict;

pub use verdict::{Axis, Kind, Move, Object, Read, Rule, Storage, Verdict, Write};
