//! Reads a table's rows in batches, and reports those that are lost.

use std::ops::Range;

use perfrig_sdk::wire::Connection;
use perfrig_sdk::wire::recorded::{ROW_HEAD, lists};

use super::unknown::{Hide, is_before_step};
use super::{Job, Stored, TimeRange};

const ROWS_AT_ONCE: u64 = 1280;
/// After this many lost rows, the rest of the table is given up.
const MOST_LOST: u64 = 4096;

#[derive(Clone, Copy)]
pub(crate) struct Row<'a>(&'a [u64]);

impl<'a> Row<'a> {
    pub(super) fn of(words: &'a [u64]) -> Self {
        Self(words)
    }

    /// Since the start of the step on this node.
    pub fn seconds(self) -> f64 {
        f64::from_bits(self.0[0])
    }

    pub fn epoch(self) -> u64 {
        self.0[1]
    }

    /// `None` if it was not measured.
    pub fn cell(self, column: usize) -> Option<u64> {
        (self.0[2] >> column & 1 == 1).then_some(self.0[ROW_HEAD + column])
    }
}

/// How far a table has been read.
pub(crate) struct Cursor {
    table: usize,
    time: TimeRange,
    next: u64,
    /// The seconds of the row before the next.
    previous: Option<f64>,
    lost: u64,
    first_loss: Option<String>,
}

impl Cursor {
    pub fn new(table: usize, time: TimeRange) -> Self {
        Self { table, time, next: 0, previous: None, lost: 0, first_loss: None }
    }
}

impl Job<'_> {
    /// Starts the progress anew, for one pass over these tables.
    pub(crate) fn expect(&mut self, tables: &[usize]) {
        let rows = tables.iter().map(|table| self.tables[*table].rows);
        (self.done, self.total) = (0, rows.fold(0, u64::saturating_add));
    }

    /// Visits the table's rows in `time`. Gives whether none was lost.
    pub(crate) fn scan(
        &mut self,
        table: usize,
        time: TimeRange,
        mut visit: impl FnMut(Row),
    ) -> bool {
        let mut cursor = Cursor::new(table, time);
        while self.advance(&mut cursor, u64::MAX, &mut visit) {}
        cursor.lost == 0
    }

    /// Reads at most `most` more rows, and visits those in range. `false` if none was left.
    pub(crate) fn advance(
        &mut self,
        cursor: &mut Cursor,
        most: u64,
        mut visit: impl FnMut(Row),
    ) -> bool {
        let (stored, length) = (self.tables[cursor.table].stored, self.tables[cursor.table].rows);
        let rows = cursor.next..length.min(cursor.next.saturating_add(most.min(ROWS_AT_ONCE)));
        if rows.is_empty() {
            return false;
        }
        cursor.next = rows.end;
        let mut words = self
            .fetch(stored, rows.clone())
            .unwrap_or_else(|_| self.fetch_row_by_row(stored, rows.clone(), cursor));
        let width = ROW_HEAD + self.layouts[stored.layout].columns.len();
        let is_slurms = self.is_slurms(cursor.table);
        let is_raw = is_slurms && self.keeps_unknown;
        let blanks = !is_raw && !self.keeps_blanks;
        let hide = Hide { is_slurms, impossible: is_slurms && !is_raw, blanks };
        for row in words.chunks_exact_mut(width) {
            let seconds = Row(row).seconds();
            if hide.impossible || hide.blanks {
                self.rules[stored.layout].apply(hide, row, cursor.previous.replace(seconds));
            }
            if cursor.time.contains(seconds) && !(blanks && is_slurms && is_before_step(seconds)) {
                visit(Row(row));
            }
        }

        if cursor.lost >= MOST_LOST {
            cursor.lost += length - std::mem::replace(&mut cursor.next, length);
        }
        if let Some(why) = cursor.first_loss.take_if(|_| cursor.next == length) {
            let (node, path) =
                (self.node(cursor.table), self.sources[stored.source].path.display());
            self.observer.skipped(&format!(
                "skipped {} of the {length} rows of {} on {} in step {} of {path}: {why}",
                cursor.lost,
                self.table_name(cursor.table),
                node.name,
                node.step,
            ));
        }
        self.done += cursor.next - rows.start;
        self.observer.progress(self.done, self.total);
        true
    }

    fn fetch_row_by_row(
        &mut self,
        stored: Stored,
        rows: Range<u64>,
        cursor: &mut Cursor,
    ) -> Vec<u64> {
        let mut words = Vec::new();
        for row in rows {
            match self.fetch(stored, row..row + 1) {
                Ok(row) => words.extend(row),
                Err(why) => {
                    cursor.lost += 1;
                    cursor.first_loss.get_or_insert(why);
                }
            }
        }
        words
    }

    pub(super) fn fetch(&mut self, stored: Stored, rows: Range<u64>) -> Result<Vec<u64>, String> {
        let open = self.open.take().filter(|open| open.0 == stored.source);
        let open = open.map_or_else(|| self.reopen(stored.source), Ok)?;
        let columns = self.layouts[stored.layout].columns.len();
        self.open
            .insert(open)
            .1
            .read_store(stored.table, rows, columns)
            .map_err(|error| error.to_string())
    }

    fn reopen(&self, number: usize) -> Result<(usize, Connection), String> {
        let source = &self.sources[number];
        let reader = &self.readers[source.reader];
        let mut connection = Connection::new((reader.connect)());
        let contents = connection.open_store(&source.path, reader.options.clone());
        let contents = contents.map_err(|error| error.to_string())?.unwrap_or_default();
        if !lists(&contents).2.iter().map(|table| &table.rows).eq(&source.lengths) {
            return Err("it has changed since it was opened; try again".into());
        }
        Ok((number, connection))
    }
}
