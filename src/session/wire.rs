//! One JSON message a line on a Unix socket, perhaps with a descriptor.

use std::io::{self, BufRead, BufReader, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde_json::Value;

/// Adds the version to `message`, which is an object, and sends it.
pub fn send(stream: &UnixStream, mut message: Value, with: Option<BorrowedFd>) -> io::Result<()> {
    message["jsonrpc"] = "2.0".into();
    let mut line = serde_json::to_vec(&message)?;
    line.push(b'\n');
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if with.is_some() {
        control.push(SendAncillaryMessage::ScmRights(with.as_slice()));
    }
    let mut rest = &line[..];
    while !rest.is_empty() {
        let part = [IoSlice::new(rest)];
        rest =
            &rest[retry_on_intr(|| sendmsg(stream, &part, &mut control, SendFlags::NOSIGNAL))?..];
        control.clear();
    }
    Ok(())
}

/// Whether the socket reports `events`, or its end, in time.
pub fn wait_for(
    stream: &UnixStream,
    events: PollFlags,
    limit: Option<Duration>,
) -> io::Result<bool> {
    let limit = limit.and_then(|limit| limit.try_into().ok());
    Ok(retry_on_intr(|| poll(&mut [PollFd::new(stream, events)], limit.as_ref()))? > 0)
}

pub struct Lines(BufReader<Source>);

struct Source {
    stream: Arc<UnixStream>,
    deadline: Option<Instant>,
    descriptor: Option<OwnedFd>,
}

impl Lines {
    pub fn new(stream: Arc<UnixStream>) -> Self {
        Self(BufReader::new(Source { stream, deadline: None, descriptor: None }))
    }

    /// The next line, or `None` at the end. Once begun, it must be complete within `patience`.
    pub fn next(&mut self, limit: u64, patience: Duration) -> io::Result<Option<Vec<u8>>> {
        self.0.get_mut().deadline = None;
        if self.0.fill_buf()?.is_empty() {
            return Ok(None);
        }
        self.0.get_mut().deadline = Some(Instant::now() + patience);
        let mut line = Vec::new();
        self.0.by_ref().take(limit).read_until(b'\n', &mut line)?;
        match line.pop_if(|last| *last == b'\n') {
            Some(_) => Ok(Some(line)),
            None if line.len() as u64 == limit => {
                Err(io::Error::other(format!("a message may have {limit} bytes at most")))
            }
            None => Err(io::Error::other("the last message did not end with a newline")),
        }
    }

    pub fn has_more(&self) -> bool {
        !self.0.buffer().is_empty()
    }

    /// The descriptor that came last.
    pub fn take_descriptor(&mut self) -> Option<OwnedFd> {
        self.0.get_mut().descriptor.take()
    }
}

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(deadline) = self.deadline {
            let left = deadline.saturating_duration_since(Instant::now());
            if !wait_for(&self.stream, PollFlags::IN, Some(left))? {
                return Err(io::Error::other("the rest of a message did not come"));
            }
        }
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let parts = &mut [IoSliceMut::new(buffer)];
        let received =
            retry_on_intr(|| recvmsg(&self.stream, parts, &mut control, RecvFlags::CMSG_CLOEXEC))?;
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(descriptors) = message {
                self.descriptor = descriptors.last();
            }
        }
        Ok(received.bytes)
    }
}
