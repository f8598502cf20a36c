//! `axisfs doctor`, on this machine and on ones that lack something.

use crate::support::*;

#[track_caller]
fn row<'o>(output: &'o Output, name: &str) -> &'o str {
    let found = output.stdout.lines().find(|line| line[6..].starts_with(name));
    found.unwrap_or_else(|| panic!("no check of {name} in {output}"))
}

/// Runs `setup` as root of private namespaces, then the doctor.
fn doctor_after(fx: &Fixture, setup: &str) -> Cmd {
    fx.command("unshare").args(["-Urm", "sh", "-ec", &format!("{setup}; exec axisfs doctor")])
}

#[test]
fn a_sound_machine_passes_and_is_left_as_it_was() {
    let fx = Fixture::new();
    let temp = fx.root.mkdir("temp");
    let output = fx.axisfs(["doctor"]).env("TMPDIR", &*temp).exits(0);
    assert_eq!(output.stdout.lines().filter(|line| line.starts_with("ok ")).count(), 8, "{output}");
    assert_contains(row(&output, "policy"), "host-hooks, secrets");
    assert_eq!((temp.list(""), fx.home.list("")), (vec![], vec!["project".into()]));
    assert!(mounts_under(&fx.root).is_empty());
}

#[test]
fn a_faulty_policy_fails_alone_and_an_untrusted_one_warns() {
    let fx = Fixture::new();
    fx.workspace.write("axisfs.toml", "[read]\nalow = []\n");
    let output = fx.axisfs(["doctor"]).exits(1);
    assert_contains(row(&output, "policy"), "axisfs.toml:2");
    assert_eq!(output.stdout.matches("FAIL").count(), 1, "{output}");
    fx.workspace.write("axisfs.toml", "[read]\nallow = ['/srv']\n");
    assert_contains(row(&fx.axisfs(["doctor"]).exits(0), "policy"), "axisfs trust");
}

#[test]
fn home_is_no_workspace_but_the_users_layer_is_checked_there() {
    let fx = Fixture::new();
    let output = fx.axisfs(["doctor"]).dir(&fx.home).exits(0);
    assert!(row(&output, "policy").starts_with("warn"), "{output}");
    assert_contains(row(&output, "policy"), "start in a project");
    fx.config("alow = []");
    assert_contains(row(&fx.axisfs(["doctor"]).dir(&fx.home).exits(1), "policy"), "config.toml");
}

#[test]
fn a_closed_pipe_does_not_change_the_status() {
    let fx = Fixture::new();
    let unread = |command| fx.sh(format!("exec > >(:); wait $!; axisfs {command}"));
    unread("doctor").exits(0);
    unread("doctor --policy /nope").exits(1);
    let _view = fx.mount([]);
    unread("files stat absent").exits(1);
}

#[test]
fn an_unopenable_device_names_the_command() {
    let setup = "touch shut; chmod 0 shut; mount --bind shut /dev/fuse
        exec setpriv --bounding-set=-all axisfs doctor";
    let output = doctor_after(&Fixture::new(), setup).exits(1);
    assert_contains(row(&output, "/dev/fuse"), "`sudo chmod 666 /dev/fuse`");
}

#[test]
fn a_missing_device_fails_both_trials() {
    let output =
        doctor_after(&Fixture::new(), "mount -t tmpfs none /dev; touch /dev/null").exits(1);
    for name in ["/dev/fuse", "trial mount", "trial run"] {
        assert!(row(&output, name).starts_with("FAIL"), "{output}");
        assert_contains(row(&output, name), "modprobe fuse");
    }
}

/// These limits belong to the user namespace that the test makes.
#[test]
fn exhausted_limits_name_the_setting_to_raise() {
    let setup = "cd /proc/sys/user; echo 0 >max_user_namespaces; echo 0 >max_fanotify_marks; cd -";
    let output = doctor_after(&Fixture::new(), &format!("{setup} >/dev/null")).exits(1);
    assert_contains(row(&output, "user namespaces"), "sysctl user.max_user_namespaces=");
    assert_contains(row(&output, "watch limits"), "sysctl fs.fanotify.max_user_marks=");
    assert!(row(&output, "trial mount").starts_with("ok"), "{output}");
    assert!(row(&output, "trial run").starts_with("FAIL"), "{output}");
}

#[test]
fn the_mount_helper_is_sought_as_mounting_seeks_it() {
    let fx = Fixture::new();
    let without_privilege = if is_root() { &["--bounding-set=-sys_admin"][..] } else { &[] };
    let doctor = |setting| {
        fx.command("setpriv").args(without_privilege).args(["env", setting, AXISFS, "doctor"])
    };
    let output = doctor("PATH=/nonexistent").output();
    assert!(row(&output, "fusermount3").starts_with("ok"), "{output}");
    let output = doctor("FUSERMOUNT_PATH=/nonexistent").exits(1);
    assert_contains(row(&output, "fusermount3"), "install fuse3");
}

#[test]
fn root_without_capabilities_is_told_which_one_it_needs() {
    let script = "exec setpriv --bounding-set=-all axisfs doctor";
    let output = doctor_after(&Fixture::new(), script).exits(1);
    assert_contains(row(&output, "user namespaces"), "--cap-add SETFCAP");
}
