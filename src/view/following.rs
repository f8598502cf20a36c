//! Keeping files true while they are open.
//!
//! The kernel answers reads from its pages without asking. Events reach a node by its name, so a
//! file that has lost it, has others, or lies where nothing is watched is polled instead.

use std::time::Duration;

use foldhash::HashMap;
use parking_lot::{Condvar, Mutex};
use rustix::fs::OFlags;

use super::call::DAEMON;
use super::coherence::Stale;
use super::create::UNNAMED;
use super::nodes::{NodeId, shrink};
use super::pages::UNKNOWN_CONTENT;
use super::stat::Stat;
use super::{Op, View};
use crate::policy::Storage;

const INTERVAL: Duration = Duration::from_millis(25);

#[derive(Default)]
pub struct Polled {
    /// The version that each file had when its pages were last known to be current.
    versions: Mutex<HashMap<NodeId, u64>>,
    changed: Condvar,
}

impl Polled {
    /// The node is polled until it has no handle that reads.
    pub fn add(&self, id: NodeId, current: Option<&Stat>) {
        self.versions.lock().entry(id).or_insert(current.map_or(UNKNOWN_CONTENT, lasting_version));
        self.changed.notify_one();
    }

    pub fn wake(&self) {
        let _versions = self.versions.lock();
        self.changed.notify_one();
    }
}

impl View {
    /// Needs a thread of its own, since a network filesystem may keep it waiting.
    pub fn poll_open_files(&self) {
        let Polled { versions, changed } = &self.polled;
        while !self.coherence.is_stopped() {
            let mut polled = versions.lock();
            polled.retain(|&id, _| self.handles.reader(id).is_some());
            shrink(&mut polled);
            changed.wait_while(&mut polled, |it| it.is_empty() && !self.coherence.is_stopped());
            drop(polled);
            std::thread::sleep(INTERVAL);
            let polled = versions.lock().clone();
            for (id, version) in polled {
                if let Some(stat) = self.stat_open(id).filter(|stat| stat.version() != version) {
                    versions.lock().insert(id, lasting_version(&stat));
                    self.renew_contents(vec![id]);
                }
            }
        }
    }

    /// Starts to poll the open files whose names the host has taken away.
    pub(super) fn poll_renamed(&self, stale: &Stale) {
        for id in self.handles.open_nodes() {
            let nodes = self.nodes.lock();
            let mut names = nodes.names(id).peekable();
            let in_doubt = names.peek().is_none() || names.any(|name| stale.objects.contains(name));
            drop(names);
            drop(nodes);
            let is_lost = || {
                self.call(DAEMON, Op::Stat, |call| {
                    call.visible(id).is_ok_and(|subject| {
                        subject.cursor.storage() != Storage::Scratch
                            && !subject.path().ends_with(UNNAMED)
                            && call.hold_by_name(&subject, OFlags::PATH).is_err()
                    })
                })
            };
            if in_doubt && is_lost() {
                self.polled.add(id, None);
            }
        }
    }

    pub(super) fn stat_open(&self, id: NodeId) -> Option<Stat> {
        self.store.disk.stat(self.handles.reader(id)?.file()).ok()
    }
}

fn lasting_version(stat: &Stat) -> u64 {
    if stat.is_settled() { stat.version() } else { UNKNOWN_CONTENT }
}
