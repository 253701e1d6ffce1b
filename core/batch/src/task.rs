//! The process that Slurm started, from which this one descends.
//!
//! Its variables alone do not say what it is. Slurm passes on those of the place from which `srun`
//! or `sbatch` was called, and replaces only some.

use std::fs;

use perfrig_machine::process::Stat;

use crate::rank::variable;

fn id() -> Option<u32> {
    variable("SLURM_TASK_PID")?.parse().ok()
}

fn command_has(pid: u32, text: &str) -> bool {
    let words = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&words).contains(text)
}

/// The script may have replaced itself, and its parent may be hidden, so both are asked.
pub fn is_batch_script() -> bool {
    id().is_some_and(|task| {
        command_has(task, "/slurm_script\0")
            || Stat::of(task).is_some_and(|it| command_has(it.parent, ".batch]"))
    })
}

/// Whether it is that of `srun --pty`, and not this process itself. In doubt it is.
pub fn is_interactive_shell() -> bool {
    let has_terminal = |task| match fs::read_link(format!("/proc/{task}/fd/0")) {
        Ok(input) => input.starts_with("/dev/pts"),
        Err(_) => true,
    };
    variable("SLURM_PTY_PORT").is_some()
        && id().is_none_or(|task| task != std::process::id() && has_terminal(task))
}
