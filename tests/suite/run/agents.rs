//! The agents' groups, tried with scripts that touch what the real programs do.

use crate::support::*;

fn agent(fx: &Fixture, name: &str, script: &str) -> Cmd {
    let program = format!("bin/{name}");
    fx.root.write(&program, "#!/bin/bash\nset -eu; cd; eval \"$1\"").chmod(&program, 0o755);
    fx.sandbox(&[]).arg(fx.root.join(program)).arg(script)
}

/// Saves `path` as agents do, by renaming a new file over it.
fn save(path: &str) -> String {
    format!("p={path}; mkdir -p \"$(dirname $p)\"; echo new >$p.tmp; mv $p.tmp $p")
}

#[test]
fn logins_reach_the_host_and_settings_only_the_next_session() {
    for (name, path, reaches_host) in [
        ("claude", ".claude/.credentials.json", true),
        ("claude", ".claude.json", false),
        ("claude", ".claude/settings.json", false),
        ("claude", ".claude/shell-snapshots/a.sh", false),
        ("codex", ".codex/auth.json", true),
        ("codex", ".codex/config.toml", false),
        ("gemini", ".gemini/oauth_creds.json", true),
        ("gemini", ".gemini/settings.json", false),
        ("gemini", ".gemini/tmp/bin/rg", false),
        ("opencode", ".config/opencode/opencode.json", false),
        ("opencode", ".local/share/opencode/auth.json", false),
        ("aider", ".aider/analytics.json", true),
        ("aider", ".aider/oauth-keys.env", false),
    ] {
        let fx = Fixture::new();
        fx.home.write(path, "old\n");
        fx.run(&[], &format!("[ ! -e ~/{path} ]")).ok();
        let change = if path.ends_with("rg") { format!("echo new >{path}") } else { save(path) };
        assert_eq!(agent(&fx, name, &format!("cat {path}; {change}")).ok(), "old\n", "{path}");
        assert_eq!(agent(&fx, name, &format!("cat {path}")).ok(), "new\n", "{path}");
        assert_eq!(fx.home.read(path) == "new\n", reaches_host, "{path}");
    }
}

#[test]
fn a_first_login_in_an_empty_home_reaches_the_host() {
    for (name, path) in [("claude", ".claude/.credentials.json"), ("codex", ".codex/auth.json")] {
        let fx = Fixture::new();
        agent(&fx, name, &save(path)).ok();
        assert_eq!(fx.home.read(path), "new\n");
    }
}

#[test]
fn a_later_login_on_the_host_reaches_a_workspace_that_has_its_own_copy() {
    for (name, path) in
        [("claude", ".claude.json"), ("opencode", ".local/share/opencode/auth.json")]
    {
        let fx = Fixture::new();
        fx.home.write(path, "{}");
        let inside = r#"{"account":"old","own":1,"projects":2}"#;
        agent(&fx, name, &format!("echo '{inside}' >{path}; touch -d '1 hour ago' {path}")).ok();
        let outside = r#"{"account":"new","projects":3}"#;
        fx.home.write(path, outside);
        let seen = agent(&fx, name, &format!("tr -d ' \\n' <{path}")).ok();
        assert_eq!(seen, inside.replace("old", "new"));
        assert_eq!(fx.home.read(path), outside);
    }
}

#[test]
fn settings_that_link_into_a_repository_of_dot_files_are_read() {
    for (name, path) in [
        ("claude", ".claude/settings.json"),
        ("codex", ".codex/config.toml"),
        ("gemini", ".gemini/settings.json"),
    ] {
        let fx = Fixture::new();
        fx.home.write("dots/own", "old\n").write("dots/other", "");
        fx.sh(format!("cd; mkdir .{name}; ln -s ../dots/own {path}")).ok();
        let script = format!("cat {path}; ls dots; echo new >{path} || :; {}", save(path));
        assert_eq!(agent(&fx, name, &script).ok(), "old\nown\n");
        assert_eq!(fx.home.read(path), "old\n");
    }
}

#[test]
fn no_link_is_left_where_the_agent_outside_would_follow_it() {
    let fx = Fixture::new();
    fx.home.mkdir(".claude/todos");
    let script = "cd .claude; ln -s ~/.bashrc staged; mkdir box; ln -s ~/.bashrc box/link
        for name in history.jsonl .credentials.json todos/a; do
            ln -s ~/.bashrc $name && exit 1; mv staged $name && exit 1
        done; mv box todos || :";
    agent(&fx, "claude", script).ok();
    assert_eq!(fx.sh("find ~/.claude -type l").ok(), "");
}

#[test]
fn claude_sees_only_this_projects_sessions() {
    let fx = Fixture::new();
    let own = fx.workspace.text("").replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let claude = fx.home.mkdir(".claude");
    claude.write(format!("projects/{own}/1.jsonl"), "own\n").write("file-history/1/a", "own\n");
    claude.write("projects/-other/2.jsonl", "other\n").write("file-history/2/a", "other\n");
    let script = format!("grep -rh . .claude; echo new >.claude/projects/{own}/3.jsonl");
    assert_eq!(agent(&fx, "claude", &script).ok(), "own\nown\n");
    assert_eq!(claude.read(format!("projects/{own}/3.jsonl")), "new\n");
}

#[test]
fn codex_sees_only_this_projects_sessions() {
    let fx = Fixture::new();
    let (codex, workspace) = (fx.home.mkdir(".codex"), fx.workspace.text(""));
    for (file, suffix) in
        [("01/a", "2"), ("02/b", ""), ("02/c", "2"), ("02/d", "/sub"), ("03/e", "2")]
    {
        let header = format!(r#"{{"payload":{{"cwd":"{workspace}{suffix}"}}}}"#);
        codex.write(format!("sessions/2026/01/{file}"), header);
    }
    codex.write("state_5.sqlite", "");
    let script = "cd .codex; touch sessions/2026/01/03/new; find . -type f -printf '%f\n' | sort";
    assert_eq!(agent(&fx, "codex", script).ok(), "b\nd\nnew\n");
    assert!(codex.has("sessions/2026/01/03/new"));
}

#[test]
fn gemini_sees_only_this_projects_sessions_even_beside_a_namesake() {
    let fx = Fixture::new();
    let kept = fx.home.mkdir(".gemini/tmp");
    kept.write("project/.project_root", "/elsewhere/project").write("project/chats/a", "");
    let script =
        "cd .gemini/tmp; mkdir -p project-1/chats; touch project-1/chats/b; find * -type f | sort";
    assert_eq!(agent(&fx, "gemini", script).ok(), "project-1/chats/b\nproject/.project_root\n");
    assert!(kept.has("project-1/chats/b"));
}

#[test]
fn two_agents_of_one_kind_share_a_database() {
    for (name, database) in
        [("codex", "$CODEX_SQLITE_HOME/state.sqlite"), ("opencode", "$OPENCODE_DB")]
    {
        let fx = Fixture::new();
        let open = || {
            let mut session = agent(&fx, name, &format!("sqlite3 -bail {database}")).spawn();
            session.send("pragma journal_mode=wal; create table if not exists t(x);\n");
            session.send("insert into t values (1); select 'rows ' || count(*) from t;\n");
            session
        };
        let mut first = open();
        first.expect("rows 1");
        let second = open();
        second.expect("rows 2");
        first.send("select 'rows ' || count(*) from t;\n");
        assert_eq!(first.wait().stdout, "wal\nrows 1\nrows 2\n");
    }
}

/// The kernel lets a process with no capabilities map any id but root's, so root gets a namespace
/// without a map.
#[test]
fn an_agent_can_run_its_own_sandbox_inside() {
    let fx = Fixture::new();
    fx.home.write("hidden", "");
    let nested = match is_root() {
        true => "unshare -Um",
        false => {
            "bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --bind . $PWD"
        }
    };
    fx.run(
        &[],
        &format!("{nested} sh -ec '[ ! -e $HOME/hidden ]; ls /proc/self >/dev/null; echo >made'"),
    )
    .ok();
    assert!(fx.workspace.has("made"));
}
