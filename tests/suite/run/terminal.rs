//! Job control and full-screen programs, in a real terminal.

use crate::support::*;

/// An interactive shell in a tmux server of its own.
struct Terminal {
    fx: Fixture,
}

impl Terminal {
    fn new() -> Self {
        let terminal = Self { fx: Fixture::new() };
        let shell = "exec env PS1='outside> ' bash --norc";
        terminal.tmux(&["-f/dev/null", "new", "-d", "-x100", "-y40", shell]).ok();
        terminal.expect("outside>");
        terminal
    }

    fn tmux(&self, args: &[&str]) -> Cmd {
        self.fx.command("tmux").arg("-S").arg(self.fx.runtime.join("tmux")).args(args)
    }

    fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]).ok();
    }

    /// A carriage return would end no line if it arrived while a shell still had the terminal raw.
    fn enter(&self, line: &str) {
        self.tmux(&["send-keys", "-l", &format!("{line}\n")]).ok();
    }

    #[track_caller]
    fn expect(&self, text: &str) {
        let screen = || self.tmux(&["capture-pane", "-p"]).ok();
        let deadline = std::time::Instant::now() + std::time::Duration::from_secs(20);
        while !screen().contains(text) {
            assert!(std::time::Instant::now() < deadline, "no {text:?} in:\n{}", screen());
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]).output();
    }
}

#[test]
fn a_job_can_be_suspended_resumed_and_interrupted() {
    let terminal = Terminal::new();
    terminal.enter("axisfs run -- sed s/put/PUT/");
    terminal.enter("put 1");
    terminal.expect("PUT 1");
    terminal.press("C-z");
    terminal.expect("Stopped");
    terminal.enter("clear; bg; wait %%; echo reading=$?");
    terminal.expect(&format!("reading={}", 128 + libc::SIGTTIN));
    terminal.enter("fg");
    terminal.enter("put 2");
    terminal.expect("PUT 2");
    terminal.press("C-c");
    terminal.expect("^C\noutside>");
    terminal.enter("echo status=$?");
    terminal.expect("status=130");
}

#[test]
fn a_program_that_suspends_itself_suspends_the_script_around_it() {
    let terminal = Terminal::new();
    terminal.enter(r#"sh -c 'axisfs run -- sh -c "kill -TSTP 0; echo back"; echo after$?'"#);
    terminal.expect("Stopped");
    terminal.enter("fg");
    terminal.expect("back\nafter0");
}

#[test]
fn a_shell_inside_has_job_control_and_gives_the_terminal_back() {
    for shell in ["bash --norc", "sh"] {
        let terminal = Terminal::new();
        let script =
            format!("PS1='inside> ' axisfs run -- {shell}; echo left=$?; read a; echo got=$a");
        terminal.fx.workspace.write("script", script);
        terminal.enter("sh script");
        terminal.expect("inside>");
        terminal.enter("sed s/put/PUT/");
        terminal.enter("put 1");
        terminal.expect("PUT 1");
        terminal.press("C-z");
        terminal.expect("Stopped");
        terminal.enter("kill -9 %1; wait; tty; exit 7");
        terminal.expect("left=7");
        terminal.enter("line");
        terminal.expect("got=line");
    }
}

#[test]
fn a_full_screen_program_follows_the_window_size() {
    let terminal = Terminal::new();
    let program = "import curses, os
def main(screen):
    while True:
        screen.addstr(3, 3, f'{screen.getmaxyx()} {os.path.exists(os.ttyname(0))}')
        if screen.getch() == ord('q'): return
curses.wrapper(main); os.openpty(); open('/dev/tty', 'w').write('closed\\n')";
    terminal.fx.workspace.write("screen.py", program);
    terminal.enter("axisfs run -- python3 screen.py");
    terminal.expect("(40, 100) True");
    terminal.tmux(&["resize-window", "-x70", "-y20"]).ok();
    terminal.expect("(20, 70) True");
    terminal.press("q");
    terminal.expect("closed");
}
