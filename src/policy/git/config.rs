//! The few settings of git's that bear on the policy.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix_config::file::{Metadata, init};

use crate::policy::Environment;
use crate::policy::host::Host;

const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_INCLUDES: usize = 64;

/// Every value seen is kept, and every include followed whatever its condition: a value that is
/// overridden today may be in force after the next `git switch`.
#[derive(Clone)]
pub(super) struct Config {
    pub hooks_paths: Vec<PathBuf>,
    pub included: Vec<PathBuf>,
    pub worktree: Option<PathBuf>,
    pub hash: gix_hash::Kind,
}

impl Config {
    /// The system's and the user's files.
    pub fn global(host: &Host, home: &Path, environment: &Environment) -> Self {
        let (hooks_paths, included) = Default::default();
        let mut config = Self { hooks_paths, included, worktree: None, hash: gix_hash::Kind::Sha1 };
        let xdg = environment.path("XDG_CONFIG_HOME").map_or(home.join(".config"), PathBuf::from);
        let usual = ["/etc/gitconfig".into(), xdg.join("git/config"), home.join(".gitconfig")];
        let moved = ["GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL"].map(|name| environment.path(name));
        config.included.extend(moved.into_iter().flatten().map(PathBuf::from));
        for file in config.included.clone().iter().chain(&usual) {
            config.read(host, home, file);
        }
        config
    }

    pub fn read(&mut self, host: &Host, home: &Path, path: &Path) {
        let Some(file) = parse(host, path) else { return };
        let expanded = |section, key| {
            values(&file, section, key).into_iter().map(|value| match value.strip_prefix("~") {
                Ok(rest) => home.join(rest),
                Err(_) => value,
            })
        };
        self.hooks_paths.extend(expanded("core", "hooksPath"));
        self.worktree = values(&file, "core", "worktree").pop().or(self.worktree.take());
        if values(&file, "extensions", "objectFormat").pop().is_some_and(|name| name == *"sha256") {
            self.hash = gix_hash::Kind::Sha256;
        }
        for include in expanded("include", "path").chain(expanded("includeIf", "path")) {
            let include = path.parent().unwrap_or(path).join(include);
            if self.included.len() < MAX_INCLUDES && !self.included.contains(&include) {
                self.included.push(include.clone());
                self.read(host, home, &include);
            }
        }
    }
}

/// The working trees that `.gitmodules` names below `top`.
pub(super) fn submodules(host: &Host, top: &Path) -> Vec<PathBuf> {
    let Some(file) = parse(host, &top.join(".gitmodules")) else { return Vec::new() };
    let paths = values(&file, "submodule", "path").into_iter().take(super::MAX_CHECKOUTS);
    let paths = paths.map(|path| host.canonical(&top.join(path)));
    paths.filter(|path| path != top && path.starts_with(top)).collect()
}

fn parse(host: &Host, path: &Path) -> Option<gix_config::File> {
    let bytes = host.read(path, MAX_FILE_BYTES).ok()?;
    let options = init::Options { lossy: true, ..Default::default() };
    gix_config::File::from_bytes_no_includes(&bytes, Metadata::api(), options).ok()
}

fn values(file: &gix_config::File, section: &str, key: &str) -> Vec<PathBuf> {
    let values = file.sections_by_name(section).into_iter().flatten().flat_map(|s| s.values(key));
    let usable = values.filter(|value| !value.is_empty() && !value.contains(&0));
    usable.map(|value| OsStr::from_bytes(&value).into()).collect()
}
