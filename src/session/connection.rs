//! The serving side of a control socket: a thread for each client, so that none delays another.

use std::io;
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rustix::event::PollFlags;
use rustix::io::Errno;
use serde_json::{Map, Value, json};

use super::Session;
use super::feed::Reader;
use super::protocol::{Code, Event, Failure, Request, Result};
use super::wire::{self, Lines};
use crate::policy::Audience;
use crate::sys::descriptors::is_reserved;

/// On each socket. A further client displaces the one that has been idle longest.
const MOST_CLIENTS: usize = 128;
const MOST_STREAMS: usize = 4;
const MAX_MESSAGE_BYTES: u64 = 1 << 20;
/// For the rest of a message, and for a client to take a reply.
const PATIENCE: Duration = Duration::from_secs(10);
/// Lets repeats gather between a stream's batches.
const PAUSE: Duration = Duration::from_millis(5);

pub struct Connection {
    pub stream: Arc<UnixStream>,
    pub audience: Audience,
    /// Held from a request until its reply, which therefore comes before what it subscribed to.
    sending: Mutex<()>,
    state: Mutex<State>,
    drained: Condvar,
}

#[derive(Default)]
struct State {
    idle_since: Option<Instant>,
    /// What ends along with the connection.
    endings: Vec<Box<dyn FnOnce() + Send>>,
    pumps: usize,
}

/// A listening socket and its clients.
pub struct Door {
    listener: UnixListener,
    audience: Audience,
    is_open: AtomicBool,
    clients: Mutex<Vec<Arc<Connection>>>,
}

impl Door {
    pub fn new(listener: UnixListener, audience: Audience) -> Arc<Self> {
        Arc::new(Self { listener, audience, is_open: false.into(), clients: Mutex::default() })
    }

    pub fn open(self: Arc<Self>, session: Arc<Session>) -> io::Result<()> {
        if self.is_open.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        spawn("accept", move || {
            loop {
                match self.listener.accept() {
                    Ok((stream, _)) => drop(self.admit(stream, &session)),
                    Err(error) if is_passing(&error) => thread::sleep(Duration::from_millis(100)),
                    Err(_) => return,
                }
            }
        })
    }

    /// Gives readers until `deadline` to take the last of their streams.
    pub fn close(&self, deadline: Instant) {
        let _ = rustix::net::shutdown(&self.listener, rustix::net::Shutdown::Both);
        let clients = std::mem::take(&mut *self.clients.lock());
        clients.iter().for_each(|client| client.end(deadline));
    }

    fn admit(self: &Arc<Self>, stream: UnixStream, session: &Arc<Session>) -> io::Result<()> {
        let peer = rustix::net::sockopt::socket_peercred(&stream)?.uid;
        if peer != rustix::process::geteuid() && !peer.is_root() {
            return Ok(());
        }
        if self.audience == Audience::Confined && is_reserved(stream.as_raw_fd()) {
            return Ok(());
        }
        stream.set_write_timeout(Some(PATIENCE))?;
        let connection = Arc::new(Connection {
            stream: Arc::new(stream),
            audience: self.audience,
            sending: Mutex::default(),
            state: Mutex::new(State { idle_since: Some(Instant::now()), ..State::default() }),
            drained: Condvar::new(),
        });
        let mut clients = self.clients.lock();
        if clients.len() >= MOST_CLIENTS {
            let idle = |at: usize| Some((clients[at].state.lock().idle_since?, at));
            let Some((_, longest)) = (0..clients.len()).filter_map(idle).min() else {
                return connection
                    .reply(Value::Null, Err(Code::Failed.because("too many clients")));
            };
            clients.swap_remove(longest).end(Instant::now());
        }
        let (door, session, served) = (self.clone(), session.clone(), connection.clone());
        spawn("client", move || {
            let _ = served.serve(&session);
            served.end(Instant::now());
            door.clients.lock().retain(|other| !Arc::ptr_eq(other, &served));
        })?;
        clients.push(connection);
        Ok(())
    }
}

impl Connection {
    fn serve(self: &Arc<Self>, session: &Arc<Session>) -> io::Result<()> {
        let mut lines = Lines::new(self.stream.clone());
        loop {
            let line = lines.next(MAX_MESSAGE_BYTES, PATIENCE);
            self.state.lock().idle_since = None;
            let Some(line) = line.transpose() else { break };
            let _sending = self.sending.lock();
            match line {
                Err(error) => {
                    return self.reply(Value::Null, Err(Code::InvalidRequest.because(error)));
                }
                Ok(line) if line.trim_ascii().is_empty() => {}
                Ok(line) => {
                    let (id, request) = parse(&line);
                    let descriptor = lines.take_descriptor();
                    let result = request.and_then(|it| session.handle(self, it, descriptor));
                    id.map_or(Ok(()), |id| self.reply(id, result))?;
                }
            }
            let mut state = self.state.lock();
            state.idle_since = state.endings.is_empty().then(Instant::now);
        }
        // A client that has only finished asking is still listening.
        if self.state.lock().pumps > 0 {
            wire::wait_for(&self.stream, PollFlags::empty(), None)?;
        }
        Ok(())
    }

    fn reply(&self, id: Value, result: Result<Value>) -> io::Result<()> {
        let mut message = Value::from_iter([("id", id)]);
        match result {
            Ok(result) => message["result"] = result,
            Err(Failure { code, message: text }) => {
                message["error"] =
                    json!({ "code": code.number(), "message": text, "data": { "error": code } });
            }
        }
        wire::send(&self.stream, message, None)
    }

    pub fn at_end(&self, ending: impl FnOnce() + Send + 'static) {
        self.state.lock().endings.push(Box::new(ending));
    }

    /// Sends what `reader` gets, as the events that `render` makes of each batch.
    pub fn stream<T: Send + 'static>(
        self: &Arc<Self>,
        reader: Arc<Reader<T>>,
        render: impl Fn(Vec<T>) -> Vec<Event> + Send + 'static,
    ) -> Result<()> {
        let mut state = self.state.lock();
        let (connection, source) = (self.clone(), reader.clone());
        let started = match state.pumps < MOST_STREAMS {
            // The reader's queue is bounded, so it may take as long as it likes.
            true => self.stream.set_write_timeout(None).and_then(|()| {
                spawn("stream", move || {
                    let _ = connection.pump(&source, render);
                    connection.state.lock().pumps -= 1;
                    connection.drained.notify_all();
                })
            }),
            false => Err(io::Error::other("this connection has enough streams")),
        };
        started.inspect_err(|_| reader.close())?;
        state.pumps += 1;
        state.endings.push(Box::new(move || reader.close()));
        Ok(())
    }

    fn pump<T>(&self, reader: &Reader<T>, render: impl Fn(Vec<T>) -> Vec<Event>) -> io::Result<()> {
        loop {
            let batch = reader.wait();
            let behind = batch.behind.then_some(Event::Behind {});
            for event in behind.into_iter().chain(render(batch.items)) {
                let _sending = self.sending.lock();
                wire::send(&self.stream, serde_json::to_value(event)?, None)?;
            }
            if batch.last {
                return Ok(());
            }
            thread::sleep(PAUSE);
        }
    }

    pub fn end(&self, deadline: Instant) {
        let endings = std::mem::take(&mut self.state.lock().endings);
        endings.into_iter().for_each(|ending| ending());
        self.drained.wait_while_until(&mut self.state.lock(), |state| state.pumps > 0, deadline);
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}

fn is_passing(error: &io::Error) -> bool {
    let passing = [Errno::MFILE, Errno::NFILE, Errno::NOMEM, Errno::NOBUFS, Errno::CONNABORTED];
    Errno::from_io_error(error).is_some_and(|errno| passing.contains(&errno))
}

/// The id to reply to, which a notification does not have, and the request.
fn parse(line: &[u8]) -> (Option<Value>, Result<Request>) {
    let invalid = |id, why| (Some(id), Err(Code::InvalidRequest.because(why)));
    let mut message: Map<String, Value> = match serde_json::from_slice(line) {
        Ok(Value::Object(message)) => message,
        Ok(_) => return invalid(Value::Null, "a message is one object; there are no batches"),
        Err(error) => return (Some(Value::Null), Err(Code::ParseError.because(error))),
    };
    let id = message.remove("id");
    if matches!(id, Some(Value::Array(_) | Value::Object(_) | Value::Bool(_))) {
        return invalid(Value::Null, "an id is a string or a number");
    }
    let (Some("2.0"), Some(method)) = (
        message.get("jsonrpc").and_then(Value::as_str),
        message.get("method").and_then(Value::as_str),
    ) else {
        return invalid(id.unwrap_or_default(), r#"a request has "jsonrpc": "2.0" and a "method""#);
    };
    let unknown = format!("unknown variant `{method}`, expected one of `hello`");
    let params = message.remove("params").filter(|params| !params.is_null());
    let request = [("method", message["method"].take()), ("params", params.unwrap_or(json!({})))];
    let request = serde_json::from_value(Value::from_iter(request)).map_err(|error| {
        match error.to_string().starts_with(&unknown) {
            true => Code::UnknownMethod.because("there is no such method"),
            false => Code::BadRequest.because(error),
        }
    });
    (id, request)
}

pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name(name.into()).spawn(work).map(drop)
}
