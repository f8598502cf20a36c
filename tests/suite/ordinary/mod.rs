//! What is allowed behaves as on the filesystem underneath, beside a busy host and through faults.

mod differential;
mod events;
mod faults;
mod haste;
mod locks;
mod mappings;
mod protocol;
mod races;
mod scale;
mod sqlite;
mod suites;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use crate::support::*;

/// Runs `work` while another thread repeats `churn`, which is given the number of its round.
fn while_repeating<T>(mut churn: impl FnMut(u64) + Send, work: impl FnOnce() -> T) -> T {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let stop = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| (0..).take_while(|_| !stop.load(Ordering::Relaxed)).for_each(&mut churn));
        let _stop = Stop(&stop);
        work()
    })
}

/// Returns once the view has had the host's earlier edits, however slow the machine is. Only its
/// own event reveals a name that was absent, and the second shows that the first's batch is done.
fn settle(fx: &Fixture, view: &Dir) {
    static BARRIERS: AtomicU64 = AtomicU64::new(0);
    for _ in 0..2 {
        let barrier = format!("barrier-{}", BARRIERS.fetch_add(1, Ordering::Relaxed));
        assert!(!view.has(&barrier));
        fx.workspace.write(&barrier, "");
        eventually("the view follows", || view.has(&barrier));
    }
    thread::sleep(Duration::from_millis(30));
}

/// A script that is root in namespaces of its own, where it may mount filesystems and set limits.
/// It has `$host`, `$view`, `serve [OPTION]...` to mount one on the other, and `soon COMMAND...`.
fn in_namespace(fx: &Fixture, script: &str) -> Cmd {
    unshared(fx, Some("--map-root-user"), script)
}

/// The same for a script that needs the real root.
fn in_roots_namespace(fx: &Fixture, script: &str) -> Cmd {
    unshared(fx, None, script)
}

fn unshared(fx: &Fixture, user: Option<&str>, script: &str) -> Cmd {
    const PRELUDE: &str = r#"
        serve() { axisfs mount "$@" "$host" "$view"; }
        soon() { for _ in {1..500}; do "$@" 2>/dev/null && return; sleep 0.02; done; "$@"; }
        holds() { [ "$(cat "$1")" = "$2" ]; }
        lists() { [ "$(ls -A "$1" | xargs)" = "$2" ]; }
        trap 'echo "failed: $BASH_COMMAND" >&2' ERR
    "#;
    fx.command("unshare")
        .args(user)
        .args(["--mount", "--pid", "--kill-child", "--mount-proc"])
        .args(["bash", "--norc", "-Eeuo", "pipefail", "-c", &format!("{PRELUDE}{script}")])
        .env("host", &*fx.workspace)
        .env("view", &*fx.mountpoint())
        .dir(&fx.root)
}

/// A number from the daemon's `/proc/PID/status`.
fn daemon_status(view: &Mount, field: &str) -> usize {
    let status = Dir::at("/proc").read(format!("{}/status", view.daemon().pid()));
    let mut words = status.split_whitespace().skip_while(|word| *word != format!("{field}:"));
    words.nth(1).unwrap().parse().unwrap()
}
