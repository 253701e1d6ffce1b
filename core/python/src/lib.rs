//! Reads the Python frames of one thread of CPython, without calling the interpreter.
//!
//! The same code runs in perfrig and in a signal handler inside the program. So it has no standard
//! library, cannot panic, and sees memory only through a function that is allowed to fail.
#![cfg_attr(not(test), no_std)]

mod code;
mod frames;
mod interpreter;
mod layout;
mod lines;
mod memory;
mod stack;

pub use self::frames::Memo;
pub use self::interpreter::{Interpreter, Symbols, Version};
pub use self::layout::{KNOWN_VERSIONS, offsets_of};
pub use self::lines::line_at;
pub use self::memory::Memory;
pub use self::stack::{Call, Item, LARGEST_STACK, Stack};
