//! The directory of control sockets. A session's socket is its only record: a name is taken while
//! somebody listens there.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

const SUFFIX: &str = ".sock";
const MAX_NAME_BYTES: usize = 64;

/// A session's name, which is safe in a file name, a terminal and a shell.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

impl Name {
    fn admits(character: char) -> bool {
        character.is_alphanumeric() || "._-".contains(character)
    }

    /// The nearest thing to `hint` that leaves room for a number.
    pub fn like(hint: &str) -> Self {
        let mut name: String = hint.chars().filter(|&c| Self::admits(c)).collect();
        name.truncate(name.floor_char_boundary(MAX_NAME_BYTES / 2));
        name.trim_start_matches(['.', '-']).parse().unwrap_or_else(|_| Self("session".into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Name {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let fits = (1..=MAX_NAME_BYTES).contains(&text.len()) && !text.starts_with(['.', '-']);
        match fits && text.chars().all(Self::admits) {
            true => Ok(Self(text)),
            false => {
                Err("a session's name is 1 to 64 bytes of letters, digits, `_`, `.` and `-`, \
                          and starts with neither of the last two")
            }
        }
    }
}

impl std::str::FromStr for Name {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.to_owned().try_into()
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}

/// A directory that is ours alone, held so that it cannot be swapped or covered by a mount.
pub struct OwnDirectory {
    held: File,
    pub path: PathBuf,
}

impl OwnDirectory {
    pub fn make(path: &Path) -> io::Result<Self> {
        match Self::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
                made.map_err(|error| at(path, error)).and_then(|()| Self::open(path))
            }
            found => found,
        }
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        let open = || {
            let flags = libc::O_DIRECTORY | libc::O_NOFOLLOW;
            let held = File::options().read(true).custom_flags(flags).open(path)?;
            let metadata = held.metadata()?;
            if metadata.uid() != rustix::process::geteuid().as_raw() {
                return Err(io::Error::other("it belongs to another user"));
            }
            if metadata.mode() & 0o777 != 0o700 {
                held.set_permissions(Permissions::from_mode(0o700))?;
            }
            Ok(Self { held, path: path.into() })
        };
        open().map_err(|error| at(path, error))
    }

    /// A path to an entry, which is short enough for a socket's address wherever the directory is.
    pub fn entry(&self, name: &str) -> PathBuf {
        format!("/proc/self/fd/{}/{name}", self.held.as_raw_fd()).into()
    }

    /// The names that end in `suffix`, without it, in order.
    pub fn stems(&self, suffix: &str) -> io::Result<Vec<String>> {
        let names = fs::read_dir(self.entry(""))?.filter_map(|entry| entry.ok());
        let mut stems: Vec<String> = names
            .filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(suffix)?.into()))
            .collect();
        stems.sort();
        Ok(stems)
    }

    /// Nobody else has the turn until the result is dropped.
    fn take_turn(&self) -> io::Result<File> {
        let turn = File::open(self.entry(""))?;
        turn.lock().map(|()| turn)
    }
}

fn at(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

pub struct Registry(pub OwnDirectory);

impl Registry {
    /// Takes `name`, or unless it must be `exact`, the first free one with a number after it.
    pub fn claim(&self, name: &Name, exact: bool) -> io::Result<(Name, UnixListener)> {
        let _turn = self.0.take_turn()?;
        let (mut candidate, mut number) = (name.clone(), 1);
        loop {
            let socket = self.socket(&candidate);
            match UnixListener::bind(&socket) {
                Ok(listener) => {
                    fs::set_permissions(socket, Permissions::from_mode(0o600))?;
                    return Ok((candidate, listener));
                }
                Err(error) if error.kind() != ErrorKind::AddrInUse => {
                    return Err(at(&self.0.path, error));
                }
                Err(_) if self.sweep(&candidate)? => {}
                Err(_) if exact => {
                    return Err(io::Error::other(format!("a session named {name} is running")));
                }
                Err(_) => {
                    number += 1;
                    candidate = Name(format!("{name}-{number}"));
                }
            }
        }
    }

    pub fn release(&self, name: &Name) {
        let _ = fs::remove_file(self.socket(name));
    }

    pub fn path_of(&self, name: &Name) -> PathBuf {
        self.0.path.join(format!("{name}{SUFFIX}"))
    }

    /// The names in use. Those of dead sessions are removed on the way.
    pub fn names(&self) -> io::Result<Vec<Name>> {
        let _turn = self.0.take_turn()?;
        let names = self.0.stems(SUFFIX)?.into_iter().filter_map(|stem| stem.parse().ok());
        Ok(names.filter(|name| !self.sweep(name).unwrap_or(true)).collect())
    }

    /// `None` if no such session is running. Never waits.
    pub fn connect(&self, name: &Name) -> io::Result<Option<UnixStream>> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket =
            rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
        match rustix::net::connect(&socket, &SocketAddrUnix::new(self.socket(name))?) {
            Err(Errno::NOENT | Errno::CONNREFUSED) => return Ok(None),
            other => other?,
        }
        let stream = UnixStream::from(socket);
        stream.set_nonblocking(false).map(|()| Some(stream))
    }

    /// Says whether the name is free now. The caller has the turn.
    fn sweep(&self, name: &Name) -> io::Result<bool> {
        if !matches!(self.connect(name), Ok(None)) {
            return Ok(false);
        }
        match fs::remove_file(self.socket(name)) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(at(&self.path_of(name), error))
            }
            _ => Ok(true),
        }
    }

    fn socket(&self, name: &Name) -> PathBuf {
        self.0.entry(&format!("{name}{SUFFIX}"))
    }
}
