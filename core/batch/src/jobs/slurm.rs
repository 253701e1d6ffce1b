//! Slurm's commands.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::jobs::Error;
use crate::jobs::state::{Standing, State};

/// The name is last, since it may hold anything.
const COLUMNS: &str =
    "ArrayJobID:|,ArrayTaskID:|,State:|,exit_code:|,SubmitTime:|,RestartCnt:|,Reason:|,Name:";

/// A job that is submitted from within another would take these for its own.
const OF_THE_CALLING_JOB: [&str; 4] =
    ["SLURM_ARRAY_JOB_ID", "SLURM_ARRAY_TASK_ID", "SLURM_ARRAY_TASK_COUNT", "SLURM_RESTART_COUNT"];

/// A job, or one task of an array, as the controller has it.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub id: u64,
    pub task: Option<u32>,
    pub standing: Standing,
    pub submit_time: u64,
    pub reason: String,
    pub name: String,
}

fn failure(program: &'static str, complaint: &str) -> Error {
    match perfrig_machine::find_program(program.as_ref()) {
        Some(_) => Error::Slurm { program, why: complaint.lines().last().unwrap_or("").into() },
        None => Error::NoSlurm(program),
    }
}

fn ask(program: &'static str, arguments: &[&str], cluster: Option<&str>) -> Result<String, Error> {
    let cluster = cluster.map(|name| format!("--clusters={name}"));
    let arguments: Vec<&str> = cluster.as_deref().into_iter().chain(arguments.to_vec()).collect();
    crate::slurm::ask(program, &arguments).map_err(|why| failure(program, &why))
}

fn user() -> String {
    format!("--user={}", rustix::process::getuid().as_raw())
}

/// The cluster that the commands reach from here.
pub fn cluster() -> Result<String, Error> {
    crate::slurm::cluster().map_err(|why| failure("scontrol", &why))
}

/// All of the user's jobs that the controller remembers, or just one of them.
pub fn queue(cluster: Option<&str>, only: Option<&str>) -> Result<Vec<Row>, Error> {
    let which = only.map_or_else(user, |id| format!("--jobs={id}"));
    let arguments = ["--noheader", "--all", "--array", "--states=all", &which, "-O", COLUMNS];
    parse_queue(&ask("squeue", &arguments, cluster)?)
}

/// A line that cannot be read may be the very job, so it is an error.
fn parse_queue(text: &str) -> Result<Vec<Row>, Error> {
    let row = |line: &str| {
        let cells: Vec<&str> = line.splitn(8, '|').map(str::trim).collect();
        let [id, task, state, exit, submitted, restarts, reason, name] = cells[..] else {
            return None;
        };
        Some(Row {
            id: id.parse().ok()?,
            task: task.parse().ok(),
            standing: standing(state, exit, restarts.parse().ok()?),
            submit_time: submitted.parse().ok()?,
            reason: reason.into(),
            name: name.into(),
        })
    };
    let unreadable =
        |line| Error::Slurm { program: "squeue", why: format!("cannot read its line '{line}'") };
    let rows = text.lines().filter(|line| !line.is_empty() && !line.starts_with("CLUSTER: "));
    // A job's name may hold a line break.
    let rows = rows.enumerate().filter(|(at, line)| *at == 0 || line.contains('|'));
    rows.map(|(_, line)| row(line).ok_or_else(|| unreadable(line))).collect()
}

/// `exit` is `CODE:SIGNAL`, or a status as `wait` gives it.
fn standing(state: &str, exit: &str, restarts: u32) -> Standing {
    let state = State::from_slurm(state);
    let parts = match exit.split_once(':') {
        Some((code, signal)) => code.parse::<u32>().ok().zip(signal.parse::<u32>().ok()),
        None => exit.parse::<u32>().ok().map(|status| (status >> 8, status & 0x7f)),
    };
    let status = parts.map(|(code, signal)| if signal > 0 { signal | 128 } else { code });
    let exit_status = status.and_then(|status| u8::try_from(status).ok());
    let is_its_own = matches!(state, State::Completed | State::Failed);
    Standing { state, exit_status: exit_status.filter(|_| is_its_own), restarts }
}

/// How a job ended, from slurmdbd or else from the log of completed jobs, if the site has either.
pub fn accounted(cluster: Option<&str>, id: u64, name: &str, since: u64) -> Option<Standing> {
    let (user, job) = (user(), format!("--jobs={id}"));
    let columns = "--format=JobID,State,ExitCode,End,JobName";
    let arguments = ["--completion", "-nPXD", "--starttime=1971-01-01", columns, &user, &job];
    let text =
        ask("sacct", &arguments[1..], cluster).or_else(|_| ask("sacct", &arguments, cluster));
    let record = |line: &str| {
        let cells: Vec<&str> = line.splitn(5, '|').collect();
        let [number, state, exit, end, its_name] = cells[..] else { return None };
        let fits =
            number.parse() == Ok(id) && its_name == name && end.parse::<u64>().ok()? >= since;
        fits.then(|| standing(state, exit, 0)).filter(|found| found.state.is_over())
    };
    // Several mean a requeue or a reused id, which cannot be told apart.
    let records: Vec<_> = text.ok()?.lines().filter_map(record).collect();
    <[Standing; 1]>::try_from(records).ok().map(|[only]| only)
}

pub fn cancel(cluster: Option<&str>, id: u64) -> Result<(), Error> {
    ask("scancel", &[&id.to_string()], cluster).map(drop)
}

/// Gives the job's id, and its cluster if sbatch names one. sbatch's stderr is the caller's.
///
/// `unset` are variables that would overrule the script's `#SBATCH` lines.
pub fn submit(script: &Path, unset: &[&str]) -> Result<(u64, Option<String>), Error> {
    let mut sbatch = Command::new("sbatch");
    for name in unset.iter().chain(&OF_THE_CALLING_JOB) {
        sbatch.env_remove(name);
    }
    sbatch.arg("--parsable").arg(script).stdin(Stdio::null()).stderr(Stdio::inherit());
    let output = sbatch.output().map_err(|why| failure("sbatch", &why.to_string()))?;
    let text = String::from_utf8_lossy(&output.stdout);
    // A site's wrapper may add lines, or drop the flag.
    let id = |line: &str| {
        let line = line.trim().trim_start_matches("Submitted batch job ");
        let (id, cluster) =
            line.split_once(';').map_or((line, None), |(id, name)| (id, Some(name)));
        Some((id.parse().ok()?, cluster.map(Into::into)))
    };
    // With `#SBATCH --wait` the status is the job's.
    text.lines().rev().find_map(id).ok_or_else(|| match text.trim() {
        "" if !output.status.success() => Error::Refused,
        text => Error::Slurm { program: "sbatch", why: format!("it gave no job id: {text}") },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_of_an_exit_status_are_read() {
        let rows = parse_queue(
            "CLUSTER: a\n1|N/A|FAILED|768|5|0|NonZeroExitCode|a|b\n\
             2|7|FAILED|0:9|5|2|None|x\n3|N/A|CANCELLED|36608|5|0|None|x\ny\n4|N/A|NEW|0|5|0|None|x\n",
        );
        let rows = rows.unwrap();
        let seen: Vec<_> = rows
            .iter()
            .map(|row| (row.task, row.standing.state, row.standing.exit_status))
            .collect();
        let expected = [
            (None, State::Failed, Some(3)),
            (Some(7), State::Failed, Some(137)),
            (None, State::Cancelled, None),
            (None, State::Pending, None),
        ];
        assert_eq!((&seen[..], &*rows[0].name), (&expected[..], "a|b"));
        assert!(parse_queue("1 PENDING").is_err());
    }
}
