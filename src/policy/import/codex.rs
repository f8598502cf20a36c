//! Codex's `config.toml`: a profile maps paths to access, and the most specific entry wins.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::Deserialize;

use super::place::Dialect;
use super::{Deny, Draft, Outcome, Place, check_count};
use crate::policy::document::Either;
use crate::policy::{Axis, Base, Context};

const ROOTS: &str = ":workspace_roots";

/// Read-only in a writable directory, unless an entry says otherwise.
const PROTECTED: [&str; 4] = [".git", ".agents", ".aws", ".codex"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Config {
    default_permissions: Option<String>,
    permissions: BTreeMap<String, Profile>,
    sandbox_mode: Option<String>,
    sandbox_workspace_write: WorkspaceWrite,
    profile: Option<String>,
    profiles: BTreeMap<String, Preset>,
}

/// A table under `profiles`, which overrides the top level. It is no permission profile.
#[derive(Deserialize)]
struct Preset {
    sandbox_mode: Option<String>,
    #[serde(flatten)]
    others: toml::Table,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Profile {
    extends: Option<String>,
    workspace_roots: BTreeMap<String, bool>,
    filesystem: Filesystem,
}

#[derive(Default, Deserialize)]
struct Filesystem {
    #[serde(rename = "glob_scan_max_depth")]
    _depth: Option<u32>,
    #[serde(flatten)]
    entries: BTreeMap<String, Either<Access, BTreeMap<String, Access>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WorkspaceWrite {
    writable_roots: Vec<String>,
    exclude_slash_tmp: bool,
    exclude_tmpdir_env_var: bool,
}

/// On one path, the greatest wins.
#[derive(Clone, Copy, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "lowercase")]
enum Access {
    Read,
    Write,
    #[serde(alias = "none")]
    Deny,
}

/// A profile with all that it extends.
#[derive(Default)]
struct Flat {
    roots: BTreeMap<String, bool>,
    /// By key and the path below it.
    entries: BTreeMap<(String, String), Access>,
}

pub(super) fn is_config(text: &str) -> bool {
    toml::from_str::<Config>(text).is_ok_and(|config| {
        let chosen = config.default_permissions.or(config.sandbox_mode).or(config.profile);
        chosen.is_some() || !config.permissions.is_empty()
    })
}

pub(super) fn import(context: &Context, config: Config, draft: &mut Draft) -> Outcome {
    let mut flat = config.profile()?.map(|name| config.flatten(name)).transpose()?;
    if let Some(mode) = config.sandbox_mode()? {
        let mut legacy = config.legacy(mode)?;
        if let Some(profile) = flat {
            draft.note("`sandbox_mode` overrides the profile, of which only the denies are kept");
            legacy.entries.extend(profile.entries.into_iter().filter(|(_, a)| *a == Access::Deny));
        }
        flat = Some(legacy);
    }
    let Some(flat) = flat else { return Ok(()) };
    check_count(flat.entries.len() * (flat.roots.len() + 1))?;
    draft.axes.iter_mut().for_each(|axis| axis.base = Some(Base::Deny));
    draft.note("only files are covered: network settings are left out");

    let mut paths = Paths::new();
    for ((key, below), &access) in &flat.entries {
        for place in flat.places(context, (key, below), access, draft)? {
            match (place.is_literal(), access) {
                (true, _) => {
                    let entry = paths.entry(place.prefix(context)).or_insert((place, access));
                    entry.1 = entry.1.max(access);
                }
                (false, Access::Deny) => draft.deny(Axis::Read, place)?,
                (false, Access::Read) => {
                    draft.note(format!("`{place}` is only kept from writes: globs grant nothing"));
                    draft.deny(Axis::Write, place)?;
                }
                (false, Access::Write) => draft.note(format!("left out the glob `{place}`")),
            }
        }
    }
    let is_project = |(place, access): &&(Place, Access)| {
        *access == Access::Write && *place != Place::ROOT && place.prefix(context).is_dir()
    };
    let projects: Vec<_> = paths.values().filter(is_project).map(|(p, _)| p.clone()).collect();
    for (project, name) in projects.iter().flat_map(|p| PROTECTED.map(|name| (p, name))) {
        let (place, path) = (project.join(name), project.join(name).prefix(context));
        if project.prefix(context) == context.workspace() || path.exists() {
            paths.entry(path).or_insert((place, Access::Read));
        }
    }
    restate(context, &paths, draft)
}

/// The literal entries, by absolute path.
type Paths = BTreeMap<PathBuf, (Place, Access)>;

/// Here a deny beats everything, so each more specific entry becomes an exception to it.
fn restate(context: &Context, paths: &Paths, draft: &mut Draft) -> Outcome {
    let writable = paths.iter().filter(|(_, (_, access))| *access == Access::Write);
    let writable: Vec<_> = writable.map(|(path, _)| (path, context.host.canonical(path))).collect();
    let mut grants = BTreeSet::new();
    for (path, (place, _)) in paths.iter().filter(|(_, (_, access))| *access != Access::Deny) {
        grants.extend(
            draft.grantable(context, &place.to_string(), vec![place.clone()]).map(|_| path),
        );
    }
    for (path, (place, access)) in paths {
        let except = |reopens: &[Access]| {
            let below = paths.range(path.clone()..).take_while(|(p, _)| p.starts_with(path));
            let below = below.filter(|(path, _)| grants.contains(path));
            let open = below.map(|(_, entry)| entry).filter(|(_, a)| reopens.contains(a));
            Deny { except: open.map(|(place, _)| place.clone()).collect(), ..place.clone().into() }
        };
        // Granting it again would grant the target of a link that is put there later.
        let mut above = path.ancestors().skip(1).filter(|above| above.parent().is_some());
        let is_granted = above.any(|p| paths.get(p).is_some_and(|(_, a)| *a != Access::Deny));
        if grants.contains(path) && !is_granted {
            draft.allow_reading(context, place);
        }
        let target = context.host.canonical(path);
        let is_in_writable = writable
            .iter()
            .any(|(above, real)| path.starts_with(above) || target.starts_with(real));
        match access {
            Access::Write if grants.contains(path) => draft.allow(Axis::Write, place.clone()),
            Access::Read if is_in_writable => draft.deny(Axis::Write, except(&[Access::Write]))?,
            Access::Read | Access::Write => {}
            // The base says this already, and a deny would also hide the operating system.
            Access::Deny if *place == Place::ROOT => {}
            Access::Deny => draft.deny(Axis::Read, except(&[Access::Read, Access::Write]))?,
        }
    }
    Ok(())
}

impl Config {
    fn profile(&self) -> Outcome<Option<&str>> {
        let names: Vec<_> = self.permissions.keys().map(String::as_str).collect();
        match (&self.default_permissions, names.as_slice()) {
            (Some(name), _) => Ok(Some(name)),
            (None, [] | [_]) => Ok(names.first().copied()),
            _ => Err(format!("set `default_permissions` to one of {}", names.join(", "))),
        }
    }

    fn sandbox_mode(&self) -> Outcome<Option<&String>> {
        let Some(name) = &self.profile else { return Ok(self.sandbox_mode.as_ref()) };
        let missing = || format!("`profile` names `{name}`, and there is no `[profiles.{name}]`");
        let preset = self.profiles.get(name).ok_or_else(missing)?;
        let unread = ["default_permissions", "permissions", "sandbox_workspace_write"];
        match unread.iter().find(|key| preset.others.contains_key(**key)) {
            Some(key) => Err(format!("move `{key}` from `[profiles.{name}]` to the top level")),
            None => Ok(preset.sandbox_mode.as_ref().or(self.sandbox_mode.as_ref())),
        }
    }

    fn flatten(&self, name: &str) -> Outcome<Flat> {
        let (mut lineage, mut next) = (Vec::new(), Some(name));
        while let Some(profile) = next.and_then(|name| self.permissions.get(name)) {
            if lineage.len() == self.permissions.len() {
                return Err(format!("the profile `{name}` extends itself"));
            }
            lineage.push(profile);
            next = profile.extends.as_deref();
        }
        let mut flat = next.map(Flat::built_in).transpose()?.unwrap_or_default();
        for profile in lineage.into_iter().rev() {
            flat.roots.extend(profile.workspace_roots.clone());
            for (key, value) in &profile.filesystem.entries {
                match value {
                    Either::Short(access) => flat.set(key, ".", *access),
                    Either::Table(table) => table.iter().for_each(|(p, a)| flat.set(key, p, *a)),
                }
            }
        }
        Ok(flat)
    }

    fn legacy(&self, mode: &str) -> Outcome<Flat> {
        let options = &self.sandbox_workspace_write;
        if mode != "workspace-write" {
            return Flat::built_in(&format!(":{mode}"));
        }
        let mut flat = Flat::built_in(":workspace")?;
        flat.roots.extend(options.writable_roots.iter().map(|root| (root.clone(), true)));
        flat.entries.retain(|(key, _), _| match key.as_str() {
            ":slash_tmp" => !options.exclude_slash_tmp,
            ":tmpdir" => !options.exclude_tmpdir_env_var,
            _ => true,
        });
        Ok(flat)
    }
}

impl Flat {
    fn built_in(name: &str) -> Outcome<Self> {
        let writable: &[&str] = match name {
            ":read-only" => &[],
            ":workspace" => &[ROOTS, ":slash_tmp", ":tmpdir"],
            ":danger-full-access" => &[":root"],
            _ => return Err(format!("there is no profile `{name}`")),
        };
        let mut flat = Self::default();
        flat.set(":root", ".", Access::Read);
        writable.iter().for_each(|key| flat.set(key, ".", Access::Write));
        Ok(flat)
    }

    fn set(&mut self, key: &str, below: &str, access: Access) {
        let key = if key == ":project_roots" { ROOTS } else { key };
        self.entries.insert((key.into(), below.into()), access);
    }

    /// Whether an entry on paths that we cannot name may take back what another grants.
    fn may_restrict(&self, key: &str, access: Access) -> bool {
        let mut writable = self.entries.iter().filter(|(_, access)| **access == Access::Write);
        match access {
            Access::Deny => true,
            Access::Read if key == ":minimal" => writable
                .any(|((key, below), _)| matches!(key.as_str(), ":root" | "/") && below == "."),
            Access::Read => writable.next().is_some(),
            Access::Write => false,
        }
    }

    fn places(
        &self,
        context: &Context,
        (key, below): (&str, &str),
        access: Access,
        draft: &mut Draft,
    ) -> Outcome<Vec<Place>> {
        let join = |start: &Place, text: &str| match text.contains(['*', '?', '[']) {
            true if text.split('/').any(has_odd_braces) => Err(format!(
                "the braces in `{text}` hold a `/` or do not pair up; give each alternative an entry"
            )),
            true => Ok(start.join_glob(text, Dialect::Codex).directory()),
            false => Ok(start.join(text)),
        };
        let spelled = |text| {
            let (start, rest) = Place::start(text, &Place::WORKSPACE);
            join(&start, rest)
        };
        let starts = match key {
            ":root" => vec![Place::ROOT],
            ":slash_tmp" => vec![Place::ROOT.join("tmp")],
            ":tmpdir" => {
                Vec::from_iter(context.environment.path("TMPDIR").map(|p| Place::of(context, p)))
            }
            ROOTS => {
                let more = self.roots.iter().filter(|(_, on)| **on).map(|(root, _)| spelled(root));
                [Ok(Place::WORKSPACE)].into_iter().chain(more).collect::<Outcome<_>>()?
            }
            _ if key.starts_with(':') && self.may_restrict(key, access) => {
                return Err(format!(
                    "`{key}` may restrict paths that axisfs cannot name; write them out in its place"
                ));
            }
            ":minimal" => {
                draft.note("`:minimal` is left to the built-in group `system`");
                Vec::new()
            }
            _ if key.starts_with(':') => {
                draft.note(format!("left out the unknown path `{key}`"));
                Vec::new()
            }
            _ => vec![spelled(key)?],
        };
        if below.split('/').any(|name| name == "..") {
            return Err(format!("`{below}` leaves `{key}`, which Codex refuses too"));
        }
        starts.iter().map(|start| join(start, below)).collect()
    }
}

/// A place is split at each `/`, so braces must close within a name.
fn has_odd_braces(name: &str) -> bool {
    name.matches('{').count() != name.matches('}').count()
}
