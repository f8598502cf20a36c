//! Which thread takes the next request.
//!
//! Waking an idle core costs more than most requests do, and an ordinary worker does it twice: the
//! scheduler runs it beside its caller, and then the caller beside it. So while requests are dense
//! and the machine has room, the workers rest and *lanes* serve. A lane is a worker of idle
//! priority, pinned to a caller's core. It runs when the caller waits, and the caller resumes on
//! top of it.
//!
//! Any other work starves a lane, so one resting worker keeps watch, and calls the others back as
//! soon as requests stop flowing.

mod machine;

use std::cell::{Cell, OnceCell};
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::thread::{Pid, gettid};

use self::machine::{Machine, Survey};

/// Requests are dense after this many, each within [`GAP`] of the last.
const STREAK: u32 = 32;
const GAP: Duration = Duration::from_micros(300);
/// How often the watch looks, and how many requests it wants to have been served since.
const TICK: Duration = Duration::from_millis(4);
const FLOWING: u32 = 8;
/// How long lanes stay closed after a setback. It doubles with each, and shrinks while they work.
const SHORTEST_PAUSE: Duration = Duration::from_millis(4);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// Lanes close once the machine has been found crowded this many times in a row.
const CROWDED: u32 = 3;
/// A lane that has to wait for a request may be on the wrong core. Each time that it finds it is
/// not, it lets twice as many pass before it looks again, up to this many.
const MOST_MISSES: u32 = 64;

thread_local! {
    static LANE: Cell<Option<usize>> = const { Cell::new(None) };
    static MISSED: Cell<u32> = const { Cell::new(0) };
    static ON_EXIT: OnceCell<Ending> = const { OnceCell::new() };
}

pub struct Pace {
    threads: usize,
    device: OnceLock<OwnedFd>,
    machine: Machine,
    /// Threads that called since the last tick, by a hash of their id.
    callers: [AtomicU32; 32],
    served: AtomicU32,
    survey_due: AtomicBool,
    /// Whether the last request was a large read.
    streaming: AtomicBool,
    /// Ordinary workers in the middle of a request.
    busy: AtomicUsize,
    /// A bit for each lane that has a core.
    open: AtomicU64,
    state: Mutex<State>,
    lanes_changed: Condvar,
    called_back: Condvar,
}

struct State {
    streak: u32,
    last: Instant,
    closed_until: Instant,
    pause: Duration,
    crowded: u32,
    /// Workers that are resting. The first of them keeps watch.
    resting: usize,
    /// Counts the times that they were called back.
    round: u64,
    lanes: Vec<Lane>,
    most_lanes: usize,
    /// The mount is gone.
    ended: bool,
}

struct Lane {
    thread: Pid,
    core: Option<usize>,
}

/// One request. Dropping it, after the reply, returns when this thread should take another.
pub struct Turn<'p>(&'p Arc<Pace>);

/// A worker exits only when the mount is gone, which the closed lanes must then learn.
struct Ending(Arc<Pace>);

impl Pace {
    pub fn new() -> Pace {
        let machine = Machine::new();
        let most_lanes = machine.cores.min(8);
        Pace {
            // Enough for requests that wait for the disk not to hold up the rest.
            threads: machine.cores.clamp(4, 16) + most_lanes,
            device: OnceLock::new(),
            machine,
            callers: Default::default(),
            served: AtomicU32::new(0),
            survey_due: AtomicBool::new(false),
            streaming: AtomicBool::new(false),
            busy: AtomicUsize::new(0),
            open: AtomicU64::new(0),
            state: Mutex::new(State {
                streak: 0,
                last: Instant::now(),
                closed_until: Instant::now(),
                pause: SHORTEST_PAUSE,
                crowded: 0,
                resting: 0,
                round: 0,
                lanes: Vec::new(),
                most_lanes,
                ended: false,
            }),
            lanes_changed: Condvar::new(),
            called_back: Condvar::new(),
        }
    }

    /// How many threads must be serving.
    pub fn threads(&self) -> usize {
        self.threads
    }

    pub fn connect(&self, device: OwnedFd) {
        self.device.get_or_init(|| device);
    }

    pub fn turn(self: &Arc<Self>, caller: u32) -> Turn<'_> {
        if caller != 0 {
            self.callers[caller as usize % self.callers.len()].store(caller, Relaxed);
        }
        self.streaming.store(false, Relaxed);
        if LANE.get().is_none() {
            self.busy.fetch_add(1, Relaxed);
        }
        Turn(self)
    }

    fn after_work(self: &Arc<Self>) {
        let (mut state, now) = (self.state.lock(), Instant::now());
        let busy = self.busy.fetch_sub(1, Relaxed) - 1;
        let dense = now - std::mem::replace(&mut state.last, now) < GAP && now > state.closed_until;
        state.streak = if dense { state.streak.saturating_add(1) } else { 0 };
        if state.resting == 0 && (state.streak < STREAK || state.ended || state.most_lanes == 0) {
            return;
        }
        ON_EXIT.with(|ending| _ = ending.get_or_init(|| Ending(self.clone())));
        let others_waiting = self.threads > state.lanes.len() + state.resting + busy + 1;
        // Only while a worker rests, so that one is left whose exit tells the lanes of the end.
        if state.resting > 0 && state.lanes.len() < state.most_lanes && others_waiting {
            return self.become_lane(state);
        }
        // The kernel wakes a waiting worker for each request, so lanes open once none is left.
        if !others_waiting && !self.steer(&mut state) {
            return;
        }
        state.resting += 1;
        if state.resting == 1 {
            return self.keep_watch(state);
        }
        let round = state.round;
        self.called_back.wait_while(&mut state, |state| state.round == round);
    }

    fn become_lane(&self, mut state: MutexGuard<State>) {
        if crate::sys::priority::become_idle().is_err() {
            state.most_lanes = state.lanes.len();
            return self.call_back(&mut state);
        }
        let lane = state.lanes.len();
        LANE.set(Some(lane));
        state.lanes.push(Lane { thread: gettid(), core: None });
        drop(state);
        self.await_request(lane);
    }

    fn keep_watch(&self, mut state: MutexGuard<State>) {
        let round = state.round;
        loop {
            self.served.store(0, Relaxed);
            self.called_back.wait_for(&mut state, TICK);
            if state.round != round {
                return;
            }
            if self.served.load(Relaxed) < FLOWING {
                let starved = self.has_request(Duration::ZERO);
                return if starved {
                    self.back_off(&mut state)
                } else {
                    self.call_back(&mut state)
                };
            }
            state.pause = SHORTEST_PAUSE.max(state.pause * 7 / 8);
            self.survey_due.store(true, Relaxed);
        }
    }

    /// Opens, moves or closes the lanes. Says whether the workers are still to rest.
    ///
    /// Looking at a caller waits while that is in `execve`, which in turn may wait for a request.
    /// So it happens outside the lock and never on the watch, which can then call the workers back.
    fn steer(&self, state: &mut MutexGuard<State>) -> bool {
        let (round, anew) = (state.round, self.survey_due.swap(false, Relaxed));
        let callers =
            self.callers.iter().map(|id| if anew { id.swap(0, Relaxed) } else { id.load(Relaxed) });
        let survey =
            MutexGuard::unlocked(state, || self.machine.survey(callers.filter(|&id| id != 0)));
        if state.round == round && !self.assign(state, survey) {
            self.back_off(state);
        }
        state.round == round
    }

    /// Puts a lane on each core that a caller is on. Fails if the machine has no room for that.
    fn assign(&self, state: &mut State, Survey { mut cores, others }: Survey) -> bool {
        let others = others.saturating_sub(self.open.load(Relaxed).count_ones() as usize);
        let has_room = others.saturating_add(cores.len()) <= self.machine.cores;
        state.crowded = if has_room { 0 } else { state.crowded.saturating_add(1) };
        if state.crowded >= CROWDED {
            return false;
        }
        if cores.is_empty() || cores.len() > state.lanes.len() {
            return cores.is_empty() && self.open.load(Relaxed) != 0;
        }
        if let [core] = &mut cores[..]
            && self.streaming.load(Relaxed)
        {
            *core = self.machine.beside(*core);
        }
        let is_placed = |lane: &Lane| lane.core.is_some_and(|core| cores.contains(&core));
        let placed: Vec<bool> = state.lanes.iter().map(is_placed).collect();
        cores.retain(|&core| state.lanes.iter().all(|lane| lane.core != Some(core)));
        for (lane, _) in state.lanes.iter_mut().zip(placed).filter(|(_, placed)| !placed) {
            self.place(lane, cores.pop());
        }
        self.publish(state);
        true
    }

    fn back_off(&self, state: &mut State) {
        state.closed_until = Instant::now() + state.pause;
        state.pause = LONGEST_PAUSE.min(state.pause * 2);
        self.call_back(state);
    }

    /// Closes the lanes, and returns the workers to the device.
    fn call_back(&self, state: &mut State) {
        state.lanes.iter_mut().for_each(|lane| self.place(lane, None));
        self.publish(state);
        (state.streak, state.resting) = (0, 0);
        state.round += 1;
        self.called_back.notify_all();
    }

    /// A closed lane is free to finish its request wherever there is room.
    fn place(&self, lane: &mut Lane, core: Option<usize>) {
        if std::mem::replace(&mut lane.core, core) != core {
            self.machine.pin(lane.thread, core);
        }
    }

    fn publish(&self, state: &State) {
        let lanes = state.lanes.iter().enumerate();
        let open = lanes.map(|(index, lane)| u64::from(lane.core.is_some()) << index).sum();
        if open & !self.open.swap(open, Relaxed) != 0 {
            self.lanes_changed.notify_all();
        }
    }

    /// A lane waits here and not in fuser, where it would take a request even after it closed.
    fn await_request(&self, lane: usize) {
        let is_open = || self.open.load(Relaxed) >> lane & 1 == 1;
        let steer = || {
            let mut state = self.state.lock();
            is_open() && self.steer(&mut state)
        };
        if self.survey_due.load(Relaxed) {
            steer();
        }
        if is_open() && self.has_request(Duration::ZERO) {
            return MISSED.set(0);
        }
        if self.streaming.load(Relaxed) {
            let start = Instant::now();
            while is_open() && start.elapsed() < GAP {
                if self.has_request(Duration::ZERO) {
                    return;
                }
            }
        }
        MISSED.set(MISSED.get().wrapping_add(1));
        if MISSED.get().is_power_of_two() || MISSED.get().is_multiple_of(MOST_MISSES) {
            steer();
        }
        loop {
            if !is_open() {
                let mut state = self.state.lock();
                self.lanes_changed.wait_while(&mut state, |state| !is_open() && !state.ended);
                if state.ended {
                    return;
                }
            }
            if self.has_request(TICK) && is_open() {
                return;
            }
        }
    }

    fn has_request(&self, patience: Duration) -> bool {
        let patience = Timespec { tv_sec: 0, tv_nsec: patience.subsec_nanos().into() };
        let ready = |device| poll(&mut [PollFd::new(device, PollFlags::IN)], Some(&patience));
        self.device.get().is_none_or(|device| ready(device) != Ok(0))
    }
}

impl Turn<'_> {
    /// The kernel reads ahead while the caller goes on, so this is better done on another core.
    pub fn streams(&self) {
        self.0.streaming.store(true, Relaxed);
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.served.fetch_add(1, Relaxed);
        match LANE.get() {
            Some(lane) => self.0.await_request(lane),
            None => self.0.after_work(),
        }
    }
}

impl Drop for Ending {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.ended = true;
        self.0.call_back(&mut state);
        self.0.lanes_changed.notify_all();
    }
}
