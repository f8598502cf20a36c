//! Reaching real files.
//!
//! Every path is resolved by the kernel in one step, from a descriptor held since the start, and
//! through no symlink. So the object that comes back is the one at the judged path at that
//! moment, however directories are swapped around it, and no descriptor is kept per directory.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use foldhash::HashMap;
use parking_lot::RwLock;
use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, RawDir, ResolveFlags, Statx, StatxAttributes, StatxFlags,
};
use rustix::io::{Errno, Result};

use super::stat::{Filesystem, Stat};

/// ext2 to ext4, XFS, Btrfs, tmpfs, F2FS, ZFS, bcachefs, EROFS and SquashFS.
const LOCAL: [u32; 9] = [
    0xEF53,
    0x5846_5342,
    0x9123_683E,
    0x0102_1994,
    0xF2F5_2010,
    0x2FC1_2FC1,
    0xCA45_1A4E,
    0xE0F5_E1E2,
    0x7371_7368,
];
/// proc, sysfs, devpts, both cgroups, debugfs, tracefs, securityfs, bpf, nsfs, mqueue, fusectl,
/// binfmt_misc and efivarfs.
const SEALED: [u32; 14] = [
    0x9FA0,
    0x6265_6572,
    0x1CD1,
    0x0027_E0EB,
    0x6367_7270,
    0x6462_6720,
    0x7472_6163,
    0x7363_6673,
    0xCAFE_4A11,
    0x6E73_6673,
    0x1980_0202,
    0x6573_5543,
    0x4249_4E4D,
    0xDE5E_81E4,
];

/// Lies in the sealed `/dev`, but may hold a workspace.
pub const SHARED_MEMORY: &str = "/dev/shm";

pub const DIRECTORY: OFlags = OFlags::PATH.union(OFlags::DIRECTORY);

pub struct Disk {
    root: OwnedFd,
    root_path: PathBuf,
    /// The workspace's device, whose inode numbers are shown unchanged.
    home: u64,
    /// The device of the host's `/dev`, which its type does not tell from any other tmpfs.
    devices: Option<u64>,
    /// The view's own device, if it is mounted where the daemon could walk into it.
    own: OnceLock<u64>,
    filesystems: RwLock<HashMap<u64, Filesystem>>,
}

impl Disk {
    pub fn new(root_path: &Path, workspace: &Path) -> Result<Disk> {
        let device = |path: &Path| statx(CWD, path.as_os_str(), false).map(|raw| device_of(&raw));
        let system = device(Path::new("/")).ok();
        Ok(Disk {
            root: rustix::fs::open(root_path, DIRECTORY | OFlags::CLOEXEC, Mode::empty())?,
            root_path: root_path.to_owned(),
            home: device(workspace)?,
            devices: device(Path::new("/dev")).ok().filter(|&device| Some(device) != system),
            own: OnceLock::new(),
            filesystems: RwLock::default(),
        })
    }

    pub fn root_path(&self) -> &Path {
        &self.root_path
    }

    pub fn root(&self) -> BorrowedFd<'_> {
        self.root.as_fd()
    }

    /// Records that the view now answers at `mountpoint`.
    pub fn seal(&self, mountpoint: &Path) -> Result<()> {
        let device = device_of(&statx(CWD, mountpoint.as_os_str(), false)?);
        self.own.get_or_init(|| device);
        Ok(())
    }

    /// Opens an absolute path at or below the root.
    pub fn open(&self, path: &Path, flags: OFlags) -> Result<OwnedFd> {
        let relative = self.relative(path);
        let stay =
            if self.own.get().is_some() { ResolveFlags::NO_XDEV } else { ResolveFlags::empty() };
        match resolve(self.root(), relative, flags, stay) {
            Err(Errno::XDEV | Errno::NAMETOOLONG) => self.open_stepwise(relative, flags),
            other => other,
        }
    }

    /// For paths that cross a mount or exceed `PATH_MAX`.
    fn open_stepwise(&self, relative: &Path, flags: OFlags) -> Result<OwnedFd> {
        let mut reached: Option<OwnedFd> = None;
        let mut names = relative.iter().peekable();
        if self.root_path == Path::new("/")
            && self.root_path.join(relative).starts_with(SHARED_MEMORY)
        {
            reached = names
                .next()
                .map(|dev| beneath(self.root(), dev.as_ref(), DIRECTORY))
                .transpose()?;
        }
        while let Some(name) = names.next() {
            let directory = reached.as_ref().map_or(self.root(), AsFd::as_fd);
            let flags = if names.peek().is_some() { DIRECTORY } else { flags };
            let sealed = self.stat_at(directory, name)?.filesystem == Filesystem::Sealed;
            if sealed && (names.peek().is_some() || !flags.contains(OFlags::PATH)) {
                return Err(Errno::NOENT);
            }
            reached = Some(beneath(directory, name.as_ref(), flags)?);
        }
        reached.ok_or(Errno::NOENT)
    }

    pub fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        let bytes = path.as_os_str().as_bytes();
        let rest = bytes.get(self.root_path.as_os_str().len()..).unwrap_or_default();
        match rest.strip_prefix(b"/").unwrap_or(rest) {
            b"" => Path::new("."),
            rest => Path::new(OsStr::from_bytes(rest)),
        }
    }

    pub fn stat(&self, file: impl AsFd) -> Result<Stat> {
        self.stat_at(file.as_fd(), OsStr::new(""))
    }

    pub fn stat_at(&self, directory: BorrowedFd, name: &OsStr) -> Result<Stat> {
        // Unsynchronised at first: asking the view's own mount would be asking ourselves.
        let mut raw = statx(directory, name, false)?;
        let filesystem = self.filesystem(directory, name, &raw);
        if filesystem == Filesystem::Silent {
            raw = statx(directory, name, true)?;
        }
        // Other devices differ in the high half only, since git keeps just the low 32 bits.
        let offset = (device_of(&raw) ^ self.home).wrapping_mul(0x9E37_79B1) << 32;
        let stat = Stat::new(&raw, raw.stx_ino ^ offset, filesystem);
        if filesystem == Filesystem::Sealed && !stat.is_directory() {
            return Err(Errno::NOENT);
        }
        Ok(stat)
    }

    fn filesystem(&self, directory: BorrowedFd, name: &OsStr, raw: &Statx) -> Filesystem {
        let device = device_of(raw);
        if self.own.get() == Some(&device) || self.devices == Some(device) {
            return Filesystem::Sealed;
        }
        // Device numbers are reused, so every mount is asked anew at its root.
        let foreign_root =
            device != self.home && raw.stx_attributes.contains(StatxAttributes::MOUNT_ROOT);
        if !foreign_root && let Some(&known) = self.filesystems.read().get(&device) {
            return known;
        }
        let summary = match name.is_empty() {
            true => rustix::fs::fstatfs(directory),
            false => beneath(directory, name.as_ref(), OFlags::PATH).and_then(rustix::fs::fstatfs),
        };
        let filesystem = match summary.map(|summary| summary.f_type as u32) {
            Ok(magic) if LOCAL.contains(&magic) => Filesystem::Local,
            Ok(magic) if SEALED.contains(&magic) => Filesystem::Sealed,
            Ok(_) => Filesystem::Silent,
            Err(_) => return Filesystem::Sealed,
        };
        self.filesystems.write().insert(device, filesystem);
        filesystem
    }
}

/// Opens a relative path through no symlink. With `O_PATH`, a final symlink is opened as itself.
pub fn beneath(directory: BorrowedFd, relative: &Path, flags: OFlags) -> Result<OwnedFd> {
    resolve(directory, relative, flags, ResolveFlags::empty())
}

fn resolve(from: BorrowedFd, path: &Path, flags: OFlags, more: ResolveFlags) -> Result<OwnedFd> {
    let how = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS | more;
    rustix::fs::openat2(from, path, harmless(flags) | OFlags::NOFOLLOW, Mode::empty(), how)
}

/// Until it is verified, what was opened may be a FIFO or a terminal that the host swapped in.
pub fn harmless(flags: OFlags) -> OFlags {
    match flags.contains(OFlags::PATH) {
        true => flags | OFlags::CLOEXEC,
        false => flags | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY,
    }
}

/// Names exactly the object that `file` holds, for calls that take no `O_PATH` descriptor.
pub fn held_path(file: &impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}

pub fn reopen(file: impl AsFd, flags: OFlags) -> Result<OwnedFd> {
    rustix::fs::open(held_path(&file), harmless(flags), Mode::empty())
}

/// The bytes of a regular file, unless there are more than `limit`.
pub fn content(file: impl AsFd, limit: u64) -> Option<Vec<u8>> {
    let format = FileType::from_raw_mode(rustix::fs::fstat(&file).ok()?.st_mode);
    let file = File::from(format.is_file().then(|| reopen(file, OFlags::RDONLY))?.ok()?);
    let mut bytes = Vec::new();
    file.take(limit.saturating_add(1)).read_to_end(&mut bytes).ok()?;
    (bytes.len() as u64 <= limit).then_some(bytes)
}

/// Every name in a directory, with its type where the filesystem tells it.
pub fn names(directory: BorrowedFd) -> Result<Vec<(OsString, FileType)>> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY;
    let readable = match beneath(directory, Path::new("."), flags) {
        // Readable, perhaps, though not searchable.
        Err(Errno::ACCESS) => reopen(directory, flags),
        other => other,
    }?;
    let mut buffer = [MaybeUninit::uninit(); 32 * 1024];
    let mut entries = RawDir::new(readable, &mut buffer);
    let mut names = Vec::new();
    while let Some(entry) = entries.next() {
        let entry = entry?;
        let name = entry.file_name().to_bytes();
        if name != b"." && name != b".." {
            names.push((OsStr::from_bytes(name).to_owned(), entry.file_type()));
        }
    }
    Ok(names)
}

/// `None` where nothing is there.
pub fn present<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Errno::NOENT) => Ok(None),
        other => other.map(Some),
    }
}

pub fn errno(error: std::io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}

fn statx(directory: BorrowedFd, name: &OsStr, synchronise: bool) -> Result<Statx> {
    let mut flags = AtFlags::EMPTY_PATH | AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT;
    flags.set(AtFlags::STATX_DONT_SYNC, !synchronise);
    rustix::fs::statx(directory, name, flags, StatxFlags::BASIC_STATS | StatxFlags::BTIME)
}

fn device_of(raw: &Statx) -> u64 {
    u64::from(raw.stx_dev_major) << 20 | u64::from(raw.stx_dev_minor)
}
