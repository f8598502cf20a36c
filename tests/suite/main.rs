//! Tests through real mounts and real tools.

mod support;
