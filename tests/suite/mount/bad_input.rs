//! A start that cannot succeed names its cause and mounts nothing.

use std::process::ExitStatus;

use crate::support::*;

const BAD_POLICY: i32 = 2;

/// Runs `axisfs mount ARGS` in the background and in the foreground. `view` is a free mount point.
#[track_caller]
fn assert_refused(fx: &Fixture, args: &[&str], causes: &[&str]) -> ExitStatus {
    fx.workspace.mkdir("view");
    let [background, _] = [None, Some("--foreground")].map(|mode| {
        let output = fx.axisfs(["mount"]).args(mode).args(args).fails();
        assert!(matches!(output.status.code(), Some(1 | 2)), "{output}");
        assert!(causes.iter().all(|cause| output.stderr.contains(cause)), "{causes:?}: {output}");
        assert!(output.stdout.is_empty() && mounts_under(&fx.root).is_empty(), "{output}");
        output.status
    });
    background
}

#[test]
fn a_bad_policy_file_is_reported_with_its_line() {
    for (third_line, cause) in [
        ("deny = ['a' 'b']", ""),
        ("denny = ['a']", "denny"),
        ("base = 'everything'", "everything"),
        ("deny = ['src/[a']", "src/[a"),
        ("groups = ['billing']", "billing"),
    ] {
        for file in ["project/axisfs.toml", ".config/axisfs/config.toml"] {
            let fx = Fixture::new();
            fx.home.write(file, format!("# policy\n[read]\n{third_line}\n"));
            let place = format!("{}:3", file.rsplit('/').next().unwrap());
            assert_eq!(
                assert_refused(&fx, &[".", "view"], &[&place, cause]).code(),
                Some(BAD_POLICY)
            );
        }
    }
}

#[test]
fn a_bad_flag_is_reported_with_its_value() {
    let fx = Fixture::new();
    for [flag, value] in [
        ["--deny-read", "src/[a"],
        ["--group", "billing"],
        ["--no-group", "billing"],
        ["--read", "everything"],
        ["--policy", "absent.toml"],
    ] {
        let status = assert_refused(&fx, &[flag, value, ".", "view"], &[value]);
        assert_eq!(status.code(), Some(BAD_POLICY), "{flag} {value}");
    }
}

#[test]
fn an_allow_that_a_deny_covers_names_the_way_out() {
    let fx = Fixture::new();
    fx.workspace.write(".env", "");
    let status = assert_refused(&fx, &["--allow", ".env", ".", "view"], &["secrets", "--lift"]);
    assert_eq!(status.code(), Some(BAD_POLICY));
}

#[test]
fn a_policy_that_exists_but_cannot_be_read_stops_the_start() {
    let fx = Fixture::new();
    fx.workspace.mkdir("axisfs.toml");
    assert_refused(&fx, &[".", "view"], &["axisfs.toml"]);
}

#[test]
fn a_policy_saved_with_a_byte_order_mark_and_crlf_works() {
    let fx = Fixture::new();
    fx.workspace.write("clé", "").write("axisfs.toml", "\u{feff}[read]\r\ndeny = ['clé']\r\n");
    assert_eq!(fx.mount([]).list(""), ["axisfs.toml"]);
}

#[test]
fn the_workspace_and_the_mount_point_must_be_directories() {
    let fx = Fixture::new();
    fx.workspace.write("a-file", "");
    for (wrong, cause) in [("absent", "No such file"), ("a-file", "directory")] {
        assert_refused(&fx, &[wrong, "view"], &[wrong, cause]);
        assert_refused(&fx, &[".", wrong], &[wrong, cause]);
    }
}

#[test]
fn a_missing_fuse_device_is_named() {
    let fx = Fixture::new();
    let script = r#"mount -t tmpfs none /dev; touch /dev/null; axisfs mount . "$0""#;
    let without_fuse = fx.command("unshare").args(["-Urm", "sh", "-ec", script]);
    assert_contains(&without_fuse.arg(&*fx.mountpoint()).exits(1).stderr, "/dev/fuse");
}

#[test]
fn unmount_refuses_what_is_not_a_view() {
    let fx = Fixture::new();
    fx.workspace.mkdir("plain");
    assert_contains(&fx.axisfs(["unmount", "plain"]).exits(1).stderr, "plain");

    let script = "mount -t tmpfs none plain; touch plain/kept; axisfs unmount plain || ls plain";
    assert_eq!(fx.command("unshare").args(["-Urm", "sh", "-ec", script]).ok(), "kept\n");
}
