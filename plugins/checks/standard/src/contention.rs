//! Threads that wait although there are CPUs enough for them wait for something else to finish.

use perfrig_sdk::Options;
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit, Starvation};
use perfrig_settings::format::{number, percent};

use crate::crowded::crowding;
use crate::times::{AT_STAKE, Times};
use crate::words::{gain, is_own_code, place};

export_check!(Contention, "contention", "CPUs taken by other work");

const LOST: Limit = Limit::share("CPU time lost to others", Starvation::MOST_LOST);
const RAISE: &str = "Raise the quota (docker --cpus, a pod's CPU limit, systemd's CPUQuota)";

struct Contention;

impl Check for Contention {
    const ORDER: u32 = 40;
    const LIMITS: &[Limit] = &[LOST];

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        if crowding(evidence)?.is_some() {
            return Err("the program's own threads wait for each other's CPUs".into());
        }
        let lost = evidence.starvation.as_ref().map(|it| it.share).or(evidence.lost_cpu_share);
        lost.inspect(|share| LOST.note(*share));
        let Some(starvation) = &evidence.starvation else { return Ok(vec![]) };
        let mut text = format!(
            "On {}, the program's threads got no CPU for {} of the time in which they were ready \
             to run. That stretches all wall times, and any waiting in MPI or OpenMP.",
            starvation.node,
            percent(starvation.share),
        );
        if let Some(quota) = starvation.quota {
            text += &format!(" Its control group's CPU quota is {}.", number(quota));
        }
        let (mut share, mut queued) = (starvation.share, Vec::new());
        if let Some(times) = Times::if_mostly_known(evidence) {
            // It may have wanted a CPU for only a part of the run, or others may have waited for it.
            share = times.lost_to_others();
            queued.extend(times.queued().positions());
            let work = times.hottest().filter(|work| is_own_code(work));
            text.extend(work.map(|work| format!(" Its heaviest work is in {}.", place(work))));
        }
        if !AT_STAKE.is_reached_by(share) {
            return Ok(vec![]);
        }
        let gain = gain("This", share);
        let finding = |title| Finding::new(share, title, text).explains(queued);
        let finding = match starvation.quota {
            Some(_) if starvation.is_quota_spent => finding("A CPU quota holds the program back")
                .advice(format!("{RAISE}, or start no more threads than it has CPUs. {gain}")),
            Some(_) => finding("Other work or a quota took the CPUs")
                .advice(format!("{RAISE}, and measure again on CPUs of your own. {gain}")),
            None => finding("Other work took the CPUs")
                .advice(format!("Run on CPUs of your own, as with sbatch --exclusive. {gain}")),
        };
        Ok(vec![finding.command(&evidence.commands.again).external()])
    }
}
