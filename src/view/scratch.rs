//! Changes to the scratch layer, which mirrors absolute paths below one private directory.
//!
//! Sessions on one workspace share the layer without a lock: a copy is completed under a staging
//! name and then renamed into place, and the first to arrive wins. A removed host entry is marked
//! by a whiteout, a socket whose mode is the sticky bit alone, which needs no privilege to make.

use std::ffi::{OsStr, OsString};
use std::fs::{DirBuilder, File};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, RenameFlags};
use rustix::io::{Errno, Result};

use super::disk::{self, DIRECTORY, beneath, errno, present};
use super::stat::Stat;
use super::store::{Directory, Found, Held, Side};
use crate::policy::Storage;

/// The format's version is the name of the directory that holds the mirrored tree.
pub const FILES: &str = "files-v1";

pub struct Layer {
    files: PathBuf,
}

pub fn is_whiteout(stat: &Stat) -> bool {
    stat.format == FileType::Socket && u32::from(stat.permissions) == Mode::SVTX.bits()
}

impl Layer {
    pub fn new(directory: &Path) -> Layer {
        Layer { files: directory.join(FILES) }
    }

    /// Opened anew each time, because `axisfs clean` may delete the layer under a session.
    fn root(&self) -> Result<OwnedFd> {
        fs::open(&self.files, DIRECTORY | OFlags::CLOEXEC, Mode::empty())
    }

    /// Fails where the layer hides the host's directory behind something else.
    pub fn directory(&self, path: &Path) -> Result<Option<OwnedFd>> {
        let relative = Path::new(".").join(path.strip_prefix("/").unwrap_or(path));
        present(self.root().and_then(|root| beneath(root.as_fd(), &relative, DIRECTORY)))
    }
}

impl Directory<'_> {
    /// This directory on `side`, made there first if only the other side has it.
    pub fn materialise(&mut self, side: Side) -> Result<BorrowedFd<'_>> {
        match (side, &self.store.layer) {
            (Side::Layer, Some(layer)) if self.layer.is_none() => {
                DirBuilder::new()
                    .recursive(true)
                    .mode(0o700)
                    .create(&layer.files)
                    .map_err(errno)?;
                self.layer = Some(self.make_path(layer.root()?, side)?);
            }
            (Side::Host, _) if self.host.is_none() && self.layer.is_some() => {
                let root = beneath(self.store.disk.root(), Path::new("."), DIRECTORY)?;
                self.host = Some(self.make_path(root, side)?);
            }
            _ => {}
        }
        self.on(side)
    }

    fn make_path(&self, mut reached: OwnedFd, side: Side) -> Result<OwnedFd> {
        let disk = &self.store.disk;
        let mut path = PathBuf::from("/");
        for name in self.path.iter().skip(1) {
            path.push(name);
            if present(beneath(reached.as_fd(), name.as_ref(), DIRECTORY))?.is_none() {
                let model = disk.open(&path, DIRECTORY).and_then(|host| disk.stat(host));
                let permissions =
                    model.ok().filter(|_| side == Side::Layer).map_or(0, |s| s.permissions);
                unless_exists(fs::mkdirat(&reached, name, mode(permissions & 0o777 | 0o700)))?;
            }
            reached = beneath(reached.as_fd(), name.as_ref(), DIRECTORY)?;
        }
        Ok(reached)
    }

    /// Clears the way for a new entry, and returns the side on which to make it.
    pub fn make_room(&mut self, name: &OsStr, storage: Storage) -> Result<Side> {
        if storage != Storage::Scratch {
            return self.materialise(Side::Host).map(|_| Side::Host);
        }
        if self.find(name, storage)?.is_some() {
            return Err(Errno::EXIST);
        }
        self.materialise(Side::Layer)?;
        if self.stat_on(Side::Layer, name)?.as_ref().is_some_and(is_whiteout) {
            present(fs::unlinkat(self.on(Side::Layer)?, name, AtFlags::empty()))?;
        }
        Ok(Side::Layer)
    }

    /// Keeps what the host has below `name` from showing through a directory new to the layer.
    pub fn mask(&self, name: &OsStr) -> Result<()> {
        let inner = self.store.directory(self.path.join(name), Storage::Scratch)?;
        let Some(host) = &inner.host else { return Ok(()) };
        for (name, format) in disk::names(host.as_fd())? {
            match inner.stat_on(Side::Layer, &name)? {
                None => unless_exists(whiteout(inner.on(Side::Layer)?, &name))?,
                Some(stat) if stat.is_directory() && format.is_dir() => inner.mask(&name)?,
                Some(_) => {}
            }
        }
        Ok(())
    }

    /// Gives the layer its own copy of an entry, unless it has one.
    pub fn copy_up(&mut self, name: &OsStr) -> Result<()> {
        let original = self.open(name, Storage::Scratch, OFlags::PATH)?;
        if original.side == Side::Layer {
            return Ok(());
        }
        if original.stat.is_directory() {
            let mut inner = self.store.directory(self.path.join(name), Storage::Scratch)?;
            inner.materialise(Side::Layer)?;
            return self.materialise(Side::Layer).map(drop);
        }
        unless_exists(copy(&original, self.materialise(Side::Layer)?, name, RenameFlags::NOREPLACE))
    }

    /// Removes a scratch entry. The caller has made sure that a directory is empty.
    pub fn remove_scratch(&mut self, name: &OsStr, found: Found) -> Result<()> {
        if found.side == Side::Layer && found.stat.is_directory() {
            self.remove_whiteouts(name)?;
            fs::unlinkat(self.on(Side::Layer)?, name, AtFlags::REMOVEDIR)?;
        } else if found.side == Side::Layer {
            fs::unlinkat(self.on(Side::Layer)?, name, AtFlags::empty())?;
        }
        self.hide_host(name)
    }

    fn remove_whiteouts(&self, name: &OsStr) -> Result<()> {
        let inner = beneath(self.on(Side::Layer)?, name.as_ref(), DIRECTORY)?;
        for (name, _) in disk::names(inner.as_fd())? {
            if is_whiteout(&self.store.disk.stat_at(inner.as_fd(), &name)?) {
                fs::unlinkat(&inner, &name, AtFlags::empty())?;
            }
        }
        Ok(())
    }

    fn hide_host(&mut self, name: &OsStr) -> Result<()> {
        match self.stat_on(Side::Host, name)? {
            Some(_) => unless_exists(whiteout(self.materialise(Side::Layer)?, name)),
            None => Ok(()),
        }
    }
}

/// One end of a rename.
pub struct End<'a, 's> {
    pub directory: &'a mut Directory<'s>,
    pub name: &'a OsStr,
    pub storage: Storage,
}

/// Renames where an end is scratch. The caller has made sure that the target may be replaced.
///
/// A file moves between the host and the layer as a copy, so that saving by rename works there.
/// A directory with content on the host does not move, as between two filesystems.
pub fn rename(from: End, to: End, source: &Held) -> Result<()> {
    let within_layer = from.storage == Storage::Scratch && to.storage == Storage::Scratch;
    if source.stat.is_directory() {
        let on_host = from.directory.stat_on(Side::Host, from.name)?;
        if !within_layer || on_host.is_some_and(|stat| stat.is_directory()) {
            return Err(Errno::XDEV);
        }
        if let Some(target) = to.directory.find(to.name, to.storage)? {
            to.directory.remove_scratch(to.name, target)?;
        }
        to.directory.make_room(to.name, to.storage)?;
    }
    let side = if to.storage == Storage::Scratch { Side::Layer } else { Side::Host };
    let destination = to.directory.materialise(side)?;
    if source.side == Side::Layer && side == Side::Layer {
        fs::renameat(from.directory.materialise(Side::Layer)?, from.name, destination, to.name)?;
        if source.stat.is_directory() {
            to.directory.mask(to.name)?;
        }
        return from.directory.hide_host(from.name);
    }
    copy(source, destination, to.name, RenameFlags::empty())?;
    match from.storage {
        Storage::Scratch => {
            from.directory.remove_scratch(from.name, Found { stat: source.stat, side: source.side })
        }
        _ => fs::unlinkat(from.directory.on(Side::Host)?, from.name, AtFlags::empty()),
    }
}

/// Puts a whole copy of `original` at `name` in one step.
pub fn copy(original: &Held, directory: BorrowedFd, name: &OsStr, how: RenameFlags) -> Result<()> {
    let staged = staging_name();
    let placed = write_copy(original, directory, &staged)
        .and_then(|()| fs::renameat_with(directory, &staged, directory, name, how));
    if placed.is_err() {
        let _ = fs::unlinkat(directory, &staged, AtFlags::empty());
    }
    placed
}

fn write_copy(original: &Held, directory: BorrowedFd, name: &OsStr) -> Result<()> {
    let stat = &original.stat;
    match stat.format {
        FileType::Symlink => {
            fs::symlinkat(fs::readlinkat(&original.file, "", Vec::new())?, directory, name)
        }
        FileType::RegularFile => {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut copy = File::from(fs::openat(directory, name, flags, mode(0o600))?);
            let mut source = File::from(disk::reopen(&original.file, OFlags::RDONLY)?);
            std::io::copy(&mut source, &mut copy).map_err(errno)?;
            fs::fchmod(&copy, mode(stat.permissions & 0o777))?;
            copy.set_modified(stat.modified).map_err(errno)
        }
        FileType::Fifo | FileType::Socket => {
            fs::mknodat(directory, name, stat.format, mode(stat.permissions & 0o777), 0)
        }
        _ => Err(Errno::PERM),
    }
}

fn staging_name() -> OsString {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let unique = (std::process::id(), SystemTime::now(), COUNT.fetch_add(1, Ordering::Relaxed));
    format!(".axisfs-{:016x}", super::stat::digest(unique)).into()
}

fn whiteout(directory: BorrowedFd, name: &OsStr) -> Result<()> {
    fs::mknodat(directory, name, FileType::Socket, Mode::SVTX, 0)
}

fn unless_exists(result: Result<()>) -> Result<()> {
    result.or_else(|error| if error == Errno::EXIST { Ok(()) } else { Err(error) })
}

fn mode(permissions: u16) -> Mode {
    Mode::from_raw_mode(permissions.into())
}
