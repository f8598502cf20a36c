//! One rule, as a layer or a group states it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::document::{AxisTable, Either};
use super::matcher::Pattern;
use super::{Axis, Error, Rule};

/// What an axis grants before any rule, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Base {
    Deny,
    Workspace,
    All,
}

/// What a deny is limited to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Only {
    /// Anything but a directory.
    Files,
    /// Writing to the content of a file that has several hard links.
    Linked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Allow,
    /// Grants both axes, with writes kept in the workspace's private layer.
    Scratch,
    /// Grants reading, and excepts the path from built-in denies on both axes.
    Lift,
    Ask,
    Deny,
}

/// Who stands behind a rule. When several refuse, the first in this order is named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// Protects axisfs's own files. Nothing lifts it.
    Guard,
    User,
    /// Applied only as far as it takes away, as the rules of an untrusted file are.
    Narrowing,
    Builtin,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    pub axis: Axis,
    pub effect: Effect,
    pub pattern: Vec<u8>,
    pub except: Vec<Vec<u8>>,
    pub only: Option<Only>,
    pub origin: Origin,
    /// Where relative patterns start, if it was typed on a command line.
    pub typed_in: Option<PathBuf>,
    pub rule: Rule,
}

impl Statement {
    /// A user's rule with no exception. `source` says where it was stated.
    pub fn new(axis: Axis, effect: Effect, pattern: &[u8], source: String) -> Self {
        let rule = Rule { pattern: String::from_utf8_lossy(pattern).into(), source, group: None };
        let (pattern, except, origin) = (pattern.to_vec(), Vec::new(), Origin::User);
        Self { axis, effect, pattern, except, only: None, origin, typed_in: None, rule }
    }

    /// The rules in one axis's table. `place` names the source of the text at an offset.
    pub(super) fn from_table(
        axis: Axis,
        table: &AxisTable,
        place: &impl Fn(usize) -> String,
    ) -> Result<Vec<Self>, Error> {
        let lists = [
            (Effect::Allow, &table.allow),
            (Effect::Scratch, &table.scratch),
            (Effect::Ask, &table.ask),
        ];
        let plain = lists.into_iter().flat_map(|(effect, words)| {
            words.iter().map(move |word| {
                Self::new(axis, effect, word.get_ref().as_bytes(), place(word.span().start))
            })
        });
        let denies = table.deny.iter().map(|entry| {
            let deny = |path: &str| {
                Self::new(axis, Effect::Deny, path.as_bytes(), place(entry.span().start))
            };
            match entry.get_ref() {
                Either::Short(path) => deny(path),
                Either::Table(table) => Self {
                    except: table.except.iter().map(|text| text.clone().into_bytes()).collect(),
                    only: table.only,
                    ..deny(&table.path)
                },
            }
        });
        plain.chain(denies).map(Self::on_its_axis).collect()
    }

    fn on_its_axis(self) -> Result<Self, Error> {
        match (self.axis, self.effect, self.only) {
            (Axis::Read, Effect::Scratch, _) => Err(self.error("`scratch` belongs under `write`")),
            (Axis::Read, _, Some(Only::Linked)) => {
                Err(self.error("`only = \"linked\"` belongs under `write`"))
            }
            _ => Ok(self),
        }
    }

    /// Parses its pattern or one of its exceptions.
    pub(super) fn parse(&self, text: &[u8]) -> Result<Vec<Pattern>, Error> {
        Pattern::parse(text).map_err(|flaw| {
            let shown: String = String::from_utf8_lossy(text).chars().take(200).collect();
            self.error(format!("bad pattern `{shown}`: {flaw}"))
        })
    }

    pub(super) fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::new(&self.rule.source, cause)
    }

    /// What is left of it when it may not grant anything.
    pub(super) fn narrowing(mut self) -> Option<Self> {
        if self.effect == Effect::Ask {
            self.origin = Origin::Narrowing;
        }
        self.restricts().then_some(self)
    }

    pub(super) fn restricts(&self) -> bool {
        matches!(self.effect, Effect::Ask | Effect::Deny)
    }
}

/// Spells the keywords as policy files do.
macro_rules! display_as_keyword {
    ($($name:ty),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                self.serialize(formatter)
            }
        }
    )*};
}
display_as_keyword!(Axis, Base, Effect, Only);

impl std::str::FromStr for Base {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(text))
    }
}
