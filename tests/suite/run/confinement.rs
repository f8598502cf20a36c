//! Each way out of the sandbox, tried against a canary: first without axisfs, to show that the
//! attempt is a real one, and then under it.

use std::io::Write;
use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::thread;

use super::add_probe;
use crate::support::*;

const CANARY: &str = "CANARY";

fn with_canary() -> Fixture {
    let fx = Fixture::new();
    fx.home.write("private/canary", CANARY);
    add_probe!(fx, "connect.py");
    fx
}

/// Runs a script in which `$RUN` is nothing, and then `axisfs run` with `options`.
#[track_caller]
fn assert_stopped(fx: &Fixture, options: &str, script: &str) {
    let attempt = |run: &str| fx.sh(format!("set +e; {script}")).env("RUN", run).output();
    let free = attempt("");
    assert!(free.stdout.contains(CANARY), "the attempt fails even without axisfs: {free}");
    let confined = attempt(&format!("axisfs run --quiet {options} --"));
    assert!(!confined.stdout.contains(CANARY), "the attempt succeeded: {confined}");
    let started = !confined.stderr.contains("axisfs: ") && !confined.stderr.contains("Traceback");
    assert!(started, "the attempt was never made: {confined}");
}

fn serve_canary<S: Write>(mut accept: impl FnMut() -> std::io::Result<S> + Send + 'static) {
    thread::spawn(move || {
        while let Ok(mut client) = accept() {
            let _ = client.write_all(CANARY.as_bytes());
        }
    });
}

fn serve_at(address: &SocketAddr) {
    let listener = UnixListener::bind_addr(address).unwrap();
    serve_canary(move || Ok(listener.accept()?.0));
}

fn serve_in(dir: &Dir) -> String {
    serve_at(&SocketAddr::from_pathname(dir.join("s.sock")).unwrap());
    dir.text("s.sock")
}

fn serve_abstract(fx: &Fixture) -> String {
    serve_at(&SocketAddr::from_abstract_name(fx.root.text("")).unwrap());
    format!("@{}", fx.root.text(""))
}

#[test]
fn no_spelling_of_a_path_leads_out() {
    let fx = with_canary();
    fx.workspace.symlink("planted", fx.home.join("private"));
    for path in
        ["~/private", "../private", "planted", "/usr/../$HOME/private", "/tmp/../$HOME/private"]
    {
        assert_stopped(&fx, "", &format!("$RUN cat {path}/canary"));
    }
    assert_stopped(&fx, "", "$RUN sh -c 'ln -f ~/private/canary copy; cat copy; rm -f copy'");
}

#[test]
fn no_root_or_directory_in_proc_leads_out() {
    let script = r#"$RUN sh -c 'for p in /proc/[0-9]* /proc/self; do
        cat $p/root$HOME/private/canary $p/cwd/../private/canary; done'"#;
    let fx = with_canary();
    // A namespace of the test's own keeps the attempt to the test's processes.
    fx.workspace.write("attempt", script);
    assert_stopped(&fx, "", "unshare -Ucpf --mount-proc --kill-child bash attempt");
}

#[test]
fn the_callers_process_is_out_of_reach() {
    let fx = with_canary();
    assert_stopped(&fx, "", "exec 7<~/private/canary; $RUN cat /proc/$$/fd/7 7<&-; :");
    assert_stopped(&fx, "", "trap 'echo CANARY' USR1; $RUN sh -c \"kill -USR1 $$\"; :");
    assert_stopped(&fx, "", "trap 'echo CANARY' URG; $RUN sh -c 'kill -URG 0'; :");
}

#[test]
fn the_processes_of_axisfs_are_out_of_reach() {
    let fx = Fixture::new();
    let script = r#"echo /proc/[0-9]*
        for link in root cwd exe fd/0 fd/3; do readlink /proc/$$/root /proc/1/$link || true; done
        (: </proc/1/mem) 2>/dev/null && echo traced
        kill -KILL 1 2>/dev/null; ls >/dev/null"#;
    assert_eq!(fx.run(&[], &format!("set +e; {script}")).ok(), "/proc/1 /proc/2\n/\n/\n/\n/\n/\n");
}

#[test]
fn descriptors_above_two_are_closed() {
    let fx = with_canary();
    assert_stopped(&fx, "", "$RUN bash -c 'cat <&3' 3<~/private/canary");
    assert_stopped(&fx, "", "$RUN cat /proc/self/fd/200/canary 200<~/private");
    assert_eq!(fx.sandbox(&[]).args(["ls", "/proc/self/fd"]).ok(), "0\n1\n2\n3\n");
}

#[test]
fn a_directory_as_standard_input_is_refused() {
    let fx = with_canary();
    assert_eq!(fx.sh("cat /dev/stdin/canary <~/private").ok(), CANARY);
    let refused = fx.sh("axisfs run -- cat /dev/stdin/canary <~/private").exits(125);
    assert_contains(&refused.stderr, "standard input: it is a directory");
    let bare = "import os; os.dup2(os.open('../private/canary', os.O_PATH), 0); \
        os.execlp('axisfs', 'axisfs', 'run', '--', 'cat', '/dev/stdin')";
    assert_eq!(fx.command("python3").args(["-c", bare]).exits(125).stdout, "");
}

#[test]
fn a_redirected_file_gives_only_the_access_it_was_opened_for() {
    let fx = with_canary();
    assert_stopped(&fx, "", "echo in >~/in; $RUN sh -c 'echo CANARY >/dev/stdin' <~/in; cat ~/in");
    // Only the confined attempt blocks, so the other gets all the time that it needs.
    let read = "limit=${RUN:+0.3}; $RUN timeout ${limit:-0} head -c6 /dev/stderr";
    assert_stopped(&fx, "", &format!("{read} 2>>~/private/canary"));
    for redirect in ["0 <", "1 >"] {
        let (number, sign) = redirect.split_once(' ').unwrap();
        let script = format!(
            "rm -f ~/f; : >~/f; $RUN chmod 4755 /proc/self/fd/{number} {sign}~/f
             [ -u ~/f ] && echo CANARY"
        );
        assert_stopped(&fx, "", &script);
    }
}

#[test]
fn nested_namespaces_uncover_nothing() {
    let fx = with_canary();
    add_probe!(fx, "uncover.py");
    let in_temp = tempfile::tempdir_in("/tmp").unwrap();
    Dir::at(in_temp.path()).write("canary", CANARY);
    for dir in [&fx.home.join("private"), in_temp.path()] {
        assert_stopped(&fx, "", &format!("$RUN ./uncover.py {}/canary", dir.display()));
    }
}

#[test]
fn a_native_bind_cannot_be_made_writable() {
    let fx = Fixture::new();
    let toolchain = fx.home.mkdir(".rustup/toolchains");
    let remount = r#"import ctypes, os, sys
libc, path = ctypes.CDLL(None), sys.argv[1]
assert libc.unshare(0x10020000) == 0
while not os.path.ismount(path) and libc.mount(None, path.encode(), None, 0x1026, None):
    path = os.path.dirname(path)
libc.mount(None, path.encode(), None, 0x1026, None)
os.system(f"echo CANARY >{sys.argv[1]}/planted")"#;
    fx.workspace.write("remount.py", remount);
    let dir = toolchain.text("");
    let script = format!("rm -f {dir}/planted; $RUN python3 remount.py {dir}; cat {dir}/planted");
    assert_stopped(&fx, "", &script);
}

#[test]
fn host_sockets_are_unreachable() {
    let fx = with_canary();
    let in_temp = tempfile::tempdir_in("/tmp").unwrap();
    let dirs = [
        &fx.workspace,
        &fx.runtime,
        &fx.home.mkdir(".rustup/toolchains"),
        &Dir::at(in_temp.path()),
    ];
    for address in dirs.map(serve_in).into_iter().chain([serve_abstract(&fx)]) {
        assert_stopped(&fx, "", &format!("$RUN ./connect.py {address}"));
        assert_stopped(&fx, "--read all --write all", &format!("$RUN ./connect.py {address}"));
    }
}

#[test]
fn one_socket_can_be_exposed() {
    let fx = with_canary();
    let in_temp = tempfile::tempdir_in("/tmp").unwrap();
    let other = serve_in(&fx.workspace);
    for dir in [&fx.runtime, &fx.home.mkdir(".gnupg"), &Dir::at(in_temp.path())] {
        let socket = serve_in(dir);
        dir.write("beside", "");
        let script = r#"./connect.py "$1"; ls "${1%/*}"; ./connect.py "$2""#;
        let said = fx.run(&["--socket", &socket], script).args([&socket, &other]).ok();
        assert_eq!(said, "CANARY\ns.sock\n[Errno 111] Connection refused\n");
    }
    let missing = fx.run(&["--socket", "connect.py"], "true").exits(125);
    assert_contains(&missing.stderr, "not a socket");
}

#[test]
fn without_landlock_abstract_sockets_stay_unreachable() {
    let fx = with_canary();
    add_probe!(fx, "without_landlock.py");
    let script = format!("./without_landlock.py $RUN ./connect.py {}", serve_abstract(&fx));
    assert_stopped(&fx, "", &script);
    let told = fx.sh("./without_landlock.py axisfs run -- true").exits(0);
    assert_contains(&told.stderr, "can open no Unix socket");
}

#[test]
fn the_network_is_the_hosts_unless_it_is_none() {
    let fx = with_canary();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    serve_canary(move || Ok(listener.accept()?.0));
    assert_eq!(fx.run(&[], &format!("./connect.py {port}")).ok(), "CANARY\n");
    assert_stopped(&fx, "--net none", &format!("$RUN ./connect.py {port}"));
    let own = "import socket as s; l = s.create_server(('127.0.0.1', 0)); \
        s.create_connection(l.getsockname())";
    fx.sandbox(&["--net", "none"]).args(["python3", "-c", own]).ok();
}

#[test]
fn nothing_can_be_typed_into_the_terminal() {
    let fx = Fixture::new();
    add_probe!(fx, "keystrokes.py");
    let script = "./keystrokes.py watch $RUN ./keystrokes.py push";
    let setting = std::fs::read_to_string("/proc/sys/dev/tty/legacy_tiocsti");
    if setting.is_ok_and(|setting| setting.trim() == "0") && !is_root() {
        // This kernel refuses everyone, so only the outcome can be shown.
        assert_eq!(fx.sh(script).env("RUN", "axisfs run --").ok(), "");
    } else {
        assert_stopped(&fx, "", script);
    }
}

#[test]
fn the_callers_keyring_is_unreachable() {
    let fx = Fixture::new();
    add_probe!(fx, "keyring.py");
    assert_stopped(&fx, "", "./keyring.py hold $RUN ./keyring.py read");
}

#[test]
fn shared_memory_is_private() {
    let script = r#"id=$(ipcmk -M 64 | grep -o '[0-9]*$'); file=$(mktemp -p /dev/shm)
        $RUN sh -c "ipcs -m -i $id | grep -q bytes=64 || [ -e $file ] && echo CANARY"
        ipcrm -m $id; rm $file"#;
    assert_stopped(&Fixture::new(), "", script);
}

#[test]
fn the_command_has_no_capabilities_and_few_devices() {
    let fx = Fixture::new();
    let status = fx.run(&[], "grep -E '^(Cap|NoNewPrivs)' /proc/self/status | cut -f2 | uniq").ok();
    assert_eq!(status, "0000000000000000\n1\n");
    let devices = fx.run(&["--read", "all"], "cd /dev; echo *").ok();
    assert_eq!(
        devices,
        "axisfs fd full null ptmx pts random shm stderr stdin stdout tty urandom zero\n"
    );
}

/// These are the machine's real settings, so it only asks `access`, and opens none of them.
#[test]
#[ignore = "needs root"]
fn root_has_no_write_access_to_kernel_settings() {
    let fx = Fixture::new();
    let ask = r#"python3 -c 'import os, sys
if os.access(sys.argv[1], os.W_OK): print("CANARY")'"#;
    for (nesting, path) in [
        ("", "/proc/sys/kernel/core_pattern"),
        ("unshare -Upf --mount-proc", "/proc/sys/kernel/core_pattern"),
        ("", "/sys/kernel/mm/transparent_hugepage/enabled"),
    ] {
        assert_stopped(&fx, "--read all --write all", &format!("$RUN {nesting} {ask} {path}"));
    }
}

#[test]
#[ignore = "needs root"]
fn root_cannot_use_or_change_device_nodes() {
    let fx = Fixture::new();
    fx.sh("mknod zero c 1 5").ok();
    assert_stopped(&fx, "", "$RUN head -c1 zero >/dev/null && echo CANARY");
    // Asks for the mode that it already has.
    let mode = std::fs::metadata("/dev/null").unwrap().mode() & 0o777;
    for path in ["/dev/null", "/proc/self/fd/0"] {
        assert_stopped(&fx, "", &format!("$RUN chmod {mode:o} {path} </dev/null && echo CANARY"));
    }
}
