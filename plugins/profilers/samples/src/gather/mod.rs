//! Adds stacks up as they come, so that memory does not grow with the length of the run.

pub mod generated;
mod living;
mod memory;
mod modules;
mod pythons;
mod seen;
mod space;
mod stacks;
mod times;
mod walk;

pub use self::living::mpi_rank;
pub use self::memory::Memory;
pub use self::modules::Module;
pub use self::seen::Seen;
pub use self::stacks::{Node, Stacks};
pub use self::times::{Object, Process, Slot, Thread, Wait};
pub use self::walk::Frame;
