//! Whether the threads lacked CPUs, through each other or through other work.

use std::collections::{BTreeMap, BTreeSet};

use perfrig_experiment::PassRecord;
use perfrig_machine::cpus;
use perfrig_sdk::account::{Activity, Entry, Kind};
use perfrig_sdk::check::{Crowding, Evidence, Node, Starvation, Task};

const MOST_THREADS_ON_CPU: f64 = Crowding::MOST_THREADS_ON_CPU;
const MOST_QUEUED: f64 = Starvation::MOST_LOST;
/// Tasks that want less of a CPU lose little by waiting for it.
const LEAST_DEMAND: f64 = 0.6;
/// Of a quota, for the program to have used it up.
const MOST_OF_QUOTA: f64 = 0.8;

/// On how many CPUs they were started.
pub fn allowed<'a>(tasks: impl IntoIterator<Item = &'a Task>) -> f64 {
    let lists: BTreeSet<&str> = tasks.into_iter().map(|task| task.allowed_cpus.as_str()).collect();
    lists.into_iter().filter_map(cpus::parse).flatten().collect::<BTreeSet<_>>().len() as f64
}

/// A quota that is tighter than the CPUs on which the tasks may run.
fn binding_quota(node: &Node) -> Option<f64> {
    node.cpu_quota.filter(|quota| Some(*quota) < node.allowed_cpus)
}

fn is_quota_spent(node: &Node, wall_seconds: f64) -> bool {
    let used = node.sum(|task| task.cpu_seconds).map(|seconds| seconds / wall_seconds);
    binding_quota(node).is_some_and(|quota| used >= Some(MOST_OF_QUOTA * quota))
}

/// Each task, the tasks that have the same CPUs, and all tasks.
fn crowds(node: &Node, wall_seconds: f64) -> Vec<Crowding> {
    let mut crowds = Vec::new();
    let mut alike: BTreeMap<&str, Vec<&Task>> = BTreeMap::new();
    for task in &node.tasks {
        alike.entry(&task.allowed_cpus).or_default().push(task);
        let Some(threads) = task.runnable_threads else { continue };
        let (given, mut crowd) = (allowed([task]), Crowding::default());
        (crowd.who, crowd.threads) = (task.name.clone(), threads);
        crowd.cpus = task.bound_cpus.map_or(given, f64::round);
        crowd.given_cpus = (crowd.cpus < given).then_some(given);
        crowds.push(crowd);
    }
    let groups = alike.into_values().chain([node.tasks.iter().collect()]);
    for tasks in groups.filter(|tasks| tasks.len() > 1) {
        let demands =
            tasks.iter().filter_map(|task| Some(task.runnable_threads? * task.wall_seconds));
        let mut crowd = Crowding::default();
        crowd.who = format!("{} ranks on {}", tasks.len(), node.name);
        (crowd.threads, crowd.cpus) = (demands.sum::<f64>() / wall_seconds, allowed(tasks));
        crowds.push(crowd);
    }
    crowds
}

fn load(crowd: &Crowding) -> f64 {
    crowd.threads / crowd.cpus
}

fn most_crowded(nodes: &[Node], wall_seconds: f64) -> Option<Crowding> {
    let nodes = nodes.iter().filter(|node| !is_quota_spent(node, wall_seconds));
    let all = nodes.flat_map(|node| crowds(node, wall_seconds));
    all.filter(|crowd| crowd.cpus > 0.0).max_by(|a, b| load(a).total_cmp(&load(b)))
}

fn most_starved(nodes: &[Node], wall_seconds: f64) -> Option<Starvation> {
    let lost = |node: &Node| {
        let wanted =
            node.sum(Task::demand).filter(|wanted| *wanted > LEAST_DEMAND * wall_seconds)?;
        let room =
            node.sum(|task| Some(allowed([task]).min(task.bound_cpus.unwrap_or(f64::MAX))))?;
        let possible = wanted.min(room.min(node.allowed_cpus?) * wall_seconds);
        Some(1.0 - node.sum(|task| task.cpu_seconds)? / possible)
    };
    let starved = nodes.iter().filter_map(|node| Some((lost(node)?, node)));
    let (share, node) = starved.max_by(|a, b| a.0.total_cmp(&b.0))?;
    Some(starvation_of(node, share, wall_seconds))
}

fn starvation_of(node: &Node, share: f64, wall_seconds: f64) -> Starvation {
    let mut starvation = Starvation::default();
    (starvation.node, starvation.share) = (node.name.clone(), share);
    starvation.quota = binding_quota(node);
    starvation.is_quota_spent = is_quota_spent(node, wall_seconds);
    starvation
}

/// Sets the crowding and the starvation, from the nodes and the account.
pub fn add_lacks(evidence: &mut Evidence, pass: &PassRecord) {
    let crowd = most_crowded(&evidence.nodes, evidence.wall_seconds);
    let starved = most_starved(&evidence.nodes, evidence.wall_seconds);
    evidence.threads_per_cpu = crowd.as_ref().map(load);
    evidence.lost_cpu_share = starved.as_ref().map(|it| it.share.max(0.0));
    evidence.crowding = crowd.filter(|crowd| load(crowd) > MOST_THREADS_ON_CPU);
    evidence.starvation = starved.filter(|it| it.share > MOST_QUEUED);
    add_short_lacks(evidence, pass);
}

/// The means over a whole run miss a lack of CPUs in a part of it, which the account still shows.
fn add_short_lacks(evidence: &mut Evidence, pass: &PassRecord) {
    let Ok(account) = evidence.account() else { return };
    let (share, wall) = (account.share(Kind::NoCpu), evidence.wall_seconds);
    if share <= MOST_QUEUED || evidence.had_cpus().is_err() {
        return;
    }
    let queued = |task: &Task| task.demand().zip(task.cpu_seconds).map_or(0.0, |(a, b)| a - b);
    let tasks = evidence.nodes.iter().flat_map(|node| node.tasks.iter().map(move |t| (node, t)));
    let Some((node, task)) = tasks.max_by(|a, b| queued(a.1).total_cmp(&queued(b.1))) else {
        return;
    };
    let waits = account.entries.iter().filter(|entry| entry.activity == Activity::WaitingForCpu);
    let sum = |value: fn(&Entry) -> f64| waits.clone().map(value).sum::<f64>();
    let was_full = sum(|wait| wait.spare_cpu_seconds) < 0.1 * sum(|wait| wait.elapsed_seconds);
    let cpus = allowed([task]).min(task.bound_cpus.map_or(f64::MAX, f64::round));
    // The waiting threads' seconds over their part of the wall time is how many threads counted.
    let threads = sum(|wait| wait.thread_seconds) / sum(|wait| wait.seconds);
    let ranks = pass.ranks.iter().filter(|rank| rank.node == node.name);
    let all_work = ranks.filter_map(|rank| rank.node_cpu_seconds).fold(0.0, f64::max);
    let other_work = all_work - node.sum(|task| task.cpu_seconds).unwrap_or(all_work);
    if binding_quota(node).is_some() || other_work > 0.5 * share * wall {
        evidence.starvation = Some(starvation_of(node, share, wall));
    } else if was_full && cpus > 0.0 && threads > MOST_THREADS_ON_CPU * cpus {
        let mut crowd = Crowding::default();
        (crowd.who, crowd.threads, crowd.cpus) = (task.name.clone(), threads, cpus);
        evidence.crowding = Some(crowd);
    }
}
