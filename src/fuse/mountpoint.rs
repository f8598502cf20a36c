//! A directory that has, or is to have, a view mounted on it.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{self, AtFlags, CWD, Mode, OFlags, StatxAttributes, StatxFlags};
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
        let run = |helper| Command::new(helper).args(["-u", "-z", "--"]).arg(&self.0).output();
        // fuser mounts with this one too when PATH has none, and what it mounted must come off.
        let output = run("fusermount3").or_else(|_| run("/bin/fusermount3"));
        match output.map_err(|error| io::Error::other(format!("fusermount3: {error}")))? {
            output if output.status.success() => Ok(()),
            output => {
                Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned()))
            }
        }
    }
}

/// fusermount3 opens the device with the user's own rights too, so it is no way around this.
pub fn check_device() -> io::Result<()> {
    let fix = match fs::open("/dev/fuse", OFlags::RDWR | OFlags::CLOEXEC, Mode::empty()) {
        Ok(_) => return Ok(()),
        Err(Errno::ACCESS) => "this user may not open /dev/fuse; its mode should be 0666",
        Err(_) => {
            "/dev/fuse is missing; run `modprobe fuse`, or give the container `--device /dev/fuse`"
        }
    };
    Err(io::Error::other(fix))
}

/// The options with which `mount(2)` attaches `device` for one user.
pub fn mount_data(device: BorrowedFd, uid: u32, gid: u32) -> String {
    format!("fd={},rootmode=40000,user_id={uid},group_id={gid}", device.as_raw_fd())
}
