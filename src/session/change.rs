//! Changing the policy of a running session. One lock orders the changes, and each is in force
//! everywhere before the next begins.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Session;
use super::protocol::{Changed, Code, Result};
use super::rules::{Edit, Rules};
use crate::policy::{Amendment, Axis, Inquiry, Kind, Policy, Read, Saved, Verb, Write, escape};

/// What a sandbox has mounted on top of the view, where the judge is not asked, and what else a
/// child of it must not exceed.
#[derive(Clone, Default)]
pub struct Overlays {
    /// The host's trees, bound read-only.
    pub native: Vec<PathBuf>,
    /// Directories that are the sandbox's own.
    pub private: Vec<PathBuf>,
    /// Entries of the view that were brought up through those.
    pub served: Vec<PathBuf>,
    pub sockets: Vec<PathBuf>,
    /// It has a network of its own.
    pub offline: bool,
}

impl Overlays {
    fn hide(&self, path: &Path) -> bool {
        let under = |roots: &[PathBuf]| roots.iter().any(|root| path.starts_with(root));
        under(&self.private) && !under(&self.served)
    }
}

impl Session {
    pub(super) fn change(&self, edit: &Edit) -> Result<Changed> {
        if self.hello.fixed {
            let name = &self.name;
            let cause =
                format!("session {name} was started with --fixed, so its policy cannot change");
            return Err(Code::Forbidden.because(cause));
        }
        let mut rules = self.rules.lock();
        let (next, saved) = rules.edited(edit)?;
        let (before, after) = (&rules.resolved, &next.resolved);
        let mut changed = Changed {
            narrowing: after.notable_narrowing().since(&before.notable_narrowing()),
            notes: next.fault_rule().map(|rule| rule.source).into_iter().collect(),
        };
        if let Edit::Add { rules: added, always } = edit {
            let known = before.granted_roots();
            let roots: Vec<_> =
                after.granted_roots().into_iter().filter(|root| !known.contains(root)).collect();
            check_approvals(added, after)?;
            if let Some(root) = roots.iter().find(|root| self.overlays.lock().hide(root)) {
                let cause = format!(
                    "{} lies in a temp directory, and this session has a private one there; move \
                     it elsewhere, or start the command again with the path allowed",
                    root.display(),
                );
                if !always {
                    return Err(Code::Failed.because(cause));
                }
                changed.notes.push(cause);
            }
            changed.notes.extend(added.iter().filter_map(|rule| shortfall(rule, &next.policy())));
        }
        saved.map_or(Ok(()), Saved::write)?;
        *rules = next;
        self.enforce(&rules);
        Ok(changed)
    }

    /// Takes up edits to groups and saved grants.
    pub(super) fn reload(&self) {
        let mut rules = self.rules.lock();
        let Some(next) = rules.reloaded().filter(|_| !self.hello.fixed) else { return };
        if let Some(rule) = next.fault_rule().filter(|_| next.fault != rules.fault) {
            self.record.fault(next.context().workspace(), rule);
        }
        *rules = next;
        self.enforce(&rules);
    }

    pub(super) fn enforce(&self, rules: &Rules) {
        let policy = Arc::new(rules.policy());
        self.view.set_policy(policy.clone());
        self.withdraw(&policy);
        self.record.asks.reconsider(&self.record, &policy);
        *self.status.lock() = (rules.frozen, rules.fault.as_ref().map(ToString::to_string));
        self.children().iter().for_each(|child| child.confine(rules));
    }

    /// Takes away the native trees in which paths no longer all have one verdict.
    pub(super) fn withdraw(&self, policy: &Policy) {
        let varies = |tree: &&PathBuf| policy.cursor(tree).uniform().is_none();
        // They stay on the list: a child's may not be mounted yet, and then it takes another try.
        let trees = Vec::from_iter(self.overlays.lock().native.iter().filter(varies).cloned());
        trees.iter().for_each(|tree| self.view.uncover(tree));
    }
}

/// Between an ask and its answer, a link may have been put where it would carry the grant elsewhere.
fn check_approvals(added: &[Amendment], policy: &Policy) -> Result<()> {
    let literal = |root: &PathBuf| escape(root.as_os_str().as_encoded_bytes());
    let roots: Vec<_> = policy.granted_roots().iter().map(literal).collect();
    match added.iter().any(|rule| rule.verb == Verb::Approve && !roots.contains(&rule.pattern.0)) {
        true => Err(Code::Failed.because("that path now leads elsewhere, so it was not approved")),
        false => Ok(()),
    }
}

/// What to say of a grant that does less than it seems to, or reaches another place.
fn shortfall(rule: &Amendment, policy: &Policy) -> Option<String> {
    let typed = rule.pattern.path();
    let answer = Inquiry::new(policy).answer(&rule.path(policy.context().home()));
    let verdict = answer.verdict;
    let (granted, by) = match rule.axis {
        Axis::Read => (verdict.read == Read::Allow, verdict.read_rule),
        Axis::Write => (verdict.write == Write::Allow, verdict.write_rule),
    };
    let is_literal = escape(&rule.pattern.0) == rule.pattern.0 || typed.starts_with("~");
    let unreadable = policy.judge(&answer.judged, &Kind::Directory).read < Read::Ask;
    let typed = typed.display();
    match by {
        _ if rule.verb == Verb::Deny || !is_literal => None,
        _ if granted => (answer.judged != answer.path)
            .then(|| format!("`{typed}` leads to {}", answer.judged.display())),
        Some(by) => Some(format!("`{typed}` is still held back by {by}")),
        None if rule.axis == Axis::Write && unreadable => Some(format!(
            "`{typed}` is not writable until it is readable: `axisfs allow read` it too"
        )),
        None => None,
    }
}
