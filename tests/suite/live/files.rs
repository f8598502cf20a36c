//! The file service.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;

use super::*;

impl Fixture {
    #[track_caller]
    fn files(&self, line: &str) -> Value {
        self.json(&format!("files {line}")).remove(0)
    }

    #[track_caller]
    fn files_error(&self, line: &str) -> Value {
        json_lines(&self.cli(&format!("files {line}")).exits(1).stdout)[0]["error"].take()
    }
}

#[test]
fn read_pages_by_lines() {
    let fx = Fixture::new();
    fx.workspace
        .write("three", "a\r\n\né\n")
        .write("open", "a\nb")
        .write("empty", "")
        .write("lf", "\n");
    let _view = fx.mount([]);
    for (request, text, lines, eof) in [
        ("three", "a\r\n\né", 3, true),
        ("three --limit 3", "a\r\n\né", 3, true),
        ("three --limit 2", "a\r\n", 2, false),
        ("three --offset 2 --limit 1", "", 1, false),
        ("three --offset 4", "", 0, true),
        ("three --offset 18446744073709551615", "", 0, true),
        ("open --offset 2", "b", 1, true),
        ("empty", "", 0, true),
        ("lf", "", 1, true),
    ] {
        let page = fx.files(&format!("read {request}"));
        assert_eq!(
            json!([page["text"], page["lines"], page["eof"]]),
            json!([text, lines, eof]),
            "{request}"
        );
    }
    let (page, stat) = (fx.files("read open --offset 2"), fx.files("stat ./open"));
    assert_eq!(
        stat,
        json!({ "absolute_path": fx.workspace.text("open"), "version": page["version"], "bytes": 3 })
    );
    fx.workspace.write("open", "a\nc");
    assert_ne!(fx.files("stat open")["version"], stat["version"]);
}

#[test]
fn a_page_is_whole_or_refused_and_nothing_past_it_is_read() {
    let fx = Fixture::new();
    let full = "x".repeat(2 << 20);
    fx.workspace.write("full", format!("{full}\nmore")).write("over", format!("{full}x\n"));
    fx.workspace.write("binary", b"text\n\xff\n").write("huge", "first\n");
    File::options().write(true).open(fx.workspace.join("huge")).unwrap().set_len(1 << 40).unwrap();
    let _view = fx.mount([]);
    assert_eq!(fx.files("read full --limit 1")["text"], full);
    assert_eq!(fx.files("read huge --limit 1")["text"], "first");
    assert_eq!(fx.files("read binary --limit 1")["text"], "text");
    for (request, code) in [
        ("read full", "too-large"),
        ("read over", "too-large"),
        ("read binary", "not-text"),
        ("read full --limit 5001", "bad-request"),
        ("read full --limit 0", "bad-request"),
        ("read full --offset 0", "bad-request"),
        ("read full --offset -1", "bad-request"),
        ("bytes full --length 2097153", "too-large"),
    ] {
        assert_eq!(fx.files_error(request), code, "{request}");
    }
    for (request, data, eof) in [
        ("--offset 4 --length 2", "Cv8=", false),
        ("--offset 5 --length 2", "/wo=", true),
        ("--offset 99", "", true),
    ] {
        let range = fx.files(&format!("bytes binary {request}"));
        assert_eq!(json!([range["data"], range["eof"]]), json!([data, eof]));
    }
}

#[test]
fn it_stays_in_the_workspace_and_within_the_read_axis() {
    let fx = Fixture::new();
    fx.config("read.ask = ['*.key']");
    fx.home.write("outside", "");
    fx.workspace.write("dir/a", "a").write("tracked.pem", "").write("nul", "\0");
    fx.commit_all(&fx.workspace);
    fx.workspace.write(".env", "").write("a.key", "").write("private/a", "");
    fx.workspace.symlink("home", "..").symlink("in", "dir").symlink("link", "dir/a");
    fx.workspace.symlink("to-private", "private").symlink("loop", "loop");
    fx.sh("mkfifo fifo").ok();
    let _shell = fx.shell("--read all --deny-read ./private --deny-read *.pem");
    assert_eq!(fx.files("read in/../in/a")["absolute_path"], fx.workspace.text("dir/a"));
    for (code, requests) in [
        (
            "outside-workspace",
            "read ../outside,read ../missing,read home/outside,list /,stat no/../../x",
        ),
        (
            "not-found",
            "read .env,stat a.key,bytes tracked.pem,read to-private/a,list private,read no,read loop/a",
        ),
        ("not-regular-file", "read dir,read link,stat link,read fifo"),
        ("not-directory", "list dir/a,list in"),
        ("not-text", "read nul"),
    ] {
        requests
            .split(',')
            .for_each(|request| assert_eq!(fx.files_error(request), code, "{request}"));
    }
    fx.cli("deny read dir").ok();
    assert_eq!(fx.files_error("read in/a"), "not-found");
}

#[test]
fn outside_the_workspace_is_decided_first_and_not_by_a_link_in_its_name() {
    let fx = Fixture::new();
    fx.workspace.write("a", "a");
    fx.home.write("outside", "");
    fx.root.symlink("link", "home/project").symlink("unnamed", "home/project");
    let link = fx.root.text("link");
    let _shell = fx.shell(&format!("--workspace {link}"));
    assert_eq!(fx.files(&format!("read {link}/a"))["absolute_path"], fx.workspace.text("a"));
    for request in [
        &format!("read {link}/../outside"),
        &format!("read {}", fx.root.text("unnamed/a")),
        "read ../outside --limit 5001",
        "bytes ../outside --length 0",
    ] {
        assert_eq!(fx.files_error(request), "outside-workspace", "{request}");
    }
}

#[test]
fn list_orders_counts_and_truncates() {
    let fx = Fixture::new();
    let odd = OsStr::from_bytes(b"z\xff");
    fx.workspace.write("b", "bb").write(".env", "").write(odd, "odd").symlink("loop", "loop");
    (0..5).for_each(|n| _ = fx.workspace.write(format!("a/{n}"), "1\n2\n3"));
    fx.workspace.write("a/9.pem", "");
    fx.config("files = { max_entries = 4, max_lines = 2 }\nread.deny = ['*.pem']");
    let _view = fx.mount([]);
    let entries = json!([
        { "name": "a", "type": "directory" },
        { "name": "b", "type": "file", "size": 2 },
        { "name": "loop", "type": "other" },
        { "name": "z\0ff", "type": "file", "size": 3 },
    ]);
    assert_eq!(
        fx.files("list ."),
        json!({ "path": "", "entries": entries, "truncated": false, "withheld": 1 })
    );
    let inner = fx.files("list a/");
    assert_eq!(
        json!([inner["path"], inner["entries"][3]["name"], inner["truncated"], inner["withheld"]]),
        json!(["a", "3", true, 1])
    );
    assert_eq!(fx.files("read a/0")["lines"], 2);
    assert_eq!(
        Rpc::to(&fx, "project").call("read", json!({ "path": "z\0ff" }))["result"]["text"],
        "odd"
    );
}

#[test]
fn changes_reports_what_a_shell_did() {
    let fx = Fixture::new();
    fx.workspace.write("old", "").write("dir/inner", "");
    let mut shell = fx.shell("--quiet");
    let feed = fx.cli("files changes").spawn();
    feed.expect("{\"ready\":true}\n");
    fx.workspace.write("by-the-host", "");
    shell.ok("echo a >new; echo b >>new; rm old; mv dir moved; mkdir empty; touch /tmp/x");
    let version = |name| json!({ "version": fx.files(&format!("stat {name}"))["version"] });
    let absent = || json!({ "absent": true });
    let expected = [
        ("new", version("new")),
        ("old", absent()),
        ("dir", absent()),
        ("dir/inner", absent()),
        ("moved/inner", version("moved/inner")),
    ];
    shell.process.wait();
    let mut last = serde_json::Map::new();
    for mut frame in json_lines(&feed.wait().stdout).into_iter().skip(1) {
        let path = frame.as_object_mut().unwrap().remove("absolute_path").unwrap();
        last.insert(path.as_str().unwrap().into(), frame);
    }
    assert_eq!(
        last,
        expected.map(|(name, frame)| (fx.workspace.text(name), frame)).into_iter().collect()
    );
}

#[test]
fn a_reader_that_stalls_is_told_and_holds_nothing_up() {
    let fx = Fixture::new();
    let view = fx.mount([]);
    let mut reader = Rpc::to(&fx, "project");
    assert_eq!(reader.call("changes", json!({}))["result"]["ready"], true);
    (0..100).for_each(|n| _ = view.write(n.to_string(), ""));
    let files = Vec::from_iter((0..100).map(|n| File::create(view.join(n.to_string())).unwrap()));
    files.iter().cycle().take(12_000).for_each(|mut file| file.write_all(b"x").unwrap());
    reader.next("behind");
    fs::write(view.join("last"), "").unwrap();
    while reader.next("change")["absolute_path"] != fx.workspace.text("last") {}
}
