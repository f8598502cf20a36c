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

#[test]
fn an_open_that_truncates_stands_while_a_mapping_is_written_back() {
    let script = "
keep(lambda: os.fsync(fd))
for round in range(rounds):
    os.ftruncate(fd, 40000)
    mapping[:] = b'm' * 40000
    os.close(os.open('file', os.O_WRONLY | os.O_TRUNC))
    os.fsync(fd)
    assert on_host() == b'', round";
    with_mapping(&"x".repeat(40_000), script);
}

#[test]
fn a_mapping_leaves_alone_what_the_host_appends_to_a_file_that_was_longer() {
    let script = "
def by_an_open(name):
    fd = os.open(name, os.O_RDWR | os.O_TRUNC); os.write(fd, b'x')
    return fd
def by_the_host(name):
    fd = os.open(name, os.O_RDWR); os.truncate(beside + name, 1); os.close(os.open(name, os.O_RDONLY))
    return fd
beside = os.path.dirname(real) + '/'
for round in range(rounds // 5):
    name = str(round)
    with open(beside + name, 'wb') as file: file.write(b'x' * 9000)
    short = mmap.mmap([by_an_open, by_the_host][round % 2](name), 1)
    short[0] = ord('m')
    with open(beside + name, 'ab') as file: file.write(b'host')
    os.utime(name)
    short.flush()
    with open(beside + name, 'rb') as file: assert file.read() == b'mhost', round";
    with_mapping("x", script);
}

/// Opens by others make the kernel discard the sizes that it is given.
#[test]
fn a_file_can_be_mapped_as_far_as_fstat_says_that_the_host_has_extended_it() {
    let script = "
keep(lambda: os.close(os.open('file', os.O_RDONLY)))
host = os.open(real, os.O_RDWR | os.O_APPEND)
for round in range(1, rounds * 2):
    os.write(host, b'h' * 4096)
    size = 1 + round * 4096
    while os.fstat(fd).st_size < size: pass
    with mmap.mmap(fd, size) as longer: assert longer[-1] == ord('h'), round";
    with_mapping("x", script);
}
