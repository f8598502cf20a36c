//! What a session learns about its surroundings once, at its start.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use rustix::process::geteuid;
use sha2::{Digest, Sha256};

use super::folding::{Findings, Folding, folds_below, folds_case};
use super::git::{self, Git};
use super::host::{Host, Route};
use super::{Command, Error, Kind, Policy, command};

/// The working directory and variables of the invocation.
#[derive(Clone, Debug)]
pub struct Environment {
    pub cwd: PathBuf,
    pub variables: BTreeMap<OsString, OsString>,
}

impl Environment {
    pub fn current() -> Result<Self, Error> {
        let cwd = std::env::current_dir().map_err(|e| Error::new("the current directory", e))?;
        Ok(Self { cwd, variables: std::env::vars_os().collect() })
    }

    /// A variable that holds an absolute path. Anything else counts as unset, as XDG asks.
    pub fn path(&self, name: &str) -> Option<&Path> {
        self.variables.get(std::ffi::OsStr::new(name)).map(Path::new).filter(|p| p.is_absolute())
    }

    /// The entries of `PATH`, as spelled.
    pub fn search_path(&self) -> impl Iterator<Item = PathBuf> {
        let value = self.variables.get(std::ffi::OsStr::new("PATH"));
        std::env::split_paths(
            value.map_or("/usr/local/bin:/usr/bin:/bin".as_ref(), |v| v.as_os_str()),
        )
    }
}

/// What the policy is for.
#[derive(Clone, Debug)]
pub enum Mode {
    /// A view of the workspace.
    Mount,
    /// A view of the whole machine, as a command's world.
    Run(Command),
}

impl Mode {
    pub fn is_run(&self) -> bool {
        matches!(self, Self::Run(_))
    }
}

/// axisfs's own directories. They may not exist yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dirs {
    pub config: PathBuf,
    pub state: PathBuf,
    pub runtime: PathBuf,
}

impl Dirs {
    pub fn of(environment: &Environment) -> Result<Self, Error> {
        let home = spelled_home(environment)?;
        Ok(Self::new(&home.canonicalize().unwrap_or(home), |name| environment.path(name)))
    }

    fn new<'e>(home: &Path, variable: impl Fn(&str) -> Option<&'e Path>) -> Self {
        let under = |name| variable(name).map(|directory| directory.join("axisfs"));
        Self {
            config: under("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config/axisfs")),
            state: under("XDG_STATE_HOME").unwrap_or_else(|| home.join(".local/state/axisfs")),
            runtime: under("XDG_RUNTIME_DIR")
                .unwrap_or_else(|| format!("/tmp/axisfs-{}", geteuid().as_raw()).into()),
        }
    }
}

/// Shared by every policy that one session resolves.
pub struct Context {
    pub(super) host: Host,
    pub(super) environment: Environment,
    pub(super) git: Arc<Git>,
    pub(super) folding: Arc<Findings>,
    /// Canonical, and outside the workspace.
    pub(super) temp_dirs: Vec<PathBuf>,
    /// The workspace, home, temp and `$PWD` as the caller spells them, perhaps through links.
    pub(super) spelled: Vec<PathBuf>,
    /// What the command needs in order to start.
    pub(super) installation: Vec<PathBuf>,
    /// What the user's git configuration names.
    pub(super) git_user_files: Vec<PathBuf>,
    /// Where each grant led when first resolved. A link planted since then must not redirect it.
    pub(super) granted_routes: Mutex<HashMap<OsString, Route>>,
    /// The names that each deny or ask has had by way of links.
    pub(super) restricted_names: Mutex<HashMap<OsString, Vec<PathBuf>>>,
    /// The policy of a confined program that wrote some of the rules. Links that it hides are not
    /// followed, or a rule would show where they lead.
    pub(super) author: Option<Arc<Policy>>,
    home: PathBuf,
    dirs: Dirs,
    mode: Mode,
}

impl Context {
    /// With no `workspace`, takes the enclosing repository, else the working directory.
    pub fn capture(
        workspace: Option<&Path>,
        mode: Mode,
        environment: Environment,
    ) -> Result<Self, Error> {
        let spelled_home = spelled_home(&environment)?;
        let home = spelled_home.canonicalize().unwrap_or_else(|_| spelled_home.clone());
        let spelled_workspace = match workspace {
            Some(named) => environment.cwd.join(named),
            None => default_workspace(&environment.cwd, &home)?,
        };
        let host = spelled_workspace.canonicalize().and_then(Host::open).map_err(|error| {
            Error::new(format!("workspace {}", spelled_workspace.display()), error)
        })?;
        let home = host.canonical(&home);

        let temps =
            [Some(Path::new("/tmp")), environment.path("TMPDIR"), Some("/dev/shm".as_ref())];
        let mut spelled = vec![spelled_workspace, spelled_home];
        spelled.extend(temps.iter().flatten().map(PathBuf::from));
        let shells_cwd =
            environment.path("PWD").filter(|pwd| host.canonical(pwd) == environment.cwd);
        spelled.extend(shells_cwd.map(PathBuf::from));
        let (installation, git_user_files) = match &mode {
            Mode::Run(command) => (
                command::installation(command, &host, &environment),
                git::user_files(&host, &home, &environment),
            ),
            Mode::Mount => Default::default(),
        };
        Ok(Self {
            git: Git::discover(&host, &home, &environment).into(),
            folding: Findings::new(Folding {
                workspace: folds_case(&host, &host.workspace)
                    || folds_below(&host, &host.workspace),
                home: folds_case(&host, &home),
            }),
            temp_dirs: temp_dirs(temps.into_iter().flatten(), &host, &home),
            dirs: Dirs::new(&home, |name| environment.path(name)),
            granted_routes: Mutex::default(),
            restricted_names: Mutex::default(),
            author: None,
            spelled,
            installation,
            git_user_files,
            host,
            environment,
            home,
            mode,
        })
    }

    /// A copy, so that where a child's patterns lead is never remembered for its parent.
    pub fn for_child(&self, author: Option<Arc<Policy>>) -> std::io::Result<Self> {
        Ok(Self {
            host: self.host.try_clone()?,
            environment: self.environment.clone(),
            git: self.git.clone(),
            folding: self.folding.clone(),
            temp_dirs: self.temp_dirs.clone(),
            spelled: self.spelled.clone(),
            installation: self.installation.clone(),
            git_user_files: self.git_user_files.clone(),
            granted_routes: self.granted_routes.lock().clone().into(),
            restricted_names: self.restricted_names.lock().clone().into(),
            author: author.or_else(|| self.author.clone()),
            home: self.home.clone(),
            dirs: self.dirs.clone(),
            mode: self.mode.clone(),
        })
    }

    /// Overrides what was probed.
    pub fn with_folding(self, folding: Folding) -> Self {
        Self { folding: Findings::new(folding), ..self }
    }

    /// Names the canonical place of the session's own mount, which the policy then never enters.
    pub fn with_mountpoint(mut self, mountpoint: PathBuf) -> Self {
        self.host.mountpoint = Some(mountpoint);
        self
    }

    pub fn workspace(&self) -> &Path {
        &self.host.workspace
    }

    pub fn home(&self) -> &Path {
        &self.home
    }

    pub fn cwd(&self) -> &Path {
        &self.environment.cwd
    }

    pub fn mode(&self) -> &Mode {
        &self.mode
    }

    pub fn dirs(&self) -> &Dirs {
        &self.dirs
    }

    /// The directories of an invocation with no XDG variable, and of one with a login's.
    pub(super) fn default_dirs(&self) -> [Dirs; 2] {
        let login = PathBuf::from(format!("/run/user/{}", geteuid().as_raw()));
        [None, Some(&*login)].map(|runtime| {
            Dirs::new(&self.home, |name| runtime.filter(|_| name == "XDG_RUNTIME_DIR"))
        })
    }

    /// Where relative patterns on the command line start.
    pub fn typed_in(&self) -> &Path {
        self.start_for(self.cwd())
    }

    /// The same for a command typed in `cwd`.
    pub fn start_for<'a>(&'a self, cwd: &'a Path) -> &'a Path {
        if cwd.starts_with(self.workspace()) { cwd } else { self.workspace() }
    }

    /// Makes `path` start with the workspace's own path, if it is relative or leads there by links
    /// that the user spelled at the start. No other link is looked at.
    pub fn respell(&self, path: &Path) -> PathBuf {
        let workspace = self.workspace();
        let rest = path.strip_prefix(workspace).ok().or_else(|| {
            self.spelled.iter().find_map(|spelling| {
                let (rest, real) =
                    (path.strip_prefix(spelling).ok()?, self.host.canonical(spelling));
                rest.strip_prefix(workspace.strip_prefix(real).ok()?).ok()
            })
        });
        workspace.join(rest.unwrap_or(path))
    }

    /// A name for `path` that leads past the session's own mount, should that cover the workspace.
    pub fn uncovered(&self, path: &Path) -> PathBuf {
        self.host.uncovered(path)
    }

    /// The file name under which things are stored for this workspace.
    pub fn workspace_key(&self) -> String {
        sha256_hex(self.workspace().as_os_str().as_bytes())[..32].into()
    }

    /// Where this workspace's scratch writes land.
    pub fn scratch_layer(&self) -> PathBuf {
        self.dirs.state.join("scratch").join(self.workspace_key())
    }
}

fn spelled_home(environment: &Environment) -> Result<PathBuf, Error> {
    (environment.path("HOME").map(Path::to_path_buf))
        .or_else(|| std::env::home_dir().filter(|home| home.is_absolute()))
        .ok_or_else(|| Error::new("HOME", "set it to an absolute path"))
}

pub(super) fn sha256_hex(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A repository counts only if it is the caller's or belongs with the working directory: anyone can
/// make `/tmp/.git`. One that spans home, as for dot files, is too much to grant unasked.
fn default_workspace(cwd: &Path, home: &Path) -> Result<PathBuf, Error> {
    if home.starts_with(cwd) {
        let cause = "this would be the workspace, and it holds your whole home directory; \
                     start in a project, or name it with --workspace";
        return Err(Error::at(cwd, cause));
    }
    let owners = [Some(geteuid().as_raw()), cwd.metadata().ok().map(|cwd| cwd.uid())];
    let is_top_level = |directory: &&Path| {
        directory.join(".git").metadata().is_ok_and(|git| {
            owners.contains(&Some(git.uid()))
                && (git.is_file() || directory.join(".git/HEAD").exists())
        })
    };
    let mut candidates = cwd.ancestors().take_while(|directory| !home.starts_with(directory));
    Ok(candidates.find(is_top_level).unwrap_or(cwd).into())
}

/// A temp directory inside the workspace is just part of it, and home is never one.
fn temp_dirs<'t>(
    spelled: impl Iterator<Item = &'t Path>,
    host: &Host,
    home: &Path,
) -> Vec<PathBuf> {
    let root = Path::new("/");
    let mut dirs = Vec::new();
    for dir in spelled.map(|dir| host.canonical(dir)) {
        let in_workspace = host.workspace != root && dir.starts_with(&host.workspace);
        let usable = dir != root && dir != home && host.kind(&dir) == Kind::Directory;
        if usable && !in_workspace && !dirs.contains(&dir) {
            dirs.push(dir);
        }
    }
    dirs
}
