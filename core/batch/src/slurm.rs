//! The Slurm job around this process.

use std::process::{Command, Stdio};

use perfrig_experiment::Job;

use crate::hydra::Proxy;
use crate::rank::variable;

/// Slurm's own steps, such as the interactive one, are numbered from here.
const FIRST_SPECIAL_STEP: u32 = 0xffff_fff0;

/// `None` outside a step that `srun` started.
pub(crate) fn step_number() -> Option<u32> {
    variable("SLURM_STEP_ID")?.parse().ok().filter(|step| *step < FIRST_SPECIAL_STEP)
}

pub fn this_job() -> Option<Job> {
    let id = variable("SLURM_JOB_ID")?.parse().ok()?;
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

/// What a command prints, or its complaint.
fn ask(program: &str, arguments: &[&str]) -> Result<String, String> {
    let mut command = Command::new(program);
    // They would filter the answer.
    let filters = std::env::vars_os().map(|(name, _)| name);
    for name in filters.filter(|name| name.as_encoded_bytes().starts_with(b"SQUEUE_")) {
        command.env_remove(name);
    }
    let output = command.args(arguments).stdin(Stdio::null()).output();
    let output = output.map_err(|error| error.to_string())?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

/// True only if the job's own cluster says that its step is over. Ask only about one's own jobs,
/// since those of others may be hidden.
pub fn step_has_ended(job: &Job) -> bool {
    let Some(step) = &job.step else { return false };
    let is_its_cluster =
        |line: &str| line.split_whitespace().eq(["ClusterName", "=", job.cluster.as_str()]);
    if !ask("scontrol", &["show", "config"]).is_ok_and(|it| it.lines().any(is_its_cluster)) {
        return false;
    }
    let id = job.id.to_string();
    let listed = |more: &[&str], is_it: &dyn Fn(&str) -> bool| match ask(
        "squeue",
        &[&["--noheader", "--all", "--jobs", &id], more].concat(),
    ) {
        Ok(lines) => lines.lines().any(|line| is_it(line.trim())),
        Err(complaint) => !complaint.contains("Invalid job id"),
    };
    // A pending job has been requeued.
    let runs = |line: &str| line.split_once(' ').is_some_and(|it| it.0 == id && it.1 != "PENDING");
    let is_step = |line: &str| line.rsplit_once('.').is_some_and(|it| it.1 == step);
    !listed(&["--format", "%A %T"], &runs)
        || (step != "batch" && !listed(&["--steps", "--format", "%i"], &is_step))
}
