//! What the daemon does for speed stays within bounds, and never costs an answer.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::thread::sleep;
use std::time::Duration;

use super::while_repeating;
use crate::support::*;

/// The inodes of the directories that the daemon watches, which are those that the kernel holds.
fn watched(view: &Mount) -> Vec<u64> {
    let descriptors = Dir::at(format!("/proc/{}/fdinfo", view.daemon().pid()));
    let read = |name| fs::read_to_string(descriptors.join(name)).unwrap_or_default();
    let facts: String = descriptors.list("").into_iter().map(read).collect();
    let marks =
        facts.lines().filter_map(|line| line.strip_prefix("fanotify ino:")?.split(' ').next());
    marks.map(|inode| u64::from_str_radix(inode, 16).unwrap()).collect()
}

#[test]
fn listing_ahead_of_a_program_stops_soon_after_it_and_skips_what_is_hidden() {
    const LISTED: usize = 12;
    let fx = Fixture::new();
    fx.sh("mkdir -p {0..39}/{0..9}/{0..9} hidden/inner").ok();
    eventually_within(patience(), "directories are listed ahead", || {
        let view = fx.mount(["--deny-read", "./hidden"]);
        (0..LISTED).for_each(|number| _ = view.list(number.to_string()));
        sleep(Duration::from_millis(500));
        let watched = watched(&view);
        assert!(watched.len() < 2000, "{} directories", watched.len());
        assert!(!watched.contains(&fx.workspace.stat("hidden").ino()));
        assert_eq!(fx.axisfs(["log"]).ok(), "");
        watched.len() > 1 + LISTED * 11
    });
}

#[test]
fn listing_ahead_of_lookups_reads_little_of_large_directories() {
    let fx = Fixture::new();
    fx.sh("mkdir -p large{1..12}/{1..1500} small; touch small/{1..60}").ok();
    eventually_within(patience(), "directories are listed ahead", || {
        let view = fx.mount([]);
        (1..=60).for_each(|number| _ = view.stat(format!("small/{number}")));
        sleep(Duration::from_millis(500));
        let watched = watched(&view).len();
        assert!(watched < 6000, "{watched} directories");
        watched > 2
    });
}

/// Dense requests move to threads of idle priority, which busy cores starve.
#[test]
fn dense_requests_are_all_answered_while_other_work_comes_and_goes() {
    let fx = Fixture::new();
    fx.workspace.write("file", "text");
    let view = fx.mount([]);
    let crowd = |round| {
        sleep(Duration::from_millis(round % 7 * 10));
        let spin =
            "for _ in $(seq $(nproc)); do timeout 0.03 sh -c 'while :; do :; done' & done; wait";
        fx.sh(spin).ok();
    };
    while_repeating(crowd, || {
        for _ in 0..10_000 * effort() {
            assert_eq!(view.read("file"), "text");
        }
    });
}

#[test]
fn a_daemon_ends_with_its_mount_amid_dense_requests() {
    let fx = Fixture::new();
    fx.workspace.write("file", "");
    for round in 0..10 * effort() as u64 {
        let view = fx.mount([]);
        let root = File::open(&*view).unwrap();
        let flags = rustix::fs::OFlags::CLOEXEC;
        let reopen = |_| drop(rustix::fs::openat(&root, "file", flags, 0.into()).unwrap());
        while_repeating(reopen, || {
            fx.axisfs(["unmount"]).arg(view.text("")).ok();
            sleep(Duration::from_millis(round % 10 * 3));
        });
        drop(root);
        let output = view.wait();
        assert!(output.status.success(), "{output}");
    }
}
