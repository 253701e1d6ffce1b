//! What this process inherits: its variables, and the process that Slurm started.
//!
//! The variables alone do not say what that process is. Slurm passes on those of the place from
//! which `srun` or `sbatch` was called, and replaces only some.

use std::fs;

use perfrig_machine::process::Stat;

/// The variables that hold a job's id, in Slurm, PBS and LSF.
pub const JOB_IDS: [&str; 3] = ["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"];

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

pub fn number<T: std::str::FromStr>(name: &str) -> Option<T> {
    variable(name)?.parse().ok()
}

fn command_has(pid: u32, text: &str) -> bool {
    let words = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&words).contains(text)
}

/// The script may have replaced itself, and its parent may be hidden, so both are asked.
pub fn is_batch_script() -> bool {
    number("SLURM_TASK_PID").is_some_and(|task| {
        command_has(task, "/slurm_script\0")
            || Stat::of(task).is_some_and(|stat| command_has(stat.parent, ".batch]"))
    })
}

/// Whether it is that of `srun --pty`, and not this process itself. In doubt it is.
pub fn is_interactive_shell() -> bool {
    let has_terminal = |task| match fs::read_link(format!("/proc/{task}/fd/0")) {
        Ok(input) => input.starts_with("/dev/pts"),
        Err(_) => true,
    };
    variable("SLURM_PTY_PORT").is_some()
        && number("SLURM_TASK_PID")
            .is_none_or(|task: u32| task != std::process::id() && has_terminal(task))
}
