//! Threads of idle priority. Without privilege there is no way back, and children inherit it.

use std::cell::OnceCell;
use std::io;
use std::sync::mpsc::{Sender, channel};
use std::thread::Builder;

use nix::errno::Errno;

type Start = Box<dyn FnOnce() + Send>;

/// The shortest that the scheduler takes. It bounds how long other work can starve the thread.
const SLICE_NANOSECONDS: u64 = 100_000;
/// Best effort at the default level, which idle threads would otherwise lose for their disk I/O.
const ORDINARY_IO: i32 = 2 << 13 | 4;

thread_local! {
    /// An ordinary thread that starts threads for this one.
    static STARTER: OnceCell<Sender<Start>> = const { OnceCell::new() };
}

/// Lets this thread run only when nothing else wants its core.
pub fn become_idle() -> io::Result<()> {
    let (starter, starts) = channel::<Start>();
    spawn("starter", move || starts.into_iter().for_each(|start| start()))?;
    STARTER.with(|own| _ = own.set(starter));
    let nice = rustix::process::getpriority_process(None)?;
    // SAFETY: all zeroes is a valid value.
    let mut attributes: libc::sched_attr = unsafe { std::mem::zeroed() };
    attributes.size = size_of_val(&attributes) as u32;
    (attributes.sched_nice, attributes.sched_runtime) = (nice, SLICE_NANOSECONDS);
    // The slice can be set only under the ordinary policy, and then stays.
    for policy in [libc::SCHED_OTHER, libc::SCHED_IDLE] {
        attributes.sched_policy = policy as u32;
        // SAFETY: the structure is initialised and states its size.
        Errno::result(unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &attributes, 0) })?;
    }
    // SAFETY: takes no pointer. The 1 says that 0 names a thread.
    unsafe { libc::syscall(libc::SYS_ioprio_set, 1, 0, ORDINARY_IO) };
    Ok(())
}

/// Starts a thread of ordinary priority, whichever thread asks.
pub fn spawn(name: &'static str, body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let start = move || Builder::new().name(name.into()).spawn(body).map(drop);
    let Some(starter) = STARTER.with(|starter| starter.get().cloned()) else { return start() };
    let (report, outcome) = channel();
    let _ = starter.send(Box::new(move || _ = report.send(start())));
    outcome.recv().map_err(io::Error::other)?
}
