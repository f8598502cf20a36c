//! A FUSE filesystem that puts a policy between a program and real files: one axis says what it
//! may see, and a second which of that it may change.
//!
//! Imports run one way, down this list: `cli`, `sandbox`, `session`, `fuse`, `view`, [`policy`],
//! `sys`.
//!
//! # Judging paths in a harness
//!
//! A harness that opens files for a model can ask the judge that a mount would ask. This takes no
//! FUSE and no privilege. An answer holds only for the moment at which it is given, so where the
//! model can also change the tree, read through a session's file service instead.
//!
//! ```
//! use std::path::Path;
//! use std::sync::Arc;
//!
//! use axisfs::policy::{
//!     Context, Environment, Inquiry, Layer, Mode, Policy, Read, Write, load_layers,
//! };
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let project = tempfile::tempdir()?;
//! # let project = project.path();
//! let environment = Environment::current()?;
//! # let environment = Environment { variables: [("HOME".into(), project.join("home").into())].into(), ..environment };
//! let context = Context::capture(Some(project), Mode::Mount, environment)?;
//!
//! // The user's and the project's rules, then the harness's own.
//! let mut layers = load_layers(&context, None)?;
//! layers.push(Layer::parse(Path::new("harness"), br#"write.deny = ["./migrations"]"#)?);
//! let policy = Policy::resolve(Arc::new(context), layers)?;
//!
//! // An inquiry follows symlinks, as opening the path would.
//! let mut inquiry = Inquiry::new(&policy);
//! assert_eq!(inquiry.answer(&project.join(".env")).verdict.read, Read::Deny);
//!
//! let verdict = inquiry.answer(&project.join("migrations/001.sql")).verdict;
//! assert_eq!((verdict.read, verdict.write), (Read::Allow, Write::Deny));
//! assert_eq!(verdict.write_rule.map(|rule| rule.source.as_str()), Some("harness:1"));
//! # Ok(())
//! # }
//! ```

pub mod cli;
mod fuse;
pub mod policy;
mod sandbox;
mod session;
mod sys;
mod view;

#[doc(hidden)]
pub use sys::memory::Allocator;
