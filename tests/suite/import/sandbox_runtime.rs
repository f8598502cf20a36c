use super::assert_import;
use crate::support::*;

const FILE: &str = "srt.json";

#[test]
fn allow_read_reopens_a_denied_region_but_not_a_deny_within_it() {
    let settings = r#"{"filesystem": {
        "denyRead": ["~", "./secrets", "**/.env*", "~/same"],
        "allowRead": [".", "~/same", "./.env.example"],
        "allowWrite": ["."]
    }}"#;
    let table = "
        allow deny  /srv/file
        deny  deny  ~/diary
        allow deny  ~/same/file
        allow allow src/main.rs
        deny  deny  secrets/key
        allow allow sub/secrets/key
        deny  deny  sub/.env
        allow allow .env.example
        deny  deny  .env.example/.env";
    assert_import(&Fixture::new(), FILE, settings, table);
}

#[test]
fn a_link_reopens_nothing_at_its_target() {
    let fx = Fixture::new();
    fx.home.write("private/key", "");
    fx.workspace.symlink("link", "../private");
    let settings = r#"{"filesystem": {"denyRead": ["~/private"], "allowRead": ["link"]}}"#;
    assert_import(&fx, FILE, settings, "deny deny ~/private/key");
}

#[test]
fn only_listed_paths_are_writable_and_a_deny_wins() {
    let settings = r#"{"filesystem": {
        "allowWrite": ["src/**", "/srv/out/", "docs/*.md", "src/gen/mine"],
        "denyWrite": ["src/gen", "src/*.lock"]
    }}"#;
    let table = "
        allow allow src/main.rs
        allow allow /srv/out/file
        allow deny  README.md
        allow deny  /tmp/file
        allow deny  docs/a.md
        allow deny  src/gen/mine/file
        allow deny  src/a.lock
        allow deny  src/.mcp.json
        allow deny  src/.claude/commands/a.md";
    assert_contains(&assert_import(&Fixture::new(), FILE, settings, table), "docs/*.md");
}

#[test]
fn globs_and_credentials_are_denied_at_least_as_widely() {
    let settings = r#"{
        "filesystem": {"denyRead": ["certs/**.pem", "*.key", "{a,b}"]},
        "credentials": {"files": [{"path": "~/token", "mode": "mask"}]}
    }"#;
    let table = "
        deny  deny certs/a.pem
        deny  deny certs/deep/a.pem
        deny  deny a.key
        allow deny sub/a.key
        deny  deny {a,b}
        deny  deny ~/token";
    assert_import(&Fixture::new(), FILE, settings, table);
}

#[test]
fn every_repository_keeps_its_hooks_and_unless_allowed_its_config() {
    let fx = Fixture::new();
    let table = "
        allow deny  .git/config
        allow deny  sub/.git/config
        allow deny  sub/.git/hooks/pre-commit
        allow allow sub/.git/index";
    let notes = assert_import(&fx, FILE, r#"{"filesystem": {"allowWrite": ["."]}}"#, table);
    assert_contains(&notes, "`git init`");
    let settings = r#"{"filesystem": {"allowWrite": ["."], "allowGitConfig": true}}"#;
    assert_import(&fx, FILE, settings, "allow allow sub/.git/config \n allow deny .git/hooks/a");
}

#[test]
fn a_variable_is_a_plain_name_and_gets_a_note() {
    let settings = r#"{"filesystem": {"denyRead": ["$HOME/other"]}}"#;
    let table = "allow deny ~/other \n deny deny $HOME/other";
    assert_contains(&assert_import(&Fixture::new(), FILE, settings, table), "`$HOME` matches only");
}
