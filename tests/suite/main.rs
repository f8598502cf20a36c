//! Tests through real mounts and real tools.

mod mount;
mod support;
