//! From merged rules to the [`Table`]: anchoring patterns and following the links in their prefixes.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use smallvec::SmallVec;

use super::host::{Route, Router};
use super::matcher::{Anchor, Automaton, NodeId, Pattern, Root, Segment, with_literal_root};
use super::merge::Merged;
use super::position::Position;
use super::table::{Ahead, Hit, Mark, Reach, RuleId, Table, Traits, Zone};
use super::{Axis, Context, Effect, Error, Only, Origin, Statement, builtin};

/// Over all patterns, with braces expanded. Ten thousand ordinary rules stay far below it.
const MAX_COMPONENTS: usize = 250_000;

/// Where one alternative of a rule starts, once its links are followed.
#[derive(Clone, Debug)]
pub(super) struct Placed {
    pub rule: RuleId,
    /// The literal prefix. For a pattern that matches at any depth, as if it were `./name`.
    pub root: PathBuf,
    /// Wildcards follow the root.
    pub partial: bool,
    pub any_depth: bool,
}

/// A pattern's nodes, from its root to its end.
type Trail = SmallVec<[NodeId; 12]>;

struct Compiler<'c> {
    context: &'c Context,
    router: Router<'c>,
    table: Table,
    placed: Vec<Placed>,
    /// The ways to the user's grants, which are opened only if no deny swallows the grant.
    ways: Vec<(Route, Trail)>,
    components: usize,
}

pub(super) fn compile(
    context: &Context,
    mut merged: Merged,
) -> Result<(Table, Vec<Placed>), Error> {
    let statements = std::mem::take(&mut merged.statements);
    let table = Table {
        automaton: Automaton::new(),
        traits: vec![Traits::default(); statements.len()],
        has_any_depth: [false; 2],
        folding: context.folding.get(),
        is_run: context.mode().is_run(),
        merged,
    };
    let (mut router, placed, ways) = (context.host.router(), Vec::new(), Vec::new());
    router.within = context.author.as_deref();
    let mut compiler = Compiler { context, router, table, placed, ways, components: 0 };
    compiler.add_zones();
    for (id, statement) in statements.iter().enumerate() {
        compiler.add_statement(RuleId(id as u32), statement)?;
    }
    compiler.table.merged.statements = statements;
    for (route, trail) in std::mem::take(&mut compiler.ways) {
        let mut position = Position::root(&compiler.table);
        position.walk(&compiler.table, route.target.as_os_str().as_bytes());
        if position.sealed_by(&compiler.table, Axis::Read).is_none() {
            compiler.open_way(&route, &trail, Ahead::VISIBLE);
        }
    }
    Ok((compiler.table, compiler.placed))
}

impl Compiler<'_> {
    fn add_zones(&mut self) {
        let (context, is_run) = (self.context, self.table.is_run);
        let needed = if is_run { Ahead::ESSENTIAL } else { Ahead::empty() };
        let shown = if is_run { Ahead::VISIBLE } else { Ahead::empty() };
        self.add_zone(context.home(), Zone::Home, shown);
        for directory in &context.temp_dirs {
            self.add_zone(directory, Zone::Temp, needed);
        }
        for directory in ["/proc", "/sys", "/dev"].into_iter().filter(|_| is_run) {
            self.add_zone(directory.as_ref(), Zone::Kernel, needed);
        }
        if let Some(directory) = &context.git.granted {
            self.add_zone(directory, Zone::Workspace, Ahead::SPINE);
        }
        self.add_zone(context.workspace(), Zone::Workspace, Ahead::SPINE | Ahead::ESSENTIAL);
        for path in &context.spelled {
            let route = self.granted_route(path);
            self.open_links(&route, Ahead::VISIBLE);
        }
    }

    fn add_zone(&mut self, directory: &Path, zone: Zone, mut flags: Ahead) {
        if self.table.base_grants(Axis::Read, zone) {
            flags |= Ahead::VISIBLE;
        }
        let trail = self.trail(Root::ANCHORED, directory, &[]);
        self.flag(&trail, flags);
        self.flag(before_end(&trail), Ahead::VARIES);
        self.table.automaton[end(&trail)].zone = Some(zone);
    }

    fn add_statement(&mut self, rule: RuleId, statement: &Statement) -> Result<(), Error> {
        let mut patterns = self.parse(statement, &statement.pattern)?;
        // Whoever denies `app/[id]` may well mean the directory of that name.
        if statement.effect == Effect::Deny && statement.pattern.contains(&b'[') {
            let parts: Vec<_> = statement.pattern.split(|&byte| byte == b'[').collect();
            patterns.extend(self.parse(statement, &parts.join(&b"\\["[..])).unwrap_or_default());
        }
        for pattern in patterns {
            match statement.restricts() {
                true => self.add_restriction(rule, statement, &pattern),
                false => self.add_grant(rule, statement, &pattern),
            }
        }
        for text in &statement.except {
            for pattern in self.parse(statement, text)? {
                self.add_exception(rule, statement, &pattern);
            }
        }
        Ok(())
    }

    fn parse(&mut self, statement: &Statement, text: &[u8]) -> Result<Vec<Pattern>, Error> {
        let roots = [self.context.workspace(), self.context.home()];
        let patterns = statement.parse(&with_literal_root(text, roots))?;
        self.components +=
            patterns.iter().map(|p| 1 + p.prefix.iter().count() + p.rest.len()).sum::<usize>();
        match self.components <= MAX_COMPONENTS {
            true => Ok(patterns),
            false => Err(statement.error("the policy has more than 250,000 path components")),
        }
    }

    fn add_restriction(&mut self, rule: RuleId, statement: &Statement, pattern: &Pattern) {
        let Statement { axis, effect, only, origin, .. } = *statement;
        let any_depth = pattern.anchor == Anchor::Bare;
        let inherited = only != Some(Only::Files) || pattern.names_contents;
        let offers = effect == Effect::Ask && origin != Origin::Narrowing && !any_depth;
        let start = self.start(statement, pattern);
        let route = if offers { self.granted_route(&start) } else { self.router.route(&start) };

        if any_depth {
            self.table.has_any_depth[axis as usize] = true;
            self.table.traits[rule.0 as usize].spares_tracked = origin == Origin::Builtin
                && statement.rule.group.as_deref() == Some(builtin::SECRETS);
            for root in self.table.roots(true) {
                let node = self.table.automaton.extend(root.node(), &pattern.bare_segment());
                self.mark(node, Mark::Restrict(Hit { rule, reach: Reach::AnyDepth, inherited }));
            }
        }
        // Links deeper down cannot be found without a scan, but one at the top is followed.
        let mut names = self.restricted_names(&start, &route);
        if any_depth {
            names.drain(..if effect == Effect::Deny { 1 } else { names.len() });
        }
        let floats = pattern.rest.first() == Some(&Segment::AnyDepth);
        let reach = if floats { Reach::Floating } else { Reach::Anchored };
        let mut flags = match axis {
            Axis::Write if effect == Effect::Deny => Ahead::WRITE_LIMIT,
            _ => Ahead::VARIES,
        };
        flags.set(Ahead::ANCHORED_LIMIT, !floats);
        for root in self.table.roots(false) {
            for name in &names {
                let trail = self.trail(root, name, &pattern.rest);
                self.mark(end(&trail), Mark::Restrict(Hit { rule, reach, inherited }));
                self.flag(before_end(&trail), flags);
                // Guarding a `**` forbids every symlink below it. Built-in rules have one only
                // inside git's directories, where no link belongs.
                let mut way = Trail::from_slice(before_end(&trail));
                way.retain(|node| origin == Origin::Builtin || !self.table.automaton.loops(*node));
                if only != Some(Only::Linked) {
                    self.guard(&way, rule);
                }
            }
        }
        if offers && axis == Axis::Read {
            let trail = self.trail(Root::ANCHORED, &route.target, &pattern.rest);
            self.ways.push((route.clone(), trail));
        }
        let partial = !pattern.rest.is_empty();
        self.placed.push(Placed { rule, root: route.target, partial, any_depth });
    }

    fn add_grant(&mut self, rule: RuleId, statement: &Statement, pattern: &Pattern) {
        let route = self.granted_route(&self.start(statement, pattern));
        let builtin = statement.origin == Origin::Builtin;
        if builtin && self.is_too_wide(&route, pattern) {
            return;
        }
        let trail = self.trail(Root::ANCHORED, &route.target, &pattern.rest);
        let scratch = statement.effect == Effect::Scratch;
        let reads = scratch || statement.axis == Axis::Read;
        self.mark(end(&trail), Mark::Grant(statement.axis, rule));
        if scratch {
            self.mark(end(&trail), Mark::Grant(Axis::Read, rule));
            self.flag(before_end(&trail), Ahead::SCRATCH);
            // Another spelling must not carry a write past the layer to the host.
            for root in self.table.roots(false).filter(|root| root.folded) {
                let trail = self.trail(root, &route.target, &pattern.rest);
                self.mark(end(&trail), Mark::Grant(Axis::Write, rule));
            }
        }
        if !builtin || statement.axis == Axis::Write {
            self.flag(before_end(&trail), Ahead::VARIES);
        }
        // A link made here would carry the grant elsewhere at the next start.
        if !(builtin && (scratch || self.is_in_project(&route.target))) {
            self.guard(&trail[..route.target.iter().count()], rule);
            for link in &route.links {
                let trail = self.trail(Root::ANCHORED, link, &[]);
                self.guard(&trail, rule);
            }
        }
        if statement.effect == Effect::Lift {
            for name in route.spellings.iter().chain([&route.target]) {
                let trail = self.trail(Root::ANCHORED, name, &pattern.rest);
                self.mark(end(&trail), Mark::Lift);
                self.flag(before_end(&trail), Ahead::LIFT);
            }
        }
        let partial = !pattern.rest.is_empty();
        self.placed.push(Placed { rule, root: route.target.clone(), partial, any_depth: false });
        match (reads, builtin) {
            (true, true) => self.open_way(&route, &trail, Ahead::VISIBLE | Ahead::BUILTIN),
            (true, false) => self.ways.push((route, trail)),
            (false, _) => {}
        }
    }

    /// Built-in grants come from the environment and follow links. Neither may hand over all of home
    /// or the host's temp, nor let a link in a stranger's repository choose the target.
    fn is_too_wide(&self, route: &Route, pattern: &Pattern) -> bool {
        let (context, target) = (self.context, &route.target);
        let whole = context.home().starts_with(target) || context.temp_dirs.contains(target);
        whole && pattern.rest.is_empty() || route.links.iter().any(|link| self.is_in_project(link))
    }

    /// A workspace that holds home is not a project: its links are the user's own.
    fn is_in_project(&self, path: &Path) -> bool {
        let workspace = self.context.workspace();
        path.starts_with(workspace) && !self.context.home().starts_with(workspace)
    }

    fn add_exception(&mut self, rule: RuleId, statement: &Statement, pattern: &Pattern) {
        if pattern.anchor == Anchor::Bare {
            let root = Root { any_depth: true, folded: false }.node();
            let node = self.table.automaton.extend(root, &pattern.bare_segment());
            self.mark(node, Mark::Except(rule));
            self.table.traits[rule.0 as usize].has_any_depth_except = true;
            return;
        }
        let route = self.granted_route(&self.start(statement, pattern));
        for name in route.spellings.iter().chain([&route.target]) {
            let trail = self.trail(Root::ANCHORED, name, &pattern.rest);
            self.mark(end(&trail), Mark::Except(rule));
            self.flag(before_end(&trail), Ahead::VARIES);
            for &node in before_end(&trail) {
                let excepts = &mut self.table.automaton[node].excepts_ahead;
                if excepts.last() != Some(&rule) {
                    excepts.push(rule);
                }
            }
            self.guard(&trail[..name.iter().count()], rule);
        }
        self.open_links(&route, Ahead::empty());
    }

    fn start(&self, statement: &Statement, pattern: &Pattern) -> PathBuf {
        let anchor = match pattern.anchor {
            Anchor::Root => Path::new("/"),
            Anchor::Home => self.context.home(),
            Anchor::Relative | Anchor::Bare => {
                statement.typed_in.as_deref().unwrap_or(self.context.workspace())
            }
        };
        anchor.join(&pattern.prefix)
    }

    fn granted_route(&mut self, path: &Path) -> Route {
        let mut routes = self.context.granted_routes.lock();
        routes.entry(path.into()).or_insert_with(|| self.router.route(path)).clone()
    }

    /// Every name under which a restriction on `route` holds: what it has led through in this
    /// session counts too, or removing a link would uncover its target at the next resolution.
    fn restricted_names(&self, start: &Path, route: &Route) -> Vec<PathBuf> {
        let mut known = self.context.restricted_names.lock();
        if route.links.is_empty() && !known.contains_key(start.as_os_str()) {
            return vec![route.target.clone()];
        }
        let names = known.entry(start.into()).or_default();
        for name in route.spellings.iter().chain([&route.target]) {
            if !names.contains(name) {
                names.push(name.clone());
            }
        }
        names.clone()
    }

    fn trail(&mut self, root: Root, prefix: &Path, rest: &[Segment]) -> Trail {
        let automaton = &mut self.table.automaton;
        let mut trail = Trail::from_slice(&[root.node()]);
        let names = prefix.as_os_str().as_bytes().split(|&byte| byte == b'/');
        for name in names.filter(|name| !name.is_empty()) {
            trail.push(automaton.extend_by_name(end(&trail), name));
        }
        for segment in rest {
            trail.push(automaton.extend(end(&trail), segment));
        }
        trail
    }

    fn open_way(&mut self, route: &Route, trail: &Trail, flags: Ahead) {
        self.flag(before_end(trail), flags);
        self.open_links(route, flags);
    }

    /// Lets the kernel follow the route as it is spelled.
    fn open_links(&mut self, route: &Route, flags: Ahead) {
        for (at, path) in route.links.iter().chain(&route.detours).enumerate() {
            let trail = self.trail(Root::ANCHORED, path, &[]);
            self.flag(&trail, flags);
            if at < route.links.len() {
                self.flag(&[end(&trail)], Ahead::LINK);
            }
        }
    }

    fn mark(&mut self, node: NodeId, mark: Mark) {
        let marks = &mut self.table.automaton[node].marks;
        if marks.last() != Some(&mark) {
            marks.push(mark);
        }
    }

    fn flag(&mut self, nodes: &[NodeId], flags: Ahead) {
        nodes.iter().for_each(|&node| self.table.automaton[node].ahead |= flags);
    }

    fn guard(&mut self, nodes: &[NodeId], rule: RuleId) {
        for &node in nodes {
            self.table.automaton[node].link_guard.get_or_insert(rule);
        }
    }
}

fn end(trail: &Trail) -> NodeId {
    trail[trail.len() - 1]
}

fn before_end(trail: &Trail) -> &[NodeId] {
    &trail[..trail.len() - 1]
}
