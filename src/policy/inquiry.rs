//! Answers about paths as people type them: what opening one in the view would meet.

use std::path::{Path, PathBuf};

use super::host::Router;
use super::table::Zone;
use super::{Audience, Axis, Kind, Object, Policy, Read, Verdict, Write};

const DEVICES: [&str; 8] = ["null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts"];

/// What `why` and `filter` report.
pub struct Answer<'p> {
    /// The path asked about, made absolute.
    pub path: PathBuf,
    /// What was judged: where the path leads, or the hidden step at which it ends.
    pub judged: PathBuf,
    pub verdict: Verdict<'p>,
    /// It is one that `run` makes afresh, not the host's.
    pub private: bool,
}

/// Answers for any number of paths, remembering the directories that they share.
pub struct Inquiry<'p> {
    policy: &'p Policy,
    router: Router<'p>,
}

impl<'p> Inquiry<'p> {
    pub fn new(policy: &'p Policy) -> Self {
        Self { policy, router: policy.context().host.router() }
    }

    /// For a confined audience, no answer depends on anything that the policy hides.
    pub fn for_audience(mut self, audience: Audience) -> Self {
        self.router.within = (audience == Audience::Confined).then_some(self.policy);
        self
    }

    pub fn answer(&mut self, typed: &Path) -> Answer<'p> {
        let (policy, host) = (self.policy, &self.policy.context().host);
        let path = self.absolute(typed);
        let route = self.router.route(&path);
        let links = route.links.iter().map(|link| (link, Kind::Symlink));
        let mut steps = links.chain(route.detours.iter().map(|detour| (detour, Kind::Directory)));
        let hidden = steps.find(|(step, kind)| {
            policy.judge(step, kind).read < Read::Traverse && self.private(step).is_none()
        });
        let judged = hidden.map_or(&route.target, |(step, _)| step).clone();
        let object = host.object(&judged);
        let named_as_directory = typed.as_os_str().as_encoded_bytes().ends_with(b"/");
        let mut verdict = policy.judge(&judged, &object);
        let blind = self.router.within.is_some() && verdict.read == Read::Deny;
        if blind || object.kind() == Kind::Absent {
            let kind = if named_as_directory { Kind::Directory } else { Kind::Absent };
            verdict = policy.judge(&judged, &kind);
        }
        let is_linked = || !blind && host.stat(&judged).is_some_and(|stat| stat.st_nlink > 1);
        if verdict.write != Write::Deny && verdict.linked_rule.is_some() && is_linked() {
            (verdict.write, verdict.write_rule) = (Write::Deny, verdict.linked_rule);
        }
        let private = (verdict.read < Read::Ask).then(|| self.private(&judged)).flatten();
        if let Some(write) = private {
            (verdict.read, verdict.read_rule) = (Read::Allow, None);
            (verdict.write, verdict.write_rule) = (write, None);
        }
        Answer { path, judged, verdict, private: private.is_some() }
    }

    /// The write verdict of a path that the sandbox provides itself, out of the judge's sight.
    fn private(&self, path: &Path) -> Option<Write> {
        let table = Some(&self.policy.resolved.table).filter(|table| table.is_run)?;
        let position = self.policy.cursor(path).position;
        let is_device =
            || DEVICES.iter().any(|name| path.starts_with(Path::new("/dev").join(name)));
        match position.zone {
            Zone::Temp if position.standing_if_not_denied(table, Axis::Read).1.is_none() => {
                Some(Write::Allow)
            }
            Zone::Kernel if is_device() => Some(Write::Allow),
            Zone::Kernel if path.starts_with("/proc") => Some(Write::Deny),
            _ => None,
        }
    }

    /// Typed outside the workspace, a relative path that names nothing there is the workspace's.
    fn absolute(&mut self, typed: &Path) -> PathBuf {
        let context = self.policy.context();
        let mut path = context.cwd().join(typed);
        if typed.is_relative() && context.typed_in() != context.cwd() {
            let target = self.router.route(&path).target;
            let exists = context.host.kind(&target) != Kind::Absent;
            if !exists && !target.starts_with(context.workspace()) {
                path = context.workspace().join(typed);
            }
        }
        path.components().collect()
    }
}
