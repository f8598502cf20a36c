//! FIFOs and sockets work. Devices and set-id programs cannot be made or used.

use std::fs::{self, File, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};

use rustix::fs::{CWD, FileType, Mode, OFlags, RenameFlags, StatVfsMountFlags, XattrFlags};

use super::{append, rename_with};
use crate::support::*;

fn make_null_device(dir: &Dir) -> rustix::io::Result<()> {
    let null = rustix::fs::makedev(1, 3);
    rustix::fs::mknodat(CWD, dir.join("null"), FileType::CharacterDevice, 0o666.into(), null)
}

#[test]
fn a_fifo_carries_data_between_processes() {
    let fx = Fixture::new();
    let view = fx.mount([]);
    assert_eq!(fx.sh("mkfifo fifo; echo hello > fifo & cat fifo").dir(&view).ok(), "hello\n");
    assert!(fx.workspace.stat("fifo").file_type().is_fifo());
}

#[test]
fn a_socket_bound_in_the_view_accepts_connections_from_it() {
    let fx = Fixture::new();
    let view = fx.mount([]);
    let listener = UnixListener::bind(view.join("socket")).unwrap();
    assert!(fx.workspace.stat("socket").file_type().is_socket());
    assert_eq!(view.list(""), ["socket"]);
    UnixStream::connect(view.join("socket")).unwrap().write_all(b"hi").unwrap();
    let mut greeting = [0; 2];
    listener.accept().unwrap().0.read_exact(&mut greeting).unwrap();
    assert_eq!(&greeting, b"hi");
}

#[test]
fn a_socket_that_the_host_bound_is_out_of_reach() {
    let fx = Fixture::new();
    let _listener = UnixListener::bind(fx.workspace.join("socket")).unwrap();
    let view = fx.mount([]);
    UnixStream::connect(fx.workspace.join("socket")).unwrap();
    assert_errno(UnixStream::connect(view.join("socket")), Errno::CONNREFUSED);
}

#[test]
fn no_device_node_can_be_made() {
    let fx = Fixture::new();
    let view = fx.mount([]);
    assert!(make_null_device(&view).is_err());
    // This rename would leave a character device at the old name.
    view.write("file", "");
    assert!(rename_with(RenameFlags::WHITEOUT, view.join("file"), view.join("moved")).is_err());
    assert_eq!(fx.workspace.list(""), ["file"]);
    let flags = rustix::fs::statvfs(view.join("")).unwrap().f_flag;
    assert!(flags.contains(StatVfsMountFlags::NODEV | StatVfsMountFlags::NOSUID), "{flags:?}");
}

#[test]
#[ignore = "needs root"]
fn a_device_node_of_the_host_does_not_open() {
    let fx = Fixture::new();
    make_null_device(&fx.workspace).unwrap();
    assert!(File::open(fx.mount([]).join("null")).is_err());
}

#[test]
fn no_file_becomes_set_id() {
    let fx = Fixture::new();
    let view = fx.mount([]);
    view.write("file", "");
    for mode in [0o4755, 0o2755] {
        assert!(fs::set_permissions(view.join("file"), Permissions::from_mode(mode)).is_err());
        // Creation may fail or drop the bit. The host's side tells whether it kept it.
        let (mode, flags) = (Mode::from(mode), OFlags::CREATE | OFlags::WRONLY);
        let _ = rustix::fs::open(view.join(format!("opened{}", mode.bits())), flags, mode);
        let node = view.join(format!("node{}", mode.bits()));
        let _ = rustix::fs::mknodat(CWD, node, FileType::RegularFile, mode, 0);
    }
    assert_eq!(fx.sh("find . -type f -perm /6000").ok(), "");
}

#[test]
fn new_content_does_not_inherit_a_set_id_bit() {
    let fx = Fixture::new();
    for name in ["appended", "truncated", "overwritten"] {
        fx.workspace.write(name, "program").chmod(name, 0o6755);
    }
    let view = fx.mount([]);
    append(view.join("appended"), "x").unwrap();
    nix::unistd::truncate(&view.join("truncated"), 1).unwrap();
    view.write("overwritten", "x");
    for name in fx.workspace.list("") {
        assert_eq!(fx.workspace.stat(&name).mode() & 0o7777, 0o755, "{name}");
    }
}

#[test]
#[ignore = "needs root"]
fn no_file_gains_capabilities() {
    let fx = Fixture::new();
    fx.workspace.write("by-host", "").write("by-view", "");
    let view = fx.mount([]);
    // Revision 2, with CAP_CHOWN permitted.
    let value = [0x0200_0000_u32, 1, 0, 0, 0].map(u32::to_le_bytes).concat();
    let grant =
        |path| rustix::fs::setxattr(path, "security.capability", &value, XattrFlags::CREATE);
    grant(fx.workspace.join("by-host")).unwrap();
    assert!(grant(view.join("by-view")).is_err());
}
