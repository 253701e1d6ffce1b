//! Finds plugins, carries out passes and keeps experiments. It names no plugin.

mod assist;
mod config;
pub mod counting;
mod error;
mod launch;
mod measure;
mod pass;
mod plugins;
mod process;
mod record;
mod scorep;
mod store;
mod subject;
mod warnings;

pub use assist::assist;
pub use config::{Assignment, Defaults, parse_interval, resolve_options, user_directory};
pub use error::Error;
pub use launch::{end_as, run_unmeasured};
pub use measure::{
    Measured, Part, Places, PlannedPass, Reproduce, Request, default_output, dry_run, first_answer,
    measure,
};
pub use plugins::{Installed, Plugins, check_library};
pub use process::{economise, end_with, shell_notice};
pub use store::{Peer, check_output, has_journals, open, overview};
pub use subject::Subject;
pub use warnings::Warnings;
