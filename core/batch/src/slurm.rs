//! The Slurm job around this process.

use std::process::Command;

use perfrig_experiment::Job;

use crate::environment::{is_batch_script, number, variable};
use crate::hydra::Proxy;
use crate::output::output;

/// Slurm's own steps, such as the interactive one, are numbered from here.
const FIRST_SPECIAL_STEP: u32 = 0xffff_fff0;

/// `None` outside a step that `srun` started.
pub(crate) fn step_number() -> Option<u32> {
    number("SLURM_STEP_ID").filter(|step| *step < FIRST_SPECIAL_STEP && !is_batch_script())
}

pub fn this_job() -> Option<Job> {
    let id = number("SLURM_JOB_ID")?;
    let batch = || (variable("ENVIRONMENT")? == "BATCH").then(|| "batch".into());
    let array = variable("SLURM_ARRAY_JOB_ID").zip(variable("SLURM_ARRAY_TASK_ID"));
    Some(Job {
        cluster: variable("SLURM_CLUSTER_NAME").unwrap_or_default(),
        id,
        step: step_number().map(|step| step.to_string()).or_else(batch),
        array_task: array.map(|(job, task)| format!("{job}_{task}")),
    })
}

/// What Slurm calls this node.
pub fn node_name() -> Option<String> {
    let name = variable("SLURMD_NODENAME")?;
    // MPICH's launcher gives every rank the name of its own node.
    match variable("PMI_RANK").and_then(|_| Proxy::above()) {
        Some(proxy) => proxy.variable("SLURMD_NODENAME"),
        None => Some(name),
    }
}

/// What one of Slurm's commands prints, with times in Unix seconds, or its complaint.
pub fn ask(program: &str, arguments: &[&str]) -> Result<String, String> {
    let mut command = Command::new(program);
    // They would filter the answer.
    let prefix = format!("{}_", program.to_ascii_uppercase());
    let filters = std::env::vars_os().map(|(name, _)| name);
    for name in filters.filter(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
        command.env_remove(name);
    }
    command.args(arguments).env("SLURM_TIME_FORMAT", "%s");
    let answer = output(&mut command).map_err(|error| error.to_string())?;
    if answer.has_succeeded { Ok(answer.stdout) } else { Err(answer.stderr) }
}

fn setting(name: &str) -> Result<Option<String>, String> {
    let value = |line: &str| {
        let (key, value) = line.split_once('=')?;
        (key.trim() == name).then(|| value.trim().to_owned())
    };
    Ok(ask("scontrol", &["show", "config"])?.lines().find_map(value))
}

/// The cluster that the commands reach from here.
pub fn cluster() -> Result<String, String> {
    setting("ClusterName")?.ok_or("it names no cluster".into())
}

/// The value that `srun --mpi` has unless it is given. `None` if that serves no MPI.
pub(crate) fn default_mpi_type() -> Option<String> {
    let name = variable("SLURM_MPI_TYPE").or_else(|| setting("MpiDefault").ok()?);
    name.filter(|name| !["", "none", "(null)"].contains(&name.as_str()))
}

/// The words of `srun --mpi=list`, which older versions print on stderr.
pub(crate) fn mpi_types() -> Vec<String> {
    let answer = output(Command::new("srun").arg("--mpi=list"));
    let text = answer.map(|answer| answer.stdout + &answer.stderr).unwrap_or_default();
    text.lines().filter_map(|line| line.split_whitespace().last()).map(Into::into).collect()
}

/// `None` unless the job's own cluster can say. Ask only about one's own jobs, since those of
/// others may be hidden.
pub fn step_has_ended(job: &Job) -> Option<bool> {
    let step = job.step.as_ref()?;
    cluster().ok().filter(|name| *name == job.cluster)?;
    let id = job.id.to_string();
    let of_job = ["--noheader", "--all", "--jobs", &id];
    let listed = |more: &[&str]| match ask("squeue", &[&of_job, more].concat()) {
        Ok(lines) => Some(lines),
        Err(complaint) => complaint.contains("Invalid job id").then(String::new),
    };
    let jobs = listed(&["--format", "%A %T"])?;
    let state = jobs.lines().find_map(|line| line.trim().strip_prefix(&id)?.strip_prefix(' '));
    let is_step = |line: &str| line.trim().rsplit_once('.').is_some_and(|(_, end)| end == step);
    match state {
        // A pending job has been requeued.
        None | Some("PENDING") => Some(true),
        _ if step != "batch" && !listed(&["--steps", "--format", "%i"])?.lines().any(is_step) => {
            Some(true)
        }
        Some("RUNNING" | "SUSPENDED" | "STOPPED") => Some(false),
        // A node that hangs can keep it completing for hours.
        Some(_) => None,
    }
}
