//! Every operation against every kind of verdict.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use nix::sys::time::TimeVal;
use rustix::fs::{Access, CWD, IFlags, Mode, OFlags, RenameFlags, XattrFlags};

use super::{exchange, open, rename_with, snapshot};
use crate::support::*;

/// What an operation acts on, and writable names for the other end of a rename or link.
struct Paths {
    target: PathBuf,
    spare_file: PathBuf,
    spare_name: PathBuf,
}

type Operation = (&'static str, fn(&Paths) -> io::Result<()>);

const LOOKS: &[Operation] = &[
    ("stat", |p| fs::metadata(&p.target).map(drop)),
    ("open-path", |p| open(&p.target, OFlags::PATH).map(drop)),
    ("access-exists", |p| Ok(rustix::fs::access(&p.target, Access::EXISTS)?)),
];

const READS: &[Operation] = &[
    ("read", |p| fs::read(&p.target).map(|content| assert_eq!(content, b"content"))),
    ("access-read", |p| Ok(rustix::fs::access(&p.target, Access::READ_OK)?)),
    ("getxattr", |p| Ok(rustix::fs::getxattr(&p.target, "user.old", &mut [0; 8]).map(drop)?)),
];

/// These apply to a directory as well as to a file.
const ATTRIBUTE_CHANGES: &[Operation] = &[
    ("access-write", |p| Ok(rustix::fs::access(&p.target, Access::WRITE_OK)?)),
    ("chmod", |p| fs::set_permissions(&p.target, Permissions::from_mode(0o700))),
    ("chown", |p| chown(&p.target, Some(rustix::process::geteuid().as_raw()), None)),
    ("utimes", |p| {
        Ok(nix::sys::stat::utimes(&p.target, &TimeVal::new(1, 0), &TimeVal::new(1, 0))?)
    }),
    ("setxattr", |p| Ok(rustix::fs::setxattr(&p.target, "user.new", b"1", XattrFlags::empty())?)),
    ("removexattr", |p| Ok(rustix::fs::removexattr(&p.target, "user.old")?)),
    ("rename-from", |p| fs::rename(&p.target, &p.spare_name)),
];

const FILE_CHANGES: &[Operation] = &[
    ("open-write", |p| open(&p.target, OFlags::WRONLY).map(drop)),
    ("open-read-write", |p| open(&p.target, OFlags::RDWR).map(drop)),
    ("open-append", |p| open(&p.target, OFlags::WRONLY | OFlags::APPEND).map(drop)),
    ("open-read-truncate", |p| open(&p.target, OFlags::RDONLY | OFlags::TRUNC).map(drop)),
    ("truncate", |p| Ok(nix::unistd::truncate(&p.target, 1)?)),
    ("unlink", |p| fs::remove_file(&p.target)),
    ("link-from", |p| fs::hard_link(&p.target, &p.spare_name)),
    ("exchange-from", |p| exchange(&p.target, &p.spare_file)),
    ("exchange-onto", |p| exchange(&p.spare_file, &p.target)),
];

/// These take the name whether or not it exists.
const REPLACEMENTS: &[Operation] = &[
    ("create", |p| File::create(&p.target).map(drop)),
    ("rename-onto", |p| fs::rename(&p.spare_file, &p.target)),
];

/// These need a free name.
const CREATIONS: &[Operation] = &[
    ("create-exclusive", |p| File::create_new(&p.target).map(drop)),
    ("create-read-only", |p| open(&p.target, OFlags::RDONLY | OFlags::CREATE).map(drop)),
    ("mkdir", |p| fs::create_dir(&p.target)),
    ("symlink", |p| symlink("elsewhere", &p.target)),
    ("mkfifo", |p| Ok(rustix::fs::mkfifoat(CWD, &p.target, Mode::RWXU)?)),
    ("bind", |p| UnixListener::bind(&p.target).map(drop)),
    ("link-onto", |p| fs::hard_link(&p.spare_file, &p.target)),
    ("rename-noreplace", |p| rename_with(RenameFlags::NOREPLACE, &p.spare_file, &p.target)),
];

const ALL: [&[Operation]; 6] =
    [LOOKS, READS, ATTRIBUTE_CHANGES, FILE_CHANGES, REPLACEMENTS, CREATIONS];

const WORKS: Option<Errno> = None;
const REFUSED: Option<Errno> = Some(Errno::ACCESS);
const ABSENT: Option<Errno> = Some(Errno::NOENT);

/// Each operation has its own `row/OPERATION.old` and `spare/OPERATION.old`, and the free names
/// `OPERATION.new` beside them.
fn fixture() -> Fixture {
    let fx = Fixture::new();
    for (name, _) in ALL.concat() {
        for dir in ["row", "spare"] {
            let file = fx.workspace.join(format!("{dir}/{name}.old"));
            fx.workspace.write(&file, "content").chmod(&file, 0o664);
            rustix::fs::setxattr(&file, "user.old", b"1", XattrFlags::empty()).unwrap();
        }
    }
    fx
}

/// Runs each operation on its own `row/OPERATION.EXTENSION`.
#[track_caller]
fn expect(view: &Dir, extension: &str, groups: &[&[Operation]], outcome: Option<Errno>) {
    expect_on(view, |name| format!("row/{name}.{extension}"), groups, outcome);
}

#[track_caller]
fn expect_on(
    view: &Dir,
    target: impl Fn(&str) -> String,
    groups: &[&[Operation]],
    outcome: Option<Errno>,
) {
    let mut wrong = Vec::new();
    for (name, operation) in groups.concat() {
        let got = errno_of(operation(&Paths {
            target: view.join(target(name)),
            spare_file: view.join(format!("spare/{name}.old")),
            spare_name: view.join(format!("spare/{name}.new")),
        }));
        if got != outcome {
            wrong.push(format!("{name} on {}: {got:?}", target(name)));
        }
    }
    assert!(wrong.is_empty(), "expected the error {outcome:?}, but:\n{}", wrong.join("\n"));
}

#[test]
fn a_writable_path_takes_every_operation() {
    let fx = fixture();
    let view = fx.mount([]);
    expect(&view, "old", &[LOOKS, READS, ATTRIBUTE_CHANGES, FILE_CHANGES, REPLACEMENTS], WORKS);
    expect(&view, "new", &[CREATIONS], WORKS);
    assert_eq!(snapshot(&fx, &view), snapshot(&fx, &fx.workspace));
}

#[test]
fn a_path_that_is_only_readable_refuses_every_change() {
    let fx = fixture();
    fx.workspace.mkdir("row/empty");
    let before = snapshot(&fx, &fx.workspace);
    let view = fx.mount(["--deny-write", "./row"]);
    expect(&view, "old", &[LOOKS, READS], WORKS);
    expect(&view, "old", &[ATTRIBUTE_CHANGES, FILE_CHANGES, REPLACEMENTS], REFUSED);
    expect(&view, "new", &[CREATIONS, REPLACEMENTS], REFUSED);
    assert_errno(fs::remove_dir(view.join("row/empty")), Errno::ACCESS);
    assert_errno(open(view.join("row"), OFlags::TMPFILE | OFlags::RDWR), Errno::ACCESS);
    assert_eq!(view.stat("row/stat.old").mode() & 0o7777, 0o664);
    assert_eq!(snapshot(&fx, &view), before);
    assert_eq!(snapshot(&fx, &fx.workspace), before);
}

#[test]
fn a_descriptor_for_reading_gives_no_way_to_change_the_file() {
    let fx = fixture();
    let before = snapshot(&fx, &fx.workspace);
    let view = fx.mount(["--write", "deny"]);
    let file = File::open(view.join("row/read.old")).unwrap();
    assert_errno(file.set_permissions(Permissions::from_mode(0o600)), Errno::ACCESS);
    assert_errno(file.set_modified(SystemTime::UNIX_EPOCH), Errno::ACCESS);
    assert_errno(rustix::fs::fsetxattr(&file, "user.a", b"", XattrFlags::empty()), Errno::ACCESS);
    assert_errno(open(format!("/proc/self/fd/{}", file.as_raw_fd()), OFlags::RDWR), Errno::ACCESS);
    assert!(rustix::fs::ioctl_setflags(&file, IFlags::NODUMP).is_err());
    assert_eq!(snapshot(&fx, &fx.workspace), before);
}

#[test]
fn a_hidden_name_is_absent_and_cannot_be_taken_whether_or_not_it_exists() {
    let fx = fixture();
    let before = snapshot(&fx, &fx.workspace);
    let view = fx.mount(["--deny-read", "./row/*.{old,new}"]);
    for extension in ["old", "new"] {
        expect(&view, extension, &[LOOKS, READS, ATTRIBUTE_CHANGES, FILE_CHANGES], ABSENT);
        expect(&view, extension, &[CREATIONS, REPLACEMENTS], REFUSED);
    }
    assert_eq!(view.list("row"), [""; 0]);
    assert_eq!(snapshot(&fx, &fx.workspace), before);
}

#[test]
fn everything_in_a_hidden_directory_is_absent() {
    let fx = fixture();
    let before = snapshot(&fx, &fx.workspace);
    let view = fx.mount(["--deny-read", "./row"]);
    expect(&view, "old", &ALL, ABSENT);
    expect(&view, "new", &ALL, ABSENT);
    assert_errno(fs::read_dir(view.join("row")), Errno::NOENT);
    assert_errno(fs::remove_dir(view.join("row")), Errno::NOENT);
    assert_eq!(view.list(""), ["spare"]);
    assert_eq!(snapshot(&fx, &fx.workspace), before);
}

#[test]
fn a_directory_on_the_way_shows_only_the_way_and_refuses_every_change() {
    let fx = fixture();
    fx.workspace.write("row/way/down/file", "content").write("row/way/beside", "").write("top", "");
    rustix::fs::setxattr(fx.workspace.join("row"), "user.old", b"1", XattrFlags::empty()).unwrap();
    let before = snapshot(&fx, &fx.workspace);
    let view = fx.mount(["--read", "deny", "--allow", "./row/way/down", "--allow", "./spare"]);
    assert_eq!(view.list(""), ["row", "spare"]);
    assert_eq!(view.list("row"), ["way"]);
    assert_eq!(view.list("row/way"), ["down"]);
    assert_eq!(view.read("row/way/down/file"), "content");
    expect_on(&view, |_| "row".into(), &[LOOKS], WORKS);
    expect_on(&view, |_| "row".into(), &[ATTRIBUTE_CHANGES], REFUSED);
    expect(&view, "old", &[LOOKS, READS, FILE_CHANGES], ABSENT);
    expect(&view, "new", &[CREATIONS, REPLACEMENTS], REFUSED);
    assert_eq!(snapshot(&fx, &fx.workspace), before);
}

#[test]
fn a_path_to_ask_about_is_visible_and_refused_while_nobody_watches() {
    let fx = fixture();
    fx.policy("[read]\nask = ['./row/*']");
    let before = snapshot(&fx, &fx.workspace);
    let view = fx.mount([]);
    assert_eq!(view.list("row"), fx.workspace.list("row"));
    expect(&view, "old", &[LOOKS], WORKS);
    assert_errno(File::open(view.join("row/read.old")), Errno::ACCESS);
    expect(&view, "old", &[ATTRIBUTE_CHANGES, FILE_CHANGES, REPLACEMENTS], REFUSED);
    assert_eq!(snapshot(&fx, &fx.workspace), before);
}

#[test]
fn a_denied_file_that_git_tracks_is_visible_and_refuses_all_else() {
    let fx = fixture();
    fx.commit_all(&fx.workspace);
    let tracked = fx.workspace.list("row");
    fx.workspace.write("row/untracked.old", "");
    let before = snapshot(&fx, &fx.workspace);
    let view = fx.mount(["--deny-read", "./row/*.old"]);
    assert_eq!(view.list("row"), tracked);
    expect(&view, "old", &[LOOKS], WORKS);
    expect(&view, "old", &[READS, ATTRIBUTE_CHANGES, FILE_CHANGES, REPLACEMENTS], REFUSED);
    assert_eq!(snapshot(&fx, &fx.workspace), before);
}

#[test]
fn access_follows_the_mode_bits_of_what_is_allowed() {
    let fx = Fixture::new();
    fx.workspace.write("tool", "").chmod("tool", 0o755).write("data", "");
    let view = fx.mount([]);
    let may_execute = |name: &str| rustix::fs::access(Path::join(&view, name), Access::EXEC_OK);
    may_execute("tool").unwrap();
    assert_errno(may_execute("data"), Errno::ACCESS);
}
