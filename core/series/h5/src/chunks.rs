//! Finds a table's chunks, and checks and unwraps them.

use std::ops::Range;

use crate::btree::CHUNKS;
use crate::bytes::{BoundedFile, Fields, Storage};
use crate::{Error, Result};

/// Chunks are read together while they lie at most this far apart, up to `LONGEST_RUN` bytes.
const LONGEST_GAP: u64 = 4096;
const LONGEST_RUN: u64 = 256 << 10;
const MISSING: Error = Error::Damaged("a table's chunks do not match its length");

#[derive(Clone, Copy)]
pub(crate) struct Chunking {
    pub index: u64,
    pub rows: u64,
    pub chunk_rows: u64,
    pub row_size: u64,
}

pub(crate) struct Chunk {
    /// As in the index: the size and the filter mask, the first row, and 0.
    pub key: [u64; 3],
    pub address: u64,
}

impl Chunk {
    fn size(&self) -> u64 {
        self.key[0] & u64::from(u32::MAX)
    }

    fn end(&self) -> u64 {
        self.address.saturating_add(self.size())
    }
}

impl Chunking {
    /// The chunks that hold `rows`. One that is missing is an error; libhdf5 would give zeros.
    pub fn find<S: Storage>(&self, file: &BoundedFile<S>, rows: Range<u64>) -> Result<Vec<Chunk>> {
        let mut found = Vec::new();
        if !rows.is_empty() {
            let mut wanted = rows.start - rows.start % self.chunk_rows..rows.end;
            self.descend(file, self.index, None, &mut wanted, &mut found)?;
            if !wanted.is_empty() {
                return Err(MISSING);
            }
        }
        Ok(found)
    }

    /// Each leaf that is visited must bring the next chunk, which bounds the work.
    fn descend<S: Storage>(
        &self,
        file: &BoundedFile<S>,
        address: u64,
        parent: Option<u8>,
        wanted: &mut Range<u64>,
        found: &mut Vec<Chunk>,
    ) -> Result<()> {
        let node = CHUNKS.read(file, address, parent)?;
        let first = node.children.iter().rposition(|(key, _)| key[1] <= wanted.start);
        for &(key, address) in &node.children[first.ok_or(MISSING)?..] {
            if key[1] >= self.rows {
                return Err(MISSING);
            } else if wanted.is_empty() {
                break;
            } else if node.level > 0 {
                self.descend(file, address, Some(node.level), wanted, found)?;
            } else if key[1] == wanted.start {
                found.push(Chunk { key, address });
                wanted.start += self.chunk_rows;
            } else {
                return Err(MISSING);
            }
        }
        Ok(())
    }

    /// Appends the chunk's share of `rows`.
    pub fn unwrap(
        &self,
        chunk: &Chunk,
        stored: &[u8],
        rows: &Range<u64>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let start = out.len();
        match chunk.key[0] >> 32 {
            0 => unwrap_stored_blocks(stored, out)?,
            // The filter is optional, and was left out for this chunk.
            _ => out.extend(stored),
        }
        if (out.len() - start) as u64 != self.chunk_rows * self.row_size {
            return Err(Error::Damaged("a chunk has the wrong size"));
        }
        let bytes_before = |row: u64| {
            (row.saturating_sub(chunk.key[1]).min(self.chunk_rows) * self.row_size) as usize
        };
        out.truncate(start + bytes_before(rows.end));
        out.drain(start..start + bytes_before(rows.start));
        Ok(())
    }
}

/// Visits each chunk with its bytes as they are stored.
pub(crate) fn each_stored<S: Storage>(
    file: &BoundedFile<S>,
    mut chunks: &[Chunk],
    buffer: &mut Vec<u8>,
    mut visit: impl FnMut(&Chunk, &[u8]) -> Result<()>,
) -> Result<()> {
    while let Some(first) = chunks.first() {
        let follows = |pair: &&[Chunk]| {
            pair[1].address.checked_sub(pair[0].end()).is_some_and(|gap| gap <= LONGEST_GAP)
                && pair[1].end() - first.address <= LONGEST_RUN
        };
        let run;
        (run, chunks) = chunks.split_at(1 + chunks.windows(2).take_while(follows).count());
        let bytes =
            file.read_into(first.address, run[run.len() - 1].end() - first.address, buffer)?;
        for chunk in run {
            visit(
                chunk,
                &bytes[(chunk.address - first.address) as usize..][..chunk.size() as usize],
            )?;
        }
    }
    Ok(())
}

/// A zlib stream of level 0: a header, blocks that are stored as they are, and an Adler-32.
fn unwrap_stored_blocks(stream: &[u8], out: &mut Vec<u8>) -> Result<()> {
    const CORRUPT: Error = Error::Damaged("a chunk fails its checksum");
    let (mut fields, mut checksum) = (Fields(stream), simd_adler32::Adler32::new());
    let header = (fields.number::<2>()? as u16).swap_bytes();
    if header & 0x0f20 != 0x0800 || !header.is_multiple_of(31) {
        return Err(CORRUPT);
    }
    loop {
        let (kind, size) = (fields.number::<1>()? & 7, fields.number::<2>()?);
        if kind > 1 || size ^ fields.number::<2>()? != 0xffff {
            return Err(CORRUPT);
        }
        let block = fields.take(size as usize)?;
        checksum.write(block);
        out.extend_from_slice(block);
        if kind == 1 {
            return fields.expect(&checksum.finish().to_be_bytes(), CORRUPT);
        }
    }
}
