//! `axisfs show`

use std::io::{self, Write as _};

use serde_json::Value;

use super::output::{json, say};
use super::subject::{Judge, Subject};
use crate::policy::{Audience, Format};
use crate::session::protocol::Request;

/// Print the policy in force, with the source of every rule
#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Print a paragraph that tells a model its limits
    #[arg(long, conflicts_with = "json")]
    prompt: bool,
    #[command(flatten)]
    subject: Subject,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let format = match (self.json, self.prompt) {
            (true, _) => Format::Json,
            (_, true) => Format::Prompt,
            _ => Format::Toml,
        };
        let text = match self.subject.judge()? {
            Judge::Own(policy) => {
                if format == Format::Toml {
                    policy.seek_withheld();
                    policy.withheld_notice().inspect(|notice| say(notice));
                }
                policy.describe(format, Audience::Owner)?
            }
            Judge::Session(mut target) => match target.client.call(&Request::Show { format })? {
                Value::String(text) => text,
                object => json(&object)?,
            },
        };
        Ok(writeln!(io::stdout(), "{}", text.trim_end())?)
    }
}
