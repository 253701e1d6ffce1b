//! NVIDIA's profiling library: what it knows of chips, and what it reports from inside a program.

mod catalog;
mod injection;
mod kernels;
mod launches;
mod log;
mod search;
mod trouble;

pub use catalog::Cupti;
pub use injection::Injection;
pub use kernels::Kernels;
pub use launches::Launches;
pub use trouble::no_rights;
