//! Rules that a person adds by command, and the store of those that outlive their session.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::layer::{Provenance, read_file};
use super::{Axis, Context, Effect, Error, Layer, Statement, Text, escape};

pub(super) const SAVED: &str = "saved grant";
const VERSION: u32 = 1;
/// Keeps a store well below the size at which it could no longer be read.
const MAX_STORE_BYTES: usize = 1 << 19;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Allow,
    Deny,
    Lift,
    /// Allows, and excepts from every ask on the axis.
    Approve,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Amendment {
    pub verb: Verb,
    pub axis: Axis,
    pub pattern: Text,
    /// Where a relative pattern starts.
    pub from: Text,
}

impl Amendment {
    pub fn approving(axis: Axis, path: &Path) -> Self {
        let pattern = Text(escape(path.as_os_str().as_bytes()));
        Self { verb: Verb::Approve, axis, pattern, from: Path::new("/").into() }
    }

    /// The pattern taken as a path.
    pub fn path(&self, home: &Path) -> PathBuf {
        let pattern = self.plain();
        pattern
            .strip_prefix("~")
            .map_or_else(|_| self.from.path().join(pattern), |rest| home.join(rest))
    }

    fn plain(&self) -> &Path {
        let pattern = self.pattern.path();
        pattern.parent().filter(|_| pattern.ends_with("**")).unwrap_or(pattern)
    }

    /// Whether the two patterns are spellings of one.
    pub fn names_the_same(&self, other: &Self, home: &Path) -> bool {
        let at_any_depth = self.verb == Verb::Deny && self.plain().components().count() == 1;
        self.axis == other.axis
            && (self.path(home) == other.path(home)
                || at_any_depth && self.plain() == other.plain())
    }
}

impl Layer {
    /// `source` says where the amendments were stated.
    pub fn of(amendments: &[Amendment], source: &str) -> Self {
        let mut layer = Self::default();
        for Amendment { verb, axis, pattern, from } in amendments {
            let effect = match verb {
                Verb::Allow | Verb::Approve => Effect::Allow,
                Verb::Deny => Effect::Deny,
                Verb::Lift => Effect::Lift,
            };
            let statement = Statement::new(*axis, effect, &pattern.0, source.into());
            layer.statements.push(Statement { typed_in: Some(from.path().into()), ..statement });
            layer.approvals.extend((*verb == Verb::Approve).then(|| (*axis, pattern.0.clone())));
        }
        layer
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    version: u32,
    workspace: Text,
    rules: Vec<Amendment>,
}

/// A workspace's saved rules.
pub struct Saved {
    pub rules: Vec<Amendment>,
    file: PathBuf,
    workspace: Text,
    _turn: Option<File>,
}

impl Saved {
    pub(super) fn file(context: &Context) -> PathBuf {
        context.dirs().state.join("grants").join(context.workspace_key() + ".json")
    }

    pub fn read(context: &Context) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let file = Self::file(context);
        let damaged = |cause: String| Error::at(&file, format!("{cause}; mend or delete the file"));
        let parse = |bytes: Vec<u8>| match serde_json::from_slice(&bytes) {
            Ok(Versioned { version }) if version != VERSION => {
                Err(damaged(format!("this axisfs cannot read version {version} of saved rules")))
            }
            _ => serde_json::from_slice::<Stored>(&bytes).map_err(|e| damaged(e.to_string())),
        };
        let stored = read_file(context, &file)?.map(parse).transpose()?;
        let rules = stored.map(|stored| stored.rules).unwrap_or_default();
        Ok(Self { rules, file, workspace: context.workspace().into(), _turn: None })
    }

    /// Reads them for a change, which nobody else can make until the result is dropped.
    pub fn edit(context: &Context) -> Result<Self, Error> {
        let directory = context.dirs().state.join("grants");
        let take_turn = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&directory)?;
            let turn = File::open(&directory)?;
            turn.lock().map(|()| turn)
        };
        let turn = take_turn().map_err(|error| Error::at(&directory, error))?;
        Ok(Self { _turn: Some(turn), ..Self::read(context)? })
    }

    pub fn layer(&self) -> Layer {
        Layer { provenance: Provenance::Saved, ..Layer::of(&self.rules, SAVED) }
    }

    /// Replaces the store atomically.
    pub fn write(self) -> Result<(), Error> {
        let stored = Stored { version: VERSION, workspace: self.workspace, rules: self.rules };
        let draft = self.file.with_extension("new");
        let replace = || {
            let bytes = serde_json::to_vec_pretty(&stored)?;
            if bytes.len() > MAX_STORE_BYTES {
                return Err(io::Error::other("it is full; move some rules to a policy file"));
            }
            let mut file =
                File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
            file.write_all(&bytes)?;
            file.sync_all()?;
            fs::rename(&draft, &self.file)
        };
        replace().map_err(|error| Error::at(&self.file, error))
    }
}
