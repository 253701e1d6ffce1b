use std::ffi::OsString;
use std::fmt::Write;
use std::time::Duration;

use perfrig_counters::results::{Cell, Column};
use perfrig_counters::tables::{self, RULE, Section, number};
use perfrig_host::counting::{Plan, Processor, count};
use perfrig_host::{Plugins, Warnings};
use perfrig_machine::cpus;
use perfrig_machine::topology::position;
use serde::Serialize;
use serde_json::json;

use super::counters::explain;
use super::run::failure;
use crate::access_flags::AccessFlags;
use crate::output::{self, Failure, Format};
use crate::placement::{self, parse_time, usage};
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

#[derive(Serialize)]
struct Domain {
    socket: usize,
    cpu: u32,
    name: String,
    joules: f64,
    watts: f64,
}

pub fn run(mut args: Args, plugins: &Plugins, warnings: &Warnings) -> Result<u8, Failure> {
    let flags = args.access.apply(&mut args.setup);
    let (settings, without) = args.setup.resolve(flags, plugins, warnings)?;
    let sysroot = settings.sysroot.as_path();
    let (topology, usable) = (placement::topology(sysroot)?, placement::usable(sysroot)?);
    let first_cpu = |socket: u32| {
        topology.sockets.get(socket as usize)?.iter().copied().find(|cpu| usable.contains(cpu))
    };
    let own = (0..topology.sockets.len() as u32).filter(|it| first_cpu(*it).is_some()).collect();
    let sockets = args.sockets.as_ref().map_or(Some(Clone::clone(&own)), |list| cpus::parse(list));
    let sockets = sockets.filter(|it| !it.is_empty() && it.is_subset(&own));
    let sockets =
        sockets.ok_or_else(|| usage(format!("-c: choose among sockets {}", cpus::format(&own))))?;

    let mut processor = Processor::open(plugins, &settings, &without, None)?;
    let no_energy = || format!("perfrig knows no energy counter of a {}", processor.hardware.kind);
    let no_energy = no_energy() + "; 'perfrig run' also reads hwmon and Cray sensors";
    let mut group = processor.resolve("ENERGY").map_err(|_| placement::failed(no_energy))?;
    // A core's energy would pass for its socket's.
    group.events.retain(|event| event.unit == "J" && event.pmu != "power_core");
    group.metrics.clear();
    let has_program = !args.command.is_empty();
    let plan = Plan {
        command: args.command.into_iter().map(Into::into).collect(),
        cpus: sockets.into_iter().filter_map(first_cpu).collect(),
        duration: (!has_program).then_some(args.duration),
        turn: args.duration,
        ..Plan::default()
    };
    if !has_program
        && let Some(why) =
            group.events.iter().map(|it| it.absent.as_ref()).min_by_key(Option::is_some).flatten()
    {
        let message = format!("cannot measure energy: {why}; 'perfrig doctor' gives remedies");
        return Err(Failure { message, status: 1 });
    }
    let groups = [group];
    let counted = count(Some((&processor, &groups)), &plan, &mut |_, _, _| {}).map_err(failure)?;
    let (tally, seconds) = (&counted.tallies[0], counted.tallies[0].seconds);
    // Where each die has a counter, one CPU of the socket sees a part only.
    let is_partial = groups[0].events.iter().any(|event| event.perf.len() > topology.sockets.len());
    let column = |&cpu: &u32| Column::of_cpu(cpu, seconds, &tally.counts);
    let section =
        Section::new(1, &groups[0], None, &plan.cpus.iter().map(column).collect::<Vec<_>>());

    let mut text =
        format!("{}Runtime: {} s\n", tables::header(&processor.hardware), number(seconds));
    let mut domains = Vec::new();
    for (at, &cpu) in plan.cpus.iter().enumerate() {
        let socket = position(&topology.sockets, cpu).unwrap_or(0);
        let _ = writeln!(text, "Measure for socket {socket} on CPU {cpu}");
        for row in &section.events {
            let Cell::Measured { value: joules, .. } = row.cells[at] else { continue };
            let name = row.name.split('_').nth(1).unwrap_or(&row.name).to_owned();
            let [energy, power] = [joules, joules / seconds].map(number);
            let _ = write!(
                text,
                "Domain {name}:\nEnergy consumed: {energy} Joules\nPower consumed: {power} Watt\n"
            );
            domains.push(Domain { socket, cpu, name, joules, watts: joules / seconds });
        }
        text += RULE;
    }
    let mut notes = explain(&[section]);
    notes.extend(tally.failure.iter().chain(&counted.remarks.notes).cloned());
    notes.extend(
        is_partial.then(|| {
            "each figure is that of one die; 'perfrig counters -g ENERGY' shows all".into()
        }),
    );
    let json = json!({ "format": 1, "seconds": seconds, "domains": domains, "notes": notes });
    let printed = output::result(args.format, &json, &text).err().map(|failure| failure.message);
    if printed.is_some() {
        output::to_stderr(&text);
    }
    notes.iter().chain(&printed).for_each(|note| output::error(note));
    let status = counted.status.max((!has_program && domains.is_empty()).into());
    Ok(placement::final_status(status, printed.is_some()))
}
