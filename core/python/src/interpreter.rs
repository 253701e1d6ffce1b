//! One process's CPython, and its threads.

use crate::layout::{COOKIE, KNOWN_VERSIONS, Layout};
use crate::memory::{Memory, Piece, word};

/// Lists may be circles while they change.
const MOST_STATES: usize = 4096;
/// glibc's record of a thread begins at its `pthread_t`, and is no larger.
const THREAD_RECORD: u64 = 2048;
/// How far before its conditions and mutexes the GIL has its holder, in words.
const GIL_WORDS: usize = 32;

/// The addresses of [`Symbols::NAMES`] in the process. One that is not there is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct Symbols(pub [u64; 4]);

impl Symbols {
    /// The last three came with 3.11, 3.10 and 3.9.
    pub const NAMES: [&str; 4] = ["_PyRuntime", "Py_Version", "Py_NewRef", "PyFrame_GetCode"];
}

/// As in `sys.hexversion`. Before 3.11 it has no patch level, and before 3.9 it is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u32);

impl Version {
    /// `None` if the memory cannot be read.
    pub fn read(
        Symbols([runtime, version, new_in_10, new_in_9]): Symbols,
        memory: Memory,
    ) -> Option<Self> {
        Some(Self(match () {
            _ if version != 0 => word(memory, version)? as u32,
            _ if new_in_10 != 0 => 0x030a_00f0,
            _ if new_in_9 != 0 => 0x0309_00f0,
            // A static program that is stripped has only the runtime's section.
            _ if runtime != 0 && word(memory, runtime) == Some(COOKIE) => {
                word(memory, runtime.wrapping_add(8))? as u32
            }
            _ => 0,
        }))
    }

    /// The major and the minor version, if the program tells them.
    pub fn numbers(self) -> Option<[u8; 2]> {
        let [major, minor, ..] = self.0.to_be_bytes();
        (major > 0).then_some([major, minor])
    }

    /// The structures still change up to the first release candidate.
    pub fn is_preview(self) -> bool {
        self.0 != 0 && self.0 & 0xf0 < 0xc0
    }

    /// Whether its stacks say where on the C stack each call from C has begun.
    pub fn tells_entries(self) -> bool {
        self.numbers() >= Some([3, 11])
    }

    pub fn is_known(self) -> bool {
        matches!(self.numbers(), Some([3, minor]) if KNOWN_VERSIONS.contains(&minor))
            && !self.is_preview()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Interpreter {
    runtime: u64,
    pub(crate) layout: Layout,
}

impl Interpreter {
    /// `None` for a version that is not known.
    pub fn find(symbols: Symbols, memory: Memory) -> Option<Self> {
        let Symbols([runtime, ..]) = symbols;
        let [_, minor] = Version::read(symbols, memory).filter(|it| it.is_known())?.numbers()?;
        Some(Self { runtime, layout: Layout::read(minor, runtime, memory)? })
    }

    /// Whether `inside` is an address in the C library's record of the thread `pthread`.
    pub fn is_same_thread(pthread: u64, inside: u64) -> bool {
        pthread != 0 && inside.wrapping_sub(pthread) < THREAD_RECORD
    }

    fn newest_interpreter(&self, memory: Memory) -> Option<u64> {
        word(memory, self.runtime.wrapping_add(self.layout.interpreters))
    }

    /// Gives `visit` the thread's link to its frames in each interpreter, the newest first.
    /// `last` is the thread's state as it was last found, which saves a search.
    pub(crate) fn visit_thread(
        &self,
        memory: Memory,
        thread: u64,
        last: &mut u64,
        mut visit: impl FnMut(u64) -> Option<bool>,
    ) -> Option<()> {
        let (layout, mut piece) = (&self.layout, Piece::EMPTY);
        let (mut interpreter, mut budget) = (self.newest_interpreter(memory)?, MOST_STATES);
        let (mut is_newest, known) = (true, core::mem::take(last));
        while interpreter != 0 {
            let next = word(memory, interpreter.wrapping_add(layout.next_interpreter))?;
            let mut frames_of = |state: u64| {
                piece.read(memory, state);
                let is_it = piece.word(state, layout.interpreter)? == interpreter
                    && Self::is_same_thread(piece.word(state, layout.pthread)?, thread);
                let link = piece.word(state, layout.frame).filter(|_| is_it);
                Some((link, piece.word(state, layout.next_thread)?))
            };
            // A state that has been freed has no frames.
            if is_newest
                && next == 0
                && known != 0
                && let Some((Some(link), _)) = frames_of(known)
                && visit(link)?
            {
                *last = known;
                return Some(());
            }
            let mut state = word(memory, interpreter.wrapping_add(layout.threads))?;
            while state != 0 {
                budget = budget.checked_sub(1)?;
                let (link, following) = frames_of(state)?;
                // Before 3.12, a thread that has not begun yet has its starter's id.
                if link.map_or(Some(false), &mut visit)? {
                    *last = state;
                    break;
                }
                state = following;
            }
            (interpreter, is_newest, budget) = (next, false, budget.checked_sub(1)?);
        }
        Some(())
    }

    /// The `pthread_t` that has last taken the GIL. `futex` is the address in the GIL at which another
    /// thread waits. The holder lies a little before that, at a distance that the C library decides.
    pub fn gil_holder(&self, memory: Memory, futex: u64) -> Option<u64> {
        let mut words = [[0; 8]; GIL_WORDS];
        memory((futex & !7).checked_sub(8 * GIL_WORDS as u64)?, words.as_flattened_mut());
        let is_state = |state: &u64| {
            let interpreter = word(memory, state.wrapping_add(self.layout.interpreter));
            // The main interpreter is the last of the list.
            let next = |it: u64| word(memory, it.wrapping_add(self.layout.next_interpreter));
            let all = core::iter::successors(self.newest_interpreter(memory), |it| next(*it));
            all.take(MOST_STATES)
                .take_while(|it| *it != 0)
                .last()
                .is_some_and(|main| Some(main) == interpreter)
        };
        let pointers = words.into_iter().rev().map(u64::from_ne_bytes);
        let state = pointers.filter(|word| *word > 0xffff && word % 8 == 0).find(is_state)?;
        word(memory, state.wrapping_add(self.layout.pthread))
    }
}
