//! Walks one column of many tables side by side, in order of time and in bounded memory.
//!
//! Nodes start a step at slightly different times, and each samples by its own timer. So rows
//! belong to one moment if they lie within half a sampling interval of its earliest. A moment
//! takes at most one row of a table, so none is dropped and none is counted twice.

use crate::job::{Cursor, Row};
use crate::{Job, TimeRange};

/// Rows held for all tables together, at 16 bytes each.
const ROWS_HELD: usize = 1_500_000;
/// The gaps of each table from which the interval is judged.
const GAPS_JUDGED: usize = 9;

struct ColumnReader {
    cursor: Cursor,
    column: usize,
    /// Whether the table's integers must become real numbers, as other tables have those.
    convert: bool,
    /// Each row's time and cell. Rows in which the cell was not measured are left out.
    ahead: Vec<(f64, u64)>,
    taken: usize,
    /// The Unix time at which the step started on this node, and how much later than on the first.
    start: Option<f64>,
    delay: f64,
}

impl ColumnReader {
    fn refill(&mut self, job: &mut Job, batch: usize) {
        let Self { cursor, column, convert, ahead, start, .. } = self;
        ahead.clear();
        while ahead.is_empty()
            && job.advance(cursor, batch as u64, |row: Row| {
                start.get_or_insert(row.epoch() as f64 - row.seconds());
                if let Some(word) = row.cell(*column) {
                    let word = if *convert { (word as f64).to_bits() } else { word };
                    ahead.push((row.seconds(), word));
                }
            })
        {}
        self.taken = 0;
    }

    fn head(&self) -> (f64, u64) {
        let (time, cell) = *self.ahead.get(self.taken).unwrap_or(&(f64::INFINITY, 0));
        (time + self.delay, cell)
    }
}

pub(crate) struct Aligned {
    readers: Vec<ColumnReader>,
    /// Each reader's next row, kept together for the cache's sake.
    heads: Vec<(f64, u64)>,
    batch: usize,
    window: f64,
    pub integer: bool,
    /// For each table, its cell at the current moment.
    pub cells: Vec<Option<u64>>,
}

impl Aligned {
    /// The tables are of one step, and all have the column `item`.
    pub fn new(job: &mut Job, tables: &[usize], item: &str, time: TimeRange) -> Self {
        let find =
            |&table: &usize| job.column(table, item).map(|(at, own)| (table, at, own.integer));
        let places: Vec<_> = tables.iter().filter_map(find).collect();
        let integer = places.iter().all(|(_, _, integer)| *integer);
        // A multiple of Slurm's chunks, so that none is read twice.
        let batch = (ROWS_HELD / places.len().max(1) / 10 * 10).clamp(10, 1280);
        let mut readers = Vec::with_capacity(places.len());
        for (table, column, own) in places {
            let ahead = Vec::with_capacity(batch.min(job.tables[table].rows as usize));
            let (cursor, convert) = (Cursor::new(table, time), own && !integer);
            let mut reader =
                ColumnReader { cursor, column, convert, ahead, taken: 0, start: None, delay: 0.0 };
            reader.refill(job, batch);
            // The Unix times are whole seconds, which is too coarse to improve exact ones.
            reader.start.take_if(|_| job.node(table).exact_times);
            readers.push(reader);
        }
        let first = readers.iter().filter_map(|reader| reader.start).fold(f64::INFINITY, f64::min);
        readers
            .iter_mut()
            .for_each(|reader| reader.delay = reader.start.map_or(0.0, |start| start - first));

        let gaps = readers.iter().flat_map(|reader| {
            reader
                .ahead
                .windows(2)
                .map(|pair| pair[1].0 - pair[0].0)
                .filter(|gap| *gap > 0.0)
                .take(GAPS_JUDGED)
        });
        let window = median(gaps.collect()).map_or(0.0, |interval| interval / 2.0);
        let (heads, cells) =
            (readers.iter().map(ColumnReader::head).collect(), vec![None; readers.len()]);
        Self { readers, heads, batch, window, integer, cells }
    }

    /// For each table, whether it has a cell after the current moment.
    pub fn continuing(&self) -> impl Iterator<Item = bool> {
        self.heads.iter().map(|head| head.0.is_finite())
    }

    /// Goes to the next moment, and gives its seconds since the step started on its first node.
    pub fn advance(&mut self, job: &mut Job) -> Option<f64> {
        let earliest = self.heads.iter().map(|(time, _)| *time).reduce(f64::min);
        let now = earliest.filter(|time| time.is_finite())?;
        for ((head, cell), reader) in
            self.heads.iter_mut().zip(&mut self.cells).zip(&mut self.readers)
        {
            *cell = (head.0 <= now || head.0 < now + self.window).then_some(head.1);
            if cell.is_some() {
                reader.taken += 1;
                if reader.taken == reader.ahead.len() {
                    reader.refill(job, self.batch);
                }
                *head = reader.head();
            }
        }
        Some(now)
    }
}

pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let upper = values.get(values.len() / 2)?;
    Some((values[(values.len() - 1) / 2] + upper) / 2.0)
}
