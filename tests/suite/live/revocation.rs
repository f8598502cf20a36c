//! When a command returns, it holds against everything that the kernel has cached.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use rustix::mount::{MountFlags, mount_remount};

use super::*;

#[test]
fn a_deny_holds_against_cached_names_listings_pages_and_handles() {
    let fx = Fixture::new();
    fx.workspace.write("dir/secret", "secret").write("dir/other", "").symlink("dir/link", "other");
    let view = fx.mount([]);
    let mut open = File::options().read(true).write(true).open(view.join("dir/secret")).unwrap();
    let link = File::open(view.join("dir")).unwrap();
    assert_eq!(open.read_at(&mut [0; 6], 0).unwrap(), 6);
    assert_eq!(view.list("dir"), ["link", "other", "secret"]);
    rustix::fs::readlinkat(&link, "link", Vec::new()).unwrap();
    fx.cli("deny read {secret,link}").ok();
    assert_errno(fs::metadata(view.join("dir/secret")), Errno::NOENT);
    assert_errno(rustix::fs::readlinkat(&link, "link", Vec::new()), Errno::NOENT);
    assert_eq!(view.list("dir"), ["other"]);
    assert_errno(open.read_at(&mut [0; 6], 0), Errno::ACCESS);
    assert_errno(open.write(b"x"), Errno::ACCESS);
    assert_errno(open.set_len(0), Errno::ACCESS);
    fx.cli("drop read {secret,link}").ok();
    assert_eq!(view.list("dir"), ["link", "other", "secret"]);
    assert_eq!(open.read_at(&mut [0; 6], 0).unwrap(), 6);
}

#[test]
#[ignore = "needs root"]
fn a_cached_listing_follows_a_change_after_its_entries_were_evicted() {
    let fx = Fixture::new();
    fx.workspace.write("dir/secret", "").write("dir/other", "");
    let view = fx.mount([]);
    let _keeps_the_listing = File::open(view.join("dir")).unwrap();
    assert_eq!(view.list("dir"), ["other", "secret"]);
    evict_names(&view);
    fx.cli("deny read secret").ok();
    assert_eq!(view.list("dir"), ["other"]);
}

/// A remount makes the kernel drop every name that is not in use.
fn evict_names(view: &Dir) {
    mount_remount(&**view, MountFlags::NOSUID | MountFlags::NODEV, "").unwrap();
}

#[test]
fn a_deny_holds_against_a_mapping_and_keeps_what_was_written_before() {
    let fx = Fixture::new();
    fx.workspace.write("data", vec![b'a'; 1 << 16]);
    let view = fx.mount([]);
    let script = "import mmap, sys\n\
        file = open('data', 'r+b'); mapped = mmap.mmap(file.fileno(), 0); mapped[0:4] = b'kept'\n\
        print('mapped', flush=True); sys.stdin.read(); print(mapped[-1])";
    let python = fx.command("python3").args(["-c", script]).dir(&view).spawn();
    python.expect("mapped");
    fx.cli("deny read data").ok();
    let ended = python.wait();
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&ended.status), Some(libc::SIGBUS));
    assert!(fx.workspace.read("data").starts_with("kepta"));
}

#[test]
fn a_deny_of_one_hard_link_leaves_the_other() {
    let fx = Fixture::new();
    fx.workspace.write("a", "shared");
    fs::hard_link(fx.workspace.join("a"), fx.workspace.join("b")).unwrap();
    let view = fx.mount([]);
    assert_eq!([view.read("a"), view.read("b")], ["shared"; 2]);
    fx.cli("deny write a").ok();
    assert_errno(fs::write(view.join("a"), ""), Errno::ACCESS);
    view.write("b", "changed");
}

#[test]
fn a_deny_holds_in_a_shells_working_directory() {
    let fx = Fixture::new();
    fx.workspace.write("private/deep/file", "secret");
    let mut shell = fx.shell("--quiet");
    shell.ok("cd private/deep && ls && cat file && exec 3<file");
    fx.cli("deny read ./private").ok();
    for command in ["cat file", "ls", "stat file", "touch new", "cat <&3", "cat /proc/self/fd/3"] {
        assert!(!shell.fails(command).contains("secret"));
    }
}

#[test]
fn a_working_directory_keeps_its_name_across_changes_and_eviction() {
    let fx = Fixture::new();
    let deep = fx.workspace.mkdir("a/b/c");
    let view = fx.mount([]);
    let mut shell = Shell::start(fx.command("bash").arg("--norc").dir(view.join("a/b/c")));
    for change in ["deny write a", "deny read ./a/other", "set read all", "freeze", "thaw"] {
        fx.cli(change).ok();
        if is_root() {
            evict_names(&view);
        }
        deep.write("touched", change);
        assert_eq!(shell.ok("/bin/pwd -P && cat touched"), view.text("a/b/c") + "\n" + change);
    }
}

#[test]
fn freeze_refuses_every_change_until_thaw() {
    let fx = Fixture::new();
    fx.workspace.write("a", "a");
    let mut shell = fx.shell("--quiet");
    shell.ok("exec 3>>a");
    fx.cli("freeze").ok();
    for change in ["echo x >&3", "echo x >a", "touch b", "mkdir d", "mv a b", "rm a", "chmod 0 a"] {
        assert_contains(&shell.fails(change), "Permission denied");
    }
    assert_eq!(shell.ok("cat a"), "a");
    fx.cli("thaw").ok();
    shell.ok("echo x >&3");
    assert_eq!(fx.workspace.read("a"), "ax\n");
}

#[test]
fn nothing_that_starts_after_a_deny_succeeds_while_the_rule_flips_under_load() {
    let fx = Fixture::new();
    fx.workspace.write("hot/read", "content").write("hot/written", "").write("hot/moved", "");
    let view = fx.mount([]);
    let hot = view.join("hot");
    let held = File::options().read(true).write(true).open(hot.join("written")).unwrap();
    let reader = File::open(hot.join("read")).unwrap();
    let reopened = parking_lot::Mutex::new(File::open(hot.join("read")).unwrap());
    let operations: [&(dyn Fn() -> bool + Sync); 8] = [
        &|| fs::read(hot.join("read")).is_ok(),
        &|| reader.read_at(&mut [0; 4], 0).is_ok(),
        &|| {
            let _ = File::open(hot.join("read")).map(|file| *reopened.lock() = file);
            reopened.lock().read_at(&mut [0; 4], 0).is_ok()
        },
        &|| held.write_at(b"data", 0).is_ok(),
        &|| fs::metadata(hot.join("read")).is_ok(),
        &|| view.list("").contains(&"hot".into()),
        &|| fs::write(hot.join("new"), "x").is_ok() | fs::remove_file(hot.join("new")).is_ok(),
        &|| {
            let [a, b] = ["moved", "moved2"].map(|name| hot.join(name));
            fs::rename(&a, &b).is_ok() | fs::rename(&b, &a).is_ok()
        },
    ];
    // Odd from the return of a deny until just before its drop.
    let (phase, done) = (AtomicU64::new(0), AtomicBool::new(false));
    // For each operation, the latest phase in which one that has ended began.
    let tried = operations.map(|_| AtomicU64::new(0));
    let work = |index: usize| {
        let (mut allowed, mut refused, mut leaked) = (0, 0, 0);
        while !done.load(SeqCst) {
            let before = phase.load(SeqCst);
            let succeeded = operations[index]();
            match before % 2 == 1 && phase.load(SeqCst) == before {
                true if succeeded => leaked += 1,
                true => refused += 1,
                false => allowed += u64::from(succeeded),
            }
            tried[index].store(before, SeqCst);
            std::thread::yield_now();
        }
        (allowed > 0, refused > 0, leaked)
    };
    std::thread::scope(|scope| {
        let workers: [_; 8] = std::array::from_fn(|index| scope.spawn(move || work(index)));
        let has_tried = |index: usize| {
            tried[index].load(SeqCst) == phase.load(SeqCst) || workers[index].is_finished()
        };
        let flipped = (0..25).all(|_| {
            let denied = fx.cli("deny read ./hot").output().status.success();
            phase.fetch_add(1, SeqCst);
            std::thread::sleep(std::time::Duration::from_millis(10));
            // No panic may skip `done`. The mount's watchdog ends an operation that hangs.
            while !(0..workers.len()).all(has_tried) {
                std::thread::yield_now();
            }
            phase.fetch_add(1, SeqCst);
            denied && fx.cli("drop read ./hot").output().status.success()
        });
        done.store(true, SeqCst);
        assert_eq!(workers.map(|worker| worker.join().unwrap()), [(true, true, 0); 8]);
        assert!(flipped);
    });
}
