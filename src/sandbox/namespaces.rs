//! Leaves the host's namespaces and makes the FUSE mount, or says what the machine lacks.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use anyhow::{Context, Error, Result, anyhow, ensure};
use nix::errno::Errno;
use nix::sched::{CloneFlags, unshare};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{Pid, getegid, geteuid};
use rustix::mount::{MountAttrFlags, MountPropagationFlags, mount_change};
use rustix::thread::CapabilitySet;

use super::{Network, root};
use crate::fuse::{mount_data, no_device};
use crate::sys::fork::fork;
use crate::sys::process::raise_loopback;

/// The view, mounted but not yet attached anywhere or served.
pub struct MountedView {
    pub device: OwnedFd,
    pub mount: OwnedFd,
}

/// Moves this process into new namespaces. It keeps the host's process ids, and therefore so do
/// the view's requests; its next child is process 1 of the sandbox.
pub fn enter(network: Network) -> Result<MountedView> {
    leave_host(network, None)?;
    mount_view()
}

/// Makes a user namespace unless it is given one.
pub fn leave_host(network: Network, user: Option<OwnedFd>) -> Result<()> {
    let held = rustix::thread::capabilities(None)?.effective;
    ensure!(
        user.is_some() || !geteuid().is_root() || held.contains(CapabilitySet::SETFCAP),
        "cannot use user namespaces: root needs CAP_SETFCAP for one. Run as another user, or give \
         the container `--cap-add SETFCAP`"
    );
    let join = |user| Ok(nix::sched::setns(user, CloneFlags::CLONE_NEWUSER)?);
    user.map_or_else(enter_user_namespace, join).map_err(no_namespaces)?;
    let mut others = CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWIPC;
    others.set(CloneFlags::CLONE_NEWNET, network == Network::None);
    unshare(others).map_err(|errno| no_namespaces(errno.into()))?;
    // A mount that the host makes later must not turn up, writable, inside a native bind.
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .map_err(|errno| no_namespaces(errno.into()))?;
    if network == Network::None {
        raise_loopback().context("cannot bring up the loopback interface")?;
    }
    Ok(())
}

/// Every id means inside what it means outside. An ordinary user may map only their own.
fn enter_user_namespace() -> io::Result<()> {
    let held = rustix::thread::capabilities(None)?.effective;
    if held.contains(CapabilitySet::SETUID | CapabilitySet::SETGID) {
        unshare_with_every_id()
    } else {
        unshare_with_own_ids()
    }
}

pub fn unshare_with_own_ids() -> io::Result<()> {
    let (uid, gid) = (geteuid(), getegid());
    unshare(CloneFlags::CLONE_NEWUSER)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
    fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))
}

/// Only a process that stays behind in the outer namespace may write such a map.
fn unshare_with_every_id() -> io::Result<()> {
    let (mut unshared, notify) = io::pipe()?;
    let target = Pid::this();
    let mapper = fork(&[unshared.as_raw_fd()], move || {
        let _ = unshared.read(&mut [0]);
        let mapped = ["uid_map", "gid_map"].iter().try_for_each(|map| copy_map(map, target));
        mapped.map_or_else(|error| error.raw_os_error().unwrap_or(libc::EIO) as u8, |()| 0)
    })?;
    let result = unshare(CloneFlags::CLONE_NEWUSER);
    drop(notify);
    let status = waitpid(mapper, None)?;
    result?;
    match status {
        WaitStatus::Exited(_, 0) => Ok(()),
        WaitStatus::Exited(_, errno) => Err(io::Error::from_raw_os_error(errno)),
        _ => Err(Errno::EINTR.into()),
    }
}

fn copy_map(name: &str, target: Pid) -> io::Result<()> {
    let ours = fs::read_to_string(format!("/proc/self/{name}"))?;
    let fields: Vec<_> = ours.split_whitespace().collect();
    let identity: String =
        fields.chunks_exact(3).map(|range| format!("{0} {0} {1}\n", range[0], range[2])).collect();
    fs::write(format!("/proc/{target}/{name}"), identity)
}

fn no_namespaces(cause: io::Error) -> Error {
    let setting = |name: &str| fs::read_to_string(format!("/proc/sys/{name}")).unwrap_or_default();
    let fix = if setting("kernel/apparmor_restrict_unprivileged_userns").trim() == "1" {
        "AppArmor restricts them: install axisfs's .deb, or load its packaging/apparmor-profile \
         from /etc/apparmor.d, or run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
    } else if setting("kernel/unprivileged_userns_clone").trim() == "0" {
        "Enable them with `sudo sysctl kernel.unprivileged_userns_clone=1`"
    } else if cause.raw_os_error() == Some(libc::ENOSPC) {
        "Raise the limit with `sudo sysctl user.max_user_namespaces=15000`"
    } else {
        "In a container, allow them with `--security-opt seccomp=unconfined --security-opt \
         apparmor=unconfined`; elsewhere check `sysctl user.max_user_namespaces` and AppArmor's \
         `kernel.apparmor_restrict_unprivileged_userns`"
    };
    anyhow!("cannot use user namespaces: {cause}. {fix}")
}

fn mount_view() -> Result<MountedView> {
    // The kernel mounts only a device that was opened in the same user namespace.
    let device = File::options().read(true).write(true).open("/dev/fuse").map_err(no_device)?;
    let data = mount_data(device.as_fd(), geteuid().as_raw(), getegid().as_raw());
    let flags = MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV;
    let mount = root::new_mount("fuse", &format!("source=axisfs,subtype=axisfs,{data}"), flags)
        .map_err(no_device)?;
    Ok(MountedView { device: device.into(), mount })
}
