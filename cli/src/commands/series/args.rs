use std::path::PathBuf;

use clap::{Subcommand, ValueEnum};
use perfrig_series::{HostList, JobStep, NumberList, Selection, Step, Syntax, TimeRange};

use crate::output::Format;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    pub(super) command: Command,
}

#[derive(Subcommand)]
pub(super) enum Command {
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
pub(super) enum Read {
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

impl Read {
    pub fn rows(&self) -> &Rows {
        match self {
            Self::Summary { rows, .. }
            | Self::List { rows, .. }
            | Self::Plot { rows, .. }
            | Self::Extract { rows, .. }
            | Self::Item { rows, .. } => rows,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Table {
    Csv,
    Json,
}

impl From<Table> for Syntax {
    fn from(table: Table) -> Self {
        match table {
            Table::Csv => Self::Csv,
            Table::Json => Self::Json,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Picture {
    Text,
    Svg,
}

#[derive(clap::Args)]
pub(super) struct Files {
    /// A merged file, node-step files, a profile directory or an experiment
    /// [default: job_JOB.h5 and Slurm's ProfileHDF5Dir]
    #[arg(value_name = "INPUT", required_unless_present = "job")]
    pub inputs: Vec<PathBuf>,

    /// The job, where the inputs hold several
    #[arg(short, long, value_name = "JOB[.STEP]")]
    pub job: Option<JobStep>,

    /// Whose directory to search in a profile directory [default: yours]
    #[arg(short, long)]
    pub user: Option<String>,

    /// Only these steps, such as 0,batch
    #[arg(long, value_name = "STEP,...", value_delimiter = ',', alias = "steps")]
    step: Vec<Step>,

    /// Only these nodes, such as 'n[01-16]'
    #[arg(short = 'N', long, value_name = "NODES", alias = "node")]
    nodes: Option<HostList>,
}

impl Files {
    pub fn selection(&self) -> Selection {
        let steps = self.step.iter().copied().chain(self.job.and_then(|id| id.step)).collect();
        Selection { steps, nodes: self.nodes.clone(), ..Selection::default() }
    }
}

#[derive(clap::Args)]
pub(super) struct Rows {
    #[command(flatten)]
    pub files: Files,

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
    pub output: Option<PathBuf>,
}

impl Rows {
    pub fn selection(&self) -> Selection {
        let (series, tasks) = (self.series.clone(), self.task.clone());
        Selection { series, tasks, time: self.time.unwrap_or_default(), ..self.files.selection() }
    }
}
