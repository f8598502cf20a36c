//! What a sandbox has mounted on top of the view, where the judge is not asked, and keeping that
//! true to a policy that changes.

use std::io;
use std::path::{Path, PathBuf};

use crate::policy::{Kind, Policy, Read, Write};
use crate::view::View;

/// Has the sandbox mount the view's entry at this path on the private directory that covers it.
pub type BringUp = Box<dyn Fn(&Path) -> io::Result<()> + Send>;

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

#[derive(Default)]
pub(super) struct Mounts {
    pub overlays: Overlays,
    /// `None` until the mounts have been made.
    pub bring_up: Option<BringUp>,
}

impl Overlays {
    /// If a private directory covers `path`: the entry of it that leads there, or itself.
    fn covering(&self, path: &Path) -> Option<PathBuf> {
        let mounts = self.private.iter().chain(&self.served);
        let innermost = mounts.filter(|root| path.starts_with(root)).max()?;
        let entry = path.iter().take(innermost.iter().count() + 1).collect();
        self.private.contains(innermost).then_some(entry)
    }

    /// Whether a grant of `path` could not be made to show.
    pub(super) fn bury(&self, path: &Path) -> bool {
        self.covering(path).is_some_and(|entry| {
            let is_plain = entry.symlink_metadata().is_ok_and(|it| it.is_dir() || it.is_file());
            !is_plain || self.private.contains(&entry) || entry.starts_with("/dev")
        })
    }
}

impl Mounts {
    /// Takes away the native trees that a read-only bind no longer does justice to. Returns a line
    /// for each, since the kernel cannot take back what is in use there.
    pub fn withdraw(&mut self, view: &View, policy: &Policy) -> Vec<String> {
        if self.bring_up.is_none() {
            return Vec::new();
        }
        let is_outdated = |tree: &mut PathBuf| match policy.cursor(tree).uniform() {
            Some(write) => write != Write::Deny && !tree.starts_with("/sys"),
            None => true,
        };
        let withdraw = |tree: PathBuf| {
            // The view can only shake off what is mounted on an entry of its own.
            view.uncover(if tree.starts_with("/sys") { "/sys".as_ref() } else { &tree });
            format!(
                "{} was bound natively, so this change misses files and working directories that \
                 are already open in it",
                tree.display(),
            )
        };
        self.overlays.native.extract_if(.., is_outdated).map(withdraw).collect()
    }

    /// Brings up what `after` shows and `before` did not. Returns a line for each failure.
    pub fn reveal(&mut self, before: &Policy, after: &Policy) -> Vec<String> {
        let Some(bring_up) = &self.bring_up else { return Vec::new() };
        let mut failures = Vec::new();
        for root in after.granted_roots() {
            let shows = |policy: &Policy| policy.judge(&root, &Kind::Directory).read >= Read::Ask;
            let Some(entry) = self.overlays.covering(&root) else { continue };
            if shows(after) && !shows(before) && !self.overlays.bury(&root) {
                match bring_up(&entry) {
                    Ok(()) => self.overlays.served.push(entry),
                    Err(error) => {
                        failures.push(format!("cannot show {}: {error}", entry.display()))
                    }
                }
            }
        }
        failures
    }
}
