//! `axisfs files`

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use serde_json::{Value, json as value};

use super::output::{json, print_line};
use super::target::SessionArg;
use crate::policy::Text;
use crate::session::protocol::{self, Code, Event, Request};

/// Read the workspace as a running session may, as JSON
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    call: Call,
    #[command(flatten)]
    session: SessionArg,
}

#[derive(clap::Subcommand)]
enum Call {
    /// A page of a text file
    #[command(allow_negative_numbers = true)]
    Read {
        /// The file, absolute or from the workspace's root
        path: OsString,
        /// The first line, counted from 1
        #[arg(long, value_name = "LINE")]
        offset: Option<String>,
        /// How many lines [default: the session's cap]
        #[arg(long, value_name = "N")]
        limit: Option<String>,
    },
    /// A range of any file, in base64
    #[command(allow_negative_numbers = true)]
    Bytes {
        /// The file, absolute or from the workspace's root
        path: OsString,
        /// The first byte, counted from 0
        #[arg(long, value_name = "BYTE")]
        offset: Option<String>,
        /// How many bytes [default: the session's cap]
        #[arg(long, value_name = "N")]
        length: Option<String>,
    },
    /// A file's version and size
    Stat {
        /// The file, absolute or from the workspace's root
        path: OsString,
    },
    /// A directory's entries
    List {
        /// The directory, absolute or from the workspace's root [default: the root]
        path: Option<OsString>,
    },
    /// A line for each file that the session changes from now on
    Changes,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let mut target = self.session.connect()?;
        let request = self.call.request(|path| target.on_host(path));
        match request.and_then(|request| target.client.call::<Value>(&request)) {
            Ok(answer) => print(&answer)?,
            Err(failure) => {
                print_line(json(&failure)?)?;
                return Ok(ExitCode::FAILURE);
            }
        }
        while matches!(self.call, Call::Changes)
            && let Some(event) = target.client.event()?
        {
            match event {
                Event::Change(change) => print(&change)?,
                _ => print(&value!({ "behind": true }))?,
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Call {
    fn request(&self, on_host: impl Fn(&Path) -> PathBuf) -> protocol::Result<Request> {
        let text = |path: &OsString| Text::from(&on_host(path.as_ref()));
        // A harness gets JSON for a bad number too.
        let number = |typed: &Option<String>| {
            let parsed = typed.as_deref().map(str::parse).transpose();
            parsed.map_err(|_| {
                Code::BadRequest.because("offsets and counts are whole numbers from 0")
            })
        };
        Ok(match self {
            Self::Read { path, offset, limit } => {
                Request::Read { path: text(path), offset: number(offset)?, limit: number(limit)? }
            }
            Self::Bytes { path, offset, length } => Request::Bytes {
                path: text(path),
                offset: number(offset)?,
                length: number(length)?,
            },
            Self::Stat { path } => Request::Stat { path: text(path) },
            Self::List { path } => {
                Request::List { path: path.as_ref().map(text).unwrap_or_default() }
            }
            Self::Changes => Request::Changes {},
        })
    }
}

fn print(answer: &impl serde::Serialize) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", json(answer)?)?)
}
