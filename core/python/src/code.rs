//! From a code object and an instruction in it to a name, a file and a line.

use crate::layout::Layout;
use crate::lines::line_at;
use crate::memory::{Memory, Piece, word};
use crate::stack::{LAST_LINE, Text, Writer};

const REMEMBERED: usize = 16;
const LONGEST_TEXT: u64 = 1024;
const LONGEST_TABLE: u64 = 1 << 20;
/// Where a type has its name, after its own type and its length.
const TYPE_NAME: u64 = 16;

/// Where a frame stands.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Position {
    pub code: u64,
    pub instruction: u64,
    /// Which copy of the bytecode it runs.
    pub copy: u32,
}

/// Reads the code objects of one stack. Nothing is kept for longer, since their addresses are reused.
pub struct Codes<'a> {
    layout: &'a Layout,
    memory: Memory<'a>,
    piece: Piece,
    /// 0 until it has been found.
    code_type: &'a mut u64,
    calls: [(Position, [u32; 2], [Text; 2]); REMEMBERED],
    texts: [(u64, Text); REMEMBERED],
}

fn slot(address: u64) -> usize {
    (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize % REMEMBERED
}

impl<'a> Codes<'a> {
    pub fn new(layout: &'a Layout, memory: Memory<'a>, code_type: &'a mut u64) -> Self {
        let (calls, texts) = Default::default();
        Self { layout, memory, piece: Piece::EMPTY, code_type, calls, texts }
    }

    /// `None` if that is no instruction of a code object.
    pub fn write(&mut self, at: Position, out: &mut Writer) -> Option<()> {
        let place = slot(at.code ^ at.instruction.rotate_left(20));
        if self.calls.get(place)?.0 != at || at.code == 0 {
            let Some((lines, texts)) = self.describe(at, out)? else { return Some(()) };
            *self.calls.get_mut(place)? = (at, lines, texts);
        }
        let (_, [line, first_line], texts) = *self.calls.get(place)?;
        out.call(line, first_line, texts);
        Some(())
    }

    /// The inner `None` is for code that the interpreter has made up, as around `__init__`.
    fn describe(
        &mut self,
        at: Position,
        out: &mut Writer,
    ) -> Option<Option<([u32; 2], [Text; 2])>> {
        let (layout, memory) = (self.layout, self.memory);
        self.piece.read(memory, at.code);
        let field = |offset| self.piece.word(at.code, offset);
        let [kind, name, file, table] =
            [layout.kind, layout.name, layout.file, layout.lines].map(field);
        let first_line = u32::from_ne_bytes(self.piece.at(at.code, layout.first_line)?);
        let offset = self.offset(at)?;
        if kind.filter(|kind| *kind != 0)? != *self.code_type {
            let mut name = [0; 5];
            memory(word(memory, kind?.wrapping_add(layout.kind + TYPE_NAME))?, &mut name);
            *self.code_type = kind.filter(|_| name == *b"code\0")?;
        }
        if first_line == 0 && name == file {
            return Some(None);
        }
        let line = self.line(table?, first_line, offset).filter(|line| *line <= LAST_LINE)?;
        Some(Some(([line, first_line], [self.text(name?, out)?, self.text(file?, out)?])))
    }

    /// In bytes. The piece has the code object. A frame that has not begun stands before its code.
    fn offset(&self, at: Position) -> Option<u64> {
        let layout = self.layout;
        let index = u64::try_from(at.instruction as i32).unwrap_or(0);
        let start = match layout.minor {
            ..=9 => return Some(index),
            10 => return Some(2 * index),
            _ if at.copy == 0 => at.code.checked_add(layout.bytecode)?,
            _ => {
                let copies = self.piece.word(at.code, layout.copies)?;
                word(self.memory, copies.checked_add(8 + 8 * u64::from(at.copy))?)?
            }
        };
        Some(at.instruction.checked_add(2)?.checked_sub(start)?.saturating_sub(2))
    }

    /// Copies the object, and gives its length.
    fn length(&mut self, object: u64) -> Option<u64> {
        self.piece.read(self.memory, object);
        self.piece.word(object, self.layout.kind + 8)
    }

    fn line(&mut self, table: u64, first_line: u32, offset: u64) -> Option<u32> {
        let length = self.length(table)?.min(LONGEST_TABLE);
        let bytes = self.piece.bytes(self.memory, table.checked_add(self.layout.bytes)?, length);
        // Some tools leave code without a table.
        if length == 0 {
            Some(first_line)
        } else {
            line_at(self.layout.minor, bytes, first_line, offset)
        }
    }

    fn text(&mut self, object: u64, out: &mut Writer) -> Option<Text> {
        let (layout, place) = (self.layout, slot(object));
        if let Some((_, text)) = self.texts.get(place).filter(|it| it.0 == object && object != 0) {
            return Some(*text);
        }
        let length = self.length(object)?.min(LONGEST_TEXT);
        let state = u32::from_ne_bytes(self.piece.at(object, layout.text_state)?);
        let state = state >> if layout.is_free_threaded && layout.minor >= 14 { 8 } else { 2 };
        let (width, is_compact, is_ascii) = (state & 7, state & 8 != 0, state & 16 != 0);
        // Other text has a UTF-8 copy, and before 3.12 a wide one. A subclass's lies elsewhere.
        let header = layout.text
            + if is_ascii {
                0
            } else if layout.minor < 12 {
                24
            } else {
                16
            };
        let start = match is_compact {
            true => object.checked_add(header)?,
            false => {
                self.piece.word(object, layout.text + if layout.minor < 12 { 24 } else { 16 })?
            }
        };
        let width = Some(width).filter(|width| [1, 2, 4].contains(width))?;
        let (mut bytes, mut count) =
            (self.piece.bytes(self.memory, start, length * u64::from(width)), 0);
        let text = out.text(core::iter::from_fn(|| {
            let add = |value, place: u32| Some(value | u32::from(bytes.next()?) << (8 * place));
            let value = (0..width).try_fold(0, add)?;
            count += 1;
            Some(char::from_u32(value).unwrap_or(char::REPLACEMENT_CHARACTER))
        }));
        *self.texts.get_mut(place)? = (object, text);
        (count == length).then_some(text)
    }
}
