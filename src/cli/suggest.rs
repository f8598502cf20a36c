//! `axisfs suggest`

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::log::{History, quoted};
use super::output::{json, printable};
use super::target::SessionArg;
use crate::policy::{
    Axis, BUILT_IN, Command, Context, Environment, Kind, Mode, Policy, Read, escape,
};
use crate::session::{Refused, Verdict};

/// Print the least TOML that would have allowed what a session refused
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    session: SessionArg,
}

struct Suggestion {
    /// Only the built-in groups.
    defaults: Policy,
    /// By axis.
    allows: [BTreeSet<PathBuf>; 2],
    /// Why a path is not among them.
    remarks: BTreeMap<PathBuf, String>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let History { workspace, entries, .. } = History::of(&self.session, false)?;
        let mode = Mode::Run(Command { name: "".into(), executable: None });
        let context = Context::capture(Some(&workspace), mode, Environment::current()?)?;
        let defaults = Policy::resolve(context.into(), Vec::new())?;
        let mut suggestion =
            Suggestion { defaults, allows: Default::default(), remarks: BTreeMap::new() };
        entries.iter().filter(|entry| !entry.is_notice()).for_each(|entry| suggestion.add(entry));
        Ok(io::stdout().write_all(suggestion.toml()?.as_bytes())?)
    }
}

impl Suggestion {
    fn add(&mut self, Refused { path, axis, verdict, rule, unreadable, .. }: &Refused) {
        let kind = if path.is_dir() { Kind::Directory } else { Kind::File };
        let by_default = self.defaults.judge(path, &kind);
        let mut rules =
            rule.iter().chain(by_default.read_rule.filter(|_| by_default.read < Read::Ask));
        let is_secret =
            rules.any(|it| it.source == BUILT_IN && it.group.as_deref() == Some("secrets"));
        let remark = match rule {
            _ if is_secret => {
                "is a secret, so it is not granted; `axisfs lift` would expose it".into()
            }
            Some(rule) if *verdict == Verdict::Ask => format!("needs approval under {rule}"),
            Some(rule) => format!("is denied by {rule}, which no allow overrides"),
            None if path.to_str().is_none() => "has a name that TOML cannot spell".into(),
            None if self.defaults.context().home().starts_with(path) => {
                "holds your whole home directory, so it is not granted".into()
            }
            None => {
                self.allows[*axis as usize].insert(path.clone());
                // Write never exceeds read.
                if *unreadable {
                    self.allows[Axis::Read as usize].insert(path.clone());
                }
                return;
            }
        };
        self.remarks.entry(path.clone()).or_insert(remark);
    }

    fn toml(&self) -> Result<String> {
        let mut text = String::new();
        for (path, remark) in &self.remarks {
            text += &format!("# {} {}\n", quoted(path), printable(remark));
        }
        for (axis, paths) in Axis::BOTH.iter().zip(&self.allows).filter(|(_, it)| !it.is_empty()) {
            text += &format!("{}[{axis}]\nallow = [\n", if text.is_empty() { "" } else { "\n" });
            let is_covered =
                |path: &Path| path.ancestors().skip(1).any(|above| paths.contains(above));
            for path in paths.iter().filter(|path| !is_covered(path)) {
                text += &format!("    {},\n", json(&self.pattern(path))?);
            }
            text += "]\n";
        }
        Ok(if text.is_empty() { "# Nothing was refused.\n".into() } else { text })
    }

    fn pattern(&self, path: &Path) -> String {
        let anchors = [("./", self.defaults.workspace()), ("~/", self.defaults.context().home())];
        let below = anchors
            .into_iter()
            .find_map(|(sign, root)| Some((sign, path.strip_prefix(root).ok()?)));
        let (sign, rest) = below.unwrap_or(("", path));
        format!("{sign}{}", String::from_utf8_lossy(&escape(rest.as_os_str().as_bytes())))
    }
}
