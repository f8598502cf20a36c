//! `axisfs filter`

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, BufWriter, Read as _, Write};
use std::os::unix::ffi::OsStrExt;

use anyhow::ensure;

use super::output::say;
use super::policy_args::Subject;
use crate::policy::{Inquiry, Read};

const MAX_PATH_BYTES: u64 = 1 << 16;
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
        let policy = self.subject.resolve()?;
        let mut inquiry = Inquiry::new(&policy);
        let mut readable = |path: &[u8]| {
            inquiry.answer(OsStr::from_bytes(path).as_ref()).verdict.read == Read::Allow
        };
        let end = if self.null { b'\0' } else { b'\n' };
        let mut input = BufReader::with_capacity(1 << 16, io::stdin().lock());
        let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
        let (mut record, mut withheld) = (Vec::new(), 0u64);
        loop {
            // Whoever feeds one path at a time is waiting for the answer.
            if !input.buffer().contains(&end) {
                out.flush()?;
            }
            record.clear();
            if input.by_ref().take(MAX_PATH_BYTES + 1).read_until(end, &mut record)? == 0 {
                break;
            }
            let path = record.strip_suffix(&[end]).unwrap_or(&record);
            ensure!(path.len() as u64 <= MAX_PATH_BYTES, "a path on stdin is longer than 64 KiB");
            ensure!(!path.contains(&0), "a path on stdin holds a NUL byte; did you mean -0?");
            if matches!(path, b"" | b"\r") {
                continue;
            }
            // The reader may take a BOM, a CR or a blank for layout, so those readings must pass too.
            let lines = path.strip_prefix(BYTE_ORDER_MARK).unwrap_or(path).split(|&b| b == b'\r');
            let mut others = lines.map(<[u8]>::trim_ascii).filter(|l| !l.is_empty() && *l != path);
            if readable(path) && (self.null || others.all(&mut readable)) {
                out.write_all(path)?;
                out.write_all(&[end])?;
            } else {
                withheld += 1;
            }
        }
        say(format_args!("{withheld} withheld"));
        Ok(())
    }
}
