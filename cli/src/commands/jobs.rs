use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::ProgressBar;
use perfrig_batch::jobs::script::Tracking;
use perfrig_batch::jobs::{Error, Job, List, Listing, State};
use perfrig_host::Warnings;

use crate::output::{self, Failure, Format};

/// Each look is a request to the controller, which everybody shares.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// Variables of sbatch, and the options of a script that they come before.
pub const OVERRULING: [(&str, &str); 3] = [
    ("SBATCH_TIMELIMIT", "time"),
    ("SBATCH_PARTITION", "partition"),
    ("SBATCH_ACCOUNT", "account"),
];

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
        let status = if matches!(error, Error::Invalid(_)) { 2 } else { 1 };
        Self { message: error.to_string(), status }
    }
}

pub fn list() -> Result<List, Failure> {
    let directory = perfrig_machine::user_directory("XDG_STATE_HOME", ".local/state");
    let message = "there is no place for the job list; set HOME or XDG_STATE_HOME".into();
    Ok(List::at(directory.ok_or(Failure { message, status: 2 })?.join("jobs")))
}

pub fn run(args: Args, warnings: &Warnings) -> Result<u8, Failure> {
    match args.action {
        None => print(&look(&list()?, &[], warnings)?, args.format),
        Some(Action::Wait { ids }) => return wait(&list()?, &ids, args.format, warnings),
        Some(Action::Cancel { ids }) => cancel(&list()?, &ids, warnings),
        Some(Action::Forget { ids, ended }) => forget(&list()?, ids, ended, warnings),
        Some(Action::Submit { script }) => submit(&script, &[]),
        Some(Action::Note { key, strategy, list, directory, status }) => {
            let status = status.to_str().and_then(|it| it.parse().ok());
            Ok(List::note(&Tracking { list, key, strategy, directory }, status)?)
        }
    }
    .map(|()| 0)
}

/// Prints the job's id on stdout.
pub fn submit(script: &Path, unset: &[&str]) -> Result<(), Failure> {
    let tracking = Tracking::read(script)?;
    let text = std::fs::read_to_string(script).unwrap_or_default();
    for (variable, option) in OVERRULING.into_iter().filter(|it| !unset.contains(&it.0)) {
        if std::env::var_os(variable).is_some() && text.contains(&format!("#SBATCH --{option}=")) {
            output::warning(&format!("{variable} is set, and overrules the script's --{option}"));
        }
    }
    let submitted = List::submit(script, &tracking, unset)?;
    let (id, directory) = (submitted.id, shown(&tracking.directory));
    if let Some(why) = submitted.unlisted {
        output::warning(&format!("job {id} may be missing from the list: {why}"));
    }
    output::error(&format!(
        "submitted job {id}, which will measure into {directory}; 'perfrig jobs' shows its state"
    ));
    output::result(Format::Text, &id, &format!("{id}\n"))
}

fn warn_of(listing: &Listing, warnings: &Warnings) {
    let unanswered = listing.unanswered.iter().map(Error::to_string);
    listing.damaged.iter().cloned().chain(unanswered).for_each(|it| drop(warnings.warn(&it)));
}

/// Of jobs that share an id, the newest stands for it.
pub fn look(list: &List, ids: &[u64], warnings: &Warnings) -> Result<Vec<Job>, Failure> {
    let listing = list.look(ids)?;
    warn_of(&listing, warnings);
    let newest = |id: &u64| {
        let message = format!("job {id} is not on the list; 'perfrig jobs' shows those that are");
        listing
            .jobs
            .iter()
            .rfind(|job| job.id == *id)
            .cloned()
            .ok_or(Failure { message, status: 2 })
    };
    if ids.is_empty() { Ok(listing.jobs) } else { ids.iter().map(newest).collect() }
}

/// Relative to the current directory, if it lies in that.
pub fn shown(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let inside = path.strip_prefix(here).ok().filter(|it| !it.as_os_str().is_empty());
    inside.unwrap_or(path).display().to_string()
}

pub fn table(jobs: &[Job]) -> String {
    let row = |job: &Job| {
        let time = chrono::DateTime::from_timestamp(job.submitted as i64, 0).unwrap_or_default();
        vec![
            job.id.to_string(),
            job.state.name(),
            job.strategy.clone(),
            time.with_timezone(&chrono::Local).format("%Y-%m-%d %H:%M").to_string(),
            shown(if let [only] = &job.experiments[..] { only } else { &job.directory }.as_path()),
            job.remark.clone().unwrap_or_default(),
        ]
    };
    let heading = ["JOB", "STATE", "STRATEGY", "SUBMITTED", "DIRECTORY"].map(Into::into).into();
    output::table("", &[heading].into_iter().chain(jobs.iter().map(row)).collect::<Vec<_>>())
}

fn print(jobs: &[Job], format: Format) -> Result<(), Failure> {
    let none = "No jobs. 'perfrig run --submit -- PROGRAM' submits one.\n".into();
    output::result(format, &jobs, &if jobs.is_empty() { none } else { table(jobs) })
}

fn wait(list: &List, ids: &[u64], format: Format, warnings: &Warnings) -> Result<u8, Failure> {
    let mut jobs = look(list, ids, warnings)?;
    jobs.retain(|job| !ids.is_empty() || !job.state.is_over());
    if jobs.is_empty() {
        return output::result(format, &jobs, &"No job is waiting or running.\n").map(|()| 0);
    }
    let (spinner, mut pause) = (ProgressBar::new_spinner(), FIRST_PAUSE);
    spinner.enable_steady_tick(Duration::from_millis(200));
    loop {
        let open: Vec<_> = jobs.iter().filter(|job| !job.state.is_over()).collect();
        let Some(first) = open.first() else { break };
        let more =
            if open.len() > 1 { format!(", and {} more", open.len() - 1) } else { "".into() };
        let remark = first.remark.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
        let state = first.state.name();
        spinner.set_message(format!(
            "job {} is {state}{remark}{more}; Ctrl-C ends only the waiting",
            first.id
        ));
        std::thread::sleep(pause);
        pause = pause.mul_f64(1.1).min(LONGEST_PAUSE);

        let mut listing = list.look(&open.iter().map(|job| job.id).collect::<Vec<_>>())?;
        if let Some(at) = listing.unanswered.iter().position(|it| matches!(it, Error::NoSlurm(_))) {
            return Err(listing.unanswered.remove(at).into());
        }
        spinner.suspend(|| warn_of(&listing, warnings));
        for job in jobs.iter_mut().filter(|job| !job.state.is_over()) {
            let message = format!("job {} was taken off the list", job.id);
            let now = listing.jobs.iter().find(|it| it.is(job));
            *job = now.cloned().ok_or(Failure { message, status: 1 })?;
        }
    }
    spinner.finish_and_clear();
    print(&jobs, format)?;
    Ok(u8::from(jobs.iter().any(|job| job.state != State::Completed)))
}

fn cancel(list: &List, ids: &[u64], warnings: &Warnings) -> Result<(), Failure> {
    let mut outcome = Ok(());
    for job in look(list, ids, warnings)? {
        let (id, state) = (job.id, job.state);
        if state == State::Unknown {
            let message =
                format!("job {id} was not cancelled, since Slurm does not answer; try again later");
            outcome = Err(Failure { message, status: 1 });
        } else if state.is_over() {
            output::error(&format!("job {id} is over already: {}", state.name()));
        } else {
            list.cancel(&job)?;
            output::error(&format!("cancelled job {id}"));
        }
    }
    // Slurm's own word is kept while it can be had.
    outcome.and_then(|()| Ok(list.look(ids).map(drop)?))
}

fn forget(list: &List, ids: Vec<u64>, ended: bool, warnings: &Warnings) -> Result<(), Failure> {
    let mut readable = Vec::new();
    for id in ids {
        if !list.forget_damaged(id)? {
            readable.push(id);
        }
    }
    let jobs =
        if ended || !readable.is_empty() { look(list, &readable, warnings)? } else { vec![] };
    for job in jobs.iter().filter(|job| !ended || job.state.is_over()) {
        list.forget(job)?;
        if !job.state.is_over() {
            output::error(&format!(
                "job {0} has not been cancelled; 'scancel {0}' does that",
                job.id
            ));
        }
    }
    Ok(())
}
