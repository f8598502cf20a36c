//! Where threads run, and how much else wants to.

use std::fs::File;
use std::io::Read;

use rustix::thread::{CpuSet, Pid, sched_getaffinity, sched_setaffinity};

pub struct Machine {
    pub cores: usize,
    /// Where the daemon may run.
    allowed: CpuSet,
}

pub struct Survey {
    /// The cores that the callers last ran on, each once.
    pub cores: Vec<usize>,
    /// Runnable threads other than the callers and the one that looked.
    pub others: usize,
}

impl Machine {
    pub fn new() -> Machine {
        let allowed = sched_getaffinity(None).unwrap_or_default();
        Machine { cores: (allowed.count() as usize).max(1), allowed }
    }

    pub fn survey(&self, callers: impl Iterator<Item = u32>) -> Survey {
        let runnable = parse("/proc/loadavg", |text| text.split([' ', '/']).nth(3)?.parse().ok());
        let mut survey =
            Survey { cores: Vec::new(), others: runnable.unwrap_or(usize::MAX).saturating_sub(1) };
        for (running, core) in callers.filter_map(whereabouts) {
            survey.others = survey.others.saturating_sub(running.into());
            if core < CpuSet::MAX_CPU && self.allowed.is_set(core) && !survey.cores.contains(&core)
            {
                survey.cores.push(core);
            }
        }
        survey
    }

    /// Another core than `core`, if there is one.
    pub fn beside(&self, core: usize) -> usize {
        let mut others = (1..CpuSet::MAX_CPU).map(|step| (core + step) % CpuSet::MAX_CPU);
        others.find(|&other| self.allowed.is_set(other)).unwrap_or(core)
    }

    /// With no core, lets the thread run anywhere again. Failing costs only speed.
    pub fn pin(&self, thread: Pid, core: Option<usize>) {
        let mut only = CpuSet::new();
        core.inspect(|&core| only.set(core));
        let _ = sched_setaffinity(Some(thread), if core.is_some() { &only } else { &self.allowed });
    }
}

/// Whether a thread is runnable, and its last core.
fn whereabouts(thread: u32) -> Option<(bool, usize)> {
    parse(&format!("/proc/{thread}/stat"), |text| {
        let mut fields = text.rsplit(')').next()?.split_whitespace();
        Some((fields.next()? == "R", fields.nth(35)?.parse().ok()?))
    })
}

fn parse<T>(path: &str, pick: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    let mut bytes = [0; 1024];
    let length = File::open(path).ok()?.read(&mut bytes).ok()?;
    pick(&String::from_utf8_lossy(&bytes[..length]))
}
