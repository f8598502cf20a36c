//! What every test shares: a throwaway machine, commands that time out, mounts that clean up.
//!
//! ```ignore
//! let fx = Fixture::new();
//! fx.workspace.write("notes.txt", "hello").write("key.pem", "secret");
//! let view = fx.mount(["--deny-read", "*.pem"]);
//! assert_eq!(view.read("notes.txt"), "hello");
//! assert_errno(fs::read(view.join("key.pem")), Errno::NOENT);
//! assert_eq!(fx.sh("ls").dir(&view).ok(), "notes.txt\n");
//! ```
//!
//! A test that only root can run is marked `#[ignore = "needs root"]`. `scripts/test` includes
//! ignored tests in root's pass, so nothing else may be ignored.

mod assert;
mod command;
mod dir;
mod fixture;
mod mount;

pub use assert::{assert_contains, assert_errno, errno_of, eventually, eventually_within};
pub use command::{Cmd, Output, Process};
pub use dir::Dir;
pub use fixture::{AXISFS, Fixture};
pub use mount::{Mount, is_mounted, mounts_under};
pub use rustix::io::Errno;
pub use rustix::process::Signal;

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Multiplies the work of the tests that have a long form. `scripts/long-tests` sets it.
pub fn effort() -> usize {
    std::env::var("AXISFS_EFFORT").map_or(1, |effort| effort.parse().unwrap())
}

/// Whatever takes longer than this has hung.
pub fn patience() -> std::time::Duration {
    std::time::Duration::from_secs(100 + 20 * effort() as u64)
}
