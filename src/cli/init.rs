//! `axisfs init`

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context as _, bail};

use super::output::printable;
use super::policy_args::WorkspaceArg;
use crate::policy::import::importable;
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
        let context = self.workspace.context(Mode::Mount)?;
        let path = context.workspace().join(FILE_NAME);
        match File::create_new(&path).and_then(|mut file| file.write_all(TEMPLATE.as_bytes())) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                bail!("{} already exists, and was left as it is", path.display())
            }
            written => written.with_context(|| format!("cannot create {}", path.display()))?,
        }
        let mut out = io::stdout().lock();
        writeln!(out, "wrote {}", printable(&path))?;
        let found = importable(&context);
        if !found.is_empty() {
            // A redirection would replace the rules that are there, even if the import failed.
            writeln!(
                out,
                "Other tools have rules. To print them for copying into it, run in the workspace:"
            )?;
        }
        for file in found {
            // The names are fixed, so none needs quoting.
            let name = match file.strip_prefix(context.workspace()) {
                Ok(name) => name.into(),
                Err(_) => Path::new("~").join(file.strip_prefix(context.home())?),
            };
            writeln!(out, "  axisfs import {}", name.display())?;
        }
        Ok(())
    }
}
