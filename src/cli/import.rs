//! `axisfs import`

use std::fmt::Write as _;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use super::output::{json, printable, say};
use super::policy_args::WorkspaceArg;
use crate::policy::import::{AxisDraft, Deny, Draft, Place, import};
use crate::policy::{Axis, Error, Layer, Mode};

/// Print another tool's file rules as a policy that allows no more than they do
#[derive(clap::Args)]
pub struct Args {
    /// Claude Code's or sandbox-runtime's settings, Codex's config.toml, or an ignore file
    file: PathBuf,
    #[command(flatten)]
    workspace: WorkspaceArg,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let draft = import(&self.workspace.context(Mode::Mount)?, &self.file)?;
        let text = document(&self.file, &draft)?;
        Layer::parse(&self.file, text.as_bytes())
            .map_err(|error| Error { place: self.file.display().to_string(), ..error })?;
        if !io::stdout().is_terminal() {
            draft.notes.iter().for_each(say);
        }
        Ok(io::stdout().write_all(text.as_bytes())?)
    }
}

fn document(file: &Path, draft: &Draft) -> anyhow::Result<String> {
    let mut text = format!("# Imported from {}, read as {}.\n", printable(file), draft.format);
    if draft.axes.iter().any(|axis| !axis.allow.is_empty() || axis.base.is_some()) {
        text += "# As axisfs.toml, its grants apply only after `axisfs trust`.\n";
    }
    for note in &draft.notes {
        writeln!(text, "# Note: {}", printable(note))?;
    }
    for (axis, table) in Axis::BOTH.iter().zip(&draft.axes) {
        if *table == AxisDraft::default() {
            continue;
        }
        writeln!(text, "\n[{axis}]")?;
        if let Some(base) = table.base {
            writeln!(text, "base = \"{base}\"")?;
        }
        let denies = table.deny.iter().map(deny).collect::<anyhow::Result<_>>()?;
        let lists =
            [("allow", quoted(&table.allow)?), ("ask", quoted(&table.ask)?), ("deny", denies)];
        for (key, items) in lists.iter().filter(|(_, items)| !items.is_empty()) {
            writeln!(text, "{key} = [\n    {},\n]", items.join(",\n    "))?;
        }
    }
    Ok(text)
}

fn quoted(places: &[Place]) -> anyhow::Result<Vec<String>> {
    places.iter().map(|place| json(&place.to_string())).collect()
}

fn deny(Deny { path, except, only_files }: &Deny) -> anyhow::Result<String> {
    let (path, mut limits) = (json(&path.to_string())?, String::new());
    if !except.is_empty() {
        write!(limits, ", except = [{}]", quoted(except)?.join(", "))?;
    }
    if *only_files {
        limits += ", only = \"files\"";
    }
    Ok(if limits.is_empty() { path } else { format!("{{ path = {path}{limits} }}") })
}
