//! Printing that other people's file names and patterns cannot subvert.

use std::ffi::OsStr;
use std::fmt::{Display, Write as _};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;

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

/// Tells the user one line on stderr. A closed stderr is no reason to stop.
pub fn say(message: impl Display) {
    let line = format!("axisfs: {}\n", printable(message.to_string()));
    let _ = io::stderr().write_all(line.as_bytes());
}
