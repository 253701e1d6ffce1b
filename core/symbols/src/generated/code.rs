//! What maps and jitdump files have in common.

use std::ops::Range;
use std::sync::Arc;

use super::names::{Described, describe};
use crate::function::Lines;

/// One compiled function.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Code {
    /// As the runtime has written it.
    pub name: String,
    pub size: u64,
    /// In order. Each holds from its offset on, and has a file and a line.
    pub lines: Vec<(u64, Arc<str>, u32)>,
}

/// Times are those of the monotonic clock, where the file has them.
#[derive(Debug, PartialEq)]
pub enum Event {
    Loaded {
        start: u64,
        code: Code,
        time: Option<u64>,
    },
    Moved {
        from: u64,
        to: u64,
        time: Option<u64>,
    },
    /// The file was written anew, and what it said before no longer holds.
    Restarted,
}

/// Nothing more can be learnt from the file.
#[derive(Debug, PartialEq)]
pub struct Unreadable;

impl From<std::io::Error> for Unreadable {
    fn from(_: std::io::Error) -> Self {
        Self
    }
}

impl Code {
    pub fn range(&self, start: u64) -> Range<u64> {
        start..start.saturating_add(self.size)
    }

    /// About how much memory it takes in a listing.
    pub fn bytes(&self) -> usize {
        let files = self.lines.chunk_by(|one, next| one.1 == next.1).map(|run| run[0].1.len());
        160 + self.name.len() + size_of_val(&self.lines[..]) + files.sum::<usize>()
    }

    /// With the line of the instruction at `offset`. Code that is inlined from another file has
    /// none, since nothing tells which line has called it.
    pub fn at(&self, offset: u64) -> (Described, Lines) {
        let mut described = describe(&self.name);
        let function = &mut described.function;
        if let Some((_, file, line)) = self.lines.first().filter(|_| function.file.is_empty()) {
            (function.file, function.line) = (file.to_string(), Some(*line).filter(|it| *it > 0));
        }
        let row = self.lines[..self.lines.partition_point(|row| row.0 <= offset)].last();
        let row = row.filter(|(_, file, line)| **file == function.file && *line > 0);
        let lines = Lines { line: row.map(|row| row.2), inlined: Vec::new() };
        (described, lines)
    }
}
