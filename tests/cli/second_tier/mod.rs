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

use crate::support::*;

/// The directory that holds `debug/`. Building there again reuses HDF5.
fn target_directory() -> PathBuf {
    std::path::Path::new(PERFRIG).ancestors().nth(2).unwrap().into()
}

/// Without the variables that cargo sets for a test, which would have build scripts run again.
fn without_test_variables(mut command: Command) -> Command {
    let names = std::env::vars().map(|(name, _)| name);
    for name in
        names.filter(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        command.env_remove(name);
    }
    command.current_dir(checkout());
    command
}

fn rig(name: &str) -> Command {
    without_test_variables(Command::new(checkout().join("tests/rigs").join(name)))
}

/// Builds perfrig for ARM or POWER, as `guest/perfrig`. Gives cargo's messages, in JSON.
fn cross_build(sandbox: &Sandbox, target: &str) -> Option<String> {
    if !have(&format!("{target}-linux-gnu-gcc")) {
        return None;
    }
    let flags = [target, "--message-format=json-render-diagnostics"];
    let messages = rig("cross-build").args(flags).expect(0).stdout;
    let binary = target_directory().join(format!("cross/{target}-unknown-linux-gnu/debug/perfrig"));
    let strip = format!(r#"mkdir -p guest; {target}-linux-gnu-strip -o guest/perfrig "$0""#);
    sandbox.shell(&strip).arg(binary).expect(0);
    Some(messages)
}

/// Runs `script` in a guest, which has the sandbox's `guest` at `/mnt`.
fn boot(sandbox: &Sandbox, flags: &str, script: &str) -> Ran {
    sandbox.put("guest/script", script);
    let mut boot = rig("guest-run");
    boot.args(flags.split(' ')).args(["--timeout", "900"]).arg(sandbox.path("guest"));
    boot.args(["--", "sh", "script"]).expect(0)
}

fn cargo(words: &str) -> Command {
    let mut command = without_test_variables(Command::new(env!("CARGO")));
    command.args(words.split(' ')).env("CARGO_TARGET_DIR", target_directory());
    command
}
