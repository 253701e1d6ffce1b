//! Too many CPUs for the threads, or too few. Both go by the threads that wanted to run, so other
//! work on the node does not change the answer.

use std::collections::{BTreeMap, BTreeSet};

use perfrig_machine::cpus;

use super::{Evidence, Finding, Judgement};
use crate::format::{counted, number, percent};
use crate::usage::{Node, Task, Usage};

const LEAST_USE: f64 = 0.6;
const MOST_THREADS_ON_CPU: f64 = 1.4;
const MOST_QUEUED: f64 = 0.2;
/// Of a quota, for the program to have used it up.
const MOST_OF_QUOTA: f64 = 0.8;

fn allowed<'a>(tasks: impl IntoIterator<Item = &'a Task>) -> f64 {
    let lists: BTreeSet<&str> = tasks.into_iter().map(|task| task.allowed.as_str()).collect();
    lists.into_iter().filter_map(cpus::parse).flatten().collect::<BTreeSet<_>>().len() as f64
}

/// Outside a batch job, a program is held only to what it was asked to use.
fn expected(usage: &Usage, node: &Node) -> f64 {
    let asked = node.tasks.len() as f64 * f64::from(usage.threads.unwrap_or(1));
    let cpus = node.allocated_cpus.unwrap_or_else(|| {
        Some(allowed(&node.tasks)).filter(|it| *it > 0.0).map_or(asked, |it| it.min(asked))
    });
    node.cpu_quota.map_or(cpus, |quota| cpus.min(quota.ceil()))
}

/// A quota that is tighter than the CPUs on which the tasks may run.
fn binding_quota(node: &Node) -> Option<f64> {
    node.cpu_quota.filter(|quota| *quota < allowed(&node.tasks))
}

/// The quota, if the tasks used it up. More CPUs would then not help them.
fn spent_quota(usage: &Usage, node: &Node) -> Option<f64> {
    let used = node.sum(|task| task.cpu_seconds)? / usage.seconds;
    binding_quota(node).filter(|quota| used >= MOST_OF_QUOTA * quota)
}

pub fn idle(evidence: &Evidence) -> Judgement {
    let usage = evidence.usage()?;
    let total = |value: fn(&Task) -> Option<f64>| {
        let seconds = usage.tasks().map(value).sum::<Option<f64>>();
        seconds.map(|it| it / usage.seconds).ok_or("it needs the whole CPU time of every task")
    };
    let (wanted, used) = (total(Task::demand)?, total(|task| task.cpu_seconds)?);
    let cpus: f64 = usage.nodes.iter().map(|node| expected(usage, node)).sum();
    let cores = |node: &Node| {
        let cores = expected(usage, node) / node.threads_per_core.unwrap_or(1.0);
        cores.max((node.tasks.len() as f64).min(expected(usage, node)))
    };
    if wanted >= LEAST_USE * usage.nodes.iter().map(cores).sum::<f64>() {
        return Ok(None);
    }
    let is_allocated = usage.nodes.iter().any(|node| node.allocated_cpus.is_some());
    if usage.nodes.iter().any(super::gpu::is_at_work) {
        return Err("the work is on the GPUs, for which the CPUs may wait".into());
    }
    let text = format!(
        "On average the program kept {used:.2} of its {}{} busy ({}).",
        counted(cpus.round(), "CPU"),
        if is_allocated { " in the allocation" } else { "" },
        percent(used / cpus),
    );
    // Where a cause has been found too, that comes first.
    let (weight, plot) = (0.5 * (1.0 - wanted / cpus), evidence.commands.plot("CPUUtilization"));
    match wanted < LEAST_USE * usage.tasks().count() as f64 {
        true => Finding::new(weight, "The program mostly waits", text)
            .next("See when it waits, and for what: input, a lock or another process.", plot),
        false => Finding::new(weight, "Cores are allocated but idle", text)
            .next("Ask for fewer CPUs, or start more ranks or threads to use them.", plot),
    }
}

/// Tasks that compete for some CPUs.
struct Crowd {
    who: String,
    threads: f64,
    cpus: f64,
    /// How many it was started on, if its threads confined themselves to fewer.
    given: Option<f64>,
}

fn crowds(usage: &Usage, node: &Node) -> Vec<Crowd> {
    let mut crowds = Vec::new();
    let mut alike: BTreeMap<&str, Vec<&Task>> = BTreeMap::new();
    for task in &node.tasks {
        alike.entry(&task.allowed).or_default().push(task);
        let given = allowed([task]);
        let cpus = task.bound.map_or(given, f64::round);
        let (who, given) = (task.name.clone(), (cpus < given).then_some(given));
        crowds.extend(task.runnable.map(|threads| Crowd { who, threads, cpus, given }));
    }
    for tasks in alike.into_values().chain([node.tasks.iter().collect()]).filter(|it| it.len() > 1)
    {
        let seconds: f64 = tasks.iter().filter_map(|it| Some(it.runnable? * it.seconds)).sum();
        let who = format!("{} ranks on {}", tasks.len(), node.name);
        crowds.push(Crowd {
            who,
            threads: seconds / usage.seconds,
            cpus: allowed(tasks),
            given: None,
        });
    }
    crowds
}

pub fn crowded(evidence: &Evidence) -> Judgement {
    let usage = evidence.usage()?;
    if usage.tasks().all(|task| task.runnable.is_none()) {
        return Err("it needs the scheduler's account of each thread".into());
    }
    let load = |crowd: &Crowd| crowd.threads / crowd.cpus;
    let nodes = usage.nodes.iter().filter(|node| spent_quota(usage, node).is_none());
    let all = nodes.flat_map(|node| crowds(usage, node)).filter(|it| it.cpus > 0.0);
    let worst = all.max_by(|a, b| load(a).total_cmp(&load(b)));
    let Some(crowd) = worst.filter(|it| load(it) > MOST_THREADS_ON_CPU) else { return Ok(None) };
    let text = format!(
        "On average {:.1} threads of {} were ready to run, on {}.",
        crowd.threads,
        crowd.who,
        counted(crowd.cpus, "CPU"),
    );
    let advice = match crowd.given {
        Some(given) => format!(
            "It was started on {given} CPUs and bound itself to fewer: \
             check OMP_PLACES, OMP_PROC_BIND and taskset."
        ),
        None => "Start fewer threads or ranks, or give them more CPUs \
                 (srun --cpus-per-task, mpirun --bind-to)."
            .into(),
    };
    // It explains an imbalance and idle cores, so it comes before them.
    Finding::new(2.0 - 1.0 / load(&crowd), "Threads are crowded onto too few CPUs", text)
        .next(advice, "perfrig topology".into())
}

/// The node where other work took most of the CPU time that the program could have had, with
/// that share, if it is notable.
pub fn most_taken(usage: &Usage) -> Option<(f64, &Node)> {
    let share = |node: &Node| {
        let wanted = node.sum(Task::demand).filter(|it| *it > LEAST_USE * usage.seconds)?;
        let room = node.sum(|task| Some(allowed([task]).min(task.bound.unwrap_or(f64::MAX))))?;
        let possible = wanted.min(room.min(allowed(&node.tasks)) * usage.seconds);
        Some(1.0 - node.sum(|task| task.cpu_seconds)? / possible)
    };
    let nodes = usage.nodes.iter().filter_map(|node| Some((share(node)?, node)));
    nodes.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|it| it.0 > MOST_QUEUED)
}

/// Threads that wait although there are CPUs enough for them wait for something else to finish.
pub fn contended(evidence: &Evidence) -> Judgement {
    if crowded(evidence)?.is_some() {
        return Err("the program's own threads wait for each other's CPUs".into());
    }
    let usage = evidence.usage()?;
    let Some((share, node)) = most_taken(usage) else { return Ok(None) };
    let text = format!(
        "On {}, the program's threads got no CPU for {} of the time in which they were ready to \
         run. That stretches all wall times, and any waiting in MPI or OpenMP.",
        node.name,
        percent(share),
    );
    let (weight, again) = (1.0 + share, evidence.commands.again());
    let of_quota = |quota| format!("{text} Its control group's CPU quota is {}.", number(quota));
    let raise = "Raise the quota (docker --cpus, a pod's CPU limit, systemd's CPUQuota)";
    match (spent_quota(usage, node), binding_quota(node)) {
        (Some(quota), _) => {
            Finding::new(weight, "A CPU quota holds the program back", of_quota(quota))
                .next(format!("{raise}, or start no more threads than it has CPUs."), again)
        }
        (None, Some(quota)) => {
            Finding::new(weight, "Other work or a quota took the CPUs", of_quota(quota))
                .next(format!("{raise}, and measure again on CPUs of your own."), again)
        }
        (None, None) => Finding::new(weight, "Other work took the CPUs", text)
            .next("Measure again on CPUs of your own, as with sbatch --exclusive.", again),
    }
}
