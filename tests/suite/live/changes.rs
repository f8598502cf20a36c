//! The commands that change a running session's policy.

use super::*;

#[test]
fn a_running_shell_gets_what_the_user_grants() {
    let fx = Fixture::new();
    fx.home.write("notes/plan", "the plan");
    let mut shell = fx.shell("--quiet");
    assert_contains(&shell.fails("cat ~/notes/plan"), "No such file");
    assert!(!shell.ok("ls ~").contains("notes"));
    let unreadable = fx.cli("allow write ~/notes").exits(0).stderr;
    assert_contains(&unreadable, &format!("dropped: {}", fx.home.text("notes")));
    assert_eq!(unreadable.matches("`axisfs allow read`").count(), 1, "{unreadable}");
    shell.fails("touch ~/notes/new");
    fx.cli("allow read ~/notes").ok();
    assert_eq!(shell.ok("cat ~/notes/plan && touch ~/notes/new"), "the plan");
    assert_contains(&shell.ok("ls ~"), "notes");
    fx.cli("drop read").arg(fx.home.join("notes/")).ok();
    shell.fails("cat ~/notes/plan");
    assert_contains(&fx.cli("drop read ~/notes").exits(1).stderr, "no live or saved read rule");
}

#[test]
fn each_change_says_what_it_did_and_a_failed_drop_where_to_look() {
    let fx = Fixture::new();
    assert_contains(&fx.cli("deny write b --always").exits(0).stderr, ": denied write `b`, always");
    assert_contains(&fx.cli("drop read a").exits(1).stderr, "`axisfs show`");
    let _view = fx.mount(["--name", "app"]);
    for (command, done) in [
        ("allow read a", "allowed read `a`"),
        ("drop read a --session app", "dropped read `a`"),
        ("lift .env", "lifted `.env`"),
        ("set write deny", "set the write base to `deny`"),
        ("freeze", "frozen until `axisfs thaw`"),
        ("thaw", "thawed"),
    ] {
        let line = format!("changed session app in {}: {done}\n", fx.workspace.display());
        assert_contains(&fx.cli(command).exits(0).stderr, &line);
    }
    assert_contains(&fx.cli("drop read a").exits(1).stderr, "`axisfs show --session app`");
}

#[test]
fn an_allow_that_a_deny_covers_is_refused_and_lift_is_the_way_out() {
    let fx = Fixture::new();
    fx.workspace.write(".env", "KEY=1").write("data/a", "a");
    let view = fx.mount([]);
    assert_contains(&fx.cli("allow read .env").exits(2).stderr, "axisfs lift .env");
    assert!(!view.has(".env"));
    fx.cli("lift .env").ok();
    assert_eq!(view.read(".env"), "KEY=1");
    fx.cli("drop read .env").ok();
    assert!(!view.has(".env"));
    fx.cli("allow read data/a").ok();
    let narrowed = format!("axisfs: write is narrowed too: {}\n", fx.workspace.text("data"));
    assert_contains(&fx.cli("deny read ./data").exits(0).stderr, &narrowed);
    assert_contains(&fx.cli("allow read data/a").exits(2).stderr, "axisfs drop read ./data");
    assert_contains(&fx.cli("deny read a{").exits(2).stderr, "bad pattern");
}

#[test]
fn patterns_and_paths_start_where_they_are_typed_also_in_the_mount() {
    let fx = Fixture::new();
    fx.workspace.write("a", "").write("sub/a", "").write("sub/b", "").write("sub/c", "");
    let view = fx.mount(["--name", "s"]);
    fx.cli("deny read ./a").dir(fx.workspace.join("sub")).ok();
    fx.cli("deny read ./b").dir(view.join("sub")).ok();
    assert_eq!((view.list("sub"), view.has("a")), (vec!["c".to_owned()], true));
    let why = json_lines(&fx.cli("why --session s --json a c ../a").dir(view.join("sub")).ok());
    assert_eq!(Vec::from_iter(why.iter().map(|it| &it["read"])), ["deny", "allow", "allow"]);
    assert_eq!(why[0]["read_rule"]["source"], "live change");
    let filtered = fx.cli("filter --session s").dir(&fx.root).stdin("a\nsub/a\nsub/c").exits(0);
    assert_eq!((&*filtered.stdout, &*filtered.stderr), ("a\nsub/c\n", "axisfs: 1 withheld\n"));
    assert_contains(&fx.cli("show --session s").ok(), "\"./b\",  # live change");
    assert_eq!(fx.json("show --session s --json")[0]["read"]["base"], "workspace");
    fx.cli("why --session s --read all a").exits(2);
}

#[test]
fn set_changes_only_the_base_and_reports_narrowing() {
    let fx = Fixture::new();
    fx.workspace.write("a", "").write("kept/b", "");
    let view = fx.mount(["--allow", "kept"]);
    let said = fx.cli("set write all").exits(0).stderr;
    assert_contains(&said, "the base `all`");
    assert_contains(&said, "`axisfs allow read`");
    assert_contains(&fx.cli("set read deny").exits(0).stderr, &fx.workspace.text(""));
    assert_eq!(view.list(""), ["kept"]);
    view.write("kept/b", "still writable");
    assert!(!fx.cli("set read workspace").exits(0).stderr.contains("narrowed"));
    assert_eq!(view.list(""), ["a", "kept"]);
}

#[test]
fn concurrent_changes_lose_no_update() {
    let fx = Fixture::new();
    let name = |n| format!("file{n}");
    (0..24).for_each(|n| _ = fx.workspace.write(name(n), ""));
    let (one, two) = (fx.mount(["--name", "0"]), fx.mount(["--name", "1"]));
    let deny = |n| {
        let scope = if n < 12 { " --always" } else { "" };
        fx.cli(&format!("deny read {} --session {}{scope}", name(n), n % 2)).spawn()
    };
    for process in Vec::from_iter((0..24).map(deny)) {
        let output = process.wait();
        assert!(output.status.success(), "{output}");
    }
    assert_eq!(one.list(""), Vec::from_iter((13..24).step_by(2).map(name)));
    assert_eq!(two.list(""), Vec::from_iter((12..24).step_by(2).map(name)));
}

#[test]
fn a_fixed_session_takes_no_change() {
    let fx = Fixture::new();
    fx.workspace.write("a", "a");
    let view = fx.mount(["--fixed"]);
    for change in ["deny read a", "deny read a --always", "set read deny", "freeze"] {
        assert_contains(&fx.cli(change).exits(1).stderr, "--fixed");
    }
    view.write("a", "changed");
    assert_eq!(fx.json("why --json a")[0]["read"], "allow");
}

#[test]
fn a_rule_that_reaches_into_a_native_tree_withdraws_it() {
    let fx = Fixture::new();
    let mut shell = fx.shell("--quiet");
    assert_contains(&shell.ok("cat /proc/self/mounts; /usr/bin/id"), " /usr");
    assert_contains(&fx.cli("deny read /usr/bin/id").exits(0).stderr, "already open in it");
    assert_contains(&shell.fails("/usr/bin/id"), "No such file");
    shell.ok("/usr/bin/env true");
    fx.cli("drop read /usr/bin/id").ok();
    shell.ok("/usr/bin/id");
}

#[test]
fn a_native_tree_that_becomes_writable_as_a_whole_is_withdrawn() {
    let fx = Fixture::new();
    let mut shell = fx.shell("--quiet --no-group host-hooks");
    shell.ok("grep ' /usr' /proc/self/mounts");
    fx.cli("allow write /usr").ok();
    shell.fails("grep ' /usr' /proc/self/mounts");
}

#[test]
fn a_grant_in_the_hosts_temp_shows_through_the_private_one() {
    let fx = Fixture::new();
    let temp = tempfile::tempdir_in("/tmp").unwrap();
    let (host, name) = (Dir::at(temp.path()), temp.path().display());
    host.write("granted/a", "a").write("other", "");
    let mut shells = [("p", fx.shell("--name p")), ("c", fx.shell("--name c --parent p"))];
    for (session, shell) in &mut shells {
        shell.fails(&format!("touch /tmp/own; ls {name}"));
        fx.cli(&format!("allow write {name}/granted --session {session}")).ok();
        fx.cli(&format!("allow read {name}/granted --session {session}")).ok();
        assert_eq!(shell.ok(&format!("ls {name}; echo {session} >>{name}/granted/a")), "granted\n");
        shell.ok("ls /tmp/own");
    }
    assert_eq!(host.read("granted/a"), "ap\nc\n");
    fx.cli(&format!("drop read {name}/granted --session p")).ok();
    shells.iter_mut().for_each(|(_, shell)| drop(shell.fails(&format!("cat {name}/granted/a"))));
    for buried in ["/tmp", &format!("{name}-absent")] {
        let refused = fx.cli("allow read --session p").arg(buried).exits(1);
        assert_contains(&refused.stderr, "private temp");
    }
}

#[test]
fn a_program_that_leaks_descriptors_can_still_be_frozen() {
    let fx = Fixture::new();
    fx.workspace.write("a", "a");
    let script = "import itertools, os, sys\n\
        try: [os.open('a', os.O_RDONLY) for _ in itertools.count()]\n\
        except OSError as error: print(error.strerror, flush=True)\n\
        sys.stdin.read()";
    let run = ["--nofile=300", "axisfs", "run", "--", "python3", "-c", script];
    let python = fx.command("prlimit").args(run).spawn();
    python.expect("Too many open files");
    fx.cli("freeze").ok();
    fx.cli("deny read a --always").ok();
    let session = fx.json("sessions --json").remove(0);
    assert_eq!(json!([session["frozen"], session["fault"]]), json!([true, null]));
}
