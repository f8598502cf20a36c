//! The judge: verdicts on one path, on the tree below it, and on moving it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::host::below;
use super::position::Position;
use super::resolved::Veto;
use super::table::{Ahead, Hit, Reach, RuleId, Table, Zone};
use super::{Axis, Effect, Kind, Move, Object, Only, Policy, Read, Rule, Storage, Verdict, Write};

/// The judge's state after walking a path, from which each entry below costs one step.
#[derive(Clone)]
pub struct Cursor<'p> {
    policy: &'p Policy,
    pub(super) position: Position,
    /// The same path in the policy that this one must stay within.
    outer: Option<Box<Cursor<'p>>>,
}

impl<'p> Cursor<'p> {
    pub(super) fn new(policy: &'p Policy, path: &Path) -> Self {
        let resolved = &*policy.resolved;
        let (mut position, rest) = match below(path, policy.workspace()) {
            Some(rest) => (resolved.at_workspace.clone(), rest),
            None => (resolved.at_root.clone(), path.as_os_str().as_bytes()),
        };
        position.walk(&resolved.table, rest);
        let outer = policy.parent.as_ref().map(|parent| Box::new(parent.cursor(path)));
        Self { policy, position, outer }
    }

    pub fn child(&self, name: &OsStr) -> Self {
        let mut position = self.position.clone();
        position.step(self.table(), name.as_bytes());
        let outer = self.outer.as_ref().map(|outer| Box::new(outer.child(name)));
        Self { policy: self.policy, position, outer }
    }

    fn table(&self) -> &'p Table {
        &self.policy.resolved.table
    }

    fn rule(&self, id: Option<RuleId>) -> Option<&'p Rule> {
        id.map(|id| &self.table().statement(id).rule)
    }

    /// `path` is the one that this cursor has walked.
    pub fn verdict(&self, path: &Path, object: &dyn Object) -> Verdict<'p> {
        let own = self.own_verdict(path, object);
        let Some(outer) = &self.outer else { return own };
        let outer = outer.verdict(path, object);
        let reads = if outer.read < own.read { outer } else { own };
        let writes = if outer.write < own.write { outer } else { own };
        Verdict {
            read: reads.read,
            read_rule: reads.read_rule,
            write: writes.write,
            write_rule: writes.write_rule,
            linked_rule: own.linked_rule.or(outer.linked_rule),
            vouched: (own.vouched || outer.vouched) && reads.read >= Read::Ask,
        }
    }

    /// A quick yes for most paths. After a no, the verdict may still allow reading.
    pub fn is_plainly_readable(&self, kind: Kind) -> bool {
        self.position.standing(self.table(), Axis::Read, kind).0 == Write::Allow
            && self.policy.veto.as_ref().is_none_or(|veto| veto.axis != Axis::Read)
            && self.outer.as_ref().is_none_or(|outer| outer.is_plainly_readable(kind))
    }

    fn own_verdict(&self, path: &Path, object: &dyn Object) -> Verdict<'p> {
        let (table, position, kind) = (self.table(), &self.position, object.kind());
        let (mut reads, mut read_rule) = position.standing(table, Axis::Read, kind);
        let vouched = read_rule.is_some() && reads == Write::Deny && self.is_known(path, object);
        if vouched {
            (reads, read_rule) = position.standing_if_not_denied(table, Axis::Read);
        }
        let (write, write_rule) = match position.standing(table, Axis::Write, kind) {
            (writes, _) if reads < writes => (reads, read_rule),
            (Write::Deny, None) if reads == Write::Deny => (Write::Deny, read_rule),
            own => own,
        };
        let is_linked = |hit: &Hit| table.statement(hit.rule).only == Some(Only::Linked);
        let linked = position.limits(table).find(is_linked).filter(|_| kind != Kind::Directory);
        let mut verdict = Verdict {
            read: match reads {
                Write::Allow => Read::Allow,
                Write::Ask => Read::Ask,
                Write::Deny => self.glimpse(path, kind),
            },
            write,
            read_rule: self.rule(read_rule),
            write_rule: self.rule(write_rule),
            linked_rule: self.rule(linked.map(|hit| hit.rule)),
            vouched: vouched && reads != Write::Deny,
        };
        if let Some(Veto { axis, rule }) = &self.policy.veto {
            (verdict.write, verdict.write_rule) = (Write::Deny, Some(rule));
            if *axis == Axis::Read {
                let essential =
                    kind == Kind::Directory && position.ahead.contains(Ahead::ESSENTIAL);
                verdict.read = if essential { Read::Traverse } else { Read::Deny };
                (verdict.read_rule, verdict.vouched) = (Some(rule), false);
            }
        }
        verdict
    }

    /// Whether only the rule on `.env` files denies it, and git would show its content anyway.
    fn is_known(&self, path: &Path, object: &dyn Object) -> bool {
        let (table, context) = (self.table(), self.policy.context());
        let mut denies = self.position.limits_on(table, Axis::Read, Effect::Deny, object.kind());
        self.position.zone == Zone::Workspace
            && denies.all(|hit| table.traits(hit.rule).spares_tracked)
            && context.git.knows(&context.host, path, object)
    }

    /// How much shows of what is not readable.
    fn glimpse(&self, path: &Path, kind: Kind) -> Read {
        let (git, host) = (&self.policy.context().git, &self.policy.context().host);
        match kind {
            _ if self.position.is_on_the_way(self.table(), kind) => Read::Traverse,
            _ if self.position.zone != Zone::Workspace => Read::Deny,
            Kind::Directory if git.tracks_below(host, path) => Read::Traverse,
            Kind::File | Kind::Symlink if git.tracks(host, path) => {
                git.first_withheld.get_or_init(|| path.into());
                Read::Withheld
            }
            _ => Read::Deny,
        }
    }

    pub fn storage(&self) -> Storage {
        let grant = self.position.grant(Axis::Write).map(|rule| self.table().statement(rule));
        let own = match grant {
            Some(grant) if grant.effect == Effect::Scratch => Storage::Scratch,
            _ if self.position.ahead.contains(Ahead::SCRATCH) => Storage::AboveScratch,
            _ => Storage::Host,
        };
        match (own, self.outer.as_ref().map(|outer| outer.storage())) {
            (_, Some(Storage::Scratch)) => Storage::Scratch,
            (Storage::Host, Some(outer)) => outer,
            _ => own,
        }
    }

    /// The rule that forbids making a symlink here, since one would redirect its anchored pattern.
    pub fn symlink_rule(&self) -> Option<&'p Rule> {
        let own = self.rule(self.position.link_guard(self.table()));
        own.or_else(|| self.outer.as_ref()?.symlink_rule())
    }

    /// Whether the rules cannot tell the trees below two cursors of one policy apart.
    pub fn same_below(&self, other: &Cursor) -> bool {
        self.position == other.position
            && self.outer.iter().zip(&other.outer).all(|(ours, theirs)| ours.same_below(theirs))
    }

    /// The one write verdict of this directory and all below it, if they are all readable and on
    /// the host. Such a tree needs no judging.
    pub fn uniform(&self) -> Option<Write> {
        let (table, position) = (self.table(), &self.position);
        let any_depth =
            |axis| table.has_any_depth[axis as usize] && !position.suspends_any_depth(axis);
        let varies = |axis| {
            any_depth(axis)
                || position.limits(table).any(|hit| table.statement(hit.rule).axis == axis)
        };
        let vetoed = self.policy.veto.as_ref().map(|veto| veto.axis);
        let readable = position.is_granted(table, Axis::Read) && vetoed != Some(Axis::Read);
        if !readable || varies(Axis::Read) || position.ahead.contains(Ahead::VARIES) {
            return None;
        }
        let own = match position.standing_if_not_denied(table, Axis::Write).0 {
            _ if self.storage() != Storage::Host => return None,
            _ if vetoed.is_some() => Write::Deny,
            Write::Deny => Write::Deny,
            _ if varies(Axis::Write) || position.ahead.contains(Ahead::WRITE_LIMIT) => return None,
            write => write,
        };
        self.outer.as_ref().map_or(Some(own), |outer| Some(own.min(outer.uniform()?)))
    }

    /// Judges one entry of a rename or a hard link, from this cursor's `path` to `to_path`.
    ///
    /// `top` is the entry that the caller named; the others travel inside a directory. Whatever the
    /// move would replace at `to_path` is another object, to be judged on its own.
    pub fn judge_move(
        &self,
        path: &Path,
        to: &Cursor<'p>,
        to_path: &Path,
        object: &dyn Object,
        top: bool,
    ) -> Move<'p> {
        let own = self.own_move(path, to, to_path, object, top);
        let (Some(outer), Some(outer_to)) = (&self.outer, &to.outer) else { return own };
        match (own, outer.judge_move(path, outer_to, to_path, object, top)) {
            (Move::Refused(..), _) | (_, Move::Allowed) => own,
            (_, outer) => outer,
        }
    }

    fn own_move(
        &self,
        path: &Path,
        to: &Cursor<'p>,
        to_path: &Path,
        object: &dyn Object,
        top: bool,
    ) -> Move<'p> {
        let kind = object.kind();
        let (from, onto) = (self.own_verdict(path, object), to.own_verdict(to_path, object));
        // Its other names would show whatever the host later writes into the tracked secret.
        if top
            && kind == Kind::File
            && to.own_verdict(to_path, &Kind::Absent).vouched
            && object.is_linked()
        {
            return Move::Refused(Axis::Read, to.own_verdict(to_path, &Kind::File).read_rule);
        }
        if top || !self.travels(to, kind) {
            let saved_over_secret = top && from.write == Write::Allow && to.admits(to_path, object);
            for end in [Some(from), (!saved_over_secret).then_some(onto)].into_iter().flatten() {
                match end.read {
                    _ if end.write == Write::Allow => {}
                    Read::Allow => return Move::Refused(Axis::Write, end.write_rule),
                    _ => return Move::Refused(Axis::Read, end.read_rule),
                }
            }
        }
        let frees_links = from.linked_rule.is_some() && onto.linked_rule.is_none();
        let link_guard = || self.rule(to.position.link_guard(self.table()));
        match kind {
            Kind::File if frees_links && object.is_linked() => {
                Move::Refused(Axis::Write, from.linked_rule)
            }
            Kind::Symlink if link_guard().is_some() => Move::Refused(Axis::Write, link_guard()),
            Kind::Directory
                if self.position != to.position
                    || self.position.ahead.contains(Ahead::ANCHORED_LIMIT) =>
            {
                Move::LookInside
            }
            _ => Move::Allowed,
        }
    }

    /// Whether the entry is held back at both ends by the same any-depth rule and by nothing tied to
    /// a place, and is no more open at the far end.
    fn travels(&self, to: &Cursor, kind: Kind) -> bool {
        let table = self.table();
        let limits = |position: &Position| -> Vec<Hit> {
            let sorts = Axis::BOTH.into_iter().flat_map(|a| [(a, Effect::Deny), (a, Effect::Ask)]);
            sorts.flat_map(|(axis, effect)| position.limits_on(table, axis, effect, kind)).collect()
        };
        let (ours, theirs) = (limits(&self.position), limits(&to.position));
        let levels = |position: &Position| {
            let [read, write] = Axis::BOTH.map(|axis| position.standing(table, axis, kind).0);
            (read, read.min(write))
        };
        let (before, after) = (levels(&self.position), levels(&to.position));
        let granted = |axis| [self, to].iter().all(|end| end.position.is_granted(table, axis));
        ours.iter().any(|hit| theirs.iter().any(|other| other.rule == hit.rule))
            && ours.iter().chain(&theirs).all(|hit| hit.reach != Reach::Anchored)
            && Axis::BOTH.into_iter().all(granted)
            && after.0 <= before.0
            && after.1 <= before.1
            && self.policy.veto.is_none()
    }

    /// Editors and git save a tracked secret by renaming a new file over it. If what is there now may
    /// be replaced, the newcomer is the session's own writing, and is vouched for.
    fn admits(&self, path: &Path, newcomer: &dyn Object) -> bool {
        let vacant = self.own_verdict(path, &Kind::Absent);
        let admitted = newcomer.kind() == Kind::File
            && vacant.vouched
            && self.own_verdict(path, &self.policy.context().host.object(path)).write
                == Write::Allow;
        if admitted {
            self.policy.vouch(path, newcomer);
        }
        admitted
    }
}
