//! The view follows the host's edits, although the kernel caches everything.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};

use super::{DESCRIBE_TREE, append, open, snapshot};
use crate::support::*;

/// The promise is 50 ms. This allows for a busy machine, and still fails a long-lived cache entry.
#[track_caller]
fn soon(what: &str, condition: impl FnMut() -> bool) {
    eventually_within(Duration::from_secs(2), what, condition);
}

#[test]
fn an_open_yields_the_current_content_at_once() {
    let fx = Fixture::new();
    fx.workspace.write("file", "");
    let view = fx.mount([]);
    let sizes = [10, 10, 10, 5000, 5000, 3, 300_000, 300_000, 0, 4096];
    for (round, size) in sizes.into_iter().cycle().take(300).enumerate() {
        let content = vec![round as u8; size];
        fx.workspace.write("file", &content);
        let seen = fs::read(view.join("file")).unwrap();
        assert!(seen == content, "round {round}: {} bytes of {:?}", seen.len(), seen.first());
    }
}

#[test]
fn an_edit_that_keeps_size_and_mtime_is_seen() {
    let fx = Fixture::new();
    fx.workspace.write("file", "000");
    let view = fx.mount([]);
    let mut file = open(fx.workspace.join("file"), OFlags::WRONLY).unwrap();
    let mtime = file.metadata().unwrap().modified().unwrap();
    for round in 100..200 {
        std::io::Seek::rewind(&mut file).unwrap();
        write!(file, "{round}").unwrap();
        file.set_modified(mtime).unwrap();
        assert_eq!(view.read("file"), round.to_string());
    }
}

#[test]
fn a_file_that_the_host_deletes_and_makes_again_is_the_new_one() {
    let fx = Fixture::new();
    let view = fx.mount([]);
    view.write("file", "");
    for round in 100..300 {
        fs::remove_file(fx.workspace.join("file")).unwrap();
        fx.workspace.write("file", round.to_string());
        assert_eq!(view.read("file"), round.to_string());
    }
}

#[test]
fn a_hidden_file_that_reuses_an_inode_number_is_not_read_by_the_old_name() {
    let fx = Fixture::new();
    let view = fx.mount(["--deny-read", "*.pem"]);
    for round in 0..100 {
        let name = format!("{round}.txt");
        fx.workspace.write(&name, "public");
        assert_eq!(view.stat(&name).len(), 6);
        fs::remove_file(fx.workspace.join(&name)).unwrap();
        fx.workspace.write(format!("{round}.pem"), "secret");
        assert_errno(fs::read(view.join(&name)), Errno::NOENT);
    }
}

#[test]
fn a_file_that_the_host_keeps_replacing_always_opens_whole() {
    let fx = Fixture::new();
    let version = |n: usize| format!("{n:06}").repeat(1 + n % 7);
    fx.workspace.write("file", version(0));
    let view = fx.mount([]);
    thread::scope(|scope| {
        let host = scope.spawn(|| {
            for n in 1..1000 {
                fx.workspace.write("next", version(n));
                fs::rename(fx.workspace.join("next"), fx.workspace.join("file")).unwrap();
            }
        });
        while !host.is_finished() {
            let content = view.read("file");
            assert_eq!(content, version(content[..6].parse().unwrap()));
        }
    });
    assert_eq!(view.read("file"), version(999));
}

#[test]
fn attributes_and_listings_follow_every_kind_of_edit() {
    let fx = Fixture::new();
    fx.workspace.write("a/b/file", "text").write("a/other", "").symlink("link", "a");
    let view = fx.mount([]);
    for edit in [
        "echo more >> a/b/file",
        "chmod 600 a/b/file; chmod 700 a/b",
        "touch -d @1000 a/other",
        "ln a/other twin",
        "echo through the twin > twin",
        "rm twin",
        "mkdir -p new/deep; touch new/deep/file",
        "echo text > new/deep/file",
        "mv a/b new/deep/b",
        "truncate -s 1 new/deep/b/file",
        "rm a/other; mkdir a/other",
        "ln -sfn new/deep link",
        "mv a old; mkdir a; touch a/fresh",
        "rm -r new old",
    ] {
        snapshot(&fx, &view);
        fx.sh(edit).ok();
        let host = snapshot(&fx, &fx.workspace);
        // A walk that overlaps the news may stumble, so only its result counts.
        soon(edit, || fx.sh(DESCRIBE_TREE).dir(&view).output().stdout == host);
    }
}

#[test]
fn a_name_that_was_absent_appears() {
    let fx = Fixture::new();
    fx.workspace.mkdir("dir");
    let view = fx.mount([]);
    assert!(!view.has("dir/new"));
    fx.workspace.write("dir/new", "text");
    soon("the new name is there", || view.has("dir/new"));
}

#[test]
fn creating_a_name_that_the_host_has_just_made_opens_that_file() {
    let fx = Fixture::new();
    let view = fx.mount([]);
    for round in 0..50 {
        let name = round.to_string();
        assert!(!view.has(&name));
        fx.workspace.write(&name, "host ");
        assert_errno(File::create_new(view.join(&name)), Errno::EXIST);
        let flags = OFlags::CREATE | OFlags::WRONLY | OFlags::APPEND;
        open(view.join(&name), flags).unwrap().write_all(b"view").unwrap();
        assert_eq!(fx.workspace.read(&name), "host view");
    }
}

#[test]
fn a_symlink_follows_its_new_target() {
    let fx = Fixture::new();
    fx.workspace.symlink("link", "one");
    let view = fx.mount([]);
    let points_at = |to| fs::read_link(view.join("link")).is_ok_and(|now| now == Path::new(to));
    assert!(points_at("one"));
    fs::remove_file(fx.workspace.join("link")).unwrap();
    fx.workspace.symlink("link", "two");
    soon("the link has its new target", || points_at("two"));
}

#[test]
fn an_open_file_sees_what_the_host_appends() {
    let fx = Fixture::new();
    fx.workspace.write("log", "one");
    let view = fx.mount([]);
    let log = File::open(view.join("log")).unwrap();
    assert_eq!(std::io::read_to_string(&log).unwrap(), "one");
    append(fx.workspace.join("log"), "two").unwrap();
    soon("the file has grown", || log.metadata().unwrap().size() == 6);
    assert_eq!(std::io::read_to_string(&log).unwrap(), "two");
}

#[test]
fn appends_from_both_sides_all_land() {
    let fx = Fixture::new();
    fx.workspace.write("log", "");
    let view = fx.mount([]);
    let mut log = open(view.join("log"), OFlags::WRONLY | OFlags::APPEND).unwrap();
    for _ in 0..100 {
        log.write_all(b"v").unwrap();
        append(fx.workspace.join("log"), "h").unwrap();
    }
    assert_eq!(fx.workspace.read("log"), "vh".repeat(100));
    assert_eq!(view.read("log"), "vh".repeat(100));
}

#[test]
fn appends_that_race_each_land_whole() {
    const RECORD: usize = 10_000;
    let fx = Fixture::new();
    fx.workspace.write("log", "");
    let view = fx.mount([]);
    thread::scope(|scope| {
        for (side, byte) in [(&*view, b'a'), (&*view, b'b'), (&fx.workspace, b'h')] {
            let mut log = open(side.join("log"), OFlags::WRONLY | OFlags::APPEND).unwrap();
            scope.spawn(move || {
                for _ in 0..300 {
                    assert_eq!(log.write(&[byte; RECORD]).unwrap(), RECORD);
                    thread::sleep(Duration::from_micros(50));
                }
            });
        }
    });
    let log = fx.workspace.read("log").into_bytes();
    assert_eq!(log.len(), 900 * RECORD);
    assert!(log.chunks(RECORD).all(|record| record.iter().all(|byte| *byte == record[0])));
}

/// The median, since a busy machine may hold up any one round.
#[test]
fn an_edit_shows_within_the_promised_time() {
    let fx = Fixture::new();
    // With a second name it gets the lifetime of what no event reports.
    fx.sh("touch watched linked; mkdir unseen; ln linked unseen/link").ok();
    let view = fx.mount([]);
    for (edited, seen) in [("watched", "watched"), ("unseen/link", "linked")] {
        let is_timely = |&size: &u64| {
            view.stat(seen);
            append(fx.workspace.join(edited), "x").unwrap();
            thread::sleep(Duration::from_millis(50));
            view.stat(seen).size() == size
        };
        assert!((1..=15).filter(is_timely).count() > 7, "{seen}");
    }
}

#[test]
fn a_held_directory_that_the_host_moves_under_a_deny_is_judged_there() {
    let fx = Fixture::new();
    fx.workspace.write("dir/file", "text").mkdir("vault");
    let view = fx.mount(["--deny-read", "./vault"]);
    let dir = File::open(view.join("dir")).unwrap();
    let open_in = |name, flags| rustix::fs::openat(&dir, name, flags | OFlags::CLOEXEC, Mode::RUSR);
    open_in("file", OFlags::RDONLY).unwrap();
    fs::rename(fx.workspace.join("dir"), fx.workspace.join("vault/dir")).unwrap();
    soon("the moved file no longer opens", || open_in("file", OFlags::RDONLY).is_err());
    assert!(open_in("new", OFlags::CREATE | OFlags::WRONLY).is_err());
    assert_eq!(fx.workspace.list("vault/dir"), ["file"]);
}

#[test]
fn a_working_directory_survives_the_hosts_edits_around_it() {
    let fx = Fixture::new();
    fx.workspace.mkdir("a/b");
    let view = fx.mount([]);
    let script = "echo ready; read; until [ -e new ]; do sleep 0.01; done; /bin/pwd -P";
    let mut shell = fx.sh(script).dir(view.join("a/b")).spawn();
    shell.expect("ready");
    fx.sh("chmod 700 a a/b; touch a/sibling a/b/new").ok();
    shell.send("\n");
    assert_eq!(shell.wait().stdout, format!("ready\n{}\n", view.text("a/b")));
}
