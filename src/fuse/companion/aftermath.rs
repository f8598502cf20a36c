//! Closing down a connection whose daemon has died. There is no session left for fuser to speak
//! through, so the few messages are written out here.

use std::io;
use std::os::fd::BorrowedFd;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{read, write};

const INVALIDATE_INODE: i32 = 2;
const RESEND: i32 = 7;
const INVALIDATE_ALL_NAMES: i32 = 8;
const ROOT: u64 = 1;
/// The kernel wants room for its largest request.
const REQUEST_ROOM: usize = 2 << 20;

/// Empties the kernel's caches, and fails requests until the `daemon` socket has been closed.
///
/// A killed daemon is stuck if one of its threads was waiting for a directory's lock, and the
/// holder for an answer from another. Failing that request frees both.
pub fn close_down(device: BorrowedFd, daemon: BorrowedFd) -> io::Result<()> {
    send(device, INVALIDATE_ALL_NAMES, 0, &[]);
    send(device, INVALIDATE_INODE, 0, &[ROOT, 0, 0]);
    send(device, RESEND, 0, &[]);
    rustix::io::ioctl_fionbio(device, true)?;
    let mut request = vec![0; REQUEST_ROOM];
    loop {
        let mut sources =
            [PollFd::new(&device, PollFlags::IN), PollFd::new(&daemon, PollFlags::empty())];
        poll(&mut sources, None)?;
        if sources.iter().any(|source| source.revents().intersects(PollFlags::HUP | PollFlags::ERR))
        {
            return Ok(());
        }
        if read(device, &mut request).is_ok()
            && let Some(&id) = request[8..].first_chunk()
        {
            send(device, -libc::ENOTCONN, u64::from_ne_bytes(id), &[]);
        }
    }
}

/// A notification has id 0. The kernel refuses those that it is too old for.
fn send(device: BorrowedFd, code: i32, id: u64, fields: &[u64]) {
    let length = 16 + 8 * fields.len() as u32;
    let mut message = [length.to_ne_bytes(), code.to_ne_bytes()].concat();
    message.extend([id].iter().chain(fields).flat_map(|field| field.to_ne_bytes()));
    let _ = write(device, &message);
}
