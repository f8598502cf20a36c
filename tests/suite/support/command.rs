//! Commands that time out, leave nothing running, and show their output when they fail.

use std::ffi::OsStr;
use std::fmt;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group};

/// A command to run, made by [`Fixture::command`](super::Fixture::command) and its relatives.
#[must_use]
pub struct Cmd {
    command: Command,
    input: Vec<u8>,
    timeout: Duration,
}

impl Cmd {
    pub(super) fn new(command: Command) -> Self {
        Self { command, input: Vec::new(), timeout: Duration::from_secs(60) }
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn dir(mut self, dir: impl AsRef<Path>) -> Self {
        self.command.current_dir(dir);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn env_remove(mut self, name: &str) -> Self {
        self.command.env_remove(name);
        self
    }

    pub fn stdin(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Runs to the end, asserts success, and returns stdout.
    #[track_caller]
    pub fn ok(self) -> String {
        self.exits(0).stdout
    }

    /// Runs to the end and asserts the exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Output {
        let output = self.output();
        assert!(output.status.code() == Some(code), "expected exit code {code} from {output}");
        output
    }

    /// Runs to the end and asserts any failure.
    #[track_caller]
    pub fn fails(self) -> Output {
        let output = self.output();
        assert!(!output.status.success(), "expected a failure from {output}");
        output
    }

    #[track_caller]
    pub fn output(mut self) -> Output {
        let input = std::mem::take(&mut self.input);
        let mut process = self.spawn();
        let mut stdin = process.stdin.take().unwrap();
        // The command need not read all of its input.
        thread::spawn(move || drop(stdin.write_all(&input)));
        process.wait()
    }

    /// Starts the command in a process group of its own, with pipes for all three streams.
    #[track_caller]
    pub fn spawn(mut self) -> Process {
        let words = [self.command.get_program()].into_iter().chain(self.command.get_args());
        let line = words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ");
        self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = match self.command.process_group(0).spawn() {
            Ok(child) => child,
            Err(error) => panic!("cannot start `{line}`: {error}"),
        };
        Process {
            line,
            timeout: self.timeout,
            stdin: child.stdin.take(),
            stdout: Capture::of(child.stdout.take().unwrap()),
            stderr: Capture::of(child.stderr.take().unwrap()),
            child,
        }
    }
}

/// A running command. Dropping it kills its process group.
pub struct Process {
    line: String,
    timeout: Duration,
    child: Child,
    stdin: Option<ChildStdin>,
    stdout: Capture,
    stderr: Capture,
}

impl Process {
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn send(&mut self, input: &str) {
        self.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    /// Waits until stdout holds `text`.
    #[track_caller]
    pub fn expect(&self, text: &str) {
        self.poll(|| self.stdout().contains(text) || self.stdout.is_complete());
        assert!(self.stdout().contains(text), "expected {text:?} from {self}");
    }

    /// Leaves the process unreaped, so that its id cannot pass to another before the drop.
    pub fn has_exited(&self) -> bool {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        rustix::process::waitid(WaitId::Pid(self.pid()), options).unwrap().is_some()
    }

    /// Closes stdin, then waits for the exit and for the end of the output.
    #[track_caller]
    pub fn wait(mut self) -> Output {
        self.stdin = None;
        assert!(self.poll(|| self.has_exited()), "timed out: {self}");
        let closed = self.poll(|| self.stdout.is_complete() && self.stderr.is_complete());
        assert!(closed, "exited, but a descendant holds its output open: {self}");
        Output {
            line: self.line.clone(),
            stdout: self.stdout(),
            stdout_bytes: self.stdout.0.lock().clone(),
            stderr: self.stderr(),
            status: self.child.wait().unwrap(),
        }
    }

    /// Whether `condition` became true within the command's timeout.
    pub(super) fn poll(&self, condition: impl Fn() -> bool) -> bool {
        let start = Instant::now();
        while !condition() {
            if start.elapsed() > self.timeout {
                return false;
            }
            thread::sleep(Duration::from_millis(1) + start.elapsed() / 50);
        }
        true
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let unreaped = rustix::process::waitid(WaitId::Pid(self.pid()), options).is_ok();
        if unreaped {
            let _ = kill_process_group(self.pid(), Signal::KILL);
            // A process that is stuck in a hung mount survives even this until the mount ends.
            self.timeout = Duration::from_secs(5);
            self.poll(|| self.has_exited());
            let _ = self.child.try_wait();
        }
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "`{}`\n-- stdout\n{}\n-- stderr\n{}", self.line, self.stdout(), self.stderr())
    }
}

/// A finished command. It displays as a full report, for failure messages.
pub struct Output {
    line: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stdout_bytes: Vec<u8>,
    pub stderr: String,
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { line, status, stdout, stderr, .. } = self;
        write!(f, "`{line}` ({status})\n-- stdout\n{stdout}\n-- stderr\n{stderr}")
    }
}

/// The bytes of a pipe, collected by a thread that holds the other reference until the pipe ends.
struct Capture(Arc<Mutex<Vec<u8>>>);

impl Capture {
    fn of(mut pipe: impl Read + Send + 'static) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&bytes);
        thread::spawn(move || {
            let mut buffer = [0; 16384];
            while let Ok(count @ 1..) = pipe.read(&mut buffer) {
                sink.lock().extend_from_slice(&buffer[..count]);
            }
        });
        Self(bytes)
    }

    fn is_complete(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.lock()).into_owned()
    }
}
