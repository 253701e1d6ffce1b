//! The `perfrig` command: it parses, calls a library and prints.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use perfrig_host::{Plugins, Warnings};
use rustix::process::{Resource, getrlimit};

use crate::commands::{compare, doctor, filter, instrument, plugins, profile, report, run, score};
use crate::commands::{counters, pin, power, topology};
use crate::commands::{guide, jobs, series, sh5util};
use crate::output::{self, Failure};
use crate::{manuals, plugin_flags, scorep};

/// Measure how a program performs. Start with: perfrig run -- ./app
#[derive(Parser)]
#[command(name = "perfrig", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(Box<run::Args>),
    /// Show how a run did and what to try next, as text, JSON or HTML
    Report(report::Args),
    /// Show what changed between experiments, or how a sweep scales
    Compare(compare::Args),
    /// Walk through a measurement, question by question
    Guide,
    /// List submitted jobs; wait for, cancel or forget them
    Jobs(jobs::Args),
    /// Build a program so that 'run' records its call paths
    Instrument(instrument::Args),
    /// Read a call-path profile
    Profile(profile::Args),
    /// Estimate the size of a trace from a profile, and generate filters, as scorep-score does
    Score(score::Args),
    /// Explain a filter
    Filter(filter::Args),
    /// Merge, extract, summarise and plot the time series of a job
    Series(series::Args),
    /// Merge and extract Slurm's job profiles, with the flags of sh5util
    Sh5util(sh5util::Args),
    Counters(Box<counters::Args>),
    Topology(topology::Args),
    Pin(pin::Args),
    Power(power::Args),
    /// Show the plugins that are installed; start or check one of your own
    Plugins(plugins::Args),
    /// Show what can be measured on this machine, and how to get the rest
    Doctor(doctor::Args),
}

/// The names of links that stand for a command.
const LIKWID_NAMES: [(&str, &str); 4] = [
    ("likwid-perfctr", "counters"),
    ("likwid-topology", "topology"),
    ("likwid-pin", "pin"),
    ("likwid-powermeter", "power"),
];

const STACK_BYTES: u64 = 4 << 20;

/// All that the `perfrig` binary does.
pub fn command_line() -> ExitCode {
    perfrig_process::reduce_memory_use();
    let work = || dispatch(std::env::args_os().collect());
    // The main thread must do the work, and `ulimit -s` may have been chosen for the program.
    let is_cramped = getrlimit(Resource::Stack).current.is_some_and(|bytes| bytes < STACK_BYTES);
    output::end(if is_cramped { stacker::grow(STACK_BYTES as usize, work) } else { work() })
}

/// The command line with one command alone. Describing them all would be a tenth of a short run.
fn only<A: clap::Args>(name: &'static str) -> clap::Command {
    clap::Command::new("perfrig")
        .max_term_width(100)
        .subcommand(A::augment_args(clap::Command::new(name)))
}

fn dispatch(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let called_as = arguments.first().and_then(|path| std::path::Path::new(path).file_name());
    if let Some(result) = called_as.and_then(|link| scorep::run(link, &arguments[1..])) {
        return result;
    }
    if let Some((_, command)) =
        LIKWID_NAMES.iter().find(|(link, _)| called_as == Some(link.as_ref()))
    {
        let asks_version = arguments.get(1).is_some_and(|flag| flag == "-v" || flag == "--version");
        let start = ["perfrig", if asks_version { "--version" } else { command }].map(Into::into);
        return dispatch([&start, &arguments[1..]].concat());
    }
    let warnings = Warnings::new(output::warning);
    let discover = || Plugins::discover(&Plugins::search_path(), &warnings);
    if called_as.is_some_and(|name| name == sh5util::LINK_NAME) {
        return Ok(sh5util::run(&sh5util::Args::parse_from(&arguments), discover, &warnings));
    }
    // `run` takes flags from plugins, so they must be loaded before parsing.
    let words: Vec<_> = arguments.iter().skip(1).take(2).map(|word| word.to_str()).collect();
    if words.first() == Some(&Some(run::HELPER_COMMAND)) {
        return perfrig_host::assist(&arguments[2..], &warnings).map_err(output::failure);
    }
    if words.first() == Some(&Some(scorep::start::COMMAND)) {
        return scorep::start::run(&arguments[2..], &warnings);
    }
    if let [Some(manuals::COMMAND), _] = words[..] {
        let built_in = Plugins::discover(&[], &warnings);
        return manuals::write(Cli::command(), &built_in, arguments[2].as_ref()).map(|()| 0);
    }
    if let [Some("run"), ..] | [Some("help"), Some("run")] = words[..] {
        let plugins = discover();
        let (matches, flags) = plugin_flags::parse(&only::<run::Args>("run"), &plugins, &arguments);
        let mut args = run::Args::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        (args.queue.given, args.assignments) = (matches, flags);
        return run::run(args, &plugins, &warnings);
    }
    if words.first() == Some(&Some("counters")) {
        let mut matches = only::<counters::Args>("counters").get_matches_from(&arguments);
        let args =
            counters::Args::from_arg_matches(&matches.remove_subcommand().unwrap_or_default().1);
        return counters::run(args.unwrap_or_else(|error| error.exit()), &discover(), &warnings);
    }
    match Cli::parse_from(&arguments).command {
        Command::Run(args) => return run::run(*args, &discover(), &warnings),
        Command::Report(args) => report::run(&args, &discover(), &warnings),
        Command::Compare(args) => return compare::run(&args),
        Command::Guide => return guide::run(&discover(), &warnings),
        Command::Jobs(args) => return jobs::run(args, &warnings),
        Command::Instrument(args) => return instrument::run(&args),
        Command::Profile(args) => profile::run(&args),
        Command::Score(args) => score::run(&args),
        Command::Filter(args) => filter::run(&args),
        Command::Series(args) => return series::run(args, discover, &warnings),
        Command::Sh5util(args) => return Ok(sh5util::run(&args, discover, &warnings)),
        Command::Counters(args) => return counters::run(*args, &discover(), &warnings),
        Command::Topology(args) => topology::run(&args, &discover()),
        Command::Pin(args) => return pin::run(args),
        Command::Power(args) => return power::run(args, &discover(), &warnings),
        Command::Plugins(args) => plugins::run(&args, discover),
        Command::Doctor(args) => {
            let quiet = Warnings::new(|_| {});
            doctor::run(args, &Plugins::discover(&Plugins::search_path(), &quiet), &quiet)
        }
    }
    .map(|()| 0)
}
