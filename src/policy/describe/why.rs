//! What `why` says about one path.

use serde::{Deserialize, Serialize};

use crate::policy::{Answer, Axis, Base, Policy, Read, Rule, Storage, Text, Write, printable};

#[derive(Serialize, Deserialize)]
pub struct Explanation {
    path: Text,
    read: String,
    write: String,
    read_rule: Option<Rule>,
    write_rule: Option<Rule>,
    /// What was judged, if a link led elsewhere.
    #[serde(skip_serializing_if = "Option::is_none")]
    resolved: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

impl Explanation {
    pub fn new(policy: &Policy, answer: &Answer) -> Self {
        let Answer { path, judged, verdict, private } = answer;
        let in_scratch = policy.cursor(judged).storage() == Storage::Scratch;
        let read = match verdict.read {
            Read::Allow => "allow",
            Read::Ask => "ask",
            Read::Traverse => "traverse",
            Read::Withheld | Read::Deny => "deny",
        };
        let write = match verdict.write {
            Write::Allow => "allow",
            Write::Ask => "ask",
            Write::Deny => "deny",
        };
        let note = match verdict.read {
            _ if *private => Some("private: the sandbox has its own, which is gone at the end"),
            Read::Withheld => Some("git tracks it, so it is listed, but it does not open"),
            Read::Traverse => Some("it shows only the way to what is visible below"),
            _ if verdict.vouched => Some("a secret's name, but git holds the same content"),
            _ if in_scratch && verdict.write != Write::Deny => {
                Some("scratch: writes land in a private layer, not on the host")
            }
            _ => None,
        };
        Self {
            path: path.as_path().into(),
            read: read.into(),
            write: write.into(),
            read_rule: verdict.read_rule.cloned(),
            write_rule: verdict.write_rule.cloned(),
            resolved: (judged != path).then(|| judged.as_path().into()),
            note: note.map(Into::into),
        }
    }

    /// `bases` are the policy's, by axis.
    pub fn text(&self, bases: [Base; 2]) -> String {
        let mut lines = vec![printable(self.path.path())];
        if let Some(resolved) = &self.resolved {
            lines[0] += &format!(" -> {}", printable(resolved.path()));
        }
        let rows = [
            (Axis::Read, &self.read, &self.read_rule),
            (Axis::Write, &self.write, &self.write_rule),
        ];
        for (axis, verdict, rule) in rows {
            let base = |axis| match (bases[axis as usize], verdict.as_str()) {
                (Base::Workspace, "deny" | "traverse") => {
                    format!("outside the {axis} base `workspace`, and no rule allows it")
                }
                (Base::Deny, "deny" | "traverse") => {
                    format!("the {axis} base is `deny`, and no rule allows it")
                }
                (base, _) => format!("{axis} base `{base}`"),
            };
            let reason = match rule {
                Some(rule) => printable(rule.to_string()),
                None if matches!(&*self.read, "deny" | "traverse") => base(Axis::Read),
                None => base(axis),
            };
            lines.push(format!("  {axis:<5}  {verdict:<8}  {reason}"));
        }
        lines.extend(self.note.iter().map(|note| format!("  {note}")));
        lines.join("\n")
    }
}
