//! Which process group has the controlling terminal.

use std::fs::File;

use nix::unistd::{Pid, tcgetpgrp, tcsetpgrp};

/// The controlling terminal, if there is one.
pub struct Terminal(Option<File>);

impl Terminal {
    pub fn open() -> Self {
        Self(File::open("/dev/tty").ok())
    }

    /// `None` for a group outside the caller's PID namespace.
    pub fn foreground(&self) -> Option<Pid> {
        tcgetpgrp(self.0.as_ref()?).ok().filter(|group| group.as_raw() != 0)
    }

    /// The caller must have `SIGTTOU` blocked.
    pub fn give_to(&self, group: Pid) {
        if let Some(terminal) = &self.0 {
            // The group or the terminal may be gone, and then nobody needs it.
            let _ = tcsetpgrp(terminal, group);
        }
    }
}
