//! perfrig for programs: run a measurement, and read an experiment.
//!
//! `docs/library.md` has an example. A plugin that the program links is built in, as perfrig's own are.
#![warn(missing_docs)]

mod builtins;
mod commands;
mod dispatch;
mod library;
mod likwid;
mod manuals;
mod output;
mod plugin_flags;
mod scorep;
mod series_output;
mod setup;

#[doc(hidden)]
pub use dispatch::command_line;
pub use library::{Error, Experiment, Perfrig, enter};
pub use perfrig_sdk as sdk;
