//! Drives a plugin in a test, through the same messages as perfrig does.

mod backend_checks;
mod check_checks;
mod conformance;
mod harness;
mod profiler_checks;
mod source_checks;
mod strategy_checks;

use std::collections::BTreeMap;
use std::path::Path;

pub use self::check_checks::{account_of, entry, healthy_run};
pub use self::conformance::{check, check_endpoint};
use self::harness::options_of;
pub use self::harness::{Finding, Step, Verdict};
use crate::check::{Evidence, Judgement, Measure};
use crate::wire::judging::NumberedEvidence;
use crate::wire::{Connection, Setup, Tick, serve};
use crate::{Count, Error, Exit, Group, Metric, Program, Usage};
use crate::{Next, Options, Pass, PassSummary, Plugin, Progress, Remarks, Result, Table};

fn connect(plugin: fn() -> Plugin, given: &[(&str, &str)]) -> Result<(Connection, Options)> {
    let mut connection = Connection::new(serve(plugin));
    let options = options_of(&connection.describe()?, given);
    Ok((connection, options))
}

fn setup(options: Options, sysroot: &Path) -> Setup {
    let files = sysroot.join("files").into();
    Setup { options, sysroot: sysroot.into(), files, ..Setup::default() }
}

/// Writes a file under `sysroot`, with its directories, as a machine's `absolute` path.
pub fn put(sysroot: &Path, absolute: &str, text: impl std::fmt::Display) -> std::io::Result<()> {
    let path = sysroot.join(absolute.trim_start_matches('/'));
    std::fs::create_dir_all(path.parent().unwrap_or(sysroot))?;
    // By rename, so that a source that is running never sees half of it.
    let draft = sysroot.join(".draft");
    std::fs::write(&draft, format!("{text}\n"))?;
    std::fs::rename(draft, path)
}

/// Asks a check about `evidence`. A panic or an incomplete finding is an error.
pub fn judge(
    plugin: fn() -> Plugin,
    evidence: &Evidence,
    options: &[(&str, &str)],
) -> Result<Judgement> {
    let (mut connection, options) = connect(plugin, options)?;
    connection.judge(&NumberedEvidence::new(evidence.clone()), &options)
}

/// The values and limits that a check gives for `evidence`.
pub fn measures(plugin: fn() -> Plugin, evidence: &Evidence) -> Result<Vec<Measure>> {
    let (mut connection, options) = connect(plugin, &[])?;
    let judgement = connection.judge(&NumberedEvidence::new(evidence.clone()), &options)?;
    Ok(judgement.map_or(Vec::new(), |_| connection.measures))
}

/// A source that reads the files under a directory, with time under the test's control.
pub struct SourceRig {
    connection: Connection,
    tables: Vec<Table>,
    started: bool,
}

impl SourceRig {
    /// Opens the source with `sysroot` in place of `/`.
    pub fn open(plugin: fn() -> Plugin, sysroot: &Path, options: &[(&str, &str)]) -> Result<Self> {
        let (mut connection, options) = connect(plugin, options)?;
        let tables = connection.open_source(setup(options, sysroot))?.tables;
        Ok(Self { connection, tables, started: false })
    }

    /// The tables that the source chose.
    pub fn tables(&self) -> &[Table] {
        &self.tables
    }

    /// Takes a sample `seconds` after the previous one, and gives the measured cells by column
    /// name. The first call takes the first sample, whatever `seconds` is.
    pub fn sample(&mut self, seconds: f64) -> Result<BTreeMap<String, f64>> {
        let first = !std::mem::replace(&mut self.started, true);
        let tick = Tick { first, seconds: if first { 0.0 } else { seconds }, ..Tick::default() };
        let mut values = BTreeMap::new();
        for (row, table) in self.connection.sample(tick)?.iter().zip(&self.tables) {
            for (position, column) in table.columns.iter().enumerate() {
                values.extend(
                    row.cell(position).map(|cell| (column.name.clone(), column.decode(cell))),
                );
            }
        }
        Ok(values)
    }

    /// Polls the source `seconds` after the previous sample.
    pub fn poll(&mut self, seconds: f64) -> Result<()> {
        self.connection.poll(seconds)
    }

    /// Ends the pass, as if the program had succeeded.
    pub fn finish(&mut self) -> Result<Vec<Metric>> {
        self.connection.finish(Exit::Code(0), Usage::default())
    }

    /// All that the source has remarked.
    pub fn remarks(&self) -> &Remarks {
        &self.connection.remarks
    }
}

/// A backend that reads the files under a directory. The test's own process is its program.
pub struct BackendRig {
    connection: Connection,
    groups: Vec<Group>,
}

impl BackendRig {
    /// Opens the backend with `sysroot` in place of `/`.
    pub fn open(plugin: fn() -> Plugin, sysroot: &Path, options: &[(&str, &str)]) -> Result<Self> {
        let (mut connection, options) = connect(plugin, options)?;
        let groups = connection.describe()?.groups.unwrap_or_default();
        connection.open_backend(setup(options, sysroot))?;
        Ok(Self { connection, groups })
    }

    /// Starts one of the groups that the plugin declares.
    pub fn start(&mut self, group: &str) -> Result<()> {
        let declared = self.groups.iter().find(|declared| declared.name == group).cloned();
        let group = declared.ok_or_else(|| Error::failed(format!("it has no group {group}")))?;
        self.connection.start(group, Program { pid: std::process::id(), ..Program::default() })
    }

    /// The counts since the start.
    pub fn read(&mut self) -> Result<Vec<Count>> {
        self.connection.read()
    }

    /// Ends the pass, as if the program had succeeded.
    pub fn finish(&mut self) -> Result<Vec<Metric>> {
        self.connection.finish(Exit::Code(0), Usage::default())
    }
}

/// A strategy whose passes the test pretends to run.
pub struct StrategyRig {
    connection: Connection,
    progress: Progress,
}

impl StrategyRig {
    /// Starts the strategy, as if the user's settings had asked for `base`.
    pub fn open(plugin: fn() -> Plugin, base: Pass, options: &[(&str, &str)]) -> Result<Self> {
        let (connection, options) = connect(plugin, options)?;
        Ok(Self { connection, progress: Progress { options, base, ..Progress::default() } })
    }

    /// Asks what to do next.
    pub fn ask(&mut self) -> Result<Next> {
        self.connection.next(self.progress.clone())
    }

    /// Adds a pass to those that the strategy sees.
    pub fn record(&mut self, summary: PassSummary) {
        self.progress.passes.push(summary);
    }
}
