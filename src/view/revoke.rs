//! Changing the policy of a running view.
//!
//! Requests are judged as they come, so only what the kernel answers by itself needs work: cached
//! names that are now hidden, listings, link targets, and the pages of open files. A closed file's
//! pages are safe, because reaching them takes an open, which is judged.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::View;
use super::call::rights;
use super::coherence::Stale;
use super::nodes::{Name, NodeId, Nodes};
use super::stat::kind_of;
use crate::policy::{Policy, Read};

impl View {
    /// When this returns, the policy holds. Never call it on a worker.
    pub fn set_policy(&self, policy: Arc<Policy>) {
        self.flush_mappings();
        {
            let mut current = self.policy.write();
            *current = policy;
            self.policy_changes.fetch_add(1, Ordering::SeqCst);
        }
        self.handles.await_turns();
        let mut stale = Stale::default();
        {
            let policy = self.policy.read();
            let mut nodes = self.nodes.lock();
            self.find_revoked(&policy, &nodes, &mut stale);
            self.separate_links(&policy, &mut nodes, &mut stale);
        }
        self.invalidate(stale);
    }

    /// Takes away, in every namespace, whatever is mounted on `path` of a view of the whole machine.
    pub fn uncover(&self, path: &Path) {
        let mut names = path.parent().unwrap_or(path).iter().skip(1);
        let parent =
            names.try_fold(NodeId::ROOT, |parent, name| self.nodes.lock().child(parent, name));
        if let Some((kernel, (parent, name))) =
            self.coherence.kernel().zip(parent.zip(path.file_name()))
        {
            kernel.drop_name(Name::new(parent, name));
        }
    }

    /// Has writes to shared mappings reach the file while the policy that allowed them stands.
    pub(super) fn flush_mappings(&self) {
        if let Some(kernel) = self.coherence.kernel() {
            kernel.drop_contents(self.handles.mapped_for_writing());
        }
    }

    fn find_revoked(&self, policy: &Policy, nodes: &Nodes, stale: &mut Stale) {
        let mut directories = Vec::new();
        for (id, path) in nodes.tops() {
            stale.contents.insert(id);
            directories.push((id, path.clone(), policy.cursor(path)));
        }
        let mut entries = Vec::new();
        while let Some((directory, path, cursor)) = directories.pop() {
            // Fetched together, their cache misses overlap.
            entries.extend(nodes.children(directory).filter_map(|(name, id)| {
                nodes.get(id).map(|node| (name, id, node.format, node.has_untracked))
            }));
            for (name, id, format, has_untracked) in entries.drain(..) {
                let cursor = cursor.child(&name.name);
                let read = match cursor.is_plainly_readable(kind_of(format)) {
                    true => Read::Allow,
                    false => self.judge(&cursor, &path.join(&*name.name), format).read,
                };
                if read == Read::Deny {
                    stale.names.insert(name.clone());
                    stale.contents.insert(directory);
                }
                let is_reachable = || !format.is_file() || self.handles.any(id).is_some();
                if has_untracked || read != Read::Allow && is_reachable() {
                    stale.contents.insert(id);
                }
                if format.is_dir() {
                    directories.push((id, path.join(&*name.name), cursor));
                }
            }
        }
    }

    /// Hard links that shared a node get nodes of their own once their verdicts differ. Whoever
    /// has the old node open is held to the strictest of them.
    fn separate_links(&self, policy: &Policy, nodes: &mut Nodes, stale: &mut Stale) {
        for id in nodes.with_several_names().collect::<Vec<NodeId>>() {
            let Some((node, place)) = nodes.get(id).zip(nodes.place(id)) else { continue };
            let judge = |path| rights(&self.judge(&policy.cursor(path), path, node.format));
            let mut judged: Vec<_> = place.paths.iter().map(|path| (judge(path), path)).collect();
            judged.sort();
            if let [(least, path), .., (most, _)] = judged[..]
                && least != most
            {
                stale.names.extend(nodes.names(id).cloned());
                nodes.disown(id, path.clone());
            }
        }
    }
}
