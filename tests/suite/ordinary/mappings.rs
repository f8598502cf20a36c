//! Shared mappings of files whose size changes.

use crate::support::*;

/// Gives `script` a `mapping` of `file` through `fd`, and the real file's path as `real`.
fn with_mapping(content: &str, script: &str) {
    const PRELUDE: &str = "
import mmap, os, sys, time
real, rounds = sys.argv[1], int(sys.argv[2])
fd = os.open('file', os.O_RDWR)
mapping = mmap.mmap(fd, 0)
def on_host():
    with open(real, 'rb') as file: return file.read()
def keep(doing):
    parent = os.getpid()
    if os.fork() == 0:
        while os.getppid() == parent: doing()
        os._exit(0)
";
    let fx = Fixture::new();
    fx.workspace.write("file", content);
    let view = fx.mount([]);
    fx.command("python3")
        .args(["-c", &format!("{PRELUDE}{script}")])
        .arg(fx.workspace.join("file"))
        .arg((100 * effort()).to_string())
        .dir(&view)
        .ok();
}

#[test]
fn a_changed_mapping_leaves_alone_what_the_host_appends() {
    let script = "
host = os.open(real, os.O_WRONLY | os.O_APPEND)
for round in range(rounds):
    mapping[0] = ord('m')
    os.write(host, b'h')
    if round % 2: os.stat('file')
    os.close(os.open('file', os.O_RDONLY))
mapping.flush()
assert on_host() == b'm' + b'h' * rounds, on_host()";
    with_mapping("x", script);
}

/// The link keeps the append from raising an event, so the kernel's size stays behind.
#[test]
fn a_mapping_leaves_alone_an_append_that_its_page_held_and_lost() {
    let script = "
link = os.path.dirname(real) + '/../link'
os.link(real, link)
with open(link, 'ab') as file: file.write(b'host')
os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
mapping[0] = ord('l'); mapping.flush(); mapping[0] = ord('m')
os.utime('file')
mapping.flush()
assert on_host() == b'mhost', on_host()";
    with_mapping("x", script);
}

#[test]
fn zeros_that_a_mapping_stores_reach_the_file_whoever_made_it_longer() {
    let script = "
def by_the_host(at):
    with open(real, 'ab') as file: file.write(b'tail')
    os.close(os.open('file', os.O_RDONLY))
def by_a_write(at):
    os.pwrite(fd, b'tail', at)
def by_a_mapping(at):
    os.ftruncate(fd, at + 4)
    with mmap.mmap(fd, at + 4) as longer: longer[at:] = b'tail'; longer.flush()
for extend in [by_the_host, by_a_write, by_a_mapping] * 2:
    before = on_host()
    extend(len(before))
    assert on_host() == before + b'tail', extend
    with mmap.mmap(fd, 0) as longer: longer[-3:] = bytes(3); longer.flush()
    assert on_host() == before + b't' + bytes(3), extend";
    with_mapping("x", script);
}

/// An open that saw the longer file goes on to tell the kernel that size.
#[test]
fn a_truncation_stands_while_others_open_and_map_the_file() {
    let script = "
def store(): mapping[0] = ord('m'); time.sleep(0.0001)
def reopen(): os.close(os.open('file', os.O_RDONLY))
for doing in [store, reopen, reopen]: keep(doing)
for round in range(rounds * 4):
    os.pwrite(fd, b'x' * 3000, 0)
    os.ftruncate(fd, 5)
    time.sleep(0.002)
    sizes = len(os.pread(fd, 2000, 0)), len(on_host())
    assert sizes == (5, 5), (round, sizes)";
    with_mapping("short", script);
}
