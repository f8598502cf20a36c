//! `axisfs why`

use std::io::{self, BufWriter, Write as _};
use std::path::PathBuf;

use super::output::json;
use super::subject::{Judge, Subject};
use crate::policy::{Explanation, Inquiry};
use crate::session::protocol::{Explained, Request};

/// Keeps a request within the limit on a message.
const PATHS_AT_ONCE: usize = 32;

/// Say whether paths can be read and written, and which rule decides
#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// What to ask about; it need not exist, and a final / makes it a directory
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    subject: Subject,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let mut judge = self.subject.judge()?;
        let mut out = BufWriter::new(io::stdout().lock());
        for paths in self.paths.chunks(PATHS_AT_ONCE) {
            let paths = paths.iter().map(PathBuf::as_path);
            let Explained { answers, bases } = match &mut judge {
                Judge::Own(policy) => {
                    let mut inquiry = Inquiry::new(policy);
                    let answers = paths.map(|path| Explanation::new(policy, &inquiry.answer(path)));
                    Explained { answers: answers.collect(), bases: policy.bases() }
                }
                Judge::Session(it) => it.client.call(&Request::Why { paths: it.locate(paths) })?,
            };
            for answer in answers {
                writeln!(out, "{}", if self.json { json(&answer)? } else { answer.text(bases) })?;
            }
        }
        Ok(out.flush()?)
    }
}
