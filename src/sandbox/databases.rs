//! A home for the SQLite databases of agents that keep them in WAL mode.
//!
//! Through the view such a database serves one session at a time, because sessions do not share
//! mappings. These agents can be told where to keep it, so each workspace has a directory for that,
//! bound natively into all its sessions. Nothing outside a session ever opens what is in it.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::policy::Policy;

/// Where the directory appears. `/dev` is the one tree that can always be given a mount point.
pub const INSIDE: &str = "/dev/axisfs/databases";

/// A group, the variable that its agent obeys, and what follows the directory in its value.
const AGENTS: [(&str, &str, &str); 2] =
    [("codex", "CODEX_SQLITE_HOME", ""), ("opencode", "OPENCODE_DB", "/opencode.db")];

/// What to add to the command's environment. A place that the user chose is left alone.
pub fn variables(policy: &Policy) -> impl Iterator<Item = (&'static str, String)> {
    let attached =
        |id: &str| policy.merged().axes.iter().any(|axis| axis.groups.iter().any(|g| g == id));
    AGENTS
        .into_iter()
        .filter(move |(group, variable, _)| attached(group) && std::env::var_os(variable).is_none())
        .map(|(_, variable, file)| (variable, format!("{INSIDE}{file}")))
}

/// Makes the workspace's directory, if the command will use it.
pub fn prepare(policy: &Policy) -> Result<Option<PathBuf>> {
    if variables(policy).next().is_none() {
        return Ok(None);
    }
    let context = policy.context();
    let directory = context.dirs().state.join("databases-v1").join(context.workspace_key());
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&directory);
    let canonical = made.and_then(|()| directory.canonicalize());
    canonical.map(Some).with_context(|| format!("cannot make {}", directory.display()))
}
