//! Time that ranks and threads lose to each other.

use super::{Evidence, Finding, Judgement};
use crate::calls::{Parallel, Worker};
use crate::format::{percent, quantity, shortened};
use crate::usage::Task;

const LEAST_BALANCE: f64 = 0.8;
const MOST_MPI: f64 = 0.2;
const TITLE: &str = "The load is unevenly spread";

fn seconds(value: f64) -> String {
    quantity(value, "s")
}

pub fn imbalance(evidence: &Evidence) -> Judgement {
    let parallel = match evidence.parallel() {
        Ok(parallel) => parallel,
        Err(why) => return by_cpu_time(evidence).ok_or(why)?,
    };
    let Parallel { efficiency, workers, .. } = parallel;
    let busiest = workers.iter().max_by(|a, b| a.useful.total_cmp(&b.useful));
    let Some(busiest) = busiest.filter(|_| efficiency.load_balance < LEAST_BALANCE) else {
        return Ok(None);
    };
    // The mean thread waits this share of the run for the busiest.
    let lost = (1.0 - efficiency.load_balance) * busiest.useful / busiest.total;
    if lost < 0.1 {
        return evidence.had_cpus().map(|()| None);
    }
    let mut text = format!(
        "The load balance is {}: {} worked for {}, against a mean of {}.",
        percent(efficiency.load_balance),
        busiest.name,
        seconds(busiest.useful),
        seconds(efficiency.load_balance * busiest.useful),
    );
    if let Some((name, mean, most)) = &parallel.uneven {
        let (name, mean, most) = (shortened(name, 80), seconds(*mean), seconds(*most));
        text += &format!(" The widest gap is in {name}: up to {most}, and {mean} on average.");
    }
    let team = workers.iter().filter(|it| !it.is_master).map(|it| it.total).reduce(f64::max);
    let is_serial = !parallel.is_sampled && team.is_some_and(|it| it < 0.7 * busiest.total);
    let advice = match (is_serial, team.is_some() && !parallel.has_mpi) {
        (true, _) => "Much of the time is outside the parallel regions: move that work into them.",
        (_, true) => "Divide the work more evenly, or try schedule(dynamic) on that loop.",
        _ if team.is_some() => "Divide the work more evenly among the ranks and their threads.",
        _ => "Divide the work more evenly among the ranks.",
    };
    Finding::new(lost, TITLE, text).next(advice, evidence.commands.profile())
}

/// Equal CPU times prove nothing, since MPI keeps a waiting rank's CPU busy.
fn by_cpu_time(evidence: &Evidence) -> Option<Judgement> {
    let usage = evidence.usage?;
    let tasks: Vec<_> =
        usage.tasks().map(|it| Some((it.cpu_seconds?, it))).collect::<Option<_>>()?;
    let (most, busiest) = tasks.iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
    let mean = tasks.iter().map(|it| it.0).sum::<f64>() / tasks.len() as f64;
    // Other work on a node can make CPU times unequal, but not the wish for them.
    let wanted = usage.tasks().map(Task::demand).sum::<Option<f64>>()? / tasks.len() as f64;
    let is_uneven = mean < LEAST_BALANCE * most && wanted < LEAST_BALANCE * busiest.demand()?;
    (is_uneven && busiest.demand()? > 0.5 * usage.seconds).then(|| {
        let text = format!(
            "The CPU time of {} is {}, and the mean of all {} is {}.",
            busiest.name,
            seconds(*most),
            tasks.len(),
            seconds(mean),
        );
        Finding::new(1.0 - mean / most, TITLE, text)
            .next("Divide the work more evenly.", evidence.commands.plot("CPUUtilization"))
    })
}

/// What even the rank that waits least spends in MPI is not due to an imbalance of the whole run.
pub fn mpi(evidence: &Evidence) -> Judgement {
    let parallel = evidence.parallel()?;
    let ranks = || parallel.workers.iter().filter(|it| it.is_master);
    if !parallel.has_mpi || ranks().count() < 2 {
        return Err("the program has no MPI ranks".into());
    }
    evidence.had_cpus()?;
    let runtime = ranks().map(|it| it.total).fold(0.0, f64::max);
    let share = |rank: &Worker| rank.mpi / runtime;
    let least = ranks().map(share).fold(1.0, f64::min);
    if least < MOST_MPI {
        return Ok(None);
    }
    let all: f64 = ranks().map(|it| it.mpi).sum();
    let call = |(name, time): &(String, f64)| format!("{name} ({})", percent(time / all));
    let calls: Vec<_> = parallel.mpi_calls.iter().take(3).map(call).collect();
    let mut text = format!(
        "Between MPI_Init and MPI_Finalize the ranks spend {} of their {} in MPI, \
         and none less than {}.",
        percent(all / ranks().map(|it| it.total).sum::<f64>()),
        if parallel.is_sampled { "CPU time" } else { "time" },
        percent(least),
    );
    if !calls.is_empty() {
        text += &format!(" The largest parts of that are {}.", calls.join(", "));
    }
    Finding::new(least, "Much time is lost in MPI", text).next(
        "Send fewer and larger messages, overlap them with work, or use fewer ranks. \
         The call tree shows where the calls come from.",
        evidence.commands.profile(),
    )
}
