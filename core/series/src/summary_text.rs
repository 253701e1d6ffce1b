//! A job's summary, for a terminal.

use perfrig_sdk::Scope;
use perfrig_settings::format::{counted, printable, quantity, table};

use crate::{Figure, Outlier, StepSummary, Summary};

const MOST_OUTLIERS_SHOWN: usize = 10;

impl Summary {
    pub fn text(&self) -> String {
        let mut parts: Vec<_> = self.steps.iter().map(step).collect();
        if self.steps.len() > 1 && !self.job.is_empty() {
            parts.insert(0, format!("All steps\n{}", table("  ", &rows(&self.job))));
        }
        if parts.is_empty() { "Nothing was recorded.\n".into() } else { parts.join("\n") }
    }
}

fn rows(figures: &[Figure]) -> Vec<Vec<String>> {
    let row = |Figure { label, value, unit, scope, detail, .. }: &Figure| {
        let remarks = [if *scope == Scope::Task { "" } else { "whole nodes" }, detail];
        let remarks: Vec<_> = remarks.into_iter().filter(|text| !text.is_empty()).collect();
        vec![label.clone(), quantity(*value, unit), remarks.join("; ")]
    };
    figures.iter().map(row).collect()
}

fn step(step: &StepSummary) -> String {
    let mut facts = vec![counted(step.nodes, "node")];
    facts.extend((step.tasks > 0).then(|| counted(step.tasks, "task")));
    facts.extend(step.seconds.map(|seconds| format!("{} of samples", quantity(seconds, "s"))));
    let mut text = format!("Step {}: {}\n", printable(&step.step), facts.join(", "));
    text += &table("  ", &rows(&step.figures));
    let mut remarks = Vec::new();
    for Outlier { node, label, value, median, unit, .. } in
        step.outliers.iter().take(MOST_OUTLIERS_SHOWN)
    {
        let (value, median) = (quantity(*value, unit), quantity(*median, unit));
        remarks.push(format!("Outlying node {node}: {label} {value}, median {median}"));
    }
    if let more @ 1.. = step.outliers.len().saturating_sub(MOST_OUTLIERS_SHOWN) {
        remarks.push(format!("--format json lists {more} more"));
    }
    remarks.extend(step.notes.iter().map(|note| format!("Note: {note}")));
    remarks.iter().fold(text, |text, remark| text + &format!("  {}\n", printable(remark)))
}
