//! A comparison as one page that loads nothing else. It begins with what changed.

use askama::Template;

use super::Comparison;
use super::changes::{Changes, Row};
use super::group::{Group, RESOURCES};
use super::words::{self, Names};
use crate::caveat::Caveat;
use crate::format::{percent, quantity, shortened};

const STYLE: &str = include_str!("../page/page.css");
/// A smaller change is usual between two runs of one program.
const LEAST_CHANGE: f64 = 0.05;
/// Of the time of all functions.
const LEAST_OF_FUNCTIONS: f64 = 0.01;
const MOST_CHANGED: usize = 10;
const MOST_ROWS: usize = 200;
const LONGEST_NAME: usize = 70;

struct Line {
    name: String,
    /// Set if `name` is a short form.
    whole_name: Option<String>,
    caveat: String,
    cells: Vec<String>,
}

struct Table {
    heading: String,
    is_of_code: bool,
    lines: Vec<Line>,
    left_out: usize,
}

/// One set of runs side by side.
struct Part {
    /// As in ` with threads=4`.
    label: String,
    headlines: Vec<String>,
    columns: Vec<String>,
    commands: Vec<(String, String)>,
    changed: Vec<Table>,
    others: Vec<Table>,
}

#[derive(Template)]
#[template(path = "compare.html")]
struct Page<'a> {
    comparison: &'a Comparison,
    title: String,
    parts: Vec<Part>,
}

fn mean(row: &Row, column: usize) -> Option<f64> {
    Some(row.cells[column].as_ref()?.spread.mean)
}

/// The largest change that chance does not explain, as a fraction of the larger value.
fn size_of_change(row: &Row, least_distance: f64) -> Option<f64> {
    // A function that a profile lacks had no time. Any other figure is then not known.
    let value = |at| mean(row, at).or((row.group == Group::Functions).then_some(0.0));
    let is_chance =
        |at: &usize| row.cells[*at].as_ref().is_some_and(|cell| cell.within_spread == Some(true));
    let sizes = (1..row.cells.len()).filter(|at| !is_chance(at)).filter_map(|at| {
        let (before, after) = (value(0)?, value(at)?);
        let distance = (after - before).abs();
        (distance > least_distance.max(LEAST_CHANGE * before.abs()))
            .then(|| distance / before.abs().max(after.abs()))
    });
    sizes.reduce(f64::max)
}

fn table(changes: &Changes, group: Group, rows: &[&Row]) -> Option<Table> {
    let shown = &rows[..rows.len().min(MOST_ROWS)];
    let names = Names::new(shown.iter().copied(), LONGEST_NAME);
    let line = |row: &&Row| Line {
        name: names.of(row),
        whole_name: Some(words::whole_name(row)).filter(|whole| *whole != names.of(row)),
        caveat: Caveat::in_words(&row.caveats),
        cells: words::cells(row),
    };
    (!rows.is_empty()).then(|| Table {
        heading: words::heading(changes, group),
        is_of_code: group == Group::Functions,
        lines: shown.iter().map(line).collect(),
        left_out: rows.len() - shown.len(),
    })
}

fn headline(changes: &Changes, column: usize, label: &str) -> String {
    let [base, name] = [0, column].map(|at| &changes.columns[at].name);
    let is_wall_time = |row: &&Row| row.group == Group::Resources && row.name == RESOURCES[0];
    let times = changes.rows.iter().find(is_wall_time).and_then(|row| {
        let cell = row.cells[column].as_ref()?;
        Some((cell.change?, cell.within_spread, mean(row, 0)?, cell.spread.mean))
    });
    let Some((change, is_chance, before, after)) = times else {
        return format!("{name} against {base}{label}: their wall times are not both known");
    };
    let how = match change {
        _ if is_chance == Some(true) => "differs by no more than chance from".into(),
        _ if change.abs() < 0.0005 => "takes as long as".into(),
        _ if change > 0.0 => format!("takes {} more time than", percent(change)),
        _ => format!("takes {} less time than", percent(-change)),
    };
    format!(
        "{name} {how} {base}{label}: {} against {}",
        quantity(after, "s"),
        quantity(before, "s")
    )
}

fn part(changes: &Changes) -> Part {
    let of_functions =
        |column| -> f64 { changes.of(Group::Functions).filter_map(|row| mean(row, column)).sum() };
    let all_functions = (0..changes.columns.len()).map(of_functions).fold(0.0, f64::max);
    let (mut changed, mut others) = (Vec::new(), Vec::new());
    for group in [Group::Resources, Group::Functions, Group::Counters, Group::Other] {
        let least =
            if group == Group::Functions { LEAST_OF_FUNCTIONS * all_functions } else { 0.0 };
        let sized = changes.of(group).filter_map(|row| Some((size_of_change(row, least)?, row)));
        let mut sized = Vec::from_iter(sized);
        // Resources have a fixed order, and functions are sorted by their seconds already.
        if matches!(group, Group::Counters | Group::Other) {
            sized.sort_by(|a, b| b.0.total_cmp(&a.0));
        }
        let first = Vec::from_iter(sized.into_iter().take(MOST_CHANGED).map(|(_, row)| row));
        let is_rest = |row: &&Row| !first.iter().any(|it| std::ptr::eq(*it, *row));
        others.extend(table(changes, group, &Vec::from_iter(changes.of(group).filter(is_rest))));
        changed.extend(table(changes, group, &first));
    }
    let label =
        if changes.label.is_empty() { String::new() } else { format!(" with {}", changes.label) };
    let commands = changes.columns.iter().map(|it| (it.name.clone(), shortened(&it.command, 500)));
    Part {
        headlines: (1..changes.columns.len()).map(|at| headline(changes, at, &label)).collect(),
        label,
        columns: words::columns(changes),
        commands: commands.filter(|(_, command)| !command.is_empty()).collect(),
        changed,
        others,
    }
}

impl Comparison {
    pub fn page(&self) -> String {
        let parts = self.comparisons.iter().map(part).collect();
        Page { comparison: self, title: self.inputs.join(", "), parts }.to_string()
    }
}
