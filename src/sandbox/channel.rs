//! Messages between the front and its two children. The end of a channel tells of the peer's death.

use std::io::{self, IoSlice, IoSliceMut};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType, recv, recvmsg, sendmsg, socketpair,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// One end of a channel, which sends `Out` and receives `In`.
pub struct Channel<Out, In>(OwnedFd, PhantomData<(Out, In)>);

impl<Out: Serialize, In: DeserializeOwned> Channel<Out, In> {
    pub fn pair() -> io::Result<(Self, Channel<In, Out>)> {
        let (near, far) =
            socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        Ok((Channel(near, PhantomData), Channel(far, PhantomData)))
    }

    /// Sends a message, perhaps with a descriptor. If the peer is gone, `receive` will say so.
    pub fn send(&self, message: &Out, descriptor: Option<BorrowedFd>) -> io::Result<()> {
        self.send_with(message, descriptor, SendFlags::empty())
    }

    /// Waits for a message and the descriptor that came with it. `None` once the peer is gone.
    pub fn receive(&self) -> io::Result<Option<(In, Option<OwnedFd>)>> {
        self.receive_with(RecvFlags::empty())
    }

    /// Sends a message and waits for the answer. The limit does not rest on the socket's options,
    /// which whoever else holds the socket can change.
    pub fn ask(&self, message: &Out, patience: Duration) -> io::Result<Option<In>> {
        self.send_with(message, None, SendFlags::DONTWAIT)?;
        let limit = patience.try_into().map_err(io::Error::other)?;
        if retry_on_intr(|| poll(&mut [PollFd::new(self, PollFlags::IN)], Some(&limit)))? == 0 {
            return Ok(None);
        }
        Ok(self.receive_with(RecvFlags::DONTWAIT)?.map(|(answer, _)| answer))
    }

    fn send_with(
        &self,
        message: &Out,
        descriptor: Option<BorrowedFd>,
        flags: SendFlags,
    ) -> io::Result<()> {
        let bytes = serde_json::to_vec(message)?;
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if descriptor.is_some() {
            control.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
        }
        match sendmsg(&self.0, &[IoSlice::new(&bytes)], &mut control, flags | SendFlags::NOSIGNAL) {
            Ok(_) | Err(Errno::PIPE | Errno::CONNRESET) => Ok(()),
            Err(errno) => Err(errno.into()),
        }
    }

    fn receive_with(&self, flags: RecvFlags) -> io::Result<Option<(In, Option<OwnedFd>)>> {
        let peek = || recv(&self.0, &mut [0; 0], flags | RecvFlags::PEEK | RecvFlags::TRUNC);
        let length = match retry_on_intr(peek) {
            // Reported once if the peer died with input unread. What it sent is still there.
            Err(Errno::CONNRESET) => peek()?.1,
            other => other?.1,
        };
        if length == 0 {
            return Ok(None);
        }
        let mut bytes = vec![0; length];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let buffers = &mut [IoSliceMut::new(&mut bytes)];
        match recvmsg(&self.0, buffers, &mut control, flags | RecvFlags::CMSG_CLOEXEC) {
            Err(Errno::CONNRESET) => return self.receive_with(flags),
            other => other?,
        };
        let descriptor = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        Ok(Some((serde_json::from_slice(&bytes)?, descriptor)))
    }
}

impl<Out, In> From<OwnedFd> for Channel<Out, In> {
    fn from(socket: OwnedFd) -> Self {
        Self(socket, PhantomData)
    }
}

impl<Out, In> From<Channel<Out, In>> for OwnedFd {
    fn from(channel: Channel<Out, In>) -> Self {
        channel.0
    }
}

impl<Out, In> AsFd for Channel<Out, In> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Waits until some of `sources` have input or have ended, and says which.
pub fn wait_for_input<const N: usize>(sources: [BorrowedFd; N]) -> io::Result<[bool; N]> {
    let mut polled = sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN));
    retry_on_intr(|| poll(&mut polled, None))?;
    Ok(polled.map(|source| !source.revents().is_empty()))
}
