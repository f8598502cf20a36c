//! Names as text: intact in JSON, and harmless in a terminal.

use std::ffi::OsStr;
use std::fmt::Write as _;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A path, name or pattern. In JSON, a byte that is not UTF-8 is NUL and two hex digits, which is
/// unambiguous because no name holds a NUL.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Text(pub Vec<u8>);

impl Text {
    pub fn path(&self) -> &Path {
        OsStr::from_bytes(&self.0).as_ref()
    }
}

impl<T: AsRef<OsStr> + ?Sized> From<&T> for Text {
    fn from(name: &T) -> Self {
        Self(name.as_ref().as_bytes().into())
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut text = String::with_capacity(self.0.len());
        for chunk in self.0.utf8_chunks() {
            text += chunk.valid();
            text.extend(chunk.invalid().iter().map(|byte| format!("\0{byte:02x}")));
        }
        serializer.serialize_str(&text)
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let mut parts = text.split('\0');
        let mut bytes = Vec::from(parts.next().unwrap_or_default());
        for part in parts {
            let byte = part.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
            let flaw = || de::Error::custom("a NUL in a name must be followed by 80 to ff");
            bytes.push(byte.filter(|byte| !byte.is_ascii()).ok_or_else(flaw)?);
            bytes.extend(&part.as_bytes()[2..]);
        }
        Ok(Self(bytes))
    }
}

/// The text on one line, with whatever could steer a terminal or reorder a line written as an escape.
pub fn printable(text: impl AsRef<OsStr>) -> String {
    let mut shown = String::new();
    for chunk in text.as_ref().as_bytes().utf8_chunks() {
        for character in chunk.valid().chars() {
            match is_hazard(character) {
                true => shown.extend(character.escape_default()),
                false => shown.push(character),
            }
        }
        shown.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    shown
}

fn is_hazard(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line of JSON, which is also a valid TOML value if it is a string or a list of strings.
pub fn json(value: &impl serde::Serialize) -> anyhow::Result<String> {
    let mut line = String::new();
    for character in serde_json::to_string(value)?.chars() {
        match is_hazard(character) {
            true => write!(line, "\\u{:04x}", u32::from(character))?,
            false => line.push(character),
        }
    }
    Ok(line)
}
