//! Both ends of the requests for recorded files. Rows cross as words: the seconds, the Unix time,
//! the bits that say which cells were measured, and then the cells.

use std::ops::Range;
use std::path::Path;

use super::Connection;
use super::messages::Request;
use crate::store::Open;
pub use crate::store::{Listed, ROW_HEAD};
use crate::{Contents, Error, Options, RecordedNode, Result, Rows, Store, Table};

/// The nodes, the layouts and the tables.
pub fn lists(contents: &Contents) -> (&[RecordedNode], &[Table], &[Listed]) {
    (&contents.nodes, &contents.layouts, &contents.tables)
}

fn check(contents: &Contents) -> Result<()> {
    let Contents { nodes, layouts, tables } = contents;
    if let Some(wide) = layouts.iter().find(|layout| layout.columns.len() > Table::MAX_COLUMNS) {
        let most = Table::MAX_COLUMNS;
        return Err(Error::failed(format!("table {} has more than {most} columns", wide.name)));
    }
    if tables.iter().any(|table| table.node >= nodes.len() || table.layout >= layouts.len()) {
        return Err(Error::failed("the plugin listed a table before any node"));
    }
    Ok(())
}

/// The plugin's end of an open file.
pub(super) struct Served {
    store: Box<dyn Store>,
    pub(super) contents: Contents,
}

impl Served {
    pub(super) fn open(open: Open, path: &Path, options: &Options) -> Result<Option<Self>> {
        let mut contents = Contents::default();
        let Some(store) = open(path, options, &mut contents)? else { return Ok(None) };
        check(&contents)?;
        Ok(Some(Self { store, contents }))
    }

    pub(super) fn read(&mut self, table: usize, range: Range<u64>) -> Result<Vec<u64>> {
        let listed = self.contents.tables.get(table).filter(|listed| range.end <= listed.rows);
        let listed = listed.ok_or_else(|| Error::failed("it has no such rows"))?;
        let columns = &self.contents.layouts[listed.layout].columns;
        let words = Vec::with_capacity(range.clone().count() * (ROW_HEAD + columns.len()));
        let mut rows = Rows { columns, words };
        self.store.read(table, range, &mut rows)?;
        Ok(rows.words)
    }
}

impl Connection {
    /// `None` if the plugin does not read files of this kind.
    pub fn open_store(&mut self, path: &Path, options: Options) -> Result<Option<Contents>> {
        let (value, _) = self.exchange(&Request::OpenStore { path: path.into(), options })?;
        let contents: Option<Contents> = serde_json::from_value(value)?;
        contents.as_ref().map_or(Ok(()), check)?;
        Ok(contents)
    }

    /// Exactly the rows that were asked for, of a table with this many `columns`.
    pub fn read_store(
        &mut self,
        table: usize,
        rows: Range<u64>,
        columns: usize,
    ) -> Result<Vec<u64>> {
        let (wanted, width) = (rows.clone().count(), ROW_HEAD + columns);
        let (_, words) = self.exchange(&Request::ReadStore { table, rows })?;
        if words.len() != wanted * width {
            let given = words.len() / width;
            return Err(Error::failed(format!("the plugin gave {given} rows for {wanted}")));
        }
        if words.iter().step_by(width).any(|seconds| !f64::from_bits(*seconds).is_finite()) {
            return Err(Error::failed("a row has no time"));
        }
        Ok(words)
    }
}
