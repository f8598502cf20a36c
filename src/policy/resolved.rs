//! The resolved policy: an immutable value that a session swaps for another when its layers change.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::compile::{Placed, compile};
use super::merge::{Merged, merge};
use super::position::Position;
use super::table::Table;
use super::{
    Axis, Base, Context, Cursor, Effect, Error, FileCaps, Layer, Object, Origin, Rule, Verdict,
};

pub(super) struct Resolved {
    pub table: Table,
    pub placed: Vec<Placed>,
    pub at_root: Position,
    pub at_workspace: Position,
    context: Arc<Context>,
    layers: Vec<Layer>,
    scratch_layer: Option<PathBuf>,
}

/// Refuses a whole axis, whatever the rules say.
#[derive(Clone)]
pub(super) struct Veto {
    pub axis: Axis,
    pub rule: Rule,
}

/// The one judge. Paths given to it are absolute and hold no symlink, `.` or `..`.
#[derive(Clone)]
pub struct Policy {
    pub(super) resolved: Arc<Resolved>,
    pub(super) veto: Option<Veto>,
    pub(super) parent: Option<Arc<Policy>>,
}

impl Policy {
    /// Resolves `layers`, earliest first, on top of the built-in defaults.
    pub fn resolve(context: Arc<Context>, layers: Vec<Layer>) -> Result<Self, Error> {
        let (table, placed) = compile(&context, merge(&context, &layers)?)?;
        let at_root = Position::root(&table);
        let mut at_workspace = at_root.clone();
        at_workspace.walk(&table, context.workspace().as_os_str().as_encoded_bytes());
        let scratch_layer = context.mode().is_run().then(|| context.scratch_layer());
        let resolved =
            Resolved { table, placed, at_root, at_workspace, context, layers, scratch_layer };
        Ok(Self { resolved: Arc::new(resolved), veto: None, parent: None })
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.resolved.context
    }

    /// What it was resolved from. Changing these and resolving again gives its successor.
    pub fn layers(&self) -> &[Layer] {
        &self.resolved.layers
    }

    /// The bases and rules in force.
    pub fn merged(&self) -> &Merged {
        &self.resolved.table.merged
    }

    /// By axis.
    pub fn bases(&self) -> [Base; 2] {
        self.merged().axes.each_ref().map(|axis| axis.base)
    }

    pub fn file_caps(&self) -> FileCaps {
        let mut trusted = self.layers().iter().filter(|layer| !layer.untrusted).rev();
        trusted.find_map(|layer| layer.file_caps).unwrap_or_default()
    }

    pub fn workspace(&self) -> &Path {
        self.context().workspace()
    }

    pub fn cursor(&self, path: &Path) -> Cursor<'_> {
        Cursor::new(self, path)
    }

    pub fn judge(&self, path: &Path, object: &dyn Object) -> Verdict<'_> {
        self.cursor(path).verdict(path, object)
    }

    /// Records that the session itself wrote this content at a path whose verdict was `vouched`.
    pub fn vouch(&self, path: &Path, object: &dyn Object) {
        self.context().git.vouch(&self.context().host, path, object);
        if let Some(parent) = &self.parent {
            parent.vouch(path, object);
        }
    }

    /// Records that the session renamed a directory, so that what git tracks in it stays tracked.
    pub fn moved(&self, from: &Path, to: &Path) {
        self.context().git.moved(&self.context().host, from, to);
        self.parent.iter().for_each(|parent| parent.moved(from, to));
    }

    /// Where scratch writes land. Only `run` has one.
    pub fn scratch_layer(&self) -> Option<&Path> {
        self.resolved.scratch_layer.as_deref()
    }

    /// `/tmp`, `$TMPDIR` and `/dev/shm`, canonical, less any that is part of the workspace.
    pub fn temp_dirs(&self) -> &[PathBuf] {
        &self.context().temp_dirs
    }

    /// The workspace, its git directory, home, and the literal prefix of every grant and ask, in
    /// order. They are canonical and need not exist; their verdicts say how much of each is granted.
    pub fn granted_roots(&self) -> Vec<PathBuf> {
        let context = self.context();
        let grants = self.resolved.placed.iter().filter(|placed| {
            let statement = self.resolved.table.statement(placed.rule);
            statement.effect != Effect::Deny
                && statement.origin != Origin::Narrowing
                && !placed.any_depth
        });
        let mut roots: Vec<PathBuf> = grants.map(|placed| placed.root.clone()).collect();
        roots.extend([context.workspace().into(), context.home().into()]);
        roots.extend(context.git.granted.clone());
        roots.sort();
        roots.dedup();
        roots
    }

    /// The symlinks by way of which the workspace, home and the grants are spelled.
    pub fn granted_links(&self) -> Vec<PathBuf> {
        let routes = self.context().granted_routes.lock();
        routes.values().flat_map(|route| route.links.clone()).collect()
    }

    /// This policy with everything refused.
    pub fn refusing(&self, why: Rule) -> Self {
        Self { veto: Some(Veto { axis: Axis::Read, rule: why }), ..self.clone() }
    }

    /// This policy with every change refused.
    pub fn frozen(&self) -> Self {
        let rule = Rule { pattern: "/".into(), source: "axisfs freeze".into(), group: None };
        Self { veto: self.veto.clone().or(Some(Veto { axis: Axis::Write, rule })), ..self.clone() }
    }

    /// This policy as a child of `parent`: every verdict is the lesser of the two.
    pub fn within(&self, parent: Arc<Policy>) -> Self {
        Self { parent: Some(parent), ..self.clone() }
    }
}
