//! The tables and the CSV that LIKWID's users and their scripts know.

mod fields;

use std::collections::BTreeMap;

use perfrig_sdk::{Count, Event, Group, Hardware, Scope};
use perfrig_settings::format::printable;
use serde::Serialize;

pub use self::fields::{csv_field, number};
use self::fields::{shown, statistics};
use crate::Missed;
use crate::formula::Formula;
use crate::missed::follows_program;
use crate::results::{Cell, Column, Evaluation, Row};

pub const RULE: &str =
    "--------------------------------------------------------------------------------\n";

/// One group's results, for the whole run or for one region.
#[derive(Debug, Serialize)]
pub struct Section {
    /// Counted from 1.
    pub number: usize,
    pub group: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    pub columns: Vec<Heading>,
    pub events: Vec<Row>,
    pub metrics: Vec<Row>,
    /// How much of the program the rows leave out at most, and why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partial: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Heading {
    pub name: String,
    pub cpu: u32,
    pub seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls: Option<u64>,
}

/// Rows of cells, of which the first `labels` are text. The first row names the columns.
struct Table {
    kind: &'static str,
    labels: usize,
    rows: Vec<Vec<String>>,
}

impl Section {
    pub fn new(number: usize, group: &Group, region: Option<&str>, columns: &[Column]) -> Self {
        let mut seen = BTreeMap::new();
        let heading = |&Column { cpu, seconds, calls, .. }: &Column| {
            // Threads that shared a CPU keep their own columns.
            let name = match *seen.entry(cpu).and_modify(|nth| *nth += 1).or_insert(1) {
                1 => format!("HWThread {cpu}"),
                nth => format!("HWThread {cpu}.{nth}"),
            };
            Heading { name, cpu, seconds, calls }
        };
        let evaluation = Evaluation { group, columns };
        Self {
            number,
            group: group.name.clone(),
            region: region.map(Into::into),
            columns: columns.iter().map(heading).collect(),
            events: evaluation.events(),
            metrics: evaluation.metrics(),
            partial: None,
        }
    }

    /// For counts on some CPUs, which have `missed` a part of the program.
    pub fn of_cpus(number: usize, group: &Group, mut columns: Vec<Column>, missed: Missed) -> Self {
        columns.iter_mut().for_each(|column| missed.mark_absent(group, &mut column.counts));
        let mut section = Self::new(number, group, None, &columns);
        let counts = || columns.iter().flat_map(|column| &column.counts);
        let is_concerned = |count: &&Count| {
            follows_program(count, group) || count.scope == Scope::Cpu && count.raw.is_some()
        };
        let scope = |event: &Event| {
            let mut own = counts().filter(|count| count.counter == event.counter && !event.gauge);
            own.find(is_concerned).map(|count| count.scope)
        };
        let share = |event: &Event| missed.share(scope(event)?);
        for (row, event) in section.events.iter_mut().zip(&group.events) {
            row.missed_share = share(event);
        }
        let evaluation = Evaluation { group, columns: &columns };
        for (row, metric) in section.metrics.iter_mut().zip(&group.metrics) {
            let has_value = row.cells.iter().any(|cell| cell.value().is_some());
            let Some(formula) = Formula::parse(&metric.formula).ok().filter(|_| has_value) else {
                continue;
            };
            let shares = evaluation.inputs(&formula).into_iter().filter_map(share);
            row.missed_share = shares.reduce(f64::max);
        }
        let is_used =
            |wanted: &Scope| group.events.iter().any(|event| scope(event) == Some(*wanted));
        let worst = [Scope::Task, Scope::Cpu].into_iter().find(is_used);
        section.partial = worst.and_then(|scope| missed.explain(scope));
        section
    }

    fn headed(&self, labels: &[&str], cell: impl Fn(&Heading) -> String) -> Vec<String> {
        labels.iter().map(|label| label.to_string()).chain(self.columns.iter().map(cell)).collect()
    }

    /// A GPU's kernel is not.
    fn is_timed(&self) -> bool {
        !self.columns.iter().any(|column| column.seconds.is_nan())
    }

    fn region_info(&self) -> Option<Table> {
        self.region.as_ref().filter(|_| self.is_timed())?;
        let rows = vec![
            self.headed(&["Region Info"], |column| column.name.clone()),
            self.headed(&["RDTSC Runtime [s]"], |column| format!("{:.6}", column.seconds)),
            self.headed(&["call count"], |column| column.calls.unwrap_or(0).to_string()),
        ];
        Some(Table { kind: "", labels: 1, rows })
    }

    fn tables(&self, always_statistics: bool) -> Vec<Table> {
        let cells =
            |cell: fn(&Cell) -> String| move |row: &Row| row.cells.iter().map(cell).collect();
        let table = |kind: &'static str, rows: &[Row], cells: &dyn Fn(&Row) -> Vec<String>| {
            let labels =
                if kind.starts_with("Metric") { &["Metric"][..] } else { &["Event", "Counter"] };
            let (mut head, mut suffix) = (self.headed(labels, |column| column.name.clone()), "");
            if kind.ends_with("STAT") {
                head.splice(labels.len().., ["Sum", "Min", "Max", "Avg"].map(String::from));
                suffix = " STAT";
            }
            let line = |row: &Row| {
                let names = [format!("{}{suffix}", row.name), row.counter.clone()];
                [&names[..labels.len()], &cells(row)].concat()
            };
            Table {
                kind,
                labels: labels.len(),
                rows: [head].into_iter().chain(rows.iter().map(line)).collect(),
            }
        };
        let mut raw = table("Raw", &self.events, &cells(shown));
        if self.metrics.is_empty() && self.is_timed() {
            raw.rows.insert(
                1,
                self.headed(&["Runtime (RDTSC) [s]", "TSC"], |column| number(column.seconds)),
            );
        }
        let coverage = |cell: &Cell| match cell {
            Cell::Measured { coverage, .. } => format!("{:.1}", 100.0 * coverage.unwrap_or(1.0)),
            _ => "-".into(),
        };
        let with_statistics = always_statistics || self.columns.len() > 1;
        let summed = |row: &Row| statistics(&row.cells);
        let mut tables = vec![raw];
        tables.extend(with_statistics.then(|| table("Raw STAT", &self.events, &summed)));
        if !self.metrics.is_empty() {
            tables.push(table("Metric", &self.metrics, &cells(shown)));
            tables.extend(with_statistics.then(|| table("Metric STAT", &self.metrics, &summed)));
        }
        if self.is_scaled() {
            let mut shares = table("Coverage", &self.events, &cells(coverage));
            shares.rows[0][0] = "Coverage [%]".into();
            tables.push(shares);
        }
        if self.partial.is_some() {
            let percent = |share: f64| format!("{:.1}", 100.0 * share);
            let missed = |row: &Row| vec![row.missed_share.map_or("-".into(), percent)];
            let mut shares = table("Missed", &self.events, &missed);
            shares.rows[0].splice(2.., ["Missed CPU time [%]".into()]);
            tables.push(shares);
        }
        tables
    }

    pub fn is_scaled(&self) -> bool {
        let mut cells = self.events.iter().flat_map(|row| &row.cells);
        cells.any(|cell| matches!(cell, Cell::Measured { coverage: Some(_), .. }))
    }

    /// `gap` follows each table: a blank line on a terminal, nothing in a file.
    pub fn text(&self, always_statistics: bool, gap: &str) -> String {
        let region =
            self.region.as_ref().map(|name| format!("Region {name}, ")).unwrap_or_default();
        let title = printable(&format!("{region}Group {}: {}", self.number, self.group));
        let tables = self.region_info().into_iter().chain(self.tables(always_statistics));
        tables.fold(title + "\n", |text, table| text + &table.boxed() + gap)
    }

    /// With `padded`, every line has as many fields as the widest.
    pub fn csv(
        &self,
        hardware: Option<&Hardware>,
        always_statistics: bool,
        padded: bool,
    ) -> String {
        let mut lines: Vec<Vec<String>> = Vec::new();
        if let Some(hardware) = hardware {
            lines.push(["STRUCT", "Info", "3"].map(String::from).into());
            let clock = hardware.clock_hz.map_or("-".into(), |hz| format!("{} GHz", hz / 1e9));
            let facts = [("name", &hardware.name), ("type", &hardware.kind), ("clock", &clock)];
            lines.extend(
                facts.map(|(name, fact)| vec![format!("CPU {name}:"), fact.clone(), String::new()]),
            );
        }
        for table in self.tables(always_statistics) {
            let mut title = vec!["TABLE".to_owned()];
            title.extend(self.region.iter().map(|region| format!("Region {region}")));
            let is_metric = table.kind.starts_with("Metric");
            let count = if is_metric { self.metrics.len() } else { self.events.len() };
            let name = format!("Group {} {}", self.number, table.kind);
            lines.push([title, vec![name, self.group.clone(), count.to_string()]].concat());
            let info = self.region_info().filter(|_| table.kind == "Raw");
            lines.extend(info.into_iter().flat_map(|info| info.rows).chain(table.rows));
        }
        let widest = lines.iter().map(Vec::len).max().unwrap_or(0);
        let width = if padded { widest } else { 2 + self.columns.len() };
        let line = |mut fields: Vec<String>| {
            fields.resize(width.max(fields.len()), String::new());
            fields.iter().map(|field| csv_field(field)).collect::<Vec<_>>().join(",") + "\n"
        };
        lines.into_iter().map(line).collect()
    }

    /// Events stand in for metrics if the group has none.
    fn timeline_rows(&self) -> &[Row] {
        if self.metrics.is_empty() { &self.events } else { &self.metrics }
    }

    pub fn timeline_heading(&self, separator: &str) -> String {
        let count = if self.metrics.is_empty() { "EventCount" } else { "MetricsCount" };
        let field = if separator == "," { csv_field } else { printable };
        let names = self.timeline_rows().iter().map(|row| field(&row.name));
        let fixed = ["# GID", count, "CpuCount", "Total runtime [s]"].map(String::from);
        fixed.into_iter().chain(names).collect::<Vec<_>>().join(separator) + "\n"
    }

    pub fn timeline_line(&self, seconds: f64, separator: &str) -> String {
        let rows = self.timeline_rows();
        let fixed = [self.number, rows.len(), self.columns.len()].map(|count| count.to_string());
        let value =
            |cell: &Cell| cell.value().map_or_else(|| shown(cell), |value| value.to_string());
        let values = rows.iter().flat_map(|row| row.cells.iter().map(value));
        let fields: Vec<_> = fixed.into_iter().chain([seconds.to_string()]).chain(values).collect();
        let comment = self.partial.as_ref().map(|loss| format!("# {loss}\n"));
        comment.unwrap_or_default() + &fields.join(separator) + "\n"
    }
}

impl Table {
    fn boxed(&self) -> String {
        let rows: Vec<Vec<String>> =
            self.rows.iter().map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
        let widest = |at: usize| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0);
        let widths: Vec<usize> = (0..rows[0].len()).map(widest).collect();
        let rule =
            widths.iter().fold("+".to_owned(), |rule, width| rule + &"-".repeat(width + 2) + "+")
                + "\n";
        let mut text = rule.clone();
        for (line, row) in rows.iter().enumerate() {
            for (at, (cell, width)) in row.iter().zip(&widths).enumerate() {
                let room = width - cell.chars().count();
                let is_text = line == 0 || at < self.labels || cell == "-";
                let left = if is_text { room.div_ceil(2) } else { room };
                text += &format!("| {}{cell}{} ", " ".repeat(left), " ".repeat(room - left));
            }
            text += "|\n";
            text.extend((line == 0).then_some(&rule[..]));
        }
        text + &rule
    }
}

/// The three lines on the processor, between rules.
pub fn header(hardware: &Hardware) -> String {
    let clock = hardware.clock_hz.map_or("-".into(), |hz| format!("{:.2} GHz", hz / 1e9));
    let (name, kind) = (printable(&hardware.name), printable(&hardware.kind));
    format!("{RULE}CPU name:\t{name}\nCPU type:\t{kind}\nCPU clock:\t{clock}\n{RULE}")
}
