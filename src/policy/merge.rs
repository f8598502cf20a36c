//! From layers and groups to two bases and one flat list of rules.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::layer::{FILE_NAME, Group, Layer, Mention};
use super::matcher::escape;
use super::{Axis, Base, Context, Effect, Error, Origin, Statement, builtin};

/// One axis after every layer has spoken.
#[derive(Clone, Debug)]
pub struct MergedAxis {
    pub base: Base,
    pub closed: bool,
    /// The ids of the groups attached to it.
    pub groups: Vec<String>,
}

/// Everything that a policy says, in force.
#[derive(Clone, Debug)]
pub struct Merged {
    /// Indexed by [`Axis`].
    pub axes: [MergedAxis; 2],
    /// Ordered by [`Origin`], then by layer.
    pub statements: Vec<Statement>,
    /// What attached groups are called, by id.
    pub group_names: BTreeMap<String, String>,
    /// What an untrusted file asked for in vain, and which file.
    pub left_out: Vec<String>,
    pub untrusted_file: Option<PathBuf>,
}

/// A group's place on one axis.
struct Attachment<'l> {
    id: &'l str,
    /// By axis: whether its grants are taken. Its restrictions hold on both axes regardless.
    grants: [bool; 2],
}

struct Merger<'l> {
    context: &'l Context,
    definitions: BTreeMap<&'l str, (&'l Group, &'l Layer)>,
    attachments: Vec<Attachment<'l>>,
    /// By axis: the last layer that closed it.
    closed_at: [Option<usize>; 2],
    merged: Merged,
}

pub(super) fn merge(context: &Context, layers: &[Layer]) -> Result<Merged, Error> {
    let axis = MergedAxis { base: Base::Workspace, closed: false, groups: Vec::new() };
    let merged = Merged {
        axes: [axis.clone(), axis],
        statements: guards(context, layers),
        group_names: BTreeMap::new(),
        left_out: Vec::new(),
        untrusted_file: layers.iter().find(|layer| layer.untrusted).and_then(|l| l.file.clone()),
    };
    let (definitions, attachments) = Default::default();
    let mut merger = Merger { context, definitions, attachments, closed_at: [None; 2], merged };
    for (index, layer) in layers.iter().enumerate() {
        merger.take_bases(index, layer);
        merger.take_definitions(layer)?;
    }
    for id in builtin::attached(context.mode()) {
        Axis::BOTH.into_iter().for_each(|axis| merger.attach(id, axis, true));
    }
    for (index, layer) in layers.iter().enumerate() {
        merger.take_rules(index, layer)?;
    }
    merger.take_groups()?;
    let mut merged = merger.merged;
    merged.statements.retain(|s| context.mode().is_run() || s.effect != Effect::Scratch);
    for ask in merged.statements.iter_mut().filter(|statement| statement.effect == Effect::Ask) {
        let approvals = layers.iter().flat_map(|layer| &layer.approvals);
        let on_axis = approvals.filter(|(axis, _)| *axis == ask.axis);
        ask.except.extend(on_axis.map(|(_, pattern)| pattern.clone()));
    }
    merged.statements.sort_by_key(|statement| statement.origin);
    Ok(merged)
}

impl<'l> Merger<'l> {
    fn take_bases(&mut self, index: usize, layer: &Layer) {
        for axis in Axis::BOTH {
            let (stated, merged) =
                (&layer.axes[axis as usize], &mut self.merged.axes[axis as usize]);
            match stated.base {
                Some(base) if layer.untrusted && base > merged.base => {
                    self.merged.left_out.push(format!("{axis}.base {base}"));
                }
                Some(base) => merged.base = base,
                None => {}
            }
            if stated.closed {
                merged.closed = true;
                self.closed_at[axis as usize] = Some(index);
            }
        }
    }

    fn take_definitions(&mut self, layer: &'l Layer) -> Result<(), Error> {
        for (id, group) in &layer.groups {
            let earlier = self.definitions.get(id.as_str()).map(|(group, _)| group.source.as_str());
            match earlier.or(builtin::exists(id).then_some(builtin::SOURCE)) {
                None => drop(self.definitions.insert(id, (group, layer))),
                Some(_) if layer.untrusted => {
                    self.merged.left_out.push(format!("its own definition of group {id}"));
                }
                Some(earlier) => {
                    let cause =
                        format!("group `{id}` is already defined ({earlier}); rename this one");
                    return Err(Error::new(&group.source, cause));
                }
            }
        }
        Ok(())
    }

    fn take_rules(&mut self, index: usize, layer: &'l Layer) -> Result<(), Error> {
        let open = self.closed_at.map(|closed_at| closed_at.is_none_or(|at| at <= index));
        for statement in &layer.statements {
            self.take(statement.clone(), open[statement.axis as usize], layer.untrusted);
        }
        for axis in Axis::BOTH {
            let named = layer.axes[axis as usize].groups.iter().map(|id| (id, open[axis as usize]));
            let closed = self.merged.axes[axis as usize].closed;
            for (mention, grants) in
                named.chain(layer.default_groups.iter().map(|id| (id, !closed)))
            {
                self.check_known(mention)?;
                if layer.untrusted && self.would_grant(&mention.id, axis) {
                    self.merged.left_out.push(format!("the {axis} grants of group {}", mention.id));
                }
                self.attach(&mention.id, axis, grants && !layer.untrusted);
            }
        }
        for mention in &layer.without_groups {
            self.check_known(mention)?;
            if layer.untrusted {
                self.merged.left_out.push(format!("without_groups {}", mention.id));
            } else {
                self.attachments.retain(|attachment| attachment.id != mention.id);
                for axis in &mut self.merged.axes {
                    axis.groups.retain(|id| *id != mention.id);
                }
            }
        }
        Ok(())
    }

    fn take(&mut self, statement: Statement, grants: bool, untrusted: bool) {
        // An ask also offers what nothing grants, which matters where it leaves the workspace.
        let offers = statement.effect == Effect::Ask
            && [&b"/"[..], b"~", b".."].iter().any(|start| statement.pattern.starts_with(start));
        if untrusted && (offers || !statement.restricts()) {
            let Statement { axis, effect, rule, .. } = &statement;
            self.merged.left_out.push(match effect {
                Effect::Lift => format!("lift {}", rule.pattern),
                _ => format!("{axis}.{effect} {}", rule.pattern),
            });
        }
        let taken = if grants && !untrusted { Some(statement) } else { statement.narrowing() };
        self.merged.statements.extend(taken);
    }

    fn check_known(&self, Mention { id, source }: &Mention) -> Result<(), Error> {
        if builtin::exists(id) || self.definitions.contains_key(id.as_str()) {
            return Ok(());
        }
        let known: Vec<&str> = builtin::ids().chain(self.definitions.keys().copied()).collect();
        Err(Error::new(source, format!("unknown group `{id}`; there are {}", known.join(", "))))
    }

    /// Whether attaching another layer's group would add a grant.
    fn would_grant(&self, id: &str, axis: Axis) -> bool {
        let granting = self.attachments.iter().any(|a| a.id == id && a.grants[axis as usize]);
        let grants = self.definitions.get(id).is_none_or(|(group, layer)| {
            !layer.untrusted && group.statements.iter().any(|s| s.axis == axis && !s.restricts())
        });
        grants && !granting
    }

    fn attach(&mut self, id: &'l str, axis: Axis, grants: bool) {
        let at = self.attachments.iter().position(|known| known.id == id).unwrap_or_else(|| {
            self.attachments.push(Attachment { id, grants: [false; 2] });
            self.attachments.len() - 1
        });
        self.attachments[at].grants[axis as usize] |= grants;
        let listed = &mut self.merged.axes[axis as usize].groups;
        if !listed.iter().any(|known| known == id) {
            listed.push(id.into());
        }
    }

    fn take_groups(&mut self) -> Result<(), Error> {
        let write = &self.merged.axes[Axis::Write as usize];
        let spare_the_host = write.closed && write.base == Base::Deny;
        for Attachment { id, mut grants } in std::mem::take(&mut self.attachments) {
            let (group, untrusted) = match self.definitions.get(id) {
                Some(&(group, layer)) => (Cow::Borrowed(group), layer.untrusted),
                None => {
                    // What built-in groups grant is for `run`; a mount serves only the workspace.
                    grants = grants.map(|grants| grants && self.context.mode().is_run());
                    (Cow::Owned(builtin::load(id, self.context)?), false)
                }
            };
            let Group { name, statements, .. } = group.into_owned();
            self.merged.group_names.extend(name.map(|name| (id.into(), name)));
            for mut statement in statements {
                let Statement { origin, axis, effect, .. } = statement;
                if spare_the_host
                    && (origin, axis, effect) == (Origin::Builtin, Axis::Write, Effect::Allow)
                {
                    statement.effect = Effect::Scratch;
                }
                self.take(statement, grants[axis as usize], untrusted);
            }
        }
        Ok(())
    }
}

/// The rules that keep a session away from what decides its policy and records its deeds.
fn guards(context: &Context, layers: &[Layer]) -> Vec<Statement> {
    let guard = |axis, path: &Path| {
        let source = "axisfs's own files".into();
        let pattern = escape(path.as_os_str().as_bytes());
        Statement { origin: Origin::Guard, ..Statement::new(axis, Effect::Deny, &pattern, source) }
    };
    let mut frozen = vec![context.workspace().join(FILE_NAME)];
    frozen.extend(layers.iter().filter_map(|layer| layer.file.clone()));
    let mut hidden = Vec::new();
    // Another invocation may run without this one's variables.
    for dirs in context.default_dirs().iter().chain([context.dirs()]) {
        frozen.extend([dirs.config.clone(), dirs.config.join("config.toml")]);
        hidden.extend([dirs.state.clone(), dirs.runtime.clone()]);
    }
    let guard_all = |axis, mut paths: Vec<PathBuf>| {
        paths.sort();
        paths.dedup();
        paths.into_iter().map(move |path| guard(axis, &path))
    };
    guard_all(Axis::Write, frozen).chain(guard_all(Axis::Read, hidden)).collect()
}
