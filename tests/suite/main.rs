//! Tests through real mounts and real tools.

mod mount;
mod run;
mod support;
