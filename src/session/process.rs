//! Which process made a request.

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::AsFd;

use crate::sys::namespace::process_of;

pub struct Process {
    /// 0 if that cannot be told.
    pub pid: u32,
    pub command: String,
}

pub struct Processes {
    namespace: Option<File>,
}

impl Processes {
    pub fn new() -> Self {
        Self { namespace: File::open("/proc/self/ns/pid").ok() }
    }

    pub fn identify(&self, thread: u32) -> Process {
        let translated = self.namespace.as_ref().and_then(|it| process_of(it.as_fd(), thread).ok());
        let pid = translated.or_else(|| leader_of(thread)).unwrap_or(0);
        let mut name = [0; 64];
        let length = File::open(format!("/proc/{pid}/comm")).and_then(|mut it| it.read(&mut name));
        let name = &name[..length.unwrap_or(0).saturating_sub(1)];
        Process { pid, command: String::from_utf8_lossy(name).into() }
    }
}

/// The slower way, for kernels before 6.11.
fn leader_of(thread: u32) -> Option<u32> {
    let status = fs::read(format!("/proc/{thread}/status")).ok()?;
    let line = status.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"Tgid:"))?;
    str::from_utf8(line).ok()?.trim().parse().ok()
}
