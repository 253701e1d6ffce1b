//! Lines of cells, as CSV or as a JSON array of objects.

mod number;
mod tally;

use std::fmt;
use std::io::Write;

use perfrig_settings::format::csv_field;

use crate::{Error, Output};
pub(crate) use tally::Tally;

const BUFFER_SIZE: usize = 128 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Csv,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    /// Not measured.
    Empty,
    Integer(u64),
    /// A sum, which may be beyond 64 bits.
    Wide(u128),
    Real(f64),
    Text(&'a str),
}

impl Cell<'_> {
    #[inline]
    pub(crate) fn of(word: Option<u64>, integer: bool) -> Self {
        match word {
            None => Self::Empty,
            Some(word) if integer => Self::Integer(word),
            Some(word) => Self::Real(f64::from_bits(word)),
        }
    }

    #[inline]
    fn write(self, syntax: Syntax, out: &mut Vec<u8>) {
        // Writing to memory cannot fail.
        match (self, syntax) {
            (Self::Integer(value), _) => number::integer(out, value),
            (Self::Real(value), Syntax::Csv) => number::real(out, value),
            (Self::Empty, Syntax::Csv) => {}
            (Self::Wide(value), _) => drop(write!(out, "{value}")),
            (Self::Text(text), Syntax::Csv) => out.extend(csv_field(text).as_bytes()),
            (Self::Empty, Syntax::Json) => out.extend(b"null"),
            (Self::Real(value), Syntax::Json) => drop(serde_json::to_writer(out, &value)),
            (Self::Text(text), Syntax::Json) => drop(serde_json::to_writer(out, text)),
        }
    }
}

/// As in CSV.
impl fmt::Display for Cell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bytes = Vec::new();
        self.write(Syntax::Csv, &mut bytes);
        f.write_str(&String::from_utf8_lossy(&bytes))
    }
}

/// The first cells of a line, kept to begin other lines with.
pub(crate) struct Prefix(Vec<u8>, usize);

pub struct Lines {
    output: Output,
    syntax: Syntax,
    buffer: Vec<u8>,
    /// What stands before each cell of a JSON object.
    keys: Vec<Vec<u8>>,
    column: usize,
    any_line: bool,
}

impl Lines {
    pub fn new(output: Output, syntax: Syntax) -> Self {
        Self { output, syntax, buffer: Vec::new(), keys: Vec::new(), column: 0, any_line: false }
    }

    pub(crate) fn syntax(&self) -> Syntax {
        self.syntax
    }

    pub fn header<T: AsRef<str>>(&mut self, names: impl IntoIterator<Item = T>) {
        for (at, name) in names.into_iter().enumerate() {
            let name = Cell::Text(name.as_ref());
            if self.syntax == Syntax::Csv {
                self.push(name);
            } else {
                let mut key = vec![if at == 0 { b'{' } else { b',' }];
                name.write(Syntax::Json, &mut key);
                key.push(b':');
                self.keys.push(key);
            }
        }
        self.buffer.push(if self.syntax == Syntax::Csv { b'\n' } else { b'[' });
        self.column = 0;
    }

    /// Adds a cell to the line.
    #[inline]
    pub fn push(&mut self, cell: Cell) {
        match self.syntax {
            Syntax::Csv if self.column > 0 => self.buffer.push(b','),
            Syntax::Csv => {}
            Syntax::Json => {
                if self.column == 0 {
                    self.begin_object();
                }
                self.buffer.extend_from_slice(&self.keys[self.column]);
            }
        }
        cell.write(self.syntax, &mut self.buffer);
        self.column += 1;
    }

    fn begin_object(&mut self) {
        self.buffer.extend_from_slice(if self.any_line { b",\n" } else { b"\n" });
    }

    pub(crate) fn prefix(&self, cells: &[Cell]) -> Prefix {
        let mut bytes = Vec::new();
        for (at, cell) in cells.iter().enumerate() {
            let comma: &[u8] = if at > 0 { b"," } else { b"" };
            bytes.extend(self.keys.get(at).map_or(comma, Vec::as_slice));
            cell.write(self.syntax, &mut bytes);
        }
        Prefix(bytes, cells.len())
    }

    pub(crate) fn begin(&mut self, prefix: &Prefix) {
        if self.syntax == Syntax::Json {
            self.begin_object();
        }
        self.buffer.extend_from_slice(&prefix.0);
        self.column = prefix.1;
    }

    pub fn end_line(&mut self) {
        self.buffer.push(if self.syntax == Syntax::Csv { b'\n' } else { b'}' });
        (self.column, self.any_line) = (0, true);
    }

    /// Writes the lines so far, if they are worth a system call.
    pub fn drain(&mut self) -> Result<(), Error> {
        if self.buffer.len() >= BUFFER_SIZE {
            self.output.write(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<(), Error> {
        if self.syntax == Syntax::Json {
            self.buffer.extend(b"\n]\n");
        }
        self.output.write(&self.buffer)?;
        self.output.finish()
    }
}
