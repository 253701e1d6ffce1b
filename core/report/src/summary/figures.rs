//! Picks numbers out of a pass, and joins those of its ranks.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use perfrig_experiment::{ColumnTotals, Outcome, PassRecord, Rank, SeriesTotals};
use perfrig_sdk::{Kind, Scope};
use serde::Serialize;

use crate::caveat::Caveat;
use crate::figure::Figure;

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
        let outcomes = self
            .pass
            .ranks
            .iter()
            .flat_map(|rank| rank.outcomes.iter().map(move |outcome| (rank, outcome)));
        outcomes.filter_map(move |(rank, outcome)| {
            Some((rank, outcome, outcome.series.iter().find(|series| series.name == name)?))
        })
    }

    /// When the column stops, if that is before the end. A node is recorded by one of its ranks,
    /// which may end long before the others.
    pub fn until(&self, rank: &Rank, column: &ColumnTotals) -> Option<f64> {
        let longest =
            self.longest.get(rank.node.as_str()).map_or(0.0, |longest| longest.wall_seconds);
        let is_short = column.scope != Scope::Task && rank.wall_seconds < 0.98 * longest - 0.1;
        column.until.or(is_short.then_some(rank.wall_seconds))
    }

    fn figure(&self, rank: &Rank, value: f64, column: &ColumnTotals) -> Figure {
        let until = self.until(rank, column);
        Figure { until, ..Figure::new(value, &column.unit) }.with(until.map(Caveat::Until))
    }

    fn join(&self, found: Vec<(&Outcome, Scope, Figure)>, join: Join) -> Option<Figure> {
        let (count, scope) = (found.len(), found.first()?.1);
        let (expected, what) = match scope {
            Scope::Task => (self.pass.plan.processes as usize, "ranks"),
            _ => (self.longest.len(), "nodes"),
        };
        let missing =
            (count < expected).then_some(Caveat::OnlySome { found: count, expected, of: what });
        // A rank without a record may have had a node to itself.
        let lacks_ranks = self.pass.ranks.len() < self.pass.plan.processes as usize;
        let lost = (scope != Scope::Task && lacks_ranks).then_some(Caveat::LostNodes);
        let (wall, parts) = (self.pass.wall_seconds(), found.iter().map(|part| &part.2));
        let is_cut_short = parts.clone().any(|part| part.until.is_some());
        let rate: f64 =
            parts.filter_map(|part| part.per_second(wall, "")).map(|part| part.value).sum();
        let figures = found.into_iter().map(|(from, _, part)| part.within(from));
        let mut joined = figures.reduce(|all, one| {
            Figure { value: join(all.value, one.value), ..all }.with(&one.caveats)
        })?;
        if is_cut_short && rate > 0.0 {
            joined.until = Some(joined.value / rate);
        }
        Some(joined.with(missing).with(lost).in_base_unit())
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
        self.tables(table)
            .map(|(_, _, series)| series.covers.clone())
            .find(|covers| !covers.is_empty())
    }

    /// Everything in tables and metrics that nobody has asked for.
    pub fn rest(&self) -> Vec<Extra> {
        let taken = self.taken.borrow();
        let mut extras = Vec::new();
        for rank in &self.pass.ranks {
            for outcome in &rank.outcomes {
                let mut add = |name, (scope, kind), figure: Figure, peak: Option<Figure>| {
                    let figure = figure.within(outcome).in_base_unit();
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
