//! The log, and what `suggest` makes of it.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use super::*;

#[test]
fn a_grandchild_process_is_named_with_path_and_rule_after_the_session_has_ended() {
    let fx = Fixture::new();
    fx.workspace.write("key.pem", "");
    let script = "sh -c 'for n in 1 2 3; do head key.pem missing.pem; sleep .06; done; true'; true";
    fx.run(&["--name", "s", "--deny-read", "*.pem"], script).ok();
    let mut logged = fx.json("log --json --session s");
    logged.retain(|it| it["path"].as_str().unwrap().ends_with(".pem"));
    let [entry] = &logged[..] else { panic!("{logged:?}") };
    let expected = json!({
        "time": entry["time"].as_str().unwrap(), "pid": entry["pid"].as_u64().filter(|&pid| pid > 9).unwrap(),
        "op": "lookup", "path": fx.workspace.text("key.pem"), "axis": "read", "verdict": "deny",
        "rule": { "pattern": "*.pem", "source": "flag --deny-read", "group": null },
        "command": "head", "count": 3,
    });
    assert_eq!(*entry, expected);
    assert_contains(&fx.cli("log").ok(), "(3 times): read rule `*.pem`");
    fx.cli("run --name s -- true").ok();
    assert!(!fx.cli("log --session s").ok().contains("key.pem"));
    fx.cli("log --session never").exits(1);
}

#[test]
fn the_log_can_be_followed_and_survives_a_kill() {
    let fx = Fixture::new();
    let view = fx.mount(["--write", "deny"]);
    fs::write(view.join("first"), "").unwrap_err();
    let follower = fx.cli("log --follow").spawn();
    follower.expect("first");
    fs::write(view.join("second"), "").unwrap_err();
    follower.expect("second");
    assert_eq!(fx.json("log --json")[1]["pid"], std::process::id());
    view.daemon().signal(Signal::KILL);
    view.wait();
    assert_eq!(follower.wait().stdout.lines().count(), 2);
    assert_eq!(fx.json("log --json").len(), 2);
}

#[test]
fn a_name_cannot_forge_a_line_and_keeps_its_bytes() {
    let fx = Fixture::new();
    let view = fx.mount(["--write", "deny"]);
    fs::write(view.join(OsStr::from_bytes(b"a\n00:00:00 denied\x1b[2J\xff")), "").unwrap_err();
    let text = fx.cli("log").ok();
    assert_eq!((text.lines().count(), text.contains('\x1b')), (1, false));
    let path = fx.workspace.text("a\n00:00:00 denied\x1b[2J\0ff");
    assert_eq!(fx.json("log --json")[0]["path"], path);
    assert!(fx.cli("suggest").ok().lines().all(|line| line.starts_with('#')));
}

#[test]
fn a_flood_is_bounded_and_displaces_only_itself() {
    let fx = Fixture::new();
    let directory = vec!["d".repeat(250); 12].join("/");
    fx.workspace.write(".env", "").mkdir(&directory);
    let view = fx.mount(["--write", "deny"]);
    let deep = view.join(directory);
    for n in 0..4000 {
        fs::create_dir(deep.join(n.to_string())).unwrap_err();
        if n == 500 {
            assert!(!view.has(".env"));
        }
    }
    drop(view);
    let logs = Dir::at(fx.home.join(".local/state/axisfs/logs"));
    assert!(logs.list("").iter().map(|name| logs.stat(name).len()).sum::<u64>() < 6 << 20);
    let logged = fx.json("log --json");
    let has = |end| logged.iter().any(|it| it["path"].as_str().unwrap().ends_with(end));
    assert_eq!([has("/.env"), has("/3999"), has("/0")], [true, true, false]);
    assert_eq!(logged.iter().map(|it| it["count"].as_u64().unwrap()).sum::<u64>(), 4001);
}

#[test]
fn old_logs_are_pruned() {
    let fx = Fixture::new();
    let logs = fx.home.mkdir(".local/state/axisfs/logs");
    (100..400).for_each(|n| _ = logs.write(format!("1999{n}-old.jsonl"), ""));
    let _view = fx.mount([]);
    eventually("the oldest are gone", || logs.list("").len() == 200);
    assert!(logs.has("1999399-old.jsonl"));
}

#[test]
fn what_suggest_prints_allows_what_was_refused_and_no_secret() {
    let fx = Fixture::new();
    fx.home
        .write("notes [1]/a", "a")
        .write("out/keep", "")
        .write(".ssh/id_rsa", "")
        .write("other", "");
    fx.workspace.write(".env", "").write("a.pem", "");
    let script =
        "cat ~/notes*/a ~/'notes [1]/a'; echo b >~/made; cat ~/.ssh/id_rsa .env a.pem; true";
    fx.cli("run --deny-read *.pem -- sh -c").arg(script).ok();
    let toml = fx.cli("suggest").ok();
    let parsed: toml::Table = toml.parse().unwrap();
    assert_eq!(parsed["write"]["allow"], toml::Value::from(vec!["~/made"]));
    for remark in [".ssh\" is a secret", ".env\" is a secret", "a.pem\" is denied by `*.pem`"] {
        assert_contains(&toml, remark);
    }
    fx.policy(&toml);
    fx.run(&[], "cat ~/'notes [1]/a'; echo b >~/made; ! ls ~/.ssh && ! ls ~/other && ! ls .env")
        .ok();
}
