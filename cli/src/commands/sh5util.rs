use std::path::{Path, PathBuf};

use clap::{ArgAction, CommandFactory, ValueEnum};
use perfrig_host::{Plugins, Warnings};
use perfrig_series::sh5util::{csv_name, files_to_merge, files_to_read, list, peak_line};
use perfrig_series::{EmptyTable, Error, HostList, Job, JobStep, Level, Lines, Merge, Merged};
use perfrig_series::{Observer, Reader, Selection, Syntax, extract, item, merge, merged_name};

use crate::series_output::Console;

/// Under this name, the binary is this command.
pub const LINK_NAME: &str = "sh5util";

#[derive(clap::Parser)]
#[command(name = LINK_NAME, version, max_term_width = 100)]
#[command(args_override_self = true, infer_long_args = true)]
#[command(
    about = "Merge a job's node-step files and delete them; with -E, -I or -L, read a job's file"
)]
pub struct Args {
    /// The job, or one of its steps
    #[arg(short, long, value_name = "JOB[.STEP]", required_unless_present = "usage")]
    jobs: Option<JobStep>,

    /// Write a series as CSV [default output: extract_JOB.csv]
    #[arg(short = 'E', long, group = "mode")]
    extract: bool,

    /// Write one item of all tables as CSV [default output: SERIES_ITEM_JOB.csv]
    #[arg(short = 'I', long, group = "mode", requires = "data")]
    item_extract: bool,

    /// Print the items of a series, or without -s the series
    #[arg(short = 'L', long, group = "mode")]
    list: bool,

    /// The merged or node-step file to read [default: job_JOB.h5]
    #[arg(short, long, value_name = "FILE")]
    input: Option<PathBuf>,

    /// Where to write; - is stdout. A merge adds to it [default for a merge: job_JOB.h5]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// The directory that holds the users' directories [default: Slurm's ProfileHDF5Dir]
    #[arg(short, long, value_name = "DIR")]
    profiledir: Option<PathBuf>,

    /// Whose job it is, by name or number [default: yours]
    #[arg(short, long)]
    user: Option<String>,

    /// Keep the node-step files after a merge
    #[arg(short = 'S', long)]
    savefiles: bool,

    /// Energy, Filesystem, Network, Task or Task_N [default: all]
    #[arg(short, long)]
    series: Option<String>,

    /// A line for each table, or for each sample [default: Node:Totals]
    #[arg(short, long, value_enum, ignore_case = true)]
    level: Option<NamedLevel>,

    /// A node, or a list such as n[01-16]
    #[arg(short = 'N', long, value_name = "NODES")]
    node: Option<HostList>,

    /// The item for -I, such as RSS or Power
    #[arg(short, long, value_name = "ITEM")]
    data: Option<String>,

    /// Say what was done
    #[arg(short, long, action = ArgAction::Count)]
    verbose: u8,

    /// Print help
    #[arg(short = 'U', long)]
    usage: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum NamedLevel {
    #[value(name = "Node:Totals")]
    Totals,
    #[value(name = "Node:TimeSeries")]
    TimeSeries,
}

/// Prints its own errors, since they start with sh5util's name.
pub fn run(args: &Args, plugins: impl Fn() -> Plugins, warnings: &Warnings) -> u8 {
    let console = Console::new(LINK_NAME);
    let result = match args.jobs.filter(|_| !args.usage) {
        None => console.print(&Args::command().render_help().to_string(), None, &[]),
        Some(id) if args.extract || args.item_extract || args.list => {
            let readers =
                plugins().readers(warnings).map_err(|why| Error::Refused(why.to_string()));
            readers.and_then(|readers| args.read(id, &readers, &console))
        }
        Some(id) => args.merge(id, &console),
    };
    console.status(result).unwrap_or_else(|failure| {
        console.note(&failure.message);
        failure.status
    })
}

impl Args {
    fn merge(&self, id: JobStep, console: &Console) -> Result<(), Error> {
        let for_reading = [
            ("--series", self.series.is_some()),
            ("--data", self.data.is_some()),
            ("--level", self.level.is_some()),
            ("--node", self.node.is_some()),
            ("--input", self.input.is_some()),
            ("--output=-", self.output.as_deref() == Some(Path::new("-"))),
        ];
        if let Some((flag, _)) = for_reading.iter().find(|(_, is_given)| *is_given) {
            let otherwise = "without them the job would be merged";
            return Err(Error::Usage(format!("{flag} needs -E, -I or -L; {otherwise}")));
        }
        let inputs = &files_to_merge(id, self.profiledir.clone(), self.user.as_deref(), console)?;
        if inputs.files.is_empty() {
            return Ok(());
        }
        let output = &self.output.clone().unwrap_or(merged_name(id.job).into());
        let request = Merge { inputs, output, delete: !self.savefiles, wanted: &|_, _| true };
        let Merged { merged, deleted, .. } = merge(&request, console)?;
        if self.verbose > 0 {
            let output = output.display();
            console.note(&format!("merged {merged} files into {output}, and deleted {deleted}"));
        }
        Ok(())
    }

    fn read(&self, id: JobStep, readers: &[Reader], console: &Console) -> Result<(), Error> {
        let files = files_to_read(id.job, self.input.clone(), self.user.as_deref(), console)?;
        let (series, nodes, steps) =
            (self.series.clone(), self.node.clone(), Vec::from_iter(id.step));
        let selection = Selection { series, steps, nodes, ..Selection::default() };
        let mut job = Job::open(readers, &files, &selection, console)?;
        job.keep_unknown_values();
        let choice = job.choose(&selection)?;
        if self.list {
            return console.print(&list(&job, &choice, self.series.is_some()), None, &[]);
        }

        let data = self.data.as_deref().filter(|_| self.item_extract);
        let path = self.output.clone().unwrap_or(csv_name(id.job, self.series.as_deref(), data));
        let lines = Lines::new(console.output(Some(&path), &files)?, Syntax::Csv);
        match (data, self.level) {
            (Some(data), _) => {
                for line in item(&mut job, &choice, data, lines)?.iter().map(peak_line) {
                    match path == Path::new("-") {
                        true => console.note(&line),
                        false => console.print(&format!("    {line}\n"), None, &[])?,
                    }
                }
            }
            (None, Some(NamedLevel::TimeSeries)) => {
                extract(&mut job, &choice, Level::TimeSeries, lines)?
            }
            (None, _) => extract(&mut job, &choice, Level::Totals(EmptyTable::Zeros), lines)?,
        }
        if self.verbose > 0 {
            let tables = job.describe(&choice).count();
            console.note(&format!("wrote {tables} tables to {}", path.display()));
        }
        Ok(())
    }
}
