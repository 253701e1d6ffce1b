//! The bytes of one metric's rows, found through its index.

use std::fs::File;
use std::io::{BufReader, Read};
use std::ops::RangeInclusive;
use std::os::unix::fs::FileExt;

use flate2::{Decompress, FlushDecompress, Status};

use super::tar_reader::Member;
use super::{COMPRESSED_DATA_MAGIC, DATA_MAGIC, DENSE_INDEX, INDEX_MAGIC, SPARSE_INDEX};
use crate::error::{Fault, damaged};

const NO_ROW: u32 = u32::MAX;
const PAGE_BYTES: usize = 32 << 10;
/// A walk through the tree comes back to rows that it has just read. So a few pages do.
const PAGES: usize = 7;

#[derive(Clone, Copy, Default)]
pub(super) struct ByteOrder {
    big_endian: bool,
}

impl ByteOrder {
    /// Of up to eight bytes.
    pub fn unsigned(self, bytes: &[u8]) -> u64 {
        let append = |number: u64, byte: &u8| number << 8 | u64::from(*byte);
        if self.big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rfold(0, append) }
    }

    /// Tests the order once, so that the loop can be vectorised.
    pub fn convert_words(self, bytes: &[u8], cells: &mut [f64], convert: impl Fn(u64) -> f64) {
        let pairs = cells.iter_mut().zip(bytes.as_chunks().0);
        match self.big_endian {
            true => pairs.for_each(|(cell, word)| *cell = convert(u64::from_be_bytes(*word))),
            false => pairs.for_each(|(cell, word)| *cell = convert(u64::from_le_bytes(*word))),
        }
    }
}

/// Where a metric's rows are. Making it checks the index against the data.
pub(super) struct Stored<'a> {
    file: &'a File,
    data: Member,
    pub order: ByteOrder,
    row_bytes: usize,
    row_count: usize,
    /// For each call path, the number of its row.
    rows: Vec<u32>,
    /// For each row, where its zlib stream is. Empty if the rows are plain.
    streams: Vec<Member>,
    /// The page of uncompressed rows that each slot holds.
    pages: Vec<(Option<usize>, Vec<u8>)>,
}

impl<'a> Stored<'a> {
    /// `row_order` is the call path of each position.
    pub fn new(
        file: &'a File,
        index: Member,
        data: Member,
        row_order: &[usize],
        row_bytes: usize,
    ) -> Result<Self, Fault> {
        let longest_index = 22 + 4 * row_order.len() as u64;
        let Index { order, positions, allows_spare_rows } =
            parse_index(&index.head(file, longest_index + 1)?, row_order.len())?;
        let mut rows = vec![NO_ROW; row_order.len()];
        (0..).zip(&positions).for_each(|(row, position)| rows[row_order[*position]] = row);

        let magic = data.head(file, COMPRESSED_DATA_MAGIC.len() as u64)?;
        let mut streams = Vec::new();
        let most_rows = if allows_spare_rows { row_order.len() } else { positions.len() };
        if magic == COMPRESSED_DATA_MAGIC {
            streams = find_streams(file, data, order, positions.len()..=most_rows)?;
        } else if !magic.starts_with(DATA_MAGIC) {
            return Err(damaged!("its data has no header"));
        } else {
            let size_with =
                |rows: usize| DATA_MAGIC.len() as u128 + rows as u128 * row_bytes as u128;
            let (size, expected) = (u128::from(data.size), size_with(positions.len()));
            // More values than call paths would mean that the definitions lack locations.
            let fits = match size.checked_sub(expected) {
                Some(0) => true,
                Some(spare) if allows_spare_rows && spare % row_bytes as u128 == 0 => {
                    size <= size_with(most_rows) || ends_in_zeros(file, data, spare as u64)
                }
                _ => false,
            };
            if !fits {
                return Err(damaged!(
                    "its data has {size} bytes, and its index calls for {expected}"
                ));
            }
        }
        let pages = vec![(None, Vec::new()); PAGES];
        Ok(Self { file, data, order, row_bytes, row_count: positions.len(), rows, streams, pages })
    }

    /// None if the call path has no row, which means zeros.
    pub fn row(&mut self, call_path: usize) -> Result<Option<&[u8]>, Fault> {
        if self.rows[call_path] == NO_ROW {
            return Ok(None);
        }
        let (row, rows_in_page) = (self.rows[call_path] as usize, self.rows_in_page());
        let page = row / rows_in_page;
        if self.pages[page % PAGES].0 != Some(page) {
            let (_, mut bytes) = std::mem::take(&mut self.pages[page % PAGES]);
            self.load(page * rows_in_page, &mut bytes)?;
            self.pages[page % PAGES] = (Some(page), bytes);
        }
        Ok(Some(
            &self.pages[page % PAGES].1[row % rows_in_page * self.row_bytes..][..self.row_bytes],
        ))
    }

    fn rows_in_page(&self) -> usize {
        (PAGE_BYTES / self.row_bytes).max(1)
    }

    /// Inlined, its large stack frame would slow down every row.
    #[inline(never)]
    fn load(&self, first_row: usize, page: &mut Vec<u8>) -> Result<(), Fault> {
        page.resize(self.rows_in_page().min(self.row_count - first_row) * self.row_bytes, 0);
        if self.streams.is_empty() {
            let offset = DATA_MAGIC.len() as u64 + first_row as u64 * self.row_bytes as u64;
            return Ok(self.file.read_exact_at(page, self.data.start + offset)?);
        }
        let mut zlib = Decompress::new(true);
        for (row, bytes) in (first_row..).zip(page.chunks_mut(self.row_bytes)) {
            // Deflate adds a few bytes to what it cannot compress, and never doubles it.
            let stream = self.streams[row].head(self.file, 2 * self.row_bytes as u64 + 1024)?;
            zlib.reset(true);
            let status = zlib.decompress(&stream, bytes, FlushDecompress::Finish);
            if !matches!(status, Ok(Status::StreamEnd)) || zlib.total_out() != bytes.len() as u64 {
                return Err(damaged!(
                    "its row {row} cannot be uncompressed to a value for each location"
                ));
            }
        }
        Ok(())
    }
}

fn ends_in_zeros(file: &File, data: Member, size: u64) -> bool {
    let end = Member { start: data.start + data.size - size, size };
    BufReader::new(end.content(file)).bytes().all(|byte| matches!(byte, Ok(0)))
}

struct Index {
    order: ByteOrder,
    positions: Vec<usize>,
    /// Scalasca 2.2 leaves unused rows after those that a sparse index names.
    allows_spare_rows: bool,
}

fn parse_index(index: &[u8], call_paths: usize) -> Result<Index, Fault> {
    let header = index.strip_prefix(INDEX_MAGIC).and_then(<[u8]>::split_first_chunk);
    let (big_endian, format, rest) = match header {
        Some(([1, 0, 0, 0, 0, 0, format], rest)) => (false, *format, rest),
        Some(([0, 0, 0, 1, 0, 0, format], rest)) => (true, *format, rest),
        _ => return Err(damaged!("its index has no valid header")),
    };
    let order = ByteOrder { big_endian };
    let mut numbers = rest.chunks(4).map(|bytes| order.unsigned(bytes) as usize);
    let positions: Vec<usize> = match (format, numbers.next()) {
        (DENSE_INDEX, None) => (0..call_paths).collect(),
        // CubeLib leaves out a count of 0.
        (SPARSE_INDEX, None) => Vec::new(),
        (SPARSE_INDEX, Some(count)) if rest.len() as u64 == 4 + 4 * count as u64 => {
            numbers.collect()
        }
        (DENSE_INDEX | SPARSE_INDEX, _) => return Err(damaged!("its index has the wrong length")),
        _ => return Err(damaged!("its index has the unknown format {format}")),
    };
    if !positions.is_sorted_by(|first, second| first < second) {
        return Err(damaged!("its index is not in ascending order"));
    }
    if positions.last().is_some_and(|last| *last >= call_paths) {
        return Err(damaged!("its index lists a call path that is not defined"));
    }
    Ok(Index { order, positions, allows_spare_rows: !rest.is_empty() })
}

/// The magic is followed by the number of rows, then three words for each row: where it starts
/// when uncompressed, where its stream starts after this table, and the stream's length.
fn find_streams(
    file: &File,
    data: Member,
    order: ByteOrder,
    allowed_rows: RangeInclusive<usize>,
) -> Result<Vec<Member>, Fault> {
    let end_with = |rows: usize| COMPRESSED_DATA_MAGIC.len() as u64 + 8 + 24 * rows as u64;
    let table = data.head(file, end_with(*allowed_rows.end()))?;
    let words = table[COMPRESSED_DATA_MAGIC.len()..].chunks(8).map(|word| order.unsigned(word));
    let (words, rows): (Vec<u64>, _) = (words.collect(), *allowed_rows.start());
    if words.is_empty() && rows == 0 {
        return Ok(Vec::new());
    }
    let stored_rows = words.first().map(|count| *count as usize);
    let table_end = stored_rows.filter(|count| allowed_rows.contains(count)).map(end_with);
    let Some(table_end) = table_end.filter(|end| *end <= data.size) else {
        return Err(damaged!("its compressed data does not have the {rows} rows of its index"));
    };
    let stream = |entry: &[u64]| {
        let (offset, size) = (entry[1], entry[2]);
        let fits = offset.checked_add(size).is_some_and(|end| end <= data.size - table_end);
        let stream = fits.then(|| Member { start: data.start + table_end + offset, size });
        stream.ok_or_else(|| damaged!("a compressed row lies outside its data"))
    };
    words[1..].chunks(3).take(rows).map(stream).collect()
}
