use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Column, Options, Result, Table, Value};

/// Gives the rows of time series that were recorded in a file.
///
/// Each instance serves one file. perfrig may drop it and open the same file again.
pub trait Store: Send + 'static {
    /// Lists the file's nodes and tables in `contents`. `None` if the file is of another kind.
    fn open(path: &Path, options: &Options, contents: &mut Contents) -> Result<Option<Self>>
    where
        Self: Sized;

    /// Pushes the rows in `range`, all of them, in order of time. Tables are numbered from 0 in
    /// the order in which they were added. After an error, perfrig asks for the rows one by one
    /// and reports those that are lost.
    fn read(&mut self, table: usize, range: Range<u64>, rows: &mut Rows) -> Result<()>;
}

pub(crate) type Open = fn(&Path, &Options, &mut Contents) -> Result<Option<Box<dyn Store>>>;

pub(crate) fn open<S: Store>(
    path: &Path,
    options: &Options,
    contents: &mut Contents,
) -> Result<Option<Box<dyn Store>>> {
    Ok(S::open(path, options, contents)?.map(|store| Box::new(store) as _))
}

/// One node in one step of a job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RecordedNode {
    /// A number, or a word such as `batch`.
    pub step: String,
    /// The node's name.
    pub name: String,
    /// The CPUs that the step had on the node, divided by its tasks there, if that is known.
    pub cpus_per_task: Option<f64>,
    /// Whether the rows' times have fractions of a second.
    pub exact_times: bool,
}

impl RecordedNode {
    /// A node whose times are whole seconds.
    pub fn new(step: &str, name: &str) -> Self {
        Self { step: step.into(), name: name.into(), ..Self::default() }
    }
}

/// The words of a row before its cells.
pub const ROW_HEAD: usize = 3;

/// One table of a file. `node` and `layout` are positions in the lists beside it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[allow(missing_docs)]
pub struct Listed {
    pub node: usize,
    pub layout: usize,
    pub task: Option<String>,
    pub rows: u64,
}

/// What a recorded file holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Contents {
    pub(crate) nodes: Vec<RecordedNode>,
    /// Each is kept once, since thousands of tables have the same columns.
    pub(crate) layouts: Vec<Table>,
    pub(crate) tables: Vec<Listed>,
}

impl Contents {
    /// Adds a node. The tables that follow are its own.
    pub fn node(&mut self, node: RecordedNode) {
        self.nodes.push(node);
    }

    /// Adds a table of `rows` rows. `task` names the task whose table it is, if any.
    pub fn table(&mut self, table: &Table, task: Option<&str>, rows: u64) {
        let layout = self.layouts.iter().rposition(|known| known == table).unwrap_or_else(|| {
            self.layouts.push(table.clone());
            self.layouts.len() - 1
        });
        let node = self.nodes.len().saturating_sub(1);
        self.tables.push(Listed { node, layout, task: task.map(Into::into), rows });
    }
}

/// Takes the rows that a [`Store`] reads.
#[derive(Debug)]
pub struct Rows<'a> {
    pub(crate) columns: &'a [Column],
    pub(crate) words: Vec<u64>,
}

impl Rows<'_> {
    /// Adds the row taken `seconds` after the step's start, at the Unix time `epoch`. It has one
    /// cell for each column; `None` means not measured.
    #[inline]
    pub fn push(
        &mut self,
        seconds: f64,
        epoch: u64,
        cells: impl IntoIterator<Item = Option<Value>>,
    ) {
        let start = self.words.len();
        self.words.resize(start + ROW_HEAD + self.columns.len(), 0);
        let (head, slots) = self.words[start..].split_at_mut(ROW_HEAD);
        let mut measured = 0;
        for (position, ((slot, column), cell)) in
            slots.iter_mut().zip(self.columns).zip(cells).enumerate()
        {
            if let Some(cell) = cell.and_then(|value| column.encode(value)) {
                *slot = cell;
                measured |= 1 << position;
            }
        }
        head.copy_from_slice(&[seconds.to_bits(), epoch, measured]);
    }
}
