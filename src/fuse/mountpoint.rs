//! A directory that has, or is to have, a view mounted on it.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{self, Access, AtFlags, CWD, Mode, OFlags, StatxAttributes, StatxFlags};
use rustix::io::Errno;
use rustix::mount::UnmountFlags;

use crate::sys::mounts::{Mount, MountTable};

/// The filesystem's type is `fuse.` and this.
pub const NAME: &str = "axisfs";

pub struct Mountpoint(PathBuf);

impl Mountpoint {
    /// Asks nothing of what is mounted there, which may be dead.
    pub fn find(path: &Path) -> io::Result<Mountpoint> {
        let held =
            fs::open(path, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        std::fs::read_link(format!("/proc/self/fd/{}", held.as_raw_fd())).map(Mountpoint)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn has_view(&self) -> io::Result<bool> {
        let top = fs::statx(CWD, &self.0, AtFlags::STATX_DONT_SYNC, StatxFlags::empty())?;
        let mounts: Vec<Mount> = MountTable::open()?.read()?;
        let is_view =
            |mount: &Mount| mount.id == top.stx_mnt_id && mount.kind == format!("fuse.{NAME}");
        Ok(top.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) && mounts.iter().any(is_view))
    }

    /// Removes the views whose daemon was killed, and says whether there was one.
    pub fn clear_dead(&self) -> io::Result<bool> {
        let mut cleared = false;
        while self.has_view()?
            && matches!(fs::statfs(&self.0), Err(Errno::NOTCONN | Errno::CONNABORTED))
        {
            self.unmount()?;
            cleared = true;
        }
        Ok(cleared)
    }

    /// Takes the mount away at once. Files that are open stay usable while the daemon lives.
    pub fn unmount(&self) -> io::Result<()> {
        match rustix::mount::unmount(&self.0, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW) {
            Err(Errno::PERM) => {}
            other => return Ok(other?),
        }
        let helper = fusermount().unwrap_or_else(|| "fusermount3".into());
        let output = Command::new(helper).args(["-u", "-z", "--"]).arg(&self.0).output();
        match output.map_err(|error| io::Error::other(format!("fusermount3: {error}")))? {
            output if output.status.success() => Ok(()),
            output => {
                Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned()))
            }
        }
    }
}

/// The helper that an ordinary user mounts with. fuser keeps its own search private, and this one
/// has to agree with it.
pub fn fusermount() -> Option<PathBuf> {
    let names = match std::env::var_os("FUSERMOUNT_PATH") {
        Some(chosen) => vec![PathBuf::from(chosen)],
        None => ["", "/sbin", "/bin"]
            .iter()
            .flat_map(|place| ["fusermount3", "fusermount"].map(|name| Path::new(place).join(name)))
            .collect(),
    };
    let path = std::env::var_os("PATH").unwrap_or_default();
    // Joining leaves an absolute name as it is.
    let mut files =
        names.iter().flat_map(|name| std::env::split_paths(&path).map(move |d| d.join(name)));
    files.find(|file| file.is_file() && fs::access(file, Access::EXEC_OK).is_ok())
}

/// fusermount3 opens the device with the user's own rights too, so it is no way around this.
pub fn check_device() -> io::Result<()> {
    let opened = fs::open("/dev/fuse", OFlags::RDWR | OFlags::CLOEXEC, Mode::empty());
    opened.map(drop).map_err(|errno| no_device(errno.into()))
}

/// Adds the remedy to a failure to open or mount the device.
pub fn no_device(cause: io::Error) -> io::Error {
    let fix = match cause.kind() {
        io::ErrorKind::PermissionDenied => {
            "Open it to users with `sudo chmod 666 /dev/fuse`, as the fuse3 package does"
        }
        _ => "Install fuse3 and run `sudo modprobe fuse`",
    };
    io::Error::other(format!(
        "cannot use /dev/fuse: {cause}. {fix}; a container needs `--device /dev/fuse`"
    ))
}

/// The options with which `mount(2)` attaches `device` for one user.
pub fn mount_data(device: BorrowedFd, uid: u32, gid: u32) -> String {
    format!("fd={},rootmode=40000,user_id={uid},group_id={gid}", device.as_raw_fd())
}
