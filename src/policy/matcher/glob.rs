//! A glob for one path component.
//!
//! Names are bytes, yet `?` and `[..]` take a whole character where the bytes are UTF-8. globset
//! takes one byte, so its `caf?` and `caf[éè]` both miss `café`, and a deny that misses is a leak.
//! It also has no way to spell a name that is not UTF-8.

use unicode_normalization::UnicodeNormalization;

use super::Flaw;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Token {
    Literal(Vec<u8>),
    Star,
    /// One character. `?` is the negated empty class.
    Class {
        negated: bool,
        ranges: Vec<(u32, u32)>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Glob(Vec<Token>);

/// Text that every name matching a glob holds, and where.
pub(super) enum Clue<'g> {
    Prefix(&'g [u8]),
    Suffix(&'g [u8]),
    Infix(&'g [u8]),
    None,
}

impl Glob {
    pub fn parse(mut text: &[u8]) -> Result<Self, Flaw> {
        let mut tokens = Vec::new();
        while let Some(byte) = text.split_off_first() {
            match byte {
                b'*' if tokens.last() == Some(&Token::Star) => {}
                b'*' => tokens.push(Token::Star),
                b'?' => tokens.push(Token::Class { negated: true, ranges: Vec::new() }),
                b'[' => tokens.push(class(&mut text)?),
                _ => {
                    let byte = match byte {
                        b'\\' => text.split_off_first().ok_or("`\\` has nothing to escape")?,
                        _ => byte,
                    };
                    match tokens.last_mut() {
                        Some(Token::Literal(literal)) => literal.push(*byte),
                        _ => tokens.push(Token::Literal(vec![*byte])),
                    }
                }
            }
        }
        Ok(Self(tokens))
    }

    /// The one name that it matches, if it has no wildcard.
    pub fn literal(&self) -> Option<&[u8]> {
        match self.0.as_slice() {
            [Token::Literal(name)] => Some(name),
            _ => None,
        }
    }

    pub(super) fn clue(&self) -> Clue<'_> {
        let literals = self.0.iter().enumerate().filter_map(|(at, token)| match token {
            Token::Literal(text) => Some((at, text.as_slice())),
            _ => None,
        });
        match literals.max_by_key(|(_, text)| text.len()) {
            Some((0, text)) => Clue::Prefix(text),
            Some((at, text)) if at + 1 == self.0.len() => Clue::Suffix(text),
            Some((_, text)) => Clue::Infix(text),
            None => Clue::None,
        }
    }

    /// The glob to match [`fold`]ed names with.
    pub(super) fn folded(&self) -> Self {
        let lower = |code| char::from_u32(code).and_then(|c| c.to_lowercase().next());
        let fold_token = |token: &Token| match token {
            Token::Literal(text) => Token::Literal(fold(text)),
            Token::Class { negated: false, ranges } => {
                let lowered = ranges
                    .iter()
                    .filter_map(|&(low, high)| Some((lower(low)? as u32, lower(high)? as u32)));
                Token::Class { negated: false, ranges: lowered.chain(ranges.clone()).collect() }
            }
            other => other.clone(),
        };
        Self(self.0.iter().map(fold_token).filter(|t| *t != Token::Literal(Vec::new())).collect())
    }

    /// Only the latest star is ever retried, which bounds the work by name × glob.
    pub fn matches(&self, mut name: &[u8]) -> bool {
        let mut tokens = self.0.as_slice();
        let mut retry = None;
        loop {
            let advanced = match tokens.split_off_first() {
                None if name.is_empty() => return true,
                None => false,
                Some(Token::Star) => match tokens {
                    [] => return true,
                    [Token::Literal(end)] => return name.ends_with(end),
                    _ => {
                        retry = Some((tokens, name));
                        true
                    }
                },
                Some(Token::Literal(text)) => {
                    name.strip_prefix(text.as_slice()).map(|rest| name = rest).is_some()
                }
                Some(Token::Class { negated, ranges }) => take_char(&mut name).is_some_and(|c| {
                    ranges.iter().any(|&(low, high)| (low..=high).contains(&c)) != *negated
                }),
            };
            if !advanced {
                let Some((after_star, from)) = &mut retry else { return false };
                if take_char(from).is_none() {
                    return false;
                }
                (tokens, name) = (*after_star, *from);
            }
        }
    }
}

/// Parses what follows a `[`, through its `]`.
fn class(text: &mut &[u8]) -> Result<Token, Flaw> {
    let member = |text: &mut &[u8]| {
        *text = text.strip_prefix(b"\\").unwrap_or(text);
        take_char(text).ok_or("`[` is never closed; write `\\[` for the character itself")
    };
    let negated = matches!(text.first(), Some(b'!' | b'^'));
    *text = &text[usize::from(negated)..];
    let mut ranges = Vec::new();
    while ranges.is_empty() || !text.starts_with(b"]") {
        if text.starts_with(b"[:") {
            return Err("named classes are not supported; write a range such as `[0-9]`");
        }
        let low = member(text)?;
        let high = match text.strip_prefix(b"-") {
            Some(rest) if !rest.starts_with(b"]") => {
                *text = rest;
                member(text)?
            }
            _ => low,
        };
        if low > high {
            return Err("a range in `[..]` runs backwards");
        }
        ranges.push((low, high));
    }
    *text = &text[1..];
    Ok(Token::Class { negated, ranges })
}

/// Takes one character, or one stray byte, which is numbered past the end of Unicode.
fn take_char(text: &mut &[u8]) -> Option<u32> {
    let first = *text.first()?;
    let decoded = match first.is_ascii() {
        true => Some(char::from(first)),
        false => text[..text.len().min(4)].utf8_chunks().next()?.valid().chars().next(),
    };
    *text = &text[decoded.map_or(1, char::len_utf8)..];
    Some(decoded.map_or(char::MAX as u32 + u32::from(first), u32::from))
}

/// The spelling shared by all names that a case-folding filesystem takes for the same.
pub(super) fn fold(name: &[u8]) -> Vec<u8> {
    let ignorable = |c: &char| {
        matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}')
    };
    match str::from_utf8(name) {
        Ok(text) if !text.is_ascii() => {
            let letters = text.nfd().filter(|c| !ignorable(c)).flat_map(char::to_lowercase);
            // The round trip through upper case joins ß with ss, and ς with σ.
            let letters = letters.flat_map(char::to_uppercase).flat_map(char::to_lowercase);
            letters.nfc().collect::<String>().into_bytes()
        }
        _ => name.to_ascii_lowercase(),
    }
}
