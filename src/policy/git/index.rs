//! A git index as it was when the session started, parsed when it is first needed.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use gix_hash::ObjectId;
use parking_lot::Mutex;

use super::format::{self, Entry, MAX_BYTES, Tracked};
use crate::policy::host::{Host, read_all};

/// Up to this size, copying costs less than a descriptor is worth.
const COPIED_BYTES: u64 = 128 << 10;

enum Snapshot {
    Copied(Vec<u8>),
    /// git replaces the index by renaming, so an open file keeps the old content. That moves its
    /// ctime just as rewriting it in place does, and then only the checksum tells the two apart.
    Held {
        file: File,
        ctime: (i64, i64),
        checksum: ObjectId,
    },
}

pub(super) struct Index {
    directory: PathBuf,
    hash: gix_hash::Kind,
    snapshot: Mutex<Option<Snapshot>>,
    /// In name order. Empty if the index could not be read, which hides more and shows no more.
    entries: OnceLock<Vec<Entry>>,
}

impl Snapshot {
    fn take(host: &Host, path: &Path, hash: gix_hash::Kind) -> Option<Self> {
        let file = host.open_file(path).ok()?;
        let (ctime, size, mut checksum) = (ctime(&file)?, file.metadata().ok()?.len(), hash.null());
        if size > COPIED_BYTES {
            file.read_exact_at(checksum.as_mut_slice(), size - hash.len_in_bytes() as u64).ok()?;
        }
        // `index.skipHash` leaves zeros there.
        match checksum.is_null() {
            true => read_all(&file, MAX_BYTES).ok().map(Self::Copied),
            false => Some(Self::Held { file, ctime, checksum }),
        }
    }

    fn into_bytes(self) -> Option<Vec<u8>> {
        match self {
            Self::Copied(bytes) => Some(bytes),
            Self::Held { file, ctime: then, checksum } => read_all(&file, MAX_BYTES)
                .ok()
                .filter(|bytes| ctime(&file) == Some(then) || has_checksum(bytes, checksum)),
        }
    }
}

fn ctime(file: &File) -> Option<(i64, i64)> {
    file.metadata().ok().map(|metadata| (metadata.ctime(), metadata.ctime_nsec()))
}

fn has_checksum(index: &[u8], checksum: ObjectId) -> bool {
    let mut hasher = gix_hash::hasher(checksum.kind());
    hasher.update(&index[..index.len().saturating_sub(checksum.kind().len_in_bytes())]);
    hasher.try_finalize().is_ok_and(|found| found == checksum)
}

impl Index {
    pub fn open(host: &Host, directory: &Path, hash: gix_hash::Kind) -> Self {
        let snapshot = Mutex::new(Snapshot::take(host, &directory.join("index"), hash));
        Self { directory: directory.into(), hash, snapshot, entries: OnceLock::new() }
    }

    pub fn get(&self, host: &Host, name: &[u8]) -> Option<Tracked> {
        self.first_from(host, name)
            .filter(|(found, _)| **found == *name)
            .map(|&(_, tracked)| tracked)
    }

    pub fn has_directory(&self, host: &Host, name: &[u8]) -> bool {
        let inside = [name, b"/"].concat();
        self.get(host, name).is_some()
            || self.first_from(host, &inside).is_some_and(|(found, _)| found.starts_with(&inside))
    }

    pub fn names(&self, host: &Host) -> impl Iterator<Item = &[u8]> {
        self.entries(host).iter().map(|(name, _)| &**name)
    }

    fn first_from(&self, host: &Host, name: &[u8]) -> Option<&Entry> {
        let entries = self.entries(host);
        entries.get(entries.partition_point(|(found, _)| **found < *name))
    }

    fn entries(&self, host: &Host) -> &[Entry] {
        self.entries.get_or_init(|| self.parse(host).unwrap_or_default())
    }

    fn parse(&self, host: &Host) -> Option<Vec<Entry>> {
        let bytes = self.snapshot.lock().take()?.into_bytes()?;
        let shared = |id| {
            let bytes = host.read(&self.directory.join(format!("sharedindex.{id}")), MAX_BYTES);
            bytes.ok().filter(|bytes| has_checksum(bytes, id))
        };
        let mut entries = format::entries(&bytes, self.hash, shared)?;
        entries.sort_by(|(left, _), (right, _)| left.cmp(right));
        Some(entries)
    }
}
