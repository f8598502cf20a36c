//! Process 1 of the sandbox. It builds the root, starts the command, reaps orphans, and tells the
//! front what the command does.
//!
//! It stays outside the command's Landlock domain and keeps its capabilities, so nothing inside can
//! trace it or open its descriptors.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use anyhow::{Context, Result};
use nix::sys::prctl;
use nix::sys::signal::{SIGCHLD, SIGKILL, SigSet, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid};
use nix::unistd::{Pid, getpgid, getpgrp};
use rustix::process::{WaitOptions, wait};
use serde::{Deserialize, Serialize};

use super::channel::{Channel, wait_for_input};
use super::command::Launch;
use super::daemon::Daemon;
use super::layout::Layout;
use super::reveal::Revealer;
use super::stdio::{self, Streams};
use super::terminal::Terminal;
use super::{exit_status, keep, root};
use crate::sys::fork::fork;
use crate::sys::process::{Signal, discard_pending_signals};

/// A signal that the front received.
#[derive(Serialize, Deserialize)]
struct Passed {
    number: i32,
    /// The front's process group has the terminal.
    in_foreground: bool,
}

/// A change in the command's state.
#[derive(Serialize, Deserialize)]
struct Report {
    wait_status: i32,
    /// How many `SIGCONT` init had been passed, which tells a stop that is already over.
    continues: u64,
}

pub enum Event {
    Stopped(Signal),
    Exited(ExitStatus),
}

/// The front's handle on init. Dropping it ends every process inside, and waits until they are gone.
pub struct Init {
    pid: Pid,
    channel: Channel<Passed, Report>,
    continues: u64,
}

impl Init {
    pub fn start(
        view: OwnedFd,
        layout: &Layout,
        streams: Streams,
        launch: &Launch,
        daemon: &Daemon,
        wanted: keep::Wanted,
    ) -> Result<Self> {
        let (channel, front) = Channel::pair()?;
        let mut keep = streams.descriptors();
        keep.extend([view.as_raw_fd(), front.as_fd().as_raw_fd(), daemon.as_fd().as_raw_fd()]);
        let pid = fork(&keep, move || {
            exit_status(main(&front, view, layout, streams, launch, daemon, wanted))
        })
        .context("cannot start the sandbox's first process")?;
        Ok(Self { pid, channel, continues: 0 })
    }

    /// Gives the command a signal that the front received, unless it has had it already.
    pub fn pass_on(&mut self, signal: Signal, in_foreground: bool) -> Result<()> {
        self.continues += u64::from(signal.0 == libc::SIGCONT);
        Ok(self.channel.send(&Passed { number: signal.0, in_foreground }, None)?)
    }

    pub fn has_news(&self) -> Result<bool> {
        Ok(rustix::io::ioctl_fionread(&self.channel)? > 0)
    }

    /// Waits for a report. `None` if it calls for nothing.
    pub fn next_event(&self) -> Result<Option<Event>> {
        let Some((report, _)) = self.channel.receive()? else {
            // It failed and said why, or was killed, and the command with it.
            let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT;
            let status = match waitid(Id::Pid(self.pid), flags)? {
                WaitStatus::Signaled(_, signal, _) => signal as i32,
                _ => i32::from(super::FAILED) << 8,
            };
            return Ok(Some(Event::Exited(ExitStatus::from_raw(status))));
        };
        let status = ExitStatus::from_raw(report.wait_status);
        Ok(match status.stopped_signal() {
            Some(_) if report.continues != self.continues => None,
            Some(number) => Some(Event::Stopped(Signal(number))),
            None if status.continued() => None,
            None => Some(Event::Exited(status)),
        })
    }
}

impl AsFd for Init {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}

impl Drop for Init {
    fn drop(&mut self) {
        let _ = kill(self.pid, SIGKILL);
        let _ = waitpid(self.pid, None);
    }
}

fn main(
    front: &Channel<Report, Passed>,
    view: OwnedFd,
    layout: &Layout,
    mut streams: Streams,
    launch: &Launch,
    daemon: &Daemon,
    wanted: keep::Wanted,
) -> Result<()> {
    // If the front died before this, the end of its channel tells us.
    prctl::set_pdeathsig(SIGKILL)?;
    prctl::set_dumpable(false)?;
    streams.reopen_input()?;
    let revealer = Revealer::new(view.as_fd(), layout)?;
    daemon.open(root::enter(view, layout)?, revealer.far.as_fd())?;
    let input = streams.install()?;
    let children = SignalFd::with_flags(&SigSet::from(SIGCHLD), SfdFlags::SFD_CLOEXEC)?;
    let null = stdio::open_null()?;
    // What the process group was sent until now, the command has missed.
    discard_pending_signals()?;
    let command = fork(&[], || launch.exec()).context("cannot start the command")?;
    stdio::let_go(&null)?;

    let terminal = Terminal::open();
    // A group inside that had the terminal when the command stopped. The shell knows only the job's.
    let mut held_terminal = None;
    let mut continues = 0;
    loop {
        let [front_spoke, child_changed, daemon_spoke] =
            wait_for_input([front.as_fd(), children.as_fd(), revealer.as_fd()])?;
        if daemon_spoke {
            revealer.answer()?;
        }
        if front_spoke {
            let Some((Passed { number, in_foreground }, _)) = front.receive()? else {
                return Ok(());
            };
            if number == libc::SIGCONT {
                continues += 1;
                if let Some(group) = held_terminal.take_if(|_| in_foreground) {
                    terminal.give_to(group);
                }
            }
            deliver(Signal(number), command);
        }
        if child_changed {
            children.read_signal()?;
            let changes = WaitOptions::NOHANG | WaitOptions::UNTRACED | WaitOptions::CONTINUED;
            while let Ok(Some((pid, status))) = wait(changes) {
                if pid.as_raw_pid() == command.as_raw() {
                    if status.stopped() {
                        held_terminal = terminal.foreground().or(held_terminal);
                    }
                    if let Some(input) = &input {
                        input.hand_back_offset();
                    }
                    let ended = status.exited() || status.signaled();
                    if ended {
                        keep::save(&revealer.covered, wanted)?;
                    }
                    front.send(&Report { wait_status: status.as_raw(), continues }, None)?;
                    if ended {
                        return Ok(());
                    }
                }
            }
        }
    }
}

/// Init is in the front's process group with every signal blocked, so a signal that is pending
/// here went to the whole group, and must not reach the command twice.
fn deliver(signal: Signal, command: Pid) {
    let went_to_group = signal.0 != libc::SIGCHLD && signal.take_pending();
    match getpgid(Some(command)) {
        Ok(group) if group == getpgrp() && went_to_group => {}
        // The command has made a group of its own, which without us would have been the job's.
        Ok(group) if group == command && went_to_group => {
            signal.send(Pid::from_raw(-group.as_raw()))
        }
        _ => signal.send(command),
    }
}
