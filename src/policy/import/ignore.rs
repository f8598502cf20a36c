//! Lists in the style of `.gitignore`, where a later `!` line takes back part of an earlier one.
//!
//! A `!` line clears only the entries that it matches, and never one inside an excluded directory.
//! Our `except` clears whole trees, wherever they lie. So an exception is cut down to what its deny
//! matches too, and where the two could match one path at different depths, a second deny holds.

use std::path::Path;

use super::draft::push_new;
use super::place::Dialect;
use super::{Deny, Draft, Outcome, Place, check_count, holder};
use crate::policy::{Axis, Context};

const OTHER_EXTENSIONS: [&str; 7] = ["json5", "jsonc", "markdown", "md", "rst", "yaml", "yml"];

pub(super) struct Line {
    /// As the file has it.
    pub text: String,
    pub place: Place,
    pub negated: bool,
    pub only_directories: bool,
}

/// Any text is a valid list of patterns, so another format would become rules that match nothing.
pub(super) fn check_format(file: &Path, text: &str) -> Outcome {
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let sign = match text.lines().position(is_foreign) {
        _ if OTHER_EXTENSIONS.contains(&extension) => format!("its name ends in .{extension}"),
        _ if name.contains("ignore") || name.contains("exclude") => return Ok(()),
        Some(at) => format!("line {} does not look like a pattern", at + 1),
        None => return Ok(()),
    };
    Err(format!(
        "not a format that can be imported ({sign}); give Claude Code's or sandbox-runtime's JSON \
         with no comments, Codex's TOML, or an ignore file"
    ))
}

/// Whether a line is typical of JSON, YAML, TOML or Markdown.
fn is_foreign(line: &str) -> bool {
    let line = line.split('#').next().unwrap_or_default().trim();
    ["//", "/* ", "- ", "---", "```"].iter().any(|start| line.starts_with(start))
        || [": ", "\":", " = "].iter().any(|inner| line.contains(inner))
        || line.ends_with([':', '{'])
}

pub(super) fn import(context: &Context, file: &Path, text: &str, draft: &mut Draft) -> Outcome {
    let (directory, _) = holder(context, file, ".git/info");
    // Google's tools differ on these two points, so the strictest reading holds.
    let is_aiexclude = file.ends_with(".aiexclude");
    if is_aiexclude && text.trim().is_empty() {
        draft.note("an empty `.aiexclude` blocks its whole directory");
        return draft.deny(Axis::Read, Place::of(context, &directory));
    }
    for start in starts(context, &directory, draft)? {
        let mut lines: Vec<_> = text.lines().filter_map(|line| Line::parse(line, &start)).collect();
        check_count(lines.len())?;
        for Line { text, .. } in lines.extract_if(.., |line| is_aiexclude && line.negated) {
            draft.note(format!("left out `{text}`: not every reader of `.aiexclude` supports `!`"));
        }
        deny_all(&lines, Axis::Read, draft)?;
    }
    Ok(())
}

/// Where the patterns of a file in `directory` may start.
fn starts(context: &Context, directory: &Path, draft: &mut Draft) -> Outcome<Vec<Place>> {
    let (workspace, own) = (context.workspace(), Place::of(context, directory));
    if let Ok(below) = directory.strip_prefix(workspace) {
        if below.iter().any(|name| name == ".git") {
            return Err("it is unclear where its patterns start; copy it to that directory".into());
        }
        if own != Place::WORKSPACE {
            draft.note(format!("its patterns start at `{own}`, and hold only there"));
        }
        return Ok(vec![own]);
    }
    // A file in home is a list for every project, and would also hide parts of toolchains there.
    if workspace.starts_with(directory) && !context.home().starts_with(directory) {
        draft.note(format!("its patterns start both at `{own}` and at the workspace"));
        return Ok(vec![own, Place::WORKSPACE]);
    }
    draft.note(format!("its patterns start at the workspace, and not at `{own}`"));
    Ok(vec![Place::WORKSPACE])
}

impl Line {
    fn parse(line: &str, start: &Place) -> Option<Self> {
        let mut text = line.trim_end_matches(' ');
        if (text.len() - text.trim_end_matches('\\').len()) % 2 == 1 {
            text = line.get(..=text.len()).unwrap_or(text);
        }
        let glob = text.strip_prefix('!').unwrap_or(text);
        let path = glob.trim_end_matches('/');
        (!path.is_empty() && !text.starts_with('#')).then(|| Self {
            text: text.into(),
            place: place(start, path),
            negated: glob != text,
            only_directories: path != glob,
        })
    }
}

/// A name with no slash matches at any depth.
pub(super) fn place(start: &Place, glob: &str) -> Place {
    let depth = if glob.contains('/') { "" } else { "**/" };
    start.join_glob(&format!("{depth}{glob}"), Dialect::Git)
}

pub(super) fn deny_all(lines: &[Line], axis: Axis, draft: &mut Draft) -> Outcome {
    let mut idle: Vec<_> = lines.iter().map(|line| line.negated).collect();
    for (at, line) in lines.iter().enumerate().filter(|(_, line)| !line.negated) {
        let denied = line.place.clone().entries();
        let mut negations = Vec::new();
        for (later, negation) in lines.iter().enumerate().skip(at) {
            let usable = negation.negated && !negation.place.is_rough;
            if usable && let Some(shared) = denied.meet(&negation.place.clone().entries()) {
                idle[later] = false;
                negations.push((negation, shared));
            }
        }
        if line.only_directories {
            draft.note("a pattern that ended in `/` now also covers a file of that name");
        }
        match negations.is_empty() {
            true => draft.deny(axis, line.place.clone().directory())?,
            false => deny_except(line, &negations, axis, draft)?,
        }
    }
    for (line, _) in lines.iter().zip(idle).filter(|(_, idle)| *idle) {
        draft.note(format!("left out `{}`: it reopens nothing that can be excepted", line.text));
    }
    Ok(())
}

/// Each negation comes with the pattern that it shares with `line`.
fn deny_except(
    line: &Line,
    negations: &[(&Line, Place)],
    axis: Axis,
    draft: &mut Draft,
) -> Outcome {
    let mut deny = Deny::from(line.place.clone().entries());
    let mut guards = Vec::new();
    let files = |path| Deny { only_files: true, ..Deny::from(path) };
    for (negation, shared) in negations {
        let leaves_files = negation.only_directories && !line.only_directories;
        match (*shared == deny.path, leaves_files) {
            (true, false) => return Ok(()),
            (true, true) => deny.only_files = true,
            (false, _) => {
                push_new(&mut deny.except, shared.clone());
                guards.extend(leaves_files.then(|| files(shared.clone())));
            }
        }
    }
    if deny.path.floats() > 0 && deny.only_files {
        guards.extend(deny.except.iter().map(|except| files(except.enclosing(&deny.path))));
    } else if deny.path.floats() > 0 {
        let except = negations.iter().filter_map(|(line, _)| open_tree(line, &deny)).collect();
        guards.push(Deny { except, ..deny.path.enclosing(&deny.path).into() });
    }
    if deny.path.floats() > 0 && !deny.except.is_empty() {
        let text = &line.text;
        draft.note(format!(
            "an exception to `{text}` does not hold where one match lies in another"
        ));
    }
    [deny].into_iter().chain(guards).try_for_each(|deny| draft.deny(axis, deny))
}

/// The directory of a `!directory/**`, if `deny` leaves the whole way to it open.
fn open_tree(negation: &Line, deny: &Deny) -> Option<Place> {
    let tree = negation.place.clone().directory();
    let is_open = |step: Place| {
        deny.path.meet(&step).is_none() || deny.except.iter().any(|e| e.meet(&step).is_some())
    };
    let is_whole = tree != negation.place && tree.is_literal() && !negation.only_directories;
    (is_whole && tree.lineage().all(is_open)).then_some(tree)
}
