//! What a plugin adds to a pass's timeline. It crosses in a file, with one JSON value on each line.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::Result;

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Line {
    /// The track and the name, each by the position of its text; the start and the end.
    Span(usize, usize, u64, u64),
    Text(String),
}

/// Takes spans for `trace.json.gz`. They are written when it is dropped, at the latest.
#[derive(Debug)]
pub struct Timeline {
    file: BufWriter<File>,
    texts: HashMap<String, usize>,
    room: u64,
}

impl Timeline {
    pub(crate) fn create(path: &Path, room: u64) -> Result<Self> {
        Ok(Self { file: BufWriter::new(File::create(path)?), texts: HashMap::new(), room })
    }

    /// How many more spans are worth adding. Later ones are left out.
    pub fn room(&self) -> u64 {
        self.room
    }

    /// Shows `name` on the row called `track`, for these nanoseconds of Unix time.
    pub fn span(&mut self, track: &str, name: &str, time: Range<u64>) -> Result<()> {
        let Some(room) = self.room.checked_sub(1) else { return Ok(()) };
        self.room = room;
        let line = Line::Span(self.number(track)?, self.number(name)?, time.start, time.end);
        self.write(&line)
    }

    fn number(&mut self, text: &str) -> Result<usize> {
        if let Some(number) = self.texts.get(text) {
            return Ok(*number);
        }
        self.write(&Line::Text(text.into()))?;
        self.texts.insert(text.into(), self.texts.len());
        Ok(self.texts.len() - 1)
    }

    fn write(&mut self, line: &Line) -> Result<()> {
        serde_json::to_writer(&mut self.file, line)?;
        Ok(self.file.write_all(b"\n")?)
    }
}

/// Gives each span's track, name and time, up to a line that is cut.
pub fn read_spans(
    file: File,
    mut each: impl FnMut(&str, &str, Range<u64>) -> io::Result<()>,
) -> io::Result<()> {
    let mut texts = Vec::new();
    for line in BufReader::new(file).split(b'\n') {
        match serde_json::from_slice(&line?) {
            Ok(Line::Text(text)) => texts.push(text),
            Ok(Line::Span(track, name, start, end)) if track.max(name) < texts.len() => {
                each(&texts[track], &texts[name], start..end)?;
            }
            _ => break,
        }
    }
    Ok(())
}
