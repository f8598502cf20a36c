//! The few lines printed at exit: what was refused that matters, and what would allow it.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use crate::policy::{Axis, BUILT_IN, Kind, Policy, Read, Storage, escape};
use crate::session::{Refused, Session};
use crate::view::Op;

const MAX_REFUSALS: usize = 5;
const MAX_NAMED: usize = 3;

/// Endings of dot files that ordinary tools try at every start, though secret or to be changed.
const ROUTINE_NAMES: [&str; 6] = ["history", ".npmrc", ".netrc", ".yarnrc.yml", ".pki", "dconf"];
/// Places that libraries try, and do without.
const ROUTINE_PLACES: [&str; 4] = ["/home", "/var/tmp", "/var/cache", "/var/db"];

/// How likely the user is to want to hear of a refusal, from most to least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Weight {
    Plain,
    /// A change to a dot file outside the workspace, or a look at a store of credentials.
    Notable,
    /// Worth a word only as a possible cause of failure.
    Probe,
}

pub fn lines(session: &Session, failed: bool) -> Vec<String> {
    let policy = session.policy();
    let mut refusals = session.refusals();
    refusals.sort_by_cached_key(|refused| weigh(&policy, refused));
    let mut seen = foldhash::HashSet::default();
    refusals.retain(|refused| seen.insert((refused.path.clone(), changes(refused))));
    let mut explained = refusals.partition_point(|it| weigh(&policy, it) < Weight::Probe);
    if failed && refusals.len() <= MAX_NAMED {
        explained = refusals.len();
    }
    let (explained, probes) = refusals.split_at(explained);

    let mut lines: Vec<_> =
        explained.iter().take(MAX_REFUSALS).map(|it| explain(&policy, it)).collect();
    let paths = |refusals: &[Refused]| some_of(&policy, refusals.iter().map(|it| &it.path));
    if let Some(rest) = explained.get(MAX_REFUSALS..).filter(|rest| !rest.is_empty()) {
        lines.push(format!("also refused: {}", paths(rest)));
    }
    if failed && !probes.is_empty() {
        lines.push(format!("hidden, though perhaps only probed: {}", paths(probes)));
    }
    lines.extend(policy.withheld_notice());
    let mut repositories = session.new_repositories();
    repositories.retain(|path| policy.cursor(path).storage() != Storage::Scratch);
    if !repositories.is_empty() {
        lines.push(format!(
            "new git repositories, whose hooks and config git would obey outside: {}",
            some_of(&policy, repositories.iter()),
        ));
    }
    lines
}

fn changes(refused: &Refused) -> bool {
    use Op::*;
    refused.axis == Axis::Write
        || matches!(refused.op, Write | Create | Mkdir | Symlink | Link | Rename | Unlink | Rmdir)
}

fn weigh(policy: &Policy, refused: &Refused) -> Weight {
    let path = &refused.path;
    let name = path.file_name().unwrap_or_default().as_bytes();
    let only_asked = refused.op == Op::Access && refused.axis == Axis::Write;
    // Python's bytecode, and pnpm's search for somewhere to link from.
    if only_asked || path.iter().any(|it| it == "__pycache__") || name.starts_with(b"_tmp_") {
        return Weight::Probe;
    }
    // A shell checks at its start that the previous directory is still there.
    let is_previous = |previous| Path::new(&previous).starts_with(path);
    if refused.command.ends_with("sh")
        && !changes(refused)
        && std::env::var_os("OLDPWD").is_some_and(is_previous)
    {
        return Weight::Probe;
    }
    if path.starts_with(policy.workspace()) {
        return Weight::Plain;
    }
    let below_home = path.strip_prefix(policy.context().home()).unwrap_or(path);
    if below_home.iter().any(|it| it.as_bytes().starts_with(b".")) {
        let is_routine = ROUTINE_NAMES.iter().any(|routine| name.ends_with(routine.as_bytes()));
        let is_secret = refused.rule.as_ref().and_then(|it| it.group.as_deref()) == Some("secrets");
        let is_notable = !is_routine && (is_secret || changes(refused));
        return if is_notable { Weight::Notable } else { Weight::Probe };
    }
    let is_routine =
        path.starts_with("/run") || ROUTINE_PLACES.iter().any(|it| path == Path::new(it));
    if is_routine && !changes(refused) { Weight::Probe } else { Weight::Plain }
}

fn explain(policy: &Policy, refused: &Refused) -> String {
    let (path, changes) = (&refused.path, changes(refused));
    let pattern = as_argument(policy, path);
    let is_socket = path.symlink_metadata().is_ok_and(|it| it.file_type().is_socket());
    let remedy = match &refused.rule {
        None if is_socket && !changes => format!("allow it with --socket {pattern}"),
        Some(rule) if rule.source == BUILT_IN => {
            let group = rule.group.as_deref().unwrap_or_default();
            let mut flags = format!("--lift {pattern}");
            if changes && !path.starts_with(policy.workspace()) {
                flags += &format!(" --allow-write {pattern}");
            }
            format!("it is in the group `{group}`; allow it with {flags}")
        }
        Some(rule) => format!("the rule is {rule}"),
        None if !changes => format!("allow it with --allow-read {pattern}"),
        None if policy.judge(path, &Kind::File).read == Read::Allow => {
            format!("allow it with --allow-write {pattern}")
        }
        None => format!("allow it with --allow {pattern}"),
    };
    let act = if changes { "change" } else { "read" };
    let who = if refused.command.is_empty() { "the command" } else { &refused.command };
    format!("{who} could not {act} {}: {remedy}", path.display())
}

/// A pattern for exactly `path`, as one word of a shell's command line.
fn as_argument(policy: &Policy, path: &Path) -> String {
    let literal = |path: &Path| escape(path.as_os_str().as_bytes());
    let pattern = match path.strip_prefix(policy.context().home()) {
        Ok(rest) => [b"~/".to_vec(), literal(rest)].concat(),
        Err(_) => literal(path),
    };
    match str::from_utf8(&pattern) {
        Ok(text) if text.chars().all(|c| c.is_alphanumeric() || "~/._-+@".contains(c)) => {
            text.into()
        }
        Ok(text)
            if text.chars().all(|c| c.is_alphanumeric() || c == ' ' || c.is_ascii_graphic()) =>
        {
            format!("'{}'", text.replace('\'', r"'\''"))
        }
        _ => format!("$'{}'", pattern.escape_ascii()),
    }
}

fn some_of<'p>(policy: &Policy, paths: impl ExactSizeIterator<Item = &'p PathBuf>) -> String {
    let more = paths.len().saturating_sub(MAX_NAMED);
    let named: Vec<_> = paths.take(MAX_NAMED).map(|path| as_argument(policy, path)).collect();
    match more {
        0 => named.join(", "),
        _ => format!("{} and {more} more", named.join(", ")),
    }
}
