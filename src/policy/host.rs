//! Every look that the policy takes at real files.
//!
//! A mount may cover the workspace, and the daemon must never walk into it. So symlinks are followed
//! by hand, and whatever lies under the workspace is reached through a descriptor opened at start.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use foldhash::HashMap;
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use super::{Kind, Object, Policy};

/// The kernel's own limit on symlinks in one path.
const MAX_LINKS: usize = 40;
const MAX_LISTED: usize = 4096;

pub(super) struct Host {
    pub workspace: PathBuf,
    root: OwnedFd,
    /// Where the session's own mount is, or will be. Nothing under it is looked at.
    pub mountpoint: Option<PathBuf>,
}

/// Where a path leads, and how it gets there.
#[derive(Clone, Debug, Default)]
pub(super) struct Route {
    /// Free of symlinks as far as it exists.
    pub target: PathBuf,
    pub links: Vec<PathBuf>,
    /// The path as it reads at each link: the link, and what is left to walk.
    pub spellings: Vec<PathBuf>,
    /// Directories that it enters and leaves again by `..`.
    pub detours: Vec<PathBuf>,
}

#[derive(Clone)]
enum Found {
    Link(PathBuf),
    Other,
    Nothing,
}

/// Follows paths, asking the kernel once about each directory that they share.
pub(super) struct Router<'h> {
    host: &'h Host,
    seen: HashMap<OsString, Found>,
    /// Takes what this hides for absent.
    pub within: Option<&'h Policy>,
}

impl Host {
    /// `workspace` is canonical.
    pub fn open(workspace: PathBuf) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let root = fs::open(&workspace, flags, Mode::empty())?;
        Ok(Self { workspace, root, mountpoint: None })
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        let (workspace, mountpoint) = (self.workspace.clone(), self.mountpoint.clone());
        Ok(Self { workspace, root: self.root.try_clone()?, mountpoint })
    }

    fn locate<'a>(&'a self, path: &'a Path) -> Result<(BorrowedFd<'a>, &'a Path), Errno> {
        let inside = below(path, &self.workspace);
        let covered = self.mountpoint.as_ref().is_some_and(|mountpoint| {
            let covers_workspace = self.workspace.starts_with(mountpoint);
            path.starts_with(mountpoint) && !(covers_workspace && inside.is_some())
        });
        match inside {
            _ if covered => Err(Errno::XDEV),
            Some(b"") => Ok((self.root.as_fd(), Path::new("."))),
            Some(rest) => Ok((self.root.as_fd(), Path::new(OsStr::from_bytes(rest)))),
            None => Ok((fs::CWD, path)),
        }
    }

    pub fn uncovered(&self, path: &Path) -> PathBuf {
        match path.strip_prefix(&self.workspace) {
            Ok(rest) => Path::new(&format!("/proc/self/fd/{}", self.root.as_raw_fd())).join(rest),
            Err(_) => path.into(),
        }
    }

    pub fn router(&self) -> Router<'_> {
        Router { host: self, seen: HashMap::default(), within: None }
    }

    pub fn canonical(&self, path: &Path) -> PathBuf {
        self.router().route(path).target
    }

    fn find(&self, path: &Path) -> Found {
        match self.locate(path).and_then(|(dir, path)| fs::readlinkat(dir, path, Vec::new())) {
            Ok(target) => Found::Link(OsString::from_vec(target.into_bytes()).into()),
            Err(Errno::INVAL | Errno::XDEV) => Found::Other,
            Err(_) => Found::Nothing,
        }
    }

    pub fn is_link(&self, path: &Path) -> bool {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return false };
        matches!(self.find(&self.canonical(parent).join(name)), Found::Link(_))
    }

    /// Of a path whose directory is canonical. A final symlink is not followed.
    pub fn stat(&self, path: &Path) -> Option<Stat> {
        let (dir, path) = self.locate(path).ok()?;
        fs::statat(dir, path, AtFlags::SYMLINK_NOFOLLOW).ok()
    }

    /// What is at a path whose directory is canonical.
    pub fn object<'a>(&'a self, path: &'a Path) -> HostObject<'a> {
        let kind = match self.stat(path).map(|stat| FileType::from_raw_mode(stat.st_mode)) {
            Some(FileType::Directory) => Kind::Directory,
            Some(FileType::Symlink) => Kind::Symlink,
            Some(_) => Kind::File,
            None => Kind::Absent,
        };
        HostObject { host: self, path, kind }
    }

    pub fn kind(&self, path: &Path) -> Kind {
        self.object(path).kind
    }

    /// Opens a regular file. Anything else is refused unopened: a FIFO would block, a device act.
    pub fn open_file(&self, path: &Path) -> io::Result<File> {
        let path = self.canonical(path);
        let (dir, path) = self.locate(&path)?;
        let require_regular = |stat: Stat| match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => Ok(()),
            FileType::Symlink => Err(io::Error::from(Errno::LOOP)),
            _ => Err(io::Error::other("not a regular file")),
        };
        require_regular(fs::statat(dir, path, AtFlags::SYMLINK_NOFOLLOW)?)?;
        let flags = OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let file = fs::openat(dir, path, flags, Mode::empty())?;
        require_regular(fs::fstat(&file)?)?;
        Ok(file.into())
    }

    pub fn read(&self, path: &Path, limit: u64) -> io::Result<Vec<u8>> {
        read_all(&self.open_file(path)?, limit)
    }

    /// Opens a canonical directory for listing.
    pub fn open_directory(&self, path: &Path) -> Option<OwnedFd> {
        let (dir, path) = self.locate(path).ok()?;
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        fs::openat(dir, path, flags, Mode::empty()).ok()
    }

    /// The first few thousand entries of a directory; none if it cannot be listed.
    pub fn list(&self, path: &Path) -> Vec<(OsString, FileType)> {
        let dir = self.open_directory(&self.canonical(path)).and_then(|fd| fs::Dir::new(fd).ok());
        let entries = dir.into_iter().flatten().map_while(Result::ok).take(MAX_LISTED);
        entries
            .map(|entry| {
                (OsStr::from_bytes(entry.file_name().to_bytes()).into(), entry.file_type())
            })
            .filter(|(name, _)| name != "." && name != "..")
            .collect()
    }
}

pub(super) fn read_all(file: &File, limit: u64) -> io::Result<Vec<u8>> {
    let size = file.metadata()?.len();
    let mut bytes = Vec::new();
    if size <= limit {
        bytes.reserve_exact(size as usize + 1);
        file.take(limit + 1).read_to_end(&mut bytes)?;
    }
    match size.max(bytes.len() as u64) <= limit {
        true => Ok(bytes),
        false => Err(io::Error::other(format!("larger than the limit of {} KiB", limit >> 10))),
    }
}

/// What follows `root` in `path`, both being canonical. Several times as fast as `strip_prefix`.
pub(super) fn below<'p>(path: &'p Path, root: &Path) -> Option<&'p [u8]> {
    let root = root.as_os_str().as_bytes();
    match path.as_os_str().as_bytes().strip_prefix(root)? {
        rest if rest.is_empty() || root == b"/" => Some(rest),
        rest => rest.strip_prefix(b"/"),
    }
}

impl Router<'_> {
    /// Keeps the memory of a long stream of paths bounded.
    const MAX_SEEN: usize = 1 << 14;

    /// Follows an absolute path through its nearest existing ancestor.
    pub fn route(&mut self, path: &Path) -> Route {
        let mut route = Route { target: "/".into(), ..Route::default() };
        let mut remaining = path.to_path_buf();
        while let Some(next) = self.walk_to_link(&mut route, &remaining) {
            remaining = next;
        }
        route
    }

    /// Walks `path` from `route.target`. At a symlink, returns what to walk instead.
    fn walk_to_link(&mut self, route: &mut Route, path: &Path) -> Option<PathBuf> {
        let mut components = path.components();
        let mut exists = true;
        while let Some(component) = components.next() {
            if component == Component::ParentDir {
                route.detours.push(route.target.clone());
                exists = true;
            }
            push_lexically(&mut route.target, component);
            if !exists || !matches!(component, Component::Normal(_)) {
                continue;
            }
            match self.find(&route.target) {
                Found::Link(target) if route.links.len() < MAX_LINKS => {
                    let mut spelling = route.target.clone();
                    components.clone().for_each(|rest| push_lexically(&mut spelling, rest));
                    route.spellings.push(spelling);
                    route.links.push(route.target.clone());
                    route.target.pop();
                    return Some(target.join(components.as_path()));
                }
                Found::Other => {}
                Found::Link(_) | Found::Nothing => exists = false,
            }
        }
        None
    }

    fn find(&mut self, path: &Path) -> Found {
        if let Some(found) = self.seen.get(path.as_os_str()) {
            return found.clone();
        }
        if self.seen.len() == Self::MAX_SEEN {
            self.seen.clear();
        }
        let hides =
            |policy: &Policy| policy.judge(path, &self.host.object(path)).read == super::Read::Deny;
        let found =
            if self.within.is_some_and(hides) { Found::Nothing } else { self.host.find(path) };
        self.seen.insert(path.into(), found.clone());
        found
    }
}

fn push_lexically(path: &mut PathBuf, component: Component) {
    match component {
        Component::ParentDir => drop(path.pop()),
        Component::CurDir => {}
        _ => path.push(component),
    }
}

pub(super) struct HostObject<'h> {
    host: &'h Host,
    path: &'h Path,
    kind: Kind,
}

impl Object for HostObject<'_> {
    fn kind(&self) -> Kind {
        self.kind
    }

    fn content(&self, limit: u64) -> Option<Vec<u8>> {
        self.host.read(self.path, limit).ok()
    }
}
