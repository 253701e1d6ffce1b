//! Picks numbers out of a pass, and joins those of its ranks.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use perfrig_experiment::{ColumnTotals, Outcome, PassRecord, Rank, SeriesTotals};
use perfrig_sdk::{Kind, Metric, Scope};
use serde::Serialize;

use crate::format::quantity;

/// A number that carries its limits with it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Figure {
    pub value: f64,
    pub unit: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub caveats: Vec<String>,
    /// The seconds that it covers, if it stops before the end. For a sum, those that make its rate
    /// the sum of its parts' rates.
    #[serde(skip)]
    pub until: Option<f64>,
}

/// The seconds in a caveat such as `only the first 8.002 s`.
fn covered(caveat: &str) -> Option<f64> {
    let (number, unit) = caveat.strip_prefix("only the first ")?.split_once(' ')?;
    Some(number.replace(',', "").parse::<f64>().ok()? * if unit == "ms" { 1e-3 } else { 1.0 })
}

impl Figure {
    pub fn new(value: f64, unit: &str) -> Self {
        Self { value, unit: unit.into(), caveats: Vec::new(), until: None }
    }

    pub fn with<'a>(mut self, caveats: impl IntoIterator<Item = &'a String>) -> Self {
        for caveat in caveats {
            // Ranks that are killed each stop at a time of their own. The earliest says it all.
            let rivals = self.caveats.iter_mut().filter_map(|it| Some((covered(it)?, it)));
            if let Some((new, (old, rival))) = covered(caveat).zip(rivals.last()) {
                if new < old {
                    rival.clone_from(caveat);
                }
            } else if !self.caveats.contains(caveat) {
                self.caveats.push(caveat.clone());
            }
        }
        self
    }

    /// Whether it leaves out some of the time, or some ranks or nodes.
    pub fn is_partial(&self) -> bool {
        self.caveats.iter().any(|it| it.starts_with("only ") || it.starts_with("partial"))
    }

    pub fn of_metric(metric: &Metric) -> Self {
        Self::new(metric.value, &metric.unit).with(&metric.caveat)
    }

    /// Turns KiB and MiB into bytes.
    fn in_base_unit(self) -> Self {
        match self.unit.as_str() {
            "KiB" => Self { value: self.value * 1024.0, unit: "B".into(), ..self },
            "MiB" => Self { value: self.value * perfrig_machine::MIB, unit: "B".into(), ..self },
            _ => self,
        }
    }

    /// The mean rate, over the time that the figure covers.
    pub fn per_second(&self, wall_seconds: f64, unit: &str) -> Option<Self> {
        let seconds = Some(self.until.unwrap_or(wall_seconds)).filter(|it| *it > 0.0)?;
        Some(Self::new(self.value / seconds, unit).with(&self.caveats))
    }
}

/// A figure of a plugin that the summary has no place of its own for.
#[derive(Clone, Debug, Serialize)]
pub struct Extra {
    pub plugin: String,
    pub name: String,
    pub scope: Scope,
    #[serde(skip)]
    pub kind: Kind,
    /// The rank that recorded it.
    pub rank: u32,
    #[serde(flatten)]
    pub figure: Figure,
    /// Set for a gauge, whose figure is its mean.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak: Option<Figure>,
}

/// Another source may add columns to the table `Tasks`, beside these.
const TASK_COLUMNS: [&str; 13] = [
    "CPUFrequency",
    "CPUTime",
    "CPUUtilization",
    "RSS",
    "VMSize",
    "Pages",
    "ReadMB",
    "WriteMB",
    "Threads",
    "Processes",
    "CPUsAllowed",
    "GPUMemMB",
    "GPUUtilization",
];

pub type Join = fn(f64, f64) -> f64;
pub const SUM: Join = |a, b| a + b;

/// By node.
pub fn longest_ranks(pass: &PassRecord) -> BTreeMap<&str, &Rank> {
    let mut ranks: Vec<_> = pass.ranks.iter().collect();
    ranks.sort_by(|a, b| a.wall_seconds.total_cmp(&b.wall_seconds));
    ranks.into_iter().map(|rank| (rank.node.as_str(), rank)).collect()
}

pub struct Picker<'a> {
    longest: BTreeMap<&'a str, &'a Rank>,
    pass: &'a PassRecord,
    /// The tables and the metrics that have been asked for.
    taken: RefCell<BTreeSet<&'static str>>,
}

impl<'a> Picker<'a> {
    pub fn new(pass: &'a PassRecord) -> Self {
        Self { longest: longest_ranks(pass), pass, taken: RefCell::default() }
    }

    fn tables(
        &self,
        name: &'static str,
    ) -> impl Iterator<Item = (&'a Rank, &'a Outcome, &'a SeriesTotals)> {
        self.taken.borrow_mut().insert(name);
        let outcomes =
            self.pass.ranks.iter().flat_map(|rank| rank.outcomes.iter().map(move |it| (rank, it)));
        outcomes.filter_map(move |(rank, outcome)| {
            Some((rank, outcome, outcome.series.iter().find(|it| it.name == name)?))
        })
    }

    /// When the column stops, if that is before the end. A node is recorded by one of its ranks,
    /// which may end long before the others.
    pub fn until(&self, rank: &Rank, column: &ColumnTotals) -> Option<f64> {
        let longest = self.longest.get(rank.node.as_str()).map_or(0.0, |it| it.wall_seconds);
        let is_short = column.scope != Scope::Task && rank.wall_seconds < 0.98 * longest - 0.1;
        column.until.or(is_short.then_some(rank.wall_seconds))
    }

    fn figure(&self, rank: &Rank, value: f64, column: &ColumnTotals) -> Figure {
        let until = self.until(rank, column);
        let partial = until.map(|it| format!("only the first {}", quantity(it, "s")));
        Figure { until, ..Figure::new(value, &column.unit) }.with(&partial)
    }

    fn join(&self, found: Vec<(&Outcome, Scope, Figure)>, join: Join) -> Option<Figure> {
        let (count, scope) = (found.len(), found.first()?.1);
        let (expected, what) = match scope {
            Scope::Task => (self.pass.plan.processes as usize, "ranks"),
            _ => (self.longest.len(), "nodes"),
        };
        let missing = (count < expected).then(|| format!("only {count} of {expected} {what}"));
        // A rank without a record may have had a node to itself.
        let lacks_ranks = self.pass.ranks.len() < self.pass.plan.processes as usize;
        let lost = (scope != Scope::Task && lacks_ranks)
            .then(|| "only the nodes that left a record".to_owned());
        let (wall, parts) = (self.pass.wall_seconds(), found.iter().map(|it| &it.2));
        let is_cut_short = parts.clone().any(|it| it.until.is_some());
        let rate: f64 = parts.filter_map(|it| it.per_second(wall, "")).map(|it| it.value).sum();
        let figures = found.into_iter().map(|(from, _, it)| it.with(&from.remarks.caveats));
        let mut joined = figures.reduce(|all, one| {
            Figure { value: join(all.value, one.value), ..all }.with(&one.caveats)
        })?;
        if is_cut_short && rate > 0.0 {
            joined.until = Some(joined.value / rate);
        }
        Some(joined.with(&missing).with(&lost).in_base_unit())
    }

    fn column(
        &self,
        (table, name): (&'static str, &str),
        value: fn(&ColumnTotals) -> Option<f64>,
        join: Join,
    ) -> Option<Figure> {
        let found = self.tables(table).filter_map(|(rank, outcome, series)| {
            let column = series.columns.iter().find(|column| column.name == name)?;
            Some((outcome, column.scope, self.figure(rank, value(column)?, column)))
        });
        self.join(found.collect(), join)
    }

    /// A column's amount, added up over ranks or nodes.
    pub fn amount(&self, table: &'static str, column: &str) -> Option<Figure> {
        self.column((table, column), |column| column.value, SUM)
    }

    /// The highest value that a gauge had in any rank.
    pub fn peak(&self, table: &'static str, column: &str) -> Option<Figure> {
        self.column((table, column), |column| column.peak, f64::max)
    }

    /// A metric of the source that gives `table`.
    pub fn metric(&self, table: &'static str, name: &'static str, join: Join) -> Option<Figure> {
        self.taken.borrow_mut().insert(name);
        let found = self.tables(table).filter_map(|(_, outcome, _)| {
            let metric = outcome.metrics.iter().find(|metric| metric.name == name)?;
            Some((outcome, metric.scope, Figure::of_metric(metric)))
        });
        self.join(found.collect(), join)
    }

    pub fn covers(&self, table: &'static str) -> Option<String> {
        self.tables(table).map(|(_, _, series)| series.covers.clone()).find(|it| !it.is_empty())
    }

    /// Everything in tables and metrics that nobody has asked for.
    pub fn rest(&self) -> Vec<Extra> {
        let taken = self.taken.borrow();
        let mut extras = Vec::new();
        for rank in &self.pass.ranks {
            for outcome in &rank.outcomes {
                let mut add = |name, (scope, kind), figure: Figure, peak: Option<Figure>| {
                    let figure = figure.with(&outcome.remarks.caveats).in_base_unit();
                    let (plugin, peak) = (outcome.plugin.clone(), peak.map(Figure::in_base_unit));
                    extras.push(Extra { plugin, name, scope, kind, rank: rank.rank, figure, peak });
                };
                let is_known = |series: &SeriesTotals| taken.contains(series.name.as_str());
                for series in &outcome.series {
                    let is_foreign = |column: &&ColumnTotals| match series.name.as_str() {
                        "Tasks" => !TASK_COLUMNS.contains(&column.name.as_str()),
                        _ => !is_known(series),
                    };
                    for column in series.columns.iter().filter(is_foreign) {
                        let Some(value) = column.value else { continue };
                        let peak = column.peak.filter(|_| column.kind == Kind::Gauge);
                        let peak = peak.map(|peak| Figure::new(peak, &column.unit));
                        let name = format!("{}.{}", series.name, column.name);
                        add(
                            name,
                            (column.scope, column.kind),
                            self.figure(rank, value, column),
                            peak,
                        );
                    }
                }
                let has_known = outcome.series.iter().any(is_known);
                for metric in &outcome.metrics {
                    if !(has_known && taken.contains(metric.name.as_str())) {
                        add(
                            metric.name.clone(),
                            (metric.scope, Kind::Gauge),
                            Figure::of_metric(metric),
                            None,
                        );
                    }
                }
            }
        }
        extras
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_many_early_ends_the_earliest_is_kept() {
        let caveats = [
            "only the first 8.002 s",
            "sampled",
            "only the first 900 ms",
            "only the first 2.000 s",
        ];
        let figure = Figure::new(1.0, "s").with(&caveats.map(String::from));
        assert_eq!(figure.caveats, ["only the first 900 ms", "sampled"]);
    }
}
