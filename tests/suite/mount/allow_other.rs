//! With `--allow-other`, each caller has its own rights on the host and never the daemon's.

use std::os::unix::fs::{MetadataExt, chown};

use crate::support::*;

const GUEST: u32 = 30001;
const TEAM: u32 = 30002;

/// A script run by a user who also belongs to the group `TEAM`.
fn as_guest(fx: &Fixture, dir: &Dir, script: &str) -> Cmd {
    fx.command("setpriv")
        .args([format!("--reuid={GUEST}"), format!("--regid={GUEST}"), format!("--groups={TEAM}")])
        .args(["sh", "-ec", script])
        .dir(dir)
}

#[test]
#[ignore = "needs root"]
fn other_users_are_kept_out_by_default() {
    let fx = Fixture::new();
    fx.workspace.write("file", "text");
    let view = fx.mount([]);
    assert_eq!(view.read("file"), "text");
    let read = as_guest(&fx, &fx.root, &format!("cat {}", view.text("file"))).fails();
    assert_contains(&read.stderr, "Permission denied");
}

#[test]
#[ignore = "needs root"]
fn file_modes_bind_a_caller_even_for_what_root_has_cached() {
    let fx = Fixture::new();
    fx.workspace.write("public", "public").write("private", "private").chmod("private", 0o600);
    fx.workspace.write("closed/file", "closed").chmod("closed", 0o700);
    fx.workspace.write("sticky/roots", "").chmod("sticky", 0o1777);
    fx.workspace.write("team", "team").chmod("team", 0o660);
    chown(fx.workspace.join("team"), None, Some(TEAM)).unwrap();
    let view = fx.mount(["--allow-other"]);
    fx.sh("grep -r . .").dir(&view).ok();
    assert_eq!(as_guest(&fx, &view, "cat public team; echo >> team").ok(), "publicteam");
    for script in [
        "cat private",
        "test -r private",
        "cat closed/file",
        "stat closed/file",
        "ls closed",
        "echo x >> public",
        "truncate -s 0 public",
        "chmod 666 public",
        "chown 30001 team",
        "touch -d @1 team",
        "setfattr -n user.a -v 1 public",
        "touch new",
        "mv public moved",
        "rm -f sticky/roots",
    ] {
        as_guest(&fx, &view, script).fails();
    }
}

#[test]
#[ignore = "needs root"]
fn what_a_caller_makes_is_its_own() {
    let fx = Fixture::new();
    fx.workspace.chmod("", 0o777).mkdir("shared");
    chown(fx.workspace.join("shared"), None, Some(TEAM)).unwrap();
    fx.workspace.chmod("shared", 0o2770);
    let view = fx.mount(["--allow-other"]);
    as_guest(&fx, &view, "touch file shared/file; mkdir dir; ln -s file link; mkfifo fifo").ok();
    let owner = |name| (fx.workspace.stat(name).uid(), fx.workspace.stat(name).gid());
    assert_eq!(["file", "dir", "link", "fifo"].map(owner), [(GUEST, GUEST); 4]);
    assert_eq!(owner("shared/file"), (GUEST, TEAM));
}

#[test]
#[ignore = "needs root"]
fn the_axes_bind_every_caller() {
    let fx = Fixture::new();
    fx.workspace.write(".env", "secret").write("a.lock", "kept").chmod("a.lock", 0o666);
    let view = fx.mount(["--allow-other", "--deny-write", "*.lock"]);
    assert_eq!(as_guest(&fx, &view, "ls -A").ok(), "a.lock\n");
    as_guest(&fx, &view, "cat .env").fails();
    as_guest(&fx, &view, "echo x > a.lock").fails();
    assert_eq!(fx.workspace.read("a.lock"), "kept");
}

#[test]
#[ignore = "needs root"]
fn access_control_lists_bind_a_caller() {
    let fx = Fixture::new();
    fx.workspace.write("barred", "barred").write("granted", "granted").chmod("granted", 0o600);
    fx.sh(format!("setfacl -m u:{GUEST}:- barred; setfacl -m u:{GUEST}:r granted")).ok();
    let view = fx.mount(["--allow-other"]);
    fx.sh("cat barred granted").dir(&view).ok();
    as_guest(&fx, &view, "cat barred").fails();
    assert_eq!(as_guest(&fx, &view, "cat granted").ok(), "granted");
}
