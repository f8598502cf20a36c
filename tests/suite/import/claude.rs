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

#[test]
fn the_users_settings_stay_the_users_behind_a_link() {
    let fx = Fixture::new();
    fx.home.write("dotfiles/.claude/settings.json", "").symlink(".claude", "dotfiles/.claude");
    let settings = r#"{"permissions": {"deny": ["Read(/projects/**)"]},
        "sandbox": {"filesystem": {"allowWrite": ["."]}}}"#;
    let table = "
        deny  deny  ~/dotfiles/other
        allow allow ~/.claude/notes
        deny  deny  ~/.claude/projects/a
        allow allow projects/a";
    for file in ["../.claude/settings.json", "../dotfiles/.claude/settings.json"] {
        assert_import(&fx, file, settings, table);
    }
}

#[test]
fn a_projects_settings_stay_the_projects_behind_a_link() {
    let settings =
        r#"{"sandbox": {"filesystem": {"denyRead": ["./secrets"], "allowWrite": ["."]}}}"#;
    let table = "deny deny secrets/key \n deny deny ~/shared/cc/other \n deny deny ~/shared/other";
    for (link, target) in [(".claude", "../shared/cc"), (PROJECT, "../../shared/cc/settings.json")]
    {
        let fx = Fixture::new();
        fx.home.write("shared/cc/settings.json", "");
        fx.sh(format!("mkdir -p $(dirname {link}); ln -s {target} {link}").as_str()).ok();
        for file in [PROJECT, "../shared/cc/settings.json"] {
            assert!(!assert_import(&fx, file, settings, table).contains("unclear"));
        }
    }
}

#[test]
fn a_sandbox_in_a_file_elsewhere_denies_at_each_start_and_allows_at_none() {
    let settings = r#"{"sandbox": {"filesystem": {
        "allowWrite": [".", "~/out"], "allowRead": ["secrets/open"],
        "denyRead": ["./secrets", "out/shut"], "denyWrite": ["kept"]
    }}}"#;
    let table = "
        deny  deny  ~/diary
        allow allow ~/out/new
        deny  deny  ~/out/shut
        deny  deny  secrets/open
        allow deny  kept";
    let notes = assert_import(&Fixture::new(), "../team.json", settings, table);
    assert_contains(&notes, "`.` grants nothing");
    assert_contains(&notes, "`secrets/open` grants nothing");
}

#[test]
fn a_mode_that_refuses_edits_takes_the_write_base() {
    let fx = Fixture::new();
    let settings = r#"{"permissions": {"defaultMode": "dontAsk",
        "allow": ["Edit(/src/**)"], "ask": ["Edit(/src/gen)", "Edit(/docs)"]}}"#;
    let table = "allow deny file \n allow deny src/gen/a \n allow deny docs/a \n allow deny /tmp/x";
    let notes = assert_import(&fx, PROJECT, settings, &format!("{table} \n allow allow src/a"));
    assert_contains(&notes, "`dontAsk`");
    let plan = settings.replace("dontAsk", "plan");
    let notes = assert_import(&fx, PROJECT, &plan, &format!("{table} \n allow deny src/a"));
    assert_contains(&notes, "`plan`");
    let settings = r#"{"permissions": {"defaultMode": "dontAsk", "allow": ["Edit"]}}"#;
    assert_import(&fx, PROJECT, settings, "allow allow file \n deny deny ~/other");
}

#[test]
fn a_mode_that_is_disabled_accepts_no_edits() {
    let settings = r#"{"permissions": {"defaultMode": "bypassPermissions",
        "disableBypassPermissionsMode": "disable", "additionalDirectories": ["~/docs"]}}"#;
    assert_import(&Fixture::new(), PROJECT, settings, "allow deny ~/docs/a");
}

#[test]
fn a_bare_ask_leaves_nothing_granted_unasked() {
    let fx = Fixture::new();
    for (rules, table) in [
        (r#""allow": ["Edit(//**)"], "ask": ["Edit"]"#, "allow deny ~/other/x \n allow ask a"),
        (r#""allow": ["Read(//**)"], "ask": ["Read"]"#, "deny deny ~/other/x \n ask ask a"),
        (r#""allow": ["Edit(~/b)"], "ask": ["Edit"]"#, "allow deny /tmp/x \n allow ask ~/b"),
    ] {
        let notes =
            assert_import(&fx, PROJECT, &format!(r#"{{"permissions": {{{rules}}}}}"#), table);
        assert_contains(&notes, "drops the rest");
    }
}

#[test]
fn allow_read_grants_outside_the_workspace() {
    let fx = Fixture::new();
    let settings = r#"{"sandbox": {"enabled": true,
        "filesystem": {"denyRead": ["~/"], "allowRead": [".", "~/other"]}}}"#;
    assert_import(&fx, PROJECT, settings, "allow deny ~/other/a \n deny deny ~/b \n allow allow a");
    let off = settings.replace("true", "false");
    assert_contains(&assert_import(&fx, PROJECT, &off, "deny deny ~/other/a"), "`~/other`");
}

#[test]
fn a_link_in_the_workspace_carries_no_grant_to_its_target() {
    let fx = Fixture::new();
    fx.home.write("private/key", "");
    fx.workspace.symlink("out", "../private");
    for settings in [
        r#"{"permissions": {"allow": ["Edit(/out/**)", "Edit(src)"]}}"#,
        r#"{"sandbox": {"filesystem": {"allowWrite": ["out"]}}}"#,
        r#"{"filesystem": {"denyRead": ["~"], "allowRead": [".", "out"]}}"#,
    ] {
        assert_contains(
            &assert_import(&fx, PROJECT, settings, "deny deny ~/private/key"),
            "a link",
        );
    }
}
