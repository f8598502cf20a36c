//! What `run` says at exit.

use crate::support::*;

#[test]
fn the_flags_that_it_names_allow_what_was_refused() {
    let fx = Fixture::new();
    fx.commit_all(&fx.workspace);
    fx.home
        .write("notes/a", "")
        .write("it's [odd]", "")
        .write("esc\x1b[2J\n", "")
        .write(".ssh/id", "");
    fx.workspace.write(".env", "");
    for script in [
        "cat ~/notes/a",
        r"cat ~/it\'s\ \[odd\]",
        r"cat ~/$'esc\e[2J\n'",
        "cat .env",
        "cat ~/.ssh/id",
        "touch ~/new",
        "touch .git/hooks/pre-commit",
    ] {
        let said = fx.run(&[], script).fails().stderr;
        let line = said.lines().find(|line| line.starts_with("axisfs: ")).unwrap();
        assert!(!line.contains('\x1b'), "{line:?}");
        let flags = line.split_once("allow it with ").unwrap().1;
        let again = fx.sh(format!("axisfs run {flags} -- bash -c \"$1\"")).arg(script).exits(0);
        assert_eq!(again.stderr, "");
    }
}

#[test]
fn a_users_own_rule_is_named() {
    let fx = Fixture::new();
    let said = fx.run(&["--deny-write", "*.lock"], "touch a.lock").fails().stderr;
    assert_contains(&said, "touch could not change");
    assert_contains(&said, "--deny-write");
}

#[test]
fn probing_of_dot_files_does_not_drown_it() {
    let fx = Fixture::new();
    for n in 0..40 {
        fx.home.write(format!(".rc{n}"), "").write(format!("data{n}"), "");
    }
    let probe = "for n in {0..39}; do [ ! -e ~/.rc$n ]; done";
    assert_eq!(fx.run(&[], probe).env("OLDPWD", &*fx.home.mkdir("before")).exits(0).stderr, "");
    let said = fx.run(&[], &format!("{probe}; [ ! -e ~/data7 ]")).exits(0).stderr;
    assert!(said.lines().count() == 1 && said.contains("~/data7"), "{said}");
    let flood = format!("{probe}; {}; false", probe.replace(".rc", "data"));
    let said = fx.run(&[], &flood).fails().stderr;
    assert!(said.lines().count() == 7 && said.contains("32 more"), "{said}");
    assert_eq!(fx.run(&["--quiet"], &flood).fails().stderr, "");
}

#[test]
fn new_repositories_are_listed() {
    let said = Fixture::new().run(&[], "git init -qb main fresh").exits(0).stderr;
    assert_contains(&said, "new git repositories");
    assert_contains(&said, "project/fresh");
}
