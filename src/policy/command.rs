//! The command that `run` starts, and the files that make up its installation.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, FileType, access};

use super::host::Host;
use super::{Environment, Kind};

/// A script, its interpreter, that one's interpreter, and a virtualenv's Python.
const MAX_PROGRAMS: usize = 6;

#[derive(Clone, Debug)]
pub struct Command {
    /// As typed.
    pub name: OsString,
    /// Absolute, with links unresolved. `None` if there is no such program.
    pub executable: Option<PathBuf>,
}

impl Command {
    /// Looks `name` up as a shell does. A file that may not be executed is found last.
    pub fn find(name: &OsStr, environment: &Environment) -> Self {
        let executable = if name.as_bytes().contains(&b'/') {
            Some(environment.cwd.join(name)).filter(|path| path.exists())
        } else {
            let files = || {
                let candidates = environment.search_path();
                candidates.map(|dir| environment.cwd.join(dir).join(name)).filter(|p| p.is_file())
            };
            files().find(|path| access(path, Access::EXEC_OK).is_ok()).or_else(|| files().next())
        };
        Self { name: name.into(), executable }
    }
}

/// The program under each of its names, its package, and the same for its interpreter.
///
/// A stranger's script or link chooses what comes next, so only executable files are followed.
pub(super) fn installation(command: &Command, host: &Host, env: &Environment) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    let mut pending: Vec<PathBuf> = command.executable.iter().cloned().collect();
    for _ in 0..MAX_PROGRAMS {
        let Some(program) = pending.pop() else { break };
        let route = host.router().route(&program);
        let executable = host.stat(&route.target).is_some_and(|stat| {
            FileType::from_raw_mode(stat.st_mode).is_file() && stat.st_mode & 0o111 != 0
        });
        if !executable {
            continue;
        }
        for name in route.spellings.iter().chain([&route.target]) {
            let is_virtualenv =
                |prefix: &&Path| host.kind(&prefix.join("pyvenv.cfg")) == Kind::File;
            if let Some(virtualenv) = prefix(name).filter(is_virtualenv)
                && !paths.iter().any(|known| known == virtualenv)
            {
                paths.push(virtualenv.into());
                pending.push(virtualenv.join("bin/python"));
            }
            paths.push(name.clone());
        }
        paths.extend(package(&route.target));
        pending.extend(interpreter(&route.target, host, env));
    }
    paths.sort();
    paths.dedup();
    paths
}

/// `/p` for `/p/bin/program`.
fn prefix(program: &Path) -> Option<&Path> {
    program.parent().filter(|directory| directory.ends_with("bin"))?.parent()
}

/// An npm package's dependencies may lie beside it, so the outermost `node_modules` is taken.
/// Of a prefix only the code is taken: `~/.local/share` is not part of `~/.local/bin/tool`.
fn package(program: &Path) -> Vec<PathBuf> {
    if let Some(modules) = program.ancestors().filter(|dir| dir.ends_with("node_modules")).last() {
        return vec![modules.into()];
    }
    let code = |prefix: &Path| ["lib", "lib64", "libexec"].map(|name| prefix.join(name));
    prefix(program).into_iter().flat_map(code).collect()
}

fn interpreter(script: &Path, host: &Host, environment: &Environment) -> Vec<PathBuf> {
    let mut head = [0; 256];
    let length = host.open_file(script).and_then(|mut file| file.read(&mut head)).unwrap_or(0);
    let Some(line) = head[..length].strip_prefix(b"#!") else { return Vec::new() };
    let line = line.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let Some(first) = words.next().map(|word| environment.cwd.join(OsStr::from_bytes(word))) else {
        return Vec::new();
    };
    let by_env = words
        .find(|word| !word.starts_with(b"-") && !word.contains(&b'='))
        .filter(|_| first.ends_with("env"))
        .and_then(|name| Command::find(OsStr::from_bytes(name), environment).executable);
    [first].into_iter().chain(by_env).collect()
}
