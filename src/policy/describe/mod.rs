//! A policy put into words, the same whether a command or a running session is asked.

mod prompt;
mod show;
mod why;

use serde::{Deserialize, Serialize};

pub use why::Explanation;

use super::{Axis, Base, Effect, Policy, Statement};

/// Who is asking.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    Owner,
    /// A program under the policy, which must not learn what exists where it cannot look.
    Confined,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Json,
    Toml,
    Prompt,
}

impl Policy {
    pub fn describe(&self, format: Format, audience: Audience) -> anyhow::Result<String> {
        match format {
            Format::Json => super::json(&show::as_json(self, audience)),
            Format::Toml => show::as_toml(self, audience),
            Format::Prompt => prompt::prompt(self),
        }
    }

    /// This policy, then those that it must stay within.
    fn lineage(&self) -> impl Iterator<Item = &Policy> {
        std::iter::successors(Some(self), |policy| policy.parent.as_deref())
    }

    /// Its own statements, and the limits that an ancestor has been given since it started.
    fn statements_in_force(&self) -> Vec<&Statement> {
        let mut statements = Vec::from_iter(&self.merged().statements);
        for limit in self.lineage().skip(1).flat_map(|ancestor| &ancestor.merged().statements) {
            if matches!(limit.effect, Effect::Deny | Effect::Ask) && !statements.contains(&limit) {
                statements.push(limit);
            }
        }
        statements
    }

    pub fn base_in_force(&self, axis: Axis) -> Base {
        self.lineage().map(|policy| policy.bases()[axis as usize]).fold(Base::All, Base::min)
    }

    /// The axis that is refused whatever the rules say. Read takes write with it.
    fn refused_axis(&self) -> Option<Axis> {
        let vetoes =
            |axis: &Axis| self.lineage().flat_map(|it| &it.veto).any(|it| it.axis == *axis);
        Axis::BOTH.into_iter().find(vetoes)
    }
}
