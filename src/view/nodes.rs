//! What the kernel holds: which object each node id stands for, and under which names.
//!
//! - A node's id is its object's inode number wherever that is free, so tools see real numbers
//!   without a further request. Otherwise it is an alias, and only `getattr` tells the number.
//! - A request names a node and not the name that led to it. So names share a node only if they
//!   are hard links with one verdict, and a directory has one name.
//! - Names here are what the kernel was told. Whoever uses one verifies it against the disk.

use std::collections::hash_map::RandomState;
use std::ffi::OsStr;
use std::hash::{BuildHasher, Hash};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use rustix::fs::FileType;
use smallvec::SmallVec;

use super::absent::Absent;
use super::size::KnownSize;
use super::stat::Stat;

/// Opening a file verifies each of its node's names, so further hard links get further nodes.
const MOST_NAMES: usize = 16;
/// How long a request may take to arrive after the kernel has walked its path.
const IN_FLIGHT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId(pub u64);

impl NodeId {
    pub const ROOT: NodeId = NodeId(1);
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name {
    pub parent: NodeId,
    pub name: Box<OsStr>,
}

impl Name {
    pub fn new(parent: NodeId, name: &OsStr) -> Name {
        Name { parent, name: name.into() }
    }
}

/// There is one for each cached entry. At 56 bytes it just fits one of the allocator's sizes.
pub struct Node {
    pub format: FileType,
    /// For a file, which content the kernel's pages hold; for others, [`Stat::incarnation`].
    pub stamp: u64,
    /// Which version's attributes the kernel was last given; see [`Node::has_attributes_of`].
    shown: u32,
    pub size: KnownSize,
    lookups: u32,
    /// A directory with entries that have no node here, so that its children do not tell whether
    /// the kernel's listing of it suits another policy.
    pub has_untracked: bool,
    name: Option<Name>,
}

/// A node that has lost its last name. It is still judged, by the path it had.
struct Orphan {
    path: PathBuf,
    file: Option<Arc<OwnedFd>>,
}

/// Where a node is.
pub struct Place {
    pub paths: SmallVec<[PathBuf; 1]>,
    /// False once the node or a directory above it has lost its name.
    pub named: bool,
}

/// What to do with the node of an object that has turned up under another name.
pub enum Reunion {
    /// Its other names are hard links with the same verdict.
    Join,
    /// It is a directory that the host moved, to where the rules are the same.
    Move,
    Separate,
}

pub struct Nodes {
    root: PathBuf,
    nodes: HashMap<NodeId, Box<Node>>,
    /// By directory and then by the hash of a name; the name itself is kept once, in its node.
    children: HashMap<NodeId, HashMap<u64, NodeId>>,
    more_names: HashMap<NodeId, Vec<Name>>,
    orphans: HashMap<NodeId, Orphan>,
    /// The inode numbers of the nodes whose id is not that number.
    numbers: HashMap<NodeId, u64>,
    /// The latest alias of each inode number that has one.
    aliases: HashMap<u64, NodeId>,
    next_alias: u64,
    /// Directories that the host moved, and when their nodes followed.
    moved: HashMap<NodeId, Instant>,
    pub absent: Absent,
    /// Keyed, so that nobody can choose names that collide.
    hasher: RandomState,
}

impl Nodes {
    pub fn new(root: PathBuf, stat: &Stat) -> Nodes {
        Nodes {
            root,
            nodes: [(NodeId::ROOT, Node::new(stat))].into_iter().collect(),
            children: HashMap::default(),
            more_names: HashMap::default(),
            orphans: HashMap::default(),
            numbers: [(NodeId::ROOT, stat.number)].into_iter().collect(),
            aliases: HashMap::default(),
            next_alias: 1 << 63,
            moved: HashMap::default(),
            absent: Absent::default(),
            hasher: RandomState::new(),
        }
    }

    pub fn get(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(&id).map(Box::as_ref)
    }

    pub fn get_mut(&mut self, id: NodeId) -> Option<&mut Node> {
        self.nodes.get_mut(&id).map(Box::as_mut)
    }

    /// The inode number of the object that a node stands for.
    pub fn number(&self, id: NodeId) -> Option<u64> {
        self.nodes.contains_key(&id).then(|| self.number_of_known(id))
    }

    fn number_of_known(&self, id: NodeId) -> u64 {
        self.numbers.get(&id).copied().unwrap_or(id.0)
    }

    pub fn ids(&self) -> impl Iterator<Item = NodeId> {
        self.nodes.keys().copied()
    }

    pub fn child(&self, parent: NodeId, name: &OsStr) -> Option<NodeId> {
        self.children.get(&parent)?.get(&self.hasher.hash_one(name)).copied()
    }

    pub fn children(&self, parent: NodeId) -> impl Iterator<Item = (&Name, NodeId)> {
        self.children.get(&parent).into_iter().flatten().filter_map(move |(&hash, &child)| {
            let only = !self.more_names.contains_key(&child);
            let is_it = |name: &&Name| {
                only || (name.parent == parent && self.hasher.hash_one(&*name.name) == hash)
            };
            Some((self.names(child).find(is_it)?, child))
        })
    }

    pub fn names(&self, id: NodeId) -> impl Iterator<Item = &Name> {
        let first = self.get(id).and_then(|node| node.name.as_ref());
        first.into_iter().chain(self.more_names.get(&id).into_iter().flatten())
    }

    pub fn with_several_names(&self) -> impl Iterator<Item = NodeId> {
        self.more_names.keys().copied()
    }

    /// The nodes that no name leads to: the root, and those that lost theirs.
    pub fn tops(&self) -> impl Iterator<Item = (NodeId, &PathBuf)> {
        let orphans = self.orphans.iter().map(|(&id, orphan)| (id, &orphan.path));
        std::iter::once((NodeId::ROOT, &self.root)).chain(orphans)
    }

    /// The node that last stood for an inode number.
    pub fn by_number(&self, number: u64) -> Option<NodeId> {
        let id = self.aliases.get(&number).copied().unwrap_or(NodeId(number));
        (self.number(id) == Some(number)).then_some(id)
    }

    /// Another node of the same object: a link with another verdict, or a name that the host gave it.
    pub fn twin(&self, id: NodeId) -> Option<NodeId> {
        let number = self.number(id)?;
        let twin = if id.0 == number { *self.aliases.get(&number)? } else { NodeId(number) };
        (self.number(twin) == Some(number)).then_some(twin)
    }

    pub fn place(&self, id: NodeId) -> Option<Place> {
        let mut place = Place { paths: SmallVec::new(), named: true };
        for name in self.names(id) {
            place.paths.push(self.path_of(name, &mut place.named)?);
        }
        if place.paths.is_empty() {
            place.paths.push(self.top_path(id, &mut place.named)?.clone());
        }
        Some(place)
    }

    fn path_of(&self, name: &Name, named: &mut bool) -> Option<PathBuf> {
        let mut chain: SmallVec<[&Name; 16]> = SmallVec::new();
        chain
            .extend(std::iter::successors(Some(name), |name| self.get(name.parent)?.name.as_ref()));
        let top = self.top_path(chain.last()?.parent, named)?;
        let length: usize = chain.iter().map(|step| step.name.len() + 1).sum();
        let mut path = PathBuf::with_capacity(top.as_os_str().len() + length);
        path.push(top);
        path.extend(chain.iter().rev().map(|step| &*step.name));
        Some(path)
    }

    fn top_path(&self, id: NodeId, named: &mut bool) -> Option<&PathBuf> {
        *named &= id == NodeId::ROOT;
        if id == NodeId::ROOT { Some(&self.root) } else { Some(&self.orphans.get(&id)?.path) }
    }

    /// Counts one lookup of `stat` under a name, and returns its node.
    pub fn admit(
        &mut self,
        parent: NodeId,
        name: &OsStr,
        stat: &Stat,
        reunite: impl FnOnce(&Place) -> Reunion,
    ) -> NodeId {
        let known = self.child(parent, name).filter(|&id| self.stands_for(id, stat));
        let id = known.unwrap_or_else(|| {
            let id = self.reunited(parent, stat, reunite).unwrap_or_else(|| self.insert(stat));
            self.attach(id, parent, name);
            id
        });
        self.count_lookup(id, stat);
        id
    }

    /// A node for a file that has no name yet, judged as `path`.
    pub fn admit_nameless(&mut self, stat: &Stat, path: PathBuf) -> NodeId {
        let id = self.insert(stat);
        self.orphans.insert(id, Orphan { path, file: None });
        self.count_lookup(id, stat);
        id
    }

    pub fn count_lookup(&mut self, id: NodeId, stat: &Stat) {
        if let Some(node) = self.get_mut(id) {
            node.show(stat);
            node.lookups = node.lookups.saturating_add(1);
        }
    }

    pub fn stands_for(&self, id: NodeId, stat: &Stat) -> bool {
        self.get(id).is_some_and(|node| {
            (self.number_of_known(id), node.format) == (stat.number, stat.format)
                && (node.format.is_file() || node.stamp == stat.incarnation())
        })
    }

    /// The existing node that a further name in `parent` may lead to.
    pub fn reunited(
        &mut self,
        parent: NodeId,
        stat: &Stat,
        reunite: impl FnOnce(&Place) -> Reunion,
    ) -> Option<NodeId> {
        let id = self.by_number(stat.number).filter(|&id| self.stands_for(id, stat))?;
        let place = self.place(id).filter(|place| place.paths.len() < MOST_NAMES)?;
        // Names not yet refreshed may put a directory's new parent below it.
        let mut ancestors =
            std::iter::successors(Some(parent), |&id| Some(self.get(id)?.name.as_ref()?.parent));
        if ancestors.any(|ancestor| ancestor == id) {
            return None;
        }
        match reunite(&place) {
            Reunion::Join => {}
            Reunion::Move => {
                self.moved.retain(|_, when| when.elapsed() < IN_FLIGHT);
                self.moved.insert(id, Instant::now());
                self.disown(id, place.paths[0].clone());
            }
            Reunion::Separate => return None,
        }
        Some(id)
    }

    /// Whether a request may have reached this node by a path that the host has since moved away.
    pub fn was_just_moved(&mut self, id: NodeId) -> bool {
        if self.moved.is_empty() {
            return false;
        }
        self.moved.retain(|_, when| when.elapsed() < IN_FLIGHT);
        std::iter::successors(Some(id), |&id| Some(self.get(id)?.name.as_ref()?.parent))
            .any(|ancestor| self.moved.contains_key(&ancestor))
    }

    fn insert(&mut self, stat: &Stat) -> NodeId {
        let mut id = NodeId(stat.number);
        while id.0 == 0 || self.nodes.contains_key(&id) {
            self.next_alias += 1;
            id = NodeId(self.next_alias);
        }
        self.nodes.insert(id, Node::new(stat));
        self.renumber(id, stat);
        id
    }

    /// Makes a node stand for another object: a scratch file's copy.
    pub fn renumber(&mut self, id: NodeId, stat: &Stat) {
        let Some(node) = self.nodes.get_mut(&id) else { return };
        let number = stat.number;
        if !stat.format.is_file() {
            node.stamp = stat.incarnation();
        }
        self.drop_alias(id);
        if id.0 != number {
            self.numbers.insert(id, number);
            self.aliases.insert(number, id);
        }
    }

    fn drop_alias(&mut self, id: NodeId) {
        if let Some(number) = self.numbers.remove(&id)
            && self.aliases.get(&number) == Some(&id)
        {
            self.aliases.remove(&number);
        }
    }

    /// Gives a node a name, taking it from whichever node had it.
    pub fn attach(&mut self, id: NodeId, parent: NodeId, name: &OsStr) {
        self.detach(parent, name);
        let Some(node) = self.nodes.get_mut(&id) else { return };
        match &mut node.name {
            first @ None => *first = Some(Name::new(parent, name)),
            Some(_) => self.more_names.entry(id).or_default().push(Name::new(parent, name)),
        }
        let hash = self.hasher.hash_one(name);
        self.children.entry(parent).or_default().insert(hash, id);
        self.absent.remove(parent, name);
        self.orphans.remove(&id);
    }

    /// Takes a name from its node, and returns the node.
    pub fn detach(&mut self, parent: NodeId, name: &OsStr) -> Option<NodeId> {
        let id = self.children.get_mut(&parent)?.remove(&self.hasher.hash_one(name))?;
        self.note_untracked(parent);
        let mut names = self.more_names.remove(&id).unwrap_or_default();
        names.extend(self.get_mut(id)?.name.take());
        names.retain(|other| other.parent != parent || *other.name != *name);
        match names.pop() {
            Some(first) => self.get_mut(id)?.name = Some(first),
            None => {
                let path = self.path_of(&Name::new(parent, name), &mut true)?;
                self.orphans.insert(id, Orphan { path, file: None });
            }
        }
        if !names.is_empty() {
            self.more_names.insert(id, names);
        }
        Some(id)
    }

    /// Takes every name from a node, which is judged as `path` from now on.
    pub fn disown(&mut self, id: NodeId, path: PathBuf) {
        self.drop_names(id);
        self.orphans.insert(id, Orphan { path, file: None });
    }

    fn drop_names(&mut self, id: NodeId) {
        let first = self.get_mut(id).and_then(|node| node.name.take());
        for name in first.into_iter().chain(self.more_names.remove(&id).unwrap_or_default()) {
            if let Some(siblings) = self.children.get_mut(&name.parent) {
                siblings.remove(&self.hasher.hash_one(&*name.name));
                shrink(siblings);
            }
            self.note_untracked(name.parent);
        }
    }

    pub fn note_untracked(&mut self, directory: NodeId) {
        self.get_mut(directory).into_iter().for_each(|node| node.has_untracked = true);
    }

    /// Keeps a removed object reachable for whoever still has it open, within `budget`.
    pub fn keep(&mut self, id: NodeId, file: OwnedFd, budget: usize) {
        if self.orphans.len() <= budget
            && let Some(orphan) = self.orphans.get_mut(&id)
        {
            orphan.file = Some(Arc::new(file));
        }
    }

    pub fn kept(&self, id: NodeId) -> Option<Arc<OwnedFd>> {
        self.orphans.get(&id)?.file.clone()
    }

    /// Counts lookups off, and says whether that was the last of them.
    pub fn count_off(&mut self, id: NodeId, lookups: u64) -> bool {
        let Some(node) = self.get_mut(id).filter(|node| node.lookups < u32::MAX) else {
            return false;
        };
        node.lookups = node.lookups.saturating_sub(lookups.try_into().unwrap_or(u32::MAX));
        node.lookups == 0 && id != NodeId::ROOT
    }

    /// Removes a node. Says whether the table gave up much of its memory.
    pub fn remove(&mut self, id: NodeId) -> bool {
        let inside: Vec<Name> = self.children(id).map(|(name, _)| name.clone()).collect();
        for name in inside {
            self.detach(id, &name.name);
        }
        self.children.remove(&id);
        drop(self.absent.take_in(id));
        self.drop_names(id);
        self.orphans.remove(&id);
        self.nodes.remove(&id);
        self.drop_alias(id);
        shrink(&mut self.numbers);
        shrink(&mut self.aliases);
        shrink(&mut self.children);
        shrink(&mut self.orphans);
        shrink(&mut self.nodes)
    }
}

impl Node {
    fn new(stat: &Stat) -> Box<Node> {
        Box::new(Node {
            format: stat.format,
            stamp: stat.incarnation(),
            shown: 0,
            size: KnownSize::exactly(stat.size),
            lookups: 0,
            has_untracked: false,
            name: None,
        })
    }

    pub fn show(&mut self, stat: &Stat) {
        self.shown = stat.version() as u32;
        self.size.show(stat);
    }

    pub fn has_attributes_of(&self, stat: &Stat) -> bool {
        self.shown == stat.version() as u32
    }
}

/// Gives up the room of a large map that has become mostly empty.
pub fn shrink<K: Hash + Eq, V>(map: &mut HashMap<K, V>) -> bool {
    let sparse = map.capacity() > 512 && map.len() < map.capacity() / 4;
    if sparse {
        map.shrink_to_fit();
    }
    sparse
}
