//! The arguments that name a policy, shared by every command that resolves one.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use crate::policy::{
    Axis, Base, Context, Effect, Environment, Error, Layer, Mention, Mode, Policy, Saved,
    Statement, load_layers,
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

#[derive(clap::Args, Clone, Debug, Default, PartialEq)]
#[command(next_help_heading = "Policy")]
pub struct PolicyArgs {
    #[command(flatten)]
    pub workspace: WorkspaceArg,
    /// Use this file in place of the workspace's axisfs.toml
    #[arg(long = "policy", value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// The read axis's base: deny, workspace or all
    #[arg(long, value_name = "BASE")]
    pub read: Option<Base>,
    /// The write axis's base: deny, workspace or all
    #[arg(long, value_name = "BASE")]
    pub write: Option<Base>,
    /// Allow reading and writing
    #[arg(long, value_name = "PATTERN")]
    pub allow: Vec<OsString>,
    /// Allow reading
    #[arg(long, value_name = "PATTERN")]
    pub allow_read: Vec<OsString>,
    /// Allow writing, as far as it is readable
    #[arg(long, value_name = "PATTERN")]
    pub allow_write: Vec<OsString>,
    /// Hide
    #[arg(long, value_name = "PATTERN")]
    pub deny_read: Vec<OsString>,
    /// Refuse changes
    #[arg(long, value_name = "PATTERN")]
    pub deny_write: Vec<OsString>,
    /// Except a path from the built-in denies, and allow reading it
    #[arg(long, value_name = "PATH")]
    pub lift: Vec<OsString>,
    /// Attach a group to both axes
    #[arg(long, value_name = "ID")]
    pub group: Vec<String>,
    /// Drop a group
    #[arg(long, value_name = "ID")]
    pub no_group: Vec<String>,
}

impl PolicyArgs {
    pub fn resolve(&self, mode: Mode) -> Result<Policy, Error> {
        self.resolve_in(self.workspace.context(mode)?)
    }

    pub fn resolve_in(&self, context: Context) -> Result<Policy, Error> {
        let mut layers = load_layers(&context, self.file.as_deref())?;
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
