//! Hot spots of a program that is not instrumented. `docs/sampling.md` says what the numbers mean.
//!
//! - `kernel` has perf_event copy a thread's registers and the top of its stack at intervals.
//! - `unwind` finds the callers in that copy.
//! - `gather` follows processes and threads, and adds their samples to a tree of addresses.
//! - `profile` gives those names, and the shape that an instrumented program's profile has.

mod gather;
mod kernel;
mod profile;
mod sampler;
mod unwind;

pub use gather::Samples;
pub use sampler::{Apart, Checkpoint, Options, RATES, Sampler, Stopper};
