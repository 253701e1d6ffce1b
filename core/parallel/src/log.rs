//! A thread's calls, in their order. A log's file is open only while a piece of it is read or
//! written, since there may be more logs than descriptors.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

pub use perfrig_runtime::site_layout::{WORLD, event_kind as kind, operation};
use prost::Message;

/// A call that is longer than this is damaged.
const LONGEST_CALL: usize = 64 << 20;
const PIECE: usize = 256 << 10;

#[derive(Clone, PartialEq, Message)]
pub struct Call {
    /// Its position among the thread's sites.
    #[prost(uint32, tag = "1")]
    pub site: u32,
    #[prost(uint64, tag = "2")]
    pub start: u64,
    #[prost(uint64, tag = "3")]
    pub length: u64,
    /// How long before its start the thread last met another rank.
    #[prost(uint64, tag = "4")]
    pub alone: u64,
    /// Whether it has ended a receive or a collective that is not logged.
    #[prost(bool, tag = "5")]
    pub is_partial: bool,
    #[prost(message, repeated, tag = "6")]
    pub parts: Vec<Part>,
    /// What the thread did before it, as far as no earlier call tells.
    #[prost(message, repeated, tag = "7")]
    pub samples: Vec<Sample>,
}

/// As the runtime's `Event`.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Part {
    #[prost(uint32, tag = "1")]
    pub kind: u32,
    #[prost(uint32, tag = "2")]
    pub operation: u32,
    #[prost(uint32, tag = "3")]
    pub stride: u32,
    #[prost(uint32, tag = "4")]
    pub tag: u32,
    #[prost(uint32, tag = "5")]
    pub peer: u32,
    #[prost(uint32, tag = "6")]
    pub size: u32,
    #[prost(uint32, tag = "7")]
    pub rank: u32,
    #[prost(fixed64, tag = "8")]
    pub communicator: u64,
    #[prost(uint64, tag = "9")]
    pub number: u64,
    #[prost(uint64, tag = "10")]
    pub request: u64,
    #[prost(uint64, tag = "11")]
    pub sent: u64,
    #[prost(uint64, tag = "12")]
    pub received: u64,
    /// For the end of a request: how long before this call it was made.
    #[prost(uint64, tag = "13")]
    pub age: u64,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Sample {
    #[prost(uint64, tag = "1")]
    pub time: u64,
    #[prost(uint32, tag = "2")]
    pub spot: u32,
    /// The time that it stands for.
    #[prost(float, tag = "3")]
    pub seconds: f32,
}

impl Call {
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.length)
    }
}

impl Part {
    pub fn kind(&self) -> u8 {
        self.kind as u8
    }

    /// Whether it is the start or the end of a send, or of a receive. `None` for all else.
    pub fn is_send(&self) -> Option<bool> {
        match self.kind() {
            kind::SEND | kind::SEND_START | kind::SEND_END => Some(true),
            kind::RECEIVE | kind::RECEIVE_END => Some(false),
            _ => None,
        }
    }

    pub fn is_collective(&self) -> bool {
        matches!(self.kind(), kind::COLLECTIVE | kind::COLLECTIVE_END)
    }
}

/// Leaves at most `most` samples. Each stands for those beside it that go.
pub fn thin(samples: &mut Vec<Sample>, most: usize) {
    if samples.len() > most {
        let keep = |some: &[Sample]| Sample {
            seconds: some.iter().map(|sample| sample.seconds).sum(),
            ..some[some.len() / 2]
        };
        *samples = samples.chunks(samples.len().div_ceil(most)).map(keep).collect();
    }
}

pub struct Writer {
    path: PathBuf,
    piece: Vec<u8>,
    /// Once a piece is lost, no more is written.
    pub has_failed: bool,
}

impl Writer {
    pub fn new(path: PathBuf) -> Self {
        Self { path, piece: Vec::new(), has_failed: false }
    }

    pub fn add(&mut self, call: &Call) {
        _ = call.encode_length_delimited(&mut self.piece);
        if self.piece.len() >= PIECE {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        let file = || OpenOptions::new().create(true).append(true).open(&self.path);
        if !self.has_failed && !self.piece.is_empty() {
            self.has_failed = file().and_then(|mut file| file.write_all(&self.piece)).is_err();
        }
        self.piece.clear();
    }
}

pub struct Reader {
    path: PathBuf,
    piece: usize,
    /// What has been read, where the next call begins in that, and where in the file it ends.
    bytes: Vec<u8>,
    next: usize,
    offset: u64,
}

impl Reader {
    /// It reads `piece` bytes at a time.
    pub fn new(path: PathBuf, piece: usize) -> Self {
        Self { path, piece, bytes: Vec::new(), next: 0, offset: 0 }
    }

    /// `None` at the end, and at a call that is cut off or damaged.
    pub fn next_call(&mut self) -> io::Result<Option<Call>> {
        loop {
            let mut rest = &self.bytes[self.next..];
            let length = prost::decode_length_delimiter(&mut rest).ok();
            if let Some(call) = length.and_then(|length| rest.get(..length)) {
                self.next = self.bytes.len() - rest.len() + call.len();
                return Ok(Call::decode(call).ok());
            }
            if length.unwrap_or(rest.len()) > LONGEST_CALL || !self.refill()? {
                self.bytes = Vec::new();
                self.next = 0;
                return Ok(None);
            }
        }
    }

    fn refill(&mut self) -> io::Result<bool> {
        let file = match File::open(&self.path) {
            Err(why) if why.kind() == io::ErrorKind::NotFound => return Ok(false),
            file => file?,
        };
        self.bytes.drain(..std::mem::take(&mut self.next));
        let kept = self.bytes.len();
        self.bytes.resize(self.piece.max(2 * kept), 0);
        let count = file.read_at(&mut self.bytes[kept..], self.offset)?;
        self.bytes.truncate(kept + count);
        self.offset += count as u64;
        Ok(count > 0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(path: PathBuf, piece: usize) -> Vec<Call> {
        let mut reader = Reader::new(path, piece);
        std::iter::from_fn(|| reader.next_call().unwrap()).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(40))]

        #[test]
        fn a_log_comes_back_up_to_its_cut(calls in prop::collection::vec((1..u64::MAX, 0..40usize), 1..30), piece in 1..200usize, cut in 0..3u64) {
            let call = |(start, parts)| Call { start, parts: vec![Part { number: start, ..Part::default() }; parts], ..Call::default() };
            let calls: Vec<Call> = calls.into_iter().map(call).collect();
            let file = tempfile::NamedTempFile::new().unwrap();
            let mut writer = Writer::new(file.path().into());
            calls.iter().for_each(|call| writer.add(call));
            writer.flush();
            file.as_file().set_len(file.path().metadata().unwrap().len() - cut).unwrap();
            prop_assert_eq!(read(file.path().into(), piece), &calls[..calls.len() - usize::from(cut > 0)]);
        }

        #[test]
        fn any_bytes_come_to_an_end(bytes in prop::collection::vec(any::<u8>(), 0..300)) {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(file.path(), &bytes).unwrap();
            prop_assert!(read(file.path().into(), 16).len() <= bytes.len());
        }
    }
}
