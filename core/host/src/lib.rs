//! Finds plugins and carries out passes. It names no plugin.

mod assist;
mod error;
mod launch;
mod measure;
mod pass;
mod plugins;
mod roles;

pub use assist::assist;
pub use error::Error;
pub use launch::run_unmeasured;
pub use measure::{
    Measured, OutputNames, PlannedPass, RankResult, Request, dry_run, measure, measure_as_peer,
    plan_job,
};
pub use perfrig_journal::Warnings;
pub use plugins::{Given, Installed, Plugins, Processor, check_library};
