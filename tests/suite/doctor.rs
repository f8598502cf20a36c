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
    let output = fx.axisfs(["doctor"]).dir(&fx.home).env("TMPDIR", &*temp).exits(0);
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
fn a_missing_mount_helper_names_its_package() {
    let fx = Fixture::new();
    let without_privilege = if is_root() { &["--bounding-set=-sys_admin"][..] } else { &[] };
    let doctor = ["env", "PATH=/nonexistent", AXISFS, "doctor"];
    let output = fx.command("setpriv").args(without_privilege).args(doctor).exits(1);
    assert_contains(row(&output, "fusermount3"), "install fuse3");
}

#[test]
fn root_without_capabilities_is_told_which_one_it_needs() {
    let script = "exec setpriv --bounding-set=-all axisfs doctor";
    let output = doctor_after(&Fixture::new(), script).exits(1);
    assert_contains(row(&output, "user namespaces"), "--cap-add SETFCAP");
}
