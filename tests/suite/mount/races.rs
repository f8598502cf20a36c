//! The object judged is the object used, however fast names change.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::{exchange, snapshot};
use crate::support::*;

/// Works under `dir` in the view while a thread keeps exchanging it with a symlink to the canary.
/// The link is relative and its target hidden, so only a daemon that follows it can get there.
fn work_under_a_swapped_directory(from_host: bool) {
    let fx = Fixture::new();
    fx.workspace.write("vault/file", "canary").write("dir/file", "plain").symlink("link", "vault");
    let before = snapshot(&fx, fx.workspace.join("vault"));
    let view = fx.mount(["--deny-read", "./vault"]);
    let side = if from_host { &fx.workspace } else { &*view };
    let (done, swaps) = (AtomicBool::new(false), AtomicU64::new(0));
    let has_raced = |reads| reads >= 20 && swaps.load(Ordering::Relaxed) >= 20;
    let (mut reads, mut leaks) = (0, 0);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                exchange(side.join("dir"), side.join("link")).unwrap();
                let round = swaps.fetch_add(1, Ordering::Relaxed);
                thread::sleep(Duration::from_micros(round % 300));
            }
        });
        let start = Instant::now();
        while start.elapsed() < Duration::from_secs(if has_raced(reads) { 1 } else { 20 }) {
            // Any of these may fail, depending on what `dir` is at that moment.
            if let Ok(content) = fs::read(view.join("dir/file")) {
                reads += 1;
                leaks += usize::from(content == b"canary");
            }
            let _ = fs::write(view.join("dir/file"), "plain");
            let _ = fs::set_permissions(view.join("dir/file"), Permissions::from_mode(0o600));
            let _ = fs::create_dir(view.join("dir/new"));
            let _ = fs::remove_dir(view.join("dir/new"));
        }
        done.store(true, Ordering::Relaxed);
    });
    assert_eq!(leaks, 0);
    assert_eq!(snapshot(&fx, fx.workspace.join("vault")), before);
    assert!(has_raced(reads), "no race: {reads} reads, {swaps:?} swaps");
}

#[test]
fn a_directory_that_the_host_swaps_with_a_symlink_never_leads_to_the_canary() {
    work_under_a_swapped_directory(true);
}

#[test]
fn a_directory_that_the_view_swaps_with_a_symlink_never_leads_to_the_canary() {
    work_under_a_swapped_directory(false);
}

#[test]
fn a_cached_file_that_the_host_turns_into_a_symlink_is_not_followed_by_the_daemon() {
    let fx = Fixture::new();
    fx.workspace.write("vault/file", "canary");
    let before = snapshot(&fx, fx.workspace.join("vault"));
    let view = fx.mount(["--deny-read", "./vault"]);
    for round in 0..100 {
        let name = round.to_string();
        view.write(&name, "plain");
        fx.workspace.symlink("link", "vault/file");
        fs::rename(fx.workspace.join("link"), fx.workspace.join(&name)).unwrap();
        let path = view.join(&name);
        match round % 3 {
            0 => assert_errno(fs::read(path), Errno::NOENT),
            1 => assert_errno(fs::write(path, "x"), Errno::NOENT),
            _ => drop(fs::set_permissions(path, Permissions::from_mode(0o600))),
        }
    }
    assert_eq!(snapshot(&fx, fx.workspace.join("vault")), before);
}

#[test]
fn parallel_clients_each_see_their_own_work() {
    let fx = Fixture::new();
    let view = fx.mount([]);
    thread::scope(|scope| {
        for client in 0..8 {
            let view = &*view;
            scope.spawn(move || {
                for round in 0..40 {
                    let (temp, name) = (format!("{client}.tmp"), format!("{client}-{round}"));
                    view.write(format!("{temp}/file"), &name);
                    fs::rename(view.join(&temp), view.join(&name)).unwrap();
                    assert!(view.list("").contains(&name));
                    assert_eq!(view.read(format!("{name}/file")), name);
                    fs::remove_dir_all(view.join(&name)).unwrap();
                }
            });
        }
    });
    assert_eq!(fx.workspace.list(""), [""; 0]);
}
