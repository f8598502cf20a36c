//! `axisfs filter`

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, BufWriter, Read as _, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::ensure;

use super::output::say;
use super::subject::{Judge, Subject};
use crate::policy::{Inquiry, Read};
use crate::session::protocol::Request;

const MAX_PATH_BYTES: u64 = 1 << 16;
/// Keeps a request to a session within the limit on a message.
const BATCH_BYTES: usize = 1 << 15;
const BATCH_PATHS: usize = 128;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Copy the readable paths from stdin to stdout, and count the rest on stderr
#[derive(clap::Args)]
pub struct Args {
    /// Paths end with NUL, not with a newline
    #[arg(short = '0', long = "null")]
    null: bool,
    #[command(flatten)]
    subject: Subject,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        match self.subject.judge()? {
            Judge::Own(policy) => {
                let mut inquiry = Inquiry::new(&policy);
                let mut readable = |path: &&Path| inquiry.answer(path).verdict.read == Read::Allow;
                self.copy(|paths| Ok(paths.iter().map(&mut readable).collect()))
            }
            Judge::Session(mut it) => self.copy(|paths| {
                Ok(it.client.call(&Request::Filter { paths: it.locate(paths.iter().copied()) })?)
            }),
        }
    }

    fn copy(
        &self,
        mut judge: impl FnMut(&[&Path]) -> anyhow::Result<Vec<bool>>,
    ) -> anyhow::Result<()> {
        let end = if self.null { b'\0' } else { b'\n' };
        let mut input = BufReader::with_capacity(1 << 16, io::stdin().lock());
        let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
        let (mut batch, mut withheld) = (Vec::new(), 0u64);
        while read_batch(&mut input, end, &mut batch)? {
            let paths =
                batch.split(|&byte| byte == end).filter(|path| !matches!(*path, b"" | b"\r"));
            let readings: Vec<_> = paths.clone().flat_map(|path| self.readings(path)).collect();
            let mut verdicts = judge(&readings)?.into_iter();
            for path in paths {
                if self.readings(path).filter(|_| verdicts.next() != Some(true)).count() == 0 {
                    out.write_all(path)?;
                    out.write_all(&[end])?;
                } else {
                    withheld += 1;
                }
            }
            // Whoever feeds one path at a time is waiting for the answer.
            if !input.buffer().contains(&end) {
                out.flush()?;
            }
        }
        say(format_args!("{withheld} withheld"));
        Ok(())
    }

    /// The reader may take a BOM, a CR or a blank for layout, so those readings must pass too.
    fn readings<'p>(&self, path: &'p [u8]) -> impl Iterator<Item = &'p Path> {
        let lines = path.strip_prefix(BYTE_ORDER_MARK).unwrap_or(path).split(|&b| b == b'\r');
        let is_other = move |line: &&[u8]| !self.null && !line.is_empty() && *line != path;
        let others = lines.map(<[u8]>::trim_ascii).filter(is_other);
        [path].into_iter().chain(others).map(|path| OsStr::from_bytes(path).as_ref())
    }
}

/// Waits for one path, and takes those that came with it. Says whether there was one.
fn read_batch(
    input: &mut BufReader<impl io::Read>,
    end: u8,
    batch: &mut Vec<u8>,
) -> anyhow::Result<bool> {
    batch.clear();
    for _ in 0..BATCH_PATHS {
        let start = batch.len();
        input.by_ref().take(MAX_PATH_BYTES + 1).read_until(end, batch)?;
        let path = batch[start..].strip_suffix(&[end]).unwrap_or(&batch[start..]);
        ensure!(path.len() as u64 <= MAX_PATH_BYTES, "a path on stdin is longer than 64 KiB");
        ensure!(!path.contains(&0), "a path on stdin holds a NUL byte; did you mean -0?");
        if batch.len() > BATCH_BYTES || !input.buffer().contains(&end) {
            break;
        }
    }
    Ok(!batch.is_empty())
}
