//! The real files with the scratch layer over them.
//!
//! Paths that are not scratch never consult the layer. For the others, an entry in the layer
//! hides the host's, and directories merge. Changing the layer is the job of `scratch`.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, OFlags};
use rustix::io::{Errno, Result};

use super::disk::{self, DIRECTORY, Disk, present};
use super::scratch::{Layer, is_whiteout};
use super::stat::{Filesystem, Stat};
use crate::policy::Storage;

pub struct Store {
    pub disk: Disk,
    pub layer: Option<Layer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Host,
    Layer,
}

/// An entry as the view shows it, and where it is kept.
#[derive(Clone, Copy)]
pub struct Found {
    pub stat: Stat,
    pub side: Side,
}

/// A held object.
pub struct Held {
    pub file: OwnedFd,
    pub stat: Stat,
    pub side: Side,
}

/// A directory held on each side that has it. A sealed one is held on neither, and is empty.
pub struct Directory<'s> {
    pub store: &'s Store,
    pub path: PathBuf,
    pub stat: Stat,
    pub host: Option<OwnedFd>,
    pub layer: Option<OwnedFd>,
}

impl Store {
    pub fn directory(&self, path: PathBuf, storage: Storage) -> Result<Directory<'_>> {
        let layer = match &self.layer {
            Some(layer) if storage != Storage::Host => layer.directory(&path)?,
            _ => None,
        };
        let host = match self.disk.open(&path, DIRECTORY) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) if layer.is_some() => None,
            other => Some(other?),
        };
        let stat = self.disk.stat(host.as_ref().or(layer.as_ref()).ok_or(Errno::NOENT)?)?;
        let host = host.filter(|_| stat.filesystem != Filesystem::Sealed);
        Ok(Directory { store: self, path, stat, host, layer })
    }

    pub fn open(&self, path: &Path, storage: Storage, flags: OFlags) -> Result<Held> {
        match (storage, path.parent(), path.file_name()) {
            (Storage::Scratch | Storage::AboveScratch, Some(parent), Some(name)) => {
                self.directory(parent.to_owned(), storage)?.open(name, storage, flags)
            }
            _ => self.hold(self.disk.open(path, flags)?, Side::Host),
        }
    }

    pub fn hold(&self, file: OwnedFd, side: Side) -> Result<Held> {
        Ok(Held { stat: self.disk.stat(&file)?, file, side })
    }
}

impl Directory<'_> {
    pub fn on(&self, side: Side) -> Result<BorrowedFd<'_>> {
        let held = match side {
            Side::Host => &self.host,
            Side::Layer => &self.layer,
        };
        held.as_ref().map(AsFd::as_fd).ok_or(Errno::NOENT)
    }

    pub fn stat_on(&self, side: Side, name: &OsStr) -> Result<Option<Stat>> {
        let disk = &self.store.disk;
        present(match self.way_out(side, name) {
            Some(path) => disk.open(path, DIRECTORY).and_then(|inner| disk.stat(inner)),
            None => self.on(side).and_then(|directory| disk.stat_at(directory, name)),
        })
    }

    /// The one entry of a sealed directory that holds ordinary files, if this is it.
    fn way_out(&self, side: Side, name: &OsStr) -> Option<&'static Path> {
        let path = Path::new(disk::SHARED_MEMORY);
        (side == Side::Host && self.host.is_none() && self.path.join(name) == path).then_some(path)
    }

    pub fn find(&self, name: &OsStr, storage: Storage) -> Result<Option<Found>> {
        let host = self.stat_on(Side::Host, name)?;
        let layer = match storage {
            Storage::Scratch => self.stat_on(Side::Layer, name)?,
            Storage::AboveScratch if host.is_none() => self.stat_on(Side::Layer, name)?,
            _ => None,
        };
        Ok(match (layer, host) {
            (None, host) => host.map(|stat| Found { stat, side: Side::Host }),
            (Some(layer), _) if is_whiteout(&layer) => None,
            // A directory keeps its identity when its counterpart in the layer appears.
            (Some(layer), Some(host)) if layer.is_directory() && host.is_directory() => {
                let stat = Stat { number: host.number, born: host.born, links: 1, ..layer };
                Some(Found { stat, side: Side::Layer })
            }
            (Some(stat), _) => Some(Found { stat, side: Side::Layer }),
        })
    }

    pub fn open(&self, name: &OsStr, storage: Storage, flags: OFlags) -> Result<Held> {
        let found = match storage {
            Storage::Host => None,
            _ => Some(self.find(name, storage)?.ok_or(Errno::NOENT)?),
        };
        let side = found.map_or(Side::Host, |found| found.side);
        let file = match self.way_out(side, name) {
            Some(path) => self.store.disk.open(path, flags)?,
            None => disk::beneath(self.on(side)?, name.as_ref(), flags)?,
        };
        let mut held = self.store.hold(file, side)?;
        if let Some(found) = found.filter(|found| found.stat.is_directory()) {
            held.stat = found.stat;
        }
        Ok(held)
    }

    /// The names on both sides. Only `find` says which of them exist.
    pub fn names(&self) -> Result<Vec<(OsString, FileType)>> {
        let mut names =
            self.host.as_ref().map_or(Ok(Vec::new()), |host| disk::names(host.as_fd()))?;
        if let Some(layer) = &self.layer {
            names.extend(disk::names(layer.as_fd())?);
            names.sort_unstable_by(|a, b| a.0.cmp(&b.0));
            names.dedup_by(|a, b| a.0 == b.0);
            names.iter_mut().for_each(|entry| entry.1 = FileType::Unknown);
        }
        Ok(names)
    }
}
