//! What a user should be told about a resolved policy.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::amendment::SAVED;
use super::compile::Placed;
use super::table::{RuleId, Zone};
use super::{Audience, Axis, Base, Effect, Error, Kind, Object, Origin, Policy, Statement, Write};

/// How many items a one-line notice names.
const MAX_NAMED: usize = 6;

/// What intersecting with the read axis took from the write axis.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Narrowing {
    pub narrowed: bool,
    /// Paths, or patterns where a wildcard or any depth is involved.
    pub dropped_roots: Vec<String>,
    /// The write base is `all`, and the read base is not.
    pub lost_unbounded: bool,
    /// The dropped roots that no deny took, so that a grant would bring them back.
    #[serde(skip)]
    ungranted: Vec<String>,
}

impl Narrowing {
    /// What has been lost that was not lost `before`.
    pub fn since(mut self, before: &Self) -> Self {
        self.dropped_roots.retain(|root| !before.dropped_roots.contains(root));
        self.ungranted.retain(|root| self.dropped_roots.contains(root));
        self.lost_unbounded &= !before.lost_unbounded;
        Self { narrowed: self.lost_unbounded || !self.dropped_roots.is_empty(), ..self }
    }

    pub fn notice(&self) -> Option<String> {
        Some(format!("write is narrowed to what is readable; dropped: {}", self.lost()?))
    }

    /// How to get back what no deny took. `grant` is the flag or command that grants reading.
    pub fn advice(&self, grant: &str) -> Option<String> {
        let place = match self.ungranted.as_slice() {
            [] if !self.lost_unbounded => return None,
            all if all == self.dropped_roots => "there".into(),
            [] => "where no deny holds".into(),
            some => format!("to {}", some_of(some)),
        };
        Some(format!("to write {place}, grant reading with `{grant}`"))
    }

    /// For after a deny, where the cause needs no telling.
    pub fn brief_notice(&self) -> Option<String> {
        Some(format!("write is narrowed too: {}", self.lost()?))
    }

    fn lost(&self) -> Option<String> {
        let unbounded = self.lost_unbounded.then(|| "the base `all`".to_owned());
        let lost: Vec<_> = unbounded.into_iter().chain(self.dropped_roots.clone()).collect();
        self.narrowed.then(|| some_of(&lost))
    }
}

impl Policy {
    fn statement(&self, id: RuleId) -> &Statement {
        self.resolved.table.statement(id)
    }

    pub fn narrowing(&self) -> Narrowing {
        self.narrowing_for(Audience::Owner)
    }

    /// Where a pattern leads, and whether a built-in deny has anything to hide, depend on hidden files.
    pub fn narrowing_for(&self, audience: Audience) -> Narrowing {
        self.narrowing_by(audience, |origin| {
            audience == Audience::Owner || origin != Origin::Builtin
        })
    }

    /// Without what only the built-in groups removed.
    pub fn notable_narrowing(&self) -> Narrowing {
        self.narrowing_by(Audience::Owner, |origin| origin != Origin::Builtin)
    }

    /// Counts only the denies whose origin is `reported`.
    fn narrowing_by(&self, audience: Audience, reported: impl Fn(Origin) -> bool) -> Narrowing {
        let (table, context) = (&self.resolved.table, self.context());
        let taken = |root: &Path, kind| {
            let position = self.cursor(root).position;
            let (reads, rule) = position.standing(table, Axis::Read, kind);
            reads == Write::Deny
                && position.standing(table, Axis::Write, kind).0 != Write::Deny
                && rule.is_none_or(|rule| reported(self.statement(rule).origin))
        };
        let writable = |root: &Path| self.cursor(root).position.is_granted(table, Axis::Write);
        let bases = [context.workspace()].into_iter().chain(self.temp_dirs().iter().map(|d| &**d));
        // Each name comes with whether a deny took it.
        let is_denied = |root: &Path, kind| {
            self.cursor(root).position.standing(table, Axis::Read, kind).1.is_some()
        };
        let mut drops: Vec<_> = bases
            .filter(|root| taken(root, Kind::Directory))
            .map(|root| (root.display().to_string(), is_denied(root, Kind::Directory)))
            .collect();
        for Placed { rule, root, partial, any_depth } in &self.resolved.placed {
            let Statement { axis, effect, origin, rule, .. } = self.statement(*rule);
            let kind = || match audience {
                Audience::Owner => context.host.kind(root),
                Audience::Confined => Kind::Directory,
            };
            let dropped = match (axis, effect) {
                _ if !reported(*origin) || *origin == Origin::Guard => false,
                (Axis::Write, Effect::Allow | Effect::Ask) => !any_depth && taken(root, kind()),
                // Built-in denies name many things that a given machine does not have.
                (Axis::Read, Effect::Deny) if *origin == Origin::Builtin => {
                    !partial && taken(root, kind()) && kind() != Kind::Absent
                }
                (Axis::Read, Effect::Deny) => writable(root),
                _ => false,
            };
            if dropped {
                let exact = !partial && !any_depth && audience == Audience::Owner;
                let name = if exact { root.display().to_string() } else { rule.pattern.clone() };
                drops.push((name, *effect == Effect::Deny || is_denied(root, kind())));
            }
        }
        drops.sort();
        drops.dedup_by(|a, b| a.0 == b.0);
        let ungranted =
            drops.iter().filter(|(_, denied)| !denied).map(|(n, _)| n.clone()).collect();
        let dropped_roots: Vec<_> = drops.into_iter().map(|(name, _)| name).collect();
        let [read, write] = &table.merged.axes;
        let lost_unbounded = write.base == Base::All && read.base != Base::All;
        let narrowed = lost_unbounded || !dropped_roots.is_empty();
        Narrowing { narrowed, dropped_roots, lost_unbounded, ungranted }
    }

    /// The lines to print when a session starts. They may hold control characters.
    pub fn notices(&self) -> Vec<String> {
        let narrowing = self.notable_narrowing();
        let notice = narrowing.notice().map(|notice| match narrowing.advice("--allow-read") {
            Some(advice) => format!("{notice} ({advice})"),
            None => notice,
        });
        self.trust_notice().into_iter().chain(notice).collect()
    }

    /// The line that says what an untrusted file did not get.
    pub fn trust_notice(&self) -> Option<String> {
        let merged = self.merged();
        let file = merged.untrusted_file.as_ref().filter(|_| !merged.left_out.is_empty())?;
        Some(format!(
            "{} is not trusted, so this was left out: {} (read it, then run `axisfs trust`)",
            file.display(),
            some_of(&merged.left_out),
        ))
    }

    /// Looks through git's index for a file that [`Self::withheld_notice`] should name. Takes time
    /// in proportion to the index.
    pub fn seek_withheld(&self) {
        let (git, host) = (&self.context().git, &self.context().host);
        for path in git.tracked_paths(host).take_while(|_| git.first_withheld.get().is_none()) {
            let cursor = self.cursor(&path);
            if cursor.position.standing(&self.resolved.table, Axis::Read, Kind::File).0
                == Write::Deny
            {
                cursor.verdict(&path, &host.object(&path));
            }
        }
    }

    /// What to say, once, if the judge has met a file that is denied but tracked.
    pub fn withheld_notice(&self) -> Option<String> {
        Some(format!(
            "{} is denied but tracked by git. Such a file stays listed so that it does not look \
             deleted; what was committed is still in git's history, and git commands that open or \
             overwrite the file will fail",
            self.context().git.first_withheld.get()?.display(),
        ))
    }

    /// Refuses an allow from a command line that cannot have any effect, since a deny covers it.
    pub fn check_typed_allows(&self) -> Result<(), Error> {
        self.check_allows(|allow| allow.typed_in.is_some() && allow.rule.source != SAVED)
    }

    /// The same for the allows that are `chosen`.
    pub fn check_allows(&self, chosen: impl Fn(&Statement) -> bool) -> Result<(), Error> {
        for placed in &self.resolved.placed {
            let allow = self.statement(placed.rule);
            if !chosen(allow) || allow.effect != Effect::Allow {
                continue;
            }
            let on_write =
                || self.covering(placed, Axis::Write).filter(|_| self.only_writes(placed));
            if let Some(deny) = self.covering(placed, Axis::Read).or_else(on_write) {
                return Err(allow.error(covered_message(allow, self.statement(deny))));
            }
        }
        Ok(())
    }

    /// Whether all that it could add is writing. `--allow` on a frozen path still adds reading.
    fn only_writes(&self, placed: &Placed) -> bool {
        let allow = self.statement(placed.rule);
        let adds_reading = self
            .merged()
            .statements
            .iter()
            .any(|other| other.axis == Axis::Read && other.rule == allow.rule)
            && self.cursor(&placed.root).position.zone != Zone::Workspace;
        allow.axis == Axis::Write && !adds_reading
    }

    fn covering(&self, placed: &Placed, axis: Axis) -> Option<RuleId> {
        let (table, cursor) = (&self.resolved.table, self.cursor(&placed.root));
        let object = self.context().host.object(&placed.root);
        if placed.partial || object.kind() == Kind::Directory {
            return cursor.position.sealed_by(table, axis);
        }
        let vouched = axis == Axis::Read && cursor.verdict(&placed.root, &object).vouched;
        let (level, rule) = cursor.position.standing(table, axis, object.kind());
        rule.filter(|_| level == Write::Deny && !vouched)
    }
}

fn covered_message(allow: &Statement, deny: &Statement) -> String {
    let (path, group) = (&allow.rule.pattern, deny.rule.group.as_deref().unwrap_or_default());
    let way_out = match deny.origin {
        Origin::Builtin if !allow.rule.source.starts_with("flag") => {
            format!("use `axisfs lift {path}`, or start the session with `--lift {path}`")
        }
        Origin::User if deny.typed_in.is_some() && !deny.rule.source.starts_with("flag") => {
            format!("take that back with `axisfs drop {} {}`", deny.axis, deny.rule.pattern)
        }
        Origin::Builtin => {
            format!("use `--lift {path}`, or drop the group with `--no-group {group}`")
        }
        Origin::Guard => "no session may have it, so use it from outside".into(),
        Origin::User | Origin::Narrowing => "remove that deny, or give it an `except`".into(),
    };
    format!("`{path}` stays denied by the {} rule {}; {way_out}", deny.axis, deny.rule)
}

fn some_of(items: &[String]) -> String {
    let named = items[..items.len().min(MAX_NAMED)].join(", ");
    match items.len().saturating_sub(MAX_NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}
