//! What axisfs needs from the kernel and the system.

use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;

use rustix::io::Errno;
use rustix::thread::{CapabilitySet, capabilities};

use super::Finding;
use crate::sys::fanotify::Group;
use crate::{fuse, sandbox};

/// One watch is used for each directory that a session has visited.
const AMPLE_WATCHES: u64 = 16_384;

pub fn device() -> Finding {
    Finding::of(fuse::check_device(), "opens")
}

pub fn fusermount() -> Finding {
    let found = fuse::fusermount().and_then(|file| Some((file.metadata().ok()?, file)));
    let can_mount =
        capabilities(None).is_ok_and(|c| c.effective.contains(CapabilitySet::SYS_ADMIN));
    match found {
        _ if can_mount => Finding::Ok("not needed: this user can mount directly".into()),
        Some((status, file)) if status.uid() == 0 && status.mode() & libc::S_ISUID != 0 => {
            Finding::Ok(file.display().to_string())
        }
        Some((_, file)) => Finding::Warning(format!(
            "{} is not set-uid root, which `axisfs mount` needs: reinstall the fuse3 package",
            file.display()
        )),
        None => Finding::Failure(
            "not found, and `axisfs mount` needs it: `sudo apt install fuse3`, or your system's equal"
                .into(),
        ),
    }
}

pub fn namespaces() -> Finding {
    Finding::of(sandbox::probe::namespaces(), "`run` gets private mounts, processes and IPC")
}

pub fn landlock() -> Finding {
    match sandbox::probe::has_landlock_scopes() {
        true => Finding::Ok("`run` cuts off the host's abstract sockets and signals".into()),
        false => Finding::Warning(
            "cannot scope sockets, so `run` refuses all Unix sockets unless given `--net none`: \
             boot Linux 6.12 or later with `landlock` in its `lsm=` list"
                .into(),
        ),
    }
}

pub fn watches() -> Finding {
    let slower = |why: &str| Finding::Warning(format!("views cache less and are slower; {why}"));
    let raise = |name: &str, to| format!("`sudo sysctl fs.fanotify.max_user_{name}={to}`");
    let limit = std::fs::read_to_string("/proc/sys/fs/fanotify/max_user_marks");
    let limit = limit.ok().and_then(|text| text.trim().parse::<u64>().ok()).unwrap_or(0);
    let watched = Group::new().map(|group| {
        std::fs::File::open(".").map_or(Ok(()), |directory| group.watch(directory.as_fd()))
    });
    match watched {
        Err(Errno::MFILE) => slower(&format!("allow more watchers: {}", raise("groups", 1024))),
        Err(errno) => slower(&format!(
            "fanotify is unavailable ({errno}): it takes Linux 5.13, and a container must allow \
             fanotify_init"
        )),
        Ok(result) if limit < AMPLE_WATCHES || result == Err(Errno::NOSPC) => {
            slower(&format!("allow more watches: {}", raise("marks", (limit * 2).max(262_144))))
        }
        Ok(Err(errno)) => slower(&format!(
            "the filesystem here cannot be watched ({errno}): keep the workspace on a local disk"
        )),
        Ok(Ok(())) => Finding::Ok(format!("host edits are followed in up to {limit} directories")),
    }
}
