use super::{assert_verdicts, json, why};
use crate::support::{Fixture, assert_contains};

#[test]
fn why_names_the_rule_and_follows_links() {
    let fx = Fixture::new();
    fx.workspace.write(".env", "").symlink("alias", ".env");
    let text = fx.axisfs(["why", "alias", "a"]).ok();
    assert_contains(&text, &format!("alias -> {}\n", fx.workspace.text(".env")));
    assert_contains(&text, "read   deny      `.env` (group secrets, built-in)");
    assert_contains(&text, "write  allow     write base `workspace`");
    let outside = "read   deny      outside the read base `workspace`, and no rule allows it";
    assert_contains(&fx.axisfs(["why", "/srv/a"]).ok(), outside);
    let closed = "write  deny      the write base is `deny`, and no rule allows it";
    assert_contains(&fx.axisfs(["why", "--write", "deny", "a"]).ok(), closed);
}

#[test]
fn why_refuses_writing_to_a_file_linked_from_a_store() {
    let fx = Fixture::new();
    fx.sh("mkdir node_modules; touch ../store node_modules/own; ln ../store node_modules/shared")
        .ok();
    assert_verdicts(&fx, &[], "allow deny node_modules/shared\nallow allow node_modules/own");
}

#[test]
fn names_and_patterns_cannot_forge_lines_or_steer_the_terminal() {
    let fx = Fixture::new();
    let toml = r#"read = { deny = ["x\u001b[2J]\nforged*"], allow = ["\u009b\u202e\nforged"] }"#;
    fx.workspace.write("axisfs.toml", toml);
    let name = "x\u{1b}2\nforged\u{9b}";
    for command in [&["why", name][..], &["why", "--json", name], &["show"], &["show", "--prompt"]]
    {
        let output = fx.axisfs(command).exits(0);
        let text = output.stdout + &output.stderr;
        assert!(
            !text.contains(['\u{1b}', '\u{9b}', '\u{202e}']) && !text.contains("\nforged"),
            "{text}"
        );
    }
    assert_eq!(json(why(&fx, &[name]))["path"], fx.workspace.text(name));
}

#[test]
fn filter_passes_what_is_readable_and_counts_the_rest() {
    let fx = Fixture::new();
    fx.workspace.symlink("alias", ".env");
    fx.policy("read.ask = ['maybe']");
    let output =
        fx.axisfs(["filter"]).stdin("a\n.env\n\nalias\nmaybe\n../x\nb/../.env\n./b").exits(0);
    assert_eq!((&*output.stdout, &*output.stderr), ("a\n./b\n", "axisfs: 5 withheld\n"));
    assert_eq!(fx.axisfs(["filter", "-0"]).stdin("a\nb\0.env\0").ok(), "a\nb\0");
    assert_eq!(
        fx.axisfs(["filter"]).stdin("\u{feff}.env\r\n.env \nb\r.env\r\na\r\n").ok(),
        "a\r\n"
    );
    assert_contains(&fx.axisfs(["filter"]).stdin("a\0.env\0").exits(1).stderr, "-0");
}

#[test]
fn filter_answers_each_path_as_it_arrives() {
    let fx = Fixture::new();
    let mut filter = fx.axisfs(["filter"]).spawn();
    filter.send("first\n");
    filter.expect("first\n");
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let fx = Fixture::new();
    let output = fx.sh("seq 100000 >list; axisfs filter <list | head -1").exits(0);
    assert_eq!((&*output.stdout, &*output.stderr), ("1\n", ""));
}

#[test]
fn show_prints_every_rule_as_toml_and_as_json() {
    let fx = Fixture::new();
    fx.policy("read.deny = [{ path = 'a\"b', except = ['c'], only = 'files' }]");
    let shown: toml::Table = fx.axisfs(["show", "--for", "claude"]).ok().parse().unwrap();
    let last = shown["read"]["deny"].as_array().unwrap().last().unwrap();
    assert_eq!([last["path"].as_str(), last["except"][0].as_str()], [Some("a\"b"), Some("c")]);
    for group in ["secrets", "host-hooks", "system", "toolchains", "claude"] {
        assert!(shown["groups"][group].as_table().unwrap().len() > 1, "{group}");
    }
    let shown = json(fx.axisfs(["show", "--json", "--write", "deny"]));
    assert_eq!([&shown["read"]["base"], &shown["write"]["base"]], ["workspace", "deny"]);
    assert!(shown["read"]["deny"].as_array().unwrap().iter().any(|rule| rule["pattern"] == "a\"b"));
}

#[test]
fn every_built_in_group_resolves() {
    let fx = Fixture::new();
    let groups = ["claude", "codex", "gemini", "opencode", "aider"];
    let options = groups.iter().flat_map(|id| ["--group", id]);
    let shown = json(fx.axisfs(["show", "--json", "--for", "sh"]).args(options));
    assert_eq!(shown["group_names"].as_object().unwrap().len(), groups.len() + 4);
}

#[test]
fn the_prompt_is_one_paragraph_with_the_limits_and_the_way_to_ask() {
    let fx = Fixture::new();
    let prompt =
        fx.axisfs(["show", "--prompt", "--deny-write", "./db", "--allow-read", "~/n"]).ok();
    assert_eq!(prompt.lines().count(), 1);
    for part in ["may not write \"./db\"", "also read \"~/n\"", "work around", "axisfs allow"] {
        assert_contains(&prompt, part);
    }
}

#[test]
fn init_writes_a_file_whose_examples_are_valid_and_never_overwrites() {
    let fx = Fixture::new();
    fx.axisfs(["init"]).ok();
    assert_eq!(why(&fx, &["a"]).exits(0).stderr, "");
    fx.sh(r"sed -i -E 's/^# (\w+ = )/\1/' axisfs.toml; axisfs trust").ok();
    assert_verdicts(&fx, &[], "allow allow .env\nallow deny migrations/1\nask deny ~/Downloads");
    let edited = fx.workspace.read("axisfs.toml");
    assert_contains(&fx.axisfs(["init"]).exits(1).stderr, "exists");
    assert_eq!(fx.workspace.read("axisfs.toml"), edited);
}

#[test]
fn trust_is_kept_owner_only_and_works_without_xdg_variables() {
    use std::os::unix::fs::MetadataExt;
    let fx = Fixture::new();
    fx.workspace.write("axisfs.toml", "lift = ['.env']");
    fx.axisfs(["trust"]).env_remove("XDG_STATE_HOME").env_remove("XDG_RUNTIME_DIR").ok();
    assert_eq!(fx.home.stat(".local/state/axisfs").mode() & 0o777, 0o700);
    assert_verdicts(&fx, &[], "allow allow .env");
    fx.sh("echo garbage | tee ~/.local/state/axisfs/trust/*").ok();
    assert_verdicts(&fx, &[], "deny deny .env");
}
