//! Ranks or threads that wait for the one with the most work.

use perfrig_sdk::Options;
use perfrig_sdk::check::{
    Check, Evidence, Finding, Function, Judgement, Limit, Task, Team, Worker,
};
use perfrig_settings::format::{function_name, percent, quantity};

use crate::ranks::Ranks;
use crate::teams::Teams;
use crate::times::{AT_STAKE, Times};
use crate::words::gain;

export_check!(Imbalance, "imbalance", "Load imbalance");

pub const LEAST_BALANCE: f64 = 0.8;
const BALANCE: Limit = Limit::share("load balance", LEAST_BALANCE).or_less();
const TITLE: &str = "The load is unevenly spread";

struct Imbalance;

impl Check for Imbalance {
    const ORDER: u32 = 60;

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        if let Ok(ranks) = Ranks::new(evidence) {
            return Ok(Vec::from_iter(crate::uneven_ranks::finding(&ranks)));
        } else if Teams::new(evidence)
            .is_ok_and(|it| it.times.ranks() == 1.0 && it.team.time.task_seconds == 0.0)
        {
            // The checks of OpenMP know each cause of it.
            return Err("'serial' and 'schedule' judge the balance of OpenMP's threads".into());
        }
        let team = match evidence.team() {
            Ok(team) => team,
            Err(why) => return Ok(vec![with_waits(by_cpu_time(evidence).ok_or(why)?, evidence)]),
        };
        let busiest =
            team.workers.iter().max_by(|a, b| a.useful_seconds.total_cmp(&b.useful_seconds));
        let Some(busiest) = busiest.filter(|_| BALANCE.is_reached_by(team.load_balance)) else {
            return Ok(vec![]);
        };
        // The mean thread waits this share of the run for the busiest.
        let lost = (1.0 - team.load_balance) * busiest.useful_seconds / busiest.seconds;
        if !AT_STAKE.is_reached_by(lost) {
            return evidence.had_cpus().map(|()| vec![]);
        }
        let text = format!(
            "The load balance is {}: {} worked for {}, against a mean of {}.{}",
            percent(team.load_balance),
            busiest.name,
            quantity(busiest.useful_seconds, "s"),
            quantity(team.load_balance * busiest.useful_seconds, "s"),
            widest_gap(&evidence.functions).unwrap_or_default(),
        );
        let finding = Finding::new(lost, TITLE, text).advice(advice(evidence, team, busiest));
        Ok(vec![with_waits(finding.command(&evidence.commands.profile), evidence)])
    }
}

/// Uneven work makes threads wait, but is only a symptom where the waiting has a known cause.
fn with_waits(finding: Finding, evidence: &Evidence) -> Finding {
    let waits = Times::new(evidence).map(|times| times.waits()).unwrap_or_default();
    let advice = format!("{} {}", finding.advice, gain("This", finding.share));
    finding.advice(advice).explains(waits.positions())
}

fn widest_gap(functions: &[Function]) -> Option<String> {
    let most = |function: &Function| function.worker_seconds.iter().copied().fold(0.0, f64::max);
    let mean = |function: &Function| {
        function.worker_seconds.iter().sum::<f64>() / function.worker_seconds.len() as f64
    };
    let useful = functions.iter().filter(|function| function.is_useful);
    let widest = useful.max_by(|a, b| (most(a) - mean(a)).total_cmp(&(most(b) - mean(b))))?;
    let (most, mean) = (quantity(most(widest), "s"), quantity(mean(widest), "s"));
    let mut name = function_name(&widest.name, 60);
    if let Some((file, line)) = widest.file.as_ref().zip(widest.line) {
        name += &format!(" ({}:{line})", file.rsplit('/').next()?);
    }
    Some(format!(" The widest gap is in {name}: up to {most}, and {mean} on average."))
}

fn advice(evidence: &Evidence, team: &Team, busiest: &Worker) -> &'static str {
    let helpers = team.workers.iter().filter(|worker| !worker.is_master);
    match helpers.map(|worker| worker.seconds).reduce(f64::max) {
        Some(longest) if !team.is_sampled && longest < 0.7 * busiest.seconds => {
            "Much of the time is outside the parallel regions: move that work into them."
        }
        Some(_) if team.has_mpi => "Divide the work more evenly among the ranks and their threads.",
        Some(_) if Times::new(evidence).is_ok_and(|times| times.is_python()) => {
            "A library's threads idle between its calls: give it more of the work, or fewer threads."
        }
        Some(_) => "Divide the work more evenly, or try schedule(dynamic) on that loop.",
        None => "Divide the work more evenly among the ranks.",
    }
}

/// Equal CPU times prove nothing, since MPI keeps a waiting rank's CPU busy.
fn by_cpu_time(evidence: &Evidence) -> Option<Finding> {
    let count = evidence.tasks().count();
    let mean_of = |value: fn(&Task) -> Option<f64>| {
        Some(evidence.tasks().map(value).sum::<Option<f64>>()? / count as f64)
    };
    let cpu_seconds = |task: &Task| task.cpu_seconds.unwrap_or(0.0);
    let busiest = evidence.tasks().max_by(|a, b| cpu_seconds(a).total_cmp(&cpu_seconds(b)))?;
    let (most, mean) = (busiest.cpu_seconds?, mean_of(|task| task.cpu_seconds)?);
    // Other work on a node can make CPU times unequal, but not the wish for them.
    let (most_wanted, wanted) = (busiest.demand()?, mean_of(Task::demand)?);
    let is_uneven = BALANCE.is_reached_by(mean / most) && wanted < LEAST_BALANCE * most_wanted;
    (is_uneven && most_wanted > 0.5 * evidence.wall_seconds).then(|| {
        let text = format!(
            "The CPU time of {} is {}, and the mean of all {count} is {}.",
            busiest.name,
            quantity(most, "s"),
            quantity(mean, "s"),
        );
        Finding::new(1.0 - mean / most, TITLE, text)
            .advice("Divide the work more evenly.")
            .command(evidence.commands.plot("CPUUtilization"))
    })
}
