use super::assert_import;
use crate::support::*;

const PROJECT: &str = ".claude/settings.json";

#[test]
fn each_prefix_starts_at_its_own_place() {
    let settings = r#"{"permissions": {
        "allow": ["Read(//srv/data/**)", "Edit(~/notes/**)", "Read(/etc/**)"],
        "deny": ["Read(//srv/data/keys)", "Read(/top/**)", "Edit(~/notes/*.md)", "Edit(a/b/**)"]
    }}"#;
    let table = "
        allow deny  /srv/data/set
        deny  deny  /srv/data/keys/id
        allow allow srv/data/keys/id
        deny  deny  /etc/hostname
        deny  deny  top/file
        allow allow sub/top/file
        allow allow ~/notes/a.txt
        allow deny  ~/notes/a.md
        allow deny  a/b/file
        allow allow sub/a/b/file";
    assert_import(&Fixture::new(), PROJECT, settings, table);
}

#[test]
fn a_single_name_is_denied_at_any_depth_of_the_project() {
    let settings = r#"{"permissions": {
        "deny": ["Read(./.env)", "Read(secrets/**)", "Edit(*.pem)", "Read(Plan(1){a,b})"],
        "ask": ["Edit(migrations/**)"],
        "additionalDirectories": ["../docs"]
    }}"#;
    let table = "
        deny  deny  .env
        deny  deny  sub/.env
        deny  deny  sub/secrets/key
        allow deny  sub/a.pem
        deny  deny  Plan(1){a,b}
        allow allow Plan(1)a
        allow ask   db/migrations/1.sql
        allow deny  ~/docs/.env";
    assert_import(&Fixture::new(), PROJECT, settings, table);
}

#[test]
fn one_slash_depends_on_where_the_file_is() {
    let fx = Fixture::new();
    let settings = r#"{"permissions": {"allow": ["Read(/open)"], "deny": ["Read(/open/shut)"]}}"#;
    let table = "
        allow deny  ~/.claude/open/file
        deny  deny  ~/.claude/open/shut
        allow allow open/shut";
    assert_import(&fx, "../.claude/settings.json", settings, table);
    let table = "deny deny ~/copies/open/file \n deny deny open/shut";
    assert_contains(&assert_import(&fx, "../copies/a.json", settings, table), "Read(/open)");
}

#[test]
fn only_a_later_negation_reopens_and_never_inside_a_denied_directory() {
    let settings = r#"{"permissions": {
        "allow": ["Read(secrets/open)"],
        "deny": ["Read(!first.env)", "Read(*.env)", "Read(!sample.env)", "Read(/top/*.env)",
                 "Read(secrets/**)", "Read(!secrets/public/**)"]
    }}"#;
    let table = "
        deny  deny  first.env
        allow allow sub/sample.env
        deny  deny  top/sample.env
        deny  deny  prod.env/sample.env
        deny  deny  secrets/open
        deny  deny  secrets/public/file";
    assert_contains(&assert_import(&Fixture::new(), PROJECT, settings, table), "!secrets/public");
}

#[test]
fn a_tool_with_no_path_restricts_everywhere_and_grants_nothing() {
    let fx = Fixture::new();
    let settings = r#"{"permissions": {
        "allow": ["Read", "Edit(~/notes)", "Write(~/other)"], "deny": ["Edit", "Bash(rm *)"]
    }}"#;
    let table = "allow deny file \n allow deny ~/notes/a \n deny deny ~/other/a";
    let notes = assert_import(&fx, PROJECT, settings, table);
    ["`Read`", "Write(~/other)", "Bash(rm *)"]
        .iter()
        .for_each(|rule| assert_contains(&notes, rule));
    assert_import(&fx, PROJECT, r#"{"permissions": {"ask": ["Edit"]}}"#, "allow ask file");
    assert_import(&fx, PROJECT, r#"{"permissions": {"deny": ["Write(a)"]}}"#, "allow deny a");
}

#[test]
fn the_sandbox_section_uses_plain_paths() {
    let settings = r#"{"sandbox": {"filesystem": {
        "allowWrite": ["/srv/out"], "denyWrite": ["/srv/out/kept"], "denyRead": ["./private"]
    }}}"#;
    let table = "
        allow allow /srv/out/new
        allow deny  /srv/out/kept
        deny  deny  private/file
        deny  deny  ~/elsewhere";
    assert_import(&Fixture::new(), PROJECT, settings, table);
}

#[test]
fn a_sandbox_protects_what_sandbox_runtime_always_does() {
    let fx = Fixture::new();
    let table = "
        allow deny  .gitmodules
        allow deny  .bashrc
        allow deny  sub/.vscode/tasks.json
        allow deny  sub/.git/config
        allow allow src/main.rs";
    assert_import(&fx, PROJECT, r#"{"sandbox": {"filesystem": {"denyRead": ["a"]}}}"#, table);
    assert_import(&fx, PROJECT, r#"{"sandbox": {"enabled": true}}"#, table);
    assert_import(&fx, PROJECT, r#"{"permissions": {"deny": ["Edit(a)"]}}"#, "allow allow .bashrc");
}

#[test]
fn a_sandbox_that_is_off_grants_nothing() {
    let settings = r#"{"sandbox": {"enabled": false, "filesystem": {
        "allowWrite": ["/srv/out"], "denyWrite": ["kept"], "denyRead": ["private"]
    }}}"#;
    let table = "deny deny /srv/out/new \n allow deny kept \n deny deny private";
    assert_contains(&assert_import(&Fixture::new(), PROJECT, settings, table), "sandbox is off");
}
