//! Where a walk down one path has got to, and what the rules alone say there.

use smallvec::SmallVec;

use super::matcher::{Name, NodeId, Root};
use super::table::{Ahead, Hit, Mark, Reach, RuleId, Table, Zone};
use super::{Axis, Effect, Kind, Only, Origin, Write};

type Nodes = SmallVec<[NodeId; 6]>;

/// The deepest grants on one axis. A deeper grant of the user's displaces a built-in one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Grants {
    user: Option<RuleId>,
    builtin: Option<RuleId>,
}

/// The lists are sorted, so that equal positions compare equal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Position {
    live: Nodes,
    hits: SmallVec<[Hit; 4]>,
    excepted: SmallVec<[RuleId; 4]>,
    grants: [Grants; 2],
    lifted: bool,
    pub zone: Zone,
    /// Of all live nodes together.
    pub ahead: Ahead,
}

/// One axis's own answer, in the three levels that both axes share, with the deciding rule.
pub(super) type Standing = (Write, Option<RuleId>);

fn insert_sorted<A: smallvec::Array<Item: Ord>>(list: &mut SmallVec<A>, item: A::Item) {
    if let Err(at) = list.binary_search(&item) {
        list.insert(at, item);
    }
}

impl Position {
    /// At `/`.
    pub fn root(table: &Table) -> Self {
        let mut position = Self {
            live: Nodes::new(),
            hits: SmallVec::new(),
            excepted: SmallVec::new(),
            grants: Default::default(),
            lifted: false,
            zone: Zone::Elsewhere,
            ahead: Ahead::empty(),
        };
        for root in table.roots(false).map(Root::node) {
            table.automaton.enter(root, &mut |node| insert_sorted(&mut position.live, node));
        }
        position.arrive(table);
        position
    }

    /// Steps down a relative or absolute path that has no `.` or `..`.
    pub fn walk(&mut self, table: &Table, path: &[u8]) {
        for name in path.split(|&byte| byte == b'/').filter(|name| !name.is_empty()) {
            self.step(table, name);
        }
    }

    pub fn step(&mut self, table: &Table, name: &[u8]) {
        let name = Name::new(name);
        if !self.hits.is_empty() {
            self.hits.retain(|hit| hit.inherited);
        }
        if !self.live.is_empty() {
            for from in std::mem::take(&mut self.live) {
                table.automaton.step(from, &name, &mut |node| insert_sorted(&mut self.live, node));
            }
            self.arrive(table);
        }
        if !self.ahead.contains(Ahead::SPINE) {
            for root in table.roots(true).map(Root::node) {
                table.automaton.step(root, &name, &mut |node| self.take_limits(table, node));
            }
        }
    }

    /// Takes in what the live nodes mark: first the zone, then grants, then what limits them.
    fn arrive(&mut self, table: &Table) {
        self.ahead = Ahead::empty();
        let (mut zone, mut marked) = (None, false);
        for facts in self.live.iter().map(|&node| &table.automaton[node]) {
            self.ahead |= facts.ahead;
            zone = zone.or(facts.zone);
            marked |= !facts.marks.is_empty();
        }
        if let Some(zone) = zone {
            self.enter_zone(table, zone);
        }
        if marked {
            for axis in Axis::BOTH {
                self.take_grants(table, axis, zone == Some(Zone::Workspace));
            }
            for at in 0..self.live.len() {
                self.take_limits(table, self.live[at]);
            }
        }
    }

    fn enter_zone(&mut self, table: &Table, zone: Zone) {
        if (self.zone, zone) == (Zone::Workspace, Zone::Home) {
            return;
        }
        self.zone = zone;
        for axis in Axis::BOTH {
            let grants = &mut self.grants[axis as usize];
            grants.builtin = None;
            let superseded = match zone {
                Zone::Workspace => table.base_grants(axis, zone),
                Zone::Temp | Zone::Kernel => table.is_run,
                Zone::Home | Zone::Elsewhere => false,
            };
            if superseded {
                grants.user = None;
            }
        }
    }

    fn take_grants(&mut self, table: &Table, axis: Axis, at_workspace: bool) {
        let mut here = Grants::default();
        for mark in self.live.iter().flat_map(|&node| &table.automaton[node].marks) {
            let &Mark::Grant(on, rule) = mark else { continue };
            let statement = table.statement(rule);
            let builtin = statement.origin == Origin::Builtin;
            let slot = if builtin { &mut here.builtin } else { &mut here.user };
            if on == axis && (slot.is_none() || statement.effect == Effect::Scratch) {
                *slot = Some(rule);
            }
        }
        // On a tie the user says where writes land, while reads stay clear of any-depth rules.
        if at_workspace || axis == Axis::Write && here.user.is_some() {
            here.builtin = None;
        }
        let grants = &mut self.grants[axis as usize];
        if here != Grants::default() {
            *grants = Grants { user: here.user.or(grants.user), builtin: here.builtin };
        }
        if self.suspends_any_depth(axis) {
            self.hits.retain(|hit| {
                hit.reach != Reach::AnyDepth || table.statement(hit.rule).axis != axis
            });
        }
    }

    fn take_limits(&mut self, table: &Table, node: NodeId) {
        if table.automaton.is_folded(node) && !table.folds_in(self.zone) {
            return;
        }
        for &mark in &table.automaton[node].marks {
            match mark {
                Mark::Restrict(hit) => {
                    let axis = table.statement(hit.rule).axis;
                    if hit.reach != Reach::AnyDepth || !self.suspends_any_depth(axis) {
                        insert_sorted(&mut self.hits, hit);
                    }
                }
                Mark::Except(rule) => insert_sorted(&mut self.excepted, rule),
                Mark::Lift => self.lifted = true,
                Mark::Grant(..) => {}
            }
        }
    }

    pub fn suspends_any_depth(&self, axis: Axis) -> bool {
        self.grants[axis as usize].builtin.is_some() && self.zone != Zone::Workspace
    }

    /// The deepest grant, if a rule and not the base made it.
    pub fn grant(&self, axis: Axis) -> Option<RuleId> {
        let Grants { user, builtin } = self.grants[axis as usize];
        builtin.or(user)
    }

    pub fn is_granted(&self, table: &Table, axis: Axis) -> bool {
        self.grant(axis).is_some() || table.base_grants(axis, self.zone)
    }

    /// The denies and asks that have matched and that no exception or lift has undone.
    pub fn limits(&self, table: &Table) -> impl Iterator<Item = Hit> {
        self.hits.iter().copied().filter(|hit| {
            let lifted = self.lifted && table.statement(hit.rule).origin == Origin::Builtin;
            !lifted && !self.excepted.contains(&hit.rule)
        })
    }

    /// The limits with `effect` that bear on an object of this kind.
    pub fn limits_on(
        &self,
        table: &Table,
        axis: Axis,
        effect: Effect,
        kind: Kind,
    ) -> impl Iterator<Item = Hit> {
        self.limits(table).filter(move |hit| {
            let statement = table.statement(hit.rule);
            let bears = match statement.only {
                None => true,
                Some(Only::Files) => kind != Kind::Directory,
                Some(Only::Linked) => false,
            };
            bears && statement.axis == axis && statement.effect == effect
        })
    }

    pub fn standing(&self, table: &Table, axis: Axis, kind: Kind) -> Standing {
        match self.limits_on(table, axis, Effect::Deny, kind).next() {
            Some(hit) => (Write::Deny, Some(hit.rule)),
            None => self.standing_if_not_denied(table, axis),
        }
    }

    /// An ask offers a path that nothing grants only if it names that path and may widen.
    pub fn standing_if_not_denied(&self, table: &Table, axis: Axis) -> Standing {
        let granted = self.is_granted(table, axis);
        let offers = |hit: &Hit| {
            hit.reach != Reach::AnyDepth && table.statement(hit.rule).origin != Origin::Narrowing
        };
        let mut asks = self.limits_on(table, axis, Effect::Ask, Kind::File);
        match asks.find(|hit| granted || offers(hit)) {
            Some(hit) => (Write::Ask, Some(hit.rule)),
            None if granted => (Write::Allow, self.grant(axis)),
            None => (Write::Deny, None),
        }
    }

    /// A deny on this directory from which nothing below it can escape.
    pub fn sealed_by(&self, table: &Table, axis: Axis) -> Option<RuleId> {
        let has_way_out = |hit: &Hit| {
            let builtin = table.statement(hit.rule).origin == Origin::Builtin;
            let suspendable = hit.reach == Reach::AnyDepth && self.zone != Zone::Workspace;
            table.traits(hit.rule).has_any_depth_except
                || builtin && self.ahead.contains(Ahead::LIFT)
                || suspendable && self.ahead.contains(Ahead::BUILTIN)
                || self.live.iter().any(|&n| table.automaton[n].excepts_ahead.contains(&hit.rule))
        };
        let mut denies = self.limits_on(table, axis, Effect::Deny, Kind::Directory);
        denies.find(|hit| !has_way_out(hit)).map(|hit| hit.rule)
    }

    /// Whether an object that is not readable itself must be passed to reach one that may be.
    pub fn is_on_the_way(&self, table: &Table, kind: Kind) -> bool {
        match kind {
            Kind::Directory if self.ahead.contains(Ahead::ESSENTIAL) => return true,
            Kind::Directory => {}
            Kind::Symlink if self.ahead.contains(Ahead::LINK) => {}
            _ => return false,
        }
        let leads_on = self.ahead.contains(Ahead::VISIBLE)
            || self.standing_if_not_denied(table, Axis::Read).0 != Write::Deny;
        leads_on && self.sealed_by(table, Axis::Read).is_none()
    }

    pub fn link_guard(&self, table: &Table) -> Option<RuleId> {
        let stands = |rule: &RuleId| {
            let statement = table.statement(*rule);
            let lifted = self.lifted && statement.origin == Origin::Builtin;
            !statement.restricts() || !lifted
        };
        let counts =
            |&&node: &&NodeId| !table.automaton.is_folded(node) || table.folds_in(self.zone);
        let guards = self.live.iter().filter(counts).filter_map(|&n| table.automaton[n].link_guard);
        // An agent on the host opens what its group shares, and would follow a link to anywhere.
        let shared = self.grants[Axis::Write as usize].builtin.filter(|rule| {
            table.statement(*rule).effect == Effect::Allow && self.zone != Zone::Workspace
        });
        guards.filter(stands).min().or(shared)
    }
}
