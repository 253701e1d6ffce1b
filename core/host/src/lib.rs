//! Finds plugins and carries out passes. It names no plugin.

mod assist;
mod config;
pub mod counting;
mod error;
mod launch;
mod measure;
mod pass;
mod plugins;
mod roles;
mod subject;

pub use assist::assist;
pub use config::{Assignment, Defaults, parse_interval};
pub use error::Error;
pub use launch::run_unmeasured;
pub use measure::{
    Measured, OutputNames, PlannedPass, RankResult, Request, default_output, dry_run, first_answer,
    measure, measure_as_peer,
};
pub use perfrig_journal::Warnings;
pub use plugins::{Given, Installed, Plugins, check_library, resolve_options};
pub use subject::Subject;
