//! A policy put into words, the same whether a command or a running session is asked.

mod prompt;
mod show;
mod why;

use serde::{Deserialize, Serialize};

pub use why::Explanation;

use super::Policy;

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
}
