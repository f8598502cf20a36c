//! `axisfs doctor`

mod machine;
mod trial;

use std::process::ExitCode;

use super::output::{print_line, printable};
use super::policy_args::PolicyArgs;
use crate::policy::{Axis, Mode};

/// Check the machine and the policy, try a real mount, and say how to fix what fails
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    policy: PolicyArgs,
}

/// What one check found. A warning or failure says how to mend it.
enum Finding {
    Ok(String),
    /// axisfs works, with less protection or speed, or not in this directory.
    Warning(String),
    Failure(String),
}

impl Finding {
    fn of(result: Result<(), impl std::fmt::Display>, good: &str) -> Self {
        result.map_or_else(|error| Self::Failure(format!("{error:#}")), |()| Self::Ok(good.into()))
    }
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let checks: [(&str, &dyn Fn() -> Finding); 8] = [
            ("/dev/fuse", &machine::device),
            ("fusermount3", &machine::fusermount),
            ("user namespaces", &machine::namespaces),
            ("Landlock", &machine::landlock),
            ("watch limits", &machine::watches),
            ("policy", &|| self.policy()),
            ("trial mount", &trial::mount),
            ("trial run", &trial::run),
        ];
        let mut status = ExitCode::SUCCESS;
        for (name, check) in checks {
            let (word, text) = match check() {
                Finding::Ok(text) => ("ok", text),
                Finding::Warning(text) => ("warn", text),
                Finding::Failure(text) => {
                    status = ExitCode::FAILURE;
                    ("FAIL", text)
                }
            };
            print_line(format_args!("{word:<4}  {name:<15}  {}", printable(text)))?;
        }
        Ok(status)
    }

    fn policy(&self) -> Finding {
        let mut arguments = self.policy.clone();
        // A new user's first `doctor` is typed at home, where their own layer can still be checked.
        let no_workspace = arguments.workspace.context(Mode::Mount).err();
        if no_workspace.is_some() && arguments.workspace.directory.is_none() {
            arguments.workspace.directory = Some(".".into());
        }
        let policy = match arguments.resolve(Mode::Mount) {
            Ok(policy) => policy,
            Err(error) => return Finding::Failure(error.to_string()),
        };
        if let Some(error) = no_workspace {
            return Finding::Warning(format!("`run` will not start in {error}"));
        }
        if let Some(notice) = policy.trust_notice() {
            return Finding::Warning(notice.to_string());
        }
        let merged = policy.merged();
        let [read, write] = Axis::BOTH.map(|axis| merged.axes[axis as usize].base);
        let groups = merged.statements.iter().filter_map(|s| s.rule.group.as_deref());
        let groups = Vec::from_iter(std::collections::BTreeSet::from_iter(groups));
        Finding::Ok(format!(
            "{}: read {read}, write {write}, groups: {}",
            policy.workspace().display(),
            if groups.is_empty() { "none".into() } else { groups.join(", ") },
        ))
    }
}
