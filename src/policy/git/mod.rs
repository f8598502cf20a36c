//! What the workspace's repository says, read without running git: which files steer git on the
//! host, and which paths are tracked. The repository may be a stranger's, so whatever cannot be read
//! is passed over, and nothing read here grants more than a directory that points back.

mod config;
mod format;
mod index;
mod moves;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use foldhash::HashMap;
use gix_hash::ObjectId;
use parking_lot::Mutex;
use rustix::fs::FileType;

use self::config::Config;
pub(super) use self::config::user_files;
use self::format::Tracked;
use self::index::Index;
use self::moves::Moves;
use super::host::{Host, below};
use super::{Environment, Kind, Object};

const MAX_CHECKOUTS: usize = 512;
/// Of one tracked secret. A file about to be renamed over it is vouched for while the old one stands.
const MAX_VERSIONS: usize = 64;
const MAX_POINTER_BYTES: u64 = 8192;
/// A tracked secret that is any larger stays denied.
pub const MAX_SECRET_BYTES: u64 = 1 << 20;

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
    /// Each working tree with its index. One that lies inside another comes after it.
    checkouts: Vec<(PathBuf, Index)>,
    moves: Mutex<Moves>,
    /// By origin, each tracked secret that the session has written, and what it wrote, latest first.
    written: Mutex<HashMap<PathBuf, (Tracked, Vec<ObjectId>)>>,
}

impl Git {
    pub fn discover(host: &Host, home: &Path, environment: &Environment) -> Self {
        let mut git = Self::default();
        let has_git = |top: &&Path| host.kind(&top.join(".git")) != Kind::Absent;
        let Some(top) = host.workspace.ancestors().find(has_git) else { return git };
        let global = Config::global(host, home, environment);
        let (mut pending, mut commons) = (vec![top.to_path_buf()], BTreeSet::new());
        for _ in 0..MAX_CHECKOUTS {
            let Some(top) = pending.pop() else { break };
            if git.tops().any(|known| known == top) {
                continue;
            }
            if let Some(common) = git.add_checkout(host, home, &top, global.clone()) {
                pending.extend(config::submodules(host, &top));
                if commons.insert(common.clone()) {
                    pending.extend(git.add_worktrees(host, &common));
                }
            }
        }
        git.checkouts.sort_by(|(left, _), (right, _)| left.cmp(right));
        for paths in [&mut git.directories, &mut git.hooks, &mut git.files] {
            paths.sort();
            paths.dedup();
        }
        git
    }

    pub fn tops(&self) -> impl Iterator<Item = &Path> {
        self.checkouts.iter().map(|(top, _)| top.as_path())
    }

    /// Returns its common directory.
    fn add_checkout(
        &mut self,
        host: &Host,
        home: &Path,
        top: &Path,
        mut config: Config,
    ) -> Option<PathBuf> {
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
        self.files.append(&mut config.included);
        self.checkouts.push((top.into(), Index::open(host, &directory, config.hash)));
        self.directories.extend([directory, common.clone()]);
        Some(common)
    }

    /// Returns the linked working trees that lie in the workspace.
    fn add_worktrees(&mut self, host: &Host, common: &Path) -> Vec<PathBuf> {
        let mut tops = Vec::new();
        for (name, _) in host.list(&common.join("worktrees")) {
            let worktree = common.join("worktrees").join(name);
            let file = pointer(host, &worktree.join("gitdir"), b"");
            let points_back =
                |file: &&PathBuf| pointer(host, file, b"gitdir: ").as_ref() == Some(&worktree);
            if let Some(file) = file.as_ref().filter(points_back) {
                self.worktree_files.push(file.clone());
                let top = file.parent().filter(|top| top.starts_with(&host.workspace));
                tops.extend(top.map(PathBuf::from));
            }
            self.files.extend(file);
            self.files.push(worktree.join("gitdir"));
            self.directories.push(worktree);
        }
        tops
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

    fn origin<'p>(&self, path: &'p Path) -> Cow<'p, Path> {
        self.moves.lock().origin(path)
    }

    pub fn moved(&self, host: &Host, from: &Path, to: &Path) {
        let origin = self.tracks_below(host, from).then(|| self.origin(from).into_owned());
        self.moves.lock().record(from, to, origin);
    }

    fn tracked(&self, host: &Host, path: &Path) -> Option<Tracked> {
        let indexed = |path| self.indexes(path).find_map(|(index, name)| index.get(host, name));
        let origin = self.origin(path);
        indexed(&origin)
            .or_else(|| indexed(path))
            .or_else(|| Some(self.written.lock().get(&*origin)?.0))
    }

    /// Also what `git worktree add` is about to check out. A session can forge such a tree, so
    /// this alone must never show a file that holds something else.
    fn tracked_or_expected(&self, host: &Host, path: &Path) -> Option<Tracked> {
        let in_new_worktree = |top: &Path| {
            let name = below(path, top)?;
            let tracked = self.checkouts.iter().find_map(|(_, index)| index.get(host, name))?;
            let is_new = || self.tops().all(|known| known != top);
            (is_new() && host.kind(&top.join(".git")) == Kind::File).then_some(tracked)
        };
        let tops = path.ancestors().skip(1).take_while(|top| top.starts_with(&host.workspace));
        self.tracked(host, path).or_else(|| tops.filter_map(in_new_worktree).next())
    }

    pub fn tracks(&self, host: &Host, path: &Path) -> bool {
        self.tracked(host, path).is_some()
    }

    /// Whether a directory is a submodule or holds anything tracked.
    pub fn tracks_below(&self, host: &Host, path: &Path) -> bool {
        let holds = |path| self.indexes(path).any(|(index, name)| index.has_directory(host, name));
        let origin = self.origin(path);
        holds(path) || holds(&origin)
    }

    pub fn tracked_paths<'g>(&'g self, host: &'g Host) -> impl Iterator<Item = PathBuf> {
        self.checkouts.iter().flat_map(|(top, index)| {
            index.names(host).map(|name| top.join(OsStr::from_bytes(name)))
        })
    }

    /// Whether `path` is tracked and `object` holds nothing that the session could not learn anyway.
    pub fn knows(&self, host: &Host, path: &Path, object: &dyn Object) -> bool {
        let Some(tracked) = self.tracked_or_expected(host, path) else { return false };
        let origin = self.origin(path);
        let wrote =
            |id| self.written.lock().get(&*origin).is_some_and(|(_, ids)| ids.contains(&id));
        match object.kind() {
            Kind::Absent => true,
            Kind::Directory => false,
            Kind::Symlink => tracked.is_symlink,
            Kind::File => blob_id(object, tracked)
                .is_some_and(|id| id == tracked.id || id.is_empty_blob() || wrote(id)),
        }
    }

    pub fn vouch(&self, host: &Host, path: &Path, object: &dyn Object) {
        if let Some(tracked) = self.tracked_or_expected(host, path)
            && let Some(id) = blob_id(object, tracked)
        {
            let origin = self.origin(path).into_owned();
            let mut written = self.written.lock();
            let (_, ids) = written.entry(origin).or_insert((tracked, Vec::new()));
            ids.insert(0, id);
            ids.truncate(MAX_VERSIONS);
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
