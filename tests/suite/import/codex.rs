use super::assert_import;
use crate::support::*;

const FILE: &str = "config.toml";

#[test]
fn the_most_specific_entry_wins() {
    let config = r#"
        default_permissions = "edit"
        [permissions.unused.filesystem]
        ":root" = "write"
        [permissions.edit.filesystem]
        glob_scan_max_depth = 3
        ":minimal" = "read"
        "~/Documents" = "deny"
        "~/Documents/codex" = "write"
        "~/Documents/codex/old" = "none"
        "~/project/tie" = "deny"
        [permissions.edit.filesystem.":workspace_roots"]
        "." = "write"
        "docs/**" = "read"
        "docs/drafts" = "write"
        "docs/drafts/final" = "read"
        "tie" = "write"
        "vault" = "deny"
        "vault/index" = "read"
        "**/*.{env,pem}" = "deny"
        "open.env" = "read"
    "#;
    let table = "
        deny  deny  /srv/file
        deny  deny  ~/Documents/taxes
        allow allow ~/Documents/codex/file
        deny  deny  ~/Documents/codex/old/file
        allow allow src/main.rs
        allow deny  docs/guide
        allow allow docs/drafts/file
        allow deny  docs/drafts/final/file
        allow allow sub/docs/guide
        deny  deny  tie
        deny  deny  vault/key
        allow deny  vault/index
        deny  deny  sub/a.pem
        deny  deny  open.env
        allow deny  .git/HEAD";
    assert_contains(&assert_import(&Fixture::new(), FILE, config, table), "to let git commit");
}

#[test]
fn a_profile_builds_on_what_it_extends_in_each_of_its_roots() {
    let config = r#"
        default_permissions = "child"
        [permissions.parent]
        extends = ":workspace"
        workspace_roots = { "~/lib" = true, "~/off" = true }
        filesystem.":workspace_roots" = { a = "deny", b = "deny" }
        [permissions.child]
        extends = "parent"
        workspace_roots = { "~/off" = false }
        filesystem.":workspace_roots" = { b = "read", ".git" = "write" }
    "#;
    let table = "
        allow deny  /srv/file
        allow allow /tmp/file
        allow allow ~/lib/file
        allow deny  ~/off/file
        deny  deny  ~/lib/a
        deny  deny  a
        allow deny  b
        allow allow .git/HEAD
        allow deny  .codex/config.toml";
    assert_import(&Fixture::new(), FILE, config, table);
}

#[test]
fn the_older_sandbox_mode_overrides_a_profile() {
    let fx = Fixture::new();
    let config = r#"
        sandbox_mode = "workspace-write"
        sandbox_workspace_write = { writable_roots = ["/srv/out"], exclude_slash_tmp = true }
        permissions.p.filesystem = { "/srv/more" = "write", "/srv/shut" = "deny" }
    "#;
    let table = "
        allow allow file
        allow allow /srv/out/file
        allow deny  /tmp/file
        allow deny  /srv/more/file
        deny  deny  /srv/shut/file";
    assert_import(&fx, FILE, config, table);
    assert_import(&fx, FILE, "default_permissions = ':read-only'", "allow deny file");
}

#[test]
fn a_read_only_name_that_is_a_link_grants_nothing() {
    let fx = Fixture::new();
    fx.home.write("private/key", "");
    fx.workspace.symlink(".agents", "../private");
    let config = "permissions.p.filesystem.':workspace_roots' = 'write'";
    assert_import(&fx, FILE, config, "deny deny ~/private/key");
}

#[test]
fn the_chosen_config_profile_sets_the_sandbox_mode() {
    let fx = Fixture::new();
    let rest = "
        sandbox_mode = 'workspace-write'
        profiles = { safe.sandbox_mode = 'read-only', fast.model = 'small' }";
    assert_import(&fx, FILE, &format!("profile = 'safe' {rest}"), "allow deny file");
    assert_import(&fx, FILE, &format!("profile = 'fast' {rest}"), "allow allow file");
    assert_import(&fx, FILE, rest, "allow allow file");
}

#[test]
fn a_restriction_that_cannot_be_stated_stops_the_import() {
    let fx = Fixture::new();
    let config = |entries| format!("permissions.p.filesystem = {{ {entries} }}");
    for (config, cause) in [
        (config("':root' = 'read', ':home' = 'none'"), "`:home`"),
        (config("':root' = 'write', ':home' = 'read'"), "`:home`"),
        (config("':root' = 'write', ':minimal' = 'read'"), "`:minimal`"),
        (config("':workspace_roots' = { '{docs/a,sub/b}*' = 'none' }"), "braces"),
        (config("'~/{docs/a,sub/b}*' = 'none'"), "braces"),
        ("profile = 'gone'".into(), "[profiles.gone]"),
        ("profile = 'a'\nprofiles.a.default_permissions = ':read-only'".into(), "top level"),
    ] {
        fx.workspace.write(FILE, config);
        assert_contains(&fx.axisfs(["import", FILE]).exits(2).stderr, cause);
    }
    let only_grants = config("':workspace_roots' = 'read', ':home' = 'read'");
    let table = "allow deny file \n deny deny ~/file";
    assert_contains(&assert_import(&fx, FILE, &only_grants, table), "`:home`");
}

#[test]
fn an_entry_on_a_link_in_the_workspace_opens_nothing_at_its_target() {
    let fx = Fixture::new();
    fx.home.write("a/file", "").write("b/file", "");
    fx.workspace.symlink("out", "../a").symlink("in", "../b");
    let config = "[permissions.p.filesystem]\n'~/a' = 'read'\n\
                  ':workspace_roots' = { out = 'write', in = 'read' }";
    let table = "allow deny ~/a/file \n deny deny ~/b/file";
    assert_contains(&assert_import(&fx, "config.toml", config, table), "a link");
}
