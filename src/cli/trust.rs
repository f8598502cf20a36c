//! `axisfs trust`

use std::io::{self, Write};

use anyhow::Context as _;

use super::output::printable;
use super::policy_args::WorkspaceArg;
use crate::policy::{Candidate, Mode};

/// Let the workspace's axisfs.toml, as it is now, grant as well as deny
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    workspace: WorkspaceArg,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let context = self.workspace.context(Mode::Mount)?;
        let candidate = Candidate::read(&context)?;
        candidate.trust(&context).with_context(|| {
            format!("cannot record trust in {}", context.dirs().state.display())
        })?;
        let mut out = io::stdout().lock();
        writeln!(out, "trusted {}", printable(&candidate.file))?;
        for item in &candidate.widens {
            writeln!(out, "  now in force: {}", printable(item))?;
        }
        Ok(())
    }
}
