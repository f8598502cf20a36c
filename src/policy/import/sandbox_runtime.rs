//! sandbox-runtime's settings: all is readable unless denied, and nothing writable unless allowed.

use serde::Deserialize;

use super::draft::push_new;
use super::place::Dialect;
use super::{Deny, Draft, Outcome, Place, check_count};
use crate::policy::{Axis, Base, Context};

/// What sandbox-runtime keeps read-only whatever its settings say.
const ALWAYS_PROTECTED: [&str; 3] = [
    "**/.{bash_profile,bashrc,gitconfig,gitmodules,idea,mcp.json,profile,ripgreprc,vscode,zprofile,zshrc}",
    "**/.claude/{agents,commands}",
    "**/.git/hooks",
];
const GIT_CONFIG: &str = "**/.git/config";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Settings {
    /// Only Claude Code has this key.
    enabled: Option<bool>,
    filesystem: Option<Filesystem>,
    credentials: Credentials,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Filesystem {
    deny_read: Vec<String>,
    allow_read: Vec<String>,
    allow_write: Vec<String>,
    deny_write: Vec<String>,
    allow_git_config: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Credentials {
    files: Vec<CredentialFile>,
}

#[derive(Deserialize)]
struct CredentialFile {
    path: String,
}

pub(super) fn import(context: &Context, settings: &Settings, draft: &mut Draft) -> Outcome {
    draft.allow(Axis::Read, Place::ROOT);
    draft.axis(Axis::Write).base = Some(Base::Deny);
    settings.add_rules(context, &[Place::WORKSPACE], draft)?;
    draft.note("only files are covered: network settings are left out");
    protect(settings.filesystem.as_ref().is_some_and(|it| it.allow_git_config), draft)
}

/// Adds the write denies that no list states.
pub(super) fn protect(allow_git_config: bool, draft: &mut Draft) -> Outcome {
    draft.note("the denies in `**/.git` stop `git init` and `git clone` in the workspace");
    let config = (!allow_git_config).then_some(GIT_CONFIG);
    ALWAYS_PROTECTED.into_iter().chain(config).try_for_each(|glob| {
        let protected = Place::WORKSPACE.join_glob(glob, Dialect::Codex);
        let packages = Place::WORKSPACE.join_glob("**/node_modules", Dialect::Git);
        draft.deny(Axis::Write, Deny { except: vec![packages], ..protected.into() })
    })
}

impl Settings {
    pub(super) fn has_filesystem(&self) -> bool {
        self.filesystem.is_some()
    }

    /// Another of Claude Code's files may turn on the sandbox that this one describes.
    pub(super) fn describes_a_sandbox(&self) -> bool {
        self.has_filesystem() || self.enabled == Some(true)
    }

    /// Adds all but the bases. Relative paths may begin at any of `starts`.
    pub(super) fn add_rules(
        &self,
        context: &Context,
        starts: &[Place],
        draft: &mut Draft,
    ) -> Outcome {
        let none = Filesystem::default();
        let Filesystem { deny_read, allow_read, allow_write, deny_write, .. } =
            self.filesystem.as_ref().unwrap_or(&none);
        let lists = [deny_read, allow_read, allow_write, deny_write];
        check_count(lists.map(Vec::len).iter().sum::<usize>() + self.credentials.files.len())?;
        let places = |text: &String| {
            let mut places = Vec::new();
            for (start, rest) in starts.iter().map(|start| Place::start(text, start)) {
                push_new(&mut places, start.join_glob(rest, Dialect::SandboxRuntime).directory());
            }
            places
        };
        let mut reopened = Vec::new();
        for text in allow_read {
            let Some(place) = draft.grantable(context, text, places(text)) else { continue };
            // An exception grants nothing, and the base may cover no more than the workspace.
            if !place.prefix(context).starts_with(context.workspace())
                && self.may_grant(text, draft)
            {
                draft.allow_reading(context, &place);
            }
            reopened.push(place);
        }
        for denied in deny_read.iter().flat_map(places) {
            deny_reading(context, denied, &reopened, draft)?;
        }
        for denied in self.credentials.files.iter().flat_map(|file| places(&file.path)) {
            draft.deny(Axis::Read, denied)?;
        }
        for text in allow_write {
            let place = draft.grantable(context, text, places(text));
            let Some(place) = place.filter(|_| self.may_grant(text, draft)) else { continue };
            if !place.is_literal() {
                draft.note(format!("left out `{text}`: on Linux a glob grants no writing"));
                continue;
            }
            draft.allow_reading(context, &place);
            draft.allow(Axis::Write, place);
        }
        deny_write.iter().flat_map(places).try_for_each(|place| draft.deny(Axis::Write, place))
    }

    fn may_grant(&self, text: &str, draft: &mut Draft) -> bool {
        let is_off = self.enabled == Some(false);
        if is_off {
            draft.note(format!(
                "left out `{text}`: the sandbox is off, so only its denies are kept"
            ));
        }
        !is_off
    }
}

/// `allowRead` reopens what lies in a denied directory, and a file that a glob matches. It does
/// nothing about a deny that lies within it.
fn deny_reading(
    context: &Context,
    denied: Place,
    reopened: &[Place],
    draft: &mut Draft,
) -> Outcome {
    let reopened = reopened.iter().filter(|place| !place.is_rough);
    if denied.is_literal() {
        let spelled = denied.prefix(context);
        let names = [context.host.canonical(&spelled), spelled];
        let is_inside = |place: &&Place| names.iter().any(|n| place.prefix(context).starts_with(n));
        let except = reopened.filter(is_inside).cloned().collect();
        return draft.deny(Axis::Read, Deny { except, ..denied.into() });
    }
    let is_match = |place: &&Place| place.is_literal() && denied.meet(place).is_some();
    let except: Vec<_> = reopened.filter(is_match).cloned().collect();
    if !except.is_empty() {
        draft.note(format!("a directory that `{denied}` matches stays closed, even if reopened"));
        draft.deny(Axis::Read, denied.join_glob("*", Dialect::Git))?;
    }
    draft.deny(Axis::Read, Deny { except, ..denied.into() })
}
