//! Another tool's path pattern, in a form that can be compared and spelled as one of ours.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::policy::matcher::Glob;
use crate::policy::{Context, escape};

/// As git has them, less the `/` and NUL that no name holds.
const NAMED_CLASSES: [(&str, &str); 12] = [
    ("[:alnum:]", "a-zA-Z0-9"),
    ("[:alpha:]", "a-zA-Z"),
    ("[:blank:]", " \t"),
    ("[:cntrl:]", "\x01-\x1f\x7f"),
    ("[:digit:]", "0-9"),
    ("[:graph:]", r"\!-~"),
    ("[:lower:]", "a-z"),
    ("[:print:]", " -~"),
    ("[:punct:]", r"\!-.:-@\[-`\{-~"),
    ("[:space:]", " \t\n\r"),
    ("[:upper:]", "A-Z"),
    ("[:xdigit:]", "0-9a-fA-F"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Anchor {
    Root,
    Home,
    Workspace,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Part {
    Name(String),
    /// In our syntax.
    Wild(String, Glob),
    AnyDepth,
}

/// What a tool's globs make of the characters on which tools disagree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    /// Braces are ordinary characters.
    Git,
    /// So is a backslash, and `**` crosses directories even beside other text.
    SandboxRuntime,
    /// Braces hold alternatives.
    Codex,
}

/// Displays as a pattern of a policy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    anchor: Anchor,
    parts: Vec<Part>,
    /// The glob had no exact counterpart, so this is fit to deny and never to grant.
    pub(super) is_rough: bool,
}

impl Place {
    pub(super) const ROOT: Self = Self::at(Anchor::Root);
    pub(super) const HOME: Self = Self::at(Anchor::Home);
    pub(super) const WORKSPACE: Self = Self::at(Anchor::Workspace);

    const fn at(anchor: Anchor) -> Self {
        Self { anchor, parts: Vec::new(), is_rough: false }
    }

    /// A real directory, spelled so that the policy holds in another checkout too.
    pub(super) fn of(context: &Context, path: &Path) -> Self {
        let starts = [(Self::WORKSPACE, context.workspace()), (Self::HOME, context.home())];
        let below = starts.into_iter().find_map(|(s, at)| Some((s, path.strip_prefix(at).ok()?)));
        let (start, rest) = below.unwrap_or((Self::ROOT, path));
        start.join(&rest.to_string_lossy())
    }

    /// Where a shell would start `text`, and the rest of it.
    pub(super) fn start<'t>(text: &'t str, relative_to: &Self) -> (Self, &'t str) {
        match text.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => (Self::HOME, rest),
            _ if text.starts_with('/') => (Self::ROOT, text),
            _ => (relative_to.clone(), text),
        }
    }

    /// Appends a path in which no character is special.
    pub(super) fn join(&self, path: &str) -> Self {
        let mut place = self.clone();
        place.parts.extend(components(path).map(|name| Part::Name(name.into())));
        place
    }

    pub(super) fn join_glob(&self, glob: &str, dialect: Dialect) -> Self {
        let mut place = self.clone();
        components(glob).for_each(|component| place.push(component, dialect));
        place
    }

    fn push(&mut self, component: &str, dialect: Dialect) {
        if component == "**" {
            if self.parts.last() != Some(&Part::AnyDepth) {
                self.parts.push(Part::AnyDepth);
            }
            return;
        }
        if dialect == Dialect::SandboxRuntime
            && let Some((_, end)) = component.rsplit_once("**")
        {
            self.is_rough = true;
            self.push("**", dialect);
            return self.push(&format!("*{end}"), dialect);
        }
        let text = translate(component, dialect);
        let has_braces = dialect == Dialect::Codex && text.contains(['{', '}']);
        self.parts.push(match Glob::parse(text.as_bytes()) {
            Ok(glob) => match glob.literal().filter(|_| !has_braces) {
                Some(name) => Part::Name(String::from_utf8_lossy(name).into()),
                None => Part::Wild(text, glob),
            },
            Err(_) => {
                self.is_rough = true;
                if text.contains("[:") { Part::any_name() } else { Part::Name(component.into()) }
            }
        });
    }

    /// Without a final `/**`.
    pub(super) fn directory(mut self) -> Self {
        self.parts.pop_if(|part| *part == Part::AnyDepth);
        self
    }

    /// With a final `/**` read as git does: each entry below, and not the directory.
    pub(super) fn entries(mut self) -> Self {
        if self.parts.last() == Some(&Part::AnyDepth) {
            self.parts.push(Part::any_name());
        }
        self
    }

    /// The names that `other` ends in, at any depth below this.
    pub(super) fn enclosing(&self, other: &Self) -> Self {
        let mut place = self.clone();
        place.parts.push(Part::AnyDepth);
        place.parts.extend(other.parts.last().cloned());
        place
    }

    /// This place and those above it, short of the anchor.
    pub(super) fn lineage(&self) -> impl Iterator<Item = Self> {
        (1..=self.parts.len()).map(|len| Self { parts: self.parts[..len].into(), ..self.clone() })
    }

    pub(super) fn is_literal(&self) -> bool {
        self.parts.iter().all(|part| matches!(part, Part::Name(_)))
    }

    /// The first name that a shell would expand, such as `$HOME`.
    pub(super) fn variable(&self) -> Option<&str> {
        self.parts.iter().find_map(|part| match part {
            Part::Name(name) if matches!(name.as_bytes(), [b'$', b'A'..=b'Z' | b'{', ..]) => {
                Some(name.as_str())
            }
            _ => None,
        })
    }

    /// How many `**` it has. With none, it matches a path at one depth at most.
    pub(super) fn floats(&self) -> usize {
        self.parts.iter().filter(|part| **part == Part::AnyDepth).count()
    }

    /// The absolute path of what comes before the first wildcard, with links unresolved.
    pub(super) fn prefix(&self, context: &Context) -> PathBuf {
        let mut path = PathBuf::from(match self.anchor {
            Anchor::Root => Path::new("/"),
            Anchor::Home => context.home(),
            Anchor::Workspace => context.workspace(),
        });
        for part in &self.parts {
            match part {
                Part::Name(name) if name == ".." => _ = path.pop(),
                Part::Name(name) => path.push(name),
                _ => break,
            }
        }
        path
    }

    /// A pattern that matches only what both match. It is all of that if one of the two is literal
    /// and the other has at most one `**`; otherwise it may be less.
    pub(super) fn meet(&self, other: &Self) -> Option<Self> {
        if self.anchor != other.anchor {
            return None;
        }
        let parts = match (self.ends()?, other.ends()?) {
            ((ours, None), (theirs, None)) if ours.len() == theirs.len() => overlay(ours, theirs)?,
            ((_, None), (_, None)) => return None,
            ((all, None), (head, Some(tail))) | ((head, Some(tail)), (all, None)) => {
                let (start, end) = all.split_at(all.len().checked_sub(tail.len())?);
                let start = Some(start).filter(|start| start.len() >= head.len())?;
                [overlay(start, head)?, overlay(end, tail)?].concat()
            }
            ((our_head, Some(our_tail)), (their_head, Some(their_tail))) => {
                let reversed = |parts: &[Part]| parts.iter().rev().cloned().collect::<Vec<_>>();
                let tail = reversed(&overlay(&reversed(our_tail), &reversed(their_tail))?);
                [overlay(our_head, their_head)?, vec![Part::AnyDepth], tail].concat()
            }
        };
        Some(Self { anchor: self.anchor, parts, is_rough: false })
    }

    /// The parts before and after the `**`. `None` if there are several.
    fn ends(&self) -> Option<(&[Part], Option<&[Part]>)> {
        let mut runs = self.parts.split(|part| *part == Part::AnyDepth);
        let ends = (runs.next()?, runs.next());
        runs.next().is_none().then_some(ends)
    }
}

/// Meets two runs of parts from their starts. The longer supplies the rest.
fn overlay(ours: &[Part], theirs: &[Part]) -> Option<Vec<Part>> {
    let rest = ours.iter().skip(theirs.len()).chain(theirs.iter().skip(ours.len()));
    ours.iter().zip(theirs).map(|(a, b)| a.meet(b)).chain(rest.cloned().map(Some)).collect()
}

impl Part {
    fn wild(text: String) -> Option<Self> {
        Glob::parse(text.as_bytes()).ok().map(|glob| Self::Wild(text, glob))
    }

    fn any_name() -> Self {
        Self::wild("*".into()).expect("a star is a glob")
    }

    fn meet(&self, other: &Self) -> Option<Self> {
        match (self, other) {
            _ if self == other => Some(self.clone()),
            (Self::Wild(text, _), part) | (part, Self::Wild(text, _)) if text == "*" => {
                Some(part.clone())
            }
            (Self::Name(name), Self::Wild(_, glob)) | (Self::Wild(_, glob), Self::Name(name)) => {
                glob.matches(name.as_bytes()).then(|| Self::Name(name.clone()))
            }
            (Self::Wild(ours, _), Self::Wild(theirs, _)) => {
                let ((a, z), (b, y)) = (around_star(ours)?, around_star(theirs)?);
                let start = if a.starts_with(b) { a } else { b.starts_with(a).then_some(b)? };
                let end = if z.ends_with(y) { z } else { y.ends_with(z).then_some(y)? };
                Self::wild(format!("{start}*{end}"))
            }
            _ => None,
        }
    }
}

/// The text on each side, if one star is all that is special.
fn around_star(glob: &str) -> Option<(&str, &str)> {
    glob.split_once('*').filter(|(_, end)| !end.contains('*') && !glob.contains(['?', '[', '\\']))
}

fn components(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|name| !matches!(*name, "" | "."))
}

fn translate(component: &str, dialect: Dialect) -> String {
    let mut text = String::new();
    let mut characters = component.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' if dialect == Dialect::SandboxRuntime => text.push_str("\\\\"),
            '\\' => text.extend([character].into_iter().chain(characters.next())),
            '{' | '}' if dialect != Dialect::Codex => text.extend(['\\', character]),
            _ => text.push(character),
        }
    }
    let classes = NAMED_CLASSES.iter().filter(|_| dialect == Dialect::Git);
    classes.fold(text, |text, (name, ranges)| text.replace(name, ranges))
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let start = match (self.anchor, self.parts.as_slice()) {
            (Anchor::Root, []) => Some("/"),
            (Anchor::Root, _) => Some(""),
            (Anchor::Home, _) => Some("~"),
            (Anchor::Workspace, [Part::AnyDepth, _, ..]) => None,
            (Anchor::Workspace, _) => Some("."),
        };
        let parts = self.parts.iter().map(|part| match part {
            Part::Name(name) => String::from_utf8_lossy(&escape(name.as_bytes())).into_owned(),
            Part::Wild(text, _) => text.clone(),
            Part::AnyDepth => "**".into(),
        });
        let all: Vec<_> = start.map(String::from).into_iter().chain(parts).collect();
        formatter.write_str(&all.join("/"))
    }
}
