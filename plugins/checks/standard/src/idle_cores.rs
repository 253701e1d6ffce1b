//! Too many CPUs for the threads that want to run, so other work does not change the answer.

use perfrig_sdk::Options;
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Node, Task};
use perfrig_settings::format::{counted, percent};

use crate::gpu_use::{LEAST_PERCENT, gpu_uses};

export_check!(IdleCores, "idle_cores", "Idle cores");

const LEAST_USE: f64 = 0.6;

/// Outside a batch job, a program is held only to what it was asked to use.
fn expected_cpus(evidence: &Evidence, node: &Node) -> f64 {
    let asked = node.tasks.len() as f64 * f64::from(evidence.threads.unwrap_or(1));
    let cpus = node.allocated_cpus.unwrap_or(asked.min(node.allowed_cpus.unwrap_or(asked)));
    node.cpu_quota.map_or(cpus, |quota| cpus.min(quota.ceil()))
}

struct IdleCores;

impl Check for IdleCores {
    const ORDER: u32 = 50;

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        let nodes = evidence.nodes()?;
        let total = |value: fn(&Task) -> Option<f64>| {
            let seconds = evidence.tasks().map(value).sum::<Option<f64>>();
            let cpus = seconds.map(|seconds| seconds / evidence.wall_seconds);
            cpus.filter(|cpus| cpus.is_finite()).ok_or("it needs the whole CPU time of every task")
        };
        let (wanted, used) = (total(Task::demand)?, total(|task| task.cpu_seconds)?);
        let cores = |node: &Node| {
            let cpus = expected_cpus(evidence, node);
            (cpus / node.threads_per_core.unwrap_or(1.0)).max(cpus.min(node.tasks.len() as f64))
        };
        if wanted >= LEAST_USE * nodes.iter().map(cores).sum::<f64>() {
            return Ok(vec![]);
        }
        if nodes.iter().flat_map(gpu_uses).any(|gpu| gpu.percent >= 2.0 * LEAST_PERCENT) {
            return Err("the work is on the GPUs, for which the CPUs may wait".into());
        }
        let cpus: f64 = nodes.iter().map(|node| expected_cpus(evidence, node)).sum();
        let is_allocated = nodes.iter().any(|node| node.allocated_cpus.is_some());
        let text = format!(
            "On average the program kept {used:.2} of its {}{} busy ({}).",
            counted(cpus.round(), "CPU"),
            if is_allocated { " in the allocation" } else { "" },
            percent(used / cpus),
        );
        // Where a cause has been found too, that comes first.
        let share = 0.5 * (1.0 - wanted / cpus).max(0.0);
        let finding = match wanted < LEAST_USE * evidence.tasks().count() as f64 {
            true => Finding::new(share, "The program mostly waits", text)
                .advice("See when it waits, and for what: input, a lock or another process."),
            false => Finding::new(share, "Cores are allocated but idle", text)
                .advice("Ask for fewer CPUs, or start more ranks or threads to use them."),
        };
        Ok(vec![finding.command(evidence.commands.plot("CPUUtilization"))])
    }
}
