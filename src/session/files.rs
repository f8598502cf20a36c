//! The file service: the workspace as the session may read it, for a harness outside.

use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::HashSet;
use rustix::fs::FileType;
use serde_json::{Value, json};

use super::protocol::{Change, Code, Event, Failure, Result};
use super::record::Touched;
use crate::policy::{FileCaps, Text};
use crate::view::{Reached, Stat, Unreachable, View};

/// Of the files in the directories that one batch of changes moved.
const MOST_MOVED: usize = 4096;

pub struct Files {
    pub view: Arc<View>,
    pub caps: FileCaps,
}

impl Files {
    pub fn stat(&self, path: &Path) -> Result<Value> {
        Ok(described(&self.regular(path)?, json!({})))
    }

    pub fn read(&self, path: &Path, offset: Option<u64>, limit: Option<u64>) -> Result<Value> {
        let most = u64::from(self.caps.max_lines);
        let (offset, limit) = (offset.unwrap_or(1), limit.unwrap_or(most));
        if offset == 0 || !(1..=most).contains(&limit) {
            let cause = format!("the offset starts at 1, and the limit is from 1 to {most} lines");
            return Err(self.bad_request(path, &cause));
        }
        let file = self.regular(path)?;
        let (page, lines, eof) = page(file.open()?, offset, limit, self.caps.max_bytes.into())?;
        self.view.confirm(&file)?;
        let text = String::from_utf8(page).ok().filter(|text| !text.contains('\0'));
        let text = text.ok_or_else(|| Code::NotText.because("it holds a NUL or is not UTF-8"))?;
        Ok(described(&file, json!({ "text": text, "offset": offset, "lines": lines, "eof": eof })))
    }

    pub fn bytes(&self, path: &Path, offset: Option<u64>, length: Option<u64>) -> Result<Value> {
        let most = u64::from(self.caps.max_bytes);
        let (offset, length) = (offset.unwrap_or(0), length.unwrap_or(most));
        if length == 0 || offset > i64::MAX as u64 {
            return Err(
                self.bad_request(path, "the length starts at 1, and the offset is below 2^63")
            );
        }
        let file = self.regular(path)?;
        if length > most {
            return Err(too_large(most));
        }
        // One byte more tells whether the file goes on.
        let wanted = (length + 1).min(i64::MAX as u64 - offset);
        let (source, mut data, mut filled) = (file.open()?, vec![0; wanted as usize], 0);
        while let count @ 1.. = source.read_at(&mut data[filled..], offset + filled as u64)? {
            filled += count;
        }
        self.view.confirm(&file)?;
        let eof = filled as u64 <= length;
        let data = BASE64_STANDARD.encode(&data[..filled.min(length as usize)]);
        Ok(described(&file, json!({ "data": data, "offset": offset, "eof": eof })))
    }

    pub fn list(&self, path: &Path) -> Result<Value> {
        let directory = self.view.reach(path)?;
        if !directory.stat.is_directory() {
            return Err(Code::NotDirectory.because("it is not a directory"));
        }
        let listing = self.view.readable_entries(&directory, self.caps.max_entries as usize)?;
        let entries = listing.entries.iter().map(|(name, stat)| {
            let name = Text::from(name);
            match stat.map(|stat| (stat.format, stat.size)) {
                Some((FileType::RegularFile, size)) => {
                    json!({ "name": name, "type": "file", "size": size })
                }
                Some((FileType::Directory, _)) => json!({ "name": name, "type": "directory" }),
                _ => json!({ "name": name, "type": "other" }),
            }
        });
        let policy = self.view.policy();
        Ok(json!({
            "path": Text::from(directory.path.strip_prefix(policy.workspace()).unwrap_or(path)),
            "entries": Vec::from_iter(entries),
            "truncated": listing.truncated,
            "withheld": listing.withheld,
        }))
    }

    /// What the touched paths are now. A directory that was moved stands for its files, at both ends.
    pub fn changes(&self, mut touched: Vec<Touched>) -> Vec<Event> {
        let (mut events, mut seen, mut room) = (Vec::new(), HashSet::default(), MOST_MOVED);
        touched.reverse();
        while let Some((path, other_end)) = touched.pop() {
            if !seen.insert((path.clone(), other_end.clone())) {
                continue;
            }
            let version = match self.view.reach(&path) {
                Ok(found) if !found.stat.is_directory() => Some(version(&found.stat)),
                Ok(found) => {
                    let Some(other_end) = other_end else { continue };
                    let Ok(inside) = self.view.readable_entries(&found, room) else { continue };
                    if inside.truncated && events.last() != Some(&Event::Behind {}) {
                        events.push(Event::Behind {});
                    }
                    room -= inside.entries.len();
                    for (name, _) in &inside.entries {
                        let (here, there) = (path.join(name), other_end.join(name));
                        touched.extend([(here, Some(there.clone())), (there, None)]);
                    }
                    continue;
                }
                Err(Unreachable::Absent) => None,
                _ => continue,
            };
            let (absolute_path, absent) = (Text::from(&path), version.is_none());
            events.push(Event::Change(Change { absolute_path, version, absent }));
        }
        events
    }

    /// Being outside the workspace comes before every other fault.
    fn bad_request(&self, path: &Path, cause: &str) -> Failure {
        match self.view.reach(path) {
            Err(outside @ Unreachable::Outside) => outside.into(),
            _ => Code::BadRequest.because(cause),
        }
    }

    fn regular(&self, path: &Path) -> Result<Reached> {
        match self.view.reach(path)? {
            found if found.stat.format.is_file() => Ok(found),
            _ => Err(Code::NotRegularFile.because("it is not a regular file")),
        }
    }
}

/// The lines from `first` without their final LF, their number, and whether the file ends there.
fn page(file: impl Read, first: u64, limit: u64, most_bytes: u64) -> Result<(Vec<u8>, u64, bool)> {
    let mut reader = BufReader::with_capacity(32 * 1024, file);
    for _ in 1..first {
        if reader.skip_until(b'\n')? == 0 {
            break;
        }
    }
    let (mut text, mut lines) = (Vec::new(), 0);
    // Room for the final LF, and for one byte that proves the page too large.
    let mut page = reader.by_ref().take(most_bytes + 2);
    while lines < limit && page.read_until(b'\n', &mut text)? > 0 {
        lines += 1;
    }
    text.pop_if(|last| *last == b'\n');
    if text.len() as u64 > most_bytes {
        return Err(too_large(most_bytes));
    }
    Ok((text, lines, reader.fill_buf()?.is_empty()))
}

fn too_large(most: u64) -> Failure {
    Code::TooLarge.because(format_args!("an answer holds {most} bytes at most; ask for less"))
}

fn version(stat: &Stat) -> String {
    format!("{:016x}", stat.version())
}

fn described(file: &Reached, mut answer: Value) -> Value {
    answer["absolute_path"] = json!(Text::from(&file.path));
    answer["version"] = version(&file.stat).into();
    answer["bytes"] = file.stat.size.into();
    answer
}

impl From<Unreachable> for Failure {
    fn from(cause: Unreachable) -> Self {
        match cause {
            Unreachable::Outside => Code::OutsideWorkspace.because("it is outside the workspace"),
            Unreachable::Absent | Unreachable::Hidden => {
                Code::NotFound.because("there is no such file")
            }
            Unreachable::Failed(errno) => io::Error::from(errno).into(),
        }
    }
}
