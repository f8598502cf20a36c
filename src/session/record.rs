//! What the view reports, passed on to the log, the asks and the feed of changes. A child's
//! reports also go to its ancestors.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Sender;

use parking_lot::Mutex;

use super::asks::Asks;
use super::feed::{Feed, Reader};
use super::log::{Log, Refused};
use super::process::Processes;
use super::protocol::Event;
use crate::policy::{Axis, Rule};
use crate::view::{Answer, Op, Refusal, Ticket, Witness};

const MOST_REPOSITORIES: usize = 4096;

/// A path that was changed and, if by a rename, the other end of that.
pub type Touched = (PathBuf, Option<PathBuf>);

pub struct Record {
    pub log: Arc<Log>,
    /// Shared by a whole family.
    pub asks: Arc<Asks>,
    pub watchers: Arc<Feed<Event>>,
    pub changes: Feed<Touched>,
    repositories: Mutex<BTreeSet<PathBuf>>,
    processes: Processes,
    parent: Option<Arc<Record>>,
}

impl Record {
    pub fn new(log: Log, parent: Option<Arc<Record>>) -> Self {
        Self {
            log: Arc::new(log),
            asks: parent.as_ref().map(|parent| parent.asks.clone()).unwrap_or_default(),
            watchers: Arc::default(),
            changes: Feed::default(),
            repositories: Mutex::default(),
            processes: Processes::new(),
            parent,
        }
    }

    /// This record, then its ancestors.
    pub fn lineage(&self) -> impl Iterator<Item = &Record> {
        std::iter::successors(Some(self), |record| record.parent.as_deref())
    }

    pub fn new_repositories(&self) -> Vec<PathBuf> {
        self.repositories.lock().iter().cloned().collect()
    }

    /// The open asks, and then those that come and go.
    pub fn watch(&self) -> Arc<Reader<Event>> {
        self.asks.watch(self)
    }

    /// Says why everything is refused from now on.
    pub fn fault(&self, workspace: &Path, rule: Rule) {
        super::tell(&rule.source);
        self.log.add(Refused::notice(Op::Policy, workspace, rule, 1));
    }

    fn describe(&self, refusal: &Refusal) -> Refused {
        Refused::new(refusal, self.processes.identify(refusal.pid))
    }

    fn touch(&self, op: Op, path: &Path, other_end: Option<&Path>) {
        let is_repository = path.as_os_str().as_encoded_bytes().ends_with(b"/.git");
        for record in self.lineage() {
            if is_repository {
                record.note_repository(op, path);
            }
            if !matches!(op, Op::Mkdir | Op::Rmdir) {
                record.changes.publish(|| (path.into(), other_end.map(Into::into)));
            }
        }
    }

    fn note_repository(&self, op: Op, path: &Path) {
        let mut repositories = self.repositories.lock();
        if matches!(op, Op::Unlink | Op::Rmdir) {
            repositories.remove(path);
        } else if repositories.len() < MOST_REPOSITORIES
            && matches!(op, Op::Mkdir | Op::Create | Op::Symlink | Op::Link | Op::Rename)
        {
            repositories.insert(path.to_owned());
        }
    }
}

impl Witness for Record {
    fn refused(&self, refusal: Refusal) {
        // The view follows this up with a question.
        if refusal.ask && refusal.op == Op::Open {
            return;
        }
        let refused = self.describe(&refusal);
        if refusal.ask && refusal.axis == Axis::Write {
            self.asks.queue(self, &refused);
        }
        self.lineage().for_each(|record| record.log.add(refused.clone()));
    }

    fn ask(&self, refusal: Refusal, answer: Sender<Answer>) -> Option<Ticket> {
        let about = self.describe(&refusal);
        let logs: Vec<_> = self.lineage().map(|record| record.log.clone()).collect();
        let id = self.asks.put(self, &about, answer);
        let log_refusal = move || logs.iter().for_each(|log| log.add(about.clone()));
        let Some(id) = id else {
            log_refusal();
            return None;
        };
        let asks = self.asks.clone();
        Some(Box::new(move |answer| {
            asks.settle(id, answer);
            if matches!(answer, Answer::No | Answer::Interrupted) {
                log_refusal();
            }
        }))
    }

    fn approves_once(&self, op: Op, path: &Path) -> bool {
        self.asks.use_pass(self, op, path)
    }

    fn changed(&self, op: Op, path: &Path) {
        self.touch(op, path, None);
    }

    fn moved(&self, from: &Path, to: &Path) {
        self.touch(Op::Rename, from, Some(to));
        self.touch(Op::Rename, to, Some(from));
    }
}
