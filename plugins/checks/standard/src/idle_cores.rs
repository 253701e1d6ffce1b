//! CPUs and threads that were asked for, and got no work. A thread that waits for a CPU, a lock or
//! a file has work, and other checks tell of its waiting.

use perfrig_sdk::Options;
use perfrig_sdk::account::{Activity, Kind};
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit, Node, Task};
use perfrig_settings::format::{counted, percent};

use crate::feeding::Feeding;
use crate::gpu_use::{LEAST_PERCENT, gpu_uses};
use crate::group::Stake;
use crate::times::Times;
use crate::words::place;

export_check!(IdleCores, "idle_cores", "Idle cores or threads");

const LEAST_USE: f64 = 0.6;
const USE: Limit = Limit::share("cores with work", LEAST_USE).or_less();

/// Outside a batch job, a program is held only to what it was asked to use.
fn expected_cpus(evidence: &Evidence, node: &Node) -> f64 {
    let asked = node.tasks.len() as f64 * f64::from(evidence.threads.unwrap_or(1));
    let cpus = node.allocated_cpus.unwrap_or(asked.min(node.allowed_cpus.unwrap_or(asked)));
    node.cpu_quota.map_or(cpus, |quota| cpus.min(quota.ceil()))
}

/// How many threads of all ranks had work, on average.
fn engaged(times: &Times) -> f64 {
    let is_pool = |call: &str| {
        ["critical", "lock", "atomic", "ordered"].iter().all(|word| !call.contains(word))
    };
    let team = times.select(|it| it.activity == Activity::OpenMp && is_pool(&it.place.call));
    let workers = times.account.workers;
    let rest = workers - team.sum(|entry| entry.thread_seconds) / times.wall;
    // Where one thread works throughout, the others of its OpenMP team have had nothing.
    let is_lone = (0.9..1.1).contains(&rest);
    let is_lopsided = match &times.evidence.team {
        Some(all) => all.load_balance * all.workers.len() as f64 <= 1.1 * times.ranks(),
        None => times.own_seconds(&team) > 0.3 * team.seconds(),
    };
    times.ranks() * if is_lone && is_lopsided { rest } else { workers }
}

fn unused(times: &Times, engaged: f64, cpus: f64, mut text: String) -> Option<Finding> {
    let evidence = times.evidence;
    let (working, asked) = (engaged / times.ranks(), evidence.threads.map_or(1.0, f64::from));
    let had = evidence.tasks().filter_map(|task| task.peak_threads).reduce(f64::max);
    let work = times.hottest();
    let at = work.map_or(String::new(), |work| format!(" in {}", place(work)));
    let (title, advice) = match had {
        _ if times.is_python() && times.account.share(Kind::Locks) < Finding::LEAST_SHARE => (
            "Cores are allocated but idle",
            format!(
                "Ask for fewer CPUs, or divide the work{at} among processes, with multiprocessing \
                 or mpi4py. Of NumPy, only the linear algebra uses several threads."
            ),
        ),
        _ if working >= LEAST_USE * asked || times.is_python() => (
            "Cores are allocated but idle",
            match times.account.share(Kind::Locks) >= Finding::LEAST_SHARE {
                true => "Ask for fewer CPUs: its threads wait for each other already.".into(),
                false => format!(
                    "Ask for fewer CPUs, or divide the work{at} among more ranks or threads."
                ),
            },
        ),
        Some(had) if had < LEAST_USE * asked => {
            text += &format!(" {asked} threads were asked for, but it never had more than {had}.");
            let advice = format!(
                "Check that it was built with -fopenmp and a threaded library, and that the work{at} \
                 is in a parallel region; or ask for fewer threads."
            );
            ("Threads were asked for but never started", advice)
        }
        _ => {
            text += &format!(" Of the {asked} threads that were asked for, {working:.1} had work.");
            let advice = format!("Divide the work{at} among the threads, or ask for fewer.");
            ("Threads were asked for but hardly worked", advice)
        }
    };
    if let Some(work) = work {
        text += &format!(" The heaviest work is{at}.{}", times.line_hint([work]));
    }
    // More threads shorten only the time on a CPU, and that of the team that waits for it.
    let team = times.select(|entry| entry.activity == Activity::OpenMp);
    let kinds = [Kind::Compute, Kind::Kernel, Kind::Memory];
    let busy = times.wall * kinds.iter().map(|kind| times.account.share(*kind)).sum::<f64>();
    let mut stake = Stake::default();
    stake.add((busy + times.own_seconds(&team)) * (1.0 - engaged / cpus), &team);
    // Where it mostly waits, the cause of that comes first and idle cores are its symptom.
    let waits = times.waits();
    if times.share(times.own_seconds(&waits)) > 0.4 {
        stake.add(0.0, &waits);
    }
    let finding =
        times.matters(stake.seconds).then(|| times.finding(stake, title.into(), text, advice))?;
    Some(finding.command(evidence.commands.plot("CPUUtilization")))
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
        let times = Times::if_mostly_known(evidence);
        let engaged = times.as_ref().map_or(wanted, engaged);
        let cores = |node: &Node| {
            let cpus = expected_cpus(evidence, node);
            (cpus / node.threads_per_core.unwrap_or(1.0)).max(cpus.min(node.tasks.len() as f64))
        };
        if !USE.is_reached_by((engaged / nodes.iter().map(cores).sum::<f64>()).min(1.0)) {
            return Ok(vec![]);
        }
        let feeds_gpu =
            Feeding::new(evidence).is_ok_and(|it| it.window > 0.5 * evidence.wall_seconds);
        if feeds_gpu
            || nodes.iter().flat_map(gpu_uses).any(|gpu| gpu.percent >= 2.0 * LEAST_PERCENT)
        {
            return Err("the work is on the GPUs, for which the CPUs may wait".into());
        }
        let cpus: f64 = nodes.iter().map(|node| expected_cpus(evidence, node)).sum();
        let is_allocated = nodes.iter().any(|node| node.allocated_cpus.is_some());
        let (count, share) = (counted(cpus.round(), "CPU"), percent(used / cpus));
        let text = match is_allocated {
            true => format!(
                "On average the program kept {used:.2} of its {count} in the allocation busy ({share})."
            ),
            false => format!(
                "On average the program kept {used:.2} CPUs busy. With the ranks and threads that \
                 were asked for, it could keep {count} busy."
            ),
        };
        if let Some(times) = times {
            // To Python, OMP_NUM_THREADS is a limit for its libraries, and asks for nothing.
            if times.is_python() && !is_allocated {
                return Ok(vec![]);
            }
            return Ok(Vec::from_iter(unused(&times, engaged, cpus, text)));
        }
        // Without an account the cause is not known. Where one has been found, that comes first.
        let share = 0.5 * (1.0 - wanted / cpus).max(0.0);
        let finding = if wanted < LEAST_USE * evidence.tasks().count() as f64 {
            evidence.had_cpus()?;
            if evidence.account.is_some() {
                return Err("most of the time could not be attributed".into());
            }
            Finding::new(share, "The program mostly waits", text)
                .advice("See when it waits, and for what: input, a lock or another process.")
        } else {
            Finding::new(share, "Cores are allocated but idle", text).advice(
                "Ask for fewer CPUs. More ranks or threads can use them only if those that it has \
                 do not wait for each other.",
            )
        };
        Ok(vec![finding.command(evidence.commands.plot("CPUUtilization")).without_gain()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::planted::*;

    fn with_four_threads(entries: &[perfrig_sdk::account::Entry], started: f64) -> Evidence {
        let mut evidence = run(entries.to_vec());
        (evidence.threads, evidence.nodes[0].tasks[0].peak_threads) = (Some(4), Some(started));
        evidence
    }

    #[test]
    fn threads_without_work_are_told_from_threads_that_wait_for_a_lock() {
        let work = entry(Computing, "step", 7, 100.0);
        let (share, words) = only(plugin, &with_four_threads(&[work], 1.0));
        assert!(share == 75.0 && words.contains("never started"), "{words}");
        assert!(words.contains("step (solver.c:7)"), "{words}");

        let beside = |activity| {
            let all = [entry(Computing, "step", 7, 25.0), entry(activity, "wait", 9, 75.0)];
            with_four_threads(&all.map(|entry| among(4.0, entry)), 4.0)
        };
        assert!(only(plugin, &beside(OpenMp)).1.contains("hardly worked"));
        assert_eq!(findings(plugin, &beside(Lock)), []);
        assert_eq!(findings(plugin, &beside(WaitingForCpu)), []);
        assert_eq!(findings(plugin, &with_four_threads(&[entry(Sleep, "nap", 3, 100.0)], 1.0)), []);
    }

    #[test]
    fn python_is_held_to_an_allocation_only() {
        let mut evidence = with_four_threads(&[native(NUMPY, "step", 7, 100.0)], 1.0);
        evidence.nodes[0].allocated_cpus = None;
        assert_eq!(findings(plugin, &evidence), []);
        evidence.nodes[0].allocated_cpus = Some(4.0);
        let words = only(plugin, &evidence).1;
        assert!(words.contains("multiprocessing") && !words.contains("openmp"), "{words}");
    }
}
