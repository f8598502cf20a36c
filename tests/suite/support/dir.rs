//! A directory with terse file operations that panic with the path.

use std::fs;
use std::io;
use std::ops::Deref;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Dereferences to its path. Whatever makes an entry also makes the missing parents.
#[derive(Clone, Debug)]
pub struct Dir(PathBuf);

impl Dir {
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    #[track_caller]
    pub fn mkdir(&self, name: impl AsRef<Path>) -> Dir {
        let path = self.join(name);
        must(fs::create_dir_all(&path), "make", &path);
        Dir(path)
    }

    #[track_caller]
    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let path = self.with_parents(name);
        must(fs::write(&path, content), "write", &path);
        self
    }

    #[track_caller]
    pub fn symlink(&self, name: impl AsRef<Path>, target: impl AsRef<Path>) -> &Self {
        let path = self.with_parents(name);
        must(std::os::unix::fs::symlink(target, &path), "make the symlink", &path);
        self
    }

    #[track_caller]
    pub fn chmod(&self, name: impl AsRef<Path>, mode: u32) -> &Self {
        let path = self.join(name);
        must(fs::set_permissions(&path, fs::Permissions::from_mode(mode)), "chmod", &path);
        self
    }

    #[track_caller]
    pub fn read(&self, name: impl AsRef<Path>) -> String {
        let path = self.join(name);
        must(fs::read_to_string(&path), "read", &path)
    }

    /// Does not follow a final symlink.
    #[track_caller]
    pub fn stat(&self, name: impl AsRef<Path>) -> fs::Metadata {
        let path = self.join(name);
        must(fs::symlink_metadata(&path), "stat", &path)
    }

    /// Whether the name is there. An error other than `ENOENT` is no answer, and panics.
    #[track_caller]
    pub fn has(&self, name: impl AsRef<Path>) -> bool {
        let path = self.join(name);
        match fs::symlink_metadata(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => false,
            other => must(other.map(|_| true), "stat", &path),
        }
    }

    /// The sorted names in a subdirectory, or with `""` in this one.
    #[track_caller]
    pub fn list(&self, name: impl AsRef<Path>) -> Vec<String> {
        let path = self.join(name);
        let names = fs::read_dir(&path).and_then(|entries| {
            entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
        });
        let mut names: Vec<String> = must(names, "list", &path);
        names.sort();
        names
    }

    /// The absolute path of `name` as text, for a command line or a policy.
    pub fn text(&self, name: &str) -> String {
        self.join(name).components().as_path().display().to_string()
    }

    #[track_caller]
    fn with_parents(&self, name: impl AsRef<Path>) -> PathBuf {
        self.mkdir(name.as_ref().parent().expect("a name"));
        self.join(name)
    }
}

impl Deref for Dir {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl AsRef<Path> for Dir {
    fn as_ref(&self) -> &Path {
        self
    }
}

#[track_caller]
fn must<T>(result: io::Result<T>, verb: &str, path: &Path) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("cannot {verb} {path:?}: {error}"),
    }
}
