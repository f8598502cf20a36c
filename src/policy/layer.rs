//! The layers of a policy as they were loaded, before anything is merged.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::document::{AxisTable, Document, Either, GroupTable, Source, Words};
use super::host::read_all;
use super::{Axis, Base, Context, Effect, Error, Statement, trust};

/// The name of a workspace's own policy file.
pub const FILE_NAME: &str = "axisfs.toml";
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_RULES: usize = 20_000;
const MAX_GROUPS: usize = 1_000;

/// A group's id where a layer names it.
#[derive(Clone, Debug, PartialEq)]
pub struct Mention {
    pub id: String,
    pub source: String,
}

/// What one layer says about one axis, besides rules.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AxisLayer {
    pub base: Option<Base>,
    /// Takes no grant from earlier layers or from default groups.
    pub closed: bool,
    pub groups: Vec<Mention>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub name: Option<String>,
    pub source: String,
    pub statements: Vec<Statement>,
}

/// Where a layer is kept, as far as that matters when it is read again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Provenance {
    #[default]
    User,
    /// The workspace's own file, which has to be trusted.
    Workspace,
    Saved,
}

/// The most that one answer of the file service holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FileCaps {
    pub max_lines: u32,
    pub max_bytes: u32,
    pub max_entries: u32,
}

impl Default for FileCaps {
    fn default() -> Self {
        Self { max_lines: 5000, max_bytes: 2 << 20, max_entries: 2000 }
    }
}

/// One file, one command line, or one set of saved or live rules.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layer {
    /// Indexed by [`Axis`].
    pub axes: [AxisLayer; 2],
    pub statements: Vec<Statement>,
    pub groups: BTreeMap<String, Group>,
    pub default_groups: Vec<Mention>,
    pub without_groups: Vec<Mention>,
    /// Patterns that are excepted from every ask on an axis.
    pub approvals: Vec<(Axis, Vec<u8>)>,
    pub file_caps: Option<FileCaps>,
    pub provenance: Provenance,
    pub file: Option<PathBuf>,
    /// Only what narrows is applied.
    pub untrusted: bool,
}

/// The user's configuration, then the workspace's file or `policy_file` in its place.
/// Saved rules, flags and live changes are further layers, which the caller appends.
pub fn load_layers(context: &Context, policy_file: Option<&Path>) -> Result<Vec<Layer>, Error> {
    let mut layers = Vec::new();
    let config = context.dirs().config.join("config.toml");
    if let Some(bytes) = read_file(context, &config)? {
        layers.push(Layer::parse(&config, &bytes)?);
    }
    let file = match policy_file {
        Some(named) => context.cwd().join(named),
        None => context.workspace().join(FILE_NAME),
    };
    match read_file(context, &file)? {
        Some(bytes) => {
            let untrusted = policy_file.is_none() && !trust::is_trusted(context, &bytes);
            let provenance = policy_file.map_or(Provenance::Workspace, |_| Provenance::User);
            layers.push(Layer { untrusted, provenance, ..Layer::parse(&file, &bytes)? });
        }
        None if policy_file.is_some() => return Err(Error::at(&file, "no such policy file")),
        None => {}
    }
    Ok(layers)
}

/// `None` only if nothing has the name: a dangling link is a layer that cannot be read.
pub(super) fn read_file(context: &Context, file: &Path) -> Result<Option<Vec<u8>>, Error> {
    if file == Path::new("/dev/null") {
        return Ok(Some(Vec::new()));
    }
    match context.host.read(file, MAX_FILE_BYTES) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            match context.host.is_link(file) {
                true => Err(Error::at(file, "it is a link to a file that does not exist")),
                false => Ok(None),
            }
        }
        Err(error) => Err(Error::at(file, error)),
    }
}

/// Drains the nameless pipe that a shell passes for `<(...)` or `/dev/stdin`. `None` for anything
/// else, a FIFO in a directory included: that might never get a writer.
pub fn read_pipe(file: &Path) -> Result<Option<Vec<u8>>, Error> {
    let is_fifo = file.metadata().is_ok_and(|status| status.file_type().is_fifo());
    if !is_fifo || file.canonicalize().is_ok() {
        return Ok(None);
    }
    let bytes = File::open(file).and_then(|pipe| read_all(&pipe, MAX_FILE_BYTES));
    bytes.map(Some).map_err(|error| Error::at(file, error))
}

impl Layer {
    /// Parses the content of a policy file. Every pattern is checked, in use or not.
    pub fn parse(file: &Path, bytes: &[u8]) -> Result<Self, Error> {
        let source = Source::new(file.display().to_string(), bytes);
        let document: Document = source.parse()?;
        let place = |offset| source.place(offset);
        let mentions = |words: &Words| {
            let mention = |word: &toml::Spanned<String>| Mention {
                id: word.get_ref().clone(),
                source: place(word.span().start),
            };
            words.iter().map(mention).collect()
        };
        let mut layer = Self {
            default_groups: mentions(&document.default_groups),
            without_groups: mentions(&document.without_groups),
            file_caps: document.files,
            file: Some(file.into()),
            ..Self::default()
        };
        for (axis, form) in [(Axis::Read, document.read), (Axis::Write, document.write)] {
            layer.axes[axis as usize] = match form {
                None => continue,
                Some(Either::Short(base)) => {
                    AxisLayer { base: Some(base), closed: true, groups: Vec::new() }
                }
                Some(Either::Table(table)) => {
                    layer.statements.extend(Statement::from_table(axis, &table, &place)?);
                    let base = table.base.map(toml::Spanned::into_inner);
                    AxisLayer { base, closed: false, groups: mentions(&table.groups) }
                }
            };
        }
        layer.statements.extend(document.lift.iter().map(|word| {
            let source = place(word.span().start);
            Statement::new(Axis::Read, Effect::Lift, word.get_ref().as_bytes(), source)
        }));
        for (id, table) in document.groups {
            let group = Group::new(id.get_ref(), table, place(id.span().start), &place)?;
            layer.groups.insert(id.into_inner(), group);
        }
        let grouped = layer.groups.values().flat_map(|group| &group.statements);
        let statements = layer.statements.iter().chain(grouped);
        if layer.groups.len() > MAX_GROUPS || statements.clone().count() > MAX_RULES {
            return Err(Error::at(file, "a file may have 20,000 rules and 1,000 groups at most"));
        }
        for statement in statements {
            for text in statement.except.iter().chain([&statement.pattern]) {
                statement.parse(text)?;
            }
        }
        Ok(layer)
    }
}

impl Group {
    pub(super) fn new(
        id: &str,
        table: GroupTable,
        source: String,
        place: &impl Fn(usize) -> String,
    ) -> Result<Self, Error> {
        let mut statements = Vec::new();
        for (axis, table) in [(Axis::Read, &table.read), (Axis::Write, &table.write)] {
            let AxisTable { base, groups, .. } = table;
            if let Some(span) = base.as_ref().map(|b| b.span()).or(groups.first().map(|g| g.span()))
            {
                return Err(Error::new(place(span.start), "a group has no `base` and no `groups`"));
            }
            statements.extend(Statement::from_table(axis, table, place)?);
        }
        for statement in &mut statements {
            statement.rule.group = Some(id.into());
        }
        Ok(Self { name: table.name, source, statements })
    }
}
