//! What each request does, and who may make it.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use serde_json::{Value, json, to_value};

use super::Session;
use super::connection::Connection;
use super::files::Files;
use super::protocol::{Code, Event, Explained, Request, Result};
use super::rules::Edit;
use crate::policy::{Audience, Axis, Explanation, Format, Inquiry, Policy, Read, Text};

/// In one request.
pub const MOST_PATHS: usize = 4096;
/// Twice what the kernel takes. Following a path costs up to the square of its length.
pub const MAX_PATH_BYTES: usize = 8192;

impl Session {
    pub(super) fn handle(
        self: &Arc<Self>,
        client: &Arc<Connection>,
        request: Request,
        descriptor: Option<OwnedFd>,
    ) -> Result<Value> {
        let (audience, policy) = (client.audience, self.policy());
        let mut inquiry = Inquiry::new(&policy).for_audience(audience);
        let mut answer = |path: &Text| inquiry.answer(&policy.workspace().join(path.path()));
        let fits = |path: &Text| path.0.len() <= MAX_PATH_BYTES;
        Ok(match request {
            Request::Hello {} => to_value(self.hello())?,
            Request::Why { paths } | Request::Filter { paths } if paths.len() > MOST_PATHS => {
                return Err(
                    Code::BadRequest.because(format_args!("ask about {MOST_PATHS} paths at most"))
                );
            }
            Request::Why { paths } if !paths.iter().all(fits) => {
                return Err(Code::BadRequest.because("a path is too long"));
            }
            Request::Why { paths } => {
                let answers = paths.iter().map(|path| Explanation::new(&policy, &answer(path)));
                let bases = Axis::BOTH.map(|axis| policy.base_in_force(axis));
                to_value(Explained { answers: answers.collect(), bases })?
            }
            Request::Filter { paths } => paths
                .iter()
                .map(|path| fits(path) && answer(path).verdict.read == Read::Allow)
                .collect(),
            Request::Show { format } => match (format, policy.describe(format, audience)?) {
                (Format::Json, text) => serde_json::from_str(&text)?,
                (_, text) => text.into(),
            },
            Request::Child(child) => to_value(self.start_child(*child, audience, descriptor)?)?,
            _ if audience == Audience::Confined => {
                return Err(Code::Forbidden.because(
                    "that cannot be done from inside a session; ask the user to run it in a \
                     terminal of their own",
                ));
            }
            request => self.handle_for_owner(client, request, &policy)?,
        })
    }

    fn handle_for_owner(
        self: &Arc<Self>,
        client: &Arc<Connection>,
        request: Request,
        policy: &Policy,
    ) -> Result<Value> {
        let files = Files { view: self.view.clone(), caps: policy.file_caps() };
        Ok(match request {
            Request::Reload {} => {
                self.reload();
                json!({})
            }
            Request::Log { follow } => {
                let (entries, reader) = self.record.log.read(follow);
                if let Some(reader) = reader {
                    client.stream(reader, refusals)?;
                }
                to_value(entries)?
            }
            Request::Watch {} => {
                client.stream(self.record.log.follow(), refusals)?;
                client.stream(self.record.watch(), |events| events)?;
                let record = self.record.clone();
                client.at_end(move || record.asks.refuse_unwatched());
                json!({})
            }
            Request::Answer { ask, answer } => to_value(self.answer(ask, answer)?)?,
            Request::Read { path, offset, limit } => files.read(path.path(), offset, limit)?,
            Request::Bytes { path, offset, length } => files.bytes(path.path(), offset, length)?,
            Request::Stat { path } => files.stat(path.path())?,
            Request::List { path } => files.list(path.path())?,
            Request::Changes {} => {
                let reader = self.record.changes.subscribe(Vec::new());
                client.stream(reader, move |touched| files.changes(touched))?;
                json!({ "ready": true })
            }
            request => to_value(self.change(&Edit::requested(request, policy.context())?)?)?,
        })
    }
}

fn refusals(entries: Vec<super::Refused>) -> Vec<Event> {
    entries.into_iter().map(Event::Refused).collect()
}
