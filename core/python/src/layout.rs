//! Where each version of CPython keeps what is needed, on 64-bit machines.
//!
//! From 3.13 on the interpreter publishes its offsets, and only their places in that list are here.
//! The older versions no longer change. A test compares all numbers with each version's headers.

use core::ops::RangeInclusive;

use crate::memory::Memory;

/// The minor versions of Python 3.
pub const KNOWN_VERSIONS: RangeInclusive<u8> = 9..=15;
pub const FIRST_TO_PUBLISH: u8 = 13;
pub const COOKIE: u64 = u64::from_ne_bytes(*b"xdebugpy");
const PUBLISHED_WORDS: usize = 96;
const IS_FREE_THREADED: usize = 2;
/// Stands for a field that a version lacks.
const NONE: u16 = u16::MAX;

macro_rules! layout {
    ($($(#[$doc:meta])* $field:ident: $numbers:expr,)*) => {
        /// In bytes. A field that the version lacks is at 0.
        #[derive(Clone, Copy, Debug)]
        pub struct Layout {
            pub minor: u8,
            pub is_free_threaded: bool,
            $($(#[$doc])* pub $field: u64,)*
        }

        /// The numbers for one version, by name.
        pub fn offsets_of(minor: u8) -> impl Iterator<Item = (&'static str, u16)> {
            let all = [$((stringify!($field), column(minor, $numbers)),)*];
            all.into_iter().filter_map(|(name, number)| Some((name, number?)))
        }

        fn fill(minor: u8, is_free_threaded: bool, offset: impl Fn(u16) -> u64) -> Layout {
            let offset = |numbers| column(minor, numbers).map_or(0, &offset);
            Layout { minor, is_free_threaded, $($field: offset($numbers),)* }
        }
    };
}

// The columns are 3.9 to 3.12 in bytes, then 3.13 to 3.15 in words of the published list.
layout! {
    /// In the runtime.
    interpreters: [32, 32, 40, 40, 5, 5, 5],
    /// In an interpreter.
    next_interpreter: [0, 0, 0, 0, 8, 8, 8],
    threads: [8, 8, 16, 72, 9, 9, 9],
    /// In a thread's state.
    next_thread: [8, 8, 8, 8, 21, 24, 24],
    interpreter: [16, 16, 16, 16, 22, 25, 25],
    pthread: [176, 176, 152, 136, 24, 27, 30],
    /// In 3.11 and 3.12, this leads to a structure on the C stack that has the frame.
    frame: [24, 24, 56, 56, 23, 26, 26],
    /// In a frame.
    caller: [24, 24, 48, 8, 29, 32, 40],
    code: [32, 32, 32, 0, 30, 33, 41],
    instruction: [104, 96, 56, 56, 31, 34, 42],
    /// In 3.11, whether C has called it.
    owner: [NONE, NONE, 68, 70, 33, 36, 44],
    /// Which of the code's `copies` a thread without the GIL runs.
    copy: [NONE, NONE, NONE, NONE, NONE, 38, 46],
    /// In a code object.
    file: [104, 104, 112, 112, 35, 40, 48],
    name: [112, 112, 128, 128, 37, 42, 50],
    lines: [120, 120, 136, 136, 38, 43, 51],
    first_line: [40, 40, 72, 68, 39, 44, 52],
    bytecode: [NONE, NONE, 184, 192, 43, 48, 56],
    copies: [NONE, NONE, NONE, NONE, NONE, 49, 57],
    /// Any object's type. Its length, if it has one, is the next word.
    kind: [8, 8, 8, 8, 45, 51, 59],
    /// The contents of `bytes`.
    bytes: [32, 32, 32, 32, 66, 76, 88],
    /// In `str`: its flags, and its characters if they are ASCII.
    text_state: [32, 32, 32, 32, 68, 78, 90],
    text: [48, 48, 48, 40, 70, 80, 92],
}

fn column(minor: u8, numbers: [u16; 7]) -> Option<u16> {
    let place = minor.checked_sub(*KNOWN_VERSIONS.start())?;
    numbers.get(usize::from(place)).copied().filter(|number| *number != NONE)
}

impl Layout {
    /// For a known version, whose `_PyRuntime` is at `runtime`.
    pub fn read(minor: u8, runtime: u64, memory: Memory) -> Option<Self> {
        if minor < FIRST_TO_PUBLISH {
            return Some(fill(minor, false, u64::from));
        }
        let mut list = [[0; 8]; PUBLISHED_WORDS];
        let is_whole = memory(runtime, list.as_flattened_mut()) == 8 * PUBLISHED_WORDS;
        let word = |place: usize| list.get(place).copied().map_or(0, u64::from_ne_bytes);
        // No offset is large, so sums of them do not overflow.
        let offset = |place: u16| word(place.into()) & u64::from(u32::MAX);
        (is_whole && word(0) == COOKIE).then(|| fill(minor, word(IS_FREE_THREADED) != 0, offset))
    }
}
