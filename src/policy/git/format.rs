//! The names and object ids in an index file, versions 2 to 4 (`gitformat-index(5)`).
//!
//! Extensions other than `link` are skipped undecoded. gix-index decodes them all, by recursion that
//! a stranger's index can turn into a stack overflow.

use gix_bitmap::ewah;
use gix_hash::ObjectId;

/// Of a file, and of its names once version 4's shared prefixes are spelled out.
pub(super) const MAX_BYTES: u64 = 512 << 20;
const STAT_BYTES: usize = 40;
const MODE_OFFSET: usize = 24;
const SYMLINK_MODE: [u8; 4] = 0o120000u32.to_be_bytes();
const EXTENDED_FLAG: u8 = 0x40;

#[derive(Clone, Copy)]
pub(super) struct Tracked {
    pub id: ObjectId,
    pub is_symlink: bool,
}

pub(super) type Entry = (Box<[u8]>, Tracked);

/// The entries of one index. `shared` reads the file that a split index lists its changes to.
pub(super) fn entries(
    bytes: &[u8],
    hash: gix_hash::Kind,
    shared: impl FnOnce(ObjectId) -> Option<Vec<u8>>,
) -> Option<Vec<Entry>> {
    let (own, extensions) = split(bytes, hash)?;
    let Some(mut link) = extension(extensions, b"link") else { return Some(own) };
    let shared_id = object_id(&mut link, hash)?;
    let mut own = own.into_iter();
    let mut entries = match shared_id.is_null() {
        true => Vec::new(),
        false => split(&shared(shared_id)?, hash)?.0,
    };
    if !link.is_empty() {
        let (deleted, rest) = ewah::decode(link).ok()?;
        // Replacements come first, in order and without names.
        ewah::decode(rest).ok()?.0.for_each_set_bit(|at| {
            entries.get_mut(at)?.1 = own.next()?.1;
            Some(())
        })?;
        deleted.for_each_set_bit(|at| {
            entries.get_mut(at)?.0 = Box::default();
            Some(())
        })?;
    }
    entries.extend(own);
    entries.retain(|(name, _)| !name.is_empty());
    Some(entries)
}

/// A file's own entries, and the extensions that follow them.
fn split(bytes: &[u8], hash: gix_hash::Kind) -> Option<(Vec<Entry>, &[u8])> {
    let before_checksum = bytes.get(..bytes.len().checked_sub(hash.len_in_bytes())?)?;
    let mut rest = before_checksum.strip_prefix(b"DIRC")?;
    let version = number(&mut rest).filter(|version| (2..=4).contains(version))?;
    let (mut entries, mut name, mut budget) = (Vec::new(), Vec::new(), MAX_BYTES as usize);
    for _ in 0..number(&mut rest)? {
        let start = rest.len();
        let is_symlink = rest.split_off(..STAT_BYTES)?[MODE_OFFSET..].starts_with(&SYMLINK_MODE);
        let id = object_id(&mut rest, hash)?;
        if rest.split_off(..2)?[0] & EXTENDED_FLAG != 0 {
            rest.split_off(..2)?;
        }
        let kept = if version == 4 { name.len().checked_sub(varint(&mut rest)?)? } else { 0 };
        name.truncate(kept);
        name.extend(rest.split_off(..rest.iter().position(|&byte| byte == 0)?)?);
        let padding = if version == 4 { 1 } else { 8 - (start - rest.len()) % 8 };
        rest.split_off(..padding)?;
        budget = budget.checked_sub(name.len())?;
        entries.push((name.as_slice().into(), Tracked { id, is_symlink }));
    }
    Some((entries, rest))
}

fn extension<'b>(mut rest: &'b [u8], wanted: &[u8]) -> Option<&'b [u8]> {
    loop {
        let (signature, length) = (rest.split_off(..4)?, number(&mut rest)?);
        let body = rest.split_off(..length)?;
        if signature == wanted {
            return Some(body);
        }
    }
}

fn object_id(rest: &mut &[u8], hash: gix_hash::Kind) -> Option<ObjectId> {
    ObjectId::try_from(rest.split_off(..hash.len_in_bytes())?).ok()
}

fn number(rest: &mut &[u8]) -> Option<usize> {
    Some(u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?) as usize)
}

/// git's offset encoding: seven bits a byte, with one added for each byte that continues.
fn varint(rest: &mut &[u8]) -> Option<usize> {
    let mut value = 0usize;
    loop {
        let byte = *rest.split_off_first()?;
        value |= usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}
