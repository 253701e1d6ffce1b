use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::{ArgAction, CommandFactory, ValueEnum};
use perfrig_host::{Plugins, Warnings};
use perfrig_series::{EmptyTable, Error, FileName, HostList, Inputs, Job, JobStep, Level, Lines};
use perfrig_series::{Merge, Observer, Selection, Syntax, extract, item, merge, merged_name};
use perfrig_settings::format::printable;

use crate::series_output::{Console, configured_profile_directory, peak_line, user_directory};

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
            let readers = plugins().readers(warnings).map_err(|it| Error::Refused(it.to_string()));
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
        if let Some((flag, _)) = for_reading.iter().find(|it| it.1) {
            return Err(Error::Usage(format!(
                "{flag} needs -E, -I or -L; without them the job would be merged"
            )));
        }
        let profiles =
            self.profiledir.clone().map_or_else(configured_profile_directory, |it| Ok(Some(it)))?;
        let profiles = profiles.ok_or_else(|| {
            Error::Usage(
                "no acct_gather.conf gives ProfileHDF5Dir; name the profile directory with -p"
                    .into(),
            )
        })?;
        if !profiles.is_dir() {
            return Err(Error::Refused(format!(
                "{} is not a directory; name another with -p",
                profiles.display()
            )));
        }
        let directory = profiles.join(user_directory(self.user.as_deref())?);
        if !directory.is_dir() {
            let directory = directory.display();
            return Err(Error::Refused(format!(
                "No node-step files found for jobid {}: there is no {directory}; check -p and -u",
                id.job
            )));
        }
        let mut inputs = Inputs::of_user(&directory, id.job, console)?;
        inputs
            .files
            .retain(|file| id.step.is_none() || FileName::of(file).map(|it| it.step) == id.step);
        if inputs.files.is_empty() {
            console.note(&format!("No node-step files found for jobid {}", id.job));
            return Ok(());
        }
        let output = &self.output.clone().unwrap_or(merged_name(id.job).into());
        let request =
            Merge { inputs: &inputs, output, delete: !self.savefiles, wanted: &|_, _| true };
        let merged = merge(&request, console)?;
        if self.verbose > 0 {
            let (output, deleted) = (output.display(), merged.deleted);
            console.note(&format!(
                "merged {} files into {output}, and deleted {deleted}",
                merged.merged
            ));
        }
        Ok(())
    }

    fn read(
        &self,
        id: JobStep,
        readers: &[perfrig_series::Reader],
        console: &Console,
    ) -> Result<(), Error> {
        let input = self.input.clone().unwrap_or(merged_name(id.job).into());
        if self.input.is_none() && !input.exists() {
            let (input, job) = (input.display(), id.job);
            return Err(Error::Refused(format!(
                "there is no {input}; merge first with -j {job} alone, or name a file with -i"
            )));
        }
        let files = match input.is_dir() {
            true => {
                Inputs::find(
                    &[input],
                    Some(id.job),
                    &user_directory(self.user.as_deref())?,
                    console,
                )?
                .files
            }
            false => match perfrig_series::stored_job(&input).filter(|job| *job != id.job) {
                Some(other) => {
                    let input = input.display();
                    return Err(Error::Refused(format!(
                        "{input} holds job {other}; check -j and -i"
                    )));
                }
                None => vec![input],
            },
        };
        let (series, nodes) = (self.series.clone(), self.node.clone());
        let selection = Selection {
            series,
            steps: id.step.into_iter().collect(),
            nodes,
            ..Selection::default()
        };
        let mut job = Job::open(readers, &files, &selection, console)?;
        job.keep_unknown_values();
        let choice = job.choose(&selection)?;
        if self.list {
            let series: BTreeSet<_> = job.describe(&choice).map(|it| it.1.name.clone()).collect();
            let names = match self.series.is_some() && !series.is_empty() {
                true => {
                    [vec!["ElapsedTime".into(), "EpochTime".into()], job.columns(&choice)].concat()
                }
                false => Vec::from_iter(series),
            };
            return console.print(
                &names.iter().map(|name| printable(name) + "\n").collect::<String>(),
                None,
                &[],
            );
        }

        let data = self.data.as_deref().filter(|_| self.item_extract);
        let stem = match data {
            Some(data) => {
                self.series.iter().map(String::as_str).chain([data]).collect::<Vec<_>>().join("_")
            }
            None => "extract".into(),
        };
        let path = self
            .output
            .clone()
            .unwrap_or(format!("{}_{}.csv", stem.replace('/', "_"), id.job).into());
        let lines = Lines::new(console.output(Some(&path), &files)?, Syntax::Csv);
        match (data, self.level) {
            (Some(data), _) => {
                let peaks = item(&mut job, &choice, data, lines)?;
                if path == Path::new("-") {
                    peaks.iter().for_each(|peak| console.note(&peak_line(peak)));
                } else {
                    let text: String =
                        peaks.iter().map(|it| format!("    {}\n", peak_line(it))).collect();
                    console.print(&text, None, &[])?;
                }
            }
            (None, Some(NamedLevel::TimeSeries)) => {
                extract(&mut job, &choice, Level::TimeSeries, lines)?
            }
            (None, _) => extract(&mut job, &choice, Level::Totals(EmptyTable::Zeros), lines)?,
        }
        if self.verbose > 0 {
            console.note(&format!(
                "wrote {} tables to {}",
                job.describe(&choice).count(),
                path.display()
            ));
        }
        Ok(())
    }
}
