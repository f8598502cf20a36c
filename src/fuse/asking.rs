//! An open that waits for the user does so on a thread of its own, holding no lock.

use std::sync::Arc;
use std::sync::mpsc::channel;
use std::time::Duration;

use fuser::Request;
use rustix::fs::OFlags;
use rustix::io::Result;

use super::convert;
use super::waiting::Waiting;
use crate::view::{Answer, NodeId, Op, Opening, View};

const PATIENCE: Duration = Duration::from_secs(60);

/// Follows up a refused open, and calls `reply` with what becomes of it.
pub fn ask(
    view: &Arc<View>,
    waiting: &Waiting,
    request: &Request,
    (node, flags): (NodeId, OFlags),
    reply: impl FnOnce(Result<Opening>) + Send + 'static,
) {
    let (sender, answers) = channel();
    let caller = convert::caller(request);
    let question = match view.call(caller, Op::Open, |call| call.ask(node, flags, sender.clone())) {
        Ok(question) => question,
        Err(error) => return reply(Err(error)),
    };
    let parked = waiting.park(request, move || _ = sender.send(Answer::Interrupted));
    let view = view.clone();
    // Without the thread the reply is dropped, which fails its request.
    let _ = crate::sys::priority::spawn("ask", move || {
        reply(view.resume(question, answers.recv_timeout(PATIENCE).unwrap_or(Answer::No)));
        drop(parked);
    });
}
