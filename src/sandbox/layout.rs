//! What is mounted on top of the view, and where.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::databases;
use crate::policy::{BUILT_IN, Kind, Policy, Read, Text, Write};
use crate::session::Overlays;

/// The host's devices that the command may use.
pub const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

/// Only what these groups grant is bound natively. A read-only mount does not stop `connect`, so a
/// tree must be one that holds programs, and not the sockets of running ones.
const NATIVE_GROUPS: [&str; 2] = ["system", "toolchains"];
const NEVER_NATIVE: [&str; 3] = ["/etc", "/run", "/var"];

/// Bound one by one when a rule keeps the tree around them from being bound whole.
const NATIVE_PARTS: [&str; 5] =
    ["/usr/bin", "/usr/include", "/usr/lib", "/usr/share", "/nix/store"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    /// The view's own entry, brought up through a mount that covers it.
    View,
    /// The host's tree, read-only, because every path in it has that verdict.
    Native,
    /// An empty tmpfs for the command.
    Temp,
    /// An empty tmpfs that only holds mount points.
    Skeleton,
    Processes,
    Terminals,
    Device(PathBuf),
    Socket,
    /// A directory of axisfs's own, writable.
    Private(Text),
}

impl Source {
    /// Whether the command is as confined, and can still run, without it.
    pub fn is_optional(&self) -> bool {
        matches!(self, Self::Native | Self::Device(_))
    }
}

pub struct Layer {
    pub source: Source,
    /// It lies on a tmpfs of the sandbox's, where a mount point may be made for it.
    pub on_private_ground: bool,
}

/// Mounts by path, each after those that it lies on.
#[derive(Default)]
pub struct Layout(BTreeMap<PathBuf, Source>);

impl Layout {
    pub fn plan(policy: &Policy, sockets: &[PathBuf]) -> Result<Self> {
        let mut layout = Self::default();
        let roots = policy.granted_roots();
        layout.add_kernel();
        layout.add_temp(policy, &roots);
        layout.add_native(policy, &roots);
        for socket in sockets {
            let verdict = policy.judge(socket, &Kind::File);
            if let (Read::Deny | Read::Withheld, Some(rule)) = (verdict.read, verdict.read_rule) {
                bail!("--socket {} is hidden by the rule {rule}", socket.display());
            }
            layout.add(socket, Source::Socket);
        }
        if let Some(directory) = databases::prepare(policy)? {
            layout.add(databases::INSIDE, Source::Private(Text::from(&directory)));
        }
        Ok(layout)
    }

    pub fn layers(&self) -> impl Iterator<Item = (&Path, Layer)> {
        self.0.iter().map(|(path, source)| {
            let ground = path.parent().and_then(|parent| self.covering(parent));
            let on_private_ground = matches!(ground, Some((_, Source::Temp | Source::Skeleton)));
            (path.as_path(), Layer { source: source.clone(), on_private_ground })
        })
    }

    pub fn overlays(&self, offline: bool) -> Overlays {
        let from = |wanted: Source| {
            self.0.iter().filter(|(_, source)| **source == wanted).map(|it| it.0.clone()).collect()
        };
        Overlays {
            native: from(Source::Native),
            private: from(Source::Temp),
            served: from(Source::View),
            sockets: from(Source::Socket),
            offline,
        }
    }

    fn add(&mut self, path: impl Into<PathBuf>, source: Source) {
        self.0.insert(path.into(), source);
    }

    /// The mount in which `path` lies, unless that is the root.
    fn covering(&self, path: &Path) -> Option<(&PathBuf, &Source)> {
        path.ancestors().find_map(|ancestor| self.0.get_key_value(ancestor))
    }

    fn add_kernel(&mut self) {
        self.add("/proc", Source::Processes);
        self.add("/dev", Source::Skeleton);
        self.add("/dev/pts", Source::Terminals);
        self.add("/dev/shm", Source::Temp);
        if Path::new("/sys").is_dir() {
            self.add("/sys", Source::Skeleton);
        }
        for device in DEVICES {
            self.add(device, Source::Device(device.into()));
        }
    }

    /// The host's names mean nothing inside a session, which has these at the same places.
    pub fn take_private_from_around(&mut self) {
        self.0.retain(|path, source| match source {
            Source::Private(host) => {
                *host = Text::from(path);
                path.exists()
            }
            _ => true,
        });
    }

    pub fn add_console(&mut self) {
        // The caller's terminal is not in the new /dev/pts, and `ttyname` looks for it in /dev.
        let streams = [rustix::stdio::stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()];
        if let Some(terminal) = streams.iter().find_map(|stream| nix::unistd::ttyname(stream).ok())
        {
            self.add("/dev/console", Source::Device(terminal));
        }
    }

    /// Makes temp private, and brings up from the view each entry of it that leads to a grant.
    fn add_temp(&mut self, policy: &Policy, roots: &[PathBuf]) {
        let is_granted = |path: &Path| policy.judge(path, &Kind::Directory).read >= Read::Ask;
        for temp in policy.temp_dirs() {
            let wanted = roots.contains(temp) && is_granted(temp);
            self.add(temp, if wanted { Source::View } else { Source::Temp });
        }
        let links = policy.granted_links();
        for temp in policy.temp_dirs() {
            let mut entries: Vec<_> =
                roots.iter().chain(&links).filter_map(|path| entry_toward(temp, path)).collect();
            // A wildcard starts right here.
            if roots.contains(temp) && !is_granted(temp) {
                entries
                    .extend(fs::read_dir(temp).into_iter().flatten().flatten().map(|it| it.path()));
            }
            for entry in entries {
                if !self.0.contains_key(&entry) && is_visible(policy, &entry) {
                    self.add(entry, Source::View);
                }
            }
        }
    }

    fn add_native(&mut self, policy: &Policy, roots: &[PathBuf]) {
        let sockets = bound_sockets();
        let mut candidates: Vec<&Path> = roots.iter().map(PathBuf::as_path).collect();
        candidates.extend(NATIVE_PARTS.iter().chain(&["/sys"]).map(Path::new));
        candidates.sort();
        for tree in candidates {
            if matches!(self.covering(tree), Some((_, Source::Native))) {
                continue;
            }
            let cursor = policy.cursor(tree);
            let group = || cursor.verdict(tree, &Kind::Directory).read_rule?.group.as_deref();
            // The view serves nothing of sysfs, so there it is this or nothing.
            let suits = match cursor.uniform() {
                Some(_) if tree.starts_with("/sys") => true,
                Some(Write::Deny) => {
                    group().is_some_and(|group| NATIVE_GROUPS.contains(&group))
                        && !NEVER_NATIVE.iter().any(|live| tree.starts_with(live))
                        && sockets.iter().all(|socket| !socket.starts_with(tree))
                }
                _ => false,
            };
            if suits && fs::symlink_metadata(tree).is_ok_and(|tree| tree.is_dir()) {
                self.add(tree, Source::Native);
            }
        }
    }
}

impl Serialize for Layout {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|(path, source)| (Text::from(path), source)))
    }
}

impl<'de> Deserialize<'de> for Layout {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mounts = Vec::<(Text, Source)>::deserialize(deserializer)?;
        Ok(Self(mounts.into_iter().map(|(path, source)| (path.path().into(), source)).collect()))
    }
}

/// The grants on the host that private temp will cover for good: nothing exists yet to bring up,
/// and the view would not take a copy at the end.
pub fn covered_grants(policy: &Policy) -> Vec<PathBuf> {
    let is_covered = |root: &PathBuf| {
        let entry = policy.temp_dirs().iter().find_map(|temp| entry_toward(temp, root));
        let is_kept = |entry: &Path| is_singled_out(policy, entry) && !entry.starts_with("/dev");
        entry.is_some_and(|entry| entry.symlink_metadata().is_err() && !is_kept(&entry))
            && is_granted_for_writing(policy, root)
    };
    policy.granted_roots().into_iter().filter(is_covered).collect()
}

/// Whether an entry of temp is granted for its own sake. A grant of all around it leaves temp private.
pub fn is_singled_out(policy: &Policy, entry: &Path) -> bool {
    is_granted_for_writing(policy, entry)
        && entry.parent().is_some_and(|temp| !is_granted_for_writing(policy, temp))
}

/// Whether a rule of the user's lets the command make `path` on the host.
fn is_granted_for_writing(policy: &Policy, path: &Path) -> bool {
    let verdict = policy.judge(path, &Kind::Absent);
    verdict.write == Write::Allow && verdict.write_rule.is_some_and(|rule| rule.source != BUILT_IN)
}

/// The entry of `directory` that is `path` or leads to it.
fn entry_toward(directory: &Path, path: &Path) -> Option<PathBuf> {
    Some(directory.join(path.strip_prefix(directory).ok()?.iter().next()?))
}

fn is_visible(policy: &Policy, path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|metadata| {
        let kind = match metadata.file_type() {
            kind if kind.is_dir() => Kind::Directory,
            kind if kind.is_symlink() => Kind::Symlink,
            _ => Kind::File,
        };
        policy.judge(path, &kind).read > Read::Deny
    })
}

/// The paths that the host's Unix sockets are bound to now.
fn bound_sockets() -> Vec<PathBuf> {
    let table = fs::read("/proc/net/unix").unwrap_or_default();
    let path = |line: &[u8]| {
        let start = line.windows(2).position(|pair| pair == b" /")?;
        Some(OsStr::from_bytes(&line[start + 1..]).into())
    };
    table.split(|&byte| byte == b'\n').filter_map(path).collect()
}
