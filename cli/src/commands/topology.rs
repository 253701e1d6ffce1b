use perfrig_counters::views::topology::{Options, text};
use perfrig_experiment::Settings;
use perfrig_host::{Plugins, Processor};
use perfrig_machine::OwnCpus;
use serde_json::json;

use crate::likwid::Machine;
use crate::output::{self, Failure, Format};

/// Show the sockets, dies, cores, caches and NUMA nodes of this machine
#[derive(clap::Parser)]
pub struct Args {
    /// Show the caches in detail
    #[arg(short, long)]
    caches: bool,

    /// Show the nominal clock
    #[arg(short = 'C', long)]
    clock: bool,

    /// Print CSV
    #[arg(short = 'O', conflicts_with = "format")]
    csv: bool,

    /// The form of the output
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Format,

    #[command(flatten)]
    machine: Machine,
}

pub fn run(args: &Args, plugins: &Plugins) -> Result<(), Failure> {
    let sysroot = &args.machine.sysroot;
    let cpus = OwnCpus::read(sysroot).map_err(|why| Failure::new(1, why))?;
    let settings = Settings { sysroot: sysroot.into(), ..Settings::default() };
    let hardware = Processor::open(plugins, &settings, &[], None)?.hardware;
    let json = json!({ "format": 1, "cpu": hardware, "available": cpus.usable, "topology": cpus.topology });
    let options = Options { csv: args.csv, cache_details: args.caches, clock: args.clock };
    output::result(args.format, &json, &text(&hardware, &cpus, &options))
}
