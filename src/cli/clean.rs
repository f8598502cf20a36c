//! `axisfs clean`

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::Context as _;

use super::output::say;
use crate::policy::{Context, Environment, Mode};
use crate::sandbox::delete_layer;

/// Delete the scratch layers, where `run` keeps what was written to caches and agents' settings
#[derive(clap::Args)]
pub struct Args {
    /// Only this workspace's [default: every workspace's]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let workspace = self.workspace.as_deref().unwrap_or(Path::new("/"));
        let own = Context::capture(Some(workspace), Mode::Mount, Environment::current()?)?
            .scratch_layer();
        let all = own.parent().context("a layer lies in a directory")?;
        let layers = match fs::read_dir(all) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            entries => entries.and_then(|list| list.map(|entry| Ok(entry?.path())).collect()),
        };
        let mut layers = layers.with_context(|| format!("cannot list {}", all.display()))?;
        layers.retain(|layer| self.workspace.is_none() || *layer == own);

        let mut deleted = 0;
        for layer in &layers {
            match delete_layer(layer)
                .with_context(|| format!("cannot delete {}", layer.display()))?
            {
                true => deleted += 1,
                false => say(format_args!("kept {}: it is in use by a session", layer.display())),
            }
        }
        let plural = if deleted == 1 { "" } else { "s" };
        Ok(writeln!(io::stdout(), "deleted {deleted} scratch layer{plural}")?)
    }
}
