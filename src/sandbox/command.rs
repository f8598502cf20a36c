//! The last steps before the command: its directory, its environment, and `exec`.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString};
use std::io::IsTerminal;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::unistd::Pid;

use super::front::InheritedSignals;
use super::terminal::Terminal;
use super::{Options, confine, databases, exit_status, tell};
use crate::policy::{Kind, Policy, Read, Text};

const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

pub struct Launch<'o> {
    options: &'o Options,
    signals: InheritedSignals,
    directory: PathBuf,
    takes_terminal: bool,
    /// `None` if the search path has no such command.
    program: Option<CString>,
    arguments: Vec<CString>,
    environment: Vec<CString>,
}

/// What the policy decides about the command's start.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Setting {
    variables: Vec<(String, String)>,
    directory: Text,
    /// That is the caller's own directory.
    stays: bool,
}

impl Setting {
    pub fn of(policy: &Policy, cwd: &Path) -> Self {
        let stays = policy.judge(cwd, &Kind::Directory).read >= Read::Traverse;
        Self {
            variables: databases::variables(policy).map(|(name, to)| (name.into(), to)).collect(),
            directory: if stays { cwd } else { policy.workspace() }.into(),
            stays,
        }
    }
}

impl<'o> Launch<'o> {
    pub fn new(
        Setting { variables, directory, stays }: Setting,
        options: &'o Options,
        signals: InheritedSignals,
        in_foreground: bool,
    ) -> Result<Self> {
        let mut environment: BTreeMap<_, _> = std::env::vars_os().collect();
        environment.extend(variables.into_iter().map(|(name, to)| (name.into(), to.into())));
        add_git_setting(&mut environment, "branch.autoSetupMerge", "false");

        let directory = directory.path();
        if !stays {
            environment.insert("PWD".into(), directory.into());
        }
        let name = Path::new(&options.command[0]);
        let program = match stays && name.as_os_str().as_bytes().contains(&b'/') {
            true => Some(name),
            false => options.executable.as_deref(),
        };

        let c_string = |text: &OsStr| CString::new(text.as_bytes());
        let assignment =
            |(name, value): (OsString, OsString)| c_string(&[name, value].join("=".as_ref()));
        Ok(Self {
            options,
            signals,
            directory: directory.into(),
            takes_terminal: in_foreground && is_interactive_shell(&options.command),
            program: program.map(|program| c_string(program.as_os_str())).transpose()?,
            arguments: options
                .command
                .iter()
                .map(|word| c_string(word))
                .collect::<Result<_, _>>()?,
            environment: environment.into_iter().map(assignment).collect::<Result<_, _>>()?,
        })
    }

    /// Becomes the command, or returns the status to exit with.
    pub fn exec(&self) -> u8 {
        if let Err(error) = self.prepare() {
            return exit_status(Err(error));
        }
        let Err(errno) = match &self.program {
            Some(program) => nix::unistd::execvpe(program, &self.arguments, &self.environment),
            None => Err(Errno::ENOENT),
        };
        let cause = if self.program.is_some() { errno.desc() } else { "command not found" };
        tell(format_args!("cannot run {:?}: {cause}", self.options.command[0]));
        if errno == Errno::ENOENT { NOT_FOUND } else { NOT_EXECUTABLE }
    }

    fn prepare(&self) -> Result<()> {
        confine::restrict_self(self.options)?;
        std::env::set_current_dir(&self.directory)
            .with_context(|| format!("cannot enter {:?}", self.directory))?;
        if self.takes_terminal {
            nix::unistd::setpgid(Pid::this(), Pid::this())?;
            Terminal::open().give_to(Pid::this());
        }
        self.signals.restore()
    }
}

/// Such a shell is about to make a process group for itself. It is given one first, because some
/// fail when they cannot name the group that they started in, which lies outside the sandbox.
fn is_interactive_shell(command: &[OsString]) -> bool {
    let is_shell =
        ["sh", "ash", "dash", "ksh", "zsh"].iter().any(|it| Path::new(&command[0]).ends_with(it));
    is_shell
        && command[1..].iter().all(|word| word.as_bytes().starts_with(b"-"))
        && std::io::stdin().is_terminal()
}

/// Without this one, `git switch` to a remote branch fails, since it wants to write `.git/config`.
fn add_git_setting(environment: &mut BTreeMap<OsString, OsString>, key: &str, value: &str) {
    let count = environment.entry("GIT_CONFIG_COUNT".into()).or_default();
    let known =
        if count.is_empty() { Some(0) } else { count.to_string_lossy().parse::<u16>().ok() };
    // git will complain of a bad count itself.
    let Some(index) = known.map(u32::from) else { return };
    *count = (index + 1).to_string().into();
    environment.insert(format!("GIT_CONFIG_KEY_{index}").into(), key.into());
    environment.insert(format!("GIT_CONFIG_VALUE_{index}").into(), value.into());
}
