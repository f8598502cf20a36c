//! Tests through real mounts and real tools.

mod model;
mod mount;
mod ordinary;
mod policy;
mod run;
mod support;
