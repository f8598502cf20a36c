//! System calls that no crate wraps safely. All `unsafe` code is here.
#![allow(unsafe_code)]

pub mod descriptors;
pub mod device;
pub mod fanotify;
pub mod fork;
pub mod interrupt;
pub mod memory;
pub mod mounts;
pub mod namespace;
pub mod priority;
pub mod process;
pub mod thread;
