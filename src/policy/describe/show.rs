//! The whole policy, as JSON or as TOML.

use std::fmt::Write as _;

use serde::Serialize;
use serde_json::{Value, json as value};

use super::Audience;
use crate::policy::{Axis, Effect, MergedAxis, Only, Policy, Rule, Statement, json, printable};

const EFFECTS: [Effect; 5] =
    [Effect::Allow, Effect::Scratch, Effect::Lift, Effect::Ask, Effect::Deny];

#[derive(Serialize)]
struct Entry<'p> {
    #[serde(flatten)]
    rule: &'p Rule,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    except: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    only: Option<Only>,
}

fn entries(policy: &Policy, axis: Axis, effect: Effect) -> impl Iterator<Item = Entry<'_>> {
    let statements = policy.statements_in_force().into_iter();
    statements.filter(move |s| (s.axis, s.effect) == (axis, effect)).map(|statement| {
        let Statement { rule, except, only, .. } = statement;
        let except = except.iter().map(|text| String::from_utf8_lossy(text).into()).collect();
        Entry { rule, except, only: *only }
    })
}

pub fn as_json(policy: &Policy, audience: Audience) -> Value {
    let merged = policy.merged();
    let [read, write] = Axis::BOTH.map(|axis| {
        let MergedAxis { closed, groups, .. } = &merged.axes[axis as usize];
        let base = policy.base_in_force(axis);
        let mut object = value!({ "base": base, "closed": closed, "groups": groups });
        for effect in EFFECTS {
            object[effect.to_string()] = value!(Vec::from_iter(entries(policy, axis, effect)));
        }
        object
    });
    value!({
        "workspace": policy.workspace().to_string_lossy(),
        "mode": if policy.context().mode().is_run() { "run" } else { "mount" },
        "read": read,
        "write": write,
        "group_names": merged.group_names,
        "narrowing": policy.narrowing_for(audience),
        "left_out": merged.left_out,
        "refusing": policy.refused_axis(),
    })
}

/// Laid out as a policy file is: the axes' own rules, then each group's.
pub fn as_toml(policy: &Policy, audience: Audience) -> anyhow::Result<String> {
    let merged = policy.merged();
    let mut text = format!("workspace = {}\n", json(&policy.workspace().to_string_lossy())?);
    if let Some(axis) = policy.refused_axis() {
        writeln!(text, "refusing = \"{axis}\"  # all of it, for now")?;
    }
    for axis in Axis::BOTH {
        let MergedAxis { closed, groups, .. } = &merged.axes[axis as usize];
        let base = policy.base_in_force(axis);
        let remark = if *closed { "  # closed" } else { "" };
        writeln!(text, "\n[{axis}]\nbase = \"{base}\"{remark}\ngroups = {}", json(groups)?)?;
        write_lists(&mut text, policy, axis, None)?;
    }
    let [read, write] = &merged.axes;
    for id in read.groups.iter().chain(write.groups.iter().filter(|id| !read.groups.contains(id))) {
        let is_bare = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        let key = if !id.is_empty() && id.chars().all(is_bare) { id.clone() } else { json(id)? };
        writeln!(text, "\n[groups.{key}]")?;
        if let Some(name) = merged.group_names.get(id) {
            writeln!(text, "name = {}", json(name)?)?;
        }
        for axis in Axis::BOTH {
            write_lists(&mut text, policy, axis, Some(id))?;
        }
    }
    let narrowing = policy.narrowing_for(audience);
    writeln!(text, "\n[narrowing]\nnarrowed = {}", narrowing.narrowed)?;
    writeln!(text, "dropped_roots = {}", json(&narrowing.dropped_roots)?)?;
    writeln!(text, "lost_unbounded = {}", narrowing.lost_unbounded)?;
    Ok(text)
}

fn write_lists(
    text: &mut String,
    policy: &Policy,
    axis: Axis,
    group: Option<&String>,
) -> anyhow::Result<()> {
    for effect in EFFECTS {
        let mut lines = String::new();
        for entry in entries(policy, axis, effect).filter(|e| e.rule.group.as_ref() == group) {
            writeln!(lines, "    {},  # {}", entry.as_toml()?, printable(&entry.rule.source))?;
        }
        if !lines.is_empty() {
            let prefix = group.map(|_| format!("{axis}.")).unwrap_or_default();
            writeln!(text, "{prefix}{effect} = [\n{lines}]")?;
        }
    }
    Ok(())
}

impl Entry<'_> {
    fn as_toml(&self) -> anyhow::Result<String> {
        let path = json(&self.rule.pattern)?;
        let mut rest = self.only.map(|only| format!(", only = \"{only}\"")).unwrap_or_default();
        if !self.except.is_empty() {
            write!(rest, ", except = {}", json(&self.except)?)?;
        }
        Ok(if rest.is_empty() { path } else { format!("{{ path = {path}{rest} }}") })
    }
}
