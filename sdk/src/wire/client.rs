//! The host's end of a connection. It trusts nothing that comes back.

use serde::de::DeserializeOwned;

use super::abi::{EndpointBox, Packet};
use super::messages::{ProfilingQuestion, Reply, Request};
use super::profiling::from_words;
use super::{Opened, Setup, Tick};
use crate::check::Measure;
use crate::profile::Profile;
use crate::{Breakdown, Program, Progress, Remarks, Result, Table, Usage};
use crate::{Column, Count, Description, Error, Exit, Group, Kind, Metric, Next};
use crate::{OsText, PassContext};

/// One row of a table. A cell holds a `u64` or the bits of an `f64`, as its column says.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// Bit `i` is set if cell `i` was measured.
    pub measured: u64,
    pub cells: Vec<u64>,
}

impl Row {
    pub fn cell(&self, position: usize) -> Option<u64> {
        self.cells.get(position).copied().filter(|_| self.measured >> position & 1 == 1)
    }
}

/// One instance of a plugin in one role.
pub struct Connection {
    endpoint: EndpointBox,
    tables: Vec<Table>,
    /// For each column of each table, the first value of a running total.
    baselines: Vec<Vec<Option<u64>>>,
    previous_tick: Option<Tick>,
    /// A running total that has fallen below its first value.
    pub(crate) refused: Option<String>,
    /// What the plugin has remarked since this was last emptied.
    pub remarks: Remarks,
    /// What it has itemised when it finished.
    pub breakdowns: Vec<Breakdown>,
    /// What it has put in the place of its last reading when it finished.
    pub counts: Vec<Count>,
    /// What it has compared when it judged.
    pub measures: Vec<Measure>,
}

impl Connection {
    pub fn new(endpoint: EndpointBox) -> Self {
        let (tables, baselines, previous_tick, remarks, breakdowns) = Default::default();
        let (refused, counts, measures) = Default::default();
        Self {
            endpoint,
            tables,
            baselines,
            previous_tick,
            refused,
            remarks,
            breakdowns,
            counts,
            measures,
        }
    }

    pub fn describe(&mut self) -> Result<Description> {
        let description: Description = self.ask(&Request::Describe)?;
        description.check().map_err(Error::failed)?;
        Ok(description)
    }

    pub fn open_source(&mut self, setup: Setup) -> Result<Opened> {
        let opened: Opened = self.ask(&Request::OpenSource { setup })?;
        crate::table::check(&opened.tables).map_err(Error::failed)?;
        self.tables.clone_from(&opened.tables);
        self.baselines = self.tables.iter().map(|table| vec![None; table.columns.len()]).collect();
        Ok(opened)
    }

    pub fn open_backend(&mut self, setup: Setup) -> Result<Opened> {
        self.ask(&Request::OpenBackend { setup })
    }

    /// `None` if it stays out of the pass.
    pub fn open_profiler(&mut self, setup: Setup) -> Result<Option<Opened>> {
        self.ask(&Request::OpenProfiler { setup })
    }

    pub fn before_pass(&mut self, context: PassContext) -> Result<PassContext> {
        self.ask(&Request::Profiling { question: ProfilingQuestion::BeforePass { context } })
    }

    pub fn after_pass(&mut self, context: PassContext) -> Result<PassContext> {
        self.ask(&Request::Profiling { question: ProfilingQuestion::AfterPass { context } })
    }

    pub fn stop(&mut self) -> Result<()> {
        self.ask(&Request::Profiling { question: ProfilingQuestion::Stop })
    }

    pub fn profile(&mut self) -> Result<Profile> {
        from_words(self.exchange(&Request::Profiling { question: ProfilingQuestion::Profile })?.1)
    }

    pub fn rescue(&mut self, file: OsText) -> Result<Profile> {
        from_words(
            self.exchange(&Request::Profiling { question: ProfilingQuestion::Rescue { file } })?.1,
        )
    }

    pub fn finish_profiler(&mut self, exit: Exit, usage: Usage) -> Result<(Vec<Metric>, Profile)> {
        let (metrics, words) = self.exchange(&Request::Finish { exit, usage })?;
        Ok((serde_json::from_value(metrics).map_err(unreadable)?, from_words(words)?))
    }

    pub fn attach(&mut self, program: Program) -> Result<()> {
        self.exchange(&Request::Attach { program }).map(drop)
    }

    pub fn start(&mut self, group: Group, program: Program) -> Result<()> {
        self.exchange(&Request::Start { group, program }).map(drop)
    }

    /// One row for each table, with amounts counted from the first sample.
    pub fn sample(&mut self, tick: Tick) -> Result<Vec<Row>> {
        let previous = self.previous_tick.replace(tick);
        let (_, words) = if previous
            .is_some_and(|before| Tick { seconds: tick.seconds, ..before } == tick)
        {
            self.call(Packet { words: vec![tick.seconds.to_bits()].into(), ..Packet::default() })?
        } else {
            self.exchange(&Request::Sample { tick })?
        };
        let mut rest = words.as_slice();
        let mut rows = Vec::with_capacity(self.tables.len());
        for (table, baselines) in self.tables.iter().zip(&mut self.baselines) {
            let Some([measured, cells @ ..]) = rest.split_off(..1 + table.columns.len()) else {
                return Err(Error::failed("it gave too few cells"));
            };
            if tick.first {
                baselines.fill(None);
            }
            let mut row = Row { measured: 0, cells: vec![0; cells.len()] };
            for (position, column) in table.columns.iter().enumerate() {
                if measured >> position & 1 == 0 {
                    continue;
                }
                match from_start(column, cells[position], tick.first, &mut baselines[position]) {
                    Some(cell) => {
                        row.measured |= 1 << position;
                        row.cells[position] = cell;
                    }
                    None => self.refused = Some(column.name.clone()),
                }
            }
            rows.push(row);
        }
        Ok(rows)
    }

    pub fn poll(&mut self, seconds: f64) -> Result<()> {
        self.exchange(&Request::Poll { seconds }).map(drop)
    }

    /// True if its profile should be saved now.
    pub fn poll_profiler(&mut self) -> Result<bool> {
        self.ask(&Request::Poll { seconds: 0.0 })
    }

    pub fn read(&mut self) -> Result<Vec<Count>> {
        self.ask(&Request::Read)
    }

    pub fn finish(&mut self, exit: Exit, usage: Usage) -> Result<Vec<Metric>> {
        self.ask(&Request::Finish { exit, usage })
    }

    pub fn next(&mut self, progress: Progress) -> Result<Next> {
        self.ask(&Request::Next { progress })
    }

    pub(super) fn ask<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        serde_json::from_value(self.exchange(request)?.0).map_err(unreadable)
    }

    pub(super) fn exchange(&mut self, request: &Request) -> Result<(serde_json::Value, Vec<u64>)> {
        let message = serde_json::to_vec(request)?.into();
        self.call(Packet { message, ..Packet::default() })
    }

    fn call(&mut self, request: Packet) -> Result<(serde_json::Value, Vec<u64>)> {
        let packet = self.endpoint.call(request);
        let reply = match &packet.message[..] {
            [] => Reply::default(),
            message => serde_json::from_slice(message).map_err(unreadable)?,
        };
        self.remarks.merge(reply.remarks);
        self.counts.extend(reply.counts);
        self.measures.extend(reply.measures.into_iter().take(Measure::MAX_COUNT));
        for mut breakdown in reply.breakdowns {
            breakdown.tidy();
            self.breakdowns.push(breakdown);
        }
        reply.error.map_or(Ok((reply.value, packet.words.into_vec())), Err)
    }
}

fn unreadable(error: serde_json::Error) -> Error {
    Error::failed(format!("its answer cannot be read, and may be for a later perfrig ({error})"))
}

/// The cell as it is stored. `None` for what cannot be true, such as a total that fell.
fn from_start(column: &Column, cell: u64, first: bool, baseline: &mut Option<u64>) -> Option<u64> {
    if !column.decode(cell).is_finite() {
        return None;
    }
    match column.kind {
        Kind::Gauge => Some(cell),
        Kind::Difference => Some(if first { 0 } else { cell }),
        Kind::Total => {
            let baseline = *baseline.get_or_insert(cell);
            if column.integer {
                return cell.checked_sub(baseline);
            }
            let amount = column.decode(cell) - column.decode(baseline);
            (amount >= 0.0).then(|| amount.to_bits())
        }
    }
}
