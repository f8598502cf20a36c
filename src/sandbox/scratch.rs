//! Deleting scratch layers, and keeping those in use from it.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

/// Marks the layer as in use for as long as the result lives.
pub(super) fn hold(layer: &Path) -> io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(layer)?;
    let directory = File::open(layer)?;
    directory.lock_shared()?;
    Ok(directory)
}

/// Deletes a layer, unless a session is using it. Says whether it did.
pub fn delete_layer(layer: &Path) -> io::Result<bool> {
    let directory = File::open(layer)?;
    match directory.try_lock() {
        Err(TryLockError::WouldBlock) => return Ok(false),
        locked => locked?,
    }
    if fs::remove_dir_all(layer).is_err() {
        // Go makes its module cache read-only.
        open_up(layer)?;
        fs::remove_dir_all(layer)?;
    }
    Ok(true)
}

fn open_up(top: &Path) -> io::Result<()> {
    let mut pending = vec![top.to_path_buf()];
    while let Some(directory) = pending.pop() {
        fs::set_permissions(&directory, Permissions::from_mode(0o700))?;
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                pending.push(entry.path());
            }
        }
    }
    Ok(())
}
