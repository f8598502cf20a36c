//! The arguments that name a policy, shared by every command that resolves one.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use clap::builder::{PathBufValueParser, PossibleValuesParser, TypedValueParser};

use crate::policy::{
    Axis, Base, Context, Effect, Environment, Error, Layer, Mention, Mode, Policy, Saved,
    Statement, load_layers, read_pipe,
};

#[derive(clap::Args, Clone, Debug, Default, PartialEq)]
pub struct WorkspaceArg {
    /// The project's directory [default: the enclosing git top level, else the current directory]
    #[arg(long = "workspace", value_name = "DIR", id = "workspace_dir")]
    pub directory: Option<PathBuf>,
}

impl WorkspaceArg {
    pub fn context(&self, mode: Mode) -> Result<Context, Error> {
        Context::capture(self.directory.as_deref(), mode, Environment::current()?)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct PolicyFile {
    pub path: PathBuf,
    /// Read along with the arguments, since a daemon inherits no descriptor.
    pub piped: Option<Vec<u8>>,
}

fn policy_file() -> impl TypedValueParser<Value = PolicyFile> {
    PathBufValueParser::new()
        .try_map(|path| read_pipe(&path).map(|piped| PolicyFile { path, piped }))
}

pub fn base() -> impl TypedValueParser<Value = Base> {
    PossibleValuesParser::new(["deny", "workspace", "all"]).try_map(|word| word.parse())
}

#[derive(clap::Args, Clone, Debug, Default, PartialEq)]
#[command(next_help_heading = "Policy")]
pub struct PolicyArgs {
    #[command(flatten)]
    pub workspace: WorkspaceArg,
    /// Use this file or pipe in place of the workspace's axisfs.toml, and trust it
    #[arg(long = "policy", value_name = "FILE", value_parser = policy_file())]
    #[arg(value_hint = clap::ValueHint::FilePath)]
    pub file: Option<PolicyFile>,
    /// What is readable before any rule
    #[arg(long, value_name = "BASE", value_parser = base())]
    pub read: Option<Base>,
    /// What is writable before any rule
    #[arg(long, value_name = "BASE", value_parser = base())]
    pub write: Option<Base>,
    /// Allow reading and writing a path or glob, and all below it
    #[arg(long, value_name = "PATTERN")]
    pub allow: Vec<OsString>,
    /// Allow reading
    #[arg(long, value_name = "PATTERN")]
    pub allow_read: Vec<OsString>,
    /// Allow writing, as far as it is readable
    #[arg(long, value_name = "PATTERN")]
    pub allow_write: Vec<OsString>,
    /// Hide what matches; a bare name or '*.pem' matches at any depth, ./name only here
    #[arg(long, value_name = "PATTERN")]
    pub deny_read: Vec<OsString>,
    /// Make what matches read-only
    #[arg(long, value_name = "PATTERN")]
    pub deny_write: Vec<OsString>,
    /// Except a path from the built-in denies, and allow reading it
    #[arg(long, value_name = "PATH")]
    pub lift: Vec<OsString>,
    /// Add a group of rules, such as `claude` or one from a policy file
    #[arg(long, value_name = "ID")]
    pub group: Vec<String>,
    /// Leave out a group of rules, such as `secrets` or `host-hooks`
    #[arg(long, value_name = "ID")]
    pub no_group: Vec<String>,
}

impl PolicyArgs {
    pub fn resolve(&self, mode: Mode) -> Result<Policy, Error> {
        self.resolve_in(self.workspace.context(mode)?)
    }

    pub fn resolve_in(&self, context: Context) -> Result<Policy, Error> {
        let mut layers = match &self.file {
            Some(PolicyFile { path, piped: Some(bytes) }) => {
                let mut layers = load_layers(&context, Some("/dev/null".as_ref()))?;
                // There is no file to guard, or to read again.
                layers.push(Layer { file: None, ..Layer::parse(path, bytes)? });
                layers
            }
            file => load_layers(&context, file.as_ref().map(|file| &*file.path))?,
        };
        layers.push(Saved::read(&context)?.layer());
        layers.push(self.layer(&context));
        let policy = Policy::resolve(Arc::new(context), layers)?;
        policy.check_typed_allows()?;
        Ok(policy)
    }

    fn layer(&self, context: &Context) -> Layer {
        let source = |flag: &str| format!("flag --{flag}");
        let mentions = |flag, ids: &[String]| -> Vec<_> {
            ids.iter().map(|id| Mention { id: id.clone(), source: source(flag) }).collect()
        };
        let mut layer =
            Layer { without_groups: mentions("no-group", &self.no_group), ..Layer::default() };
        for (axis, base) in layer.axes.iter_mut().zip([self.read, self.write]) {
            (axis.base, axis.groups) = (base, mentions("group", &self.group));
        }
        for (flag, axis, effect, patterns) in self.rules() {
            layer.statements.extend(patterns.iter().map(|pattern| Statement {
                typed_in: Some(context.typed_in().into()),
                ..Statement::new(axis, effect, pattern.as_bytes(), source(flag))
            }));
        }
        layer
    }

    /// Each flag that states rules, with its patterns.
    pub fn rules(&self) -> [(&str, Axis, Effect, &Vec<OsString>); 7] {
        [
            ("allow", Axis::Read, Effect::Allow, &self.allow),
            ("allow", Axis::Write, Effect::Allow, &self.allow),
            ("allow-read", Axis::Read, Effect::Allow, &self.allow_read),
            ("allow-write", Axis::Write, Effect::Allow, &self.allow_write),
            ("deny-read", Axis::Read, Effect::Deny, &self.deny_read),
            ("deny-write", Axis::Write, Effect::Deny, &self.deny_write),
            ("lift", Axis::Read, Effect::Lift, &self.lift),
        ]
    }
}
