use std::ffi::OsString;

use perfrig_counters::counting::{Plan, count};
use perfrig_machine::OwnCpus;
use perfrig_machine::cpu_list::Domains;
use perfrig_runtime::preload::Preload;

use crate::likwid::{Machine, expand, failed, parse_mask};
use crate::output::{self, Failure, Format, failure};

/// Run a program with each of its threads on a CPU of its own
#[derive(clap::Parser)]
#[command(args_override_self = true)]
pub struct Args {
    /// The CPUs, as in 0,2-3, S0:0-3, E:N:4:1:2 or S:scatter
    #[arg(short, short_alias = 'C', value_name = "LIST")]
    cpus: Option<String>,

    /// Leave out the new threads whose bits are set, counted from the lowest
    #[arg(short, long, value_name = "MASK", value_parser = parse_mask, default_value = "0")]
    skip: u64,

    /// Print the CPUs that -c means, or else all domains, and run nothing
    #[arg(short)]
    print: bool,

    /// What -p puts between CPUs
    #[arg(short, value_name = "TEXT", default_value = ",")]
    delimiter: String,

    /// Accepted for LIKWID's sake: pinning prints nothing anyway
    #[arg(short, long, hide = true)]
    quiet: bool,

    #[command(flatten)]
    machine: Machine,

    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required_unless_present = "print", trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Result<u8, Failure> {
    let sysroot = &args.machine.sysroot;
    let join = |cpus: &[u32]| Vec::from_iter(cpus.iter().map(u32::to_string)).join(&args.delimiter);
    let print = |text: String| output::result(Format::Text, &(), &text).map(|()| 0);
    if args.print && args.cpus.is_none() {
        let OwnCpus { topology, usable } = OwnCpus::read(sysroot).map_err(failed)?;
        let mut text = String::new();
        for (name, cpus) in Domains::new(&topology, &usable).all() {
            text += &format!("Domain {name}:\n\t{}\n\n", join(cpus));
        }
        return print(text);
    }
    let confine = expand(sysroot, "-c", args.cpus.as_deref().unwrap_or("N:scatter"))?;
    if args.print {
        return print(join(&confine) + "\n");
    }
    let mut preload = Preload::default();
    preload.pin(&confine, args.skip).map_err(|error| failed(format!("cannot pin: {error}")))?;
    let command = args.command.into_iter().map(Into::into).collect();
    let plan =
        Plan { command, environment: preload.environment.clone(), confine, ..Plan::default() };
    Ok(count(None, &plan, &mut |_, _, _| {}).map_err(failure)?.status)
}
