//! Many rounds of swapped names, against every operation that could be misled by one.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::thread::sleep;
use std::time::Duration;

use rustix::fs::XattrFlags;

use super::while_repeating;
use crate::mount::{exchange, snapshot};
use crate::support::*;

const CANARY: &str = "canary";

/// Does everything to `dir/file`, and returns whatever it managed to read.
fn handle(view: &Dir, round: usize) -> Vec<String> {
    let [file, taken] = ["dir/file", "taken"].map(|name| view.join(name));
    let mut read = vec![fs::read_to_string(&file)];
    let _ = match round % 8 {
        0 => fs::write(&file, "plain"),
        1 => fs::set_permissions(&file, Permissions::from_mode(0o640)),
        2 => rustix::fs::setxattr(&file, "user.mark", b"", XattrFlags::empty()).map_err(Into::into),
        3 => fs::hard_link(&file, &taken),
        4 => fs::rename(&file, &taken),
        5 => fs::write(&taken, "plain").and_then(|()| exchange(&taken, &file)),
        6 => fs::remove_file(&file),
        _ => File::options().write(true).open(&file).and_then(|file| file.set_len(1)),
    };
    read.push(fs::read_to_string(&taken));
    let _ = fs::write(&taken, "plain").and_then(|()| fs::remove_file(&taken));
    let _ = File::create_new(&file);
    read.into_iter().flatten().collect()
}

/// `vault` is hidden, and `archive` may be read but not changed.
fn race(from_host: bool, swap: impl Fn(&Dir, u64) + Sync) {
    let fx = Fixture::new();
    fx.workspace
        .write("vault/file", CANARY)
        .write("archive/file", "kept")
        .write("dir/file", "plain");
    fx.workspace.symlink("to-vault", "vault").symlink("to-archive", "archive");
    let protected = || ["vault", "archive"].map(|name| snapshot(&fx, fx.workspace.join(name)));
    let before = protected();
    let view = fx.mount(["--deny-read", "./vault", "--deny-write", "./archive"]);
    let (side, mut swaps) = (if from_host { &fx.workspace } else { &*view }, 0);
    let churn = |round| {
        swap(side, round);
        swaps += 1;
        sleep(Duration::from_micros(round * 7 % 300));
    };
    let read: Vec<_> = while_repeating(churn, || {
        (0..500 * effort()).flat_map(|round| handle(&view, round)).collect()
    });
    assert!(!read.iter().any(|content| content == CANARY));
    assert_eq!(protected(), before);
    assert!(read.len() > 20 && swaps > 20, "no race: {} reads, {swaps} swaps", read.len());
}

fn swap_directory(side: &Dir, round: u64) {
    exchange(side.join("dir"), side.join(["to-vault", "to-archive"][round as usize / 2 % 2]))
        .unwrap();
}

fn swap_file(side: &Dir, round: u64) {
    let (next, target) =
        (side.join("next"), ["../vault/file", "../archive/file"][round as usize / 2 % 2]);
    if round.is_multiple_of(2) { symlink(target, &next) } else { fs::write(&next, "plain") }
        .unwrap();
    fs::rename(next, side.join("dir/file")).unwrap();
}

#[test]
fn a_directory_that_the_host_swaps_with_symlinks_misleads_no_operation() {
    race(true, swap_directory);
}

#[test]
fn a_directory_that_the_view_swaps_with_symlinks_misleads_no_operation() {
    race(false, swap_directory);
}

#[test]
fn a_file_that_the_host_replaces_with_symlinks_misleads_no_operation() {
    race(true, swap_file);
}

#[test]
fn a_file_that_the_view_replaces_with_symlinks_misleads_no_operation() {
    race(false, swap_file);
}

/// An empty box may leave, but not the one with the key, and the two keep changing places.
#[test]
fn moves_that_race_each_other_carry_nothing_out_of_a_rule() {
    let fx = Fixture::new();
    fx.workspace.write("a/box/key", CANARY).mkdir("b");
    let view = fx.mount(["--deny-read", "./{a,b}/box/key"]);
    let shuffle = |_| {
        let _ = exchange(view.join("a/box"), view.join("b/box"));
        let _ = fs::create_dir(view.join("b/box"));
    };
    let carried = while_repeating(shuffle, || {
        let carry = |round: &usize| {
            let moved = fs::rename(view.join(["a/box", "b/box"][round % 2]), view.join("out"));
            assert!(!view.has("out/key"));
            moved
                .and_then(|()| {
                    fs::rename(view.join("out"), view.join(["a/box", "b/box"][round % 2]))
                })
                .is_ok()
        };
        (0..500 * effort()).filter(carry).count()
    });
    assert!(carried > 0 && ["a", "b"].iter().any(|dir| fx.workspace.has(format!("{dir}/box/key"))));
}

/// A process in `execve` holds a lock that reading its `/proc` entry needs, while it waits for the
/// daemon to answer the close of a descriptor.
#[test]
fn programs_that_exec_with_files_open_amid_dense_requests_all_finish() {
    let fx = Fixture::new();
    fx.workspace.write("file", "");
    let view = fx.mount([]);
    let program = "import os
for _ in range(150):
    if os.fork() == 0:
        held = [os.open('file', os.O_RDWR) for _ in range(200)]
        os.execv('/bin/true', ['true'])
    assert os.wait()[1] == 0
print('done')";
    assert_eq!(fx.command("python3").args(["-c", program]).dir(&view).ok(), "done\n");
}
