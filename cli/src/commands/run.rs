use std::ffi::OsString;
use std::path::PathBuf;

use perfrig_host::{Assignment, Error, Peer, Plugins, Request, Warnings};
use perfrig_host::{measure, parse_interval};
use perfrig_sdk::OsText;

use super::report::conclude;
use crate::builtins::DEFAULT_STRATEGY;
use crate::dry_run;
use crate::output::{self, Failure, Format};
use crate::queue::Queue;
use crate::reproduce::Script;
use crate::setup::Setup;

/// Not for users: it is how perfrig starts the wrapper of a rank, and its other helpers.
pub const HELPER_COMMAND: &str = "internal";

/// Measure a program, print a summary and keep the results in a directory
#[derive(clap::Args)]
#[command(
    args_override_self = true,
    override_usage = "perfrig run [OPTIONS] -- <PROGRAM> [ARGS]..."
)]
pub struct Args {
    /// How to measure; see the list below
    #[arg(long, value_name = "NAME", default_value = DEFAULT_STRATEGY)]
    strategy: String,

    /// Where to keep the results [default: perfrig_PROGRAM_STRATEGY_PROCESSESxTHREADS]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,

    /// Start this many MPI ranks
    #[arg(short = 'n', long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..=1 << 20))]
    processes: Option<u32>,

    /// Set OMP_NUM_THREADS, and give each rank this many cores
    #[arg(short, long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..=65536))]
    threads: Option<u32>,

    /// Count this group, group file or list of events, as 'counters' takes them; may be repeated
    #[arg(short, long = "group", value_name = "GROUP")]
    groups: Vec<String>,

    /// Time between samples, from 10ms [default: 1s]
    #[arg(long, value_name = "TIME", env = "PERFRIG_INTERVAL", value_parser = parse_interval)]
    interval: Option<f64>,

    /// What starts the ranks, with its options [default: the mpirun of the program's MPI, or srun]
    #[arg(long, value_name = "COMMAND", env = "PERFRIG_LAUNCHER")]
    launcher: Option<String>,

    /// Measure this process by itself, although srun or mpirun started it as one of several
    #[arg(long)]
    alone: bool,

    /// Count every call of an instrumented program, however much that slows it
    #[arg(long)]
    no_throttle: bool,

    /// Do not measure these functions; may be repeated
    #[arg(long, value_name = "FUNCTION,...")]
    exclude: Vec<String>,

    /// The most call paths for each rank, counted over its threads [default: 2000000]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(100..=1_000_000_000))]
    path_limit: Option<u64>,

    #[command(flatten)]
    setup: Setup,

    /// Print the passes instead of running them
    #[arg(long)]
    dry_run: bool,

    /// The form in which --dry-run prints them
    #[arg(long, value_enum, ignore_case = true, requires = "dry_run")]
    format: Option<Format>,

    /// Print only warnings, and no summary
    #[arg(short, long)]
    quiet: bool,

    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required_unless_present = "own_script", trailing_var_arg = true)]
    command: Vec<OsString>,

    #[command(flatten)]
    pub queue: Queue,
}

/// `flags` are the values of the strategy's flags.
pub fn run(
    args: Args,
    flags: Vec<Assignment>,
    plugins: &Plugins,
    warnings: &Warnings,
) -> Result<u8, Failure> {
    let (mut settings, without) = args.setup.resolve(flags, plugins, warnings).map_err(failure)?;
    settings.base.processes = args.processes.unwrap_or(1);
    settings.base.threads = args.threads;
    if !args.groups.is_empty() {
        let check = |group: &String| plugins.resolve_group(group, &settings).map(drop);
        args.groups.iter().try_for_each(check).map_err(failure)?;
        settings.base.groups = args.groups;
    }
    settings.base.throttle = !args.no_throttle;
    settings.base.exclude = args.exclude.iter().flat_map(|list| split_names(list)).collect();
    settings.path_limit = args.path_limit;
    if let Some(launcher) = args.launcher {
        settings.launcher = launcher.split_whitespace().map(Into::into).collect();
    }
    let perfrig = std::env::current_exe().unwrap_or("perfrig".into());
    settings.base.interval = args.interval.unwrap_or(settings.base.interval);
    let command: Vec<OsText> = args.command.into_iter().map(Into::into).collect();
    let script = Script { command: command.clone(), strategy: args.strategy.clone(), without };
    let request = Request {
        command,
        strategy: args.strategy,
        settings,
        output: args.queue.place(args.output)?,
        reproduce: Box::new(move |settings, inputs| script.text(settings, inputs)),
        inform: if args.quiet { |_| {} } else { output::error },
        helper: vec![perfrig.into(), HELPER_COMMAND.into()],
    };
    if args.queue.is_wanted() {
        return args.queue.prepare(request, plugins, warnings).map(|()| 0);
    }
    if args.dry_run {
        let passes = perfrig_host::dry_run(plugins, &request, warnings).map_err(failure)?;
        return dry_run::print(&passes, args.format.unwrap_or_default()).map(|()| 0);
    }

    let Some(peer) = (!args.alone).then(|| Peer::of_this_process(warnings)).flatten() else {
        let measured = measure(plugins, &request, warnings).map_err(failure)?;
        conclude(&measured, plugins, warnings, args.quiet);
        return Ok(measured.status);
    };
    let part = peer.measure(plugins, &request, warnings).map_err(failure)?;
    part.measured.inspect(|measured| conclude(measured, plugins, warnings, args.quiet));
    Ok(perfrig_host::end_as(part.exit))
}

pub fn failure(error: Error) -> Failure {
    Failure { message: error.to_string(), status: error.exit_status() }
}

/// At the commas that are not inside a C++ name's brackets.
fn split_names(list: &str) -> Vec<String> {
    let mut depth = 0i32;
    let names = list.split(|character| {
        depth += i32::from("(<".contains(character)) - i32::from(")>".contains(character));
        character == ',' && depth <= 0
    });
    names.map(str::trim).filter(|name| !name.is_empty()).map(Into::into).collect()
}
