//! `axisfs run` with `--parent`, or inside a session

use std::os::fd::AsFd;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::output::say;
use super::policy_args::{PolicyArgs, PolicyFile};
use super::target::Target;
use crate::policy::{Amendment, Effect, Text, Verb};
use crate::sandbox::{self, Options, Parent};
use crate::session::Child;
use crate::session::protocol::Request;

pub fn run(mut parent: Target, policy: &PolicyArgs, options: Options) -> Result<ExitCode> {
    let cwd = parent.on_host(&std::env::current_dir().context("the current directory")?);
    let request = Request::Child(describe(&parent, policy, &options, &cwd)?.into());
    let (channel, far) = Parent::pair()?;
    let notes: Vec<String> = parent.client.call_with(&request, Some(far.as_fd()))?;
    drop((parent, far));
    notes.iter().filter(|_| !options.quiet).for_each(say);
    let outcome = channel.run(&cwd, options)?;
    outcome.remarks.iter().for_each(say);
    Ok(sandbox::exit_like(outcome.status))
}

fn read(PolicyFile { path, piped }: &PolicyFile) -> Result<(Text, String)> {
    let bytes = piped.clone().map_or_else(|| std::fs::read(path), Ok)?;
    Ok((Text::from(path), String::from_utf8(bytes)?))
}

fn describe(parent: &Target, policy: &PolicyArgs, options: &Options, cwd: &Path) -> Result<Child> {
    let named = |path: &Path| path.display().to_string();
    let workspace = policy.workspace.directory.as_ref();
    let workspace = workspace.map(|it| it.canonicalize().with_context(|| named(it))).transpose()?;
    let workspace = workspace.map(|it| parent.on_host(&it));
    let file = policy.file.as_ref().map(|file| read(file).with_context(|| named(&file.path)));

    let root = workspace.as_deref().unwrap_or(parent.hello.workspace.path());
    let from = Text::from(if cwd.starts_with(root) { cwd } else { root });
    let mut rules = Vec::new();
    for (_, axis, effect, patterns) in policy.rules() {
        let verb = match effect {
            Effect::Deny => Verb::Deny,
            Effect::Lift => Verb::Lift,
            _ => Verb::Allow,
        };
        let patterns = patterns.iter().map(|it| Text::from(&parent.on_host(it.as_ref())));
        rules.extend(patterns.map(|pattern| Amendment { verb, axis, pattern, from: from.clone() }));
    }
    Ok(Child {
        name: options.name.clone(),
        command: Text::from(&options.command[0]),
        executable: options.executable.as_ref().map(Text::from),
        fixed: options.fixed,
        workspace: workspace.as_ref().map(Text::from),
        file: file.transpose()?,
        bases: [policy.read, policy.write],
        rules,
        groups: policy.group.clone(),
        without_groups: policy.no_group.clone(),
    })
}
