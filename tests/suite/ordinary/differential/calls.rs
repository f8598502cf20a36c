//! System calls on a small tree, whose results are text that two trees can be compared by.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use proptest::prelude::*;
use proptest::sample::select;
use rustix::fs::{Access, CWD, Mode, OFlags, RenameFlags, XattrFlags};

/// `h` may be hidden and `r` read-only, at any depth.
const PATHS: &[&str] =
    &["a", "b", "a", "b", "h", "r", "a/a", "a/b", "b/a", "a/h", "a/r", "h/a", "r/a", "a/a/b"];
const FLAGS: &[OFlags] = &[
    OFlags::RDONLY,
    OFlags::RDWR,
    OFlags::WRONLY.union(OFlags::TRUNC),
    OFlags::RDWR.union(OFlags::CREATE),
    OFlags::WRONLY.union(OFlags::CREATE).union(OFlags::APPEND),
    OFlags::RDWR.union(OFlags::CREATE).union(OFlags::EXCL),
];
const SIZES: &[usize] = &[0, 1, 100, 4096, 5000, 300_000];
const ATTRIBUTE: &str = "user.test";

type Name = &'static str;
pub type Files = [Option<File>; 2];

#[derive(Clone, Copy, Debug)]
pub enum Call {
    Stat(Name),
    Read(Name),
    List(Name),
    ReadLink(Name),
    GetXattr(Name),
    MayWrite(Name),
    Write(Name, usize),
    Mkdir(Name),
    Symlink(Name, Name),
    Unlink(Name),
    Rmdir(Name),
    Chmod(Name, u32),
    SetXattr(Name, u8),
    Rename(Name, Name, RenameFlags),
    Link(Name, Name),
    Open(usize, Name, OFlags),
    ReadOpen(usize),
    WriteOpen(usize, usize),
    TruncateOpen(usize, usize),
}
use Call::*;

/// What a call does with a path.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Reads,
    Changes,
    Creates,
}

pub fn call() -> impl Strategy<Value = Call> {
    let (path, size, file) = (|| select(PATHS), || select(SIZES), || 0..2usize);
    let plain = [Stat, Read, List, ReadLink, GetXattr, MayWrite, Mkdir, Mkdir, Unlink, Rmdir];
    let renames = &[
        RenameFlags::empty(),
        RenameFlags::empty(),
        RenameFlags::NOREPLACE,
        RenameFlags::EXCHANGE,
    ];
    prop_oneof![
        10 => (select(plain.to_vec()), path()).prop_map(|(call, path)| call(path)),
        3 => (path(), size()).prop_map(|(path, size)| Write(path, size)),
        1 => (path(), select(&["a", "b", "h", "r"][..])).prop_map(|(path, to)| Symlink(path, to)),
        1 => (path(), select(&[0o755, 0o700, 0o555][..])).prop_map(|(path, to)| Chmod(path, to)),
        1 => (path(), any::<u8>()).prop_map(|(path, value)| SetXattr(path, value)),
        4 => (path(), path(), select(renames.to_vec())).prop_map(|(from, to, how)| Rename(from, to, how)),
        2 => (path(), path()).prop_map(|(from, to)| Link(from, to)),
        3 => (file(), path(), select(FLAGS)).prop_map(|(file, path, how)| Open(file, path, how)),
        2 => file().prop_map(ReadOpen),
        3 => (select(vec![WriteOpen, WriteOpen, TruncateOpen]), file(), size()).prop_map(|(call, file, size)| call(file, size)),
    ]
}

impl Call {
    /// Each path, its use, and whether a final symlink is followed.
    pub fn paths(self) -> Vec<(Name, Use, bool)> {
        match self {
            Stat(path) | ReadLink(path) => vec![(path, Use::Reads, false)],
            Read(path) | List(path) | GetXattr(path) => vec![(path, Use::Reads, true)],
            MayWrite(path) | Chmod(path, _) | SetXattr(path, _) => vec![(path, Use::Changes, true)],
            Write(path, _) => vec![(path, Use::Creates, true)],
            Mkdir(path) | Symlink(path, _) => vec![(path, Use::Creates, false)],
            Unlink(path) | Rmdir(path) => vec![(path, Use::Changes, false)],
            Rename(from, to, RenameFlags::EXCHANGE) => {
                vec![(from, Use::Changes, false), (to, Use::Changes, false)]
            }
            Rename(from, to, _) | Link(from, to) => {
                vec![(from, Use::Changes, false), (to, Use::Creates, false)]
            }
            Open(_, path, OFlags::RDONLY) => vec![(path, Use::Reads, true)],
            Open(_, path, how) if how.contains(OFlags::CREATE) => {
                vec![(path, Use::Creates, !how.contains(OFlags::EXCL))]
            }
            Open(_, path, _) => vec![(path, Use::Changes, true)],
            ReadOpen(_) | WriteOpen(..) | TruncateOpen(..) => Vec::new(),
        }
    }

    /// Writes `fill` bytes, and leaves the name `unlisted` out of listings.
    pub fn run(
        self,
        root: &Path,
        files: &mut Files,
        fill: u8,
        unlisted: &str,
    ) -> io::Result<String> {
        let at = |path| root.join(path);
        let mut buffer = vec![0; if matches!(self, ReadOpen(_)) { 1 << 21 } else { 1 }];
        let open = |file: usize| files[file].as_ref().ok_or(rustix::io::Errno::BADF);
        match self {
            Stat(path) => return Ok(describe(&fs::symlink_metadata(at(path))?)),
            Read(path) => return Ok(runs(&fs::read(at(path))?)),
            List(path) => {
                let names = fs::read_dir(at(path))?.map(|entry| Ok(entry?.file_name()));
                let mut names = names.collect::<io::Result<Vec<_>>>()?;
                names.retain(|name| name != unlisted);
                names.sort();
                return Ok(format!("{names:?}"));
            }
            ReadLink(path) => return Ok(fs::read_link(at(path))?.display().to_string()),
            GetXattr(path) => {
                rustix::fs::getxattr(at(path), ATTRIBUTE, &mut buffer[..])?;
                return Ok(runs(&buffer));
            }
            ReadOpen(file) => {
                let length = open(file)?.read_at(&mut buffer, 0)?;
                return Ok(format!(
                    "{} {}",
                    runs(&buffer[..length]),
                    describe(&open(file)?.metadata()?)
                ));
            }
            MayWrite(path) => rustix::fs::access(at(path), Access::WRITE_OK)?,
            Write(path, size) => fs::write(at(path), vec![fill; size])?,
            Mkdir(path) => fs::create_dir(at(path))?,
            Symlink(path, target) => symlink(target, at(path))?,
            Unlink(path) => fs::remove_file(at(path))?,
            Rmdir(path) => fs::remove_dir(at(path))?,
            Chmod(path, mode) => fs::set_permissions(at(path), Permissions::from_mode(mode))?,
            SetXattr(path, value) => {
                rustix::fs::setxattr(at(path), ATTRIBUTE, &[value], XattrFlags::empty())?
            }
            Rename(from, to, how) => rustix::fs::renameat_with(CWD, at(from), CWD, at(to), how)?,
            Link(from, to) => fs::hard_link(at(from), at(to))?,
            Open(file, path, how) => {
                let opened = File::from(rustix::fs::open(
                    at(path),
                    how | OFlags::CLOEXEC,
                    Mode::from(0o644),
                )?);
                files[file] = opened.metadata()?.is_file().then_some(opened);
            }
            WriteOpen(file, size) => open(file)?.write_all(&vec![fill; size])?,
            TruncateOpen(file, size) => open(file)?.set_len(size as u64)?,
        }
        Ok(String::new())
    }
}

fn describe(stat: &fs::Metadata) -> String {
    format!("mode {:o}, {} links, {} bytes", stat.mode(), stat.nlink(), stat.len())
}

/// Each run of one byte, with its length.
fn runs(bytes: &[u8]) -> String {
    bytes.chunk_by(u8::eq).map(|run| format!("{}x{} ", run[0], run.len())).collect()
}
