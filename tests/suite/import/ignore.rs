use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::assert_import;
use crate::support::*;

const FILE: &str = ".agentignore";

#[test]
fn patterns_mean_what_they_mean_to_git() {
    let lines = "# comment\n\n/top\nany\ndocs/*.md\nbuild/\n\\#hash\n\\!bang\nspace  \n~/x\n{a,b}\n\
                 v[[:digit:]]\nopen[\n";
    let table = "
        deny  deny  top/file
        allow allow sub/top
        deny  deny  sub/any/file
        deny  deny  docs/a.md
        allow allow docs/deep/a.md
        allow allow sub/docs/a.md
        deny  deny  sub/build/file
        deny  deny  #hash
        deny  deny  !bang
        deny  deny  space
        deny  deny  ~/project/~/x
        deny  deny  {a,b}
        allow allow a
        deny  deny  v1
        allow allow vx
        deny  deny  open[";
    assert_import(&Fixture::new(), FILE, lines, table);
}

#[test]
fn the_usual_negations_reopen_what_they_name() {
    let fx = Fixture::new();
    let lines = ".env*\n!*.example\nsecrets/\n!secrets/README\ndata/*\n!data/open/\n";
    let table = "
        deny  deny  sub/.env.local
        allow allow sub/.env.example
        deny  deny  .envs/.env.example
        deny  deny  secrets/README
        deny  deny  data/shut/file
        allow allow data/open/deep/file";
    assert_contains(&assert_import(&fx, FILE, lines, table), "!secrets/README");
    let table = "allow allow src/deep/a.py \n deny deny src/a.c \n deny deny other.txt";
    assert_import(&fx, FILE, "*\n!*/\n!*.py\n", table);
    let table = "allow allow src/deep/a.py \n deny deny other/src/a.py";
    assert_import(&fx, FILE, "*\n!/src/\n!/src/**\n", table);
}

#[test]
fn a_file_in_a_subdirectory_rules_only_there() {
    let table = "deny deny web/deep/a.log \n allow allow a.log";
    assert_contains(&assert_import(&Fixture::new(), "web/.aiignore", "*.log\n", table), "`./web`");
}

#[test]
fn gits_own_list_starts_at_the_top_of_its_repository() {
    let fx = Fixture::new();
    assert_import(&fx, ".git/info/exclude", "secrets/\n", "deny deny sub/secrets/key");
    assert_import(&fx, "web/.git/info/exclude", "/a\n", "deny deny web/a \n allow allow a");
    let submodules = ".git/modules/lib/info/exclude";
    fx.workspace.write(submodules, "a\n");
    assert_contains(&fx.axisfs(["import", submodules]).exits(2).stderr, "unclear where");
}

#[test]
fn a_file_above_the_workspace_reaches_into_it() {
    let fx = Fixture::new();
    fx.workspace.write(FILE, "/web/private\n").write("web/a", "");
    fx.root.write("imported.toml", fx.axisfs(["import", "--workspace", "web", FILE]).ok());
    let options = ["--workspace", "web", "--policy", &fx.root.text("imported.toml")];
    crate::policy::assert_verdicts(&fx, &options, "deny deny web/private \n allow allow web/a");
}

#[test]
fn aiexclude_has_no_negation_and_blocks_all_when_empty() {
    let fx = Fixture::new();
    let notes = assert_import(&fx, ".aiexclude", "*.key\n!open.key\n", "deny deny open.key");
    assert_contains(&notes, "!open.key");
    assert_import(&fx, "web/.aiexclude", "", "deny deny web/deep/a \n allow allow a");
}

#[test]
fn nothing_that_git_would_ignore_stays_readable() {
    let fx = Fixture::new();
    fx.sh("git init -q; mkdir -p {a,ab,b}/{a,ab,b}; touch {,{a,ab,b}/}ba {a,ab,b}/{a,ab,b}/{a,ab,b,ba}").ok();
    let files = fx.sh("git ls-files --others").ok();
    let part = select(&["a", "ab", "b", "ba", "*", "a*", "*b", "?", "**"][..]);
    let parts = prop::collection::vec(part, 1..4);
    let line =
        (select(&["", "!"][..]), select(&["", "", "/"][..]), parts, select(&["", "", "/"][..]))
            .prop_map(|(not, start, parts, end)| format!("{not}{start}{}{end}\n", parts.join("/")));
    let lists = prop::collection::vec(line, 2..7);
    let (mut runner, mut reopened) = (TestRunner::deterministic(), 0);
    for _ in 0..150 {
        let lines = lists.new_tree(&mut runner).unwrap().current().concat() + "never\n";
        fx.home.write("rules", &lines);
        let kept = fx.sh("git ls-files --others --exclude-from ~/rules").ok();
        let script = "axisfs import ~/rules >~/policy.toml; axisfs filter --policy ~/policy.toml";
        let readable = fx.sh(script).stdin(files.as_str()).ok();
        let kept = BTreeSet::from_iter(kept.lines());
        let leaked: Vec<_> = readable.lines().filter(|file| !kept.contains(file)).collect();
        assert!(leaked.is_empty(), "{leaked:?} under\n{lines}{}", fx.home.read("policy.toml"));
        reopened += usize::from(
            !readable.is_empty() && fx.home.read("policy.toml").contains("except = [\"*"),
        );
    }
    assert!(reopened > 0, "no list had an exception");
}

#[test]
fn each_named_class_matches_what_it_does_in_git() {
    let fx = Fixture::new();
    fx.sh("git init -q").ok();
    for byte in (1..128).filter(|byte| *byte != b'/') {
        fx.workspace.write(format!("{}x", char::from(byte)), "");
    }
    let files = fx.sh("git ls-files -z --others").ok();
    for class in
        "alnum alpha blank cntrl digit graph lower print punct space upper xdigit".split(' ')
    {
        fx.home.write("rules", format!("[[:{class}:]]x\n"));
        let kept = fx.sh("git ls-files -z --others --exclude-from ~/rules").ok();
        let script =
            "axisfs import ~/rules >~/policy.toml; axisfs filter -0 --policy ~/policy.toml";
        assert_eq!(fx.sh(script).stdin(files.as_str()).ok(), kept, "{class}");
    }
}
