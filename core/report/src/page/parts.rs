//! What only the page says.

use crate::calls::Calls;
use crate::findings::Answer;
use crate::format::counted;
use crate::report::{Report, Shown};
use crate::section::{Cell, Section};

/// A card that a script fills.
pub struct Picture {
    pub id: &'static str,
    pub heading: &'static str,
    pub remarks: Vec<String>,
}

fn sentence(phrase: &str) -> String {
    let mut letters = phrase.trim_end_matches('.').chars();
    let capital = letters.next().into_iter().flat_map(char::to_uppercase);
    capital.chain(letters).chain(['.']).collect()
}

pub fn pictures(Shown { timeline, calls, .. }: &Shown) -> Vec<Picture> {
    let mut pictures = Vec::new();
    if !timeline.charts.is_empty() {
        let left_out = timeline.left_out;
        let more = (left_out > 0).then(|| {
            format!("{left_out} more columns are left out; 'perfrig series plot' draws them.")
        });
        let remarks = Vec::from_iter(more);
        pictures.push(Picture { id: "timeline", heading: "Over time", remarks });
    }
    let Some(Calls { tree, threads, .. }) = calls else { return pictures };
    let more = (tree.left_out > 0).then(|| {
        let paths = counted(tree.left_out, "call path");
        format!("The lightest {paths} are left out; 'perfrig profile show' has all.")
    });
    let remarks = tree.caveats.iter().map(|caveat| sentence(caveat)).chain(more).collect();
    pictures.push(Picture { id: "calls", heading: "Call paths", remarks });
    if threads.is_some() {
        pictures.push(Picture { id: "threads", heading: "Ranks and threads", remarks: Vec::new() });
    }
    pictures
}

pub fn limits(report: &Report) -> [Section; 3] {
    let mut missing = Section::new("Not measured");
    for gap in &report.unavailable {
        missing.line(&gap.what, Cell::new(&gap.reason, &gap.remedy));
    }
    let mut remarks = Section::new("Warnings and notes");
    report.warnings.iter().for_each(|warning| remarks.line("Warning", warning));
    report.notes.iter().for_each(|note| remarks.line("Note", note));
    let mut checks = Section::new("Checks");
    for check in &report.assessment.checks {
        let result = match check.result {
            Answer::Found => Cell::new("found", check.measures_in_words()),
            Answer::Fine => Cell::new("not found", check.measures_in_words()),
            Answer::Unknown => Cell::new("cannot tell", check.reason.clone().unwrap_or_default()),
        };
        checks.line(&check.label, result);
    }
    [missing, remarks, checks]
}
