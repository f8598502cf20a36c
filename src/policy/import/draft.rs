//! The policy that an import builds up.

use super::{Outcome, Place};
use crate::policy::{Axis, Base, Context};

const MAX_EXCEPTIONS: usize = 20_000;

/// What git must be able to change in order to commit.
const GIT_FILES: [&str; 3] = [".git/index.lock", ".git/logs/HEAD", ".git/objects/pack/a.pack"];

/// The rules that a file comes to, and what the user should know about them.
#[derive(Debug, Default)]
pub struct Draft {
    /// What the file was read as, in words.
    pub format: &'static str,
    /// Indexed by [`Axis`].
    pub axes: [AxisDraft; 2],
    /// They quote the file, so they may hold control characters.
    pub notes: Vec<String>,
    exceptions: usize,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct AxisDraft {
    pub base: Option<Base>,
    pub allow: Vec<Place>,
    pub ask: Vec<Place>,
    pub deny: Vec<Deny>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deny {
    pub path: Place,
    pub except: Vec<Place>,
    pub only_files: bool,
}

impl From<Place> for Deny {
    fn from(path: Place) -> Self {
        Self { path, except: Vec::new(), only_files: false }
    }
}

pub(super) fn push_new<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}

impl Draft {
    pub(super) fn axis(&mut self, axis: Axis) -> &mut AxisDraft {
        &mut self.axes[axis as usize]
    }

    pub(super) fn is_empty(&self) -> bool {
        self.axes.iter().all(|axis| *axis == AxisDraft::default())
    }

    pub(super) fn note(&mut self, note: impl Into<String>) {
        push_new(&mut self.notes, note.into());
    }

    pub(super) fn allow(&mut self, axis: Axis, place: Place) {
        match place {
            _ if place.is_rough => self.note(format!("left out a grant of about `{place}`")),
            _ if place == Place::ROOT => self.axis(axis).base = Some(Base::All),
            _ => push_new(&mut self.axis(axis).allow, place),
        }
    }

    /// Grants reading unless the base does. Even `all` leaves a sandbox its private temp.
    pub(super) fn allow_reading(&mut self, context: &Context, place: &Place) {
        let is_temp =
            || context.temp_dirs.iter().any(|temp| place.prefix(context).starts_with(temp));
        if self.axis(Axis::Read).base != Some(Base::All) || is_temp() {
            self.allow(Axis::Read, place.clone());
        }
    }

    /// Leaves an axis nothing that it grants or offers.
    pub(super) fn close(&mut self, axis: Axis) {
        let axis = self.axis(axis);
        (axis.base, axis.allow, axis.ask) = (Some(Base::Deny), Vec::new(), Vec::new());
    }

    /// The one place that a grant names, unless ours could reach further than the original's.
    pub(super) fn grantable(
        &mut self,
        context: &Context,
        text: &str,
        mut places: Vec<Place>,
    ) -> Option<Place> {
        let place = places.pop()?;
        let path = place.prefix(context);
        let cause = if !places.is_empty() {
            "it is unclear where it starts"
        } else if path.starts_with(context.workspace()) && context.host.canonical(&path) != path {
            // A grant follows links, so the repository would choose what is granted.
            "it leads through a link in the workspace"
        } else {
            return Some(place);
        };
        self.note(format!("`{text}` grants nothing: {cause}"));
        None
    }

    pub(super) fn deny(&mut self, axis: Axis, deny: impl Into<Deny>) -> Outcome {
        let deny = deny.into();
        self.exceptions += deny.except.len();
        if self.exceptions > MAX_EXCEPTIONS {
            return Err("its rules come to more than 20,000 exceptions".into());
        }
        if deny.path.is_rough {
            self.note(format!("`{}` stands in for a glob that has no exact equal", deny.path));
        }
        push_new(&mut self.axis(axis).deny, deny);
        Ok(())
    }

    pub(super) fn warn_about_bases(&mut self) {
        for axis in Axis::BOTH {
            if self.axis(axis).base == Some(Base::All) {
                self.note(format!(
                    "the original can {axis} the whole machine; remove the {axis} `base` to keep to the workspace"
                ));
            }
        }
    }

    pub(super) fn warn_about_variables(&mut self) {
        let places = self.axes.iter().flat_map(|axis| {
            axis.allow.iter().chain(&axis.ask).chain(axis.deny.iter().map(|deny| &deny.path))
        });
        for name in places.filter_map(Place::variable) {
            let note = format!(
                "`{name}` matches only that very name; if it is a variable, write `~` or the path"
            );
            push_new(&mut self.notes, note);
        }
    }

    /// Other tools bind only the agent's own reads, so their users never saw these rules stop git.
    pub(super) fn warn_about_git(&mut self) {
        let files = GIT_FILES.map(|file| Place::WORKSPACE.join(file));
        let covers = |place: &Place, file: &Place| file.lineage().any(|f| place.meet(&f).is_some());
        let stops_git = |deny: &&Deny| {
            let is_excepted = |file| deny.except.iter().any(|except| covers(except, file));
            files.iter().any(|file| covers(&deny.path, file) && !is_excepted(file))
        };
        let denies = self.axes.iter().flat_map(|axis| &axis.deny);
        let paths: Vec<_> = denies.filter(stops_git).map(|deny| deny.path.clone()).collect();
        for path in paths {
            let fix =
                if path.is_literal() { "remove it" } else { "give it `except = [\"./.git\"]`" };
            self.note(format!("the deny of `{path}` reaches into .git; to let git commit, {fix}"));
        }
    }
}
