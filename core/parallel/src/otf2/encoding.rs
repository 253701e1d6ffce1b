//! OTF2's numbers, records and chunks.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

pub const EVENT_CHUNK: usize = 1 << 20;
/// A group of a million ranks fits.
pub const DEFINITION_CHUNK: usize = 4 << 20;
pub const UNDEFINED: u32 = u32::MAX;

const CHUNK_START: [u8; 2] = [0x03, 0x42];
const CHUNK_HEAD: usize = 18;
const FILE_END: [u8; 2] = [0x02, 0x01];
const TIMESTAMP: u8 = 5;

/// The fields of a record.
#[derive(Default)]
pub struct Fields(pub Vec<u8>);

impl Fields {
    pub fn byte(mut self, value: u8) -> Self {
        self.0.push(value);
        self
    }

    /// Its length comes first, and then the bytes that are not 0.
    pub fn long(mut self, value: u64) -> Self {
        let length = (u64::BITS - value.leading_zeros()).div_ceil(8) as usize;
        self.0.push(if value == u64::MAX { u8::MAX } else { length as u8 });
        self.0.extend(value.to_le_bytes().iter().take(if value == u64::MAX { 0 } else { length }));
        self
    }

    pub fn number(self, value: u32) -> Self {
        self.long(if value == UNDEFINED { u64::MAX } else { value.into() })
    }

    pub fn numbers(self, values: impl IntoIterator<Item = u32>) -> Self {
        values.into_iter().fold(self, Self::number)
    }

    pub fn text(mut self, text: &str) -> Self {
        self.0.extend(text.bytes().filter(|byte| *byte != 0).chain([0]));
        self
    }

    /// For the records that have one field, and no length.
    pub fn bare(mut self, kind: u8) -> Vec<u8> {
        self.0.insert(0, kind);
        self.0
    }

    pub fn record(self, kind: u8) -> Vec<u8> {
        match self.0.len() {
            length @ ..255 => [&[kind, length as u8][..], &self.0].concat(),
            length => [&[kind, u8::MAX][..], &(length as u64).to_le_bytes(), &self.0].concat(),
        }
    }
}

pub struct Chunks {
    file: File,
    size: usize,
    body: Vec<u8>,
    /// Of events: the first of this chunk, and how many there are so far.
    first: u64,
    pub events: u64,
    /// The latest that has been written.
    pub time: u64,
    pub records: u64,
}

impl Chunks {
    pub fn create(path: &Path, size: usize) -> io::Result<Self> {
        let file = File::create(path)?;
        Ok(Self { file, size, body: Vec::new(), first: 1, events: 0, time: 0, records: 0 })
    }

    fn write_chunk(&mut self) -> io::Result<()> {
        let head =
            [&CHUNK_START[..], &self.first.to_le_bytes(), &self.events.to_le_bytes()].concat();
        self.file.write_all(&head).and_then(|()| self.file.write_all(&self.body))?;
        self.body.clear();
        self.first = self.events + 1;
        Ok(())
    }

    fn make_room(&mut self, length: usize) -> io::Result<()> {
        let room = self.size - CHUNK_HEAD;
        if length + FILE_END.len() > room {
            return Err(io::Error::other("a definition is too large for OTF2"));
        } else if self.body.len() + length + FILE_END.len() > room {
            self.body.resize(room, 0);
            self.write_chunk()?;
        }
        Ok(())
    }

    pub fn define(&mut self, record: &[u8]) -> io::Result<()> {
        self.records += 1;
        self.make_room(record.len()).map(|()| self.body.extend(record))
    }

    /// An earlier time counts as the latest.
    pub fn event(&mut self, time: u64, record: &[u8]) -> io::Result<()> {
        self.make_room(9 + record.len())?;
        if time > self.time || self.body.is_empty() {
            self.time = self.time.max(time);
            self.body.push(TIMESTAMP);
            self.body.extend(self.time.to_le_bytes());
        }
        self.body.extend(record);
        self.events += 1;
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.body.extend(FILE_END);
        self.write_chunk()
    }
}

/// The file by which an archive is opened.
pub fn anchor(locations: u64, definitions: u64, id: u64) -> Vec<u8> {
    let words = |words: [u64; 2]| words.map(u64::to_le_bytes).concat();
    let parts: [&[u8]; 9] = [
        &CHUNK_START,
        // Its layout, the trace's format, and the version 3.0.0.
        b"OTF2\0\x03\x02\x03\0\0",
        &words([EVENT_CHUNK as u64, DEFINITION_CHUNK as u64]),
        // Plain files, without compression.
        &[1, 1],
        &words([locations, definitions]),
        // No machine, the creator, no description and no properties.
        b"\0perfrig\0\0\0\0\0\0",
        &words([id, 0]),
        &FILE_END,
        &[0],
    ];
    parts.concat()
}
