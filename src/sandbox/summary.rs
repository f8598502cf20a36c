//! The few lines printed at exit: what was refused that matters, and what would allow it.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::policy::{Axis, BUILT_IN, Kind, Policy, Read, Storage, escape};
use crate::session::{Refused, Session};
use crate::view::Op;

const MAX_REFUSALS: usize = 5;
const MAX_NAMED: usize = 3;

/// Secrets that ordinary tools look for at every start.
const ROUTINE_SECRETS: [&str; 5] = ["history", ".npmrc", ".netrc", ".yarnrc.yml", ".pki"];
/// Places that libraries try, and do without.
const ROUTINE_PLACES: [&str; 3] = ["/var/tmp", "/var/cache", "/var/db"];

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
    let home = policy.context().home();
    let is_dotted =
        path.strip_prefix(home).unwrap_or(path).iter().any(|it| it.as_bytes().starts_with(b"."));
    let is_secret =
        refused.rule.as_ref().is_some_and(|rule| rule.group.as_deref() == Some("secrets"));
    if refused.op == Op::Access && refused.axis == Axis::Write
        || path.iter().any(|it| it == "__pycache__")
        // pnpm, looking for somewhere to link from.
        || name.starts_with(b"_tmp_")
    {
        Weight::Probe
    } else if path.starts_with(policy.workspace()) {
        Weight::Plain
    } else if ROUTINE_SECRETS.iter().any(|routine| name.ends_with(routine.as_bytes())) && is_dotted
    {
        Weight::Probe
    } else if is_dotted {
        if changes(refused) || is_secret { Weight::Notable } else { Weight::Probe }
    } else if !changes(refused) && ROUTINE_PLACES.iter().any(|place| path == Path::new(place)) {
        Weight::Probe
    } else {
        Weight::Plain
    }
}

fn explain(policy: &Policy, refused: &Refused) -> String {
    let (path, changes) = (&refused.path, changes(refused));
    let pattern = as_argument(policy, path);
    let remedy = match &refused.rule {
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
