//! axisfs among pipes and terminals.

use crate::support::*;

const DENY: &str = r#"echo 'read.deny = ["hidden"]'"#;

#[test]
fn a_policy_can_come_from_a_pipe() {
    let fx = Fixture::new();
    fx.workspace.write("hidden", "").write("shown", "");
    fx.root.mkdir("view");
    for script in [
        format!("ls | axisfs filter --policy <({DENY})"),
        format!("{DENY} | axisfs run --policy /dev/stdin -- ls"),
        r#"axisfs run -- bash -c "axisfs run --policy <($1) -- ls""#.into(),
        "axisfs run --policy <(axisfs import <(echo hidden)) -- ls".into(),
        // Saving a rule makes the session read its layers again.
        format!(
            "axisfs mount --policy <({DENY}) . ../../view; axisfs deny read other --always
             ls ../../view; axisfs unmount ../../view"
        ),
    ] {
        assert_eq!(fx.sh(&script).arg(DENY).ok(), "shown\n", "{script}");
    }
}

#[test]
fn an_endless_pipe_and_a_named_one_are_refused() {
    let fx = Fixture::new();
    assert_contains(&fx.sh("axisfs show --policy <(yes)").exits(2).stderr, "larger than");
    let named = fx.sh("mkfifo fifo; axisfs show --policy fifo").exits(2);
    assert_contains(&named.stderr, "not a regular file");
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let fx = Fixture::new();
    fx.sh("mkfifo pipe").ok();
    for command in ["--help", "show", "why a", "filter <<<a", "import <(echo a)", "clean"] {
        let script = format!("exec 4<>pipe 3>pipe 4<&-; axisfs {command} >&3");
        assert_eq!(fx.sh(script).exits(0).stderr, "", "{command}");
    }
}

fn on_a_terminal(fx: &Fixture, command: &str) -> String {
    fx.command("script").args(["-qec", command, "/dev/null"]).env("TERM", "xterm").ok()
}

#[test]
fn no_color_is_honoured() {
    let fx = Fixture::new();
    assert_contains(&on_a_terminal(&fx, "axisfs --help"), "\x1b[");
    assert!(!on_a_terminal(&fx, "NO_COLOR=1 axisfs --help").contains('\x1b'));
}

#[test]
fn a_person_is_told_that_an_answer_is_not_the_running_sessions() {
    let fx = Fixture::new();
    let _view = fx.mount(["--name", "live"]);
    assert_contains(&on_a_terminal(&fx, "axisfs why a"), "--session live");
    assert_eq!(fx.axisfs(["why", "a"]).exits(0).stderr, "");
}
