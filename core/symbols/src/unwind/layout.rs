//! Frames of generated code for x86-64, which has no tables.

use super::registers::{FRAME_POINTER, Registers, STACK_POINTER};
use super::{Cursor, Memory};

/// A frame pointer that is further above the stack pointer is taken for some other value.
const LARGEST_FRAME: u64 = 1 << 20;

/// Where a frame has its return address.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    /// Above the caller's frame pointer, to which the frame pointer points.
    FramePointer,
    /// At the stack pointer.
    Bare,
    /// One word above that, which is unused.
    Padded,
    /// One word above that, which is the caller's frame pointer.
    Pushed,
    /// So many bytes above it. The caller's frame pointer may be saved in between.
    Fixed { size: u64, frame_pointer: Option<u64> },
}

/// The stubs of `python -X perf`, each instruction with the layout that holds before it.
const STUBS: [&[(&[u8], Layout)]; 2] = [
    &[
        (&[0x48, 0x83, 0xec, 0x08], Layout::Bare),
        (&[0xff, 0xd1], Layout::Padded),
        (&[0x48, 0x83, 0xc4, 0x08], Layout::Padded),
        (&[0xc3], Layout::Bare),
    ],
    &[
        (&[0x55], Layout::Bare),
        (&[0x48, 0x89, 0xe5], Layout::Pushed),
        (&[0xff, 0xd1], Layout::Pushed),
        (&[0x5d], Layout::Pushed),
        (&[0xc3], Layout::Bare),
    ],
];
const BRANCH_TARGET: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];

impl Layout {
    /// If the byte of `code` at `offset` is in one of Python's stubs.
    pub fn of_python_stub(code: &[u8], offset: usize) -> Option<Self> {
        let offset = offset + 4 * usize::from(code.get(offset..)?.starts_with(BRANCH_TARGET));
        STUBS.iter().find_map(|stub| {
            let bytes = Vec::from_iter(stub.iter().flat_map(|(bytes, _)| bytes.iter().copied()));
            let starts_at =
                |start: usize| code.get(start..).is_some_and(|it| it.starts_with(&bytes));
            let inside = (0..bytes.len().min(offset + 1)).find(|it| starts_at(offset - it))?;
            stub.iter().flat_map(|(bytes, layout)| bytes.iter().map(|_| *layout)).nth(inside)
        })
    }

    /// In a function that keeps a frame pointer, and is about to run `code`.
    pub fn before(code: &[u8]) -> Self {
        match code {
            [0x55, 0x48, 0x89, 0xe5, ..] | [0x55, 0x48, 0x8b, 0xec, ..] => Self::Bare,
            [0xc3 | 0xc2, ..] => Self::Bare,
            [0x48, 0x89, 0xe5, ..] | [0x48, 0x8b, 0xec, ..] => Self::Pushed,
            _ => Self::FramePointer,
        }
    }

    /// For a function of LLVM's that has no table, because it cannot throw. `done` is its code up to
    /// the instruction, or the first part of that, and `next` what follows the instruction.
    ///
    /// It is wrong where the function sets up its frame later, or pushes arguments.
    pub fn of_prologue(done: &[u8], next: &[u8]) -> Self {
        if let Some(layout) = Self::of_epilogue(next) {
            return layout;
        }
        let (mut code, mut size, mut pushed) =
            (done.strip_prefix(BRANCH_TARGET).unwrap_or(done), 0, None);
        loop {
            let (length, bytes) = match *code {
                [0x48, 0x89, 0xe5, ..] if pushed == Some(size) => return Self::FramePointer,
                [0x50..=0x57, ..] => (1, 8),
                [0x41, 0x50..=0x57, ..] => (2, 8),
                [0x48, 0x83, 0xec, bytes @ ..0x80, ..] => (4, bytes.into()),
                [0x48, 0x81, 0xec, a, b, c, d, ..] => (7, u32::from_le_bytes([a, b, c, d]).into()),
                _ => return Self::Fixed { size, frame_pointer: pushed.map(|depth| size - depth) },
            };
            size += bytes;
            pushed = pushed.or((code[0] == 0x55).then_some(size));
            code = &code[length..];
        }
    }

    /// If `code` only pops registers and returns.
    fn of_epilogue(mut code: &[u8]) -> Option<Self> {
        let (mut size, mut frame_pointer) = (0, None);
        loop {
            let (length, bytes) = match code {
                [0x58..=0x5f, ..] => (1, 8),
                [0x41, 0x58..=0x5f, ..] => (2, 8),
                // vzeroupper
                [0xc5, 0xf8, 0x77, ..] => (3, 0),
                [0xc3, ..] => return Some(Self::Fixed { size, frame_pointer }),
                _ => return None,
            };
            frame_pointer = frame_pointer.or((code[0] == 0x5d).then_some(size));
            (code, size) = (&code[length..], size + bytes);
        }
    }

    /// Whether a function that begins with `code` sets up a frame pointer.
    pub fn is_prologue(code: &[u8]) -> bool {
        let code = code.strip_prefix(BRANCH_TARGET).unwrap_or(code);
        code.starts_with(&[0x55]) && Self::before(code) == Self::Bare
    }
}

impl Cursor<'_> {
    /// The caller's frame. `None` on other processors, whose frames do not tell where they end.
    pub fn caller_by(&self, layout: Layout, memory: Memory) -> Option<Self> {
        let bottom = self.registers.get(STACK_POINTER).filter(|_| cfg!(target_arch = "x86_64"))?;
        let mut registers = self.registers.clone();
        let slot = match layout {
            Layout::Bare => bottom,
            Layout::Padded | Layout::Pushed => bottom.checked_add(8)?,
            Layout::Fixed { size, frame_pointer } => {
                let saved = |offset| self.word_at(bottom.checked_add(offset)?, memory);
                registers = Registers::UNKNOWN;
                registers.set(
                    FRAME_POINTER,
                    frame_pointer.map_or(self.registers.get(FRAME_POINTER), saved),
                );
                bottom.checked_add(size)?
            }
            Layout::FramePointer => {
                let is_sound =
                    |it: &u64| it.is_multiple_of(8) && it.wrapping_sub(bottom) < LARGEST_FRAME;
                // Nothing tells where it has saved the others.
                registers = Registers::UNKNOWN;
                self.registers.get(FRAME_POINTER).filter(is_sound)?.checked_add(8)?
            }
        };
        if matches!(layout, Layout::Pushed | Layout::FramePointer) {
            registers.set(FRAME_POINTER, self.word_at(slot - 8, memory));
        }
        registers.set(STACK_POINTER, slot.checked_add(8));
        let counter = self.word_at(slot, memory)?;
        Some(Self { registers, counter, was_interrupted: false, ..*self })
    }
}

#[cfg(test)]
mod tests {
    use super::Layout::*;
    use super::*;

    /// The encodings are those that GNU as gives.
    #[test]
    fn a_frame_has_the_size_of_what_has_been_pushed_and_not_popped() {
        let fixed = |size, frame_pointer| Fixed { size, frame_pointer };
        let code = b"\x55\x41\x57\x53\x48\x81\xec\xe8\x01\0\0\x90\x50";
        assert_eq!(
            [0, 1, 4, 13].map(|done| Layout::of_prologue(&code[..done], &code[done..])),
            [fixed(0, None), fixed(8, Some(0)), fixed(24, Some(16)), fixed(512, Some(504))]
        );
        assert_eq!(Layout::of_prologue(code, b"\x41\x5f\x5d\xc5\xf8\x77\xc3"), fixed(16, Some(8)));
        assert_eq!(Layout::of_prologue(b"\x53\x48\x83\xec\x30", b"\x5b\x90"), fixed(56, None));
        assert_eq!(Layout::of_prologue(b"\x55\x48\x89\xe5\x53", b""), FramePointer);
    }

    #[test]
    fn each_instruction_of_a_stub_has_its_layout() {
        let at =
            |code: &[u8], offsets: [usize; 5]| offsets.map(|it| Layout::of_python_stub(code, it));
        let old = b"\xc3\x48\x83\xec\x08\xff\xd1\x48\x83\xc4\x08\xc3\x48";
        assert_eq!(
            at(old, [0, 1, 6, 7, 11]),
            [None, Some(Bare), Some(Padded), Some(Padded), Some(Bare)]
        );
        let new = b"\xf3\x0f\x1e\xfa\x55\x48\x89\xe5\xff\xd1\x5d\xc3\0";
        assert_eq!(
            at(new, [0, 5, 9, 11, 12]),
            [Some(Bare), Some(Pushed), Some(Pushed), Some(Bare), None]
        );
    }
}
