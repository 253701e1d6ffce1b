//! Finds the members of a `.cubex`. Tar libraries refuse many of these files: CubeW writes wrong
//! checksums, and empty blocks between members.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use super::{ANCHOR, GZIP_MAGIC, TAR_BLOCK};
use crate::error::{Fault, damaged};

const MOST_MEMBERS: usize = 100_000;
const LARGEST_PAX_HEADER: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub(super) struct Member {
    pub start: u64,
    pub size: u64,
}

impl Member {
    /// Its content, read without moving the file's own position.
    pub fn content(self, file: &File) -> impl Read {
        struct From<'a>(&'a File, u64);
        impl Read for From<'_> {
            fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
                self.0.read_at(buffer, self.1).inspect(|count| self.1 += *count as u64)
            }
        }
        From(file, self.start).take(self.size)
    }

    /// Its first bytes, up to `limit`.
    pub fn head(self, file: &File, limit: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.size.min(limit) as usize];
        file.read_exact_at(&mut bytes, self.start).map(|()| bytes)
    }
}

pub(super) fn members(file: &File) -> Result<BTreeMap<String, Member>, Fault> {
    let length = file.metadata()?.len();
    check_start(&Member { start: 0, size: length }.head(file, TAR_BLOCK)?)?;
    let mut members = BTreeMap::new();
    let (mut at, mut pax_size, mut may_end) = (0, None, false);
    while at + TAR_BLOCK <= length {
        let header = Member { start: at, size: TAR_BLOCK }.head(file, TAR_BLOCK)?;
        at += TAR_BLOCK;
        if header.iter().all(|byte| *byte == 0) {
            may_end = true;
            continue;
        }
        let size = size_field(&header[124..136]).filter(|_| has_magic(&header));
        let size =
            size.ok_or_else(|| damaged!("there is no tar header at byte {}", at - TAR_BLOCK))?;
        let name = header[..100].split(|byte| *byte == 0).next().unwrap_or_default();
        let name = String::from_utf8_lossy(name.strip_prefix(b"./").unwrap_or(name)).into_owned();
        let member = Member { start: at, size: pax_size.take().unwrap_or(size) };
        if member.size > length - at {
            return Err(damaged!("it is truncated, in the middle of {name}"));
        }
        at += member.size.next_multiple_of(TAR_BLOCK);
        // Where the definitions come first, a file cut between two members would read as zeros.
        may_end = name == ANCHOR && !members.is_empty();
        match header[156] {
            b'x' => pax_size = pax_size_of(&member.head(file, LARGEST_PAX_HEADER)?),
            0 | b'0' => drop(members.insert(name, member)),
            _ => {}
        }
        if members.len() > MOST_MEMBERS {
            return Err(Fault::NotAProfile(format!("it has over {MOST_MEMBERS} members")));
        }
    }
    if !may_end || at < length {
        return Err(damaged!("it is truncated: the end of the archive is missing"));
    }
    Ok(members)
}

fn has_magic(header: &[u8]) -> bool {
    header.get(257..262) == Some(b"ustar")
}

fn check_start(start: &[u8]) -> Result<(), Fault> {
    Err(Fault::NotAProfile(String::from(match start {
        _ if has_magic(start) => return Ok(()),
        [] => "it is empty; the run that was to write it may have failed",
        _ if start.starts_with(GZIP_MAGIC) => "it is compressed as a whole; unpack it with gunzip",
        _ if start.starts_with(b"<?xml") => "it is XML; convert a Cube 3 file with cube3to4",
        _ => "it is not a tar archive; name a profile.cubex, or a directory that holds one",
    })))
}

/// Octal, or big-endian binary if the first bit is set.
fn size_field(field: &[u8]) -> Option<u64> {
    if let Some(binary) = field.strip_prefix(&[0x80, 0, 0, 0]) {
        return binary.try_into().ok().map(u64::from_be_bytes);
    }
    u64::from_str_radix(str::from_utf8(field).ok()?.trim_matches([' ', '\0']), 8).ok()
}

fn pax_size_of(records: &[u8]) -> Option<u64> {
    let records = String::from_utf8_lossy(records);
    records.lines().find_map(|line| line.split_once(' ')?.1.strip_prefix("size=")?.parse().ok())
}
