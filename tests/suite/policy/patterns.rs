use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use axisfs::policy::{Folding, Kind, Mode, Read};

use super::{assert_answers, assert_verdicts, context, resolve, why};
use crate::support::Fixture;

#[test]
fn spellings_match_what_the_manual_says() {
    let fx = Fixture::new();
    let context = std::sync::Arc::new(context(&fx, Mode::Mount));
    for (pattern, denied, spared) in [
        ("name", "name a/name a/name/b", "names a/xname"),
        ("name/", "name a/name/b", "names"),
        ("name/**", "name a/name/b", "names"),
        ("./name", "name name/b", "a/name"),
        ("a/b", "a/b a/b/c", "a/bc x/a/b a"),
        ("a//./x/../b", "a/b", "a/x"),
        ("~/project/a", "a", "b/a"),
        ("../project/a", "a", "b/a"),
        ("*.pem", "k.pem .pem a/.k.pem a/k.pem/b", "k.pemx"),
        ("a/*/c", "a/b/c a/.b/c", "a/c a/b/b/c"),
        ("a/**/c", "a/c a/b/c a/b/b/c/d", "c b/a/c"),
        ("**/c", "c a/b/c", "cc"),
        ("*tok*n*", "token a/my_tokn_2 toktokxn", "tok ntok"),
        ("k?y", "key kéy k日y", "ky keey"),
        ("[a-cé]x", "ax cx éx", "dx èx"),
        ("[!a]x", "bx éx", "ax"),
        ("[]{]x", "]x {x", "x"),
        ("{a,b/c}", "a x/a b/c", "x/b/c b"),
        ("k{,.{x,y}}", "k k.x k.y", "k.z"),
        (r"\[id\]", "[id]", "i"),
        ("app/[id]/*.ts", "app/[id]/a.ts app/i/a.ts", "app/x/a.ts"),
        (r"\!x", "!x", "x"),
    ] {
        let policy = resolve(context.clone(), &format!("read.deny = ['{pattern}']"));
        for (paths, expected) in [(denied, Read::Deny), (spared, Read::Allow)] {
            for path in paths.split(' ') {
                let read = policy.judge(&fx.workspace.join(path), &Kind::File).read;
                assert_eq!(read, expected, "{pattern} on {path}");
            }
        }
    }
}

#[test]
fn names_are_bytes() {
    let fx = Fixture::new();
    let [pattern, hit, miss] =
        [&b"\xff?.k"[..], b"\xff\xfe.k", b"\xfd\xfe.k"].map(OsStr::from_bytes);
    let input = [hit.as_bytes(), b"\n", miss.as_bytes(), b"\n"].concat();
    let output = fx.axisfs(["filter", "--deny-read"]).arg(pattern).stdin(input).exits(0);
    assert_eq!(output.stdout_bytes, b"\xfd\xfe.k\n");
}

#[test]
fn glob_characters_in_the_workspace_and_home_are_literal() {
    let fx = Fixture::new();
    let home = fx.root.mkdir("h[o]m{e,$X}*");
    let workspace = home.mkdir("w[1]");
    fx.commit_all(&workspace);
    home.write("notes", "");
    let absolute = workspace.text("c");
    let why =
        why(&fx, &["--deny-read", "./a", "--deny-read", &absolute, "--allow-read", "~/notes"]);
    assert_answers(
        &fx,
        why.env("HOME", &*home).dir(&workspace),
        "deny  deny  a
         allow allow b
         deny  deny  c
         allow deny  ../notes
         allow deny  axisfs.toml
         allow deny  .git/hooks/pre-commit",
    );
}

#[test]
fn a_bare_name_grants_only_at_the_top() {
    let fx = Fixture::new();
    fx.workspace.mkdir("other/src");
    assert_verdicts(
        &fx,
        &["--read", "deny", "--allow-read", "src"],
        "allow    allow src/a
         deny     deny  other/src
         deny     deny  other
         traverse deny  .",
    );
}

#[test]
fn any_depth_rules_pass_over_the_workspace_and_its_ancestors() {
    let fx = Fixture::new();
    let options = ["--deny-read", "project", "--deny-read", "home"];
    assert_verdicts(&fx, &options, "allow allow a\ndeny deny project/a\ndeny deny a/home");
}

#[test]
fn typed_patterns_start_from_the_current_directory_inside_the_workspace() {
    let fx = Fixture::new();
    let sub = fx.workspace.mkdir("sub");
    fx.commit_all(&fx.workspace);
    let inside = why(&fx, &["--deny-read", "./a"]).dir(sub);
    assert_answers(&fx, inside, "deny deny a\nallow allow ../a");
    let outside = why(&fx, &["--workspace", "home/project", "--deny-read", "./a"]).dir(&fx.root);
    assert_answers(&fx, outside, "deny deny a\ndeny deny home/project/a\nallow allow sub/a");
}

#[test]
fn a_deny_holds_for_the_spelling_and_the_target() {
    let fx = Fixture::new();
    fx.workspace.write("real/key", "").write("vault/x", "").write("plain/x", "");
    fx.workspace.symlink("first", "second").symlink("second", "real").symlink("secrets", "vault");
    fx.workspace.symlink("dangling", "later").symlink("loop", "loop");
    fx.policy("read.deny = ['first/key', 'first/new/*.k', 'secrets', './dangling', './loop/x']");
    assert_verdicts(
        &fx,
        &[],
        "deny  deny  first/key
         deny  deny  real/key
         deny  deny  real/new/a.k
         allow allow real/other
         deny  deny  vault/x
         deny  deny  later/x
         allow allow plain/x",
    );
}

#[test]
fn links_that_change_during_a_session_neither_widen_a_grant_nor_free_a_deny() {
    let fx = Fixture::new();
    fx.workspace.write("real/key", "").symlink("link", "real");
    let toml = "read = { allow = ['./data'], deny = ['link/key'] }";
    let first = resolve(context(&fx, Mode::Mount), toml);
    std::fs::remove_file(fx.workspace.join("link")).unwrap();
    fx.workspace.symlink("data", fx.home.mkdir("private"));
    let second = resolve(first.context().clone(), toml);
    for path in [fx.workspace.join("real/key"), fx.home.join("private/diary")] {
        assert_eq!(second.judge(&path, &Kind::File).read, Read::Deny, "{path:?}");
    }
}

#[test]
fn a_grant_through_a_link_opens_the_way_and_nothing_beside_it() {
    let fx = Fixture::new();
    fx.root.write("data/notes/a", "").write("data/other", "");
    fx.home.symlink("notes", fx.root.join("data/notes")).symlink("alias", "notes");
    assert_verdicts(
        &fx,
        &["--allow", "~/notes"],
        "allow    allow ~/notes/a
         deny     deny  ~/alias/a
         traverse deny  ~/../data
         deny     deny  ~/../data/other",
    );
}

#[test]
fn an_except_lifts_its_own_rule_and_grants_nothing() {
    let fx = Fixture::new();
    fx.workspace.mkdir("data/raw");
    fx.policy(
        r#"[read]
        allow = ["./data/raw"]
        deny = [
            { path = "./data", except = ["./data/public", "~/outside"] },
            { path = "*.k", except = ["open.k"] },
            { path = "build", only = "files" },
            { path = "./out/**", only = "files" },
        ]"#,
    );
    assert_verdicts(
        &fx,
        &[],
        "traverse deny  data
         deny     deny  data/raw
         allow    allow data/public/a
         deny     deny  data/public/a.k
         allow    allow data/public/open.k
         deny     deny  data/open.k
         deny     deny  ~/outside
         deny     deny  build
         allow    allow build/a
         allow    allow out/sub/
         deny     deny  out/sub/a",
    );
}

#[test]
fn another_spelling_does_not_pass_a_deny_where_case_folds() {
    let fx = Fixture::new();
    let toml = "read = { deny = ['*.pem', './Straße/café', '[A-C]x'], ask = ['notes'] }";
    let folding = Folding { workspace: true, home: false };
    let folded = resolve(context(&fx, Mode::Mount).with_folding(folding), toml);
    let exact = resolve(context(&fx, Mode::Mount), toml);
    for (path, expected) in [
        ("a/KEY.PEM", Read::Deny),
        ("STRASSE/CAFE\u{301}", Read::Deny),
        ("bX", Read::Deny),
        (".ENV", Read::Deny),
        (".e\u{200c}nv", Read::Deny),
        ("Notes/a", Read::Ask),
        ("key.pen", Read::Allow),
    ] {
        let path = fx.workspace.join(path);
        assert_eq!(folded.judge(&path, &Kind::File).read, expected, "{path:?}");
        assert_eq!(exact.judge(&path, &Kind::File).read, Read::Allow, "{path:?}");
    }
}

#[test]
fn a_wildcard_takes_a_whole_accented_letter_which_globset_does_not() {
    let fx = Fixture::new();
    for pattern in ["caf?", "caf[éè]", "caf[!a]"] {
        assert_verdicts(&fx, &["--deny-read", pattern], "deny deny café\nallow allow cafés");
        assert!(!globset::Glob::new(pattern).unwrap().compile_matcher().is_match("café"));
    }
}
