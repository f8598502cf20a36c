//! Saved rules and groups, which reach every session.

use std::fs;

use super::*;

const BILLING: &str = "default_groups = ['billing']\n[groups.billing]\n";

#[test]
fn a_saved_rule_holds_at_once_in_every_session_of_its_workspace_and_in_later_ones() {
    let fx = Fixture::new();
    let other = fx.home.mkdir("other");
    other.write("a", "");
    fx.workspace.write("a", "").write("b", "");
    let (one, two) = (fx.mount(["--name", "one"]), fx.mount([]));
    let elsewhere = fx.mount_at(&other, fx.mountpoint(), &[]);
    assert!(two.has("a"));
    fx.cli("deny read a --always --session one").ok();
    assert_eq!([one.has("a"), two.has("a"), elsewhere.has("a")], [false, false, true]);
    drop((one, two, elsewhere));
    assert_eq!(fx.workspace.list(""), ["a", "b"]);
    assert_eq!(fx.json("why --json a")[0]["read_rule"]["source"], "saved grant");

    fx.cli("deny read b --always").ok();
    fx.cli("drop read a").ok();
    assert_eq!(fx.cli("run -- ls").ok(), "a\n");
}

#[test]
fn a_saved_allow_that_a_later_deny_covers_does_not_stop_the_start() {
    let fx = Fixture::new();
    fx.home.write("notes/a", "a");
    fx.cli("allow read ~/notes --always").ok();
    assert_eq!(fx.cli("run -- cat ../notes/a").ok(), "a");
    fx.cli("run --deny-read ~/notes -- cat ../notes/a").exits(1);
}

#[test]
fn a_damaged_store_refuses_everything_is_reported_once_and_is_not_overwritten() {
    let fx = Fixture::new();
    fx.workspace.write("a", "a");
    fx.cli("deny read b --always").ok();
    let grants = Dir::at(fx.home.join(".local/state/axisfs/grants"));
    let (store, view) = (grants.list("").remove(0), fx.mount([]));
    let sound = grants.read(&store);
    for _ in 0..2 {
        // Written in place it would be empty for a moment, which is another fault to report.
        fx.home.write("damaged", "{ damaged");
        fs::rename(fx.home.join("damaged"), grants.join(&store)).unwrap();
        eventually("everything is refused", || fs::read(view.join("a")).is_err());
        assert_contains(&fx.cli("deny read c --always").exits(2).stderr, &store);
    }
    assert_eq!(grants.read(&store), "{ damaged");
    assert_contains(&fx.cli("sessions").ok(), "refusing everything");
    assert_contains(&fx.cli("log").ok(), &store);
    assert_eq!(view.daemon().stderr().matches(&store).count(), 1);
    assert_contains(&fx.cli("run -- true").exits(125).stderr, &store);
    grants.write(&store, sound.replace("\"version\": 1", "\"version\": 2"));
    assert_contains(&fx.cli("why a").exits(2).stderr, "version 2");
    grants.write(&store, sound);
    eventually("it is mended", || fs::read(view.join("a")).is_ok());
}

#[test]
fn editing_a_group_reaches_every_session_that_references_it() {
    let fx = Fixture::new();
    fx.workspace.write("a", "").write("b", "");
    // As a manager of dot files keeps it.
    fx.home.write("dotfiles/axisfs.toml", format!("{BILLING}read.deny = ['a']"));
    fx.home.symlink(".config/axisfs/config.toml", fx.home.join("dotfiles/axisfs.toml"));
    let (view, unrelated) = (fx.mount([]), fx.mount(["--no-group", "billing"]));
    let mut shell = fx.shell("--quiet");
    assert_eq!(shell.ok("ls"), "b\n");
    // Only the definition is read again, and not the axes or `default_groups`.
    fx.home.write("dotfiles/new", "read = 'deny'\n[groups.billing]\nread.deny = ['b']");
    fs::rename(fx.home.join("dotfiles/new"), fx.home.join("dotfiles/axisfs.toml")).unwrap();
    eventually("the mount follows", || view.list("") == ["a"]);
    eventually("the sandbox follows", || shell.ok("ls") == "a\n");
    assert_eq!(unrelated.list(""), ["a", "b"]);
}

#[test]
fn a_vanished_group_refuses_everything_until_it_is_back() {
    let fx = Fixture::new();
    fx.workspace.write("a", "a");
    fx.config(BILLING);
    let mut shell = fx.shell("--quiet");
    fx.config("");
    // Not on its standard input: bash crashes if `fstat` fails there.
    eventually("everything is refused", || !shell.run("read -N1 -u3 3<a").1);
    assert_contains(&fx.cli("log").ok(), "unknown group `billing`");
    fx.config(BILLING);
    eventually("it is mended", || shell.run("cat a && touch /tmp/x >/dev/null").1);
}

#[test]
fn an_edit_to_the_workspaces_file_widens_nothing_until_it_is_trusted() {
    let fx = Fixture::new();
    fx.workspace.write("a", "").write("b", "").write("c", "");
    let file = |group| {
        format!("[read]\nbase = 'deny'\nallow = ['a', 'c']\ngroups = ['g']\n[groups.g]\n{group}")
    };
    fx.policy(&file(""));
    let view = fx.mount([]);
    fx.workspace.write("axisfs.toml", file("read.allow = ['b']\nread.deny = ['c']"));
    eventually("the deny applies", || view.list("") == ["a"]);
    fx.cli("trust").ok();
    eventually("the allow applies", || view.list("") == ["a", "b"]);
}
