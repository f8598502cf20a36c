//! The process that the caller sees, which does whatever the command does.
//!
//! The command stays in the caller's process group, so the terminal and the shell's job control
//! reach it directly. What is left for the front is signals sent to its own id, and showing its
//! parent the command's stops and death.

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

use anyhow::{Result, bail};
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, getpgrp};

use super::channel::wait_for_input;
use super::daemon::Daemon;
use super::init::{Event, Init};
use super::terminal::Terminal;
use super::{FAILED, stdio};
use crate::sys::process::{Signal, continue_on_input};

const CHILD: Signal = Signal(libc::SIGCHLD);
const CONTINUE: Signal = Signal(libc::SIGCONT);
const SUSPEND: Signal = Signal(libc::SIGTSTP);

/// What the caller arranged for signals, kept for the command.
pub struct InheritedSignals {
    mask: SigSet,
    ignored_children: bool,
}

impl InheritedSignals {
    /// Blocks every signal, so that none is lost before there is a command to pass it to.
    pub fn take_over() -> Result<Self> {
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        Ok(Self { mask, ignored_children: CHILD.set_ignored(false) })
    }

    pub fn restore(&self) -> Result<()> {
        CHILD.set_ignored(self.ignored_children);
        // Rust's runtime ignores it.
        Signal(libc::SIGPIPE).set_ignored(false);
        Ok(self.mask.thread_set_mask()?)
    }
}

pub struct Front {
    signals: SignalFd,
    terminal: Terminal,
    null: File,
    /// Whether the caller's side was told to suspend since the job last continued.
    suspended_from_outside: bool,
}

impl Front {
    /// Opens what it needs from the host's files, which it is about to lose.
    pub fn new() -> Result<Self> {
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        Ok(Self {
            signals: SignalFd::with_flags(&SigSet::all(), flags)?,
            terminal: Terminal::open(),
            null: stdio::open_null()?,
            suspended_from_outside: false,
        })
    }

    /// Stands in for the command until it and all its descendants are gone.
    pub fn follow(mut self, mut init: Init, daemon: &Daemon) -> Result<ExitStatus> {
        stdio::let_go(&self.null)?;
        let had_terminal = self.has_terminal();
        let status = self.relay_until_exit(&mut init, daemon);
        drop(init);
        // A shell inside cannot name our process group, so it cannot give the terminal back.
        let abandoned = |group| nix::sys::signal::killpg(group, None).is_err();
        if had_terminal && self.terminal.foreground().is_some_and(abandoned) {
            self.terminal.give_to(getpgrp());
        }
        status
    }

    fn relay_until_exit(&mut self, init: &mut Init, daemon: &Daemon) -> Result<ExitStatus> {
        continue_on_input(daemon.as_fd(), true)?;
        loop {
            let [_, init_spoke, daemon_died] =
                wait_for_input([self.signals.as_fd(), init.as_fd(), daemon.as_fd()])?;
            if daemon_died {
                bail!("the filesystem daemon died, so the command was ended");
            }
            self.pass_signals_on(init)?;
            if init_spoke {
                match init.next_event()? {
                    Some(Event::Exited(status)) => return Ok(status),
                    Some(Event::Stopped(signal)) => self.stop(signal, init)?,
                    None => {}
                }
            }
        }
    }

    fn pass_signals_on(&mut self, init: &mut Init) -> Result<()> {
        while let Some(received) = self.signals.read_signal()? {
            let signal = Signal(received.ssi_signo as i32);
            // News of our own children and channels has a positive code, short of the terminal's.
            if !(1..libc::SI_KERNEL).contains(&received.ssi_code) {
                if [SUSPEND, CONTINUE].contains(&signal) {
                    self.suspended_from_outside = signal == SUSPEND;
                }
                init.pass_on(signal, self.has_terminal())?;
            }
        }
        Ok(())
    }

    /// Stops as the command did, until the job is continued or the command moves on by itself.
    fn stop(&mut self, signal: Signal, init: &mut Init) -> Result<()> {
        // An editor suspends its whole job, but from inside it cannot signal the job's other members.
        let whole_job = signal == SUSPEND && !self.suspended_from_outside && self.has_terminal();
        continue_on_input(init.as_fd(), true)?;
        if !init.has_news()? {
            signal.send(if whole_job { Pid::from_raw(0) } else { Pid::this() });
            signal.let_through();
        }
        continue_on_input(init.as_fd(), false)?;
        self.pass_signals_on(init)
    }

    pub fn has_terminal(&self) -> bool {
        self.terminal.foreground() == Some(getpgrp())
    }
}

/// Ends this process as the command ended: by the same signal, or else with the returned status.
pub fn exit_like(status: ExitStatus) -> ExitCode {
    if let Some(number) = status.signal() {
        // The command has left its own core, if any.
        let _ = nix::sys::prctl::set_dumpable(false);
        Signal(number).set_ignored(false);
        Signal(number).send(Pid::this());
        Signal(number).let_through();
    }
    let code = status.code().or(status.signal().map(|number| 128 + number));
    ExitCode::from(code.map_or(FAILED, |code| code as u8))
}
