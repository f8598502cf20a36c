//! Which of an agent's stored conversations belong to other projects, where a name does not say.
//!
//! These look at the agent's own directory as it is at the start, and only for that agent's group.
//! What cannot be shown to be this workspace's counts as another's.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// How far into a transcript its working directory is looked for.
const HEADER_BYTES: u64 = 2048;

/// What Claude Code keeps by session id, among it copies of edited files, less the entries of the
/// sessions that have a transcript in one of `own_projects`.
pub(super) fn claude_others(home: &Path, own_projects: &[PathBuf]) -> Vec<PathBuf> {
    let own: Vec<_> = own_projects.iter().flat_map(|project| entries(project)).collect();
    let mut kept = ["file-history", "debug"].map(|name| entries(&home.join(name))).concat();
    kept.retain(|entry| {
        !entry.is_symlink() && own.iter().all(|it| it.file_stem() != entry.file_stem())
    });
    kept
}

/// Codex files transcripts by date, and starts each with its working directory. Its databases
/// quote all of them, and a session has its own.
pub(super) fn codex_others(home: &Path, workspace: &Path) -> Vec<PathBuf> {
    let quoted = serde_json::Value::from(workspace.to_string_lossy()).to_string();
    let opening = format!("\"cwd\":{}", &quoted[..quoted.len() - 1]);
    let is_own = |transcript: &Path| {
        let mut header = Vec::new();
        let _ = File::open(transcript).map(|file| file.take(HEADER_BYTES).read_to_end(&mut header));
        let header = String::from_utf8_lossy(&header);
        header.split_once(&opening).is_some_and(|(_, rest)| rest.starts_with(['"', '/']))
    };
    let mut others = entries(home);
    others.retain(|entry| entry.extension().is_some_and(|it| it.as_bytes().starts_with(b"sqlite")));
    for name in ["sessions", "archived_sessions"] {
        collect_others(&home.join(name), true, &is_own, &mut others);
    }
    others
}

/// Says whether anything in `directory` must stay visible. One in which nothing must is named whole,
/// unless it is the `latest`, where new transcripts will go.
fn collect_others(
    directory: &Path,
    latest: bool,
    is_own: &dyn Fn(&Path) -> bool,
    others: &mut Vec<PathBuf>,
) -> bool {
    let (entries, mut needed) = (entries(directory), latest);
    let last = entries.iter().rfind(|entry| entry.is_dir());
    for entry in &entries {
        let (known, Ok(metadata)) = (others.len(), entry.symlink_metadata()) else { continue };
        let stays = match metadata.is_dir() {
            true => collect_others(entry, latest && Some(entry) == last, is_own, others),
            false => !metadata.is_file() || is_own(entry),
        };
        if !stays {
            others.truncate(known);
            others.push(entry.clone());
        }
        needed |= stays;
    }
    needed
}

/// The name that Gemini CLI has given, or will give, to its directory for `project`: the project's
/// own name, numbered if another project has taken that.
pub(super) fn gemini_own(home: &Path, project: &Path) -> String {
    let name = project.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let words: Vec<_> =
        name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let slug = if words.is_empty() { "project".into() } else { words.join("-") };
    let is_taken = |name: &str| {
        let owner = fs::read(home.join("tmp").join(name).join(".project_root"));
        owner.is_ok_and(|owner| owner.trim_ascii() != project.as_os_str().as_bytes())
    };
    let (mut candidate, mut number) = (slug.clone(), 0);
    while is_taken(&candidate) {
        number += 1;
        candidate = format!("{slug}-{number}");
    }
    candidate
}

fn entries(directory: &Path) -> Vec<PathBuf> {
    let listed = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut paths: Vec<_> = listed.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
