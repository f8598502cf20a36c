//! Builds the sandbox's mount tree on top of the view, and lets go of the host's.
//!
//! Every mount is made detached and then moved onto a descriptor, and no symlink is followed on
//! either side, so a link planted in the workspace cannot redirect one.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::path::Path;

use anyhow::{Context, Result, bail};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, fstat, mkdirat, mknodat, openat2};
use rustix::io::Errno;
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags, MoveMountFlags, OpenTreeFlags,
    UnmountFlags, fsconfig_create, fsconfig_set_flag, fsconfig_set_string, fsmount, fsopen,
    mount_remount, move_mount, open_tree, unmount,
};

use super::layout::{Layer, Layout, Source};
use crate::sys::process::restrict_mounts;

const NO_SUID: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_NOSUID;
const NO_DEVICES: MountAttrFlags = NO_SUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);
const READ_ONLY: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_RDONLY;

const DEVICE_LINKS: [(&str, &str); 5] = [
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
    ("ptmx", "pts/ptmx"),
];

/// Makes `view`, with the layout's mounts on it, the root of this mount namespace.
/// Returns the socket on which programs inside will look for their session.
pub fn enter(view: OwnedFd, layout: &Layout) -> Result<UnixListener> {
    // Stacked on the host's root, where absolute paths still start underneath it.
    attach(view.as_fd(), open(CWD, Path::new("/"))?.as_fd()).context("cannot attach the view")?;
    // Taken before anything covers them.
    let mounts = layout.layers().map(|(path, layer)| {
        let mount = make(&layer.source, path, view.as_fd());
        (path, layer, mount)
    });
    for (path, layer, mount) in mounts.collect::<Vec<_>>() {
        match mount.and_then(|mount| place(mount.as_fd(), view.as_fd(), path, &layer)) {
            Err(_) if layer.source.is_optional() => {}
            Err(error) if layer.source == Source::Processes => bail!(
                "cannot mount a new /proc: {error}. The kernel refuses where parts of the present \
                 one are covered; a container needs `--security-opt systempaths=unconfined`"
            ),
            placed => placed.with_context(|| format!("cannot mount {path:?} in the sandbox"))?,
        }
    }
    let devices = open(view.as_fd(), Path::new("dev"))?;
    for (name, target) in DEVICE_LINKS {
        rustix::fs::symlinkat(target, &devices, name)?;
    }

    rustix::process::fchdir(&view)?;
    rustix::process::pivot_root(".", ".").context("cannot make the view the root")?;
    unmount(".", UnmountFlags::DETACH).context("cannot let go of the host's root")?;
    let socket = Path::new(crate::session::INSIDE);
    let listener = std::fs::create_dir_all(socket.with_file_name(""))
        .and_then(|()| UnixListener::bind(socket))
        .context("cannot make the session's socket")?;
    // Or a write there would succeed and vanish.
    for (path, _) in layout.layers().filter(|(_, layer)| layer.source == Source::Skeleton) {
        let flags = MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV;
        mount_remount(path, flags, "")
            .with_context(|| format!("cannot make {path:?} read-only"))?;
    }
    Ok(listener)
}

/// Mounts an entry of a `covered` directory of the view at its `path` in the sandbox's own temp.
pub fn bring_up(covered: BorrowedFd, path: &Path) -> io::Result<()> {
    let mount = clone_tree(covered, path.file_name().unwrap_or_default().as_ref())?;
    let layer = Layer { source: Source::View, on_private_ground: true };
    place(mount.as_fd(), open(CWD, Path::new("/"))?.as_fd(), path, &layer)
}

fn make(source: &Source, path: &Path, view: BorrowedFd) -> io::Result<OwnedFd> {
    match source {
        Source::View => clone_tree(view, relative(path)),
        Source::Temp => new_mount("tmpfs", "mode=1777", NO_DEVICES),
        Source::Skeleton => new_mount("tmpfs", "mode=755", NO_DEVICES),
        Source::Terminals => new_mount("devpts", "ptmxmode=666,mode=620", NO_SUID),
        Source::Processes => new_mount("proc", "", proc_flags()?),
        Source::Native | Source::Socket => bind_read_only(path),
        // Read-only stops a change of mode or owner, and not the use of the device.
        Source::Device(host) => bind(host, NO_SUID | READ_ONLY),
        Source::Private(host) => bind(host.path(), NO_DEVICES),
    }
}

/// The owner of `/proc/sys` can set `core_pattern`, and so run a program on the host, without any
/// capability. The kernel holds every nested mount of proc to the same restriction.
fn proc_flags() -> io::Result<MountAttrFlags> {
    let mut flags = NO_DEVICES | MountAttrFlags::MOUNT_ATTR_NOEXEC;
    flags.set(READ_ONLY, Path::new("/proc").metadata()?.uid() == nix::unistd::geteuid().as_raw());
    Ok(flags)
}

fn place(mount: BorrowedFd, root: BorrowedFd, path: &Path, layer: &Layer) -> io::Result<()> {
    let target = match open(root, relative(path)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && layer.on_private_ground => {
            make_mount_point(root, relative(path), FileType::from_raw_mode(fstat(mount)?.st_mode))?
        }
        found => found?,
    };
    attach(mount, target.as_fd())
}

fn make_mount_point(root: BorrowedFd, path: &Path, kind: FileType) -> io::Result<OwnedFd> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::NOENT)?;
    let parent = match open(root, parent) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            make_mount_point(root, parent, FileType::Directory)?
        }
        found => found?,
    };
    match kind {
        FileType::Directory => mkdirat(&parent, name, Mode::from(0o755))?,
        _ => mknodat(&parent, name, FileType::RegularFile, Mode::empty(), 0)?,
    }
    open(parent.as_fd(), Path::new(name))
}

/// A new filesystem, attached nowhere. `options` is written as for mount(8).
pub fn new_mount(kind: &str, options: &str, flags: MountAttrFlags) -> io::Result<OwnedFd> {
    let context = fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for option in options.split_terminator(',') {
        match option.split_once('=') {
            Some((key, value)) => fsconfig_set_string(&context, key, value)?,
            None => fsconfig_set_flag(&context, option)?,
        }
    }
    fsconfig_create(&context)?;
    Ok(fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, flags)?)
}

/// A read-only copy of the host's mounts at `path`, attached nowhere.
pub fn bind_read_only(path: &Path) -> io::Result<OwnedFd> {
    bind(path, NO_DEVICES | READ_ONLY)
}

fn bind(host: &Path, flags: MountAttrFlags) -> io::Result<OwnedFd> {
    let tree = clone_tree(CWD, host)?;
    restrict_mounts(tree.as_fd(), flags)?;
    Ok(tree)
}

fn clone_tree(directory: BorrowedFd, path: &Path) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_EMPTY_PATH;
    // A final link is mounted as the link that it is.
    let entry = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let entry = openat2(directory, path, entry, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
    Ok(open_tree(entry, "", flags)?)
}

fn attach(mount: BorrowedFd, target: BorrowedFd) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(move_mount(mount, "", target, "", flags)?)
}

pub fn open(directory: BorrowedFd, path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    Ok(openat2(directory, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

pub fn relative(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}
