//! `axisfs why`

use std::io::{self, BufWriter, Write as _};
use std::path::PathBuf;

use serde::Serialize;

use super::output::{json, printable};
use super::policy_args::Subject;
use crate::policy::{Answer, Axis, Inquiry, Policy, Read, Rule, Write};

/// Say whether paths can be read and written, and which rule decides
#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    subject: Subject,
}

#[derive(Serialize)]
struct Line<'a> {
    path: String,
    read: &'static str,
    write: &'static str,
    read_rule: Option<&'a Rule>,
    write_rule: Option<&'a Rule>,
    /// What was judged, if a link led elsewhere.
    #[serde(skip_serializing_if = "Option::is_none")]
    resolved: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let policy = self.subject.resolve()?;
        let mut inquiry = Inquiry::new(&policy);
        let mut out = BufWriter::new(io::stdout().lock());
        for path in &self.paths {
            let answer = inquiry.answer(path);
            let line = Line::new(&policy, &answer);
            let text = if self.json { json(&line)? } else { line.text(&policy, &answer) };
            writeln!(out, "{text}")?;
        }
        Ok(out.flush()?)
    }
}

impl<'a> Line<'a> {
    fn new(policy: &Policy, answer: &Answer<'a>) -> Self {
        let Answer { path, judged, verdict, private } = answer;
        let in_scratch = policy.cursor(judged).storage() == crate::policy::Storage::Scratch;
        Self {
            path: path.display().to_string(),
            read: match verdict.read {
                Read::Allow => "allow",
                Read::Ask => "ask",
                Read::Traverse => "traverse",
                Read::Withheld | Read::Deny => "deny",
            },
            write: match verdict.write {
                Write::Allow => "allow",
                Write::Ask => "ask",
                Write::Deny => "deny",
            },
            read_rule: verdict.read_rule,
            write_rule: verdict.write_rule,
            resolved: (judged != path).then(|| judged.display().to_string()),
            note: match verdict.read {
                _ if *private => Some("private: the sandbox has its own, which is gone at the end"),
                Read::Withheld => Some("git tracks it, so it is listed, but it does not open"),
                Read::Traverse => Some("it shows only the way to what is visible below"),
                _ if verdict.vouched => Some("a secret's name, but git holds the same content"),
                _ if in_scratch && verdict.write != Write::Deny => {
                    Some("scratch: writes land in a private layer, not on the host")
                }
                _ => None,
            },
        }
    }

    fn text(&self, policy: &Policy, answer: &Answer) -> String {
        let mut lines = vec![printable(&answer.path)];
        if self.resolved.is_some() {
            lines[0] += &format!(" -> {}", printable(&answer.judged));
        }
        let rows =
            [(Axis::Read, self.read, self.read_rule), (Axis::Write, self.write, self.write_rule)];
        for (axis, verdict, rule) in rows {
            let base = |axis| format!("{axis} base `{}`", policy.merged().axes[axis as usize].base);
            let reason = match rule {
                Some(rule) => printable(rule.to_string()),
                None if answer.verdict.read < Read::Ask => base(Axis::Read),
                None => base(axis),
            };
            lines.push(format!("  {axis:<5}  {verdict:<8}  {reason}"));
        }
        lines.extend(self.note.map(|note| format!("  {note}")));
        lines.join("\n")
    }
}
