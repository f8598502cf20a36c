//! Changing the policy of a running session. One lock orders the changes, and each is in force
//! everywhere before the next begins.

use std::path::PathBuf;
use std::sync::Arc;

use super::Session;
use super::protocol::{Changed, Code, Result};
use super::rules::{Edit, Rules};
use crate::policy::{Amendment, Axis, Inquiry, Kind, Policy, Read, Saved, Verb, Write, escape};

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
        let mut advice = Vec::from_iter(changed.narrowing.advice("axisfs allow read"));
        if let Edit::Add { rules: added, always } = edit {
            let known = before.granted_roots();
            let roots: Vec<_> =
                after.granted_roots().into_iter().filter(|root| !known.contains(root)).collect();
            check_approvals(added, after)?;
            if let Some(root) = roots.iter().find(|root| self.mounts.lock().overlays.bury(root)) {
                let cause = format!(
                    "{} lies where this session has a private temp directory, through which only an \
                     existing file or directory in /tmp or $TMPDIR can be shown",
                    root.display(),
                );
                if !always {
                    return Err(Code::Failed.because(cause));
                }
                changed.notes.push(cause);
            }
            let shortfalls: Vec<_> =
                added.iter().filter_map(|rule| shortfall(rule, &next.policy())).collect();
            // These say the same about the very path that was typed.
            if !shortfalls.is_empty() {
                advice = shortfalls;
            }
        }
        changed.notes.extend(advice);
        saved.map_or(Ok(()), Saved::write)?;
        *rules = next;
        changed.notes.extend(self.enforce(&rules));
        Ok(changed)
    }

    /// Takes up edits to groups and saved rules.
    pub(super) fn reload(&self) {
        let mut rules = self.rules.lock();
        let Some(next) = (!self.hello.fixed).then(|| rules.reloaded()).flatten() else { return };
        if let Some(rule) = next.fault_rule().filter(|_| next.fault != rules.fault) {
            self.record.fault(next.context().workspace(), rule);
        }
        *rules = next;
        self.enforce(&rules);
    }

    /// Returns a line for each way in which a sandbox's mounts fall short of the new policy.
    pub(super) fn enforce(&self, rules: &Rules) -> Vec<String> {
        let (before, policy) = (self.policy(), Arc::new(rules.policy()));
        self.view.set_policy(policy.clone());
        let mut notes = self.mounts.lock().withdraw(&self.view, &policy);
        self.record.asks.reconsider(&self.record, &policy);
        *self.status.lock() = (rules.frozen, rules.fault.as_ref().map(ToString::to_string));
        notes.extend(self.children().iter().flat_map(|child| child.confine(rules)));
        notes.extend(self.mounts.lock().reveal(&before, &policy));
        notes.sort();
        notes.dedup();
        notes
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
