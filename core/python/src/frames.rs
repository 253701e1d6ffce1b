//! Follows a thread's frames from the innermost to the outermost.

use crate::code::{Codes, Position};
use crate::interpreter::Interpreter;
use crate::layout::Layout;
use crate::memory::{Memory, Piece, word};
use crate::stack::{LARGEST_STACK, Writer};

const MOST_FRAMES: usize = 400;
/// From this owner on, a frame only marks a call from C, and lies on the C stack.
const OWNED_BY_C: u8 = 3;
/// In 3.11's structure for each call from C: its innermost frame, and the structure before.
const ENTRY_FRAME: u64 = 8;
const ENTRY_BEFORE: u64 = 16;

/// What saves reads from one stack of a thread to its next.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Memo {
    /// Where the thread's state was.
    state: u64,
    /// The type of code objects.
    code_type: u64,
}

struct Walk<'a> {
    layout: &'a Layout,
    memory: Memory<'a>,
    piece: Piece,
    codes: Codes<'a>,
    out: Writer<'a>,
    is_cut: bool,
}

impl Interpreter {
    /// Writes the thread's [`crate::Stack`], and gives its length. `None` if it was not sound, as
    /// when the thread was just adding or removing a frame.
    ///
    /// `thread` is its `pthread_t`, or another address in that record. It must stand still meanwhile.
    pub fn capture(
        &self,
        memory: Memory,
        thread: u64,
        memo: &mut Memo,
        out: &mut [u8; LARGEST_STACK],
    ) -> Option<usize> {
        let (layout, out) = (&self.layout, Writer::new(out));
        let codes = Codes::new(layout, memory, &mut memo.code_type);
        let mut walk = Walk { layout, memory, piece: Piece::EMPTY, codes, out, is_cut: false };
        self.visit_thread(memory, thread, &mut memo.state, |link| {
            let before = walk.out.length();
            walk.follow(link).map(|()| walk.out.length() > before || walk.is_cut)
        })?;
        Some(walk.out.finish(walk.is_cut))
    }

    /// A hash of the frames and instructions of a thread's `state`, which is far quicker to get than
    /// its stack. The thread must be in a call from its innermost frame, so that `word` cannot fail.
    pub fn position(&self, state: u64, word: impl Fn(u64) -> u64) -> u64 {
        let (layout, field) = (&self.layout, |start: u64, offset| word(start.wrapping_add(offset)));
        let link = field(state, layout.frame);
        let mut frame = match layout.minor {
            11 => field(link, ENTRY_FRAME),
            12 => field(link, 0),
            _ => link,
        };
        let mut hash = 0u64;
        for _ in 0..MOST_FRAMES {
            if frame == 0 {
                break;
            }
            let owner = || field(frame, layout.owner & !7).to_ne_bytes()[layout.owner as usize % 8];
            if layout.minor < 12 || owner() < OWNED_BY_C {
                // Up to 3.10 the instruction has 32 bits, and from then on it tells its code too.
                let instruction = field(frame, layout.instruction);
                let place = match layout.minor {
                    ..=10 => field(frame, layout.code) ^ instruction << 48,
                    _ => instruction,
                };
                hash = (hash.rotate_left(23) ^ place).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            }
            frame = field(frame, layout.caller);
        }
        hash
    }
}

impl Walk<'_> {
    fn follow(&mut self, link: u64) -> Option<()> {
        let (layout, memory, mut entry) = (self.layout, self.memory, link);
        let mut frame = match layout.minor {
            11 => word(memory, link.wrapping_add(ENTRY_FRAME))?,
            12 => word(memory, link)?,
            _ => link,
        };
        let size = 8 + layout.instruction.max(layout.owner).max(layout.caller).max(layout.copy);
        let mut has_calls = false;
        for _ in 0..MOST_FRAMES {
            if frame == 0 || self.is_cut {
                return Some(());
            }
            self.piece.read_downward(memory, frame, size);
            let field = |offset| self.piece.word(frame, offset);
            let [owner] = self.piece.at(frame, layout.owner)?;
            let has_copies = layout.is_free_threaded && layout.copies != 0;
            let copy = if has_copies { field(layout.copy)? as u32 } else { 0 };
            // The low bits say how it is counted.
            let at = Position {
                code: field(layout.code)? & !3,
                instruction: field(layout.instruction)?,
                copy,
            };
            let caller = field(layout.caller)?;
            if layout.minor >= 12 && owner >= OWNED_BY_C {
                if core::mem::take(&mut has_calls) {
                    self.out.entry(frame);
                }
            } else {
                self.codes.write(at, &mut self.out)?;
                has_calls = true;
            }
            if layout.minor <= 10 {
                self.out.entry(0);
            } else if layout.minor == 11 && owner != 0 {
                self.out.entry(entry);
                entry = word(memory, entry.wrapping_add(ENTRY_BEFORE))?;
                // The structure is linked a moment before it is filled in.
                word(memory, entry.wrapping_add(ENTRY_FRAME)).filter(|frame| *frame == caller)?;
            }
            (frame, self.is_cut) = (caller, self.out.is_full());
        }
        self.is_cut |= frame != 0;
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Memo;
    use crate::layout::COOKIE;
    use crate::{Interpreter, LARGEST_STACK, Stack, Symbols};

    const WORDS: u64 = 160;

    proptest! {
        /// Nearly every word is a pointer to another, so walks get far, and into circles.
        #[test]
        fn no_memory_makes_it_panic_or_run_for_ever(
            minor in 9..=15u64,
            words in prop::collection::vec(prop_oneof![
                12 => (4..24u64).prop_map(|word| 8 * word),
                2 => 0..3u64,
                2 => Just(u64::from_ne_bytes(*b"code\0\0\0\0")),
                1 => Just(u64::MAX),
                1 => any::<u64>(),
            ], WORDS as usize),
        ) {
            let head = [0, COOKIE, 0x0300_00f0 | minor << 16];
            let bytes: Vec<u8> = head.into_iter().chain(words).flat_map(u64::to_ne_bytes).collect();
            let memory = |address: u64, out: &mut [u8]| {
                let rest = bytes.get(address as usize..).filter(|_| address > 0).unwrap_or_default();
                out.iter_mut().zip(rest).map(|(place, byte)| *place = *byte).count()
            };
            let interpreter = Interpreter::find(Symbols([8, 16, 0, 0]), &memory).unwrap();
            let mut out = [0; LARGEST_STACK];
            if let Some(length) = interpreter.capture(&memory, 200, &mut Memo { state: 40, code_type: 0 }, &mut out) {
                prop_assert!(Stack(&out[..length]).items().count() <= length / 16);
            }
            interpreter.gil_holder(&memory, 900);
        }
    }
}
