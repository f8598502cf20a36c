//! Questions for the user: opens that wait for an answer, and refused changes that may be retried.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Sender;

use parking_lot::Mutex;

use super::Session;
use super::feed::{Feed, Reader};
use super::log::Refused;
use super::protocol::{Ask, Changed, Choice, Code, Event, Result};
use super::record::Record;
use super::rules::Edit;
use crate::policy::{Amendment, Axis, Kind, Policy, Read, Write};
use crate::view::{Answer, Op};

/// Of each sort. Further ones are refused without a question.
const MOST_OPEN: usize = 256;

/// A session is known here by the feed of its watchers.
type Watchers = Arc<Feed<Event>>;

struct Open {
    ask: Ask,
    /// The session that asks, then its ancestors. Any of their watchers may answer.
    lineage: Vec<Watchers>,
    waiter: Option<Sender<Answer>>,
}

#[derive(Default)]
struct State {
    count: u64,
    open: Vec<Open>,
    /// Changes that may be retried once.
    passes: Vec<(Watchers, Op, PathBuf)>,
}

#[derive(Default)]
pub struct Asks(Mutex<State>);

impl Open {
    fn comes_from(&self, record: &Record) -> bool {
        Arc::ptr_eq(&self.lineage[0], &record.watchers)
    }

    fn reaches(&self, record: &Record) -> bool {
        self.lineage.iter().any(|watchers| Arc::ptr_eq(watchers, &record.watchers))
    }

    fn tell(&self, event: impl Fn() -> Event) {
        self.lineage.iter().for_each(|watchers| watchers.publish(&event));
    }
}

impl State {
    fn add(
        &mut self,
        from: &Record,
        about: &Refused,
        waiter: Option<Sender<Answer>>,
    ) -> Option<u64> {
        let waiting = waiter.is_some();
        if self.open.iter().filter(|open| open.ask.waiting == waiting).count() >= MOST_OPEN {
            return None;
        }
        self.count += 1;
        // A move is judged as a whole, so no single pass can admit one.
        let once = (!matches!(about.op, Op::Rename | Op::Link)).then_some(Choice::Once);
        let choices = once.into_iter().chain([Choice::Session, Choice::Always, Choice::No]);
        let ask = Ask { id: self.count, waiting, choices: choices.collect(), about: about.clone() };
        let lineage = from.lineage().map(|record| record.watchers.clone()).collect();
        let open = Open { ask, lineage, waiter };
        open.tell(|| Event::Ask(open.ask.clone()));
        self.open.push(open);
        Some(self.count)
    }

    fn settle(&mut self, answer: Answer, mut chosen: impl FnMut(&Open) -> bool) {
        for open in self.open.extract_if(.., |open| chosen(open)) {
            open.tell(|| Event::Settled { ask: open.ask.id });
            open.waiter.inspect(|waiter| _ = waiter.send(answer));
        }
    }
}

impl Asks {
    /// Puts a question, unless nobody is there to answer it.
    pub fn put(&self, from: &Record, about: &Refused, waiter: Sender<Answer>) -> Option<u64> {
        let mut state = self.0.lock();
        let watched = from.lineage().any(|record| record.watchers.is_read());
        watched.then(|| state.add(from, about, Some(waiter)))?
    }

    /// Keeps a refused change for whoever watches, now or later.
    pub fn queue(&self, from: &Record, about: &Refused) {
        let mut state = self.0.lock();
        let is_same = |open: &Open| {
            let known = &open.ask.about;
            (known.op, &known.path) == (about.op, &about.path) && open.comes_from(from)
        };
        if !state.open.iter().any(is_same) {
            state.add(from, about, None);
        }
    }

    pub fn watch(&self, record: &Record) -> Arc<Reader<Event>> {
        let state = self.0.lock();
        let open = state.open.iter().filter(|open| open.reaches(record));
        record.watchers.subscribe(open.map(|open| Event::Ask(open.ask.clone())).collect())
    }

    pub fn settle(&self, id: u64, answer: Answer) {
        self.0.lock().settle(answer, |open| open.ask.id == id);
    }

    pub fn refuse_unwatched(&self) {
        let unwatched = |open: &Open| !open.lineage.iter().any(|watchers| watchers.is_read());
        self.0.lock().settle(Answer::No, |open| open.ask.waiting && unwatched(open));
    }

    /// Ends the asks that a session's new policy answers by itself.
    pub fn reconsider(&self, record: &Record, policy: &Policy) {
        let is_moot = |about: &Refused| {
            let verdict = policy.judge(&about.path, &Kind::File);
            match about.axis {
                Axis::Read => verdict.read != Read::Ask,
                Axis::Write => verdict.write != Write::Ask,
            }
        };
        let mut state = self.0.lock();
        state.settle(Answer::Moot, |open| open.comes_from(record) && is_moot(&open.ask.about));
    }

    pub fn use_pass(&self, record: &Record, op: Op, path: &Path) -> bool {
        let passes = &mut self.0.lock().passes;
        let fits = |pass: &(Watchers, Op, PathBuf)| {
            Arc::ptr_eq(&pass.0, &record.watchers) && (pass.1, &*pass.2) == (op, path)
        };
        passes.iter().position(fits).map(|at| passes.remove(at)).is_some()
    }
}

impl Session {
    pub(super) fn answer(&self, id: u64, choice: Choice) -> Result<Changed> {
        let mut state = self.record.asks.0.lock();
        let found = state.open.iter().find(|open| open.ask.id == id && open.reaches(&self.record));
        let Some(open) = found else {
            return Err(Code::NotFound.because("that ask is no longer open"));
        };
        let (Ask { waiting, choices, about, .. }, lineage) =
            (open.ask.clone(), open.lineage.clone());
        if !choices.contains(&choice) {
            return Err(Code::BadRequest.because("this ask does not take that answer"));
        }
        let mut changed = Changed::default();
        match choice {
            Choice::Once if !waiting => {
                state.passes.truncate(MOST_OPEN - 1);
                state.passes.insert(0, (lineage[0].clone(), about.op, about.path));
            }
            Choice::Session | Choice::Always => {
                drop(state);
                changed = self.approve(&about, &lineage, choice == Choice::Always)?;
                state = self.record.asks.0.lock();
            }
            Choice::Once | Choice::No => {}
        }
        let answer = if choice == Choice::No { Answer::No } else { Answer::Once };
        state.settle(answer, |open| open.ask.id == id);
        Ok(changed)
    }

    fn approve(&self, about: &Refused, lineage: &[Watchers], always: bool) -> Result<Changed> {
        let asks_to_read = self.policy().judge(&about.path, &Kind::File).read == Read::Ask;
        let axes = Axis::BOTH
            .into_iter()
            .filter(|&axis| axis == about.axis || axis == Axis::Read && asks_to_read);
        let rules = axes.map(|axis| Amendment::approving(axis, &about.path)).collect();
        let changed = self.change(&Edit::Add { rules, always })?;
        // Each descendant on the way down has its own copy of the rule that asked.
        for child in self.children() {
            if lineage.iter().any(|watchers| Arc::ptr_eq(watchers, &child.record.watchers)) {
                child.approve(about, lineage, false)?;
            }
        }
        Ok(changed)
    }
}
