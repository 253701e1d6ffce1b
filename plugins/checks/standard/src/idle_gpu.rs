//! A GPU that the job was given or holds memory on, and hardly uses.

use perfrig_sdk::Options;
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit};
use perfrig_settings::format::{counted, percent};

use crate::feeding::FEWEST_STEPS;
use crate::gpu_use::{LEAST_PERCENT, gpu_uses};
use crate::group::{Group, is_on_line};
use crate::times::Times;
use crate::words::place;

export_check!(IdleGpu, "idle_gpu", "Idle GPUs");

const USE: Limit = Limit::share("use of the idlest GPU", LEAST_PERCENT / 100.0).or_less();

/// Where each GPU has a process, a cause that another check finds in these entries says more.
fn symptom_of(evidence: &Evidence, gpus: usize) -> Option<Vec<usize>> {
    let account = evidence.account.as_ref()?;
    let work = account.gpu.as_ref().filter(|work| work.processes as usize >= gpus)?;
    let is_long = work.seconds > 0.5 * account.seconds() * f64::from(work.processes);
    let pauses = work.pauses.iter().filter(|it| !it.is_once).map(|it| &it.place);
    let steps = work
        .calls
        .iter()
        .filter(|it| it.count as f64 >= FEWEST_STEPS)
        .map(|it| &it.place)
        .chain(pauses);
    let in_steps = Group::of(account, |entry| steps.clone().any(|it| is_on_line(it, &entry.place)));
    let is_enough = is_long && in_steps.seconds() > Finding::LEAST_SHARE * account.seconds();
    Some(if is_enough { in_steps } else { Group::of(account, |_| true) }.positions().collect())
}

struct IdleGpu;

impl Check for IdleGpu {
    const ORDER: u32 = 90;

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        let all: Vec<_> = evidence.nodes()?.iter().flat_map(gpu_uses).collect();
        let idlest = all.iter().min_by(|a, b| a.percent.total_cmp(&b.percent));
        let idlest = idlest.ok_or("no GPU that the job was given or used was measured")?;
        let count = all.iter().filter(|gpu| gpu.percent < LEAST_PERCENT).count() as f64;
        let busy = idlest.percent / 100.0;
        if !USE.is_reached_by(busy) {
            return Ok(vec![]);
        }
        let mut text =
            format!("Kernels ran on {} for {} of the time.", idlest.place, percent(busy));
        if count > 1.0 {
            text += &format!(" It is much the same in {}.", counted(count - 1.0, "other place"));
        }
        let share = count / all.len() as f64 * (1.0 - busy);
        if let Some(work) = Times::new(evidence).ok().and_then(|times| times.hottest()) {
            text += &format!(" The heaviest work on the CPUs is in {}.", place(work));
        }
        let finding = Finding::new(share, "A GPU is idle", text)
            .advice("Ask for fewer GPUs, or move more of the work to them.");
        let finding = finding.explains(symptom_of(evidence, all.len()).into_iter().flatten());
        Ok(vec![finding.command(&evidence.commands.profile).without_gain()])
    }
}
