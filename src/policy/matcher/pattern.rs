//! From a pattern's text to its anchor, literal prefix and remaining components.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Flaw;
use super::glob::Glob;

const MAX_BYTES: usize = 4096;
const MAX_BRACES: usize = 32;
const MAX_ALTERNATIVES: usize = 1024;

/// What a pattern starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Anchor {
    Root,
    Home,
    Relative,
    /// One component with no slash: at any depth if it restricts, relative if it grants.
    Bare,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Segment {
    Name(Vec<u8>),
    Glob(Glob),
    /// `**`: any number of components.
    AnyDepth,
}

/// One alternative of a pattern, free of braces. It covers what it matches and everything below.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub anchor: Anchor,
    /// The components before the first wildcard, relative to the anchor. May hold `..`.
    pub prefix: PathBuf,
    pub rest: Vec<Segment>,
    /// It ended in `/` or `/**`.
    pub names_contents: bool,
}

impl Pattern {
    /// Parses `text` into one pattern for each alternative that its braces offer.
    pub fn parse(text: &[u8]) -> Result<Vec<Self>, Flaw> {
        if text.len() > MAX_BYTES {
            return Err("it is longer than 4096 bytes");
        }
        if text.contains(&0) {
            return Err("it holds a NUL byte");
        }
        expand_braces(text)?.iter().map(|text| Self::parse_alternative(text)).collect()
    }

    fn parse_alternative(text: &[u8]) -> Result<Self, Flaw> {
        let mut parts: Vec<&[u8]> = text.split(|&byte| byte == b'/').collect();
        let spelled = parts.len();
        let anchor = anchor(&parts)?;
        if anchor == Anchor::Home {
            parts[0] = b".";
        }
        while parts.len() > 1 && matches!(parts.last(), Some(&(b"" | b"**"))) {
            parts.pop();
        }
        let names_contents = parts.len() < spelled;
        let bare = anchor == Anchor::Relative && parts.len() == 1 && !is_dots(parts[0]);
        let anchor = if bare { Anchor::Bare } else { anchor };
        let mut pattern = Self { anchor, prefix: PathBuf::new(), rest: Vec::new(), names_contents };
        for part in parts.into_iter().filter(|part| !part.is_empty()) {
            pattern.push(part)?;
        }
        Ok(pattern)
    }

    fn push(&mut self, part: &[u8]) -> Result<(), Flaw> {
        if part == b"**" && self.anchor != Anchor::Bare {
            if self.rest.last() != Some(&Segment::AnyDepth) {
                self.rest.push(Segment::AnyDepth);
            }
            return Ok(());
        }
        let glob = Glob::parse(part)?;
        match glob.literal() {
            Some(b".") => {}
            Some(name) if self.rest.is_empty() => self.prefix.push(OsStr::from_bytes(name)),
            Some(b"..") => return Err("`..` cannot follow a wildcard"),
            Some(name) => self.rest.push(Segment::Name(name.to_vec())),
            None => self.rest.push(Segment::Glob(glob)),
        }
        Ok(())
    }

    /// The single component of a bare pattern.
    pub fn bare_segment(&self) -> Segment {
        let name = || Segment::Name(self.prefix.as_os_str().as_bytes().to_vec());
        self.rest.first().cloned().unwrap_or_else(name)
    }
}

fn is_dots(part: &[u8]) -> bool {
    matches!(part, b"." | b"..")
}

/// Also refuses the habits of shells and ignore files, which would silently match nothing.
fn anchor(parts: &[&[u8]]) -> Result<Anchor, Flaw> {
    match parts {
        [b""] => Err("it is empty"),
        [b"", ..] => Ok(Anchor::Root),
        [b"~", ..] => Ok(Anchor::Home),
        [[b'!', ..], ..] => Err("`!` does not negate; use a deny's `except`, or `\\!` in a name"),
        [[b'~', b'a'..=b'z', ..], _, ..] => Err("`~user` is not expanded; write the absolute path"),
        [[b'$', b'A'..=b'Z', ..], _, ..] => {
            Err("variables are not expanded; write `~/` or the absolute path, or `\\$` in a name")
        }
        _ => Ok(Anchor::Relative),
    }
}

/// The pattern text that matches exactly `literal`.
pub fn escape(literal: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(literal.len());
    for &byte in literal {
        if b"\\*?[]{},!$~".contains(&byte) {
            text.push(b'\\');
        }
        text.push(byte);
    }
    text
}

/// `text`, with the longest of `roots` that it starts with taken literally. A shell turns `~` and
/// `$PWD` into such text, and their `[` is no wildcard.
pub fn with_literal_root<'t>(text: &'t [u8], roots: [&Path; 2]) -> Cow<'t, [u8]> {
    let starts =
        |root: &&[u8]| text.strip_prefix(*root).is_some_and(|r| matches!(r, [] | [b'/', ..]));
    let roots = roots.into_iter().map(|root| root.as_os_str().as_bytes());
    match roots.filter(starts).max_by_key(|root| root.len()) {
        Some(root) => [&escape(root), &text[root.len()..]].concat().into(),
        None => text.into(),
    }
}

fn expand_braces(text: &[u8]) -> Result<Vec<Vec<u8>>, Flaw> {
    if punctuation(text).filter(|&(_, byte)| byte == b'{').count() > MAX_BRACES {
        return Err("it has more than 32 pairs of braces");
    }
    let (mut done, mut pending) = (Vec::new(), vec![text.to_vec()]);
    while let Some(text) = pending.pop() {
        match first_braces(&text)?.as_slice() {
            cuts @ &[open, .., close] => pending.extend(cuts.windows(2).rev().map(|cut| {
                [&text[..open], &text[cut[0] + 1..cut[1]], &text[close + 1..]].concat()
            })),
            _ => done.push(text),
        }
        if done.len() + pending.len() > MAX_ALTERNATIVES {
            return Err("its braces give more than 1024 alternatives");
        }
    }
    Ok(done)
}

/// The offsets of the first `{`, of the commas that belong to it, and of its `}`.
fn first_braces(text: &[u8]) -> Result<Vec<usize>, Flaw> {
    let (mut cuts, mut depth) = (Vec::new(), 0);
    for (at, byte) in punctuation(text) {
        depth += usize::from(byte == b'{');
        match (byte, depth) {
            (b'}', 0) => return Err("`}` closes nothing; write `\\}` for the character itself"),
            (b'}', 1) => {
                cuts.push(at);
                return Ok(cuts);
            }
            (b'}', _) => depth -= 1,
            (_, 1) => cuts.push(at),
            _ => {}
        }
    }
    match depth {
        0 => Ok(cuts),
        _ => Err("`{` is never closed; write `\\{` for the character itself"),
    }
}

/// The braces and commas that are neither escaped nor inside `[..]`.
fn punctuation(text: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    let (mut escaped, mut first_member) = (false, None);
    text.iter().copied().enumerate().filter(move |&(at, byte)| {
        match (byte, first_member) {
            _ if escaped => escaped = false,
            (b'\\', _) => escaped = true,
            (b'[', None) => {
                let negated = matches!(text.get(at + 1), Some(b'!' | b'^'));
                first_member = Some(at + 1 + usize::from(negated));
            }
            (b']', Some(first)) if at > first => first_member = None,
            (b'{' | b',' | b'}', None) => return true,
            _ => {}
        }
        false
    })
}
