//! The only code that knows fuser: it turns requests into calls on a view, and mounts.

mod adapter;
mod asking;
mod cache;
pub mod companion;
mod convert;
mod courier;
mod descriptor;
mod locks;
mod mountpoint;
mod pace;
mod server;
mod waiting;

pub use descriptor::Descriptor;
pub use mountpoint::{Mountpoint, check_device, fusermount, mount_data, no_device};
pub use server::Server;
