//! What is allowed behaves as on the filesystem underneath.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};

use rustix::fs::{AtFlags, CWD, FallocateFlags, Mode, OFlags, SeekFrom, XattrFlags};

use super::{open, snapshot};
use crate::support::*;

const MIB: u64 = 1 << 20;

/// The script prints the same, and leaves the same tree, as in a plain directory.
#[track_caller]
fn assert_ordinary(script: &str) {
    let fx = Fixture::new();
    let view = fx.mount([]);
    assert_eq!(fx.sh(script).dir(&view).ok(), fx.sh(script).dir(fx.root.mkdir("plain")).ok());
    assert_eq!(snapshot(&fx, &view), snapshot(&fx, &fx.workspace));
}

#[test]
fn a_write_is_in_the_real_file_when_it_returns() {
    let fx = Fixture::new();
    let view = fx.mount([]);
    let content: Vec<u8> = (0..3 * MIB + 17).map(|i| (i % 251) as u8).collect();
    let mut file = File::create(view.join("file")).unwrap();
    file.write_all(&content).unwrap();
    assert!(fs::read(fx.workspace.join("file")).unwrap() == content);
    assert!(fs::read(view.join("file")).unwrap() == content);
    file.sync_all().unwrap();
    File::open(&view).unwrap().sync_all().unwrap();
}

#[test]
fn a_script_leaves_the_same_tree_and_errors_as_in_a_plain_directory() {
    let script = r#"
        umask 027; mkdir -p a/b; echo one > a/file; echo two >> a/file
        umask 000; mkdir open; echo x > open/file; mkfifo open/fifo
        truncate -s 5000 a/file; truncate -s 6 a/file; cp -a a copy; ln -s a/file link
        chmod 1751 a/b; chmod g+s copy; mkdir copy/inherits
        touch -d '1960-01-02 03:04:05.678901234' old; stat -c %y old
        touch -a -d @86400 old; stat -c '%X %y' old
        for wrong in 'mkdir a' 'rmdir a' 'rmdir old' 'unlink a' 'cat a' 'ls old/x' 'mv -T a copy' \
            'ln a hard' 'ln -s x old' "touch $(printf %0256d 0)"; do $wrong 2>&1 || true; done
        touch $(printf %0255d 0); cat a/file
        find . -mindepth 1 -printf '%p %y %m %n %s %U\n' | sort"#;
    assert_ordinary(script);
}

#[test]
fn file_modes_bind_the_owner_as_in_a_plain_directory() {
    let script = r#"
        for mode in 000 100 300 400 500; do
            mkdir -p dir/sub; echo text > dir/file; echo 'echo ran' > tool; ls -lR > /dev/null
            chmod $mode dir tool
            for try in 'ls dir' 'cat dir/file' 'touch dir/new' 'rm -f dir/file' 'env -C dir true' \
                'cat tool' './tool' 'truncate -s 9 tool' 'test -w tool' 'test -r tool'; do
                $try || echo "$mode: $try failed"
            done
            chmod 700 dir tool; rm -r dir tool
        done"#;
    assert_ordinary(script);
}

#[test]
fn a_default_acl_takes_the_place_of_the_umask() {
    let script = "mkdir dir; setfacl -d -m u:4242:rw,g::rwx dir; chmod 755 dir; umask 077
        touch dir/file; mkdir dir/sub; cp -a dir copy; stat -c '%n %a' dir/* copy/*";
    assert_ordinary(script);
}

#[test]
fn unusual_open_flags_work() {
    let script = "yes | head -c 16384 > source || true
        dd if=source of=direct bs=4096 oflag=direct,dsync status=none
        dd if=direct bs=4096 iflag=direct,noatime,nofollow,nonblock status=none | cksum";
    assert_ordinary(script);
}

#[test]
fn inode_numbers_and_filesystem_size_are_the_hosts() {
    let fx = Fixture::new();
    fx.workspace.write("dir/file", "").symlink("link", "dir");
    let view = fx.mount([]);
    let inodes = |dir: &Dir| fx.sh("find . -mindepth 1 -printf '%p %i\\n' | sort").dir(dir).ok();
    assert_eq!(inodes(&view), inodes(&fx.workspace));
    let size = |dir: &Dir| fx.sh("stat -f -c '%S %b %c %l' .").dir(dir).ok();
    assert_eq!(size(&view), size(&fx.workspace));
}

#[test]
fn a_file_created_with_no_permissions_works_through_its_descriptor() {
    let fx = Fixture::new();
    let view = fx.mount([]);
    let flags = OFlags::CREATE | OFlags::RDWR | OFlags::CLOEXEC;
    let mut file = File::from(rustix::fs::open(view.join("file"), flags, Mode::empty()).unwrap());
    file.write_all(b"content").unwrap();
    file.set_len(4).unwrap();
    assert_eq!(fx.workspace.stat("file").mode() & 0o777, 0);
    assert_eq!(
        errno_of(fs::read(view.join("file"))),
        errno_of(fs::read(fx.workspace.join("file")))
    );
    file.set_permissions(Permissions::from_mode(0o600)).unwrap();
    assert_eq!(view.read("file"), "cont");
}

#[test]
fn an_open_file_keeps_its_access_after_a_chmod() {
    let fx = Fixture::new();
    fx.workspace.write("file", vec![b'x'; 2 * MIB as usize]);
    let view = fx.mount([]);
    let reader = File::open(view.join("file")).unwrap();
    let writer = open(view.join("file"), OFlags::WRONLY).unwrap();
    view.chmod("file", 0);
    writer.write_all_at(b"y", MIB).unwrap();
    let mut bytes = [0; 2];
    reader.read_exact_at(&mut bytes, MIB).unwrap();
    assert_eq!(&bytes, b"yx");
}

#[test]
fn removed_objects_work_while_they_are_open() {
    let fx = Fixture::new();
    fx.sh("echo old > file; mkfifo fifo; mkdir dir").ok();
    let view = fx.mount([]);
    let mut file = open(view.join("file"), OFlags::RDWR).unwrap();
    let mut fifo = open(view.join("fifo"), OFlags::RDWR).unwrap();
    let dir = File::open(view.join("dir")).unwrap();
    fx.sh("rm file fifo; rmdir dir").dir(&view).ok();
    assert_eq!(fx.workspace.list(""), [""; 0]);
    // New objects take the names, and perhaps the inode numbers.
    fx.sh("touch file fifo; mkdir dir").dir(&view).ok();
    let successors = snapshot(&fx, &fx.workspace);
    for (name, object) in [("file", &file), ("fifo", &fifo), ("dir", &dir)] {
        let changed = object.set_permissions(Permissions::from_mode(0o710));
        assert_eq!(errno_of(changed), None, "fchmod of the {name}");
        let stat = object.metadata().unwrap();
        assert_eq!((stat.nlink(), stat.mode() & 0o777), (0, 0o710), "{name}");
    }
    fifo.write_all(b"x").unwrap();
    file.write_all(b"new text").unwrap();
    let reopened = fs::read_to_string(format!("/proc/self/fd/{}", file.as_raw_fd()));
    assert_eq!(reopened.unwrap(), "new text");
    assert_eq!(snapshot(&fx, &fx.workspace), successors);
}

#[test]
fn extended_attributes_are_the_real_files() {
    let fx = Fixture::new();
    fx.workspace.write("file", "");
    let view = fx.mount([]);
    let file = view.join("file");
    let set = |flags| rustix::fs::setxattr(&file, "user.tag", b"value", flags);
    assert_errno(set(XattrFlags::REPLACE), Errno::NODATA);
    set(XattrFlags::CREATE).unwrap();
    assert_errno(set(XattrFlags::CREATE), Errno::EXIST);
    assert_eq!(rustix::fs::getxattr_query(&file, "user.tag"), Ok(5));
    assert_errno(rustix::fs::getxattr(&file, "user.tag", &mut [0; 2]), Errno::RANGE);
    for side in [&*view, &fx.workspace] {
        assert_contains(&fx.sh("getfattr -d file").dir(side).ok(), "user.tag=\"value\"");
    }
    rustix::fs::removexattr(&file, "user.tag").unwrap();
    assert_errno(rustix::fs::getxattr(&file, "user.tag", &mut [0; 8]), Errno::NODATA);
}

#[test]
fn space_is_allocated_punched_and_found_by_seeking() {
    let fx = Fixture::new();
    let view = fx.mount([]);
    let file = open(view.join("file"), OFlags::CREATE | OFlags::RDWR).unwrap();
    rustix::fs::fallocate(&file, FallocateFlags::empty(), 0, 3 * MIB).unwrap();
    assert_eq!(file.metadata().unwrap().len(), 3 * MIB);
    assert!(fx.workspace.stat("file").blocks() * 512 >= 3 * MIB);

    file.write_all_at(&vec![1; 3 * MIB as usize], 0).unwrap();
    let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
    rustix::fs::fallocate(&file, punch, MIB, MIB).unwrap();
    assert_eq!(rustix::fs::seek(&file, SeekFrom::Hole(0)), Ok(MIB));
    assert_eq!(rustix::fs::seek(&file, SeekFrom::Data(MIB)), Ok(2 * MIB));
    assert_errno(rustix::fs::seek(&file, SeekFrom::Data(3 * MIB)), Errno::NXIO);
    let mut edge = [9; 2];
    file.read_exact_at(&mut edge, MIB - 1).unwrap();
    assert_eq!(edge, [1, 0]);
}

#[test]
fn a_range_is_copied_from_a_read_only_file() {
    let fx = Fixture::new();
    fx.workspace.write("source", "0123456789").write("copy", "abcdef");
    let view = fx.mount(["--deny-write", "./source"]);
    assert_eq!(view.read("copy"), "abcdef");
    let source = File::open(view.join("source")).unwrap();
    let copy = open(view.join("copy"), OFlags::RDWR).unwrap();
    assert_eq!(rustix::fs::copy_file_range(&source, Some(&mut 6), &copy, Some(&mut 4), 99), Ok(4));
    assert_eq!(std::io::read_to_string(&copy).unwrap(), "abcd6789");
    assert_eq!(fx.workspace.read("copy"), "abcd6789");
}

#[test]
fn a_temporary_file_has_no_name_until_it_is_linked_to_an_allowed_one() {
    let fx = Fixture::new();
    let view = fx.mount(["--deny-write", "*.key"]);
    let mut file = open(&view, OFlags::TMPFILE | OFlags::RDWR).unwrap();
    file.write_all(b"content").unwrap();
    assert_eq!(fx.workspace.list(""), [""; 0]);
    let unnamed = format!("/proc/self/fd/{}", file.as_raw_fd());
    let link = |to| rustix::fs::linkat(CWD, &unnamed, CWD, view.join(to), AtFlags::SYMLINK_FOLLOW);
    assert_errno(link("a.key"), Errno::ACCESS);
    assert_errno(link(".env"), Errno::ACCESS);
    link("named").unwrap();
    assert_eq!([view.read("named"), fx.workspace.read("named")], ["content"; 2]);
    assert_eq!(view.list(""), ["named"]);
}

#[test]
fn a_shared_mapping_writes_to_the_real_file() {
    let fx = Fixture::new();
    fx.workspace.write("file", "before");
    let view = fx.mount([]);
    let program = "import mmap
with open('file', 'r+b') as file:
    mapping = mmap.mmap(file.fileno(), 0)
mapping[:2] = b'BE'
mapping.flush()";
    fx.command("python3").args(["-c", program]).dir(&view).ok();
    assert_eq!(fx.workspace.read("file"), "BEfore");
}

#[test]
fn ripgrep_finds_only_what_is_readable() {
    let fx = Fixture::new();
    for name in ["src/a.rs", "src/b.pem", "vault/c.rs", ".env"] {
        fx.workspace.write(name, "needle");
    }
    let view = fx.mount(["--deny-read", "*.pem", "--deny-read", "vault"]);
    assert_eq!(fx.sh("rg -uuu -l needle .").dir(&view).ok(), "./src/a.rs\n");
}

#[test]
fn cargo_builds_runs_and_then_finds_nothing_to_do() {
    let fx = Fixture::new();
    fx.workspace.write("Cargo.toml", "[package]\nname = 'hello'\nedition = '2021'");
    fx.workspace.write("src/main.rs", r#"fn main() { print!("hello") }"#);
    let view = fx.mount([]);
    assert_eq!(fx.sh("cargo run --offline").dir(&view).ok(), "hello");
    assert_contains(&fx.sh("cargo build --offline -v").dir(&view).exits(0).stderr, "Fresh hello");
}
