//! `axisfs import`, judged by the verdicts of the policy that it prints.

mod claude;
mod codex;
mod ignore;
mod sandbox_runtime;

use crate::policy::assert_verdicts;
use crate::support::*;

/// Imports `content` from `file`, checks a table of verdicts, and returns the notes.
#[track_caller]
fn assert_import(fx: &Fixture, file: &str, content: &str, table: &str) -> String {
    fx.workspace.write(file, content);
    let output = fx.axisfs(["import", file]).exits(0);
    fx.root.write("imported.toml", &output.stdout);
    let policy = fx.root.text("imported.toml");
    let only_imported = ["--policy", &policy, "--no-group", "secrets", "--no-group", "host-hooks"];
    assert_verdicts(fx, &only_imported, table);
    output.stderr
}

#[test]
fn a_bad_file_is_named_with_its_fault_and_prints_no_policy() {
    let fx = Fixture::new();
    let many: String = (0..5001).map(|n| format!("name{n}\n")).collect();
    for (file, content, cause) in [
        ("a.json", "{\n\"permissions\": {", "line 2"),
        ("b.json", r#"{"permissions": {"deny": "Read(x)"}}"#, "expected a sequence"),
        ("c.json", r#"{"model": "opus"}"#, "no rule"),
        ("d.toml", "[permissions.a.filesystem]\n'/a' = 'maybe'", "maybe"),
        ("e.toml", "[permissions.a]\n[permissions.b]", "default_permissions"),
        ("f.toml", "[permissions.a]\nextends = 'a'", "extends itself"),
        ("g.toml", "default_permissions = 'gone'", "no profile `gone`"),
        ("h", "a\0b", "not text"),
        ("i", "# only a comment\n", "no rule"),
        ("j", &many, "5,000"),
        ("k", "*/../x", "cannot follow a wildcard"),
        ("l.jsonc", "// mine\n{}", "no comments"),
        ("m", "// mine\n{}", "line 1"),
        ("n.yaml", "secrets", ".yaml"),
        ("o", "# mine\ndeny:\n  - secrets\n", "line 2"),
        ("README.md", "# Title\nSome words.\n", ".md"),
    ] {
        fx.workspace.write(file, content);
        let output = fx.axisfs(["import", file]).exits(2);
        assert_contains(&output.stderr, file);
        assert_contains(&output.stderr, cause);
        assert_eq!(output.stdout, "");
    }
    assert_contains(&fx.axisfs(["import", "missing"]).exits(2).stderr, "no such file");
}

#[test]
fn the_header_names_the_format() {
    let fx = Fixture::new();
    for (file, content, format) in [
        ("a", r#"{"permissions": {"deny": ["Read(a)"]}}"#, "Claude Code's settings"),
        ("b", r#"{"filesystem": {}}"#, "sandbox-runtime's settings"),
        ("c", "sandbox_mode = 'read-only'", "Codex's configuration"),
        ("d", "# keys: all\n/*\n", "an ignore file"),
        (".aiignore", "notes: 2024\n", "an ignore file"),
    ] {
        fx.workspace.write(file, content);
        let header = format!("# Imported from {file}, read as {format}.\n");
        assert_contains(&fx.axisfs(["import", file]).ok(), &header);
    }
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let fx = Fixture::new();
    for (file, content) in [
        ("rules", "\u{feff}café\r\n"),
        ("settings", "\u{feff}{\"permissions\":\r\n{\"deny\": [\"Read(café)\"]}}\r\n"),
        (
            "config",
            "\u{feff}[permissions.p.filesystem.':workspace_roots']\r\n'.'='write'\r\n'café'='deny'\r\n",
        ),
    ] {
        assert_import(&fx, file, content, "deny deny café \n allow allow cafe");
    }
}

#[test]
fn text_from_the_file_stays_text() {
    let fx = Fixture::new();
    let settings = r#"{"permissions": {"deny": [
        "Bash(x\n[read]\nbase='all'\n\u001b[2J)", "Read(a\"]\u001b)"]}}"#;
    let notes = assert_import(&fx, "a.json", settings, "deny deny /srv/x \n deny deny a\"]\u{1b}");
    assert!(!(notes + &fx.root.read("imported.toml")).contains('\u{1b}'));
}

#[test]
fn init_offers_the_files_that_hold_rules() {
    let fx = Fixture::new();
    fx.workspace.write(".cursorignore", "private\n").write(".claude/settings.json", "{}");
    fx.home.write(".codex/config.toml", "sandbox_mode = 'read-only'");
    let said = fx.axisfs(["init"]).ok();
    let offers: Vec<_> = said.lines().filter_map(|line| line.strip_prefix("  ")).collect();
    assert_eq!(offers.len(), 2, "{said}");
    fx.workspace.write("axisfs.toml", "# mine");
    assert_contains(&fx.sh(offers[0]).ok(), "**/private");
    assert_contains(&fx.sh(offers[1]).ok(), "base = \"deny\"");
    assert_eq!(fx.workspace.read("axisfs.toml"), "# mine");
}
