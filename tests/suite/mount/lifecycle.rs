//! Mounting and unmounting: where, how, and what is left after each kind of end.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use crate::support::*;

fn fixture() -> Fixture {
    let fx = Fixture::new();
    fx.workspace.write("file", "text").write(".env", "secret");
    fx
}

/// Whether any process has `mountpoint` among its arguments.
fn has_daemon(mountpoint: &Path) -> bool {
    let wanted = mountpoint.as_os_str().as_encoded_bytes();
    fs::read_dir("/proc")
        .unwrap()
        .filter_map(|process| fs::read(process.ok()?.path().join("cmdline")).ok())
        .any(|line| line.split(|&byte| byte == 0).any(|arg| arg == wanted))
}

/// A mount of the workspace on `at` whose daemon has been killed.
fn leave_dead_mount(fx: &Fixture, at: &Dir) {
    let view = fx.mount_at(&fx.workspace, at, &[]);
    assert_eq!(view.read("file"), "text");
    view.daemon().signal(Signal::KILL);
    view.wait();
}

#[test]
fn a_background_mount_answers_when_the_command_returns_and_ends_with_unmount() {
    let fx = fixture();
    let view = fx.mountpoint();
    assert_eq!(fx.axisfs(["mount", "."]).arg(&*view).ok(), "");
    assert_eq!(view.list(""), ["file"]);
    assert!(has_daemon(&view));
    fx.axisfs(["unmount"]).arg(&*view).ok();
    assert!(!is_mounted(&view));
    eventually("the daemon has exited", || !has_daemon(&view));
    assert_eq!(fx.workspace.list(""), [".env", "file"]);
}

#[test]
fn relative_paths_work_without_any_xdg_variable() {
    let fx = fixture();
    let script = "unset ${!XDG_@}; mkdir view; axisfs mount project view/
        ls -A view; axisfs unmount ./view; ls -A view";
    assert_eq!(fx.sh(script).dir(&fx.home).ok(), "file\n");
}

#[test]
fn a_foreground_mount_exits_cleanly_when_it_is_unmounted() {
    let fx = fixture();
    for unmount in ["axisfs unmount $1", "fusermount3 -u $1"] {
        let view = fx.mount([]);
        fx.sh(unmount).arg(view.text("")).ok();
        let output = view.wait();
        assert!(output.status.success(), "{output}");
    }
}

#[test]
fn a_daemon_that_lingers_leaves_the_next_mount_alone() {
    let fx = fixture();
    let at = fx.mountpoint();
    let old = fx.mount_at(&fx.workspace, &at, &[]);
    let _busy = File::open(old.join("file")).unwrap();
    fx.axisfs(["unmount"]).arg(&*at).ok();
    let new = fx.mount_at(&fx.workspace, &at, &[]);
    old.daemon().signal(Signal::TERM);
    let output = old.wait();
    assert!(output.status.success(), "{output}");
    assert_eq!(new.list(""), ["file"]);
}

#[test]
fn a_signal_unmounts_even_while_a_file_is_open() {
    let fx = fixture();
    for signal in [Signal::INT, Signal::TERM] {
        let view = fx.mount([]);
        let _busy = File::open(view.join("file")).unwrap();
        view.daemon().signal(signal);
        let output = view.wait();
        assert!(output.status.success(), "{output}");
        assert!(mounts_under(&fx.root).is_empty(), "still mounted after {output}");
    }
}

#[test]
fn a_killed_daemon_serves_nothing_and_has_lost_nothing() {
    let fx = fixture();
    let view = fx.mount([]);
    let dead = Dir::clone(&view);
    assert_eq!(view.read("file"), "text");
    let mut log = File::create(view.join("log")).unwrap();
    log.write_all(b"kept").unwrap();
    view.daemon().signal(Signal::KILL);
    view.wait();
    assert!(log.write_all(b"lost").is_err());
    assert!(fs::read(dead.join("file")).is_err());
    assert_eq!(fx.workspace.list(""), [".env", "file", "log"]);
    assert_eq!(fx.workspace.read("log"), "kept");
}

#[test]
fn unmount_clears_a_dead_mount() {
    let fx = fixture();
    let view = fx.mountpoint();
    leave_dead_mount(&fx, &view);
    fx.axisfs(["unmount"]).arg(&*view).ok();
    assert!(!is_mounted(&view));
}

#[test]
fn mount_replaces_a_dead_mount() {
    let fx = fixture();
    for at in [&fx.mountpoint(), &fx.workspace] {
        leave_dead_mount(&fx, at);
        fx.axisfs(["mount"]).args([&*fx.workspace, at]).dir(&fx.root).ok();
        assert_eq!(at.read("file"), "text");
        assert_eq!(mounts_under(at).len(), 1);
        fx.axisfs(["unmount"]).arg(&**at).dir(&fx.root).ok();
    }
}

#[test]
fn the_workspace_can_be_its_own_mount_point() {
    let fx = fixture();
    fx.workspace.write(".gitignore", ".env");
    fx.commit_all(&fx.workspace);
    let view = fx.mount_at(&fx.workspace, &fx.workspace, &[]);
    assert!(!view.has(".env"));
    fx.sh("mkdir sub; echo new > sub/file; git add .; git commit -qm new").ok();
    drop(view);
    assert_eq!(fx.workspace.read(".env"), "secret");
    assert_eq!(fx.sh("git show HEAD:sub/file").ok(), "new\n");
}

#[test]
fn a_mount_point_inside_the_workspace_does_not_recurse() {
    let fx = fixture();
    let view = fx.mount_at(&fx.workspace, fx.workspace.mkdir("mnt/view"), &[]);
    assert_eq!(fx.sh("find . -type f").dir(&view).ok(), "./file\n");
    assert!(!view.has("mnt/view/file"));
    view.write("mnt/new", "text");
    assert_eq!(fx.workspace.read("mnt/new"), "text");
}

#[test]
fn two_mounts_of_one_workspace_keep_their_own_axes() {
    let fx = fixture();
    let (writer, reader) = (fx.mount([]), fx.mount(["--write", "deny"]));
    assert_eq!(reader.read("file"), "text");
    writer.write("file", "edit");
    assert_eq!(reader.read("file"), "edit");
    assert_errno(fs::write(reader.join("file"), ""), Errno::ACCESS);
}

#[test]
fn a_fixed_mount_enforces_both_axes() {
    let fx = fixture();
    let view = fx.mount(["--fixed", "--deny-write", "./file"]);
    view.write("new", "written");
    assert_eq!([view.read("file"), view.read("new")], ["text", "written"]);
    assert_errno(fs::write(view.join("file"), ""), Errno::ACCESS);
    assert_errno(fs::read(view.join(".env")), Errno::NOENT);
}

#[test]
fn a_live_mount_is_not_taken_for_a_dead_one() {
    let fx = fixture();
    let view = fx.mount(["--write", "deny"]);
    let file = File::open(view.join("file")).unwrap();
    // Refusing and stacking are both sound, as long as the first mount is still there after.
    if fx.axisfs(["mount", "."]).arg(view.text("")).output().status.success() {
        fx.axisfs(["unmount"]).arg(view.text("")).ok();
    }
    assert_eq!(std::io::read_to_string(file).unwrap(), "text");
    assert_errno(fs::write(view.join("file"), ""), Errno::ACCESS);
}

#[test]
fn what_mounts_with_no_helper_on_the_path_also_unmounts() {
    let fx = fixture();
    let view = fx.mountpoint();
    fx.axisfs(["mount", "."]).arg(&*view).env("PATH", "/nonexistent").ok();
    fx.axisfs(["unmount"]).arg(&*view).env("PATH", "/nonexistent").ok();
    assert!(!is_mounted(&view));
}
