//! A comparison in a terminal.

use std::fmt::{self, Display, Formatter};

use super::Comparison;
use super::changes::{Cell, Changes, Point, Row, Scaling};
use super::group::Group;
use super::spread::Spread;
use crate::caveat::Caveat;
use crate::format::{counted, percent, printable, quantity, shortened, table};

const LONGEST_NAME: usize = 48;

fn value(spread: &Spread, unit: &str) -> String {
    let deviation = spread.deviation.filter(|_| spread.mean != 0.0);
    let deviation =
        deviation.map(|deviation| format!(" ±{}", percent(deviation / spread.mean.abs())));
    quantity(spread.mean, unit) + &deviation.unwrap_or_default()
}

fn change(cell: &Cell) -> String {
    let mark = if cell.within_spread == Some(true) { " ~" } else { "" };
    match cell.change {
        Some(0.0) => "same".into(),
        Some(change) if change.abs() < 0.0005 => format!("0%{mark}"),
        Some(change) => format!("{}{}{mark}", if change > 0.0 { "+" } else { "" }, percent(change)),
        None => String::new(),
    }
}

fn line(row: &Row) -> Vec<String> {
    let mut line = vec![format!("  {}", shortened(&row.name, LONGEST_NAME))];
    for (at, cell) in row.cells.iter().enumerate() {
        let absent = if row.group == Group::Functions { "not seen" } else { "not measured" };
        line.push(cell.as_ref().map_or(absent.into(), |cell| value(&cell.spread, &row.unit)));
        line.extend((at > 0).then(|| cell.as_ref().map(change).unwrap_or_default()));
    }
    line.extend(
        (!row.caveats.is_empty())
            .then(|| format!("[{}]", shortened(&Caveat::in_words(&row.caveats), 100))),
    );
    line
}

impl Display for Changes {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let mut head = vec![self.label.clone()];
        for (at, column) in self.columns.iter().enumerate() {
            let runs = if column.runs > 1 {
                format!(" ({})", counted(column.runs as f64, "run"))
            } else {
                String::new()
            };
            head.push(format!("{}{runs}", column.name));
            head.extend((at > 0).then(|| "change".into()));
        }
        let mut lines = vec![head];
        let functions = format!("Functions: own {}", self.function_time.unwrap_or_default());
        for (group, heading) in [
            (Group::Resources, "Resources"),
            (Group::Counters, "Counters"),
            (Group::Other, "From other plugins"),
            (Group::Functions, &functions),
        ] {
            lines.extend(self.shown(group).next().map(|_| vec![heading.into()]));
            lines.extend(self.shown(group).map(line));
        }
        write!(f, "{}", table("", &lines))?;
        if self.columns.iter().any(|column| column.command != self.columns[0].command) {
            for column in &self.columns {
                writeln!(f, "{} ran {}", printable(&column.name), shortened(&column.command, 200))?;
            }
        }
        Ok(())
    }
}

impl Display for Scaling {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        type Text = fn(&Point) -> Option<String>;
        let columns: [(&str, Text); 7] = [
            ("", |point| Some(point.label.clone())),
            ("Runs", |point| Some(point.wall_time.runs.to_string())),
            ("Wall time", |point| Some(value(&point.wall_time, "s"))),
            ("Speed-up", |point| {
                Some(if point.baseline == point.label {
                    "baseline".into()
                } else {
                    format!("{:.2}", point.speedup)
                })
            }),
            ("Efficiency", |point| point.efficiency.map(percent)),
            ("Energy (whole nodes)", |point| point.energy.map(|spread| value(&spread, "J"))),
            ("Peak memory (one rank)", |point| point.peak_memory.map(|spread| value(&spread, "B"))),
        ];
        let used = || {
            columns
                .iter()
                .filter(|column| self.points.iter().any(|point| column.1(point).is_some()))
        };
        let line = |point| used().map(|column| column.1(point).unwrap_or_default()).collect();
        let mut lines = vec![used().map(|column| column.0.into()).collect()];
        lines.extend(self.points.iter().map(line));
        write!(f, "Scaling of {}\n{}", printable(&self.name), table("  ", &lines))
    }
}

impl Display for Comparison {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let changes = self.comparisons.iter().map(ToString::to_string);
        let mut parts: Vec<String> =
            changes.chain(self.scaling.iter().map(ToString::to_string)).collect();
        let columns =
            self.comparisons.iter().flat_map(|changes| &changes.columns).map(|column| column.runs);
        let points = self
            .scaling
            .iter()
            .flat_map(|scaling| &scaling.points)
            .map(|point| point.wall_time.runs);
        let key = match columns.chain(points).all(|runs| runs > 1) {
            true => "± is the standard deviation; ~ marks a change that chance can explain.",
            false => "One run shows no spread: repeat it to tell a small change from chance.",
        };
        let notes = self.notes.iter().map(String::as_str).chain([key]);
        parts.push(notes.map(|note| printable(note) + "\n").collect());
        write!(f, "{}", parts.join("\n"))
    }
}
