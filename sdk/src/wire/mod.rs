//! How the host and a plugin talk. This is for the host; plugin authors need none of it.
//!
//! The binary interface in [`abi`] never changes. The JSON messages may grow under three
//! rules: a new field has a default, a new request is one that the host can do without, and
//! nothing is renamed or removed.
//!
//! Most samples need no JSON, which would be a quarter of their cost. An empty request with one
//! word repeats the previous sample's tick with that word as its seconds, and an empty reply is
//! the default one.

pub mod abi;
mod client;
mod counting;
mod guard;
pub mod judging;
mod messages;
mod profiling;
pub mod recorded;
mod server;

pub use crate::setup::{Opened, ProfilerSetup, Setup};
pub use crate::source::Tick;
pub use crate::timeline::read_spans;
pub use client::{Connection, Row};
pub use server::serve;

#[cfg(test)]
mod tests;
