//! Reads Slurm's HDF5 job profiles, merged or not, and the `series.h5` of an experiment.

mod meanings;

use std::collections::HashMap;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use perfrig_sdk::{Contents, Error, Options, Plugin, RecordedNode, Result, Rows, Scope};
use perfrig_sdk::{Store, Table, Value};
use perfrig_series::ALL_TASK_ROWS;
use perfrig_series::file::{self, Body, Member, NodeGroup, Object};

use crate::meanings::Meanings;

/// Where a row's parts are, in words from its start.
struct Layout {
    table: Table,
    width: usize,
    elapsed: usize,
    epoch: usize,
    /// Only an experiment has these two.
    exact: Option<usize>,
    measured: Option<usize>,
    cells: Vec<(usize, Encoding)>,
}

#[derive(Clone, Copy)]
enum Encoding {
    Integer,
    Real,
    /// Before 23.02.4, Slurm put an integer's bits into the real column `GPUUtilization`.
    RealOrInteger,
}

impl Layout {
    fn new(series: &str, scope: Scope, members: &[Member], meanings: &Meanings) -> Option<Self> {
        let find = |name, integer| {
            members.iter().position(|member| member.name == name && member.integer == integer)
        };
        let (elapsed, epoch) = (find("ElapsedTime", true)?, find("EpochTime", true)?);
        let (exact, measured) = (find("ExactTime", false), find("Measured", true));
        let (mut table, mut cells) =
            (Table::new(series, scope).covers(meanings.caveats(series)), Vec::new());
        for (at, member) in members.iter().enumerate() {
            if ![Some(elapsed), Some(epoch), exact, measured].contains(&Some(at)) {
                table = table.column(meanings.column(series, member));
                cells.push(match member.integer {
                    true => (at, Encoding::Integer),
                    false if member.name == "GPUUtilization" => (at, Encoding::RealOrInteger),
                    false => (at, Encoding::Real),
                });
            }
        }
        Some(Self { table, width: members.len(), elapsed, epoch, exact, measured, cells })
    }

    fn push(&self, row: &[[u8; 8]], rows: &mut Rows) {
        let word = |at: usize| u64::from_le_bytes(row[at]);
        let seconds = self.exact.map_or(word(self.elapsed) as f64, |at| f64::from_bits(word(at)));
        let measured = self.measured.map_or(u64::MAX, word);
        let cells = self.cells.iter().enumerate().map(|(bit, &(at, encoding))| {
            let real = f64::from_bits(word(at));
            (measured >> bit & 1 == 1).then_some(match encoding {
                Encoding::Integer => Value::Integer(word(at)),
                Encoding::RealOrInteger if real.is_subnormal() => Value::Integer(word(at)),
                Encoding::Real | Encoding::RealOrInteger => Value::Real(real),
            })
        });
        rows.push(seconds, word(self.epoch), cells);
    }
}

struct Profile {
    rows: file::Rows,
    /// Each table's id in the file.
    tables: Vec<(usize, Arc<Layout>)>,
    buffer: Vec<u8>,
}

/// Each with its series and its task. Objects that are no time series are left alone.
fn tables_of(node: &Object) -> impl Iterator<Item = (&str, Option<&str>, &Object)> {
    // Where an experiment has all rows of its tasks, its `Tasks` is there for sh5util only.
    let has_all_rows = node.child(ALL_TASK_ROWS).is_some();
    let wanted =
        node.children().iter().filter(move |child| !(has_all_rows && child.name == "Tasks"));
    wanted.flat_map(|series| {
        let name = if series.name == ALL_TASK_ROWS { "Tasks" } else { &series.name };
        let tasks = series.children().iter().map(|task| (Some(task.name.as_str()), task));
        tasks.chain([(None, series)]).map(move |(task, table)| (name, task, table))
    })
}

/// A damaged `.h5` file is taken too, so that the user learns what is wrong with it.
fn is_hdf5(path: &Path) -> std::io::Result<bool> {
    let mut start = Vec::new();
    if path.metadata()?.is_file() {
        std::fs::File::open(path)?.take(8).read_to_end(&mut start)?;
    }
    Ok(start == file::SIGNATURE || path.extension().is_some_and(|ending| ending == "h5"))
}

impl Store for Profile {
    fn open(path: &Path, _: &Options, contents: &mut Contents) -> Result<Option<Self>> {
        if !is_hdf5(path)? {
            return Ok(None);
        }
        let ((rows, root), meanings) = (file::open(path)?, Meanings::beside(path));
        let (mut tables, mut layouts) = (Vec::new(), HashMap::new());
        for NodeGroup { step, group } in file::nodes(path, &root).map_err(Error::failed)? {
            let mut own = Vec::new();
            for (series, task, object) in tables_of(group) {
                let Body::Table { members, rows } = &object.body else { continue };
                let scope = if task.is_some() { Scope::Task } else { Scope::Node };
                let layout = layouts.entry((series, task.is_some(), Arc::as_ptr(members)));
                let layout = layout.or_insert_with(|| {
                    Layout::new(series, scope, members, &meanings).map(Arc::new)
                });
                let (name, node) = (&object.name, &group.name);
                let timeless = || {
                    Error::failed(format!(
                        "table {name} of {node} has no ElapsedTime and EpochTime"
                    ))
                };
                own.push((object.id, layout.clone().ok_or_else(timeless)?, task, *rows));
            }
            let step = step.map_or("unknown".into(), |step| step.to_string());
            let mut node = RecordedNode::new(&step, &group.name);
            node.exact_times = own.iter().any(|table| table.1.exact.is_some());
            let stated = group.attributes.iter().find(|(name, _)| *name == "CPUs per Task");
            // An experiment's ranks may all be allowed the same CPUs, which the file cannot say.
            let cpus = match node.exact_times
                && own.iter().filter(|(_, _, task, _)| task.is_some()).count() > 1
            {
                true => meanings.cpus_per_task(&group.name),
                false => stated.and_then(|(_, cpus)| *cpus).map(f64::from),
            };
            node.cpus_per_task = cpus.filter(|cpus| *cpus > 0.0);
            contents.node(node);
            for (id, layout, task, rows) in own {
                contents.table(&layout.table, task, rows);
                tables.push((id, layout));
            }
        }
        Ok(Some(Self { rows, tables, buffer: Vec::new() }))
    }

    fn read(&mut self, table: usize, range: Range<u64>, rows: &mut Rows) -> Result<()> {
        let (id, layout) = &self.tables[table];
        self.buffer.clear();
        self.rows.read(*id, range, &mut self.buffer)?;
        self.buffer.as_chunks().0.chunks_exact(layout.width).for_each(|row| layout.push(row, rows));
        Ok(())
    }
}

fn plugin() -> Plugin {
    let help = "Recorded files: Slurm's HDF5 job profiles, and an experiment's series";
    Plugin::new("hdf5", env!("CARGO_PKG_VERSION"), help).store::<Profile>()
}

perfrig_sdk::export_plugin!(plugin);
