//! A GPU that the job was given or holds memory on, and hardly uses.

use perfrig_sdk::Options;
use perfrig_sdk::account::Account;
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement};
use perfrig_settings::format::{counted, percent};

use crate::gpu_use::{LEAST_PERCENT, gpu_uses};

export_check!(IdleGpu, "idle_gpu", "Idle GPUs");

struct IdleGpu;

impl Check for IdleGpu {
    const ORDER: u32 = 90;

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        let all: Vec<_> = evidence.nodes()?.iter().flat_map(gpu_uses).collect();
        let idlest = all.iter().min_by(|a, b| a.percent.total_cmp(&b.percent));
        let idlest = idlest.ok_or("no GPU that the job was given or used was measured")?;
        let count = all.iter().filter(|gpu| gpu.percent < LEAST_PERCENT).count() as f64;
        if count == 0.0 {
            return Ok(vec![]);
        }
        let busy = idlest.percent / 100.0;
        let mut text =
            format!("Kernels ran on {} for {} of the time.", idlest.place, percent(busy));
        if count > 1.0 {
            text += &format!(" It is much the same in {}.", counted(count - 1.0, "other place"));
        }
        let share = count / all.len() as f64 * (1.0 - busy);
        let finding = Finding::new(share, "A GPU is idle", text).advice(
            "Ask for fewer GPUs, or find what keeps the work from them: \
             a timeline shows kernels and copies.",
        );
        // Where each GPU has a process, what another check finds in those is the cause.
        let account = evidence.account.as_ref();
        let is_used = |it: &&Account| {
            it.gpu.as_ref().is_some_and(|work| work.processes as usize >= all.len())
        };
        let finding = finding.explains(0..account.filter(is_used).map_or(0, |it| it.entries.len()));
        Ok(vec![finding.command(evidence.commands.run("--strategy detailed"))])
    }
}
