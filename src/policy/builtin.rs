//! The built-in groups: TOML files, and the `$VARIABLES` that their patterns may use.
//!
//! | Variable | Stands for |
//! |---|---|
//! | `$XDG_CONFIG_HOME` and its kin, and each key of the file's `[places]` | that environment variable, else its default. A deny covers both. An empty default means none |
//! | `$PATH` | each directory on the search path, outside the workspace |
//! | `$PATH_PREFIX` | `/p` for each `/p/bin` among those, unless it is home |
//! | `$COMMAND` | each part of the command's installation |
//! | `$GIT_DIR`, `$GIT_HOOKS`, `$GIT_FILES` | the repository's git directories, its hooks, and the other files that steer git |
//! | `$GIT_TOP` | the top of each of its working trees |
//! | `$GIT_USER_FILES` | each file that the user's git configuration names, less those with credentials |
//! | `$GIT_WORKTREE_FILES` | the `.git` file of each linked worktree |
//! | `$WORKSPACE_DASHED`, `$CWD_DASHED` | that path with `-` for all but ASCII letters and digits |
//! | `$WORKSPACE_SHA1`, `$CWD_SHA256` | that path's digest |
//! | `$AXISFS` | this program |
//! | `$CLAUDE_OTHER_SESSIONS`, `$CODEX_OTHER_SESSIONS` | each file or directory in which that agent keeps another project's conversation |
//! | `$GEMINI_PROJECT` | the name of Gemini CLI's directory for the working directory |

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::context::sha256_hex;
use super::document::{AxisTable, GroupTable};
use super::layer::Group;
use super::matcher::escape;
use super::{Context, Error, Mode, Origin, Statement, transcripts};

/// The `source` of every built-in rule.
pub const SOURCE: &str = "built-in";
pub(super) const SECRETS: &str = "secrets";

/// When a group is attached without being named.
enum When {
    Always,
    Running,
    /// Under `run`, if the command's base name is the group's id.
    RunningIt,
}

const GROUPS: [(&str, When, &str); 9] = [
    (SECRETS, When::Always, include_str!("builtin/secrets.toml")),
    ("host-hooks", When::Always, include_str!("builtin/host-hooks.toml")),
    ("system", When::Running, include_str!("builtin/system.toml")),
    ("toolchains", When::Running, include_str!("builtin/toolchains.toml")),
    ("claude", When::RunningIt, include_str!("builtin/claude.toml")),
    ("codex", When::RunningIt, include_str!("builtin/codex.toml")),
    ("gemini", When::RunningIt, include_str!("builtin/gemini.toml")),
    ("opencode", When::RunningIt, include_str!("builtin/opencode.toml")),
    ("aider", When::RunningIt, include_str!("builtin/aider.toml")),
];

const XDG_PLACES: [(&str, &str); 5] = [
    ("XDG_CONFIG_HOME", "~/.config"),
    ("XDG_CACHE_HOME", "~/.cache"),
    ("XDG_DATA_HOME", "~/.local/share"),
    ("XDG_STATE_HOME", "~/.local/state"),
    ("XDG_RUNTIME_DIR", ""),
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct GroupFile {
    name: Option<String>,
    places: BTreeMap<String, String>,
    read: AxisTable,
    write: AxisTable,
}

pub(super) fn ids<'a>() -> impl Iterator<Item = &'a str> {
    GROUPS.iter().map(|&(id, ..)| id)
}

pub(super) fn exists(id: &str) -> bool {
    ids().any(|known| known == id)
}

pub(super) fn attached(mode: &Mode) -> impl Iterator<Item = &'static str> {
    let applies = move |(id, when, _): &&(&str, When, &str)| match (when, mode) {
        (When::Always, _) | (When::Running, Mode::Run(_)) => true,
        (When::RunningIt, Mode::Run(command)) => Path::new(&command.name).ends_with(id),
        (_, Mode::Mount) => false,
    };
    GROUPS.iter().filter(applies).map(|&(id, ..)| id)
}

/// Parses one group, with a rule for each value of the variables in its patterns.
pub(super) fn load(id: &str, context: &Context) -> Result<Group, Error> {
    let fault = |cause: &str| Error::new(format!("built-in group {id}"), cause);
    let (.., text) =
        GROUPS.iter().find(|(known, ..)| *known == id).ok_or_else(|| fault("unknown"))?;
    let GroupFile { name, places, read, write } =
        toml::from_str(text).map_err(|error| fault(error.message()))?;
    let table = GroupTable { name, read, write };
    let mut group = Group::new(id, table, SOURCE.into(), &|_| SOURCE.into())?;
    for mut template in std::mem::take(&mut group.statements) {
        template.origin = Origin::Builtin;
        let variables = Variables { context, places: &places, with_defaults: template.restricts() };
        let expand = |text: &[u8]| variables.expand(text).ok_or_else(|| fault("unknown variable"));
        template.except = template
            .except
            .iter()
            .map(|text| expand(text))
            .collect::<Result<Vec<_>, _>>()?
            .concat();
        if !template.pattern.contains(&b'$') {
            group.statements.push(template);
            continue;
        }
        for pattern in expand(&template.pattern)? {
            let mut statement = Statement { pattern, ..template.clone() };
            statement.rule.pattern = String::from_utf8_lossy(&statement.pattern).into();
            group.statements.push(statement);
        }
    }
    Ok(group)
}

struct Variables<'c> {
    context: &'c Context,
    places: &'c BTreeMap<String, String>,
    /// A place that was moved also stands for where it is by default.
    with_defaults: bool,
}

impl Variables<'_> {
    /// `None` if a variable is unknown.
    fn expand(&self, text: &[u8]) -> Option<Vec<Vec<u8>>> {
        let Some(at) = text.iter().position(|&byte| byte == b'$') else {
            return Some(vec![text.to_vec()]);
        };
        let (head, rest) = (&text[..at], &text[at + 1..]);
        let in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
        let (name, tail) = rest.split_at(rest.iter().take_while(in_name).count());
        let (values, tails) = (self.values(str::from_utf8(name).ok()?)?, self.expand(tail)?);
        let joined = |value: &Vec<u8>| -> Vec<_> {
            tails.iter().map(|tail| [head, value, tail].concat()).collect()
        };
        Some(values.iter().flat_map(joined).collect())
    }

    fn values(&self, name: &str) -> Option<Vec<Vec<u8>>> {
        let context = self.context;
        let literal = |path: &Path| escape(path.as_os_str().as_bytes());
        let literals = |paths: &[PathBuf]| paths.iter().map(|path| literal(path)).collect();
        let digest = |path: &Path| vec![sha256_hex(path.as_os_str().as_bytes()).into_bytes()];
        let home = |variable, default| {
            context.environment.path(variable).map_or(context.home().join(default), PathBuf::from)
        };
        let search_path = || {
            let wanted = |dir: &PathBuf| dir.is_absolute() && !dir.starts_with(context.workspace());
            context.environment.search_path().filter(wanted)
        };
        Some(match name {
            "PATH" => search_path().map(|dir| literal(&dir)).collect(),
            "PATH_PREFIX" => search_path()
                .filter(|dir| dir.ends_with("bin"))
                .filter_map(|dir| dir.parent().filter(|it| *it != context.home()).map(literal))
                .filter(|prefix| prefix != b"/")
                .collect(),
            "COMMAND" => literals(&context.installation),
            "AXISFS" => literals(std::env::current_exe().ok().as_slice()),
            "CLAUDE_OTHER_SESSIONS" => {
                let home = home("CLAUDE_CONFIG_DIR", ".claude");
                let own = [context.workspace(), context.cwd()]
                    .map(|path| home.join("projects").join(OsStr::from_bytes(&dashed(path))));
                literals(&transcripts::claude_others(&home, &own))
            }
            "CODEX_OTHER_SESSIONS" => literals(&transcripts::codex_others(
                &home("CODEX_HOME", ".codex"),
                context.workspace(),
            )),
            "GEMINI_PROJECT" => {
                vec![transcripts::gemini_own(&context.home().join(".gemini"), context.cwd()).into()]
            }
            "GIT_DIR" => literals(&context.git.directories),
            "GIT_WORKTREE_FILES" => literals(&context.git.worktree_files),
            "GIT_USER_FILES" => literals(&context.git_user_files),
            "GIT_TOP" => context.git.tops().map(literal).collect(),
            "GIT_HOOKS" => literals(&context.git.hooks),
            "GIT_FILES" => literals(&context.git.files),
            "WORKSPACE_DASHED" => vec![dashed(context.workspace())],
            "CWD_DASHED" => vec![dashed(context.cwd())],
            "WORKSPACE_SHA1" => {
                let mut hasher = gix_hash::hasher(gix_hash::Kind::Sha1);
                hasher.update(context.workspace().as_os_str().as_bytes());
                vec![hasher.try_finalize().ok()?.to_string().into_bytes()]
            }
            "CWD_SHA256" => digest(context.cwd()),
            _ => {
                let xdg = || XDG_PLACES.iter().find(|(known, _)| *known == name).map(|(_, at)| *at);
                let default = self.places.get(name).map(String::as_str).or_else(xdg)?;
                let mut values = Vec::from_iter(context.environment.path(name).map(literal));
                if !default.is_empty() && (values.is_empty() || self.with_defaults) {
                    values.extend(self.expand(default.as_bytes())?);
                }
                values
            }
        })
    }
}

/// One dash for each UTF-16 unit, as the JavaScript that names such directories makes.
fn dashed(path: &Path) -> Vec<u8> {
    let kept = |unit: u16| u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric);
    path.to_string_lossy().encode_utf16().map(|unit| kept(unit).unwrap_or(b'-')).collect()
}
