//! The tasks' own CPU time, memory and I/O.

use perfrig_machine::MIB;
use perfrig_sdk::Scope;

use super::figure::{Figure, share};
use super::outliers;
use super::reduce::{Reduced, span};
use super::step::PendingStep;
use crate::Job;
use crate::align::Aligned;

fn figure(label: &str, value: f64, unit: &str) -> Figure {
    Figure::new(label, value, unit, Scope::Task)
}

pub(super) fn add(job: &mut Job, step: &mut PendingStep) {
    let Some(tasks) = step.tables.remove("Tasks") else { return };
    let nodes: Vec<_> =
        tasks.chunk_by(|a, b| job.tables[a.table].node == job.tables[b.table].node).collect();
    step.add_amount(&tasks, "CPUTime", figure("CPU time", 0.0, "s"), 1.0);
    add_efficiency(job, step, &tasks, &nodes);
    add_memory(job, step, &tasks, &nodes);
    step.add_amount(&tasks, "ReadMB", figure("Read", 0.0, "B"), MIB);
    step.add_amount(&tasks, "WriteMB", figure("Written", 0.0, "B"), MIB);

    // Slurm writes these columns on nodes without a GPU too, as zeros.
    let gpu_memory = largest(job, &tasks, "GPUMemMB").filter(|(peak, _)| *peak > 0.0);
    if let Some((mebibytes, place)) = gpu_memory {
        step.summary.figures.push(figure("Peak GPU memory", mebibytes * MIB, "B").detail(place));
        let means: Vec<f64> =
            tasks.iter().filter_map(|task| task.column("GPUUtilization")?.mean()).collect();
        let mean = means.iter().sum::<f64>() / means.len() as f64;
        step.summary
            .figures
            .push(figure("GPU utilization", mean, "%").detail("mean over the tasks"));
    }
}

/// A task that ends early leaves its CPUs idle, so all are measured against the same span.
fn add_efficiency(job: &Job, step: &mut PendingStep, tasks: &[Reduced], nodes: &[&[Reduced]]) {
    let Some(seconds) = span(tasks).filter(|seconds| *seconds > 0.0) else { return };
    let efficiency = |tasks: &[Reduced]| {
        let (mut busy, mut cpus) = (0.0, 0.0);
        for task in tasks {
            task.column("CPUTime").filter(|time| !time.is_partial)?;
            busy += task.amount("CPUTime")?;
            cpus += job.node(task.table).cpus_per_task?;
        }
        Some((100.0 * busy / (cpus * seconds), (cpus * 100.0).round() / 100.0))
    };
    match efficiency(tasks) {
        Some((percent, cpus)) => {
            let detail = format!(
                "of {cpus} CPU{} over {}",
                if cpus == 1.0 { "" } else { "s" },
                (seconds * 1e3).round() / 1e3
            );
            step.summary.figures.push(figure("CPU efficiency", percent, "%").detail(detail + " s"));
        }
        None => step
            .summary
            .notes
            .push("CPU efficiency needs the CPUs and the whole CPU time of every task".into()),
    }
    let by_node = nodes
        .iter()
        .filter_map(|own| Some((job.node(own[0].table).name.clone(), efficiency(own)?.0)));
    step.summary.outliers.extend(outliers::find("CPU efficiency", "%", 10.0, by_node.collect()));
}

fn add_memory(job: &mut Job, step: &mut PendingStep, tasks: &[Reduced], nodes: &[&[Reduced]]) {
    const LABEL: &str = "Peak task memory";
    let Some((kibibytes, place)) = largest(job, tasks, "RSS") else { return };
    step.summary.figures.push(figure(LABEL, kibibytes * 1024.0, "B").detail(place));
    let by_node = nodes.iter().filter_map(|own| {
        Some((job.node(own[0].table).name.clone(), largest(job, own, "RSS")?.0 * 1024.0))
    });
    step.summary.outliers.extend(outliers::find(LABEL, "B", 64.0 * MIB, by_node.collect()));

    // The tasks' own peaks need not fall on one moment, so their sum would be too high.
    let tables: Vec<_> =
        tasks.iter().filter(|task| task.column("RSS").is_some()).map(|task| task.table).collect();
    job.expect(&tables);
    let (mut aligned, mut peak) = (Aligned::new(job, &tables, "RSS", step.time), 0.0);
    // Nodes sample at different moments, so a task keeps its last value until its table ends.
    let mut held = vec![0.0; aligned.cells.len()];
    while aligned.advance(job).is_some() {
        let decode =
            |word: &u64| if aligned.integer { *word as f64 } else { f64::from_bits(*word) };
        let mut sum = 0.0_f64;
        for ((last, cell), continues) in
            held.iter_mut().zip(&aligned.cells).zip(aligned.continuing())
        {
            let value = cell.as_ref().map_or(*last, decode);
            sum += value;
            *last = if continues { value } else { 0.0 };
        }
        peak = sum.max(peak);
    }
    let together = figure("Peak memory", peak * 1024.0, "B")
        .detail("highest sum of the tasks' RSS, with shared pages in each");
    step.summary.figures.push(together.detail(share(tables.len(), tasks.len(), "tasks")));
}

/// The highest value of a column, and whose it is.
fn largest(job: &Job, tasks: &[Reduced], column: &str) -> Option<(f64, String)> {
    let peaks =
        tasks.iter().rev().filter_map(|task| Some((task.column(column)?.peak?, task.table)));
    let (peak, table) = peaks.max_by(|a, b| a.0.total_cmp(&b.0))?;
    let task = job.tables[table].task.as_deref().unwrap_or("?");
    Some((peak, format!("highest sample, of task {task} on {}", job.node(table).name)))
}
