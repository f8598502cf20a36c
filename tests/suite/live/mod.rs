//! Running sessions, changed and questioned from outside and from inside.

mod asks;
mod changes;
mod children;
mod files;
mod inside;
mod log;
mod protocol;
mod revocation;
mod saved;
mod sessions;

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde_json::{Value, json};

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

/// A connection to a session's control socket.
struct Rpc(BufReader<UnixStream>);

impl Rpc {
    fn to(fx: &Fixture, session: &str) -> Self {
        let stream =
            UnixStream::connect(fx.runtime.join(format!("axisfs/{session}.sock"))).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
        Self(BufReader::new(stream))
    }

    fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
    }

    /// `None` once the session has hung up.
    #[track_caller]
    fn receive(&mut self) -> Option<Value> {
        let mut line = String::new();
        match self.0.read_line(&mut line) {
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionReset => None,
            read => (read.unwrap() > 0).then(|| serde_json::from_str(&line).unwrap()),
        }
    }

    /// The reply. Notifications that come before it are passed over.
    #[track_caller]
    fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(format!(
            "{}\n",
            json!({ "jsonrpc": "2.0", "id": 7, "method": method, "params": params })
        ));
        std::iter::from_fn(|| self.receive()).find(|message| message["id"] == 7).unwrap()
    }

    /// The parameters of the next notification of this kind.
    #[track_caller]
    fn next(&mut self, method: &str) -> Value {
        std::iter::from_fn(|| self.receive()).find(|it| it["method"] == method).unwrap()["params"]
            .take()
    }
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
