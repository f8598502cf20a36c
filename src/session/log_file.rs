//! Logs on disk: a header line, then a line for each refusal or batch of its repeats.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;

use serde::{Deserialize, Serialize};

use super::log::{Refused, Tally};
use super::protocol::Hello;
use super::registry::OwnDirectory;
use crate::policy::{Dirs, Text};

const VERSION: u32 = 1;
const SUFFIX: &str = ".jsonl";
/// Past this a log is written anew, with its repeats merged.
const MAX_BYTES: u64 = 6 << 20;
/// Of ended sessions' logs, the latest are kept up to both of these.
const MOST_LOGS: usize = 200;
const MOST_BYTES_IN_ALL: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
pub struct Header {
    version: u32,
    pub session: String,
    pub workspace: Text,
}

pub struct LogFile {
    directory: OwnDirectory,
    /// Sorts by the time of the start.
    stem: String,
    header: Header,
    /// Locked for as long as the session lives.
    file: File,
    length: u64,
    /// The last write failed, perhaps in the middle of a line.
    damaged: bool,
}

impl LogFile {
    pub fn create(dirs: &Dirs, session: &Hello) -> io::Result<Self> {
        let directory = OwnDirectory::make(&dirs.state.join("logs"))?;
        let stem = format!("{}-{}", session.started.strftime("%Y%m%dT%H%M%S%.6f"), session.name);
        let (session, workspace) = (session.name.clone(), session.workspace.clone());
        let header = Header { version: VERSION, session, workspace };
        let (file, length) = begin(&directory, &format!("{stem}{SUFFIX}"), &header, &[])?;
        Ok(Self { directory, stem, header, file, length, damaged: false })
    }

    /// Adds `fresh`, or starts over with `all`. A full disk loses nothing once it has room again.
    pub fn update(&mut self, fresh: &[Refused], all: &[Refused], start_over: bool) {
        let mut write = || {
            let lines = if start_over { Vec::new() } else { lines(fresh)? };
            self.length += lines.len() as u64;
            if !start_over && !self.damaged && self.length <= MAX_BYTES {
                return self.file.write_all(&lines);
            }
            let draft = format!("{}.new", self.stem);
            let begun = begin(&self.directory, &draft, &self.header, all);
            let (draft, name) = (self.directory.entry(&draft), format!("{}{SUFFIX}", self.stem));
            (self.file, self.length) = begun.inspect_err(|_| drop(fs::remove_file(&draft)))?;
            fs::rename(draft, self.directory.entry(&name))
        };
        self.damaged = write().is_err();
    }
}

fn begin(
    directory: &OwnDirectory,
    name: &str,
    header: &Header,
    entries: &[Refused],
) -> io::Result<(File, u64)> {
    let path = directory.entry(name);
    let mut file =
        File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
    file.lock_shared()?;
    let content = [lines(&[header])?, lines(entries)?].concat();
    file.write_all(&content)?;
    Ok((file, content.len() as u64))
}

fn lines(values: &[impl Serialize]) -> io::Result<Vec<u8>> {
    let mut lines = Vec::new();
    for value in values {
        serde_json::to_writer(&mut lines, value)?;
        lines.push(b'\n');
    }
    Ok(lines)
}

/// Deletes the oldest logs of ended sessions.
pub fn prune(dirs: &Dirs) -> io::Result<()> {
    let directory = OwnDirectory::open(&dirs.state.join("logs"))?;
    let mut bytes = 0;
    for (newer, stem) in directory.stems(SUFFIX)?.iter().rev().enumerate() {
        let path = directory.entry(&format!("{stem}{SUFFIX}"));
        bytes += fs::metadata(&path).map_or(0, |metadata| metadata.len());
        let has_ended = || File::open(&path).is_ok_and(|file| file.try_lock().is_ok());
        if (newer >= MOST_LOGS || bytes > MOST_BYTES_IN_ALL) && has_ended() {
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

/// The latest log that is `wanted`. A line that a crash cut short is passed over.
pub fn latest(
    dirs: &Dirs,
    wanted: impl Fn(&Header) -> bool,
) -> io::Result<Option<(Header, Vec<Refused>)>> {
    let directory = match OwnDirectory::open(&dirs.state.join("logs")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        other => other?,
    };
    for stem in directory.stems(SUFFIX)?.iter().rev() {
        let Ok(file) = File::open(directory.entry(&format!("{stem}{SUFFIX}"))) else { continue };
        let mut lines = BufReader::new(file).split(b'\n').map_while(Result::ok);
        let header = lines.next().and_then(|line| serde_json::from_slice::<Header>(&line).ok());
        let Some(header) = header.filter(&wanted) else { continue };
        if header.version != VERSION {
            return Err(io::Error::other("that log was written by another version of axisfs"));
        }
        let mut tally = Tally::default();
        lines.filter_map(|line| serde_json::from_slice(&line).ok()).for_each(|it| tally.add(it));
        return Ok(Some((header, tally.entries)));
    }
    Ok(None)
}
