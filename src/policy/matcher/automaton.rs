//! A trie of path components with glob edges and `**` loops, walked as an NFA.
//!
//! A step costs a few hash lookups however many patterns leave the node: globs are filed under a
//! piece of literal text that they require, and only those whose piece occurs are tried.

use std::cell::OnceCell;
use std::ops::{Index, IndexMut};

use foldhash::HashMap;
use smallvec::SmallVec;

use super::Segment;
use super::glob::{Clue, Glob, fold};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeId(u32);

/// Where patterns start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Root {
    /// Tried against every component, instead of starting at `/`.
    pub any_depth: bool,
    /// Matches without regard to case.
    pub folded: bool,
}

impl Root {
    pub const ANCHORED: Self = Self { any_depth: false, folded: false };

    pub fn node(self) -> NodeId {
        NodeId(u32::from(self.any_depth) * 2 + u32::from(self.folded))
    }
}

/// A component to step over. It is folded at most once, and only if a folded pattern asks.
pub struct Name<'n> {
    bytes: &'n [u8],
    folded: OnceCell<Vec<u8>>,
}

impl<'n> Name<'n> {
    pub fn new(bytes: &'n [u8]) -> Self {
        Self { bytes, folded: OnceCell::new() }
    }
}

#[derive(Default)]
struct Node<T> {
    names: HashMap<Box<[u8]>, NodeId>,
    globs: Option<Box<Globs>>,
    /// The `**` that follows, which is live whenever this node is.
    any_depth: Option<NodeId>,
    loops: bool,
    folded: bool,
    value: T,
}

/// Patterns by component, with a `T` at every node.
pub struct Automaton<T> {
    nodes: Vec<Node<T>>,
}

impl<T: Default> Automaton<T> {
    pub fn new() -> Self {
        let roots = [false, true, false, true].map(|folded| Node { folded, ..Node::default() });
        Self { nodes: roots.into() }
    }

    /// The node that `segment` leads to from `from`, made if it is new.
    pub fn extend(&mut self, from: NodeId, segment: &Segment) -> NodeId {
        let fresh = NodeId(self.nodes.len() as u32);
        let node = &mut self.nodes[from.0 as usize];
        let next = match segment {
            Segment::Name(name) => return self.extend_by_name(from, name),
            Segment::Glob(glob) => {
                let glob = if node.folded { glob.folded() } else { glob.clone() };
                node.globs.get_or_insert_default().insert(glob, fresh)
            }
            Segment::AnyDepth => *node.any_depth.get_or_insert(fresh),
        };
        self.adopt(from, next, *segment == Segment::AnyDepth)
    }

    pub fn extend_by_name(&mut self, from: NodeId, name: &[u8]) -> NodeId {
        let fresh = NodeId(self.nodes.len() as u32);
        let node = &mut self.nodes[from.0 as usize];
        let folded = node.folded.then(|| fold(name));
        let name = folded.as_deref().unwrap_or(name);
        if let Some(&known) = node.names.get(name) {
            return known;
        }
        node.names.insert(name.into(), fresh);
        self.adopt(from, fresh, false)
    }

    fn adopt(&mut self, parent: NodeId, child: NodeId, loops: bool) -> NodeId {
        if child.0 as usize == self.nodes.len() {
            self.nodes.push(Node { loops, folded: self.is_folded(parent), ..Node::default() });
        }
        child
    }
}

impl<T> Automaton<T> {
    pub fn is_folded(&self, id: NodeId) -> bool {
        self.nodes[id.0 as usize].folded
    }

    pub fn loops(&self, id: NodeId) -> bool {
        self.nodes[id.0 as usize].loops
    }

    /// Reports `id`, and the `**` after it, which may match nothing.
    pub fn enter(&self, id: NodeId, reach: &mut impl FnMut(NodeId)) {
        reach(id);
        if let Some(next) = self.nodes[id.0 as usize].any_depth {
            reach(next);
        }
    }

    /// Reports every node that `name` leads to from `from`, some perhaps twice.
    pub fn step(&self, from: NodeId, name: &Name, reach: &mut impl FnMut(NodeId)) {
        let node = &self.nodes[from.0 as usize];
        let name = match node.folded {
            true => name.folded.get_or_init(|| fold(name.bytes)),
            false => name.bytes,
        };
        if node.loops {
            reach(from);
        }
        if let Some(&next) = node.names.get(name) {
            self.enter(next, reach);
        }
        if let Some(globs) = &node.globs {
            globs.matching(name, &mut |next| self.enter(next, reach));
        }
    }
}

impl<T> Index<NodeId> for Automaton<T> {
    type Output = T;

    fn index(&self, id: NodeId) -> &T {
        &self.nodes[id.0 as usize].value
    }
}

impl<T> IndexMut<NodeId> for Automaton<T> {
    fn index_mut(&mut self, id: NodeId) -> &mut T {
        &mut self.nodes[id.0 as usize].value
    }
}

type Edges = SmallVec<[(Glob, NodeId); 1]>;

/// The glob edges of one node.
#[derive(Default)]
struct Globs {
    prefixes: Clues,
    suffixes: Clues,
    infixes: Clues,
    clueless: Edges,
}

/// Globs by the literal text that they require.
#[derive(Default)]
struct Clues {
    /// By the slot of a clue's outer byte, a bit for each length of clue that has it.
    lengths: [u32; 32],
    edges: HashMap<Box<[u8]>, Edges>,
}

impl Clues {
    const MAX_LENGTH: usize = 31;

    fn file(&mut self, outer: u8, clue: &[u8]) -> &mut Edges {
        self.lengths[usize::from(outer % 32)] |= 1 << clue.len();
        self.edges.entry(clue.into()).or_default()
    }

    /// Offers the globs filed under `piece(length)`, for each length worth trying.
    fn each<'n>(
        &self,
        outer: u8,
        piece: impl Fn(usize) -> Option<&'n [u8]>,
        offer: &mut impl FnMut(&Edges),
    ) {
        let mut lengths = self.lengths[usize::from(outer % 32)];
        while lengths != 0 {
            let Some(piece) = piece(lengths.trailing_zeros() as usize) else { return };
            if let Some(edges) = self.edges.get(piece) {
                offer(edges);
            }
            lengths &= lengths - 1;
        }
    }
}

impl Globs {
    fn insert(&mut self, glob: Glob, fresh: NodeId) -> NodeId {
        let kept = |text: &[u8]| text.len().min(Clues::MAX_LENGTH);
        let edges = match glob.clue() {
            Clue::Prefix(text) => self.prefixes.file(text[0], &text[..kept(text)]),
            Clue::Infix(text) => self.infixes.file(text[0], &text[..kept(text)]),
            Clue::Suffix(text) => {
                self.suffixes.file(text[text.len() - 1], &text[text.len() - kept(text)..])
            }
            Clue::None => &mut self.clueless,
        };
        // Sharing an edge is only an economy, and looking through a crowd for one would be quadratic.
        let shared = edges.iter().take(64).find(|(known, _)| *known == glob);
        shared.map(|&(_, id)| id).unwrap_or_else(|| {
            edges.push((glob, fresh));
            fresh
        })
    }

    fn matching(&self, name: &[u8], reach: &mut impl FnMut(NodeId)) {
        let (Some(&first), Some(&last)) = (name.first(), name.last()) else { return };
        let offer = &mut |edges: &Edges| {
            edges.iter().filter(|(glob, _)| glob.matches(name)).for_each(|&(_, next)| reach(next));
        };
        offer(&self.clueless);
        self.prefixes.each(first, |length| name.get(..length), offer);
        self.suffixes.each(last, |length| name.get(name.len().checked_sub(length)?..), offer);
        if !self.infixes.edges.is_empty() {
            for (at, &byte) in name.iter().enumerate() {
                self.infixes.each(byte, |length| name.get(at..at + length), offer);
            }
        }
    }
}
