//! From counts to the values of a group's events and metrics.

use perfrig_sdk::{Count, Event, Group};
use serde::Serialize;

use crate::Reading;
use crate::formula::Formula;

/// After a counter's name, it gives the seconds for which that counter was wanted.
pub(crate) const TIME_SUFFIX: &str = "_TIME";

/// The kernel rotates counters in milliseconds, so less is a difference in book-keeping.
const NEGLIGIBLE_NANOSECONDS: u64 = 100_000;

/// The count for a reading, with its coverage if the counter was shared.
///
/// An indirect event's samples may lag, so that they cover more than the time or less.
pub fn count_of(event: &Event, reading: Reading) -> Count {
    let Reading { count, enabled, running } = reading;
    let coverage = running as f64 / enabled as f64;
    if event.indirect && coverage < 1e-3 {
        return Count::absent(event, NOT_SAMPLED);
    } else if running == 0 && enabled > 0 {
        return Count::absent(event, "no counter was free for it; count fewer events at once");
    }
    let mut count = Count::new(event, count);
    let differs = event.indirect || enabled.saturating_sub(running) > NEGLIGIBLE_NANOSECONDS;
    count.coverage = Some(coverage).filter(|share| differs && (share - 1.0).abs() > 0.0005);
    count.seconds = Some(enabled as f64 * 1e-9);
    count.caveat.clone_from(&event.caveat);
    count
}

/// Why an indirect event that has covered none of the time is absent.
pub const NOT_SAMPLED: &str = "the site does not let it be read twice in so short a time";

/// The reading behind a running total. One that is absent for a coverage of 0 has one too.
pub fn reading_of(count: &Count) -> Option<Reading> {
    let (enabled, coverage) = (count.seconds? * 1e9, count.coverage.unwrap_or(1.0));
    let count = count.raw.or((coverage == 0.0).then_some(0))?;
    Some(Reading { count, enabled: enabled as u64, running: (enabled * coverage) as u64 })
}

/// The count for a number that need not be whole.
pub fn count_of_value(event: &Event, value: f64) -> Count {
    let is_whole = value.fract() == 0.0 || value.abs() > 1e12;
    let scale = (!is_whole).then_some(1e-6_f64.copysign(value)).or((value < 0.0).then_some(-1.0));
    let mut count = Count::new(event, (value / scale.unwrap_or(1.0)).round() as u64);
    (count.scale, count.caveat) = (scale, event.caveat.clone());
    count
}

/// What was counted between two readings.
pub fn between(event: &Event, earlier: &Count, later: &Count) -> Count {
    let (Some(before), Some(after)) = (reading_of(earlier), reading_of(later)) else {
        return later.clone();
    };
    let count = after.count.saturating_sub(before.count);
    let enabled = after.enabled.saturating_sub(before.enabled);
    let running = after.running.saturating_sub(before.running);
    let mut count = count_of(event, Reading { count, enabled, running });
    (count.instance, count.scope) = (later.instance, later.scope);
    count
}

/// The counts of one CPU, or of one thread in a marked region.
#[derive(Clone, Debug, Default)]
pub struct Column {
    pub cpu: u32,
    pub seconds: f64,
    /// How often a region was entered.
    pub calls: Option<u64>,
    pub counts: Vec<Count>,
}

impl Column {
    /// Picks one CPU's counts from a backend's.
    pub fn of_cpu(cpu: u32, seconds: f64, counts: &[Count]) -> Self {
        let counts = counts.iter().filter(|count| count.instance == Some(cpu)).cloned().collect();
        Self { cpu, seconds, calls: None, counts }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Cell {
    Measured {
        value: f64,
        /// The count before scaling, which a `f64` may not hold exactly.
        #[serde(skip_serializing_if = "Option::is_none")]
        raw: Option<u64>,
        /// For a metric, the least among its counters.
        #[serde(skip_serializing_if = "Option::is_none")]
        coverage: Option<f64>,
    },
    /// It belongs to a socket or cache, and stands under another of its CPUs.
    Elsewhere {
        counted_under_cpu: u32,
    },
    Absent {
        absent: String,
    },
}

impl Cell {
    pub fn value(&self) -> Option<f64> {
        if let Self::Measured { value, .. } = self { Some(*value) } else { None }
    }

    fn absent(reason: impl Into<String>) -> Self {
        Self::Absent { absent: reason.into() }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Row {
    pub name: String,
    /// For an event: its counter and options.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub counter: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub unit: String,
    pub cells: Vec<Cell>,
    /// The share of the program's CPU time that its values leave out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missed_share: Option<f64>,
}

/// A group's counts, side by side.
pub struct Evaluation<'a> {
    pub group: &'a Group,
    pub columns: &'a [Column],
}

impl Evaluation<'_> {
    /// The count that holds for a column, and the column that has it.
    fn find(&self, event: &Event, at: usize) -> Option<(&Count, usize)> {
        let own = |at: usize| {
            Some((self.columns[at].counts.iter().find(|count| count.counter == event.counter)?, at))
        };
        own(at).or_else(|| {
            let domain = event
                .perf
                .iter()
                .find(|perf| perf.cpu.is_some() && perf.serves(self.columns[at].cpu))?;
            (0..self.columns.len())
                .filter(|other| domain.serves(self.columns[*other].cpu))
                .find_map(own)
        })
    }

    fn event(&self, counter: &str) -> Option<&Event> {
        self.group.events.iter().find(|event| event.counter == counter)
    }

    /// The value, whichever column has it.
    fn value(&self, event: &Event, at: usize) -> Result<f64, String> {
        let whole = |event: &Event| {
            let (count, _) = self.find(event, at).ok_or_else(|| {
                event.absent.as_ref().map_or("it was not counted there".into(), ToString::to_string)
            })?;
            count.value().ok_or_else(|| count.caveat.clone().unwrap_or_default())
        };
        match event.share_of.as_ref().and_then(|leader| self.event(leader)) {
            Some(leader) => Some(whole(event)? / whole(leader)?)
                .filter(|share| share.is_finite())
                .ok_or_else(|| format!("it is a share of {}, which is 0", leader.name)),
            None => whole(event),
        }
    }

    pub fn events(&self) -> Vec<Row> {
        let cell = |event: &Event, at: usize| match (self.value(event, at), self.find(event, at)) {
            (Ok(value), Some((count, owner))) if owner == at => {
                Cell::Measured { value, raw: count.raw, coverage: count.coverage }
            }
            (Ok(_), Some((_, owner))) => {
                Cell::Elsewhere { counted_under_cpu: self.columns[owner].cpu }
            }
            (why, _) => Cell::absent(why.err().unwrap_or_default()),
        };
        let row = |event: &Event| Row {
            name: event.name.clone(),
            counter: format!("{}{}", event.counter, event.options),
            unit: event.unit.clone(),
            cells: (0..self.columns.len()).map(|at| cell(event, at)).collect(),
            missed_share: None,
        };
        self.group.events.iter().map(row).collect()
    }

    /// The events that a formula reads.
    pub(crate) fn inputs(&self, formula: &Formula) -> Vec<&Event> {
        formula.names().filter_map(|name| self.event(name.trim_end_matches(TIME_SUFFIX))).collect()
    }

    fn metric(&self, formula: &Formula, at: usize) -> Cell {
        let inputs = self.inputs(formula);
        let found: Vec<_> = inputs.iter().filter_map(|event| self.find(event, at)).collect();
        // A memory channel that is not fitted, or is another socket's, adds nothing to a sum.
        let is_missing = |event: &Event| {
            event.unfitted
                || event.is_shared()
                    && !event.perf.iter().any(|perf| perf.serves(self.columns[at].cpu))
        };
        let has_fitted = inputs.iter().any(|event| event.is_shared() && !is_missing(event));
        let value = formula.evaluate(|name| {
            if name == "TIME" {
                return Ok(self.columns[at].seconds);
            }
            let Some(event) = self.event(name.trim_end_matches(TIME_SUFFIX)) else {
                let unknown = || explain_unknown(name);
                return self.group.constants.get(name).copied().ok_or_else(unknown);
            };
            let value = match self.value(event, at) {
                Err(_) if has_fitted && is_missing(event) => return Ok(0.0),
                other => other.map_err(|_| format!("{} was not counted", event.name))?,
            };
            match name.ends_with(TIME_SUFFIX) {
                true => self
                    .find(event, at)
                    .and_then(|(count, _)| count.seconds)
                    .ok_or("it has no time".into()),
                false => Ok(value),
            }
        });
        // A formula that mixes a thread's counts with its socket's takes the socket's in every column.
        let mut measured = found.iter().filter(|(count, _)| count.raw.is_some());
        let owner = measured.clone().next().filter(|_| measured.all(|(_, owner)| *owner != at));
        match (value, owner) {
            (Err(why), _) => Cell::absent(why),
            (Ok(None), _) => Cell::absent("it is undefined for these counts"),
            (_, Some((_, owner))) => {
                Cell::Elsewhere { counted_under_cpu: self.columns[*owner].cpu }
            }
            (Ok(Some(value)), None) => {
                let coverage =
                    found.iter().filter_map(|(count, _)| count.coverage).reduce(f64::min);
                Cell::Measured { value, raw: None, coverage }
            }
        }
    }

    pub fn metrics(&self) -> Vec<Row> {
        let row = |metric: &perfrig_sdk::Derived| {
            let formula = Formula::parse(&metric.formula);
            let cell = |at| match &formula {
                Ok(formula) => self.metric(formula, at),
                Err(why) => Cell::absent(why.to_string()),
            };
            let cells = (0..self.columns.len()).map(cell).collect();
            let (counter, unit, missed_share) = Default::default();
            Row { name: metric.name.clone(), counter, unit, cells, missed_share }
        };
        self.group.metrics.iter().map(row).collect()
    }
}

fn explain_unknown(name: &str) -> String {
    match name {
        "INVERSECLOCK" => "this machine does not tell its nominal clock".into(),
        "NUM_SOCKETS" | "NUM_NUMADOMAINS" => "this machine does not tell its topology".into(),
        _ => format!("its formula uses {name}, which is none of the group's counters"),
    }
}
