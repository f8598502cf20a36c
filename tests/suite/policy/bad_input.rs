use super::assert_verdicts;
use crate::support::{Fixture, assert_contains};

#[track_caller]
fn assert_refused(fx: &Fixture, options: &[&str], parts: &[&str]) {
    let output = fx.axisfs(["show"]).args(options).exits(2);
    assert_eq!((&*output.stdout, output.stderr.lines().count()), ("", 1), "{output}");
    parts.iter().for_each(|part| assert_contains(&output.stderr, part));
}

#[test]
fn a_mistake_in_a_file_is_named_with_its_line() {
    let fx = Fixture::new();
    for (toml, line, cause) in [
        ("[read]\ndeny = ['a'\n\n[write]", 4, "comma"),
        ("\n[raed]", 2, "unknown field `raed`"),
        ("[read]\ndney = []", 2, "unknown field `dney`"),
        ("[read]\ndeny = [\n{ path = 'a', exept = [] }]", 3, "unknown field `exept`"),
        ("[read]\ndeny = 'a'", 2, "expected a sequence"),
        ("[read]\ndeny = [7]", 2, "a string or a table"),
        ("\nread = 'most'", 2, "unknown variant `most`"),
        ("[read]\ndeny = [\n'ok',\n'a[b']", 4, "`a[b`: `[` is never closed"),
        ("[groups.unused]\nread.deny = [{ path = 'a', except = ['{'] }]", 2, "never closed"),
        ("[read]\ndeny = ['']", 2, "empty"),
        ("[read]\ndeny = ['*/../a']", 2, "`..` cannot follow"),
        ("[read]\ndeny = ['!a']", 2, "except"),
        ("[read]\ndeny = ['$HOME/a']", 2, "not expanded"),
        ("[read]\n\ngroups = ['nope']", 3, "unknown group `nope`"),
        ("without_groups = ['secret']", 1, "unknown group `secret`"),
        ("[read]\nscratch = ['a']", 2, "under `write`"),
        ("[read]\ndeny = [{ path = 'a', only = 'linked' }]", 2, "under `write`"),
        ("[groups.g]\nread.base = 'all'", 2, "no `base`"),
    ] {
        fx.workspace.write("axisfs.toml", toml);
        assert_refused(&fx, &[], &[&format!("axisfs.toml:{line}: "), cause]);
    }
}

#[test]
fn a_layer_that_cannot_be_read_stops_the_start() {
    let fx = Fixture::new();
    for (make, cause) in [
        ("mkfifo axisfs.toml", "not a regular file"),
        ("mkdir axisfs.toml", "not a regular file"),
        ("ln -s /dev/zero axisfs.toml", "not a regular file"),
        ("ln -s nowhere axisfs.toml", "does not exist"),
        ("ln -s axisfs.toml axisfs.toml", "symbolic links"),
        ("truncate -s 10G axisfs.toml", "limit of 1024 KiB"),
        (r"printf '\n# caf\351' >axisfs.toml", ":2: not UTF-8"),
    ] {
        fx.sh(format!("rm -rf axisfs.toml; {make}")).ok();
        assert_refused(&fx, &[], &["axisfs.toml", cause]);
    }
    fx.config("default_groups = 1");
    assert_refused(&fx, &["--policy", "/dev/null"], &["config.toml:1"]);
}

#[test]
fn bad_arguments_are_named() {
    let fx = Fixture::new();
    fx.workspace.write("file", "");
    assert_refused(&fx, &["--workspace", "missing"], &["missing", "No such file"]);
    assert_refused(&fx, &["--workspace", "file"], &["file", "Not a directory"]);
    assert_refused(&fx, &["--policy", "missing.toml"], &["missing.toml"]);
    assert_refused(&fx, &["--group", "nope"], &["--group", "`nope`"]);
    assert_refused(&fx, &["--deny-read", "[z-a]"], &["--deny-read", "backwards"]);
    assert_contains(&fx.axisfs(["show", "--read", "most"]).exits(2).stderr, "deny, workspace, all");
    assert_contains(&fx.axisfs(["trust"]).exits(2).stderr, "axisfs init");
}

#[test]
fn patterns_past_the_limits_are_refused() {
    let fx = Fixture::new();
    assert_refused(&fx, &["--deny-read", &"{a,b}".repeat(11)], &["1024 alternatives"]);
    assert_refused(&fx, &["--deny-read", &"{a}".repeat(33)], &["32 pairs"]);
    assert_refused(&fx, &["--deny-read", &"a".repeat(4097)], &["4096 bytes"]);
    let wide = format!("{}{}", "{a,b}".repeat(10), "/x".repeat(300));
    assert_refused(&fx, &["--deny-read", &wide], &["250,000 path components"]);
    fx.workspace.write("axisfs.toml", format!("read.deny = [{}]", "'a',".repeat(20_001)));
    assert_refused(&fx, &[], &["20,000 rules"]);
}

#[test]
fn a_file_saved_on_windows_works_like_a_clean_one() {
    let fx = Fixture::new();
    fx.policy("\u{feff}[read]\r\ndeny = [\r\n  \"café\", # accents\r\n]\r\nallow = ['~/a']");
    assert_verdicts(&fx, &[], "deny deny café\nallow deny ~/a");
}
