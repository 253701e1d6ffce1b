//! Too few CPUs for the threads that want to run.

use perfrig_sdk::Options;
use perfrig_sdk::check::{CannotTell, Check, Crowding, Evidence, Finding, Judgement};
use perfrig_settings::format::counted;

export_check!(Crowded, "crowded", "Threads on too few CPUs");

pub fn crowding(evidence: &Evidence) -> Result<Option<&Crowding>, CannotTell> {
    evidence.nodes()?;
    match evidence.tasks().any(|task| task.runnable_threads.is_some()) {
        true => Ok(evidence.crowding.as_ref()),
        false => Err("it needs the scheduler's account of each thread".into()),
    }
}

struct Crowded;

impl Check for Crowded {
    const ORDER: u32 = 30;

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        let Some(Crowding { who, threads, cpus, given_cpus, .. }) = crowding(evidence)? else {
            return Ok(vec![]);
        };
        let room = counted(*cpus, "CPU");
        let text =
            format!("On average {threads:.1} threads of {who} were ready to run, on {room}.");
        let advice = match given_cpus {
            Some(given) => format!(
                "It was started on {given} CPUs and bound itself to fewer: \
                 check OMP_PLACES, OMP_PROC_BIND and taskset."
            ),
            None => "Start fewer threads or ranks, or give them more CPUs \
                     (srun --cpus-per-task, mpirun --bind-to)."
                .into(),
        };
        let finding =
            Finding::new(1.0 - cpus / threads, "Threads are crowded onto too few CPUs", text);
        // It explains an imbalance and idle cores, so it comes before them.
        Ok(vec![finding.advice(advice).command("perfrig topology").urgent()])
    }
}
