//! Finding the session that a command is about.

use std::io::ErrorKind;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};

use super::output::say;
use crate::policy::{Dirs, Environment, Text};
use crate::session::protocol::{Code, Hello};
use crate::session::{Client, INSIDE, Name, OwnDirectory, Registry};

#[derive(clap::Args, Clone, Debug, Default)]
pub struct SessionArg {
    /// The session's name [default: the one in this directory, else the only one]
    #[arg(long, value_name = "NAME", global = true)]
    pub session: Option<Name>,
}

/// A running session, connected.
pub struct Target {
    pub client: Client,
    pub hello: Hello,
}

impl SessionArg {
    pub fn connect(&self) -> Result<Target> {
        self.find()?.ok_or_else(|| match &self.session {
            Some(name) => {
                anyhow!("no session named {name} is running; `axisfs sessions` lists them")
            }
            None => anyhow!("no session is running; `axisfs run` or `axisfs mount` starts one"),
        })
    }

    pub fn find(&self) -> Result<Option<Target>> {
        if let Some(own) = Target::enclosing()? {
            let is_own = self.session.as_ref().is_none_or(|name| name.as_str() == own.hello.name);
            let elsewhere = "from inside a session, no other session can be reached";
            return if is_own {
                Ok(Some(own))
            } else {
                Err(Code::Forbidden.because(elsewhere).into())
            };
        }
        if let Some(name) = &self.session {
            return registry()?.map_or(Ok(None), |registry| Target::named(&registry, name));
        }
        let mut sessions = Target::all()?;
        // The innermost workspace or mount point that holds this directory.
        let cwd = std::env::current_dir().unwrap_or_default();
        let nearness = |it: &Target| {
            let roots = it.hello.mountpoint.iter().chain([&it.hello.workspace]);
            roots.filter(|root| cwd.starts_with(root.path())).map(|root| root.0.len()).max()
        };
        let nearest = sessions.iter().map(nearness).max().flatten();
        sessions.retain(|it| nearness(it) == nearest);
        // A program that starts children must not make its own session harder to name.
        let names = Vec::from_iter(sessions.iter().map(|it| it.hello.name.clone()));
        sessions
            .retain(|it| !it.hello.parent.as_ref().is_some_and(|parent| names.contains(parent)));
        if sessions.len() > 1 {
            let names = Vec::from_iter(sessions.iter().map(|it| &*it.hello.name)).join(", ");
            let cause = format!("say which session with --session: {names}");
            return Err(Code::BadRequest.because(cause).into());
        }
        Ok(sessions.pop())
    }
}

impl Target {
    /// The session that this process is in.
    pub fn enclosing() -> Result<Option<Self>> {
        if !Path::new(INSIDE).exists() {
            return Ok(None);
        }
        let greet = || Self::greet(UnixStream::connect(INSIDE)?);
        greet().map(Some).context("cannot reach the session that this command is in")
    }

    /// Every session that answers, by name.
    pub fn all() -> Result<Vec<Self>> {
        let Some(registry) = registry()? else { return Ok(Vec::new()) };
        let named = |name| Self::named(&registry, name).inspect_err(|e| say(format_args!("{e:#}")));
        Ok(registry.names()?.iter().filter_map(|name| named(name).ok()?).collect())
    }

    fn named(registry: &Registry, name: &Name) -> Result<Option<Self>> {
        let greet = || match registry.connect(name)?.map(Self::greet) {
            // It may have ended in the meantime.
            Some(Err(_)) if registry.connect(name)?.is_none() => Ok(None),
            greeted => greeted.transpose(),
        };
        greet().with_context(|| format!("session {name}"))
    }

    fn greet(stream: UnixStream) -> Result<Self> {
        let (client, hello) = Client::greet(stream)?;
        Ok(Self { client, hello })
    }

    /// The host's path for one that goes through the session's mount point.
    pub fn on_host(&self, path: &Path) -> PathBuf {
        let inside =
            self.hello.mountpoint.as_ref().and_then(|at| path.strip_prefix(at.path()).ok());
        inside.map_or(path.into(), |rest| self.hello.workspace.path().join(rest))
    }

    /// Where relative patterns start.
    pub fn cwd(&self) -> Option<Text> {
        std::env::current_dir().ok().map(|cwd| Text::from(&self.on_host(&cwd)))
    }
}

pub fn dirs() -> Result<Dirs> {
    let environment = Environment { cwd: "/".into(), variables: std::env::vars_os().collect() };
    Ok(Dirs::of(&environment)?)
}

fn registry() -> Result<Option<Registry>> {
    match OwnDirectory::open(&dirs()?.runtime) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        directory => Ok(Some(Registry(directory?))),
    }
}
