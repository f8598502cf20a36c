//! Running sessions, changed and questioned from outside and from inside.

mod changes;
mod revocation;
mod saved;
mod sessions;

use serde_json::Value;

use crate::support::*;

impl Fixture {
    /// `axisfs` with arguments that hold no space.
    fn cli(&self, line: &str) -> Cmd {
        self.axisfs(line.split(' '))
    }

    /// What a command printed, one JSON value a line.
    #[track_caller]
    fn json(&self, line: &str) -> Vec<Value> {
        json_lines(&self.cli(line).ok())
    }

    /// A shell under `axisfs run` with these options, ready for commands.
    #[track_caller]
    fn shell(&self, options: &str) -> Shell {
        Shell::start(self.cli(&format!("run {options} -- bash --norc")))
    }
}

#[track_caller]
fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}

/// A long-lived shell that takes one command at a time.
struct Shell {
    process: Process,
    commands: usize,
}

impl Shell {
    #[track_caller]
    fn start(command: Cmd) -> Self {
        let mut shell = Self { process: command.spawn(), commands: 0 };
        shell.ok("true");
        shell
    }

    /// The command's output, both streams together, and whether it succeeded.
    #[track_caller]
    fn run(&mut self, command: &str) -> (String, bool) {
        self.commands += 1;
        let (start, mark) = (self.process.stdout().len(), format!("<end {}>\n", self.commands));
        let finish = format!("printf '%03d<end %d>\\n' $? {}", self.commands);
        self.process.send(&format!("{{ {command}\n}} 2>&1 </dev/null; {finish}\n"));
        self.process.expect(&mark);
        let printed = self.process.stdout();
        let printed = printed[start..].split(&mark).next().unwrap();
        let (output, status) = printed.split_at(printed.len() - 3);
        (output.into(), status == "000")
    }

    #[track_caller]
    fn ok(&mut self, command: &str) -> String {
        let (output, succeeded) = self.run(command);
        assert!(succeeded, "`{command}` failed:\n{output}");
        output
    }

    #[track_caller]
    fn fails(&mut self, command: &str) -> String {
        let (output, succeeded) = self.run(command);
        assert!(!succeeded, "`{command}` succeeded:\n{output}");
        output
    }
}
