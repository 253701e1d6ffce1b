use std::ffi::OsString;
use std::time::Duration;

use perfrig_counters::counting::{Plan, count};
use perfrig_counters::views::power;
use perfrig_host::{Plugins, Processor, Warnings};
use perfrig_machine::OwnCpus;

use crate::likwid::{AccessFlags, conclude, failed, parse_time, sink};
use crate::output::{Failure, Format, failure, usage};
use crate::setup::Setup;

/// Measure each socket's energy, while a program runs or for a fixed time
#[derive(clap::Parser)]
pub struct Args {
    /// The sockets, as in 0,1 [default: all of which you have a CPU]
    #[arg(short = 'c', value_name = "LIST")]
    sockets: Option<String>,

    /// How long to measure without a program
    #[arg(short = 's', value_name = "TIME", value_parser = parse_time, default_value = "2s", conflicts_with = "command")]
    duration: Duration,

    /// The form of the output
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Format,

    #[command(flatten)]
    access: AccessFlags,

    #[command(flatten)]
    setup: Setup,

    /// The program and its arguments
    #[arg(value_name = "PROGRAM", trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(mut args: Args, plugins: &Plugins, warnings: &Warnings) -> Result<u8, Failure> {
    let flags = args.access.apply(&mut args.setup);
    let settings = args.setup.resolve(&flags, plugins, warnings)?;
    let own = OwnCpus::read(settings.sysroot.as_path()).map_err(failed)?;
    let cpus = own.one_of_each_socket(args.sockets.as_deref());
    let plan = Plan {
        cpus: cpus.map_err(|why| usage(format!("-c: {why}")))?,
        duration: args.command.is_empty().then_some(args.duration),
        command: args.command.into_iter().map(Into::into).collect(),
        turn: args.duration,
        ..Plan::default()
    };
    let mut processor = Processor::open(plugins, &settings, &settings.chosen.without, None)?;
    let Ok(mut group) = processor.resolve("ENERGY") else {
        let (kind, remedy) =
            (&processor.hardware.kind, "'perfrig run' also reads hwmon and Cray sensors");
        return Err(failed(format!("perfrig knows no energy counter of a {kind}; {remedy}")));
    };
    if let Some(why) = power::keep_energy(&mut group).filter(|_| plan.command.is_empty()) {
        let message = format!("cannot measure energy: {why}; 'perfrig doctor' gives remedies");
        return Err(Failure::new(1, message));
    }
    let (groups, hardware) = ([group], &processor.hardware);
    let counted =
        count(Some((&processor.opener, &groups)), &plan, &mut |_, _, _| {}).map_err(failure)?;
    let (status, sink) = (counted.status, sink(args.format));
    let (written, has_figures) =
        power::write(hardware, &own.topology, &plan.cpus, &groups[0], counted, sink);
    Ok(conclude(written, status.max((plan.command.is_empty() && !has_figures).into())))
}
