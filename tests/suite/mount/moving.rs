//! A rename or link gains no access and plants nothing at a protected path.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, symlink};

use rustix::fs::{Mode, OFlags, RenameFlags};

use super::{exchange, rename_with, snapshot};
use crate::support::*;

/// The rename fails, `mv` does not fall back to copying, and the host stays as it was.
#[track_caller]
fn assert_cannot_move(fx: &Fixture, view: &Dir, from: &str, to: &str) {
    let before = snapshot(fx, &fx.workspace);
    assert_errno(fs::rename(view.join(from), view.join(to)), Errno::ACCESS);
    let refusal = fx.command("mv").args(["-T", from, to]).dir(view).fails();
    assert_contains(&refusal.stderr, "Permission denied");
    assert_eq!(snapshot(fx, &fx.workspace), before);
}

#[test]
fn a_directory_cannot_carry_a_hidden_file_out_of_its_rule() {
    let fx = Fixture::new();
    fx.workspace.write("app/conf/token", "secret").write("app/main.c", "");
    let view = fx.mount(["--deny-read", "./app/conf/token"]);
    assert_cannot_move(&fx, &view, "app/conf", "app/other");
    assert_cannot_move(&fx, &view, "app", "other");
    fs::rename(view.join("app/main.c"), view.join("main.c")).unwrap();
}

#[test]
fn a_directory_cannot_carry_a_read_only_file_out_of_its_rule() {
    let fx = Fixture::new();
    fx.workspace.write("db/deep/er/schema.sql", "");
    let view = fx.mount(["--deny-write", "./db/**/*.sql"]);
    assert_cannot_move(&fx, &view, "db", "other");
    assert_cannot_move(&fx, &view, "db/deep", "deep");
}

#[test]
fn a_directory_moves_when_it_holds_nothing_that_the_rule_matches() {
    let fx = Fixture::new();
    fx.workspace.write("db/notes.txt", "notes");
    let view = fx.mount(["--deny-write", "./db/*.sql"]);
    fs::rename(view.join("db"), view.join("other")).unwrap();
    fs::rename(view.join("other"), view.join("db")).unwrap();
    assert_eq!(view.read("db/notes.txt"), "notes");
}

#[test]
fn a_directory_cannot_plant_a_file_at_a_protected_path() {
    let fx = Fixture::new();
    fx.workspace.write("x/hooks/start", "");
    let view = fx.mount(["--deny-write", "./sealed/hooks", "--deny-read", "./hidden/hooks"]);
    assert_cannot_move(&fx, &view, "x", "sealed");
    assert_cannot_move(&fx, &view, "x", "hidden");
}

#[test]
fn an_entry_denied_at_any_depth_travels_with_its_directory() {
    let fx = Fixture::new();
    fx.workspace.write("svc/.env", "secret").write("svc/deep/a.lock", "lock").mkdir("apps");
    let view = fx.mount(["--deny-write", "*.lock"]);
    assert_eq!(view.read("svc/deep/a.lock"), "lock");
    fs::rename(view.join("svc"), view.join("apps/api")).unwrap();
    assert_eq!(fx.workspace.read("apps/api/.env"), "secret");
    assert_eq!(view.list("apps/api"), ["deep"]);
    assert_errno(fs::write(view.join("apps/api/deep/a.lock"), ""), Errno::ACCESS);
    assert_cannot_move(&fx, &view, "apps/api/deep/a.lock", "apps/api/deep/b.lock");
}

#[test]
fn a_hidden_entry_cannot_travel_into_an_exception() {
    let fx = Fixture::new();
    fx.workspace.write("svc/.env", "secret").write("svc2/a.pem", "secret").mkdir("public");
    fx.policy("[read]\ndeny = [{ path = '*.pem', except = ['./public'] }]");
    let view = fx.mount([]);
    assert_cannot_move(&fx, &view, "svc", "node_modules");
    assert_cannot_move(&fx, &view, "svc2", "public/svc");
}

#[test]
fn an_exchange_is_judged_in_both_directions() {
    let fx = Fixture::new();
    fx.workspace.write("guarded/token", "secret").write("plain/file", "").mkdir("target");
    fx.workspace.write("payload/hook", "");
    let before = snapshot(&fx, &fx.workspace);
    let view = fx.mount(["--deny-read", "./guarded/token", "--deny-write", "./target/hook"]);
    for (a, b) in [("guarded", "plain"), ("target", "payload")] {
        assert_errno(exchange(view.join(a), view.join(b)), Errno::ACCESS);
        assert_errno(exchange(view.join(b), view.join(a)), Errno::ACCESS);
    }
    assert_eq!(snapshot(&fx, &fx.workspace), before);
}

#[test]
fn no_symlink_comes_to_lie_above_an_anchored_deny() {
    let fx = Fixture::new();
    fx.workspace.write("real/b/hook", "").symlink("link", "real").symlink("x/b", "../real/b");
    let view = fx.mount(["--deny-write", "./a/b/hook"]);
    assert_errno(symlink("real", view.join("a")), Errno::ACCESS);
    assert_errno(fs::hard_link(view.join("link"), view.join("a")), Errno::ACCESS);
    assert_cannot_move(&fx, &view, "link", "a");
    assert_cannot_move(&fx, &view, "x", "a");
    view.mkdir("a");
    assert_errno(symlink("../real/b", view.join("a/b")), Errno::ACCESS);
    assert_errno(exchange(view.join("a"), view.join("link")), Errno::ACCESS);
    symlink("../real/b", view.join("a/c")).unwrap();
}

#[test]
fn an_open_directory_is_judged_where_it_has_moved_to() {
    let fx = Fixture::new();
    fx.workspace.mkdir("from/sub");
    let view = fx.mount(["--deny-write", "./to/sub/hook", "--deny-write", "./from/sub/other"]);
    let sub = File::open(view.join("from/sub")).unwrap();
    fs::rename(view.join("from"), view.join("to")).unwrap();
    let create = |name| rustix::fs::openat(&sub, name, OFlags::CREATE | OFlags::WRONLY, Mode::RUSR);
    assert_errno(create("hook"), Errno::ACCESS);
    create("other").unwrap();
    assert_eq!(fx.workspace.list("to/sub"), ["other"]);
}

#[test]
fn a_directory_with_hidden_entries_is_not_empty() {
    let fx = Fixture::new();
    fx.workspace.write("svc/.env", "secret").write("svc/main.c", "").mkdir("empty");
    let view = fx.mount([]);
    assert_contains(&fx.sh("rm -rf svc").dir(&view).fails().stderr, "not empty");
    assert_eq!(view.list("svc"), [""; 0]);
    assert_errno(fs::remove_dir(view.join("svc")), Errno::NOTEMPTY);
    assert_errno(fs::rename(view.join("empty"), view.join("svc")), Errno::NOTEMPTY);
    assert_eq!(fx.workspace.read("svc/.env"), "secret");
}

#[test]
fn a_rename_keeps_the_inode_and_replaces_the_target() {
    let fx = Fixture::new();
    fx.workspace.write("a/file", "new").write("b/file", "old");
    let view = fx.mount([]);
    let (inode, replaced) = (view.stat("a/file").ino(), File::open(view.join("b/file")).unwrap());
    fs::rename(view.join("a/file"), view.join("b/file")).unwrap();
    assert_eq!((view.stat("b/file").ino(), view.read("b/file")), (inode, "new".into()));
    assert_eq!(std::io::read_to_string(replaced).unwrap(), "old");
    assert!(!view.has("a/file"));
}

#[test]
fn an_exchange_swaps_a_file_and_a_directory() {
    let fx = Fixture::new();
    fx.workspace.write("a", "file").write("b/inner", "inner");
    let view = fx.mount([]);
    assert_eq!(view.read("b/inner"), "inner");
    exchange(view.join("a"), view.join("b")).unwrap();
    for side in [&*view, &fx.workspace] {
        assert_eq!([side.read("a/inner"), side.read("b")], ["inner", "file"]);
    }
}

#[test]
fn noreplace_spares_a_name_that_the_host_has_just_made() {
    let fx = Fixture::new();
    fx.workspace.write("mine", "mine");
    let view = fx.mount([]);
    for round in 0..50 {
        let name = format!("theirs{round}");
        assert!(!view.has(&name));
        fx.workspace.write(&name, "theirs");
        let renamed = rename_with(RenameFlags::NOREPLACE, view.join("mine"), view.join(&name));
        assert_errno(renamed, Errno::EXIST);
        assert_eq!(fx.workspace.read(&name), "theirs");
    }
}
