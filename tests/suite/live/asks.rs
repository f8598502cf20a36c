//! Asks, answered in a real terminal and over the socket.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::termios::{LocalModes, tcgetattr};

use super::*;

const POLICY: &str = "read.ask = ['*.key']\nwrite.ask = ['*.lock']";

/// `axisfs watch` on a pseudo-terminal that is its controlling one.
struct Terminal {
    process: Process,
    keyboard: File,
    screen: Arc<Mutex<String>>,
    seen: usize,
}

impl Terminal {
    fn watch(fx: &Fixture, options: &str) -> Self {
        let pty = nix::pty::openpty(None, None).unwrap();
        let (name, keyboard) = (nix::unistd::ttyname(&pty.slave).unwrap(), File::from(pty.master));
        let script = format!("exec setsid -wc axisfs watch {options} <>$1 >&0 2>&0");
        let process = fx.sh(script).arg(name).spawn();
        let (mut output, screen) = (keyboard.try_clone().unwrap(), Arc::<Mutex<String>>::default());
        let shown = screen.clone();
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = output.read(&mut buffer) {
                *shown.lock() += &String::from_utf8_lossy(&buffer[..count]);
            }
        });
        let mut terminal = Self { process, keyboard, screen, seen: 0 };
        terminal.expect("watching session");
        terminal
    }

    /// Waits for `text` after what was last expected.
    #[track_caller]
    fn expect(&mut self, text: &str) {
        let found = || self.screen.lock()[self.seen..].find(text);
        let deadline = std::time::Instant::now() + Duration::from_secs(10);
        while found().is_none() {
            assert!(
                std::time::Instant::now() < deadline,
                "no {text:?} in:\n{}",
                self.screen.lock()
            );
            std::thread::sleep(Duration::from_millis(2));
        }
        self.seen += found().unwrap() + text.len();
    }

    #[track_caller]
    fn answer(&mut self, about: &str, key: &str) {
        self.expect(about);
        self.expect("[n]o");
        self.keyboard.write_all(key.as_bytes()).unwrap();
        self.expect("answered");
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.keyboard.write_all(b"q");
    }
}

fn cat(fx: &Fixture, view: &Dir, name: &str) -> Process {
    fx.command("cat").arg(name).dir(view).spawn()
}

fn watching(fx: &Fixture, session: &str) -> Rpc {
    let mut watcher = Rpc::to(fx, session);
    assert_eq!(watcher.call("watch", json!({}))["result"], json!({}));
    watcher
}

fn answer(watcher: &mut Rpc, ask: &Value, answer: &str) {
    let reply = watcher.call("answer", json!({ "ask": ask["id"], "answer": answer }));
    assert!(reply.get("result").is_some(), "{reply}");
}

#[test]
fn each_key_in_watch_does_what_it_says() {
    let fx = Fixture::new();
    fx.config(POLICY);
    fx.workspace.write("a.key", "a").write("b.key", "b").write(".env", "");
    let view = fx.mount([]);
    assert_errno(fs::read(view.join("a.key")), Errno::ACCESS);
    let mut terminal = Terminal::watch(&fx, "");
    for (name, key, content) in
        [("a.key", "o", "a"), ("a.key", "n", ""), ("a.key", "s", "a"), ("b.key", "a", "b")]
    {
        let reader = cat(&fx, &view, name);
        terminal.expect(&format!("ask: \"cat\" (pid {}) waits to read", reader.pid().as_raw_pid()));
        terminal.answer(&format!("{name}\", under `*.key`"), key);
        assert_eq!(reader.wait().stdout, content);
    }
    assert_eq!([view.read("a.key"), view.read("b.key")], ["a", "b"]);
    cat(&fx, &view, ".env").wait();
    terminal.expect(".env\" by \"cat\"");
    terminal.expect("group secrets");

    terminal.keyboard.write_all(b"\x03").unwrap();
    eventually("watch ends", || terminal.process.has_exited());
    let modes = tcgetattr(&terminal.keyboard).unwrap().local_modes;
    assert!(modes.contains(LocalModes::ICANON | LocalModes::ECHO));
    let later = fx.mount([]);
    assert_eq!(later.read("b.key"), "b");
    assert_errno(fs::read(later.join("a.key")), Errno::ACCESS);
}

#[test]
fn a_file_name_cannot_forge_a_prompt() {
    let fx = Fixture::new();
    fx.config(POLICY);
    let name = "x\r\x1b[2K\nask: \"cat\" waits to read \"README\"\u{202e}.key";
    fx.workspace.write(name, "");
    let view = fx.mount([]);
    let mut terminal = Terminal::watch(&fx, "");
    let reader = cat(&fx, &view, name);
    terminal.answer(r"x\r\u{1b}[2K\nask: \u{22}cat", "n");
    reader.wait();
    terminal.expect("not approved");
    let screen = terminal.screen.lock().replace("\r\x1b[K", "").replace("\r\n", "\n");
    assert!(!screen.contains(['\r', '\x1b', '\u{202e}']), "{screen:?}");
    assert_eq!(screen.matches("\nask:").count(), 1);
}

#[test]
fn a_key_is_not_taken_for_a_question_that_has_just_replaced_another() {
    let fx = Fixture::new();
    fx.config(POLICY);
    fx.workspace.write("harmless.key", "").write("precious.key", "precious");
    let view = fx.mount([]);
    let mut terminal = Terminal::watch(&fx, "");
    let bait = cat(&fx, &view, "harmless.key");
    terminal.expect("[n]o");
    let thief = cat(&fx, &view, "precious.key");
    std::thread::sleep(Duration::from_millis(400));
    drop(bait);
    terminal.expect("precious.key");
    terminal.expect("[n]o");
    terminal.keyboard.write_all(b"o").unwrap();
    terminal.answer("has just changed", "n");
    assert_eq!(thief.wait().stdout, "");
}

#[test]
fn once_admits_one_open_of_one_object() {
    let fx = Fixture::new();
    fx.config(POLICY);
    fx.workspace.write("a.key", "first");
    let view = fx.mount([]);
    let mut watcher = watching(&fx, "project");
    let path = view.join("a.key");
    let opening = std::thread::spawn(move || File::open(path));
    let ask = watcher.next("ask");
    let second = cat(&fx, &view, "a.key");
    let other = watcher.next("ask");
    answer(&mut watcher, &ask, "once");
    let file = opening.join().unwrap().unwrap();
    assert_eq!(file.read_at(&mut [0; 9], 0).unwrap(), 5);
    assert_eq!(
        watcher.call("answer", json!({ "ask": ask["id"], "answer": "once" }))["error"]["data"]["error"],
        "not-found"
    );

    // The answer was about a file that has been replaced since, so the question comes again.
    fx.sh("echo swapped >new; mv new a.key").ok();
    answer(&mut watcher, &other, "once");
    let again = watcher.next("ask");
    answer(&mut watcher, &again, "no");
    assert_eq!(second.wait().stdout, "");
    fx.cli("deny read a.key").ok();
    assert_errno(file.read_at(&mut [0; 9], 0), Errno::ACCESS);
}

#[test]
fn waiting_asks_hold_nothing_and_end_with_a_signal_a_rule_or_the_watcher() {
    let fx = Fixture::new();
    fx.config(POLICY);
    (0..24).for_each(|n| _ = fx.workspace.write(format!("{n}.key"), "secret"));
    let view = fx.mount([]);
    let mut watcher = watching(&fx, "project");
    let mut readers = Vec::from_iter((0..24).map(|n| cat(&fx, &view, &format!("{n}.key"))));
    (0..24).for_each(|_| drop(watcher.next("ask")));
    fx.sh("touch new; mv new newer; ls; rm newer").dir(&view).ok();
    assert_eq!(fx.cli("filter --session project").stdin("0.key").ok(), "");

    let interrupted = readers.remove(0);
    interrupted.signal(Signal::INT);
    assert_eq!(interrupted.wait().status.code(), None);
    watcher.next("settled");
    fx.cli("deny read 1.key").ok();
    assert_contains(&readers.remove(0).wait().stderr, "Permission denied");
    assert!(!readers[0].has_exited());
    drop(watcher);
    for reader in readers {
        assert_contains(&reader.wait().stderr, "Permission denied");
    }
    let logged = fx.json("log --json");
    assert_eq!(logged.iter().filter(|it| it["verdict"] == "ask").count(), 23);
}

#[test]
fn opening_to_write_waits_and_other_changes_are_queued() {
    let fx = Fixture::new();
    fx.config(POLICY);
    fx.workspace.write("a.lock", "old");
    let view = fx.mount([]);
    assert_errno(fs::write(view.join("new.lock"), ""), Errno::ACCESS);
    let mut watcher = watching(&fx, "project");
    let queued = watcher.next("ask");
    assert_eq!((&queued["op"], &queued["waiting"]), (&"create".into(), &false.into()));
    answer(&mut watcher, &queued, "once");
    view.write("new.lock", "made");

    let writer = fx.sh("echo new >a.lock").dir(&view).spawn();
    let ask = watcher.next("ask");
    assert_eq!((&ask["axis"], fx.workspace.read("a.lock")), (&"write".into(), "old".into()));
    answer(&mut watcher, &ask, "once");
    assert!(writer.wait().status.success());
    assert_eq!([fx.workspace.read("a.lock"), fx.workspace.read("new.lock")], ["new\n", "made"]);

    assert_errno(fs::remove_file(view.join("a.lock")), Errno::ACCESS);
    let queued = watcher.next("ask");
    answer(&mut watcher, &queued, "session");
    fs::remove_file(view.join("a.lock")).unwrap();
    assert_errno(fs::remove_file(view.join("new.lock")), Errno::ACCESS);
}

#[test]
fn an_approval_does_not_follow_a_link_that_was_planted_after_the_ask() {
    let fx = Fixture::new();
    fx.config(POLICY);
    fx.workspace.mkdir("d");
    fx.home.write("x.lock", "");
    let mut shell = fx.shell("--read all");
    shell.ok("! touch d/x.lock && rmdir d && ln -s ~ d");
    let mut watcher = watching(&fx, "project");
    let ask = watcher.next("ask");
    let reply = watcher.call("answer", json!({ "ask": ask["id"], "answer": "always" }));
    assert_contains(&reply["error"]["message"].to_string(), "leads elsewhere");
    shell.fails("touch ~/x.lock");
}

#[test]
fn a_childs_ask_reaches_whoever_watches_its_parent() {
    let fx = Fixture::new();
    fx.config(POLICY);
    fx.workspace.write("a.key", "a");
    let _parent = fx.shell("--name p");
    let mut watcher = watching(&fx, "p");
    let child = fx.cli("run --parent p -- cat a.key a.key a.key").spawn();
    for choice in ["once", "session"] {
        let ask = watcher.next("ask");
        answer(&mut watcher, &ask, choice);
    }
    assert_eq!(child.wait().stdout, "aaa");
}
