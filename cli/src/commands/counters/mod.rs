//! `perfrig counters`, with likwid-perfctr's flags.

mod gpus;
mod listings;
mod measure;
mod notes;
mod sink;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::time::Duration;

use perfrig_host::counting::Processor;
use perfrig_host::{Plugins, Warnings};

pub use self::notes::explain;
use crate::access_flags::AccessFlags;
use crate::output::{self, Failure, Format};
use crate::placement::{parse_mask, parse_time, usage};
use crate::setup::Setup;

/// Without it, libpfm4 encodes for this machine's CPU only. It is read when the library starts.
const ANY_CPU: &str = "LIBPFM_ENCODE_INACTIVE";

/// Count hardware events on each CPU, as likwid-perfctr does
#[derive(clap::Parser)]
#[command(args_override_self = true)]
#[command(group = clap::ArgGroup::new("counted").args(["groups", "gpu_groups"]).multiple(true))]
pub struct Args {
    /// What to count: a group, a group file or EVENT:COUNTER[:OPTION],...; several take turns
    #[arg(short, long = "group", value_name = "GROUP")]
    groups: Vec<String>,

    /// The CPUs to measure, as in 0,2-3, S0:0-3, E:N:4:1:2 or S:scatter [default: all of yours]
    #[arg(short = 'c', value_name = "LIST", conflicts_with = "pin")]
    cpus: Option<String>,

    /// The same, and pin each of the program's threads to one of them
    #[arg(short = 'C', value_name = "LIST")]
    pin: Option<String>,

    /// Do not pin the new threads whose bits are set, counted from the lowest
    #[arg(short, long, value_name = "MASK", value_parser = parse_mask, default_value = "0")]
    skip: u64,

    /// Count for this long, as in 2s; no program is needed
    #[arg(short = 'S', value_name = "TIME", value_parser = parse_time)]
    stethoscope: Option<Duration>,

    /// Print a line on stderr at this interval
    #[arg(short = 't', value_name = "TIME", value_parser = parse_time)]
    timeline: Option<Duration>,

    /// How long each group's turn lasts
    #[arg(short = 'T', value_name = "TIME", value_parser = parse_time, default_value = "2s")]
    turn: Duration,

    /// Count the regions that the program has marked
    #[arg(short, long, conflicts_with_all = ["stethoscope", "timeline"])]
    marker: bool,

    /// Count only the program's threads, not all that runs on the CPUs
    #[arg(long)]
    execpid: bool,

    /// Print CSV
    #[arg(short = 'O', conflicts_with = "format")]
    csv: bool,

    /// The form of the output
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Format,

    /// Write to a .txt, .csv or .json file; %h is the host, %p the pid, %j the job, %r the rank
    #[arg(short, long, value_name = "FILE")]
    output: Option<String>,

    /// Print sums and means for a single CPU too
    #[arg(long)]
    stats: bool,

    /// List the groups
    #[arg(short = 'a', group = "listing")]
    list_groups: bool,

    /// List the counters and events
    #[arg(short = 'e', group = "listing")]
    list_events: bool,

    /// List the events whose names have this text
    #[arg(short = 'E', value_name = "TEXT", group = "listing")]
    search: Option<String>,

    /// Explain the -g or -W group
    #[arg(short = 'H', group = "listing", requires = "counted")]
    explain: bool,

    /// Describe the CPU
    #[arg(short, long, group = "listing")]
    info: bool,

    /// Show how the -g or -W group would be programmed, and count nothing
    #[arg(long, group = "listing", requires = "counted")]
    dry_run: bool,

    /// For a listing or --dry-run, take this CPU model or GPU chip in place of this machine's
    #[arg(long, value_name = "MODEL", requires = "listing")]
    arch: Option<String>,

    /// Write the marker headers for C, C++ and Fortran into this directory
    #[arg(long, value_name = "DIR", group = "listing")]
    write_headers: Option<PathBuf>,

    #[command(flatten)]
    gpus: gpus::GpuArgs,

    #[command(flatten)]
    access: AccessFlags,

    #[command(flatten)]
    setup: Setup,

    /// The program and its arguments
    #[arg(value_name = "PROGRAM", trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(mut args: Args, plugins: &Plugins, warnings: &Warnings) -> Result<u8, Failure> {
    if let Some(directory) = &args.write_headers {
        return listings::write_headers(directory).map(|()| 0);
    }
    if args.arch.is_some() && args.dry_run && std::env::var_os(ANY_CPU).is_none() {
        // Setting a variable in a running process is unsound. If this fails, fewer names resolve.
        let mut words = std::env::args_os();
        let mut again = std::process::Command::new("/proc/self/exe");
        let _ = again.arg0(words.next().unwrap_or_default()).args(words).env(ANY_CPU, "1").exec();
    }
    let flags = args.access.apply(&mut args.setup);
    let (settings, without) = std::mem::take(&mut args.setup).resolve(flags, plugins, warnings)?;
    if args.gpus.are_given() {
        return gpus::run(&args, plugins, (&settings, &without));
    }
    let mut processor = match Processor::open(plugins, &settings, &without, args.arch.as_deref()) {
        Err(_) if gpus::know_arch(&args, plugins, (&settings, &without)) => {
            return gpus::run(&args, plugins, (&settings, &without));
        }
        opened => opened?,
    };
    let groups = args.groups.iter().map(|request| processor.resolve(request));
    let groups = groups.collect::<Result<Vec<_>, _>>()?;
    if let Some((json, text)) = listings::chosen(&args, &mut processor, &groups)? {
        return output::result(args.format, &json, &text).map(|()| 0);
    }
    if groups.is_empty() {
        return Err(usage("say what to count, as in -g CLOCK; -a lists the groups"));
    }
    if args.command.is_empty() && args.stethoscope.is_none() && args.timeline.is_none() {
        return Err(usage("name a program to measure, or a time with -S"));
    }
    measure::run(&args, &processor, &groups, settings.sysroot.as_path())
}
