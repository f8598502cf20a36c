//! `axisfs init`

use std::fs::File;
use std::io::{self, Write};

use anyhow::Context as _;

use super::output::printable;
use super::policy_args::WorkspaceArg;
use crate::policy::{FILE_NAME, Mode};

/// It states no base, so it changes nothing until it is edited, whatever the user's defaults are.
const TEMPLATE: &str = r#"# What programs under axisfs may read and write in this project.
# `axisfs show` prints the result, and `axisfs why PATH` explains one path.
# Rules that grant apply only after `axisfs trust`, which must be run again after each edit.

# Except a path from the built-in denies:
# lift = [".env"]

[read]
# base = "workspace"    # deny, workspace or all
# allow = ["~/notes"]
# ask = ["~/Downloads"]
# A bare name matches at any depth; "./name" only at the top.
# deny = ["secrets", { path = "*.pem", except = ["fixtures"] }]

[write]
# base = "workspace"
# deny = ["./migrations", "Cargo.lock"]
"#;

/// Write a commented axisfs.toml in the workspace
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    workspace: WorkspaceArg,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let path = self.workspace.context(Mode::Mount)?.workspace().join(FILE_NAME);
        File::create_new(&path)
            .and_then(|mut file| file.write_all(TEMPLATE.as_bytes()))
            .with_context(|| format!("cannot create {}", path.display()))?;
        Ok(writeln!(io::stdout(), "wrote {}", printable(&path))?)
    }
}
