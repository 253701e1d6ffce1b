//! NVIDIA's profiling library: what it knows of chips, and what it reports from inside a program.

mod busy;
mod catalog;
mod failure;
mod injection;
mod kernels;
mod launches;
mod log;
mod nvtx;
mod search;

pub use catalog::Cupti;
pub use failure::no_rights;
pub use injection::Injection;
pub use kernels::Kernels;
pub use launches::Launches;
