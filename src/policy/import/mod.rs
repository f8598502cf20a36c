//! Other tools' rules, restated as a policy that allows no more than they do.

mod claude;
mod codex;
mod draft;
mod ignore;
mod place;
mod sandbox_runtime;

use std::path::{Path, PathBuf};

pub use draft::{AxisDraft, Deny, Draft};
pub use place::Place;

use super::document::Source;
use super::layer::{read_file, read_pipe};
use super::{Context, Error};

/// Rules are compared in pairs, so their number is bounded well below a policy's.
const MAX_RULES: usize = 5_000;

const IN_WORKSPACE: [&str; 14] = [
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".codex/config.toml",
    ".srt-settings.json",
    ".agentignore",
    ".aiderignore",
    ".aiexclude",
    ".aiignore",
    ".claudeignore",
    ".clineignore",
    ".codeiumignore",
    ".cursorignore",
    ".geminiignore",
    ".rooignore",
];
const IN_HOME: [&str; 3] = [".claude/settings.json", ".codex/config.toml", ".srt-settings.json"];

/// The files at other tools' usual places that hold rules to import.
pub fn importable(context: &Context) -> Vec<PathBuf> {
    let ours = IN_WORKSPACE.iter().map(|name| context.workspace().join(name));
    let users = IN_HOME.iter().map(|name| context.home().join(name));
    let users = users.filter(|_| context.home() != context.workspace());
    ours.chain(users).filter(|file| import(context, file).is_ok()).collect()
}

/// Reads a file in any of the four formats, which its name and content tell apart.
pub fn import(context: &Context, file: &Path) -> Result<Draft, Error> {
    let file = context.cwd().join(file);
    let fault = |cause: String| Error::at(&file, cause);
    let (bytes, location) = match read_pipe(&file)? {
        Some(bytes) => (bytes, context.workspace().join(file.file_name().unwrap_or_default())),
        None => {
            (read_file(context, &file)?.ok_or_else(|| fault("no such file".into()))?, file.clone())
        }
    };
    let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| fault("not text; save the file as UTF-8".into()))?;
    let text = text.trim_start_matches('\u{feff}');
    let named = |extension| file.extension().is_some_and(|actual| actual == extension);

    let mut draft = Draft::default();
    if named("json") || text.trim_start().strip_prefix('{').is_some_and(opens_a_key) {
        from_json(context, &location, text, &mut draft)
    } else if named("toml") || codex::is_config(text) {
        let config = Source::new(file.display().to_string(), text.as_bytes()).parse()?;
        draft.format = "Codex's configuration";
        codex::import(context, config, &mut draft)
    } else {
        draft.format = "an ignore file";
        ignore::check_format(&file, text).map_err(fault)?;
        ignore::import(context, &location, text, &mut draft)
    }
    .map_err(fault)?;
    if draft.is_empty() {
        return Err(fault("it holds no rule about files that a policy could state".into()));
    }
    draft.warn_about_bases();
    draft.warn_about_variables();
    draft.warn_about_git();
    Ok(draft)
}

fn opens_a_key(text: &str) -> bool {
    text.trim_start().starts_with(['"', '}'])
}

fn from_json(context: &Context, file: &Path, text: &str, draft: &mut Draft) -> Outcome {
    let sandbox: sandbox_runtime::Settings =
        serde_json::from_str(text).map_err(|error| error.to_string())?;
    let settings = serde_json::from_str(text).map_err(|error| error.to_string())?;
    draft.format = "Claude Code's settings";
    if sandbox.has_filesystem() {
        draft.format = "sandbox-runtime's settings";
        sandbox_runtime::import(context, &sandbox, draft)?;
    }
    claude::import(context, file, settings, draft)
}

/// The real directory that holds `file`, or if that is a `nest` such as `.claude`, the one that
/// holds the nest. A nest may be a link, and its rules are still about the place where the link is.
fn holder(context: &Context, file: &Path, nest: &str) -> (PathBuf, bool) {
    let spelled = file.parent().unwrap_or(file);
    let real = context.host.canonical(spelled);
    let nested = [spelled, &real].into_iter().find(|directory| directory.ends_with(nest));
    match nested.and_then(|directory| directory.ancestors().nth(Path::new(nest).iter().count())) {
        Some(above) => (context.host.canonical(above), true),
        None => (real, false),
    }
}

/// The error says what is wrong with the file.
type Outcome<T = ()> = Result<T, String>;

fn check_count(rules: usize) -> Outcome {
    if rules <= MAX_RULES { Ok(()) } else { Err("it has more than 5,000 rules".into()) }
}
