//! `/dev/fd/N` as the mount point: a FUSE descriptor that somebody else has mounted.

use crate::support::*;

/// `attach DIR` mounts descriptor 3, leaving out `default_permissions`.
const ATTACH: &str = "attach() {
    exec 3<>/dev/fuse
    mount -ic -t fuse.axisfs -o fd=3,rootmode=40000,user_id=0,group_id=0,allow_other axisfs \"$1\"
}";

/// A script run as root of private namespaces, whose end takes mounts and daemons with it.
fn mounter(fx: &Fixture, script: &str) -> Cmd {
    let user = (!is_root()).then_some("--map-root-user");
    let private = ["--mount", "--pid", "--kill-child", "--mount-proc", "bash", "-ec"];
    fx.root.mkdir("the view");
    let script = format!("{ATTACH}\n{script}");
    fx.command("unshare").args(user).args(private).arg(script).env("V", fx.root.join("the view"))
}

#[test]
fn a_daemon_with_no_capability_serves_it_and_takes_live_changes() {
    let fx = Fixture::new();
    fx.workspace.write(".env", "secret").write("file", "text");
    let script = r#"
        attach "$V"
        setpriv --bounding-set=-all axisfs mount . /dev/fd/3
        exec 3<&-
        cd "$V"; ls -A; echo new >made
        axisfs deny read ./file >/dev/null
        ls -A"#;
    assert_eq!(mounter(&fx, script).ok(), "file\nmade\n");
    assert_eq!(fx.workspace.read("made"), "new\n");
}

#[test]
fn the_daemon_ends_with_the_mount_or_on_a_signal() {
    for ending in [r#"umount "$V""#, "kill $!"] {
        let start = r#"attach "$V"; axisfs mount --foreground . /dev/fd/3 & exec 3<&-; ls "$V""#;
        mounter(&Fixture::new(), &format!("{start}; {ending}; wait $!")).ok();
    }
}

#[test]
#[ignore = "needs root"]
fn modes_bind_other_users_though_the_mounter_did_not_ask() {
    let fx = Fixture::new();
    fx.workspace.write("public", "public").write("private", "private").chmod("private", 0o600);
    let script = r#"
        attach "$V"; axisfs mount . /dev/fd/3; cd "$V"; cat private >/dev/null
        setpriv --reuid=30001 --regid=30001 --clear-groups sh -c 'cat private public; touch new'"#;
    let output = mounter(&fx, script).fails();
    assert_eq!(output.stdout, "public");
    assert_eq!(output.stderr.matches("Permission denied").count(), 2, "{output}");
}

#[test]
fn an_unfit_descriptor_is_refused_with_the_reason() {
    let fx = Fixture::new();
    fx.workspace.mkdir("inner");
    for (setup, cause) in [
        (":", "no such descriptor"),
        ("exec 3</dev/null", "is not /dev/fuse"),
        ("exec 3<>/dev/fuse", "has not been mounted"),
        (r#"attach "$PWD/inner""#, "must lie apart"),
        (r#"attach "$PWD""#, "must lie apart"),
    ] {
        let output = mounter(&fx, &format!("{setup}; axisfs mount . /dev/fd/3")).exits(1);
        assert_contains(&output.stderr, cause);
    }
}
