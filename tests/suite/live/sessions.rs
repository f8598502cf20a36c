//! Names, and the records of sessions.

use std::os::unix::fs::MetadataExt;

use super::*;

fn names(fx: &Fixture) -> Vec<String> {
    fx.json("sessions --json").iter().map(|it| it["name"].as_str().unwrap().into()).collect()
}

#[test]
fn sessions_are_listed_while_they_run_and_their_sockets_are_private() {
    let fx = Fixture::new();
    assert_eq!(fx.cli("sessions").ok(), "");
    let (view, _other) = (fx.mount([]), fx.mount([]));
    let shell = fx.shell("--name agent");
    assert_eq!(names(&fx), ["agent", "project", "project-2"]);
    let listed = fx.json("sessions --json");
    assert_eq!((&listed[0]["mode"], &listed[0]["command"]), (&"run".into(), &"bash".into()));
    assert_eq!(listed[1]["mountpoint"], view.text(""));
    assert_eq!(listed[1]["socket"], fx.runtime.text("axisfs/project.sock"));
    assert_eq!(fx.runtime.stat("axisfs").mode() & 0o777, 0o700);
    assert_eq!(fx.runtime.stat("axisfs/agent.sock").mode() & 0o777, 0o600);
    drop(view);
    shell.process.wait();
    assert_eq!(fx.runtime.list("axisfs"), ["project-2.sock"]);
}

#[test]
fn a_name_is_taken_once_and_is_free_again_after_a_kill() {
    let fx = Fixture::new();
    let view = fx.mount(["--name", "one"]);
    let second = fx.cli("mount --name one .").arg(&*fx.mountpoint()).exits(1);
    assert_contains(&second.stderr, "a session named one is running");
    assert_contains(&fx.cli("run --name one -- touch ran").exits(125).stderr, "named one");
    assert!(!fx.workspace.has("ran"));
    view.daemon().signal(Signal::KILL);
    view.wait();
    assert_contains(&fx.cli("freeze --session one").exits(1).stderr, "no session named one");
    assert_eq!(fx.cli("sessions").ok(), "");
    assert!(fx.runtime.list("axisfs").is_empty());
    fx.cli("run --name one -- true").ok();
    fx.cli("mount --name ../one . /nowhere").exits(2);
}

#[test]
fn the_session_is_chosen_by_directory_and_never_guessed() {
    let fx = Fixture::new();
    let other = fx.home.mkdir("other");
    let (here, there) = (fx.mount([]), fx.mount_at(&other, fx.mountpoint(), &[]));
    let frozen =
        || Vec::from_iter(fx.json("sessions --json").iter().map(|it| it["frozen"] == true));
    fx.cli("freeze").dir(&there).ok();
    assert_eq!(frozen(), [true, false]);
    assert_contains(&fx.cli("thaw").dir(&fx.root).exits(2).stderr, "other, project");
    drop(here);
    fx.cli("thaw").dir(&fx.root).ok();
    assert_eq!(frozen(), [false]);
}

#[test]
fn it_works_with_a_long_runtime_path_and_with_none() {
    let fx = Fixture::new();
    let long = fx.root.mkdir("d".repeat(200));
    let mut shell = Shell::start(fx.cli("run -- bash --norc").env("XDG_RUNTIME_DIR", &*long));
    fx.cli("freeze").env("XDG_RUNTIME_DIR", &*long).ok();
    shell.fails("touch x");

    let bare = |line: &str| fx.cli(line).env_remove("XDG_RUNTIME_DIR").env_remove("XDG_STATE_HOME");
    let name = fx.root.file_name().unwrap().display();
    let mut shell = Shell::start(bare(&format!("run --name {name} -- bash --norc")));
    bare(&format!("freeze --session {name}")).ok();
    shell.fails("touch x");
    shell.process.wait();
    assert_contains(&bare("log").ok(), "axisfs freeze");
}

#[test]
fn a_planted_runtime_directory_is_not_used() {
    let fx = Fixture::new();
    let elsewhere = fx.root.mkdir("elsewhere");
    fx.runtime.symlink("axisfs", &elsewhere);
    assert_contains(&fx.cli("run -- true").exits(125).stderr, &fx.runtime.text("axisfs"));
    assert!(elsewhere.list("").is_empty());
}

#[test]
#[ignore = "needs root"]
fn another_users_runtime_directory_is_not_used() {
    let fx = Fixture::new();
    std::os::unix::fs::chown(fx.runtime.mkdir("axisfs"), Some(12345), None).unwrap();
    assert_contains(&fx.cli("run -- true").exits(125).stderr, "another user");
    assert_contains(&fx.cli("sessions").exits(1).stderr, "another user");
}
