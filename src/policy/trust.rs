//! The record of which content of a workspace's own policy file its user has approved.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::context::sha256_hex;
use super::layer::{FILE_NAME, read_file};
use super::merge::merge;
use super::{Context, Error, Layer, load_layers};

const VERSION: u32 = 1;
const MAX_RECORD_BYTES: u64 = 1 << 16;

#[derive(PartialEq, Serialize, Deserialize)]
struct Record {
    version: u32,
    workspace: String,
    sha256: String,
}

impl Record {
    fn new(context: &Context, content: &[u8]) -> Self {
        let workspace = context.workspace().display().to_string();
        Self { version: VERSION, workspace, sha256: sha256_hex(content) }
    }
}

fn directory(context: &Context) -> PathBuf {
    context.dirs().state.join("trust")
}

pub(super) fn record(context: &Context) -> PathBuf {
    directory(context).join(context.workspace_key())
}

/// A record that cannot be read trusts nothing.
pub(super) fn is_trusted(context: &Context, content: &[u8]) -> bool {
    let stored = context.host.read(&record(context), MAX_RECORD_BYTES).unwrap_or_default();
    serde_json::from_slice(&stored).ok() == Some(Record::new(context, content))
}

/// The workspace's policy file as it is now, checked and ready to be trusted.
pub struct Candidate {
    pub file: PathBuf,
    /// What trusting it puts in force.
    pub widens: Vec<String>,
    content: Vec<u8>,
}

impl Candidate {
    /// The file is read once, so what is shown and what is recorded cannot differ.
    pub fn read(context: &Context) -> Result<Self, Error> {
        let file = context.workspace().join(FILE_NAME);
        let content = read_file(context, &file)?
            .ok_or_else(|| Error::at(&file, "no such file; `axisfs init` writes one"))?;
        let mut layers = load_layers(context, Some("/dev/null".as_ref()))?;
        let last = layers.len() - 1;
        layers[last] = Layer::parse(&file, &content)?;
        merge(context, &layers)?;
        layers[last].untrusted = true;
        Ok(Self { widens: merge(context, &layers)?.left_out, file, content })
    }

    /// Replaces the workspace's record atomically.
    pub fn trust(&self, context: &Context) -> io::Result<()> {
        let (directory, key) = (directory(context), context.workspace_key());
        DirBuilder::new().recursive(true).mode(0o700).create(&directory)?;
        let draft = directory.join(format!("{key}.{}", std::process::id()));
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec(&Record::new(context, &self.content))?)?;
        file.sync_all()?;
        fs::rename(draft, directory.join(key))
    }
}
