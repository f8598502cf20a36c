//! What only the view asks: moves, symlinks, and policies made from policies.

use std::sync::Arc;

use axisfs::policy::{Axis, Kind, Mode, Move, Policy, Read, Rule, Write};

use super::git::content;
use super::{context, resolve};
use crate::support::Fixture;

fn outcome(policy: &Policy, from: &str, to: &str, kind: Kind, top: bool) -> &'static str {
    let [from, to] = [from, to].map(|path| policy.workspace().join(path));
    match policy.cursor(&from).judge_move(&from, &policy.cursor(&to), &to, &kind, top) {
        Move::Allowed => "allowed",
        Move::LookInside => "look",
        Move::Refused(Axis::Read, _) => "hidden",
        Move::Refused(Axis::Write, _) => "refused",
    }
}

#[test]
fn moving_gains_nothing_and_plants_nothing() {
    let fx = Fixture::new();
    fx.commit_all(&fx.workspace);
    let toml = "read.deny = ['p/*/key']\nwrite.deny = ['*.lock']";
    let policy = resolve(context(&fx, Mode::Mount), toml);
    for (from, to, kind, top, expected) in [
        ("src", "a/lib", Kind::Directory, true, "allowed"),
        (".git", "g", Kind::Directory, true, "look"),
        (".git/config", "g/config", Kind::File, false, "refused"),
        ("x", ".claude", Kind::Directory, true, "look"),
        ("x/settings.json", ".claude/settings.json", Kind::File, false, "refused"),
        ("x/notes", ".claude/notes", Kind::File, false, "allowed"),
        ("x", ".claude", Kind::Symlink, true, "refused"),
        ("x", ".env", Kind::File, true, "hidden"),
        ("a/x.lock", "b/x.lock", Kind::File, true, "refused"),
        ("a/x.lock", "b/x.lock", Kind::File, false, "allowed"),
        ("a/.env", "p/a/.env", Kind::File, false, "allowed"),
        ("a", "node_modules/a", Kind::Directory, true, "look"),
        ("a/.env", "node_modules/a/.env", Kind::File, false, "hidden"),
        ("a/.env.lock", "node_modules/a/.env.lock", Kind::File, false, "hidden"),
        ("p/a", "p/b", Kind::Directory, true, "look"),
        ("p/a/key", "p/b/key", Kind::File, false, "hidden"),
        ("node_modules/a/x", "x", Kind::File, true, "refused"),
        ("node_modules/a/x", "node_modules/b/x", Kind::File, true, "allowed"),
    ] {
        assert_eq!(outcome(&policy, from, to, kind, top), expected, "{from} to {to}");
    }
}

#[test]
fn a_tracked_env_file_may_be_replaced_only_while_it_holds_no_secret() {
    let fx = Fixture::new();
    fx.workspace.write(".env", "committed");
    fx.commit_all(&fx.workspace);
    let policy = resolve(context(&fx, Mode::Mount), "");
    let [from, to] = ["draft", ".env"].map(|name| fx.workspace.join(name));
    let save = |text| {
        policy.cursor(&from).judge_move(&from, &policy.cursor(&to), &to, &content(text), true)
    };
    assert_eq!(save("mine"), Move::Allowed);
    assert_eq!(policy.judge(&to, &content("mine")).read, Read::Allow);
    fx.workspace.write(".env", "the host's");
    assert!(matches!(save("again"), Move::Refused(Axis::Read, Some(_))));
}

#[test]
fn no_symlink_may_redirect_an_anchored_rule() {
    let fx = Fixture::new();
    let toml =
        "read = { deny = ['a/b/c', 'p/*/key', 'deep/**/x', '*.k'], allow = ['data', 'linked'] }";
    fx.workspace.symlink("linked", "../notes");
    let policy = resolve(context(&fx, Mode::Mount), toml);
    for (paths, guarded) in
        [("a a/b p/x deep data linked .claude", true), ("a/x p/x/y deep/y z", false)]
    {
        for path in paths.split(' ') {
            let rule = policy.cursor(&fx.workspace.join(path)).symlink_rule();
            assert_eq!(rule.is_some(), guarded, "{path}");
        }
    }
}

#[test]
fn freezing_refusing_and_nesting_only_take_away() {
    let fx = Fixture::new();
    let context = Arc::new(context(&fx, Mode::Mount));
    let parent = resolve(context.clone(), "read.deny = ['p']\nwrite.deny = ['w']");
    let child = resolve(context, "read = { base = 'all', ask = ['c'] }");
    let verdict = |policy: &Policy, path| {
        let verdict = policy.judge(&fx.workspace.join(path), &Kind::File);
        (verdict.read, verdict.write)
    };
    let nested = child.within(Arc::new(parent.clone()));
    assert_eq!(verdict(&nested, "a"), (Read::Allow, Write::Allow));
    assert_eq!(verdict(&nested, "p"), (Read::Deny, Write::Deny));
    assert_eq!(verdict(&nested, "w"), (Read::Allow, Write::Deny));
    assert_eq!(verdict(&nested, "c"), (Read::Ask, Write::Ask));
    assert_eq!(verdict(&nested, "/etc/passwd"), (Read::Deny, Write::Deny));
    assert_eq!(outcome(&nested, "a", "w", Kind::File, true), "refused");

    let grandchild = child.within(Arc::new(child.within(Arc::new(parent.frozen()))));
    assert_eq!(verdict(&grandchild, "a"), (Read::Allow, Write::Deny));
    assert_eq!(outcome(&grandchild, "a", "b", Kind::File, true), "refused");

    let why = Rule { pattern: "/".into(), source: "a broken store".into(), group: None };
    let refusing = parent.refusing(why.clone()).frozen();
    assert_eq!(verdict(&refusing, "a"), (Read::Deny, Write::Deny));
    let root = refusing.judge(&fx.workspace, &Kind::Directory);
    assert_eq!((root.read, root.read_rule), (Read::Traverse, Some(&why)));
}

#[test]
fn the_workspace_is_read_through_the_descriptor_opened_at_start() {
    let fx = Fixture::new();
    fx.workspace.mkdir("real");
    fx.workspace.symlink("link", "real");
    let context = context(&fx, Mode::Mount);
    fx.sh("mv project moved; mkdir project; ln -s decoy project/link").dir(&fx.home).ok();
    let policy = resolve(context, "read.deny = ['./link']");
    let read = |path| policy.judge(&fx.workspace.join(path), &Kind::File).read;
    assert_eq!([read("real/a"), read("decoy/a")], [Read::Deny, Read::Allow]);
}
