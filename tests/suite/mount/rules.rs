//! The forms of rule that users write, as they act on a mount.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use super::{append, snapshot};
use crate::support::*;

#[test]
fn a_deny_covers_files_that_the_host_makes_or_replaces_later() {
    let fx = Fixture::new();
    fx.workspace.write(".env", "A=1\n");
    let view = fx.mount(["--no-group", "secrets", "--deny-read", ".env"]);
    assert_eq!(view.list(""), [""; 0]);
    fx.sh("mkdir -p svc/new; echo B=1 > svc/new/.env; sed -i s/1/2/ .env").ok();
    eventually("the view lists only the new directory", || view.list("") == ["svc"]);
    assert_eq!(view.list("svc/new"), [""; 0]);
    assert_errno(fs::read(view.join(".env")), Errno::NOENT);
    assert_errno(fs::read(view.join("svc/new/.env")), Errno::NOENT);
}

#[test]
fn a_write_deny_stops_creating_overwriting_and_renaming_onto() {
    let fx = Fixture::new();
    fx.workspace.write("sub/old.key", "old").write("temp", "new");
    let before = snapshot(&fx, &fx.workspace);
    let view = fx.mount(["--deny-write", "*.key"]);
    for name in ["new.key", "sub/old.key"] {
        assert_errno(fs::write(view.join(name), "new"), Errno::ACCESS);
        assert_errno(fs::rename(view.join("temp"), view.join(name)), Errno::ACCESS);
    }
    assert_eq!(snapshot(&fx, &fx.workspace), before);
}

#[test]
fn an_exception_lifts_its_own_rule_only() {
    let fx = Fixture::new();
    for name in [".env.example", ".env.keys", ".envrc", "vault/.env.example"] {
        fx.workspace.write(name, "text");
    }
    fx.config("[read]\ndeny = [{ path = '.env*', except = ['.env.example'] }, './vault']");
    let view = fx.mount([]);
    assert_eq!(view.list(""), [".env.example"]);
    assert_eq!(view.read(".env.example"), "text");
    assert_errno(fs::read(view.join(".env.keys")), Errno::NOENT);
    assert_errno(fs::read(view.join("vault/.env.example")), Errno::NOENT);
}

#[test]
fn an_allow_inside_a_deny_stays_denied() {
    let fx = Fixture::new();
    fx.workspace.write("vault/public/file", "").write("vault2/file", "");
    fx.config("[read]\nallow = ['./vault/public']\ndeny = ['./vault']");
    let view = fx.mount([]);
    assert_eq!(view.list(""), ["vault2"]);
    assert!(!view.has("vault/public/file"));
}

#[test]
fn a_deny_on_a_symlink_covers_its_target() {
    let fx = Fixture::new();
    fx.workspace.write("store/keys/id", "secret").symlink("keys", "store/keys");
    let view = fx.mount(["--deny-read", "./keys"]);
    assert_eq!(view.list(""), ["store"]);
    assert_eq!(view.list("store"), [""; 0]);
    assert_errno(fs::read(view.join("store/keys/id")), Errno::NOENT);
}

#[test]
fn a_rule_for_files_spares_a_directory_of_that_name() {
    let fx = Fixture::new();
    fx.workspace.write("a/token", "secret").write("b/token/file", "text");
    fx.config("[read]\ndeny = [{ path = 'token', only = 'files' }]");
    let view = fx.mount([]);
    assert!(!view.has("a/token"));
    assert_eq!(view.read("b/token/file"), "text");
    view.mkdir("c/token").write("file", "");
    assert_errno(fs::write(view.mkdir("d").join("token"), ""), Errno::ACCESS);
    assert_errno(fs::create_dir(view.join("a/token")), Errno::ACCESS);
}

#[test]
fn write_never_exceeds_read_and_the_start_says_so() {
    let fx = Fixture::new();
    fx.workspace.write("src/main.c", "").write("out/log", "kept");
    fx.config("[read]\nbase = 'deny'\nallow = ['./src']\n[write]\nallow = ['./out']");
    let view = fx.mount([]);
    view.write("src/main.c", "int x;");
    assert_errno(append(view.join("out/log"), "x"), Errno::NOENT);
    eventually("the narrowing is reported", || view.daemon().stderr().contains("out"));
}

#[test]
fn names_that_are_not_text_are_judged_as_bytes() {
    let fx = Fixture::new();
    let [plain, key] = [b"\xff\n.txt", b"\xff\n.pem"].map(|name| OsStr::from_bytes(name));
    fx.workspace.write(plain, "plain").write(key, "secret");
    let view = fx.mount(["--deny-read", "*.pem"]);
    assert_eq!(view.read(plain), "plain");
    assert!(!view.has(key));
    assert_eq!(view.list("").len(), 1);
}

#[test]
fn glob_characters_in_the_workspace_path_are_literal() {
    let fx = Fixture::new();
    let workspace = fx.home.mkdir("[a] {b,c} é*");
    workspace.write("token", "secret").write("plain", "");
    let view = fx.mount_at(&workspace, fx.root.mkdir("a view, too"), &["--deny-read", "./token"]);
    assert_eq!(view.list(""), ["plain"]);
}

#[test]
fn an_untrusted_policy_file_narrows_but_does_not_widen() {
    let fx = Fixture::new();
    let policy = "lift = ['.env']\n[read]\ndeny = ['./token']";
    fx.workspace.write(".env", "A=1").write("token", "").write("axisfs.toml", policy);
    assert_eq!(fx.mount([]).list(""), ["axisfs.toml"]);
    fx.axisfs(["trust"]).ok();
    assert_eq!(fx.mount([]).list(""), [".env", "axisfs.toml"]);
}

#[test]
fn the_policy_cannot_be_written_through_the_view_whatever_the_axes_say() {
    let fx = Fixture::new();
    fx.config("");
    fx.workspace.write("other", "");
    let options = ["--read", "all", "--write", "all", "--no-group", "host-hooks"];
    let view = fx.mount(options);
    assert_errno(fs::write(view.join("axisfs.toml"), ""), Errno::ACCESS);
    assert_errno(fs::rename(view.join("other"), view.join("axisfs.toml")), Errno::ACCESS);

    let home = fx.mount_at(&fx.home, fx.mountpoint(), &options);
    assert!(fs::write(home.join(".config/axisfs/config.toml"), "x").is_err());
    assert_errno(fs::rename(home.join(".config"), home.join("moved")), Errno::ACCESS);
    assert!(fs::create_dir_all(home.join(".local/state/axisfs/planted")).is_err());
    assert_eq!(fx.home.read(".config/axisfs/config.toml"), "");
}
