use std::path::{Path, PathBuf};

use clap::{Subcommand, ValueEnum};
use perfrig_host::{Plugins, Warnings};
use perfrig_series::{EmptyTable, Error, HostList, Inputs, Job, JobStep, Level, Lines, Listing};
use perfrig_series::{
    NumberList, Observer, Plot, Reader, Selection, Step, Summary, Syntax, TimeRange,
};
use perfrig_series::{extract, item, locate, merge_selected};

use crate::output::{Failure, Format};
use crate::series_output::Console;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Read(Read),
    /// Merge node-step files into one file, or add them to it
    Merge {
        #[command(flatten)]
        files: Files,
        /// The merged file [default: job_JOB.h5]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
        /// Delete the node-step files once the merged file is safe on the disk
        #[arg(long)]
        delete: bool,
        /// The form of the output
        #[arg(long, value_enum, ignore_case = true, default_value_t)]
        format: Format,
    },
}

#[derive(Subcommand)]
enum Read {
    /// Show energy, CPU efficiency, peak memory, I/O and outlying nodes
    Summary {
        #[command(flatten)]
        rows: Rows,
        /// The form of the output [default: json for -o *.json, else text]
        #[arg(long, value_enum, ignore_case = true)]
        format: Option<Format>,
    },
    /// Show the steps, nodes, series and items that there are
    List {
        #[command(flatten)]
        rows: Rows,
        /// The form of the output [default: json for -o *.json, else text]
        #[arg(long, value_enum, ignore_case = true)]
        format: Option<Format>,
    },
    /// Draw one item over time
    Plot {
        #[command(flatten)]
        rows: Rows,
        /// The item [default: CPUUtilization, or the series' main one]
        #[arg(short, long, visible_alias = "item", value_name = "ITEM")]
        data: Option<String>,
        /// The form of the output [default: svg for -o *.svg, else text]
        #[arg(long, value_enum, ignore_case = true)]
        format: Option<Picture>,
    },
    /// Write a line for each sample
    Extract {
        #[command(flatten)]
        rows: Rows,
        /// Write a line for each table instead, with each item's minimum, maximum, sum and mean
        #[arg(long)]
        totals: bool,
        /// The form of the output [default: json for -o *.json, else csv]
        #[arg(long, value_enum, ignore_case = true)]
        format: Option<Table>,
    },
    /// Write one item of all tasks or nodes side by side, with a line for each moment
    Item {
        #[command(flatten)]
        rows: Rows,
        /// The item, such as RSS or Power
        #[arg(short, long, visible_alias = "item", value_name = "ITEM")]
        data: String,
        /// The form of the output [default: json for -o *.json, else csv]
        #[arg(long, value_enum, ignore_case = true)]
        format: Option<Table>,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum Table {
    Csv,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
enum Picture {
    Text,
    Svg,
}

#[derive(clap::Args)]
struct Files {
    /// A merged file, node-step files, a profile directory or an experiment
    /// [default: job_JOB.h5 and Slurm's ProfileHDF5Dir]
    #[arg(value_name = "INPUT", required_unless_present = "job")]
    inputs: Vec<PathBuf>,

    /// The job, where the inputs hold several
    #[arg(short, long, value_name = "JOB[.STEP]")]
    job: Option<JobStep>,

    /// Whose directory to search in a profile directory [default: yours]
    #[arg(short, long)]
    user: Option<String>,

    /// Only these steps, such as 0,batch
    #[arg(long, value_name = "STEP,...", value_delimiter = ',', alias = "steps")]
    step: Vec<Step>,

    /// Only these nodes, such as 'n[01-16]'
    #[arg(short = 'N', long, value_name = "NODES", alias = "node")]
    nodes: Option<HostList>,
}

impl Files {
    fn locate(&self, console: &Console) -> Result<Inputs, Error> {
        locate(&self.inputs, self.job.map(|id| id.job), self.user.as_deref(), console)
    }

    fn selection(&self) -> Selection {
        let steps = self.step.iter().copied().chain(self.job.and_then(|id| id.step)).collect();
        Selection { steps, nodes: self.nodes.clone(), ..Selection::default() }
    }
}

#[derive(clap::Args)]
struct Rows {
    #[command(flatten)]
    files: Files,

    /// Only this series, such as Tasks, Energy, Network or Filesystem
    #[arg(short, long)]
    series: Option<String>,

    /// Only these tasks, such as 0-3,8
    #[arg(long, value_name = "TASKS", alias = "tasks")]
    task: Option<NumberList>,

    /// Only this time since the start of each step, such as 30..5m, 1:00:00.. or ..90
    #[arg(long, value_name = "FROM..TO")]
    time: Option<TimeRange>,

    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: Args, plugins: impl Fn() -> Plugins, warnings: &Warnings) -> Result<u8, Failure> {
    let console = &Console::new("perfrig");
    console.status(match args.command {
        Command::Read(command) => read(&command, &plugins().readers(warnings)?, console),
        Command::Merge { files, output, delete, format } => {
            files.locate(console).and_then(|inputs| {
                let (merged, line) =
                    merge_selected(&inputs, output, &files.selection(), delete, console)?;
                console.print(&format.show(&merged, &line), None, &[])
            })
        }
    })
}

fn read(command: &Read, readers: &[Reader], console: &Console) -> Result<(), Error> {
    let (Read::Summary { rows, .. }
    | Read::Plot { rows, .. }
    | Read::List { rows, .. }
    | Read::Extract { rows, .. }
    | Read::Item { rows, .. }) = command;
    let (series, tasks, time) =
        (rows.series.clone(), rows.task.clone(), rows.time.unwrap_or_default());
    let selection = Selection { series, tasks, time, ..rows.files.selection() };
    let (files, path) = (rows.files.locate(console)?.files, rows.output.as_deref());
    let job = &mut Job::open(readers, &files, &selection, console)?;
    let choice = &job.choose(&selection)?;

    let extension = path.and_then(Path::extension).unwrap_or_default().to_ascii_lowercase();
    let named = if extension == "json" { Format::Json } else { Format::Text };
    let lines = |format: &Option<Table>| {
        let is_json = format.map_or(extension == "json", |table| matches!(table, Table::Json));
        let syntax = if is_json { Syntax::Json } else { Syntax::Csv };
        console.output(path, &files).map(|output| Lines::new(output, syntax))
    };
    let print = |text: String| console.print(&text, path, &files);
    match command {
        Read::Extract { totals, format, .. } => {
            let level = if *totals { Level::Totals(EmptyTable::Blank) } else { Level::TimeSeries };
            extract(job, choice, level, lines(format)?)
        }
        Read::Item { data, format, .. } => item(job, choice, data, lines(format)?).map(drop),
        Read::List { format, .. } => {
            let listing = Listing::new(job, choice);
            print(format.unwrap_or(named).show(&listing, &listing.text()))
        }
        Read::Summary { format, .. } => {
            let summary = Summary::new(job, choice);
            print(format.unwrap_or(named).show(&summary, &summary.text()))
        }
        Read::Plot { data, format, .. } => {
            let plot = Plot::new(job, choice, data.as_deref())?;
            let terminal = terminal_size::terminal_size_of(std::io::stdout());
            let width = terminal.filter(|_| path.is_none()).map_or(80, |(width, _)| width.0.into());
            match format.unwrap_or(if extension == "svg" { Picture::Svg } else { Picture::Text }) {
                _ if plot.is_empty() => {
                    console.note("there is nothing to draw: no value was measured here");
                    Ok(())
                }
                Picture::Svg => print(plot.svg()),
                Picture::Text => print(plot.text(width)),
            }
        }
    }
}
