//! Locks between the view and the host, and between processes in the view.

use std::path::Path;

use crate::support::*;

const KINDS: [&str; 3] = ["flock", "posix", "ofd"];

const PRELUDE: &str = r#"
import errno, mmap, os, signal, struct, sys
from fcntl import *
kind, path = sys.argv[1:3]
SHARED, EXCLUSIVE, FREE = F_RDLCK, F_WRLCK, F_UNLCK
def lock(how, start=0, length=0, wait=False, on=None):
    if kind == "flock":
        operation = {SHARED: LOCK_SH, EXCLUSIVE: LOCK_EX, FREE: LOCK_UN}[how]
        return flock(on or fd, operation | (0 if wait else LOCK_NB))
    command = {"posix": (F_SETLK, F_SETLKW), "ofd": (F_OFD_SETLK, F_OFD_SETLKW)}[kind][wait]
    fcntl(on or fd, command, struct.pack("hhqqi4x", how, 0, start, length, 0))
def holder(start):
    asked = struct.pack("hhqqi4x", EXCLUSIVE, 0, start, 1, 0)
    how, _, start, length, pid = struct.unpack("hhqqi4x", fcntl(fd, F_GETLK, asked))
    return {SHARED: "shared", EXCLUSIVE: "exclusive", FREE: "free"}[how], start, length, pid
def give_up(*_): raise OSError(errno.EINTR, "")
signal.signal(signal.SIGUSR1, give_up)
fd = os.open(path, os.O_RDWR)
for line in sys.stdin:
    try: print(eval(line) or "ok", flush=True)
    except OSError as error: print(errno.errorcode[error.errno], flush=True)
"#;

/// A process with a file open as `fd`, which evaluates one Python expression after another.
struct Locker(Process, usize);

impl Locker {
    fn new(fx: &Fixture, kind: &str, path: impl AsRef<Path>) -> Locker {
        let python = fx.command("python3").args(["-SIc", PRELUDE, kind]).arg(path.as_ref());
        Locker(python.spawn(), 0)
    }

    fn begin(&mut self, expression: &str) {
        self.0.send(&format!("{expression}\n"));
    }

    #[track_caller]
    fn answer(&mut self) -> String {
        let answer = || self.0.stdout().lines().nth(self.1).map(str::to_owned);
        eventually_within(patience(), "it answers", || answer().is_some() || self.0.has_exited());
        let answer = answer().unwrap_or_else(|| panic!("{}", self.0));
        self.1 += 1;
        answer
    }

    #[track_caller]
    fn eval(&mut self, expression: &str) -> String {
        self.begin(expression);
        self.answer()
    }

    #[track_caller]
    fn does(&mut self, expression: &str) {
        assert_eq!(self.eval(expression), "ok", "{expression}");
    }

    #[track_caller]
    fn cannot(&mut self, expression: &str) {
        assert_eq!(self.eval(expression), "EAGAIN", "{expression}");
    }
}

fn fixture() -> Fixture {
    let fx = Fixture::new();
    fx.workspace.write("file", "0");
    fx
}

/// The daemon gives each waiting lock a thread.
fn await_waiters(view: &Mount, count: usize) {
    let threads = Dir::at(format!("/proc/{}/task", view.daemon().pid()));
    let waits =
        |id: &&String| std::fs::read(threads.join(id).join("comm")).is_ok_and(|it| it == b"lock\n");
    eventually("they wait", || threads.list("").iter().filter(waits).count() == count);
}

#[test]
fn every_kind_of_lock_binds_both_sides_and_other_sessions() {
    let fx = fixture();
    let (view, other) = (fx.mount([]), fx.mount([]));
    for kind in KINDS {
        let mut all = [&*view, &*view, &*other, &fx.workspace]
            .map(|side| Locker::new(&fx, kind, side.join("file")));
        for _ in 0..all.len() {
            all.rotate_left(1);
            let [holder, rest @ ..] = &mut all;
            holder.does("lock(EXCLUSIVE)");
            rest.iter_mut().for_each(|other| other.cannot("lock(SHARED)"));
            holder.does("lock(SHARED)");
            for other in rest {
                other.cannot("lock(EXCLUSIVE)");
                other.does("lock(SHARED)");
                other.does("lock(FREE)");
            }
            holder.does("lock(FREE)");
        }
    }
}

#[test]
fn ranges_split_merge_and_name_their_holder() {
    let fx = fixture();
    let view = fx.mount([]);
    let [mut first, mut second, mut host] =
        [&*view, &*view, &fx.workspace].map(|side| Locker::new(&fx, "posix", side.join("file")));
    first.does("lock(EXCLUSIVE, 0, 10) or lock(EXCLUSIVE, 10, 20) or lock(SHARED, 20, 5)");
    second.does("lock(SHARED, 22, 2)");
    first.does("lock(FREE, 18, 9)");
    assert_eq!(second.eval("holder(5)"), format!("('exclusive', 0, 18, {})", first.0.pid()));
    let seen = host.eval("[holder(at)[0] for at in (17, 18, 21, 22, 23, 24, 27, 30)]");
    assert_eq!(
        seen,
        "['exclusive', 'free', 'free', 'shared', 'shared', 'free', 'exclusive', 'free']"
    );
    host.does("lock(SHARED, 100)");
    assert_eq!(first.eval("holder(1 << 40)"), format!("('shared', 100, 0, {})", host.0.pid()));
    assert_eq!(first.eval("holder(0)[0]"), "free");
}

#[test]
fn a_posix_lock_ends_with_any_close_and_the_others_with_the_last() {
    let fx = fixture();
    let view = fx.mount([]);
    for kind in KINDS {
        let [mut inside, mut host] =
            [&*view, &fx.workspace].map(|side| Locker::new(&fx, kind, side.join("file")));
        inside.does("lock(EXCLUSIVE) or os.close(os.open(path, os.O_RDONLY))");
        assert_eq!(host.eval("lock(SHARED)"), if kind == "posix" { "ok" } else { "EAGAIN" });
        inside.does("os.close(fd)");
        host.does("lock(EXCLUSIVE, wait=True)");
    }
}

#[test]
fn a_lock_is_free_to_the_view_as_soon_as_its_file_is_closed() {
    let fx = fixture();
    let view = fx.mount([]);
    let once = "lock(EXCLUSIVE, on=(it := os.open(path, os.O_WRONLY))) or os.close(it)";
    for kind in KINDS {
        let mut inside = Locker::new(&fx, kind, view.join("file"));
        inside.does(&format!("any({once} or lock(SHARED) or lock(FREE) for _ in range(50))"));
    }
}

#[test]
fn one_process_locks_through_descriptors_of_any_access() {
    let fx = fixture();
    let view = fx.mount([]);
    let [mut inside, mut host] =
        [&*view, &fx.workspace].map(|side| Locker::new(&fx, "posix", side.join("file")));
    inside.does("lock(SHARED, 0, 10, on=os.open(path, os.O_RDONLY))");
    inside.does("lock(EXCLUSIVE, 5, 10, on=os.open(path, os.O_WRONLY))");
    assert_eq!(host.eval("holder(4)[0], holder(5)[0]"), "('shared', 'exclusive')");
    inside.0.signal(Signal::KILL);
    host.does("lock(EXCLUSIVE, wait=True)");
}

#[test]
fn waiters_hold_up_nobody_and_can_be_interrupted_or_killed() {
    let fx = fixture();
    let view = fx.mount([]);
    for (kind, side, count) in
        [("flock", &fx.workspace, 20), ("posix", &fx.workspace, 6), ("ofd", &*view, 6)]
    {
        let mut holder = Locker::new(&fx, kind, side.join("file"));
        holder.does("lock(EXCLUSIVE)");
        let mut waiters: Vec<_> =
            (0..count).map(|_| Locker::new(&fx, kind, view.join("file"))).collect();
        for (waiter, how) in waiters.iter_mut().zip(["EXCLUSIVE", "SHARED"].iter().cycle()) {
            waiter.begin(&format!("lock({how}, wait=True) or lock(FREE)"));
        }
        await_waiters(&view, count);
        view.write(kind, "answered");
        assert!(view.list("").contains(&kind.to_owned()));
        let (killed, mut interrupted) = (waiters.pop().unwrap(), waiters.pop().unwrap());
        killed.0.signal(Signal::KILL);
        eventually("it dies", || killed.0.has_exited());
        interrupted.0.signal(Signal::USR1);
        assert_eq!(interrupted.answer(), "EINTR");
        await_waiters(&view, count - 2);
        holder.does("lock(FREE)");
        waiters.iter_mut().for_each(|waiter| assert_eq!(waiter.answer(), "ok"));
        holder.does("lock(EXCLUSIVE)");
    }
}

#[test]
fn a_deadlock_within_the_view_is_reported() {
    let fx = fixture();
    let view = fx.mount([]);
    let [mut first, mut second] = [(); 2].map(|()| Locker::new(&fx, "posix", view.join("file")));
    first.does("lock(EXCLUSIVE, 0, 1)");
    second.does("lock(EXCLUSIVE, 1, 1)");
    first.begin("lock(EXCLUSIVE, 1, 1, wait=True)");
    await_waiters(&view, 1);
    second.begin("lock(EXCLUSIVE, 0, 1, wait=True)");
    let refused = |locker: &Locker| locker.0.stdout().contains("EDEADL");
    eventually("one is refused", || refused(&first) || refused(&second));
}

/// The others hold nothing while they wait, so there is never a cycle.
#[test]
fn a_wait_that_has_just_ended_is_no_part_of_a_deadlock() {
    let fx = fixture();
    let view = fx.mount([]);
    let mut all = [(); 4].map(|()| Locker::new(&fx, "posix", view.join("file")));
    let nested = "lock(EXCLUSIVE, 0, 1, True) or lock(EXCLUSIVE, 1, 1, True) or lock(FREE)";
    let in_turn =
        "lock(EXCLUSIVE, 1, 1, True) or lock(FREE) or lock(EXCLUSIVE, 0, 1, True) or lock(FREE)";
    for (locker, steps) in all.iter_mut().zip([nested, in_turn, in_turn, in_turn]) {
        locker.begin(&format!("any({steps} for _ in range(1000))"));
    }
    all.iter_mut().for_each(|locker| assert_eq!(locker.answer(), "ok"));
}

#[test]
fn a_counter_under_a_lock_loses_no_update_from_either_side() {
    let by_call = "os.pwrite(fd, b'%08d' % (int(os.pread(fd, 8, 0)) + 1), 0) * 0";
    let by_mapping = "m.__setitem__(slice(8), b'%08d' % (int(m[:8]) + 1))";
    let fx = fixture();
    let view = fx.mount([]);
    for kind in KINDS {
        fx.workspace.write("file", "00000000");
        let mut all = [&*view, &*view, &fx.workspace, &fx.workspace]
            .map(|side| Locker::new(&fx, kind, side.join("file")));
        all.iter_mut().for_each(|locker| locker.does("not (m := mmap.mmap(fd, 8))"));
        for (locker, step) in all.iter_mut().zip([by_call, by_mapping].iter().cycle()) {
            locker.begin(&format!("any(lock(EXCLUSIVE, wait=True) or {step} or lock(FREE) or os.sched_yield() for _ in range(300))"));
        }
        all.iter_mut().for_each(|locker| assert_eq!(locker.answer(), "ok"));
        assert_eq!(fx.workspace.read("file"), "00001200", "{kind}");
    }
}

#[test]
fn a_lock_on_a_scratch_file_follows_it_into_the_layer() {
    let fx = Fixture::new();
    fx.home.write(".cache/pip/lock", "");
    let script = "cd ~/.cache/pip; exec 3< lock; flock 3; echo held; read; echo > lock
        flock -n lock true || echo kept; read";
    let mut session = fx.run(&[], script).spawn();
    session.expect("held");
    session.send("\n");
    session.expect("kept");
    fx.run(&[], "flock -n ~/.cache/pip/lock true").exits(1);
    fx.sh("flock -w 10 ~/.cache/pip/lock true").ok();
}
