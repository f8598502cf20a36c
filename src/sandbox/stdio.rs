//! Descriptors 0, 1 and 2, which are the only ones of the host's that the command gets.
//!
//! A descriptor gives more than its access mode: `/proc/self/fd` reopens a file in any mode, and its
//! owner can `fchmod` it. So pipes, sockets and terminals pass as they are, input from a file is
//! reopened on a read-only mount, and output to a file goes through a pipe.

use std::fs::{self, File, Metadata};
use std::io::{self, Seek, SeekFrom};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, bail};
use rustix::fs::{OFlags, fcntl_getfl};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout, stderr, stdin, stdout};

use super::layout::DEVICES;
use super::root;

const NAMES: [&str; 3] = ["input", "output", "error"];

/// What the command gets in place of one of the caller's descriptors.
enum Stream {
    Same,
    Pipe(OwnedFd),
    /// The sandbox's own node for the same device.
    Device(&'static str, OFlags),
    /// A file to read, until it is reopened.
    Path(PathBuf),
    Reopened(File),
}

pub struct Streams {
    streams: Vec<Stream>,
    relays: Vec<Relay>,
}

impl Streams {
    pub fn inspect() -> Result<Self> {
        let mut streams = Self { streams: Vec::new(), relays: Vec::new() };
        for (descriptor, name) in [stdin(), stdout(), stderr()].into_iter().zip(NAMES) {
            let stream = streams
                .replacement(descriptor)
                .with_context(|| format!("cannot pass on standard {name}"))?;
            streams.streams.push(stream);
        }
        Ok(streams)
    }

    fn replacement(&mut self, descriptor: BorrowedFd) -> Result<Stream> {
        let file = File::from(descriptor.try_clone_to_owned()?);
        let (metadata, flags) = (file.metadata()?, fcntl_getfl(&file)?);
        let kind = metadata.file_type();
        if kind.is_dir() || flags.contains(OFlags::PATH) {
            bail!("it is a directory or a bare path, which would lead out of the sandbox");
        }
        if kind.is_char_device() {
            let is_it =
                |path: &&str| fs::metadata(path).is_ok_and(|it| it.rdev() == metadata.rdev());
            return Ok(match DEVICES.into_iter().find(is_it) {
                Some(path) => Stream::Device(path, flags & OFlags::RWMODE),
                None => Stream::Same,
            });
        }
        let is_named_file = kind.is_file() && metadata.nlink() > 0;
        if !is_named_file && !kind.is_block_device() {
            return Ok(Stream::Same);
        }
        let reads = match flags & OFlags::RWMODE {
            OFlags::RDWR => descriptor.as_raw_fd() == 0,
            mode => mode == OFlags::RDONLY,
        };
        if reads && is_named_file && descriptor.as_raw_fd() == 0 {
            let path = fs::read_link("/proc/self/fd/0")?;
            if File::open(&path).is_ok_and(|again| is_same_file(&again, &metadata)) {
                return Ok(Stream::Path(path));
            }
        }
        // One pipe for both outputs keeps their order.
        if let (Some(Stream::Pipe(pipe)), Some(relay)) = (self.streams.last(), self.relays.last())
            && !reads
            && relay.is_output
            && is_same_file(&relay.to, &metadata)
        {
            return Ok(Stream::Pipe(pipe.try_clone()?));
        }
        let (reader, writer) = rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC)?;
        let (from, to, inside) =
            if reads { (file, writer.into(), reader) } else { (reader.into(), file, writer) };
        self.relays.push(Relay { from, to, is_output: !reads });
        Ok(Stream::Pipe(inside))
    }

    /// The copying that some process outside the sandbox has to do.
    pub fn take_relays(&mut self) -> Vec<Relay> {
        std::mem::take(&mut self.relays)
    }

    pub fn descriptors(&self) -> Vec<RawFd> {
        let pipes = self.streams.iter().filter_map(|stream| match stream {
            Stream::Pipe(pipe) => Some(pipe.as_raw_fd()),
            _ => None,
        });
        pipes.collect()
    }

    /// To be called in the new mount namespace, while the host's files are still in it.
    pub fn reopen_input(&mut self) -> Result<()> {
        if let Stream::Path(path) = &self.streams[0] {
            let file = reopen_read_only(path).context("cannot pass on standard input")?;
            self.streams[0] = Stream::Reopened(file);
        }
        Ok(())
    }

    /// Replaces this process's descriptors. To be called inside the sandbox's root.
    pub fn install(self) -> Result<Option<ReopenedInput>> {
        let mut input = None;
        let installers = [dup2_stdin::<OwnedFd>, dup2_stdout, dup2_stderr];
        for (stream, install) in self.streams.into_iter().zip(installers) {
            match stream {
                Stream::Same => {}
                Stream::Pipe(pipe) => install(pipe)?,
                Stream::Device(path, mode) => install(rustix::fs::open(path, mode, 0.into())?)?,
                Stream::Path(_) => bail!("standard input was not reopened"),
                Stream::Reopened(inside) => {
                    let outside = File::from(stdin().try_clone_to_owned()?);
                    (&inside).seek(SeekFrom::Start((&outside).stream_position()?))?;
                    install(inside.try_clone()?.into())?;
                    input = Some(ReopenedInput { inside, outside });
                }
            }
        }
        Ok(input)
    }
}

fn reopen_read_only(path: &Path) -> Result<File> {
    let mount = root::bind_read_only(path)?;
    let file = File::open(format!("/proc/self/fd/{}", mount.as_raw_fd()))?;
    if !is_same_file(&file, &fs::metadata("/proc/self/fd/0")?) {
        bail!("{path:?} was replaced");
    }
    Ok(file)
}

fn is_same_file(file: &File, other: &Metadata) -> bool {
    file.metadata().is_ok_and(|this| (this.dev(), this.ino()) == (other.dev(), other.ino()))
}

/// The command's standard input, and the caller's descriptor for the same file.
pub struct ReopenedInput {
    inside: File,
    outside: File,
}

impl ReopenedInput {
    /// Lets the caller's next command read on from where this one stopped.
    pub fn hand_back_offset(&self) {
        if let Ok(offset) = (&self.inside).stream_position() {
            let _ = (&self.outside).seek(SeekFrom::Start(offset));
        }
    }
}

/// Copies between one of the caller's files and the pipe that stands in for it.
pub struct Relay {
    from: File,
    to: File,
    is_output: bool,
}

impl Relay {
    pub fn descriptors(&self) -> [RawFd; 2] {
        [self.from.as_raw_fd(), self.to.as_raw_fd()]
    }

    /// Starts copying. Output has to be waited for; input that nobody reads does not.
    pub fn start(self) -> Option<JoinHandle<io::Result<u64>>> {
        let Self { mut from, mut to, is_output } = self;
        // Behind `dyn`, or `copy` would splice, which races with others who share the offset.
        let copy = move || io::copy(&mut from as &mut dyn io::Read, &mut to);
        Some(thread::spawn(copy)).filter(|_| is_output)
    }
}

pub fn open_null() -> Result<File> {
    File::options().read(true).write(true).open("/dev/null").context("cannot open /dev/null")
}

/// Gives up standard input and output, so that a pipe ends when the command closes it.
pub fn let_go(null: &File) -> io::Result<()> {
    dup2_stdin(null.as_fd())?;
    Ok(dup2_stdout(null.as_fd())?)
}
