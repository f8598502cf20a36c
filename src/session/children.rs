//! Sessions within a session.
//!
//! A child is served by its parent's daemon, and every verdict of its policy is the lesser of its
//! own and its parent's. So nothing that it asks for has to be checked, and a change to an ancestor
//! holds in the child before that change returns.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::connection::spawn;
use super::methods::{MAX_PATH_BYTES, MOST_PATHS};
use super::protocol::{Code, Result};
use super::rules::{Rules, with_bases};
use super::{Name, Options, Overlays, Session};
use crate::policy::{
    Amendment, Audience, Axis, Base, Command, Context, Environment, Inquiry, Layer, Mention, Mode,
    Policy, Read, Text, Verb, Write, escape,
};
use crate::view::Callers;

/// In one daemon, counting those whose mount is still held somewhere.
const MOST_DESCENDANTS: usize = 64;
const SOURCE: &str = "flag of a child session";

/// Serves a new child's view to the `run` at the other end of a channel, until that view is gone.
pub type Host = fn(child: &Arc<Session>, parent: &Overlays, channel: OwnedFd);

/// What `run` was told, when it starts a child.
#[derive(Serialize, Deserialize)]
pub struct Child {
    pub name: Option<Name>,
    pub command: Text,
    pub executable: Option<Text>,
    pub fixed: bool,
    pub workspace: Option<Text>,
    /// The name and content of a policy file.
    pub file: Option<(Text, String)>,
    /// By axis.
    pub bases: [Option<Base>; 2],
    pub rules: Vec<Amendment>,
    pub groups: Vec<String>,
    pub without_groups: Vec<String>,
}

/// How a child came to be.
pub(super) struct Birth<'p> {
    pub parent: &'p Session,
    pub asked_by: Audience,
    pub command: Text,
}

impl Session {
    /// Returns what to tell the child's user.
    pub(super) fn start_child(
        &self,
        child: Child,
        audience: Audience,
        channel: Option<OwnedFd>,
    ) -> Result<Vec<String>> {
        let channel =
            channel.ok_or_else(|| Code::BadRequest.because("only `run` starts a child"))?;
        if child.fixed && !self.hello.fixed {
            let cause = "a child cannot be --fixed while its parent's policy may change";
            return Err(Code::Forbidden.because(cause));
        }
        let mut paths = child.rules.iter().map(|rule| &rule.from).chain(&child.workspace);
        if child.rules.len() > MOST_PATHS || paths.any(|path| path.0.len() > MAX_PATH_BYTES) {
            return Err(Code::BadRequest.because("too many flags, or too long a path"));
        }
        let _turn = self.family.lock();
        let place = self.family.clone();
        // Each session holds one reference, and each of its hosts another.
        if Arc::strong_count(&place) > 2 * MOST_DESCENDANTS + 1 {
            let cause = format!("a session has {MOST_DESCENDANTS} descendants at most");
            return Err(Code::Failed.because(cause));
        }
        let rules = self.rules.lock();
        if let Some(fault) = rules.fault_rule() {
            return Err(Code::Failed.because(fault.source));
        }
        let author = (audience == Audience::Confined).then(|| self.policy());
        let context = Arc::new(child.context(rules.context(), author)?);
        let ceiling = rules.ceiling_for(&context);
        let notes = child.beyond(&ceiling, &self.name);
        let inherited = rules.for_child(context, child.layers(&ceiling)?, ceiling)?;

        let options = Options {
            name: child.name,
            mountpoint: None,
            callers: Callers::Sandboxed,
            fixed: child.fixed,
            host: self.host,
        };
        let birth = Birth { parent: self, asked_by: audience, command: child.command };
        let session = Session::start(inherited, options, Some(birth))?;
        let (hosted, host, overlays) =
            (session.clone(), self.host, self.mounts.lock().overlays.clone());
        let hang_up = channel.try_clone()?;
        // Whoever lists sessions must not wait for a child that never gets going.
        session.doors.lock().iter().try_for_each(|door| door.clone().open(session.clone()))?;
        session.at_close(move || _ = rustix::net::shutdown(hang_up, rustix::net::Shutdown::Both));
        spawn("child", move || {
            host(&hosted, &overlays, channel);
            hosted.close();
            drop((hosted, place));
        })
        .inspect_err(|_| session.close())?;
        let mut children = self.children.lock();
        children.retain(|child| child.strong_count() > 0);
        children.push(Arc::downgrade(&session));
        Ok(notes)
    }

    pub(super) fn children(&self) -> Vec<Arc<Session>> {
        self.children.lock().iter().filter_map(|child| child.upgrade()).collect()
    }

    /// Holds a child to its parent's new rules. Returns what [`Session::enforce`] does.
    pub(super) fn confine(&self, parent: &Rules) -> Vec<String> {
        let mut rules = self.rules.lock();
        rules.ceiling = Some(parent.ceiling_for(rules.context()));
        self.enforce(&rules)
    }
}

impl Child {
    /// A mount knows nothing of the machine around its workspace, which a command needs.
    fn context(&self, parent: &Context, author: Option<Arc<Policy>>) -> Result<Context> {
        if parent.mode().is_run() {
            return Ok(parent.for_child(author)?);
        }
        let executable = self.executable.as_ref().map(|it| it.path().into());
        let mode = Mode::Run(Command { name: self.command.path().into(), executable });
        Ok(Context::capture(Some(parent.workspace()), mode, Environment::current()?)?)
    }

    fn layers(&self, parent: &Policy) -> Result<Vec<Layer>> {
        let mut layers = Vec::new();
        if let Some((name, content)) = &self.file {
            // The name is only the caller's word, so it is never opened.
            layers.push(Layer { file: None, ..Layer::parse(name.path(), content.as_bytes())? });
        }
        let (mut bases, mut rules) = (self.bases, self.rules.clone());
        let part = self.workspace.as_ref().filter(|it| it.path() != parent.workspace());
        for axis in Axis::BOTH {
            let (base, most) = (&mut bases[axis as usize], parent.bases()[axis as usize]);
            let stated = base.or(layers.first().and_then(|file| file.axes[axis as usize].base));
            *base = stated.map(|base| base.min(most));
            // The parent's workspace stays the root of patterns; the base shrinks to this part.
            if let Some(part) = part.filter(|_| base.unwrap_or(most) == Base::Workspace) {
                let (pattern, from) = (Text(escape(&part.0)), Text::from("/"));
                rules.push(Amendment { verb: Verb::Allow, axis, pattern, from });
                *base = Some(Base::Deny);
            }
        }
        let mention = |id: &String| Mention { id: id.clone(), source: SOURCE.into() };
        let mut flags = with_bases(Layer::of(&rules, SOURCE), bases);
        flags.axes.iter_mut().for_each(|axis| axis.groups.extend(self.groups.iter().map(mention)));
        layers.push(flags);
        Ok(layers)
    }

    /// A line for each thing that was asked for and that the parent does not have.
    fn beyond(&self, parent: &Policy, name: &Name) -> Vec<String> {
        let mut inquiry = Inquiry::new(parent).for_audience(Audience::Confined);
        let mut lacks = |axis, path: &Path| match (axis, inquiry.answer(path).verdict) {
            (Axis::Read, verdict) => verdict.read != Read::Allow,
            (Axis::Write, verdict) => verdict.write != Write::Allow,
        };
        let mut wanted =
            Vec::from_iter(self.without_groups.iter().map(|id| format!("--no-group {id}")));
        for axis in Axis::BOTH {
            let base =
                self.bases[axis as usize].filter(|&base| base > parent.bases()[axis as usize]);
            wanted.extend(base.map(|base| format!("--{axis} {base}")));
        }
        for rule in self.rules.iter().filter(|rule| rule.verb != Verb::Deny) {
            if lacks(rule.axis, &rule.path(parent.context().home())) {
                wanted.push(format!("{} access to `{}`", rule.axis, rule.pattern.path().display()));
            }
        }
        let part = self.workspace.as_ref().filter(|it| lacks(Axis::Read, it.path()));
        wanted.extend(part.map(|it| format!("--workspace {}", it.path().display())));
        wanted
            .iter()
            .map(|it| format!("a child cannot exceed session {name}, so {it} is left out"))
            .collect()
    }
}
