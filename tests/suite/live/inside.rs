//! What a program can and cannot do with the session that it is in.

use super::*;

#[test]
fn why_show_and_filter_answer_for_the_session() {
    let fx = Fixture::new();
    fx.workspace.write("a", "").write("b", "").write("sub/c", "");
    let mut shell = fx.shell("--deny-read a");
    fx.cli("deny read b").ok();
    let why = json_lines(&shell.ok("cd sub; env -i $(which axisfs) why --json ../a ../b c /tmp/x"));
    assert_eq!(
        Vec::from_iter(why.iter().map(|it| &it["read"])),
        ["deny", "deny", "allow", "allow"]
    );
    assert_eq!(shell.ok("printf '../b\\nc\\n' | axisfs filter"), "c\naxisfs: 1 withheld\n");
    assert_contains(&shell.ok("axisfs show --prompt"), "You may not read \"a\", \"b\"");
}

#[test]
fn nothing_can_be_changed_answered_or_reached_from_inside() {
    let fx = Fixture::new();
    fx.home.write("private", "canary");
    let _other = fx.mount(["--name", "other"]);
    let mut shell = fx.shell("--name own --read all --write all --deny-read ../private");
    for command in [
        "allow read /srv --always",
        "lift .env",
        "drop read x",
        "set read all",
        "thaw",
        "watch",
        "log",
        "suggest",
        "files list",
        "why --session other x",
        "run --parent other -- true",
    ] {
        assert_contains(&shell.fails(&format!("axisfs {command}")), "inside a session");
    }
    assert!(!shell.ok("axisfs sessions").contains("other"));
    shell.fails("ls $XDG_RUNTIME_DIR/axisfs || ls $XDG_STATE_HOME/axisfs");

    let script = r#"
import json, socket
s = socket.socket(socket.AF_UNIX); s.connect("/dev/axisfs/session"); f = s.makefile("rw")
for method, params in [("answer", {"ask": 1, "answer": "once"}), ("reload", {}), ("changes", {}),
                       ("stat", {"path": "x"}), ("freeze", {})]:
    print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=f, flush=True)
    print(json.loads(f.readline())["error"]["data"]["error"])"#;
    assert_eq!(shell.ok(&format!("python3 -c '{script}'")), "forbidden\n".repeat(5));
}

#[test]
fn no_answer_tells_whether_a_hidden_path_exists() {
    let fx = Fixture::new();
    fx.workspace.write("open", "");
    let mut shell = fx.shell("--write all --deny-read x*");
    let probe =
        "for p in ~/.ssh ~/.ssh/id ~/h ~/h/ ~/h/open ~/h/../project/open xa xa/open .env; do
            axisfs why --json $p; echo $p | axisfs filter
        done
        axisfs show --json
        axisfs run --allow-write '~/h' --deny-read '~/h/other' -- \
            sh -c 'cat ~/h ~/.ssh/id xa .env; axisfs show --json; exit 1'; true";
    let absent = shell.ok(probe);
    let mut same_as_absent = || {
        let now = shell.ok(probe);
        let differing =
            Vec::from_iter(now.split(',').zip(absent.split(',')).filter(|(a, b)| a != b).take(3));
        assert!(now == absent, "{differing:?}");
    };
    fx.home.write(".ssh/id", "").write("h", "");
    fx.workspace.write("xa", "").write(".env", "");
    same_as_absent();
    fx.sh("rm ~/h xa .env; ln -s /srv/elsewhere ~/h; mkdir xa; ln -s open .env").ok();
    same_as_absent();
    fx.sh("ln -sfn project ~/h").ok();
    same_as_absent();
}
