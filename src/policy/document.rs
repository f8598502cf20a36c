//! The TOML that policies are written in.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{self, DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::{Base, Error, FileCaps, Only};

pub(super) type Words = Vec<Spanned<String>>;

/// `axisfs.toml`, `config.toml` or the file named by `--policy`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Document {
    pub read: Option<Either<Base, AxisTable>>,
    pub write: Option<Either<Base, AxisTable>>,
    pub groups: BTreeMap<Spanned<String>, GroupTable>,
    pub default_groups: Words,
    pub without_groups: Words,
    pub lift: Words,
    pub files: Option<FileCaps>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct AxisTable {
    pub base: Option<Spanned<Base>>,
    pub allow: Words,
    pub deny: Vec<Spanned<Either<String, DenyTable>>>,
    pub ask: Words,
    pub scratch: Words,
    pub groups: Words,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct DenyTable {
    pub path: String,
    #[serde(default)]
    pub except: Vec<String>,
    pub only: Option<Only>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct GroupTable {
    pub name: Option<String>,
    pub read: AxisTable,
    pub write: AxisTable,
}

/// A value with a short form, which is a string, and a long one, which is a table.
pub(super) enum Either<S, T> {
    Short(S),
    Table(T),
}

// An untagged enum would report any mistake inside the table as "matches no variant".
impl<'de, S: Deserialize<'de>, T: Deserialize<'de>> Deserialize<'de> for Either<S, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Forms<S, T>(PhantomData<(S, T)>);

        impl<'de, S: Deserialize<'de>, T: Deserialize<'de>> Visitor<'de> for Forms<S, T> {
            type Value = Either<S, T>;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("a string or a table")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
                S::deserialize(StrDeserializer::new(text)).map(Either::Short)
            }

            fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Self::Value, A::Error> {
                T::deserialize(MapAccessDeserializer::new(table)).map(Either::Table)
            }
        }

        deserializer.deserialize_any(Forms(PhantomData))
    }
}

/// A file's text, able to say where an offset in it is.
pub(super) struct Source<'t> {
    name: String,
    bytes: &'t [u8],
    line_ends: Vec<usize>,
}

impl<'t> Source<'t> {
    pub fn new(name: String, bytes: &'t [u8]) -> Self {
        let line_ends = (0..bytes.len()).filter(|&at| bytes[at] == b'\n').collect();
        Self { name, bytes, line_ends }
    }

    /// `file:line`
    pub fn place(&self, offset: usize) -> String {
        format!("{}:{}", self.name, self.line_ends.partition_point(|&end| end < offset) + 1)
    }

    /// Errors never quote the text: a stranger's `axisfs.toml` may be a link to a secret.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let text = str::from_utf8(self.bytes).map_err(|error| {
            Error::new(self.place(error.valid_up_to()), "not UTF-8; save the file as UTF-8")
        })?;
        toml::from_str(text).map_err(|error| {
            Error::new(self.place(error.span().map_or(0, |span| span.start)), error.message())
        })
    }
}
