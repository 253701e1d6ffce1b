use std::io;
use std::path::Path;

use chrono::{DateTime, Local};
use hdf5::types::{CompoundField, CompoundType, FloatSize, IntSize, TypeDescriptor};
use hdf5::{Dataset, File, Group, Location};
use perfrig_sdk::wire::Row;
use perfrig_sdk::{Scope, Table};

use crate::raw;

/// Rows held in memory for each table. The widest chunk still fits a reader's default cache.
const MOST_ROWS_IN_CHUNK: u64 = 1024;

/// The attributes of a node's group.
pub struct NodeInfo<'a> {
    pub name: &'a str,
    pub tasks: usize,
    pub cpus_per_task: usize,
    /// Unix time.
    pub start: f64,
}

/// Writes one pass as step 0 of a merged job file.
pub struct SeriesWriter {
    file: File,
}

impl SeriesWriter {
    pub fn create(path: &Path, nodes: &[NodeInfo]) -> io::Result<Self> {
        checked(|| {
            let file = raw::open_file(path, raw::Mode::Create)?;
            write_number(&file, "Number of Steps", 1)?;
            let step = file.create_group("Steps/0")?;
            write_number(&step, "Number of Nodes", nodes.len())?;
            for (index, node) in nodes.iter().enumerate() {
                describe_node(&file.create_group(&node_path(node.name))?, index, node)?;
            }
            Ok(Self { file })
        })
    }

    /// Adds a table of about `rows` rows. `start` is the Unix time from which their times count.
    pub fn table(
        &self,
        node: &str,
        rank: u32,
        start: f64,
        table: &Table,
        rows: u64,
    ) -> io::Result<TableWriter> {
        let mut path = format!("{}/{}", node_path(node), table.name);
        if table.scope == Scope::Task {
            path += &format!("/{rank}");
        }
        let chunk_rows = rows.clamp(1, MOST_ROWS_IN_CHUNK) as usize;
        let row_type = row_type(table);
        let chunk_words = chunk_rows * row_type.size() / 8;
        let dataset = checked(|| {
            let builder = self.file.new_dataset_builder().empty_as(&row_type).shape(0..);
            // Deflate at level 0, as Slurm has it, costs nothing and gives each chunk a checksum.
            // Without a cache, a full disk shows when writing instead of when closing.
            builder.chunk(chunk_rows).deflate(0).chunk_cache(0, 0, 1.0).create(path.as_str())
        })?;
        let absent = |integer| if integer { 0 } else { f64::NAN.to_bits() };
        let absent = table.columns.iter().map(|column| absent(column.integer)).collect();
        Ok(TableWriter { dataset, start, absent, words: Vec::new(), chunk_words })
    }

    /// Call it once every table is finished.
    pub fn finish(self) -> io::Result<()> {
        checked(|| {
            self.file.flush()?;
            self.file.close()
        })
    }
}

pub struct TableWriter {
    dataset: Dataset,
    start: f64,
    /// For each column, what stands in a cell that was not measured.
    absent: Vec<u64>,
    words: Vec<u64>,
    chunk_words: usize,
}

impl TableWriter {
    /// Adds the row taken `time` seconds after the start.
    pub fn push(&mut self, time: f64, row: &Row) -> io::Result<()> {
        self.push_with(time, row.measured, |position, absent| row.cell(position).unwrap_or(absent))
    }

    /// `cell` gets each column's position, and what stands there if nothing was measured.
    pub(crate) fn push_with(
        &mut self,
        time: f64,
        measured: u64,
        mut cell: impl FnMut(usize, u64) -> u64,
    ) -> io::Result<()> {
        self.words.extend([time as u64, (self.start + time) as u64]);
        self.words.extend(self.absent.iter().enumerate().map(|(at, absent)| cell(at, *absent)));
        self.words.extend([time.to_bits(), measured]);
        if self.words.len() >= self.chunk_words { self.write_chunk() } else { Ok(()) }
    }

    pub fn finish(mut self) -> io::Result<()> {
        if self.words.is_empty() { Ok(()) } else { self.write_chunk() }
    }

    fn write_chunk(&mut self) -> io::Result<()> {
        checked(|| raw::append_rows(&self.dataset, &self.words))?;
        self.words.clear();
        Ok(())
    }
}

fn node_path(name: &str) -> String {
    format!("Steps/0/Nodes/{name}")
}

fn describe_node(group: &Group, index: usize, node: &NodeInfo) -> hdf5::Result<()> {
    let start = DateTime::from_timestamp(node.start as i64, 0).unwrap_or_default();
    let start = start.with_timezone(&Local).format("%a %b %d %H:%M:%S %Y").to_string();
    write_number(group, "Node Index", index)?;
    raw::write_text_attribute(group, "Node Name", node.name)?;
    write_number(group, "Number of Tasks", node.tasks)?;
    write_number(group, "CPUs per Task", node.cpus_per_task)?;
    raw::write_text_attribute(group, "Start Time", &start)
}

fn write_number(location: &Location, name: &str, value: usize) -> hdf5::Result<()> {
    location.new_attr::<i32>().shape(1).create(name)?.write_raw(&[value as i32])
}

fn row_type(table: &Table) -> TypeDescriptor {
    let own = table.columns.iter().map(|column| (column.name.as_str(), column.integer));
    let members = [("ElapsedTime", true), ("EpochTime", true)].into_iter().chain(own);
    packed_type(members.chain([("ExactTime", false), ("Measured", true)]))
}

/// A row of 8-byte numbers, from each member's name and whether it is an integer.
pub(crate) fn packed_type<'a>(members: impl Iterator<Item = (&'a str, bool)>) -> TypeDescriptor {
    let field = |(index, (name, integer)): (usize, (&str, bool))| {
        let kind = match integer {
            true => TypeDescriptor::Unsigned(IntSize::U8),
            false => TypeDescriptor::Float(FloatSize::U8),
        };
        CompoundField::new(name, kind, 8 * index, index)
    };
    let fields: Vec<_> = members.enumerate().map(field).collect();
    TypeDescriptor::Compound(CompoundType { size: 8 * fields.len(), fields })
}

/// Gives the operating system's error where there is one: HDF5 buries it in a long message.
pub(crate) fn checked<T>(work: impl FnOnce() -> hdf5::Result<T>) -> io::Result<T> {
    work().map_err(|error| {
        let message = error.to_string();
        let errno = message
            .split_once("errno = ")
            .and_then(|(_, rest)| rest.split(',').next()?.parse().ok());
        errno.map_or_else(|| io::Error::other(message), io::Error::from_raw_os_error)
    })
}
