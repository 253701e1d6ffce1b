//! Tests that build perfrig again, or boot a kernel. `tests/run --full` runs them.

mod browser;
mod cluster;
mod guest_calls;
mod guest_counters;
mod guest_registers;
mod guests;
mod install;
mod jobs;
mod loadable;
mod nodes;
mod old_system;
mod real_likwid;
mod scaffold;
mod slurm;

use std::path::PathBuf;
use std::process::Command;

use crate::support::{PERFRIG, checkout};

/// The directory that holds `debug/`. Building there again reuses HDF5.
fn target_directory() -> PathBuf {
    std::path::Path::new(PERFRIG).ancestors().nth(2).unwrap().into()
}

/// Without the variables that cargo sets for a test, which would have build scripts run again.
fn without_test_variables(mut command: Command) -> Command {
    let names = std::env::vars().map(|(name, _)| name);
    for name in names.filter(|it| it.starts_with("CARGO_PKG_") || it.starts_with("CARGO_MANIFEST_"))
    {
        command.env_remove(name);
    }
    command.current_dir(checkout());
    command
}

fn cargo(words: &str) -> Command {
    let mut command = without_test_variables(Command::new(env!("CARGO")));
    command.args(words.split(' ')).env("CARGO_TARGET_DIR", target_directory());
    command
}
