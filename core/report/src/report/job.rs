//! The report of a job that Slurm has profiled.

use std::collections::BTreeSet;
use std::path::PathBuf;

use perfrig_sdk::wire::judging::Checker;
use perfrig_sdk::{Scope, Unavailable};
use perfrig_series::{Error, Inputs, Job, Reader, Selection, StepSummary, Summary};

use super::{Assessment, Case, Report, Shown, Subject};
use crate::caveat::Caveat;
use crate::figure::Figure;
use crate::format::{counted, quantity};
use crate::section::Section;
use crate::series::{Losses, Scopes, Timeline};
use crate::{commands, evidence, roster};

const MOST_STEPS: usize = 50;

fn figure(found: &perfrig_series::Figure, whose: Option<Caveat>) -> Figure {
    let detail = (!found.detail.is_empty()).then(|| Caveat::Remark(found.detail.clone()));
    Figure::new(found.value, &found.unit).with(whose).with(detail)
}

fn section(heading: String, figures: &[perfrig_series::Figure], notes: &[String]) -> Section {
    let mut section = Section::new(heading);
    for found in figures {
        let whose = (found.scope != Scope::Task).then_some(Caveat::WholeNodes);
        section.add(&found.label, &[("{}", Some(&figure(found, whose)))]);
    }
    notes.iter().for_each(|note| section.limit("Note", note.clone()));
    section
}

fn step_section(step: &StepSummary) -> Section {
    let (nodes, tasks) = (counted(step.nodes as f64, "node"), counted(step.tasks as f64, "task"));
    let seconds = step.seconds.map(|seconds| format!(", {} of samples", quantity(seconds, "s")));
    let heading = format!("Step {}: {nodes}, {tasks}{}", step.step, seconds.unwrap_or_default());
    section(heading, &step.figures, &step.notes)
}

/// The one with the most task-seconds. The script only waits for the others, if there are any.
fn main_step(summary: &Summary) -> Option<&StepSummary> {
    let size = |step: &StepSummary| {
        (
            step.tasks > 0 && step.step.parse::<u32>().is_ok(),
            step.tasks as f64 * step.seconds.unwrap_or(0.0),
        )
    };
    summary
        .steps
        .iter()
        .max_by(|a, b| size(a).partial_cmp(&size(b)).unwrap_or(std::cmp::Ordering::Equal))
}

fn key_figures(step: &StepSummary) -> Vec<(&'static str, Figure)> {
    let wanted = [
        ("cpu_efficiency", "CPU efficiency"),
        ("peak_task_memory", "Peak memory of a task"),
        ("energy", "Energy of the whole nodes"),
    ];
    let figures = wanted.into_iter().filter_map(|(name, label)| {
        Some((label, figure(step.figures.iter().find(|found| found.name == name)?, None)))
    });
    step.seconds
        .map(|seconds| ("Sampled time", Figure::new(seconds, "s")))
        .into_iter()
        .chain(figures)
        .collect()
}

impl Report {
    pub fn of_job(
        inputs: &Inputs,
        readers: &[Reader],
        checkers: &[Checker],
    ) -> Result<Self, Error> {
        let (losses, all) = (Losses::default(), Selection::default());
        let mut job = Job::open(readers, &inputs.files, &all, &losses)?;
        let choice = job.choose(&all)?;
        let summary = Summary::new(&mut job, &choice);
        let timeline = Timeline::read(&mut job, &choice, &Scopes::new(), "task");
        let mut warnings = Vec::from_iter(losses.0.take().into_iter().collect::<BTreeSet<_>>());

        let main = main_step(&summary);
        let name = main.map(|step| step.step.clone());
        let traces = timeline.traces.iter().filter(|trace| Some(&trace.step) == name.as_ref());
        let mut evidence = evidence::of_step(traces);
        for (node, step) in evidence.nodes.iter_mut().zip(main.into_iter().cycle()) {
            node.network_bytes = step.network_bytes.get(&node.name).copied();
            node.filesystem_bytes = step.filesystem_bytes.get(&node.name).copied();
        }
        let is_mixed = main.is_some_and(|step| step.has_several_runs);
        let recorded: BTreeSet<_> =
            job.describe(&choice).map(|table| (&table.0.step, &table.0.name)).collect();
        let is_empty = job.chosen_nodes(&choice).any(|node| {
            node.step.parse::<u32>().is_ok() && !recorded.contains(&(&node.step, &node.name))
        });
        let gaps = [
            is_empty.then_some("A step has no rows for some of its nodes, as while it runs."),
            (!warnings.is_empty()).then_some("Some files or rows could not be read."),
            is_mixed.then_some("The files mix several runs of the job."),
        ];
        let gaps: Vec<String> = gaps.into_iter().flatten().map(Into::into).collect();
        evidence.is_partial = !gaps.is_empty();
        let files = Vec::from_iter(inputs.files.iter().map(PathBuf::as_path));
        evidence.commands = commands::of_files(&files, false);
        let seconds = main.and_then(|step| step.seconds).unwrap_or(0.0);
        let otherwise = evidence.commands.run("");
        let traffic = timeline.node_means(name.as_deref());
        let rosters = roster::all(&evidence, None, &traffic, "task");
        let case = Case { evidence, seconds, efficiency: None, gaps, otherwise };
        let assessment = Assessment::new(case, checkers, &mut warnings);

        let several = summary.steps.len() > 1;
        let mut sections =
            Vec::from_iter(several.then(|| section("All steps".into(), &summary.job, &[])));
        let is_shown = |(at, step): &(usize, &StepSummary)| {
            *at < MOST_STEPS || Some(&step.step) == name.as_ref()
        };
        sections.extend(summary.steps.iter().enumerate().filter(is_shown).map(|(_, step)| {
            step_section(step).weighing(if Some(&step.step) == name.as_ref() { 4.0 } else { 0.5 })
        }));
        let focus = name
            .as_ref()
            .filter(|_| several)
            .map(|step| format!("; the findings are about step {step}"));
        let shown = Shown {
            title: inputs.job.map_or("a Slurm job".into(), |id| format!("Slurm job {id}")),
            about: vec![counted(summary.steps.len() as f64, "step") + &focus.unwrap_or_default()],
            key_figures: main.map(key_figures).unwrap_or_default(),
            sections,
            timeline,
            input: commands::paths(files.iter().copied()),
            shortcuts: commands::Shortcuts::of_files(&files),
            rosters,
            ..Shown::default()
        };
        let notes = Vec::from_iter((summary.steps.len() > MOST_STEPS).then(|| {
            format!("Only {MOST_STEPS} steps are listed; 'perfrig series summary' has all.")
        }));
        let mut missing = Unavailable::default();
        missing.what = "call paths and counters".into();
        missing.reason = "Slurm's profiles have only time series".into();
        missing.remedy = "measure with 'perfrig run'".into();
        let subject = Subject::SlurmJob { job_id: inputs.job, main_step: name, summary };
        Ok(Self {
            unavailable: vec![missing],
            notes,
            warnings,
            ..Self::new(subject, assessment, shown)
        })
    }
}
