//! Adds samples up as they come, so that memory does not grow with the length of the run.

mod living;
mod modules;
mod space;
mod stacks;
mod stubs;
mod times;

pub use self::modules::Module;
pub use self::stacks::{Frame, Stacks};
pub use self::times::{Process, Thread};
