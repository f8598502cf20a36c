//! On a machine that cannot confine it, the command does not run.

use crate::support::*;

/// `breakage` is done in namespaces of the test's own, so the machine is not changed.
#[track_caller]
fn refusal_after(breakage: &str) -> String {
    let fx = Fixture::new();
    let script = format!("{breakage}; exec axisfs run -- touch ran");
    let output = fx.command("unshare").args(["-Urm", "sh", "-ec", &script]).exits(125);
    assert!(!fx.workspace.has("ran"));
    output.stderr
}

#[test]
fn without_user_namespaces_the_message_names_the_setting() {
    let message = refusal_after("echo 0 >/proc/sys/user/max_user_namespaces");
    assert_contains(&message, "user namespaces");
    assert_contains(&message, "sysctl user.max_user_namespaces=");
}

#[test]
fn under_apparmors_restriction_the_message_names_the_profile() {
    let message = refusal_after(
        "echo 0 >/proc/sys/user/max_user_namespaces; mount -t tmpfs fake /proc/sys/kernel
         echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns",
    );
    assert_contains(&message, "/etc/apparmor.d");
}

#[test]
fn with_a_masked_proc_the_message_names_the_container_option() {
    assert_contains(
        &refusal_after("mount --bind /dev/null /proc/version"),
        "systempaths=unconfined",
    );
}

#[test]
fn without_the_fuse_device_the_message_says_how_to_get_it() {
    let message = refusal_after(
        "touch null; mount --bind /dev/null null; mount -t tmpfs bare /dev
         touch /dev/null; mount --bind null /dev/null",
    );
    assert_contains(&message, "/dev/fuse");
    assert_contains(&message, "modprobe fuse");
}
