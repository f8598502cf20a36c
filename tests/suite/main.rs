//! Tests through real mounts and real tools.

mod doctor;
mod import;
mod live;
mod manual;
mod model;
mod mount;
mod ordinary;
mod policy;
mod run;
mod shell;
mod support;
