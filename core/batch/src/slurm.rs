//! The Slurm job around this process.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use perfrig_experiment::Job;
use rustix::fs::{MemfdFlags, memfd_create};

use crate::environment::{is_batch_script, number, variable};
use crate::hydra::Proxy;

/// Slurm's own steps, such as the interactive one, are numbered from here.
const FIRST_SPECIAL_STEP: u32 = 0xffff_fff0;
/// The commands try again for a minute and more when the controller is down.
const TIMEOUT: Duration = Duration::from_secs(20);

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
    command.args(arguments).env("SLURM_TIME_FORMAT", "%s").stdin(Stdio::null());
    finish(command).map_err(|error| error.to_string())?
}

/// Gives its stdout if it succeeds, and else its stderr.
fn finish(mut command: Command) -> io::Result<Result<String, String>> {
    let memory = || memfd_create("answer", MemfdFlags::CLOEXEC).map(File::from);
    let (stdout, stderr) = (memory()?, memory()?);
    let mut child = command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).spawn()?;
    let start = Instant::now();
    let status = loop {
        match child.try_wait()? {
            Some(status) => break status,
            None if start.elapsed() < TIMEOUT => std::thread::sleep(Duration::from_millis(5)),
            None => {
                child.kill().and_then(|()| child.wait())?;
                return Err(io::Error::other(format!("no answer in {} s", TIMEOUT.as_secs())));
            }
        }
    };
    let (mut file, mut bytes) = (if status.success() { stdout } else { stderr }, Vec::new());
    file.rewind().and_then(|()| file.read_to_end(&mut bytes))?;
    let text = String::from_utf8_lossy(&bytes).into();
    Ok(if status.success() { Ok(text) } else { Err(text) })
}

/// The cluster that the commands reach from here.
pub fn cluster() -> Result<String, String> {
    let name = |line: &str| {
        let (key, value) = line.split_once('=')?;
        (key.trim() == "ClusterName").then(|| value.trim().to_owned())
    };
    ask("scontrol", &["show", "config"])?.lines().find_map(name).ok_or("it names no cluster".into())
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
