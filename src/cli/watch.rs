//! `axisfs watch`
//!
//! One ask is on offer at a time, and its prompt is always the last thing on the screen.

use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::SignalFd;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::stdio::stdin;
use rustix::termios::{
    self, LocalModes, OptionalActions, QueueSelector, SpecialCodeIndex, Termios,
};

use super::change::share_saved;
use super::log::{line, quoted, who};
use super::output::{printable, say};
use super::target::{SessionArg, Target};
use crate::policy::Axis;
use crate::session::protocol::{Ask, Changed, Choice, Event, Request};

/// A program can withdraw its ask just as a key goes down, to have another answered in its place.
const CHANGEOVER: Duration = Duration::from_millis(700);
/// Nobody decides about a question sooner than this.
const GLANCE: Duration = Duration::from_millis(300);

const KEYS: [(u8, Choice, &str); 4] = [
    (b'o', Choice::Once, "[o]nce"),
    (b's', Choice::Session, "this [s]ession"),
    (b'a', Choice::Always, "[a]lways"),
    (b'n', Choice::No, "[n]o"),
];

/// Show a session's refusals as they happen, and answer its asks with one key
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    session: SessionArg,
}

struct Watch {
    target: Target,
    /// The first is on offer.
    asks: Vec<Ask>,
    /// The ask that was last put on the screen, and when.
    shown: Option<(u64, Instant)>,
    /// Until when keys count for nothing.
    deaf_until: Instant,
    /// The keys' line is on the screen, without a newline.
    prompting: bool,
    can_erase: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut target = self.session.connect()?;
        let endings =
            SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT]);
        endings.thread_block()?;
        let signals = SignalFd::new(&endings)?;
        let _keys = SingleKeys::enable();
        target.client.call::<serde::de::IgnoredAny>(&Request::Watch {})?;
        let (asks, can_erase) = (Vec::new(), io::stdout().is_terminal());
        let mut watch = Watch {
            target,
            asks,
            shown: None,
            deaf_until: Instant::now(),
            prompting: false,
            can_erase,
        };
        watch.print(&format!("watching session {}; q ends this", watch.target.hello.name))?;
        let result = watch.until_ended(&signals);
        watch.erase()?;
        result
    }
}

impl Watch {
    fn until_ended(&mut self, signals: &SignalFd) -> Result<()> {
        let mut has_keys = true;
        loop {
            let pending = self.target.client.has_event();
            let sources = [signals.as_fd(), self.target.client.as_fd(), stdin()];
            let mut sources = sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN));
            let (polled, now) = (&mut sources[..2 + usize::from(has_keys)], Default::default());
            rustix::io::retry_on_intr(|| poll(polled, pending.then_some(&now)))?;
            let [signalled, news, typed] = sources.map(|source| !source.revents().is_empty());
            // A key is for what was on the screen when it was pressed, so it goes first.
            if typed {
                let mut key = [0];
                has_keys = rustix::io::read(stdin(), &mut key) == Ok(1);
                match key[0].to_ascii_lowercase() {
                    b'q' | 4 => return Ok(()),
                    key => self.press(key)?,
                }
            }
            if signalled {
                return Ok(());
            }
            if news || pending {
                let Some(event) = self.target.client.event()? else {
                    return self.print("the session has ended");
                };
                self.take(event)?;
            }
        }
    }

    fn take(&mut self, event: Event) -> Result<()> {
        let offered = self.asks.first().map(|ask| ask.id);
        match event {
            Event::Refused(entry) => self.print(&line(&entry))?,
            Event::Ask(ask) => {
                self.asks.push(ask);
                // Those that keep a program waiting go ahead of the rest.
                self.asks.sort_by_key(|ask| !ask.waiting);
            }
            Event::Settled { ask } => {
                self.asks.retain(|open| open.id != ask);
                if offered == Some(ask) {
                    self.print("  no longer open")?;
                }
            }
            _ => self.print("fell behind; `axisfs log` has the rest")?,
        }
        let was_read =
            self.shown.is_some_and(|(id, since)| Some(id) == offered && since.elapsed() > GLANCE);
        if was_read && offered != self.asks.first().map(|ask| ask.id) {
            self.deaf_until = Instant::now() + CHANGEOVER;
        }
        self.prompt()
    }

    fn press(&mut self, key: u8) -> Result<()> {
        let Some(ask) = self.asks.first() else { return Ok(()) };
        let key = if key == b'y' { b'o' } else { key };
        let chosen = KEYS.iter().find(|(it, choice, _)| *it == key && ask.choices.contains(choice));
        let Some(&(_, answer, word)) = chosen else { return Ok(()) };
        if answer != Choice::No && Instant::now() < self.deaf_until {
            self.print("  the question has just changed; read it and press again")?;
            return self.prompt();
        }
        match self.target.client.call(&Request::Answer { ask: ask.id, answer }) {
            Ok(Changed { narrowing, notes }) => {
                self.asks.remove(0);
                self.print(&format!("  answered: {}", word.replace(['[', ']'], "")))?;
                narrowing.notice().into_iter().chain(notes).for_each(say);
                if answer == Choice::Always {
                    share_saved(&self.target)?;
                }
            }
            Err(failure) => self.print(&format!("  {}", printable(&failure.message)))?,
        }
        self.prompt()
    }

    /// Puts the ask on offer at the bottom, unless it is there already.
    fn prompt(&mut self) -> Result<()> {
        let Some(Ask { id, waiting, choices, about }) = self.asks.first().cloned() else {
            return Ok(());
        };
        if self.shown.is_none_or(|(shown, _)| shown != id) {
            // What was typed ahead was not an answer to this.
            let _ = termios::tcflush(stdin(), QueueSelector::IFlush);
            self.shown = Some((id, Instant::now()));
        } else if self.prompting {
            return Ok(());
        }
        let act = match (waiting, about.axis) {
            (true, Axis::Read) => "waits to read".into(),
            (true, Axis::Write) => "waits to write".into(),
            (false, _) => format!("was refused, and may try again, to {}", about.op),
        };
        let rule =
            about.rule.as_ref().map(|rule| format!(", under {}", printable(rule.to_string())));
        self.print(&format!(
            "ask: {} {act} {}{}",
            who(&about),
            quoted(&about.path),
            rule.unwrap_or_default()
        ))?;
        let keys = KEYS.iter().filter(|(_, choice, _)| choices.contains(choice));
        write!(io::stdout(), "  allow? {} ", Vec::from_iter(keys.map(|key| key.2)).join(", "))?;
        self.prompting = true;
        Ok(io::stdout().flush()?)
    }

    fn print(&mut self, line: &str) -> Result<()> {
        self.erase()?;
        Ok(writeln!(io::stdout(), "{line}")?)
    }

    fn erase(&mut self) -> Result<()> {
        if std::mem::take(&mut self.prompting) {
            write!(io::stdout(), "{}", if self.can_erase { "\r\x1b[K" } else { "\n" })?;
        }
        Ok(io::stdout().flush()?)
    }
}

/// While it lives, the terminal hands over each key at once and does not echo it.
struct SingleKeys(Termios);

impl SingleKeys {
    fn enable() -> Option<Self> {
        let before = termios::tcgetattr(stdin()).ok()?;
        let mut modes = before.clone();
        modes.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
        modes.special_codes[SpecialCodeIndex::VMIN] = 1;
        modes.special_codes[SpecialCodeIndex::VTIME] = 0;
        // A stopped watcher would keep programs waiting for nothing.
        modes.special_codes[SpecialCodeIndex::VSUSP] = 0;
        termios::tcsetattr(stdin(), OptionalActions::Flush, &modes).ok().map(|()| Self(before))
    }
}

impl Drop for SingleKeys {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(stdin(), OptionalActions::Flush, &self.0);
    }
}
