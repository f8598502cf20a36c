//! The few settings of git's that bear on the policy.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix_config::file::{Metadata, init};

use crate::policy::host::Host;
use crate::policy::{Environment, Kind};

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
        let usual = usual_files(home, environment);
        let moved = ["GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL"].map(|name| environment.path(name));
        config.included.extend(moved.into_iter().flatten().map(PathBuf::from));
        for file in config.included.clone().iter().chain(&usual) {
            config.read(host, home, file);
        }
        config
    }

    pub fn read(&mut self, host: &Host, home: &Path, path: &Path) {
        let Some(file) = parse(host, path) else { return };
        let expanded = |section, key| paths(&file, home, section, key);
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

fn usual_files(home: &Path, environment: &Environment) -> [PathBuf; 3] {
    let xdg = environment.path("XDG_CONFIG_HOME").map_or(home.join(".config"), PathBuf::from);
    ["/etc/gitconfig".into(), xdg.join("git/config"), home.join(".gitconfig")]
}

/// The files that the user's own configuration names. git passes over a missing one in silence, and
/// would commit under another name, or stage what the user ignores everywhere.
pub(in crate::policy) fn user_files(
    host: &Host,
    home: &Path,
    environment: &Environment,
) -> Vec<PathBuf> {
    let mut pending = Vec::from(usual_files(home, environment));
    pending.extend(environment.path("GIT_CONFIG_GLOBAL").map(PathBuf::from));
    let mut named = Vec::new();
    for _ in 0..MAX_INCLUDES {
        let Some(path) = pending.pop() else { break };
        // What lies in the workspace may be a stranger's, and chooses nothing.
        let is_foreign = || host.canonical(&path).starts_with(&host.workspace);
        let Some(file) = parse(host, &path).filter(|_| !is_foreign()) else { continue };
        for (section, key) in
            [("core", "excludesFile"), ("core", "attributesFile"), ("commit", "template")]
        {
            named.extend(paths(&file, home, section, key).filter(|path| path.is_absolute()));
        }
        for include in ["include", "includeIf"].iter().flat_map(|it| paths(&file, home, it, "path"))
        {
            let include = path.with_file_name("").join(include);
            if host.read(&include, MAX_FILE_BYTES).is_ok_and(|text| !may_hold_credential(&text)) {
                named.push(include.clone());
                pending.push(include);
            }
        }
    }
    named.retain(|path| host.kind(&host.canonical(path)) == Kind::File);
    named
}

/// An include is also how people keep a token out of their published dot files.
fn may_hold_credential(text: &[u8]) -> bool {
    String::from_utf8_lossy(text).to_lowercase().lines().any(|line| {
        ["token", "pass", "secret", "oauth", "apikey", "extraheader"]
            .iter()
            .any(|it| line.contains(it))
            || line.contains("http") && line.contains('@')
    })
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

fn paths(
    file: &gix_config::File,
    home: &Path,
    section: &str,
    key: &str,
) -> impl Iterator<Item = PathBuf> {
    values(file, section, key).into_iter().map(|value| match value.strip_prefix("~") {
        Ok(rest) => home.join(rest),
        Err(_) => value,
    })
}

fn values(file: &gix_config::File, section: &str, key: &str) -> Vec<PathBuf> {
    let values = file.sections_by_name(section).into_iter().flatten().flat_map(|s| s.values(key));
    let usable = values.filter(|value| !value.is_empty() && !value.contains(&0));
    usable.map(|value| OsStr::from_bytes(&value).into()).collect()
}
