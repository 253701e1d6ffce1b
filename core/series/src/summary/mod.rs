//! What a job used. A figure that the rows do not support is left out, with a note.

mod energy;
mod figure;
mod outliers;
mod reduce;
mod step;
mod tasks;
mod traffic;

use perfrig_sdk::Scope;
use serde::Serialize;

use crate::{Choice, Job};
use energy::JobEnergy;
pub use figure::Figure;
use figure::{PARTIAL, by_name, share};
pub use outliers::{Outlier, find as find_outliers};
use step::PendingStep;
pub use step::StepSummary;

#[derive(Debug, Serialize)]
pub struct Summary {
    /// What can be said of the steps together, though they may have run at the same time.
    #[serde(serialize_with = "by_name")]
    pub job: Vec<Figure>,
    pub steps: Vec<StepSummary>,
}

impl Summary {
    pub fn new(job: &mut Job, choice: &Choice) -> Self {
        let (mut steps, mut energy) = (Vec::new(), JobEnergy::default());
        let (mut cpu_times, mut is_partial, mut has_several_runs) = (Vec::new(), false, false);
        for tables in job.by_step(&choice.tables) {
            let mut summary =
                StepSummary { step: job.node(tables[0]).step.clone(), ..Default::default() };
            let mut step = PendingStep::new(job, tables, choice.time, &mut summary);
            has_several_runs |= step.summary.has_several_runs;
            tasks::add(job, &mut step);
            energy::add(job, &mut step, &mut energy);
            traffic::add(job, &mut step);
            summary.figures.retain(|figure| figure.value.is_finite());
            if summary.tasks > 0 {
                let cpu_time = summary.figures.iter().find(|figure| figure.name == "cpu_time");
                // Its detail only ever says what is missing.
                is_partial |= cpu_time.is_some_and(|figure| !figure.detail.is_empty());
                cpu_times.push(cpu_time.map(|figure| figure.value));
            }
            steps.push(summary);
        }
        steps.sort_by_key(|step| step.step.parse::<u64>().unwrap_or(u64::MAX));
        let known: Vec<f64> = cpu_times.iter().flatten().copied().collect();
        let cpu_time = (!known.is_empty()).then(|| {
            Figure::new("CPU time", known.iter().sum(), "s", Scope::Task)
                .detail(share(known.len(), cpu_times.len(), "steps"))
                .detail(if is_partial { PARTIAL } else { "" })
        });
        let runs = if has_several_runs { "of several runs" } else { "" };
        let figures = cpu_time.into_iter().chain(energy.figure());
        Self { job: figures.map(|figure| figure.detail(runs)).collect(), steps }
    }
}
