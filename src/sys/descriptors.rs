//! The last few descriptors are kept for the user, who needs one to connect and stop a program that
//! has used up the rest. The kernel hands out the lowest free number, so those are the highest.

use std::os::fd::RawFd;
use std::sync::LazyLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const MOST_RESERVED: usize = 64;

/// How many this process may have. The first use raises that as far as it goes.
pub static LIMIT: LazyLock<usize> = LazyLock::new(|| {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize)
});

/// Whether a confined program must not be the cause of keeping this one.
pub fn is_reserved(descriptor: RawFd) -> bool {
    descriptor as usize >= *LIMIT - MOST_RESERVED.min(*LIMIT / 8)
}
