//! Sessions that start from another and stay within it.

use super::*;

/// Three generations of shells, each started from outside.
fn family(fx: &Fixture) -> [Shell; 3] {
    ["--name a", "--name b --parent a", "--name c --parent b"].map(|options| fx.shell(options))
}

#[test]
fn a_grandchild_stays_within_each_ancestor_as_that_is_narrowed_or_frozen() {
    let fx = Fixture::new();
    fx.workspace.write("file", "content");
    let [mut a, _b, mut c] = family(&fx);
    for ancestor in ["a", "b"] {
        c.ok("cat file && exec 3<file 4>>file && /usr/bin/id");
        fx.cli(&format!("freeze --session {ancestor}")).ok();
        fx.cli("thaw --session c").ok();
        assert_contains(&c.fails("echo x >&4"), "Permission denied");
        assert_eq!(a.run("touch other").1, ancestor == "b");
        fx.cli(&format!("thaw --session {ancestor}")).ok();
        c.ok("touch file");

        let rule = format!("read {{./file,/usr/bin/id}} --session {ancestor}");
        fx.cli(&format!("deny {rule}")).ok();
        assert_contains(&fx.cli("allow read file --session c").exits(0).stderr, "still held back");
        for attempt in ["cat file", "cat <&3", "ls | grep file", "/usr/bin/id"] {
            c.fails(attempt);
        }
        fx.cli(&format!("drop {rule}")).ok();
    }
}

#[test]
fn show_includes_what_an_ancestor_has_taken_away_since() {
    let fx = Fixture::new();
    let [_a, _b, mut c] = family(&fx);
    assert_eq!(fx.json("show --session c --json")[0]["refusing"], Value::Null);
    for change in ["deny read later", "set write deny", "freeze"] {
        fx.cli(&format!("{change} --session a")).ok();
    }
    let shown = fx.json("show --session c --json").remove(0);
    assert_eq!([&shown["refusing"], &shown["write"]["base"]], ["write", "deny"]);
    assert_eq!(c.ok("axisfs show").matches("\"later\",  # live change").count(), 1);
    let prompt = c.ok("axisfs show --prompt");
    assert_contains(&prompt, "You may not read \"later\".");
    assert_contains(&prompt, "frozen");
}

#[test]
fn a_child_can_narrow_but_not_widen() {
    let fx = Fixture::new();
    fx.home.write("granted", "").write("private", "");
    fx.workspace.write(".env", "").write("a", "").write("sub/b", "");
    fx.config("[groups.no-a]\nread.deny = ['a']");
    let _parent = fx.shell("--name p --allow-read ../granted");
    let child = |options: &str, script| {
        fx.cli(&format!("run --parent p {options} -- sh -c")).arg(script).exits(0)
    };
    let wider = "--read all --write all --allow ~/private --lift .env --no-group secrets";
    let output = child(wider, "ls -A; ls ~; ! touch ~/granted");
    assert_eq!(output.stdout, "a\nsub\ngranted\nproject\n");
    assert_contains(&output.stderr, "cannot exceed session p, so --read all is left out");
    child("--group no-a", "! test -e a && test -e sub/b");
    child("--write deny --allow-write sub", "! touch a && touch sub/b");
    child("--workspace sub", "! test -e a && touch sub/b");
    fx.root.write("narrow.toml", "write.deny = ['./sub']");
    child("--policy ../../narrow.toml", "touch a && ! touch sub/b");
    fx.cli("run --parent p --fixed -- true").exits(125);
    fx.cli("run --parent nobody -- touch ran").exits(125);
    fx.cli("run --parent p -- sh -c").arg("exit 7").exits(7);
    assert!(!fx.workspace.has("ran"));
}

#[test]
fn a_child_keeps_its_parents_groups_but_not_its_later_grants() {
    let fx = Fixture::new();
    fx.home.write("later", "");
    fx.workspace.write("a", "");
    fx.config("[groups.g]");
    let (mut parent, mut child) = (fx.shell("--name p --group g"), fx.shell("--parent p"));
    fx.cli("allow read ~/later --session p").ok();
    parent.ok("cat ~/later");
    child.fails("cat ~/later");
    fx.cli("allow read ~/later --session p.child").ok();
    child.ok("cat ~/later");
    fx.config("[groups.g]\nread.deny = ['a']");
    eventually("the group's edit arrives", || !child.run("cat a").1);
}

#[test]
fn a_child_has_no_network_or_socket_that_its_parent_lacks() {
    let fx = Fixture::new();
    let _listener = std::os::unix::net::UnixListener::bind(fx.workspace.join("socket")).unwrap();
    let _parent = fx.shell("--name p --net none");
    let host = std::fs::read_link("/proc/self/ns/net").unwrap();
    let inside = fx.cli("run --parent p -- readlink /proc/self/ns/net").ok();
    assert!(inside.starts_with("net:") && inside.trim() != host.to_str().unwrap());
    let refused = fx.cli("run --parent p --socket socket -- true").exits(125);
    assert_contains(&refused.stderr, "the parent session does not have it");
}

#[test]
fn a_mount_can_be_a_parent() {
    let fx = Fixture::new();
    fx.workspace.write("a", "a").write("b", "b");
    let _view = fx.mount(["--name", "m", "--deny-read", "b"]);
    let mut child = fx.shell("--parent m");
    assert_eq!(child.ok("ls; echo new >c"), "a\n");
    fx.cli("deny read a --session m").ok();
    child.fails("cat a");
    assert_eq!(fx.workspace.read("c"), "new\n");
}

#[test]
fn descendants_end_with_an_ancestor() {
    let fx = Fixture::new();
    let [mut a, b, c] = family(&fx);
    b.process.wait();
    eventually("the grandchild ends", || c.process.has_exited());
    assert_eq!(c.process.wait().status.code(), Some(125));
    assert_eq!(fx.json("sessions --json").len(), 1);
    a.ok("ls");
    let d = fx.shell("--parent a");
    a.process.signal(Signal::KILL);
    eventually("the child ends", || d.process.has_exited());
}

#[test]
fn a_program_inside_starts_children_and_grandchildren() {
    let fx = Fixture::new();
    fx.home.write("private", "");
    fx.workspace.write("a", "a").write("b", "b").write("c", "c").write("d", "d");
    let nested = "run --name top -- axisfs run --name mid --deny-read a --read all -- \
                  axisfs run --name low --deny-read b --allow ../private --";
    let mut shell = Shell::start(fx.cli(nested).args(["bash", "--norc"]));
    assert_eq!(
        shell.ok("ls; touch new /tmp/new; id -u"),
        format!("c\nd\n{}\n", nix::unistd::geteuid())
    );
    shell.fails("cat ~/private");
    assert_contains(&shell.ok("grep CapEff /proc/self/status"), "0000000000000000");
    assert_contains(&shell.ok("axisfs why a"), "flag of a child session");
    fx.cli("deny read c --session top").ok();
    fx.cli("freeze --session mid").ok();
    assert_eq!(shell.ok("ls"), "d\nnew\n");
    shell.fails("touch d");
    let logged = fx.json("log --json --session top");
    assert!(
        logged.iter().any(|it| it["path"] == fx.home.text("private") && it["command"] == "cat")
    );
    assert!(shell.process.wait().status.code() == Some(0));
    assert_eq!(fx.cli("sessions").ok(), "");
}

#[test]
fn children_that_have_ended_leave_nothing_in_the_daemon() {
    let fx = Fixture::new();
    let mut shell = fx.shell("--name p");
    let daemon = Dir::at(format!("/proc/{}", fx.json("sessions --json")[0]["pid"]));
    let held = || [daemon.list("task").len(), daemon.list("fd").len()];
    let before = held();
    shell.ok("for n in 1 2 3 4 5 6 7 8; do axisfs run -- sh -c '! cat ~/.config; sleep .11' || exit; done");
    let status = daemon.read("status");
    let resident = status.split("RssAnon:").nth(1).and_then(|rest| rest.split_whitespace().next());
    assert!(resident.unwrap().parse::<u64>().unwrap() < 32 << 10, "{status}");
    // The parent's own log and watches start late.
    eventually("it has let go", || {
        held().iter().zip(before).all(|(&now, before)| now < before + 6)
    });
}

#[test]
fn children_that_never_get_going_are_bounded_and_do_not_delay_the_user() {
    let fx = Fixture::new();
    let mut shell = fx.shell("--quiet");
    let script = r#"
import json, socket, time
s = socket.socket(socket.AF_UNIX); s.connect("/dev/axisfs/session"); replies = s.makefile()
params = dict(command="x", fixed=False, bases=[None, None], rules=[], groups=[], without_groups=[])
request = json.dumps(dict(jsonrpc="2.0", id=1, method="child", params=params)) + "\n"
held = [socket.socketpair(type=socket.SOCK_SEQPACKET) for _ in range(70)]
started = 0
for _, far in held:
    socket.send_fds(s, [request.encode()], [far.fileno()])
    started += "result" in json.loads(replies.readline())
print(started, "started", flush=True); time.sleep(100)"#;
    shell.ok(&format!("python3 -c '{script}' &"));
    shell.process.expect(" started");
    assert_contains(&shell.process.stdout(), "64 started");
    fx.cli("freeze").ok();
    shell.fails("touch a");
    shell.ok("kill $!");
    eventually("they are gone", || fx.json("sessions --json").len() == 1);
}

#[test]
fn the_namespace_that_a_child_is_given_gains_nothing() {
    let fx = Fixture::new();
    fx.home.write("private", "canary");
    fx.workspace.write("tool", "");
    // Goes as far as `run` does, and then keeps the namespace's capabilities for itself.
    let script = r#"
import ctypes, json, os, socket, struct
s = socket.socket(socket.AF_UNIX); s.connect("/dev/axisfs/session")
near, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
params = dict(command="x", fixed=False, bases=["all", "all"], rules=[], groups=[], without_groups=[])
request = json.dumps(dict(jsonrpc="2.0", id=1, method="child", params=params)) + "\n"
socket.send_fds(s, [request.encode()], [far.fileno()]); s.recv(9999)
def call(message, *fds):
    socket.send_fds(near, [json.dumps(message).encode()], fds)
    return socket.recv_fds(near, 99999, 1)[1][0]
mount = call({"Plan": dict(cwd="/", sockets=[], offline=False)})
libc = ctypes.CDLL(None)
assert libc.setns(call("Namespace", os.open("/proc/self/ns/user", 0)), 0) == 0
assert libc.unshare(0x20000) == 0
tool = os.getcwd()[1:] + "/tool"
os.stat(tool, dir_fd=mount)
def refused(act):
    try: act()
    except OSError: return True
assert refused(lambda: os.open(os.environ["HOME"][1:] + "/private", 0, dir_fd=mount))
assert refused(lambda: os.setxattr("tool", "security.capability", struct.pack("5I", 0x2000001, 1, 0, 0, 0)))
assert refused(lambda: os.setuid(1))
assert libc.mount(None, b"/usr", None, 0x1020, None) != 0
assert libc.umount2(b"/proc", 2) != 0
assert os.geteuid() != 0 or os.statvfs("/proc").f_flag & os.ST_RDONLY
near.close()
while not refused(lambda: os.open(tool, 0, dir_fd=mount)): pass"#;
    fx.sandbox(&[]).args(["python3", "-c", script]).ok();
}

#[test]
fn a_child_whose_init_never_answers_cannot_hold_up_a_change() {
    let fx = Fixture::new();
    let temp = tempfile::tempdir_in("/tmp").unwrap();
    let name = temp.path().display();
    let mut shell = fx.shell("--name p");
    // It keeps a copy of the daemon's end, and takes any time limit off it.
    let script = r#"
import json, socket, sys, time
pair = lambda: socket.socketpair(type=socket.SOCK_SEQPACKET)
send = lambda to, message, *with_: socket.send_fds(to, [json.dumps(message).encode() + b"\n"], [it.fileno() for it in with_])
s = socket.socket(socket.AF_UNIX); s.connect("/dev/axisfs/session")
(near, far), (init, daemon), inside = pair(), pair(), socket.socket(socket.AF_UNIX)
rule = {"verb": "allow", "axis": "read", "pattern": sys.argv[1], "from": "/"}
params = dict(command="x", fixed=False, bases=[None, None], rules=[rule], groups=[], without_groups=[])
send(s, dict(jsonrpc="2.0", id=1, method="child", params=params), far); s.recv(9999)
send(near, {"Plan": dict(cwd="/", sockets=[], offline=False)})
mount = socket.recv_fds(near, 99999, 1)
inside.bind("/tmp/inside"); inside.listen()
send(near, {"Front": "Open"}, inside); send(near, {"Front": "Open"}, daemon)
s = socket.socket(socket.AF_UNIX); s.connect("/tmp/inside")
send(s, dict(jsonrpc="2.0", id=1, method="hello")); s.recv(9999)
daemon.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, bytes(16))
print("opened", flush=True); time.sleep(100)"#;
    shell.ok(&format!("python3 -c '{script}' {name} &"));
    shell.process.expect("opened");
    let granted = fx.cli(&format!("allow read {name} --session p")).exits(0);
    assert_contains(&granted.stderr, "the sandbox does not answer");
    shell.ok(&format!("ls {name}"));
}
