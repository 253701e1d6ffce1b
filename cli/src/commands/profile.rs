use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use perfrig_experiment::Experiment;
use perfrig_experiment::draft::{Durability, replace_within};
use perfrig_experiment::privacy::Limit;
use perfrig_profile::{
    Aligned, Dump, Error, Layout, Profile, Scope, SharedRegions, Stacks, View, ViewOptions,
};
use perfrig_report::{FileTables, Loops};
use serde::Serialize;

use crate::output::{self, Failure, Format, usage};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print the call tree, a flat profile, callers or libraries, and the waits
    Show(ShowArgs),
    /// Print the source lines that cost most
    Lines(LinesArgs),
    /// Print the calls on each file, and the lines that make them
    Files(ExperimentArgs),
    /// Print the hottest loops, and their vectors beside the CPU's
    Loops(ExperimentArgs),
    /// Print every value as CSV, JSON or folded stacks, or for pprof or speedscope
    Dump(DumpArgs),
    /// Give a profile of perfrig's and one of Score-P's the same call tree, for cube_diff
    Align(AlignArgs),
}

#[derive(clap::Args)]
struct AlignArgs {
    /// A .cubex file, or an experiment directory. Both results get its names
    first: PathBuf,

    /// The other
    second: PathBuf,

    /// Where to write first.cubex and second.cubex
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
}

#[derive(clap::Args)]
struct ShowArgs {
    /// A .cubex file, or an experiment directory that holds profile.cubex
    #[arg(required_unless_present = "callers")]
    file: Option<PathBuf>,

    /// List regions by their exclusive value, in place of the call tree
    #[arg(long, group = "view")]
    flat: bool,

    /// List who calls this function, or each heavy function, and from which line
    #[arg(long, value_name = "FUNCTION", group = "view")]
    callers: Option<Option<OsString>>,

    /// List programs and libraries, in place of functions
    #[arg(long, group = "view")]
    libraries: bool,

    /// The metric to show [default: time, then wait_time]
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,

    /// Leave out what has a smaller share of the total
    #[arg(long, value_name = "PERCENT", default_value = "0", value_parser = percent)]
    min_percent: f64,

    /// Show only this many levels of the call tree, or of callers
    #[arg(long, value_name = "LEVELS", conflicts_with_all = ["flat", "libraries"])]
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

    /// The metric to show [default: time, then wait_time]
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
struct ExperimentArgs {
    /// An experiment directory
    directory: PathBuf,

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
    /// For 'go tool pprof', with lines and inlined functions; send it to a file
    Pprof,
    /// For speedscope's flame graphs
    Speedscope,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|share| (0.0..=100.0).contains(share)).ok_or("give a number from 0 to 100")
}

pub fn run(args: &Args) -> Result<(), Failure> {
    match &args.action {
        Action::Show(args) => show(args),
        Action::Lines(args) => lines(args),
        Action::Files(args) => files(args),
        Action::Loops(args) => loops(args),
        Action::Dump(args) => dump(args),
        Action::Align(args) => align(args),
    }
}

fn align(AlignArgs { first, second, output: directory }: &AlignArgs) -> Result<(), Failure> {
    let (profiles, mut shared) =
        ([Profile::open(first)?, Profile::open(second)?], SharedRegions::default());
    if let Some(sampled) = profiles.iter().find(|profile| profile.definitions().samples().is_some())
    {
        let path = sampled.path().display();
        return Err(Failure::new(
            1,
            format!(
                "{path} is sampled, so its times are no wall-clock times; build the program with 'perfrig instrument'"
            ),
        ));
    }
    profiles.iter().for_each(|profile| shared.add(profile));
    let unwritable = |why| Failure::new(1, format!("cannot make {}: {why}", directory.display()));
    std::fs::create_dir_all(directory).map_err(unwritable)?;
    let limit = Limit::of(profiles.iter().map(Profile::path), directory);
    for (profile, name) in profiles.iter().zip(["first.cubex", "second.cubex"]) {
        let (aligned, path) = (Aligned::new(profile, &shared), directory.join(name));
        let folded = aligned
            .folded()?
            .map(|regions| format!(" What only it has counts as its callers: {regions}."));
        let write = |draft: &tempfile::NamedTempFile| aligned.write(draft.as_file());
        replace_within(&path, limit.apply(0o666), Durability::Synced, write)
            .map_err(|why| Failure::new(1, why))?;
        output::say(&format!(
            "Wrote {} from {}.{}",
            path.display(),
            profile.path().display(),
            folded.unwrap_or_default()
        ));
    }
    Ok(())
}

fn show(args: &ShowArgs) -> Result<(), Failure> {
    let (file, function) = match (&args.file, args.callers.as_ref().and_then(Option::as_ref)) {
        (Some(file), function) => (file.as_path(), function.map(|name| name.to_string_lossy())),
        // In `--callers DIR`, the flag has taken the file for its value.
        (None, Some(file)) if Path::new(file).exists() => (Path::new(file), None),
        (None, word) => {
            let missing = word.map(|word| format!("there is no file '{}'; ", word.display()));
            let form = "name a profile, as in 'perfrig profile show DIR --callers [FUNCTION]'";
            return Err(usage(missing.unwrap_or_default() + form));
        }
    };
    let (profile, depth) = (Profile::open(file)?, args.depth.map(|levels| levels as usize));
    if args.libraries || args.callers.is_some() {
        let stacks = Stacks::of_metric(&profile, args.metric.as_deref())?;
        let least_share = args.min_percent / 100.0;
        return match args.libraries {
            true => print(&stacks, args.format, stacks.libraries(least_share)?),
            false => print(
                &stacks,
                args.format,
                stacks.callers(function.as_deref(), least_share, depth)?,
            ),
        };
    }
    let options = ViewOptions {
        layout: if args.flat { Layout::Flat } else { Layout::Tree },
        metric: args.metric.clone(),
        min_percent: args.min_percent,
        depth,
    };
    let view = View::new(&profile, &options)?;
    output::result(args.format, &view, &view)
}

fn lines(args: &LinesArgs) -> Result<(), Failure> {
    let profile = Profile::open(&args.file)?;
    let stacks = Stacks::of_metric(&profile, args.metric.as_deref())?;
    if profile.places_offset().is_none() {
        output::warning("the profile has no source lines, so its functions are listed");
    }
    print(&stacks, args.format, stacks.lines(args.min_percent / 100.0)?)
}

fn files(args: &ExperimentArgs) -> Result<(), Failure> {
    let directory = Experiment::directory_of(&args.directory);
    let experiment = Experiment::read(directory).map_err(|why| Failure::new(1, why))?;
    let files = experiment.main().and_then(|pass| pass.account.as_ref()?.files.as_ref());
    let files = files.ok_or_else(|| {
        let remedy = "measure the whole run of a program that is neither static nor instrumented";
        Failure::new(1, format!("{} has no table of files; {remedy}", directory.display()))
    })?;
    output::result(args.format, files, &FileTables(files))
}

fn loops(args: &ExperimentArgs) -> Result<(), Failure> {
    let why = "no machine code was read in this run; that needs its stack samples up to the end, \
               on x86-64 or AArch64";
    let experiment = perfrig_journal::open(Experiment::directory_of(&args.directory))?;
    let loops = Loops::of(&experiment).ok_or_else(|| Failure::new(1, why))?;
    output::result(args.format, &loops, &loops)
}

fn print(stacks: &Stacks, format: Format, view: impl Serialize + Display) -> Result<(), Failure> {
    output::warn_all(&stacks.warnings);
    output::result(format, &view, &view)
}

fn dump(args: &DumpArgs) -> Result<(), Failure> {
    let mut metrics: Vec<String> = args.metric.iter().map(|name| name.trim().into()).collect();
    if args.format == DumpFormat::Folded {
        return folded(args, &metrics);
    }
    if metrics == ["all"] {
        metrics.clear();
    }
    if matches!(args.format, DumpFormat::Pprof | DumpFormat::Speedscope) {
        return export(args, &metrics);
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
        Dump::write_folded(&profile, metrics.first().map(String::as_str), out).map(warn_of_negative)
    })
}

fn export(args: &DumpArgs, metrics: &[String]) -> Result<(), Failure> {
    if args.values == Values::Incl {
        return Err(usage(
            "pprof and speedscope add up the callees themselves; leave out --values",
        ));
    }
    if args.format == DumpFormat::Pprof && io::stdout().is_terminal() {
        return Err(usage(
            "--format pprof is not text; send it to a file, as in '> profile.pb.gz'",
        ));
    }
    let profile = Profile::open(&args.file)?;
    let stacks = Stacks::of_metrics(&profile, metrics)?;
    output::warn_all(&stacks.warnings);
    stream(|out| match args.format {
        DumpFormat::Pprof => stacks.write_pprof(out),
        _ => stacks.write_speedscope(out).map(warn_of_negative),
    })
}

fn warn_of_negative(paths: usize) {
    if paths > 0 {
        output::warning(&format!("call paths left out because their value is negative: {paths}"));
    }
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
