//! The calling side of the control socket.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use rustix::event::PollFlags;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::protocol::{Code, Event, Hello, Request, Result, VERSION};
use super::wire::{self, Lines};

/// A daemon that takes longer to say hello is stopped.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Client {
    stream: Arc<UnixStream>,
    lines: Lines,
    /// What came while a reply was awaited.
    events: VecDeque<Event>,
}

impl Client {
    pub fn greet(stream: UnixStream) -> Result<(Self, Hello)> {
        stream.set_read_timeout(Some(PATIENCE))?;
        let stream = Arc::new(stream);
        let mut client =
            Self { lines: Lines::new(stream.clone()), stream, events: VecDeque::new() };
        let hello: Value = client.call(&Request::Hello {})?;
        client.stream.set_read_timeout(None)?;
        if hello["protocol"] != VERSION {
            return Err(Code::Failed.because("it was started by another version of axisfs"));
        }
        Ok((client, serde_json::from_value(hello)?))
    }

    pub fn call<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        self.call_with(request, None)
    }

    pub fn call_with<T: DeserializeOwned>(
        &mut self,
        request: &Request,
        descriptor: Option<BorrowedFd>,
    ) -> Result<T> {
        let mut message = serde_json::to_value(request)?;
        message["id"] = 1.into();
        wire::send(&self.stream, message, descriptor)?;
        loop {
            let ended = || Code::Failed.because("the session has ended");
            let mut message = self.receive()?.ok_or_else(ended)?;
            if let Some(result) = message.get_mut("result") {
                return Ok(serde_json::from_value(result.take())?);
            }
            if let Some(error) = message.get_mut("error") {
                let code: Code = serde_json::from_value(error["data"]["error"].take())?;
                return Err(code.because(error["message"].as_str().unwrap_or_default()));
            }
            self.events.push_back(serde_json::from_value(message)?);
        }
    }

    /// Waits for a notification. `None` once the session has ended.
    pub fn event(&mut self) -> Result<Option<Event>> {
        match self.events.pop_front() {
            None => Ok(self.receive()?.map(serde_json::from_value).transpose()?),
            early => Ok(early),
        }
    }

    /// Whether a notification has been received already, which polling the socket would not show.
    pub fn has_event(&self) -> bool {
        !self.events.is_empty() || self.lines.has_more()
    }

    pub fn wait_for_end(&self, limit: Duration) -> io::Result<bool> {
        wire::wait_for(&self.stream, PollFlags::empty(), Some(limit))
    }

    fn receive(&mut self) -> Result<Option<Value>> {
        match self.lines.next(u64::MAX, Duration::from_secs(60)) {
            Err(error) if error.kind() == ErrorKind::ConnectionReset => Ok(None),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                Err(Code::Failed.because("its daemon does not answer"))
            }
            line => Ok(line?.map(|line| serde_json::from_slice(&line)).transpose()?),
        }
    }
}

impl AsFd for Client {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}
