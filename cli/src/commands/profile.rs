use std::io::{self, BufWriter, StdoutLock, Write};
use std::path::PathBuf;

use clap::ValueEnum;
use perfrig_profile::{Dump, Error, Layout, LineCosts, Profile, Scope, View, ViewOptions};

use crate::output::{self, Failure, Format, usage};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print the call tree or a flat profile, with the imbalance over ranks
    Show(ShowArgs),
    /// Print the source lines that cost most
    Lines(LinesArgs),
    /// Print every value as CSV, folded stacks or JSON
    Dump(DumpArgs),
}

#[derive(clap::Args)]
struct ShowArgs {
    /// A .cubex file, or an experiment directory that holds profile.cubex
    file: PathBuf,

    /// List regions by their exclusive value, in place of the call tree
    #[arg(long)]
    flat: bool,

    /// The metric to show [default: time]
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,

    /// Leave out what has a smaller share of the total
    #[arg(long, value_name = "PERCENT", default_value = "0", value_parser = percent)]
    min_percent: f64,

    /// Show only this many levels of the call tree
    #[arg(long, value_name = "LEVELS", conflicts_with = "flat")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    depth: Option<u32>,

    /// The form of the output
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Format,
}

#[derive(clap::Args)]
struct LinesArgs {
    /// A .cubex file, or an experiment directory that holds profile.cubex
    file: PathBuf,

    /// The metric to show [default: time]
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,

    /// Leave out what has a smaller share of the total
    #[arg(long, value_name = "PERCENT", default_value = "0.5", value_parser = percent)]
    min_percent: f64,

    /// The form of the output
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Format,
}

#[derive(clap::Args)]
struct DumpArgs {
    /// A .cubex file, or an experiment directory that holds profile.cubex
    file: PathBuf,

    /// The metrics to print [default: all; for folded stacks, time]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    metric: Vec<String>,

    /// Whether a call path's values include what it calls
    #[arg(long, value_enum, ignore_case = true, default_value = "excl")]
    values: Values,

    /// Combine the threads, so that each call path has one value for each metric
    #[arg(long)]
    total: bool,

    /// The form of the output
    #[arg(long, value_enum, ignore_case = true, default_value = "csv")]
    format: DumpFormat,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Values {
    #[value(alias = "inclusive")]
    Incl,
    #[value(alias = "exclusive")]
    Excl,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum DumpFormat {
    /// With cube_dump's columns and numbering
    Csv,
    /// For flame graphs; time is in microseconds
    Folded,
    /// With the names of the call paths and threads
    Json,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|share| (0.0..=100.0).contains(share)).ok_or("give a number from 0 to 100")
}

pub fn run(args: &Args) -> Result<(), Failure> {
    match &args.action {
        Action::Show(args) => show(args),
        Action::Lines(args) => lines(args),
        Action::Dump(args) => dump(args),
    }
}

fn show(args: &ShowArgs) -> Result<(), Failure> {
    let profile = Profile::open(&args.file)?;
    let options = ViewOptions {
        layout: if args.flat { Layout::Flat } else { Layout::Tree },
        metric: args.metric.clone(),
        min_percent: args.min_percent,
        depth: args.depth.map(|levels| levels as usize),
    };
    let view = View::new(&profile, &options)?;
    output::result(args.format, &view, &view)
}

fn lines(args: &LinesArgs) -> Result<(), Failure> {
    let profile = Profile::open(&args.file)?;
    let places = profile.places()?;
    let metric = profile.metric_by_line(&places, args.metric.as_deref())?;
    let lines = LineCosts::new(&places, metric, args.min_percent / 100.0);
    output::warn_all(&profile.definitions().caveats());
    output::result(args.format, &lines, &lines)
}

fn dump(args: &DumpArgs) -> Result<(), Failure> {
    let mut metrics: Vec<String> = args.metric.iter().map(|name| name.trim().into()).collect();
    if args.format == DumpFormat::Folded {
        return folded(args, &metrics);
    }
    if metrics == ["all"] {
        metrics.clear();
    }
    let profile = Profile::open(&args.file)?;
    let scope = if args.values == Values::Incl { Scope::Inclusive } else { Scope::Exclusive };
    let mut dump = Dump::new(&profile, &metrics, scope, args.total)?;
    output::warn_all(dump.warnings());
    stream(|out| match args.format {
        DumpFormat::Json => dump.write_json(out),
        _ => dump.write_csv(out),
    })
}

fn folded(args: &DumpArgs, metrics: &[String]) -> Result<(), Failure> {
    if metrics.len() > 1 || args.values == Values::Incl {
        let message = "folded stacks hold the exclusive values of one metric; \
                       give --metric one name, and leave out --values";
        return Err(usage(message));
    }
    let profile = Profile::open(&args.file)?;
    output::warn_all(&profile.definitions().caveats());
    stream(|out| {
        let negative = Dump::write_folded(&profile, metrics.first().map(String::as_str), out)?;
        if negative > 0 {
            output::warning(&format!(
                "call paths left out because their value is negative: {negative}"
            ));
        }
        Ok(())
    })
}

/// For a result that is too large to hold. A closed pipe ends it quietly.
fn stream(
    write: impl FnOnce(&mut BufWriter<StdoutLock>) -> Result<(), Error>,
) -> Result<(), Failure> {
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush().map_err(Error::Output)) {
        Err(Error::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => Ok(outcome?),
    }
}
