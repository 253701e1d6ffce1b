//! `perfrig-accessd`. It reads no settings file and loads no plugin; `perfrig_access` does the work.

mod socket;
mod system;

use std::io::Write;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, value_parser};
use perfrig_access::{Admission, Devices, Model, Policy, SOCKET, Server, SharedAccess, obstacle};

/// Give the members of a group the performance counters of their own CPUs
#[derive(Parser)]
#[command(name = "perfrig-accessd", version, args_override_self = true)]
struct Args {
    /// Serve root and the members of this group, given by name or number
    #[arg(long, default_value = "likwid")]
    group: String,

    /// Listen here, unless systemd passes a socket
    #[arg(long, value_name = "PATH", default_value = SOCKET)]
    socket: PathBuf,

    /// Who gets energy and the uncore clock
    #[arg(long, value_enum, value_name = "WHO", default_value = "whole")]
    shared: SharedAccess,

    /// Read an energy register at most once in this many milliseconds
    #[arg(long, value_name = "MS", default_value_t = 50, value_parser = value_parser!(u64).range(1..=10_000))]
    energy_interval: u64,

    /// Never take a counter that the kernel or another tool uses, even for -f
    #[arg(long)]
    no_force: bool,

    /// Serve this many clients at once, and a quarter of them for one user
    #[arg(long, value_name = "COUNT", default_value_t = 2048, value_parser = value_parser!(u16).range(1..=16_384))]
    clients: u16,
}

/// A closed log is no reason to stop with counters taken.
fn log(line: &str) {
    let _ = std::io::stderr().write_all(format!("perfrig-accessd: {line}\n").as_bytes());
}

fn admission(args: &Args) -> Result<Admission, String> {
    let named = uzers::get_group_by_name(&args.group).map(|group| group.gid());
    let group = named.or(args.group.parse().ok()).ok_or_else(|| {
        format!("there is no group '{}'; create it, or name another with --group", args.group)
    })?;
    let most_clients = usize::from(args.clients);
    let most_for_one_user = most_clients.div_ceil(4);
    Ok(Admission { group, group_name: args.group.clone(), most_clients, most_for_one_user })
}

fn run(args: &Args) -> Result<(), String> {
    system::refuse_setuid()?;
    let admission = admission(args)?;
    let stop = system::stop_signals().map_err(|error| format!("cannot catch signals: {error}"))?;
    system::allow_descriptors(admission.most_clients)?;
    let listener = socket::Listener::open(&args.socket)?;
    system::drop_privileges().map_err(|error| format!("cannot drop privileges: {error}"))?;

    let (root, model) = (Path::new("/"), Model::here());
    let name =
        model.known.map_or("an unknown processor, for which all is refused", |(name, _)| name);
    log(&format!("serving group {} on {name}", args.group));
    obstacle(root).inspect(|fault| log(&format!("warning: {fault}")));
    let policy = Policy {
        shared: args.shared,
        energy_interval: Duration::from_millis(args.energy_interval),
        allows_force: !args.no_force,
    };
    let server = Server::new(model, Devices::new(root), root, policy, log);
    let served = server.serve(listener.socket.as_fd(), &admission, stop.as_fd());
    served.map_err(|error| format!("cannot wait for clients: {error}"))?;
    log("stopped");
    Ok(())
}

fn main() -> ExitCode {
    match run(&Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            log(&message);
            ExitCode::FAILURE
        }
    }
}
