//! A throwaway home and workspace, and commands that know no other.

use std::env;
use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use rustix::fs::FsWord;

use super::mount::detach_under;
use super::{Cmd, Dir, Mount};

pub const AXISFS: &str = env!("CARGO_BIN_EXE_axisfs");

/// Where `scripts/test` makes sure that the tools are.
const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin";

/// A directory tree that is unmounted and deleted on drop.
pub struct Fixture {
    /// Holds the others. Whatever else is put here is outside both home and the workspace.
    pub root: Dir,
    /// `root/home`, with the XDG directories at their usual places.
    pub home: Dir,
    /// `home/project`: empty, and the directory in which commands start.
    pub workspace: Dir,
    /// `root/run`, the `XDG_RUNTIME_DIR`.
    pub runtime: Dir,
}

impl Fixture {
    /// Lies under `$AXISFS_TEST_DIR` or `/var/tmp`. `/tmp` would not do: the default axes grant
    /// it, and it is often a tmpfs, which hides faults by never reusing an inode number.
    pub fn new() -> Self {
        let base = env::var_os("AXISFS_TEST_DIR").unwrap_or("/var/tmp".into());
        assert!(
            rustix::fs::statfs(&base).unwrap().f_type != libc::TMPFS_MAGIC as FsWord,
            "{base:?} is a tmpfs: set AXISFS_TEST_DIR to a directory on a disk"
        );
        let root = tempfile::Builder::new().prefix("axisfs-").tempdir_in(base).unwrap().keep();
        let root = Dir::at(root.canonicalize().unwrap());
        let (home, runtime) = (root.mkdir("home"), root.mkdir("run"));
        root.chmod("", 0o755).chmod("run", 0o700);
        Self { workspace: home.mkdir("project"), root, home, runtime }
    }

    /// Any program, in a clean environment with `axisfs` and the Rust toolchain on its `PATH`.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Cmd {
        let [axisfs, cargo] = [AXISFS, env!("CARGO")].map(|tool| Path::new(tool).parent().unwrap());
        let mut command = Command::new(program);
        command.env_clear();
        Cmd::new(command)
            .dir(&self.workspace)
            .env("PATH", format!("{}:{}:{SYSTEM_PATH}", axisfs.display(), cargo.display()))
            .env("HOME", &*self.home)
            .env("XDG_CONFIG_HOME", self.home.join(".config"))
            .env("XDG_STATE_HOME", self.home.join(".local/state"))
            .env("XDG_RUNTIME_DIR", &*self.runtime)
            .env("LANG", "C.UTF-8")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_AUTHOR_NAME", "Test")
            .env("GIT_AUTHOR_EMAIL", "test@example.invalid")
            .env("GIT_COMMITTER_NAME", "Test")
            .env("GIT_COMMITTER_EMAIL", "test@example.invalid")
    }

    pub fn axisfs(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Cmd {
        self.command(AXISFS).args(args)
    }

    /// A bash script that stops at its first failure. Further arguments become `$1`, `$2`...
    pub fn sh(&self, script: impl AsRef<OsStr>) -> Cmd {
        self.command("bash").args(["--norc", "-euo", "pipefail", "-c"]).arg(script).arg("bash")
    }

    /// Writes the user's own configuration.
    pub fn config(&self, toml: &str) {
        self.home.write(".config/axisfs/config.toml", toml);
    }

    /// Writes the workspace's `axisfs.toml` and trusts it.
    #[track_caller]
    pub fn policy(&self, toml: &str) {
        self.workspace.write("axisfs.toml", toml);
        self.axisfs(["trust"]).ok();
    }

    /// Commits all that `dir` holds, making it a repository on branch `main` if it is none.
    #[track_caller]
    pub fn commit_all(&self, dir: impl AsRef<Path>) {
        self.sh("[ -e .git ] || git init -qb main; git add -A; git commit -qm all --allow-empty")
            .dir(dir)
            .ok();
    }

    /// Mounts the workspace on a new directory, with the given options of `axisfs mount`.
    #[track_caller]
    pub fn mount<const N: usize>(&self, options: [&str; N]) -> Mount<'_> {
        self.mount_at(&self.workspace, self.mountpoint(), &options)
    }

    #[track_caller]
    pub fn mount_at(
        &self,
        workspace: impl AsRef<Path>,
        mountpoint: impl AsRef<Path>,
        options: &[&str],
    ) -> Mount<'_> {
        Mount::start(self, workspace.as_ref(), mountpoint.as_ref(), options)
    }

    /// A new empty directory outside home.
    pub fn mountpoint(&self) -> Dir {
        Dir::at(tempfile::Builder::new().prefix("view-").tempdir_in(&self.root).unwrap().keep())
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        detach_under(&self.root);
        if std::fs::remove_dir_all(&self.root).is_err() {
            // Some test took away its own permissions.
            let _ = Command::new("chmod").args(["-Rf", "u+rwx"]).arg(&*self.root).status();
            let _ = std::fs::remove_dir_all(&self.root);
        }
    }
}
