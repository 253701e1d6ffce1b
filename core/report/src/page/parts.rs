//! The page's views below its first screen, and what only the page says in them.

use std::collections::BTreeMap;

use perfrig_sdk::account::{Account, Kind};
use serde::Serialize;

use super::account::describe;
use crate::calls::Code;
use crate::findings::{Answer, Check};
use crate::format::{counted, shortened};
use crate::report::{Report, Shown};
use crate::section::{Cell, Section, Topic};

pub struct View<'a> {
    pub id: &'static str,
    pub heading: &'static str,
    /// The card that a script fills, with its heading.
    pub picture: Option<(&'static str, &'static str)>,
    pub sections: Vec<&'a Section>,
}

pub fn sentence(phrase: &str) -> String {
    let mut letters = phrase.trim_end_matches('.').chars();
    let capital = letters.next().into_iter().flat_map(char::to_uppercase);
    capital.chain(letters).chain(['.']).collect()
}

/// Whether a section is named as its view is.
pub fn repeats(section: &Section, heading: &str) -> bool {
    section.heading.text == heading && section.heading.caveat.is_empty()
}

pub fn code_remarks(code: &Code, caveats: &[String]) -> Vec<String> {
    let more = [(code.paths_left_out, "call path"), (code.functions_left_out, "function")];
    let more = more.into_iter().filter(|(count, _)| *count > 0).map(|(count, noun)| {
        format!(
            "The lightest {} are left out; 'perfrig profile show' has all.",
            counted(count, noun)
        )
    });
    caveats.iter().map(|caveat| sentence(caveat)).chain(more).collect()
}

/// Those that have something to show.
pub fn views(shown: &Shown) -> Vec<View<'_>> {
    let matrix = shown.peers.as_ref().map(|_| ("peers", "Who sends to whom"));
    let all = [
        (Topic::Parallel, "parallel", "MPI and OpenMP", matrix),
        (Topic::Gpu, "gpu", "GPU", None),
        (Topic::Programs, "programs", "Programs", None),
        (Topic::Files, "files", "Files", None),
        (Topic::Memory, "memory", "Memory", None),
        (Topic::Loops, "loops", "Hot loops", None),
        (Topic::Other, "figures", "Figures", None),
    ];
    let view = |(topic, id, heading, picture)| {
        let sections = shown.sections.iter().filter(|it| it.topic == topic && !it.is_empty());
        View { id, heading, picture, sections: sections.collect() }
    };
    all.into_iter().map(view).filter(|it| it.picture.is_some() || !it.sections.is_empty()).collect()
}

/// What each rank did when.
#[derive(Serialize)]
pub struct Courses {
    /// Each with its class and its name.
    kinds: Vec<[&'static str; 2]>,
    lanes: Vec<(String, Vec<Phase>)>,
}

/// Its end, and the percentage of each kind by its position.
type Phase = (f32, Vec<(usize, u8)>);

impl Courses {
    pub fn new(account: &Account, shown: &Shown) -> Option<Self> {
        let node = |rank| shown.nodes_of_ranks.get(&rank).map(|name| shortened(name, 40));
        let nodes = || shown.nodes_of_ranks.values();
        let has_nodes = nodes().zip(nodes().skip(1)).any(|(a, b)| a != b);
        let name = |(first, last)| {
            let on = node(first).filter(|name| has_nodes && Some(name) == node(last).as_ref());
            let on = on.map(|name| format!(" on {name}")).unwrap_or_default();
            match first == last {
                _ if shown.nodes_of_ranks.len() < 2 => "the program".into(),
                true => format!("rank {first}{on}"),
                false => format!("ranks {first}-{last}{on}"),
            }
        };
        let lanes = account.courses.iter().map(|course| {
            let position = |kind: &Kind| Kind::ALL.iter().position(|it| it == kind).unwrap_or(0);
            let phases = course.phases.iter().map(|phase| {
                (
                    phase.0,
                    phase.1.iter().map(|(kind, percent)| (position(kind), *percent)).collect(),
                )
            });
            (name(course.ranks), phases.collect())
        });
        let kinds = Kind::ALL.map(describe).map(|[class, name, _]| [class, name]).into();
        // A shorter run has one phase, which is its account.
        let is_long = account.seconds() >= 0.3 && !account.courses.is_empty();
        is_long.then(|| Self { kinds, lanes: lanes.collect() })
    }
}

/// Those that could judge, with what they found first, and the others by their reasons.
fn checks(all: &[Check]) -> [Section; 2] {
    let mut judged = Section::new("Checks, with their values and limits");
    for (answer, result) in [(Answer::Found, "found"), (Answer::Fine, "not found")] {
        for check in all.iter().filter(|check| check.result == answer) {
            judged.line(&check.label, Cell::new(result, check.measures_in_words()));
        }
    }
    let (mut unknown, mut reasons) =
        (Section::new("Checks that cannot tell"), BTreeMap::<_, Vec<_>>::new());
    for check in all.iter().filter(|check| check.result == Answer::Unknown) {
        reasons.entry(check.reason.as_deref().unwrap_or_default()).or_default().push(&*check.label);
    }
    for (reason, labels) in reasons {
        labels.chunks(8).for_each(|some| unknown.line(&some.join("; "), reason));
    }
    [judged, unknown]
}

/// The first has the warnings.
pub fn limits(report: &Report) -> [Section; 4] {
    let mut missing = Section::new("Not measured");
    for gap in &report.unavailable {
        missing.line(&gap.what, Cell::new(&gap.reason, &gap.remedy));
    }
    let mut remarks = Section::new("Warnings and notes");
    report.warnings.iter().for_each(|warning| remarks.line("Warning", warning));
    report.notes.iter().for_each(|note| remarks.line("Note", note));
    let [judged, unknown] = checks(&report.assessment.checks);
    [remarks, judged, unknown, missing]
}
