//! From an address in a program's file to its function, its source line and its caller.

mod binary;
mod function;
pub mod generated;
pub mod instructions;
pub mod loops;
mod names;
mod separate;
mod sources;
mod unnamed;
pub mod unwind;

pub use binary::{Binary, Lookup, Stamp, instrumentation};
pub use function::{Function, Lines, Outlined, Selection};
pub use names::{kernel_name, outlined_from};
