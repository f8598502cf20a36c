//! A view of real files in which every read is judged against a read axis, and every change
//! against a write axis intersected with it.
//!
//! Imports run one way, down this list: `cli`, `sandbox`, `session`, `fuse`, `view`, [`policy`],
//! `sys`.

pub mod cli;
mod fuse;
pub mod policy;
mod sandbox;
mod session;
mod sys;
mod view;
