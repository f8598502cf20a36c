//! The command behaves, and is seen to behave, as it would without axisfs.

use std::os::unix::process::ExitStatusExt;

use rustix::process::kill_process_group;

use crate::support::*;

#[test]
fn the_exit_status_is_the_commands() {
    let fx = Fixture::new();
    for code in [0, 1, 125, 255] {
        let output = fx.run(&[], &format!("exit {code}")).exits(code);
        assert_eq!(output.stdout + &output.stderr, "");
    }
    for signal in [libc::SIGTERM, libc::SIGKILL, libc::SIGPIPE, libc::SIGSEGV, libc::SIGRTMIN() + 2]
    {
        let output = fx.run(&[], &format!("ulimit -c 0; kill -{signal} $$")).output();
        assert_eq!(output.status.signal(), Some(signal), "{output}");
    }
}

#[test]
fn a_command_that_cannot_start_exits_as_in_a_shell() {
    let fx = Fixture::new();
    fx.workspace.write("data", "").write("no-shebang", "echo ran").chmod("no-shebang", 0o755);
    assert_contains(&fx.sandbox(&[]).arg("no-such").exits(127).stderr, "no-such");
    fx.sandbox(&[]).arg("./data").exits(126);
    assert_eq!(fx.sandbox(&[]).arg("./no-shebang").ok(), "ran\n");
    fx.sandbox(&["--group", "unknown"]).arg("true").exits(125);
    fx.sandbox(&["--no-such-flag"]).arg("true").exits(125);
}

#[test]
fn a_signal_arrives_once_whether_sent_to_the_process_or_its_group() {
    let script = "import signal as s
wanted = {s.SIGRTMIN, s.SIGUSR1, s.SIGINT, s.SIGTERM}
s.pthread_sigmask(s.SIG_BLOCK, wanted); print('ready', flush=True)
while (got := s.sigwait(wanted)) != s.SIGTERM: print(got.name, flush=True)
print(s.sigpending())";
    let fx = Fixture::new();
    let process = fx.sandbox(&[]).args(["python3", "-c", script]).spawn();
    process.expect("ready");
    process.signal(Signal::USR1);
    process.expect("SIGUSR1");
    kill_process_group(process.pid(), Signal::INT).unwrap();
    process.expect("SIGINT");
    // These queue, so a second copy could not merge with the first.
    fx.sh(format!("kill -RTMIN -- -{0}; kill -RTMIN {0}", process.pid().as_raw_pid())).ok();
    process.expect("SIGRTMIN\nSIGRTMIN");
    process.signal(Signal::TERM);
    assert_eq!(process.wait().stdout, "ready\nSIGUSR1\nSIGINT\nSIGRTMIN\nSIGRTMIN\nset()\n");
}

#[test]
fn inherited_process_settings_pass_through() {
    let fx = Fixture::new();
    fx.workspace.mkdir("sub dir é");
    fx.commit_all(&fx.workspace);
    let script = r#"cd sub*; umask 027; ulimit -Sn 321; trap '' HUP; export ODD=$'a\n\xff'
        $RUN bash -c 'umask; ulimit -Sn; pwd; id -un; printf %q "$ODD" "$@"
            grep -E "^Sig(Blk|Ign)" /proc/self/status' - '' --quiet $'\xfe'"#;
    assert_eq!(fx.sh(script).env("RUN", "axisfs run --").ok(), fx.sh(script).env("RUN", "").ok());
}

#[test]
fn the_system_answers_as_on_the_host() {
    let fx = Fixture::new();
    let script = "getent hosts localhost; getent passwd root; cat /etc/resolv.conf; nproc; date +%Z
        echo é | wc -m; getconf _NPROCESSORS_CONF
        python3 -c 'import ssl; print(ssl.create_default_context().cert_store_stats())'";
    assert_eq!(fx.run(&[], script).ok(), fx.sh(script).ok());
    fx.run(&[], "[ ! -e /etc/shadow ]").ok();
}

#[test]
fn pipes_carry_data_and_end_when_the_command_closes_them() {
    let fx = Fixture::new();
    let data: Vec<u8> = (0..1 << 20).map(|n| n as u8).collect();
    assert!(fx.sandbox(&[]).arg("cat").stdin(data.clone()).output().stdout_bytes == data);
    assert_eq!(fx.sh("axisfs run -- yes | head -1 || echo $?").ok(), "y\n141\n");
    let early = "axisfs run -- sh -c 'exec >&-; until [ -e seen ]; do sleep 0.01; done' |
        { cat; touch seen; }";
    fx.sh(early).ok();
}

#[test]
fn redirected_files_keep_their_order_and_offset() {
    let fx = Fixture::new();
    let script = r#"seq 3 >~/in
        { read; axisfs run -- head -1; echo between; cat; } <~/in
        { echo a; axisfs run -- sh -c 'echo b; echo c >/dev/stderr; echo d'; echo e; } &>~/out
        axisfs run -- cat /dev/stdin <<<f >>~/out; cat ~/out"#;
    assert_eq!(fx.sh(script).ok(), "2\nbetween\n3\na\nb\nc\nd\ne\nf\n");
}

#[test]
fn output_that_cannot_be_stored_is_a_failure() {
    let fx = Fixture::new();
    let script = "ulimit -f 1; axisfs run -- head -c 5000 /dev/zero >~/out";
    assert_contains(&fx.sh(script).fails().stderr, "cannot store the command's output");
}

#[test]
fn git_settings_in_the_environment_are_added_to() {
    let fx = Fixture::new();
    let said = fx
        .run(&[], "git config user.name; git config branch.autoSetupMerge")
        .env("GIT_CONFIG_COUNT", "1")
        .env("GIT_CONFIG_KEY_0", "user.name")
        .env("GIT_CONFIG_VALUE_0", "Kept")
        .ok();
    assert_eq!(said, "Kept\nfalse\n");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_32_bit_system_call_is_filtered_and_not_fatal() {
    let fx = Fixture::new();
    let program = r#"#include <stdio.h>
        int call(int n) { asm volatile("int $0x80" : "+a"(n) : "b"(-1) : "memory"); return n; }
        int main() { printf("%d %d", call(20) > 0, call(288)); }"#;
    fx.workspace.write("old.c", program);
    assert_eq!(fx.run(&[], "cc old.c; ./a.out").ok(), format!("1 -{}", libc::EPERM));
}
