//! A policy in the form that is matched: the automaton, and what its nodes mean.

use bitflags::bitflags;
use smallvec::SmallVec;

use super::matcher::{Automaton, Root};
use super::merge::Merged;
use super::{Axis, Base, Folding, Statement};

/// A rule's position in [`Merged::statements`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RuleId(pub u32);

/// The part of the machine that a path is in, which is all that the bases go by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Zone {
    Elsewhere,
    /// A zone of its own, so that a home under `/tmp` or `/opt` is still hidden.
    Home,
    /// The workspace, and its git directory if that lies outside.
    Workspace,
    Temp,
    /// `/proc`, `/sys` and `/dev` under `run`.
    Kernel,
}

/// How a restriction came to match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    Anchored,
    /// Anchored, but starting with `**`: like a bare name, it follows an entry that moves.
    Floating,
    AnyDepth,
}

/// A deny or an ask that has matched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Hit {
    pub rule: RuleId,
    pub reach: Reach,
    /// It also covers what lies below the component that it matched.
    pub inherited: bool,
}

/// What it means that a pattern ends at a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mark {
    Grant(Axis, RuleId),
    Restrict(Hit),
    Except(RuleId),
    Lift,
}

bitflags! {
    /// What lies further down from a node, unless said otherwise.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(super) struct Ahead: u16 {
        /// Something that may be seen.
        const VISIBLE = 1;
        /// Something that a built-in group shows, out of the reach of any-depth rules.
        const BUILTIN = 1 << 1;
        const LIFT = 1 << 2;
        const SCRATCH = 1 << 3;
        /// A change of verdict that a tree which is readable and not writable would show.
        const VARIES = 1 << 4;
        /// A restriction on writing.
        const WRITE_LIMIT = 1 << 5;
        /// A restriction that is tied to this place.
        const ANCHORED_LIMIT = 1 << 6;
        /// This node is, or leads to, a directory that must exist for the view to work.
        const ESSENTIAL = 1 << 7;
        /// This node is the workspace or an ancestor: any-depth rules pass over it.
        const SPINE = 1 << 8;
        /// This node was a symlink on the way to something visible.
        const LINK = 1 << 9;
    }
}

#[derive(Default)]
pub(super) struct Facts {
    pub marks: SmallVec<[Mark; 2]>,
    pub zone: Option<Zone>,
    pub ahead: Ahead,
    /// The denies that have an exception further down.
    pub excepts_ahead: SmallVec<[RuleId; 2]>,
    /// A rule whose meaning would change if this were a symlink.
    pub link_guard: Option<RuleId>,
}

/// What follows from a rule's text, worked out once.
#[derive(Clone, Copy, Default)]
pub(super) struct Traits {
    pub has_any_depth_except: bool,
    /// The built-in deny of `.env` files, which spares what git would show anyway.
    pub spares_tracked: bool,
}

pub(super) struct Table {
    pub automaton: Automaton<Facts>,
    pub merged: Merged,
    /// Parallel to the statements.
    pub traits: Vec<Traits>,
    /// By axis: whether any deny or ask matches at any depth.
    pub has_any_depth: [bool; 2],
    pub folding: Folding,
    pub is_run: bool,
}

impl Table {
    pub fn statement(&self, id: RuleId) -> &Statement {
        &self.merged.statements[id.0 as usize]
    }

    pub fn traits(&self, id: RuleId) -> Traits {
        self.traits[id.0 as usize]
    }

    /// Under `run` the sandbox brings its own temp and kernel directories, never the host's.
    pub fn base_grants(&self, axis: Axis, zone: Zone) -> bool {
        match (self.merged.axes[axis as usize].base, zone) {
            (Base::Deny, _) | (_, Zone::Kernel) => false,
            (_, Zone::Temp) => !self.is_run,
            (base, Zone::Home | Zone::Elsewhere) => base == Base::All,
            (_, Zone::Workspace) => true,
        }
    }

    /// Another spelling of the workspace or of home is not in that zone, so all other zones fold.
    pub fn folds_in(&self, zone: Zone) -> bool {
        match zone {
            Zone::Workspace => self.folding.workspace,
            _ => self.folding.anywhere(),
        }
    }

    /// The exact root, and the folded one if any name needs it.
    pub fn roots(&self, any_depth: bool) -> impl Iterator<Item = Root> + use<> {
        let folded = self.folding.anywhere().then_some(true);
        [false].into_iter().chain(folded).map(move |folded| Root { any_depth, folded })
    }
}
