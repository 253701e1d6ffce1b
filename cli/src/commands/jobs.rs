use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::ProgressBar;
use perfrig_batch::jobs::script::Tracking;
use perfrig_batch::jobs::{Error, Job, List, State, Submitted, Warn, shown_path, table};
use perfrig_host::Warnings;

use crate::output::{self, Failure, Format, usage};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,

    /// The form of the output
    #[arg(long, value_enum, ignore_case = true, default_value_t, global = true)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Wait until these jobs, or all, have ended. The status is 1 unless they completed
    Wait {
        #[arg(value_name = "JOB")]
        ids: Vec<u64>,
    },
    /// Cancel jobs
    Cancel {
        #[arg(value_name = "JOB", required = true)]
        ids: Vec<u64>,
    },
    /// Take jobs off the list. They go on, and their results stay
    Forget {
        #[arg(value_name = "JOB", required_unless_present = "ended")]
        ids: Vec<u64>,
        /// All that have ended
        #[arg(long, conflicts_with = "ids")]
        ended: bool,
    },
    /// Submit a script that 'run --script' has written
    Submit { script: PathBuf },
    /// Job scripts call this.
    #[command(hide = true)]
    Note { key: String, strategy: String, list: PathBuf, directory: PathBuf, status: OsString },
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match &error {
            Error::Invalid(_) => 2,
            Error::Taken(_) => 125,
            Error::NotExecutable(program) => 126 + u8::from(!program.exists()),
            _ => 1,
        };
        Self::new(status, error)
    }
}

pub fn list() -> Result<List, Failure> {
    let directory = perfrig_machine::user_directory("XDG_STATE_HOME", ".local/state");
    let nowhere = || usage("there is no place for the job list; set HOME or XDG_STATE_HOME");
    Ok(List::at(directory.ok_or_else(nowhere)?.join("jobs")))
}

pub fn run(args: Args, warnings: &Warnings) -> Result<u8, Failure> {
    let warn = &|text: &str| drop(warnings.warn(text));
    match args.action {
        None => {
            let none = "No jobs. 'perfrig run --submit -- PROGRAM' submits one.\n";
            print(&list()?.jobs(&[], warn)?, args.format, none)?
        }
        Some(Action::Wait { ids }) => return wait(&ids, args.format, warn),
        Some(Action::Cancel { ids }) => {
            let tell = |Job { id, state, .. }: &Job| match state.is_over() {
                true => output::error(&format!("job {id} is over already: {}", state.name())),
                false => output::error(&format!("cancelled job {id}")),
            };
            list()?.cancel(&ids, tell, warn)?
        }
        Some(Action::Forget { ids, .. }) => {
            for id in list()?.forget(&ids, warn)? {
                output::error(&format!(
                    "job {id} has not been cancelled; 'scancel {id}' does that"
                ));
            }
        }
        Some(Action::Submit { script }) => submit(&script, &[])?,
        Some(Action::Note { key, strategy, list, directory, status }) => {
            let status = status.to_str().and_then(|text| text.parse().ok());
            List::note(&Tracking { list, key, strategy, directory }, status)?
        }
    }
    Ok(0)
}

/// Prints the job's id on stdout. `chosen` are the script's options that flags have given.
pub fn submit(script: &Path, chosen: &[&str]) -> Result<(), Failure> {
    let Submitted { id, directory } = List::submit(script, chosen, &output::warning)?;
    let directory = shown_path(&directory);
    output::error(&format!(
        "submitted job {id}, which will measure into {directory}; 'perfrig jobs' shows its state"
    ));
    output::result(Format::Text, &id, &format!("{id}\n"))
}

fn print(jobs: &[Job], format: Format, if_none: &str) -> Result<(), Failure> {
    output::result(format, &jobs, &if jobs.is_empty() { if_none.into() } else { table(jobs) })
}

fn wait(ids: &[u64], format: Format, warn: Warn) -> Result<u8, Failure> {
    let spinner = ProgressBar::new_spinner();
    let show = |left: &[&Job]| {
        let (id, state, others) = (left[0].id, left[0].state.name(), left.len() - 1);
        let remark = left[0].remark.as_ref().map(|text| format!(" ({text})")).unwrap_or_default();
        let more = if others > 0 { format!(", and {others} more") } else { String::new() };
        spinner.set_message(format!(
            "job {id} is {state}{remark}{more}; Ctrl-C ends only the waiting"
        ));
        spinner.enable_steady_tick(Duration::from_millis(200));
    };
    let jobs = list()?.wait(ids, show, &|text| spinner.suspend(|| warn(text)))?;
    spinner.finish_and_clear();
    print(&jobs, format, "No job is waiting or running.\n")?;
    Ok(u8::from(jobs.iter().any(|job| job.state != State::Completed)))
}
