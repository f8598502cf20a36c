//! What the workspace's repository says, read without running git: which files steer git on the
//! host, and which paths are tracked. The repository may be a stranger's, so whatever cannot be read
//! is passed over, and nothing read here grants more than a directory that points back.

mod config;
mod format;
mod index;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use foldhash::HashMap;
use gix_hash::ObjectId;
use parking_lot::Mutex;
use rustix::fs::FileType;

use self::config::Config;
use self::format::Tracked;
use self::index::Index;
use super::host::{Host, below};
use super::{Environment, Kind, Object};

const MAX_CHECKOUTS: usize = 512;
const MAX_POINTER_BYTES: u64 = 8192;
const MAX_SECRET_BYTES: u64 = 1 << 20;

/// The hooks that run in a working tree, for a `core.hooksPath` too wide to deny whole.
const HOOK_NAMES: &str = "applypatch-msg pre-applypatch post-applypatch pre-commit \
    pre-merge-commit prepare-commit-msg commit-msg post-commit pre-rebase post-checkout post-merge \
    pre-push reference-transaction pre-auto-gc post-rewrite sendemail-validate post-index-change";

#[derive(Default)]
pub(super) struct Git {
    /// The git directories of the repository, of its linked worktrees and of its submodules.
    pub directories: Vec<PathBuf>,
    /// Directories named by `core.hooksPath`, and hooks that are links to elsewhere.
    pub hooks: Vec<PathBuf>,
    /// `.git` files, the worktrees' pointers back, and included configuration.
    pub files: Vec<PathBuf>,
    /// The workspace's git directory, if it lies outside and points back.
    pub granted: Option<PathBuf>,
    /// The `.git` files of the linked worktrees, where they point back.
    pub worktree_files: Vec<PathBuf>,
    /// The first path found to be both denied and tracked.
    pub first_withheld: OnceLock<PathBuf>,
    /// Each working tree with its index. A submodule follows its parent.
    checkouts: Vec<(PathBuf, Index)>,
    /// What the session last wrote to each tracked secret.
    written: Mutex<HashMap<PathBuf, ObjectId>>,
}

impl Git {
    pub fn discover(host: &Host, home: &Path, environment: &Environment) -> Self {
        let mut git = Self::default();
        let has_git = |top: &&Path| host.kind(&top.join(".git")) != Kind::Absent;
        let Some(top) = host.workspace.ancestors().find(has_git) else { return git };
        let global = Config::global(host, home, environment);
        let mut pending = vec![top.to_path_buf()];
        for _ in 0..MAX_CHECKOUTS {
            let Some(top) = pending.pop() else { break };
            if git.add_checkout(host, home, &top, global.clone()).is_some() {
                pending.extend(config::submodules(host, &top));
            }
        }
        for paths in [&mut git.directories, &mut git.hooks, &mut git.files] {
            paths.sort();
            paths.dedup();
        }
        git
    }

    fn add_checkout(
        &mut self,
        host: &Host,
        home: &Path,
        top: &Path,
        mut config: Config,
    ) -> Option<()> {
        let dot_git = top.join(".git");
        let mut directory = host.canonical(&dot_git);
        if host.kind(&directory) != Kind::Directory {
            directory = pointer(host, &dot_git, b"gitdir: ")?;
            self.files.push(dot_git.clone());
        } else if directory != dot_git {
            self.directories.push(dot_git.clone());
        }
        let common = pointer(host, &directory.join("commondir"), b"").unwrap_or(directory.clone());
        config.read(host, home, &common.join("config"));
        config.read(host, home, &directory.join("config.worktree"));

        let points_back = if common == directory {
            config
                .worktree
                .as_ref()
                .is_some_and(|back| host.canonical(&directory.join(back)) == top)
        } else {
            directory.parent() == Some(&common.join("worktrees"))
                && pointer(host, &directory.join("gitdir"), b"") == Some(dot_git)
        };
        let is_repository = || host.kind(&common.join("objects")) != Kind::Absent;
        if top == host.workspace && points_back && !common.starts_with(top) && is_repository() {
            self.granted = Some(common.clone());
        }

        self.add_links_in(host, &common.join("hooks"));
        for hooks in &config.hooks_paths {
            self.add_hooks_path(host, top, top.join(hooks));
        }
        for (name, _) in host.list(&common.join("worktrees")) {
            let worktree = common.join("worktrees").join(name);
            let file = pointer(host, &worktree.join("gitdir"), b"");
            let points_back =
                |file: &PathBuf| pointer(host, file, b"gitdir: ").as_ref() == Some(&worktree);
            self.worktree_files.extend(file.clone().filter(points_back));
            self.files.extend(file);
            self.files.push(worktree.join("gitdir"));
            self.directories.push(worktree);
        }
        self.files.append(&mut config.included);
        self.checkouts.push((top.into(), Index::open(host, &directory, config.hash)));
        self.directories.extend([directory, common]);
        Some(())
    }

    fn add_hooks_path(&mut self, host: &Host, top: &Path, hooks: PathBuf) {
        if top.starts_with(host.canonical(&hooks)) {
            self.hooks.extend(HOOK_NAMES.split(' ').map(|name| hooks.join(name)));
            return;
        }
        self.add_links_in(host, &hooks);
        // husky's stubs in `.husky/_` run the scripts of the same name one level up.
        let husky = hooks.parent().filter(|_| hooks.ends_with(".husky/_"));
        self.hooks.push(husky.unwrap_or(&hooks).into());
    }

    fn add_links_in(&mut self, host: &Host, hooks: &Path) {
        let links = host.list(hooks).into_iter();
        let links = links.filter(|(_, kind)| matches!(kind, FileType::Symlink | FileType::Unknown));
        self.hooks.extend(links.map(|(name, _)| hooks.join(name)));
    }

    /// The indexes that may hold `path`, innermost first, each with the path as it would spell it.
    fn indexes<'g>(&'g self, path: &'g Path) -> impl Iterator<Item = (&'g Index, &'g [u8])> {
        self.checkouts.iter().rev().filter_map(|(top, index)| Some((index, below(path, top)?)))
    }

    fn tracked(&self, host: &Host, path: &Path) -> Option<Tracked> {
        self.indexes(path).find_map(|(index, name)| index.get(host, name))
    }

    pub fn tracks(&self, host: &Host, path: &Path) -> bool {
        self.tracked(host, path).is_some()
    }

    /// Whether a directory is a submodule or holds anything tracked.
    pub fn tracks_below(&self, host: &Host, path: &Path) -> bool {
        self.indexes(path).any(|(index, name)| index.has_directory(host, name))
    }

    pub fn tracked_paths<'g>(&'g self, host: &'g Host) -> impl Iterator<Item = PathBuf> {
        self.checkouts.iter().flat_map(|(top, index)| {
            index.names(host).map(|name| top.join(OsStr::from_bytes(name)))
        })
    }

    /// Whether `path` is tracked and `object` holds nothing that the session could not learn anyway.
    pub fn knows(&self, host: &Host, path: &Path, object: &dyn Object) -> bool {
        let Some(tracked) = self.tracked(host, path) else { return false };
        match object.kind() {
            Kind::Absent => true,
            Kind::Directory => false,
            Kind::Symlink => tracked.is_symlink,
            Kind::File => blob_id(object, tracked).is_some_and(|id| {
                id == tracked.id || id.is_empty_blob() || self.written.lock().get(path) == Some(&id)
            }),
        }
    }

    pub fn vouch(&self, host: &Host, path: &Path, object: &dyn Object) {
        if let Some(id) = self.tracked(host, path).and_then(|tracked| blob_id(object, tracked)) {
            self.written.lock().insert(path.into(), id);
        }
    }
}

fn blob_id(object: &dyn Object, like: Tracked) -> Option<ObjectId> {
    let content = object.content(MAX_SECRET_BYTES)?;
    gix_object::compute_hash(like.id.kind(), gix_object::Kind::Blob, &content).ok()
}

/// The canonical path in a one-line file, which is relative to that file's directory.
fn pointer(host: &Host, file: &Path, label: &[u8]) -> Option<PathBuf> {
    let content = host.read(file, MAX_POINTER_BYTES).ok()?;
    let path = content.strip_prefix(label)?.trim_ascii_end();
    let usable = !path.is_empty() && !path.contains(&0);
    usable.then_some(host.canonical(&file.parent()?.join(OsStr::from_bytes(path))))
}
