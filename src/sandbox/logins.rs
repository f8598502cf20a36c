//! Carries a later login on the host into a scratch layer.
//!
//! These agents keep their account in a file that can also name commands, so it is scratch, and the
//! layer's copy would hide the host's for good.

use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use serde_json::{Map, Value};

use super::root;
use crate::policy::{self, Kind, Policy};
use crate::view::SCRATCH_FILES;

const MAX_BYTES: u64 = 64 << 20;

/// Claude Code's record of each project, in which the layer knows its own workspace best.
const PROJECTS: &str = "projects";

/// To be called before the layer is served.
pub fn follow_host(policy: &Policy, layer: &Path) {
    let place = |variable, default: &str| {
        let moved = std::env::var_os(variable).map(PathBuf::from).filter(|it| it.is_absolute());
        moved.unwrap_or_else(|| policy.context().home().join(default))
    };
    for file in [
        place("CLAUDE_CONFIG_DIR", "").join(".claude.json"),
        place("XDG_DATA_HOME", ".local/share").join("opencode/auth.json"),
    ] {
        // Mostly there is no copy. One that cannot be merged is the agent's to deal with.
        let _ = merge(policy, layer, &file);
    }
}

/// If the host's file is the newer, its keys replace those of the layer's copy.
fn merge(policy: &Policy, layer: &Path, file: &Path) -> Result<()> {
    let file = file.canonicalize()?;
    ensure!(policy.judge(&file, &Kind::File).read == policy::Read::Allow);
    // Sessions write the layer, so nothing in it is followed or waited for.
    let inside = layer.canonicalize()?.join(SCRATCH_FILES).join(root::relative(&file));
    let (parent, name) = inside.parent().zip(inside.file_name()).context("no name")?;
    let directory = root::open(CWD, parent)?;
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let copy = openat2(&directory, name, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
    let (copy, host) = (File::from(copy), File::open(&file)?);
    ensure!(host.metadata()?.modified()? > copy.metadata()?.modified()?);

    let (mut merged, mut newer) = (parse(copy)?, parse(host)?);
    if merged.contains_key(PROJECTS) {
        newer.remove(PROJECTS);
    }
    merged.extend(newer);
    let directory = PathBuf::from(format!("/proc/self/fd/{}", directory.as_raw_fd()));
    let mut staged = tempfile::NamedTempFile::new_in(&directory)?;
    staged.write_all(&serde_json::to_vec_pretty(&merged)?)?;
    Ok(staged.persist(directory.join(name)).map(drop)?)
}

fn parse(file: File) -> Result<Map<String, Value>> {
    Ok(serde_json::from_reader(BufReader::new(file.take(MAX_BYTES)))?)
}
