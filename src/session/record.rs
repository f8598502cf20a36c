//! What a session refused, with repeats counted, and the repositories made in it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::policy::{Axis, Rule};
use crate::view::{Op, Refusal, Witness};

/// Of each kind of entry, so that a flood of refusals cannot fill memory.
const MOST_KEPT: usize = 4096;

/// A refused change, or a refused read of something that exists.
#[derive(Clone, Debug)]
pub struct Refused {
    pub op: Op,
    pub path: PathBuf,
    pub axis: Axis,
    pub ask: bool,
    pub withheld: bool,
    pub rule: Option<Rule>,
    pub pid: u32,
    pub command: String,
    pub count: u64,
}

#[derive(Default)]
pub struct Record {
    /// Each with its place in the order of first refusal.
    refused: Mutex<HashMap<(Op, PathBuf), (usize, Refused)>>,
    repositories: Mutex<BTreeSet<PathBuf>>,
}

impl Record {
    pub fn refusals(&self) -> Vec<Refused> {
        let mut refused: Vec<_> = self.refused.lock().values().cloned().collect();
        refused.sort_by_key(|(order, _)| *order);
        refused.into_iter().map(|(_, refused)| refused).collect()
    }

    pub fn new_repositories(&self) -> Vec<PathBuf> {
        self.repositories.lock().iter().cloned().collect()
    }
}

impl Witness for Record {
    fn refused(&self, Refusal { op, path, axis, ask, withheld, rule, pid }: Refusal) {
        let (mut refused, path) = (self.refused.lock(), path.to_owned());
        let order = refused.len();
        if let Some((_, earlier)) = refused.get_mut(&(op, path.clone())) {
            earlier.count += 1;
        } else if order < MOST_KEPT {
            let name = std::fs::read(format!("/proc/{pid}/comm")).unwrap_or_default();
            let (command, rule) = (String::from_utf8_lossy(&name).trim_end().into(), rule.cloned());
            let first = Refused {
                op,
                path: path.clone(),
                axis,
                ask,
                withheld,
                rule,
                pid,
                command,
                count: 1,
            };
            refused.insert((op, path), (order, first));
        }
    }

    fn changed(&self, op: Op, path: &Path) {
        if path.file_name().is_some_and(|name| name == ".git") {
            let mut repositories = self.repositories.lock();
            if matches!(op, Op::Unlink | Op::Rmdir) {
                repositories.remove(path);
            } else if repositories.len() < MOST_KEPT
                && matches!(op, Op::Mkdir | Op::Create | Op::Symlink | Op::Link | Op::Rename)
            {
                repositories.insert(path.to_owned());
            }
        }
    }
}
