//! Too few CPUs for the threads that want to run.

use perfrig_sdk::Options;
use perfrig_sdk::account::Kind;
use perfrig_sdk::check::{CannotTell, Check, Crowding, Evidence, Finding, Judgement, Limit};
use perfrig_settings::format::{counted, percent};

use crate::times::Times;
use crate::words::{gain, place};

export_check!(Crowded, "crowded", "Threads on too few CPUs");

const LOAD: Limit = Limit::new("threads for each CPU", Crowding::MOST_THREADS_ON_CPU, "");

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
    const LIMITS: &[Limit] = &[LOAD];

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        let load = evidence.crowding.as_ref().map(|it| it.threads / it.cpus);
        load.or(evidence.threads_per_cpu).inspect(|load| LOAD.note(*load));
        let Some(Crowding { who, threads, cpus, given_cpus, .. }) = crowding(evidence)? else {
            return Ok(vec![]);
        };
        let times = Times::new(evidence).ok();
        let room = counted(*cpus, "CPU");
        let mut text =
            format!("On average {threads:.1} threads of {who} were ready to run, on {room}.");
        let advice = match given_cpus {
            Some(given) => format!(
                "It was started on {given} CPUs and bound itself to fewer: \
                 check OMP_PLACES, OMP_PROC_BIND and taskset."
            ),
            None if times.as_ref().is_some_and(Times::is_python) && evidence.ranks <= Some(1) => {
                "Start no more workers than len(os.sched_getaffinity(0)), or give the job more \
                 CPUs. os.cpu_count() counts those of the whole node."
                    .into()
            }
            None => "Start fewer threads or ranks, or give them more CPUs \
                     (srun --cpus-per-task, mpirun --bind-to)."
                .into(),
        };
        let (mut share, mut queued) = (1.0 - cpus / threads, Vec::new());
        if let Some(times) = times {
            queued.extend(times.queued().positions());
            // The threads may have been crowded for only a part of the run.
            let stretch = times.account.workers * times.ranks();
            share = share.min(stretch * times.account.share(Kind::NoCpu));
            text.extend(times.hottest().map(|work| format!(" They work in {}.", place(work))));
        }
        if let Some(starvation) = evidence.starvation.as_ref().filter(|it| !it.is_quota_spent) {
            text += &format!(" Other work also took {} of those CPUs.", percent(starvation.share));
        }
        let finding = Finding::new(share, "Threads are crowded onto too few CPUs", text)
            .advice(format!("{advice} {}", gain("Having enough CPUs", share)))
            .command("perfrig topology")
            .explains(queued);
        // Other work makes threads queue that would otherwise have been done.
        Ok(vec![if evidence.starvation.is_some() { finding.external() } else { finding }])
    }
}
