//! What a session refused, with repeats counted.
//!
//! A request's thread only counts. A writer, started with the first refusal, hands on what has
//! gathered a few times a second.

use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};
use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;
use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};

use super::connection::spawn;
use super::feed::{Feed, Reader};
use super::log_file::LogFile;
use super::process::Process;
use crate::policy::{Axis, Rule};
use crate::view::{Op, Refusal};

const PAUSE: Duration = Duration::from_millis(100);
/// Of distinct refusals, by [`Refused::weight`], both waiting for the writer and kept.
const MOST_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Deny,
    Ask,
}

/// A refused change, or a refused read of something that exists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refused {
    /// Of the first; `pid` is the last's.
    pub time: Timestamp,
    pub op: Op,
    #[serde(with = "as_text")]
    pub path: PathBuf,
    pub axis: Axis,
    pub verdict: Verdict,
    pub rule: Option<Rule>,
    pub pid: u32,
    pub command: String,
    pub count: u64,
    /// The path is denied but shown, because git tracks it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub withheld: bool,
    /// The change would need the read axis too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unreadable: bool,
}

impl Refused {
    pub(super) fn new(refusal: &Refusal, Process { pid, command }: Process) -> Self {
        let Refusal { op, path, axis, ask, withheld, rule, .. } = *refusal;
        let unreadable = refusal.unreadable && axis == Axis::Write;
        let verdict = if ask { Verdict::Ask } else { Verdict::Deny };
        let (time, path, rule) = (Timestamp::now(), path.into(), rule.cloned());
        Self { time, op, path, axis, verdict, rule, pid, command, count: 1, withheld, unreadable }
    }

    /// A line about the session itself. The rule's source says what happened.
    pub(super) fn notice(op: Op, path: &Path, rule: Rule, count: u64) -> Self {
        let refusal = Refusal::new(op, path, Axis::Read, Some(&rule), 0);
        let daemon = Process { pid: std::process::id(), command: "axisfs".into() };
        Self { count, ..Self::new(&refusal, daemon) }
    }

    pub fn is_notice(&self) -> bool {
        matches!(self.op, Op::Policy | Op::Flood)
    }

    /// What the refusals of one flood have in common.
    fn kind(&self) -> impl std::hash::Hash + Eq {
        (self.op, self.axis, self.verdict, &self.rule, &self.command)
    }

    /// No less than the length of its line.
    fn weight(&self) -> usize {
        let escaped = |bytes: &[u8]| -> usize {
            bytes
                .iter()
                .map(|byte| if (b'#'..=b'~').contains(byte) && *byte != b'\\' { 1 } else { 8 })
                .sum()
        };
        let rule = self
            .rule
            .iter()
            .flat_map(|rule| [&rule.pattern, &rule.source].into_iter().chain(&rule.group));
        let texts = rule.chain([&self.command]).map(|text| escaped(text.as_bytes()));
        256 + escaped(self.path.as_os_str().as_encoded_bytes()) + texts.sum::<usize>()
    }
}

/// Distinct refusals, in the order of their first.
#[derive(Default)]
pub struct Tally {
    pub entries: Vec<Refused>,
    /// By a keyed hash, so that nobody can choose a path that passes for another.
    places: HashMap<u64, usize>,
    hasher: std::hash::RandomState,
    weight: usize,
}

impl Tally {
    pub fn add(&mut self, refused: Refused) {
        let key = std::hash::BuildHasher::hash_one(&self.hasher, (refused.kind(), &refused.path));
        match self.places.entry(key) {
            Entry::Occupied(place) => {
                let earlier = &mut self.entries[*place.get()];
                earlier.count = earlier.count.saturating_add(refused.count);
                earlier.pid = refused.pid;
            }
            Entry::Vacant(place) => {
                place.insert(self.entries.len());
                self.weight += refused.weight();
                self.entries.push(refused);
            }
        }
    }

    /// Makes room at the cost of the commonest kinds, oldest first, so that a flood displaces only
    /// itself. Says whether it had to.
    fn thin(&mut self) -> bool {
        if self.weight <= MOST_BYTES {
            return false;
        }
        let Self { entries, mut weight, .. } = std::mem::take(self);
        let mut later = HashMap::<_, usize>::default();
        let mut ranked: Vec<_> = (entries.iter().enumerate().rev())
            .map(|(at, entry)| {
                let later = later.entry(entry.kind()).and_modify(|later| *later += 1).or_default();
                (std::cmp::Reverse(*later), at)
            })
            .collect();
        drop(later);
        ranked.sort_unstable();
        let (mut kept, mut lost) = (vec![true; entries.len()], 0u64);
        for (_, at) in ranked {
            if weight > MOST_BYTES / 2 {
                weight -= entries[at].weight();
                (kept[at], lost) = (false, lost.saturating_add(entries[at].count));
            }
        }
        entries.into_iter().zip(kept).filter(|(_, kept)| *kept).for_each(|(it, _)| self.add(it));
        let source = "the log was full, so refusals of the commonest kinds were left out".into();
        let rule = Rule { pattern: "/".into(), source, group: None };
        self.add(Refused::notice(Op::Flood, "/".as_ref(), rule, lost));
        true
    }
}

pub struct Log {
    /// What the writer has not seen, and whether it is to stop.
    fresh: Mutex<(Tally, bool)>,
    news: Condvar,
    writer: Once,
    kept: Mutex<(Tally, Option<LogFile>)>,
    followers: Feed<Refused>,
}

impl Log {
    pub fn new(file: Option<LogFile>) -> Self {
        Self {
            fresh: Mutex::default(),
            news: Condvar::new(),
            writer: Once::new(),
            kept: Mutex::new((Tally::default(), file)),
            followers: Feed::default(),
        }
    }

    pub fn add(self: &Arc<Self>, refused: Refused) {
        let (fresh, _) = &mut *self.fresh.lock();
        fresh.add(refused);
        fresh.thin();
        self.news.notify_one();
        self.writer.call_once(|| {
            let log = self.clone();
            // Without it, the log is written whenever it is read, and at the end.
            let _ = spawn("log", move || log.write_until_closed());
        });
    }

    /// Everything so far and, to `follow`, everything after that.
    pub fn read(&self, follow: bool) -> (Vec<Refused>, Option<Arc<Reader<Refused>>>) {
        let kept = self.flush();
        (kept.0.entries.clone(), follow.then(|| self.follow()))
    }

    pub fn follow(&self) -> Arc<Reader<Refused>> {
        self.followers.subscribe(Vec::new())
    }

    pub fn close(&self) {
        self.fresh.lock().1 = true;
        self.news.notify_one();
        drop(self.flush());
    }

    fn write_until_closed(&self) {
        loop {
            let mut fresh = self.fresh.lock();
            self.news
                .wait_while(&mut fresh, |(fresh, closed)| fresh.entries.is_empty() && !*closed);
            if fresh.1 {
                return;
            }
            drop(fresh);
            drop(self.flush());
            std::thread::sleep(PAUSE);
        }
    }

    fn flush(&self) -> parking_lot::MutexGuard<'_, (Tally, Option<LogFile>)> {
        let mut guard = self.kept.lock();
        let (kept, file) = &mut *guard;
        let fresh = std::mem::take(&mut self.fresh.lock().0).entries;
        for refused in &fresh {
            self.followers.publish(|| refused.clone());
            kept.add(refused.clone());
        }
        let thinned = kept.thin();
        if let Some(file) = file {
            file.update(&fresh, &kept.entries, thinned);
        }
        guard
    }
}

mod as_text {
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::policy::Text;

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        Text::from(path).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        Ok(Text::deserialize(deserializer)?.path().into())
    }
}
