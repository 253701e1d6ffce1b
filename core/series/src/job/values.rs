//! The chosen tables as plain numbers, for those who reduce them in a way of their own.

use super::unknown::is_before_step;
use super::{Choice, Job};

impl Job<'_> {
    /// The Unix time from which a table's seconds count, and the seconds of its last row.
    /// `position` is the table's in [`Self::describe`].
    pub fn extent(&mut self, choice: &Choice, position: usize) -> Option<(f64, f64)> {
        let entry = &self.tables[choice.tables[position]];
        let (stored, rows) = (entry.stored, entry.rows);
        let words = self.fetch(stored, rows.checked_sub(1)?..rows).ok()?;
        let last = Some(super::Row::of(&words)).filter(|row| !is_before_step(row.seconds()))?;
        Some((last.epoch() as f64 - last.seconds(), last.seconds()))
    }

    /// Visits each row's seconds and cells. Gives whether none was lost.
    pub fn values(
        &mut self,
        choice: &Choice,
        position: usize,
        mut visit: impl FnMut(f64, &[Option<f64>]),
    ) -> bool {
        let table = choice.tables[position];
        let columns = self.layout(table).columns.clone();
        let mut cells = vec![None; columns.len()];
        let mut may_jump = self.may_start_falsely(table);
        self.scan(table, choice.time, |row| {
            for (at, (cell, column)) in cells.iter_mut().zip(&columns).enumerate() {
                *cell = row.cell(at).map(|word| column.decode(word));
            }
            if !(std::mem::take(&mut may_jump) && cells.iter().all(|cell| *cell == Some(0.0))) {
                visit(row.seconds(), &cells);
            }
        })
    }

    /// Before Slurm 25.11 this table starts with zeros, and then jumps to the counts since the
    /// file system was mounted. Nothing tells the versions apart, so the jump is never counted.
    pub(crate) fn may_start_falsely(&self, table: usize) -> bool {
        self.layout(table).name == "Filesystem" && !self.node(table).exact_times
    }
}
