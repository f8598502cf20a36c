//! However a session ends, nothing of it is left.

use std::fs;

use rustix::process::{Pid, kill_process};

use crate::support::*;

/// The process and its descendants, parents first and then in order of birth.
fn family(pid: i32) -> Vec<i32> {
    let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
    let below = children.split_whitespace().flat_map(|child| family(child.parse().unwrap()));
    [pid].into_iter().chain(below).collect()
}

fn state(pid: i32) -> Option<char> {
    fs::read_to_string(format!("/proc/{pid}/stat")).ok()?.rsplit_once(") ")?.1.chars().next()
}

fn signal(pid: i32, signal: Signal) {
    kill_process(Pid::from_raw(pid).unwrap(), signal).unwrap();
}

/// Front, daemon, init, the command, and a process that has left the command's session.
fn start(fx: &Fixture) -> (Process, [i32; 5]) {
    let script = "git add .; setsid sh -c 'echo ready; exec sleep 600' & read";
    let process = fx.run(&[], script).spawn();
    process.expect("ready");
    let family = family(process.pid().as_raw_pid()).try_into().unwrap();
    (process, family)
}

fn repository() -> Fixture {
    let fx = Fixture::new();
    fx.commit_all(&fx.workspace);
    fx.workspace.write("new", "").write(".env", "");
    fx
}

#[track_caller]
fn assert_nothing_left(fx: &Fixture, family: [i32; 5]) {
    eventually("all have ended", || {
        family.iter().all(|&pid| matches!(state(pid), None | Some('Z')))
    });
    assert!(mounts_under(&fx.root).is_empty());
    assert_eq!(fx.workspace.list(""), [".env", ".git", "new"]);
    assert_eq!(fx.sh("git status --short").ok(), "A  new\n?? .env\n");
}

#[test]
fn background_processes_end_with_the_command() {
    let fx = repository();
    let (mut process, family) = start(&fx);
    process.send("\n");
    assert!(process.wait().status.success());
    assert_eq!(state(family[4]), None);
    assert_nothing_left(&fx, family);
}

#[test]
fn killing_any_one_process_ends_them_all() {
    for victim in 0..4 {
        for stopped in [false, true] {
            let fx = repository();
            let (process, family) = start(&fx);
            if stopped {
                signal(family[3], Signal::STOP);
                eventually("the front has stopped too", || state(family[0]) == Some('T'));
            }
            signal(family[victim], Signal::KILL);
            assert_nothing_left(&fx, family);
            let output = process.wait();
            assert_eq!(output.status.code(), (victim == 1).then_some(125), "{output}");
        }
    }
}

#[test]
fn the_front_stops_and_continues_with_the_command_and_the_daemon_does_not() {
    let fx = repository();
    let (_process, [front, daemon, _, command, _]) = start(&fx);
    for (stopped, continued) in [(front, front), (command, command), (command, front)] {
        signal(stopped, Signal::TSTP);
        eventually("both have stopped", || [front, command].map(state) == [Some('T'); 2]);
        assert_ne!(state(daemon), Some('T'));
        signal(continued, Signal::CONT);
        eventually("both go on", || [front, command].map(state) == [Some('S'); 2]);
    }
}
