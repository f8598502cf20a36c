//! Claude Code's `settings.json`: its `Read()` and `Edit()` rules, and its sandbox's paths.

use std::path::Path;

use serde::Deserialize;

use super::draft::push_new;
use super::ignore::{self, Line};
use super::place::Dialect;
use super::{Draft, Outcome, Place, check_count, holder, sandbox_runtime};
use crate::policy::{Axis, Base, Context, Effect};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Settings {
    permissions: Permissions,
    sandbox: sandbox_runtime::Settings,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Permissions {
    allow: Vec<String>,
    ask: Vec<String>,
    deny: Vec<String>,
    additional_directories: Vec<String>,
    default_mode: String,
    disable_bypass_permissions_mode: String,
}

/// One rule about files.
struct Rule<'t> {
    text: &'t str,
    axis: Axis,
    /// `None` for every use of the tool.
    path: Option<&'t str>,
}

pub(super) fn import(
    context: &Context,
    file: &Path,
    Settings { permissions, sandbox }: Settings,
    draft: &mut Draft,
) -> Outcome {
    let Permissions { allow, ask, deny, additional_directories, default_mode, .. } = &permissions;
    check_count(allow.len() + ask.len() + deny.len() + additional_directories.len())?;
    let sources = sources(context, file);
    let never_asks = default_mode == "dontAsk";
    if never_asks {
        draft.close(Axis::Write);
        draft.note("`dontAsk` refuses what would prompt: only what a rule allows is writable, and an ask is a deny");
    }
    sandbox.add_rules(context, &sources, draft)?;
    if sandbox.describes_a_sandbox() {
        sandbox_runtime::protect(false, draft)?;
    }
    for text in additional_directories {
        let (start, rest) = Place::start(text, &Place::WORKSPACE);
        draft.allow(Axis::Read, start.join(rest));
        match permissions.accepts_edits() {
            true => draft.allow(Axis::Write, start.join(rest)),
            false => {
                draft.note(format!("`{text}` is read-only, since editing there took a prompt"))
            }
        }
    }
    for rule in rules(allow, Effect::Allow, draft) {
        match (rule.axis, rule.path) {
            // It gives back what the mode took from the base.
            (Axis::Write, None) if never_asks => draft.allow(Axis::Write, Place::WORKSPACE),
            _ => rule.grant(context, &sources, draft),
        }
    }
    for rule in rules(ask, Effect::Ask, draft) {
        rule.ask(&sources, never_asks, draft)?;
    }
    if default_mode == "plan" {
        draft.close(Axis::Write);
        draft.note("`plan` changes no file, so nothing is writable, whatever a rule allows");
    }
    let denies = rules(deny, Effect::Deny, draft);
    for axis in Axis::BOTH {
        let mut relative = Vec::new();
        for rule in denies.iter().filter(|rule| rule.axis == axis) {
            rule.deny(&sources, &mut relative, draft)?;
        }
        ignore::deny_all(&relative, axis, draft)?;
    }
    Ok(())
}

impl Permissions {
    fn accepts_edits(&self) -> bool {
        let may_bypass = self.disable_bypass_permissions_mode != "disable";
        self.default_mode == "acceptEdits" || self.default_mode == "bypassPermissions" && may_bypass
    }
}

/// Where `/path` and the sandbox's relative paths may start. It depends on how Claude Code is given
/// the file.
fn sources(context: &Context, file: &Path) -> Vec<Place> {
    let (holder, is_nested) = holder(context, file, ".claude");
    let usual = [
        (context.home(), Place::of(context, &context.home().join(".claude"))),
        (context.workspace(), Place::WORKSPACE),
    ];
    if let Some((_, source)) = usual.iter().find(|(owner, _)| is_nested && *owner == holder) {
        return vec![source.clone()];
    }
    let real = |path: &Path| context.host.canonical(path);
    let links_here = |owner: &Path| {
        let nest = owner.join(".claude");
        file.parent().map(real) == Some(real(&nest))
            || ["settings.json", "settings.local.json"]
                .iter()
                .any(|n| real(&nest.join(n)) == real(file))
    };
    let linked = usual.into_iter().filter(|(owner, _)| links_here(owner));
    let mut sources: Vec<_> = linked.map(|(_, source)| source).collect();
    if sources.is_empty() {
        sources.push(Place::of(context, &holder));
        push_new(&mut sources, Place::WORKSPACE);
    }
    sources
}

fn rules<'t>(list: &'t [String], effect: Effect, draft: &mut Draft) -> Vec<Rule<'t>> {
    let (mut rules, mut others) = (Vec::new(), Vec::new());
    for text in list {
        let (tool, path) = text.trim().split_once('(').unwrap_or((text.trim(), ""));
        let path = Some(path.strip_suffix(')').unwrap_or(path)).filter(|p| !matches!(*p, "" | "*"));
        let restricts = effect != Effect::Allow && !path.is_some_and(|p| p.starts_with('!'));
        // Claude Code ignores a path given to its other file tools, but the intent is plain.
        let axes: &[Axis] = match tool {
            "Read" => &[Axis::Read],
            "Edit" => &[Axis::Write],
            "Glob" | "Grep" if restricts && path.is_some() => &[Axis::Read],
            "Write" if restricts => &[Axis::Write],
            "MultiEdit" | "NotebookEdit" if restricts && path.is_some() => &[Axis::Write],
            "*" if restricts => &Axis::BOTH,
            _ => &[],
        };
        others.extend(axes.is_empty().then(|| format!("`{text}`")));
        rules.extend(axes.iter().map(|&axis| Rule { text, axis, path }));
    }
    if !others.is_empty() {
        draft.note(format!("left out of `{effect}`, as no file rule: {}", others.join(", ")));
    }
    rules
}

/// The places that a path with one of the three prefixes names, or `None` for a relative one.
fn anchored(path: &str, sources: &[Place]) -> Option<Vec<Place>> {
    let (starts, rest) = match (path.strip_prefix("//"), path.strip_prefix("~/")) {
        (Some(rest), _) => (&[Place::ROOT][..], rest),
        (_, Some(rest)) => (&[Place::HOME][..], rest),
        _ => (sources, path.strip_prefix('/')?),
    };
    Some(starts.iter().map(|start| start.join_glob(rest, Dialect::Git).directory()).collect())
}

/// In a deny or an ask, `name/**` and `./name` match at any depth, as `name` does.
fn floating(path: &str) -> Place {
    let path = path.strip_prefix("./").unwrap_or(path);
    match path.strip_suffix("/**").unwrap_or(path).trim_end_matches('/') {
        "" | "." => Place::WORKSPACE,
        path => ignore::place(&Place::WORKSPACE, path).directory(),
    }
}

impl Rule<'_> {
    fn grant(&self, context: &Context, sources: &[Place], draft: &mut Draft) {
        let text = self.text;
        let Some(path) = self.path.filter(|path| !path.starts_with('!')) else {
            return draft.note(format!("`{text}` names no path, and grants nothing here"));
        };
        let relative = || vec![ignore::place(&Place::WORKSPACE, path).directory()];
        let places = anchored(path, sources).unwrap_or_else(relative);
        if let Some(place) = draft.grantable(context, text, places) {
            // Whoever may edit a file may read it.
            for axis in [Axis::Read, self.axis] {
                draft.allow(axis, place.clone());
            }
        }
    }

    fn ask(&self, sources: &[Place], never_asks: bool, draft: &mut Draft) -> Outcome {
        match self.path {
            None if never_asks => draft.close(self.axis),
            None => self.ask_everywhere(draft),
            Some(path) if path.starts_with('!') => {
                draft.note(format!("left out `{}`: an ask has no exceptions", self.text));
            }
            Some(path) => {
                for place in anchored(path, sources).unwrap_or_else(|| vec![floating(path)]) {
                    match never_asks {
                        true => draft.deny(self.axis, place)?,
                        false => push_new(&mut draft.axis(self.axis).ask, place),
                    }
                }
            }
        }
        Ok(())
    }

    /// The base is dropped, since an ask on `/` would also hold up the operating system's files.
    fn ask_everywhere(&self, draft: &mut Draft) {
        let axis = draft.axis(self.axis);
        let had_base = axis.base.replace(Base::Deny) != Some(Base::Deny);
        for place in had_base.then_some(Place::WORKSPACE).into_iter().chain(axis.allow.clone()) {
            push_new(&mut axis.ask, place);
        }
        draft.note(format!(
            "`{}` asks in the workspace and on the listed paths; the {} base is `deny`, which drops \
             the rest, temp directories included",
            self.text, self.axis
        ));
    }

    /// Relative rules are only collected, since a later `!` may take part of them back.
    fn deny(&self, sources: &[Place], relative: &mut Vec<Line>, draft: &mut Draft) -> Outcome {
        let Some(path) = self.path else {
            draft.close(self.axis);
            return Ok(());
        };
        if let Some(places) = anchored(path, sources) {
            return places.into_iter().try_for_each(|place| draft.deny(self.axis, place));
        }
        let glob = path.strip_prefix('!').unwrap_or(path);
        let negated = glob != path;
        let place = match negated {
            true => ignore::place(&Place::WORKSPACE, glob.trim_end_matches('/')).directory(),
            false => floating(glob),
        };
        let only_directories = negated && glob.trim_end_matches('*').ends_with('/');
        relative.push(Line { text: self.text.into(), place, negated, only_directories });
        Ok(())
    }
}
