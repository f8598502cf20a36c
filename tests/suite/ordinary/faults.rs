//! What callers see when the disk, the workspace or the daemon fails.

use std::fs::{self, File};
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use super::in_namespace;
use crate::support::*;

#[test]
fn every_write_that_returned_outlives_a_killed_daemon() {
    const RECORD: &[u8] = &[b'x'; 5000];
    let fx = Fixture::new();
    let view = fx.mount([]);
    let total = AtomicUsize::new(0);
    thread::scope(|scope| {
        let ways = [(false, false), (true, false), (false, true), (true, true)];
        let writers = ways.map(|(read, append)| {
            let name = format!("{read}-{append}");
            let mut options = File::options();
            let mut file = options
                .create(true)
                .write(true)
                .read(read)
                .append(append)
                .open(view.join(&name))
                .unwrap();
            let total = &total;
            scope.spawn(move || {
                let mut written = 0;
                while let Ok(length) = file.write(RECORD) {
                    written += length;
                    total.fetch_add(1, Ordering::Relaxed);
                }
                (name, written)
            })
        });
        eventually("they write", || total.load(Ordering::Relaxed) > 1000);
        view.daemon().signal(Signal::KILL);
        for (name, written) in writers.map(|writer| writer.join().unwrap()) {
            let real = fx.workspace.read(&name);
            assert!(real.len() >= written && real.bytes().all(|byte| byte == b'x'), "{name}");
        }
    });
    view.wait();
}

/// The end of a PID namespace kills the daemon and its companion at once, and waits for both.
#[test]
fn a_container_ends_while_the_view_is_following_the_host() {
    let script = "serve; ls $view
        (cd $host; while :; do for n in {1..60}; do : > $RANDOM; done; rm -f *; done) &
        sleep 0.1";
    for _ in 0..20 * effort() {
        in_namespace(&Fixture::new(), script).ok();
    }
}

#[test]
fn what_the_kernel_has_cached_stops_answering_when_the_daemon_is_killed() {
    let fx = Fixture::new();
    fx.workspace.write("dir/file", "");
    let view = fx.mount([]);
    assert_eq!((view.list(""), view.list("dir")), (vec!["dir".into()], vec!["file".into()]));
    eventually("the companion runs", || {
        !fx.command("pgrep")
            .args(["-xP", &view.daemon().pid().to_string(), "axisfs-helper"])
            .output()
            .stdout
            .is_empty()
    });
    view.daemon().signal(Signal::KILL);
    let lists =
        |name| fs::read_dir(view.join(name)).is_ok_and(|mut names| names.any(|it| it.is_ok()));
    eventually("nothing answers", || {
        !lists("") && !lists("dir") && fs::metadata(view.join("dir/file")).is_err()
    });
    view.wait();
}

/// A panic on any thread aborts the process, which is this signal.
#[test]
fn an_aborted_daemon_fails_its_waiters_and_frees_the_hosts_locks() {
    let fx = Fixture::new();
    fx.workspace.write("ours", "").write("theirs", "");
    let view = fx.mount([]);
    let [theirs, ours] =
        ["theirs", "ours"].map(|name| File::open(fx.workspace.join(name)).unwrap());
    theirs.lock().unwrap();
    let waiter = fx.sh("exec 3< ours 4< theirs; flock 3; echo waiting; flock 4").dir(&view).spawn();
    waiter.expect("waiting");
    assert!(ours.try_lock().is_err());
    view.daemon().signal(Signal::ABORT);
    assert!(!waiter.wait().status.success());
    eventually("the lock is free", || ours.try_lock().is_ok());
    assert!(fs::read(view.join("ours")).is_err());
    view.wait();
}

#[test]
fn a_full_or_read_only_disk_is_reported_as_such() {
    let script = r#"
        fails() { if "${@:2}" 2> error; then false; else grep -q "$1" error; fi; }
        mount -t tmpfs -o size=1m,nr_inodes=8 small $host; serve
        fails "No space" dd if=/dev/zero of=$view/file bs=300k count=5
        [ $(stat -c %s $view/file) = 1048576 ]; cmp $view/file $host/file
        fails "No space" fallocate -l 1m $view/other
        fails "No space" mkdir $view/{1..9}
        rm -r $view/*; soon dd if=/dev/zero of=$view/file bs=300k count=3
        soon mount -o remount,ro,bind $host
        fails "Read-only" touch $view/new; fails "Read-only" rm $view/file; cmp $view/file $host/file"#;
    in_namespace(&Fixture::new(), script).ok();
}

/// Runs a command whose calls that change a file's content all fail with the given error.
const FAILING_DISK: &str = r#"
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
#define FAIL(call) BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | atoi(argv[1]))
int main(int argc, char **argv) {
    struct sock_filter code[] = {BPF_STMT(BPF_LD | BPF_ABS, 0), FAIL(SYS_pwritev2), FAIL(SYS_fsync),
        FAIL(SYS_fallocate), FAIL(SYS_ftruncate), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
    struct sock_fprog filter = {sizeof code / sizeof *code, code};
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) || execvp(argv[2], argv + 2);
}
"#;

#[test]
fn quota_and_device_errors_reach_the_caller_as_themselves() {
    const CALLS: &str = "
import errno, mmap, os, sys
def outcome(call, *arguments):
    try: call(*arguments)
    except OSError as error: return errno.errorcode[error.errno]
fd, only = (os.open(sys.argv[1], access) for access in (os.O_RDWR, os.O_WRONLY))
calls = (os.write, fd, b'x'), (os.write, only, b'x'), (os.fsync, fd), (os.ftruncate, fd, 9), (os.posix_fallocate, fd, 0, 9)
outcomes = {outcome(*call) for call in calls}
mapping = mmap.mmap(fd, 0); mapping[0] = 0
print(*outcomes, outcome(mapping.flush) is not None)";
    let fx = Fixture::new();
    fx.workspace.write("file", "content");
    fx.command("cc").args(["-xc", "-", "-o", &fx.root.text("failing")]).stdin(FAILING_DISK).ok();
    for (errno, name) in [(Errno::DQUOT, "EDQUOT"), (Errno::IO, "EIO")] {
        let script = format!(
            r#"./failing {} axisfs mount $host $view; python3 -SIc "$0" $view/file"#,
            errno.raw_os_error()
        );
        assert_eq!(in_namespace(&fx, &script).arg(CALLS).ok(), format!("{name} True\n"));
    }
    assert_eq!(fx.workspace.read("file"), "content");
}

#[test]
fn a_write_past_the_daemons_file_size_limit_fails_without_killing_it() {
    let script = r#"
        (ulimit -f 1000; serve)
        if dd if=/dev/zero of=$view/file bs=1M count=2 2> error; then false; fi
        grep -q "too large" error; lists $view file"#;
    in_namespace(&Fixture::new(), script).ok();
}

#[test]
fn a_renamed_workspace_is_still_served_under_the_same_rules() {
    let fx = Fixture::new();
    fx.workspace.write("dir/file", "mine").write("secret", "canary");
    let view = fx.mount(["--deny-read", "./secret"]);
    fs::rename(&fx.workspace, fx.home.join("moved")).unwrap();
    fx.workspace.write("dir/file", "a stranger's");
    view.write("dir/new", "");
    assert_eq!((view.read("dir/file"), view.list("")), ("mine".into(), vec!["dir".into()]));
    assert!(fx.home.has("moved/dir/new") && !fx.workspace.has("dir/new") && !view.has("secret"));
}

#[test]
fn a_deleted_workspace_is_empty_and_takes_nothing_new() {
    let fx = Fixture::new();
    fx.workspace.write("dir/file", "open");
    let view = fx.mount([]);
    let open = File::open(view.join("dir/file")).unwrap();
    fs::remove_dir_all(&fx.workspace).unwrap();
    fx.workspace.write("stranger", "");
    eventually("it is gone", || !view.has("dir") && view.list("").is_empty());
    assert_errno(fs::write(view.join("new"), ""), Errno::NOENT);
    assert_eq!(open.metadata().unwrap().len(), 4);
    assert_eq!(std::io::read_to_string(open).unwrap(), "open");
}
