//! Takes values thread by thread and gives them back path by path, in bounded memory.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use perfrig_machine::limits::spare_memory;
use perfrig_profile::Definitions;

use crate::rank::{Cell, PathCount};

pub struct MetricName {
    pub name: &'static str,
    pub shown: &'static str,
    pub unit: &'static str,
}

const fn metric(name: &'static str, shown: &'static str, unit: &'static str) -> MetricName {
    MetricName { name, shown, unit }
}

pub const METRICS: [MetricName; 8] = [
    metric("visits", "Visits", "occ"),
    metric("time", "Time", "sec"),
    metric("min_time", "Shortest visit", "sec"),
    metric("max_time", "Longest visit", "sec"),
    metric("bytes_sent", "Bytes sent", "bytes"),
    metric("bytes_received", "Bytes received", "bytes"),
    metric("io_bytes_written", "Bytes written", "bytes"),
    metric("io_bytes_read", "Bytes read", "bytes"),
];

/// For all metrics, of which half are seldom touched.
const BAND_BYTES: usize = 256 << 20;

/// A band of columns is filled in memory. If there are several, each then goes to its place in a file.
pub struct Table<'a> {
    is_io: Vec<bool>,
    /// Then time is the only metric.
    is_sampled: bool,
    columns: usize,
    width: usize,
    /// A row for each metric and path.
    band: Vec<u64>,
    /// Which rows have a value: in this band, and in any.
    in_band: Vec<bool>,
    in_any: Vec<bool>,
    added: usize,
    scratch: &'a Path,
    file: Option<File>,
}

impl<'a> Table<'a> {
    pub fn new(definitions: &Definitions, scratch: &'a Path) -> Self {
        let affordable = spare_memory().map_or(BAND_BYTES, |spare| (spare / 4) as usize);
        Self::with_band(definitions, scratch, BAND_BYTES.min(affordable))
    }

    fn with_band(definitions: &Definitions, scratch: &'a Path, bytes: usize) -> Self {
        let role = |region: usize| definitions.regions[region].role.as_str();
        let is_io: Vec<bool> =
            definitions.call_paths.iter().map(|it| role(it.region) == "file_io").collect();
        let (rows, columns) =
            (definitions.metrics.len() * is_io.len(), definitions.locations.len());
        let width = (bytes / (8 * rows).max(1)).clamp(1, columns.max(1));
        let (in_band, in_any) = (vec![false; rows], vec![false; rows]);
        Self {
            is_io,
            is_sampled: definitions.samples().is_some(),
            columns,
            width,
            band: vec![0; rows * width],
            in_band,
            in_any,
            added: 0,
            scratch,
            file: None,
        }
    }

    pub fn add_column(&mut self, cells: &[Cell], counts: &[PathCount]) -> io::Result<()> {
        if self.added > 0 && self.added.is_multiple_of(self.width) {
            self.put_away()?;
        }
        for cell in cells {
            let path = cell.path as usize;
            let [time, min, max] =
                [cell.seconds, cell.min_seconds, cell.max_seconds].map(f64::to_bits);
            if self.is_sampled {
                self.add(0, path, time);
                continue;
            }
            let bytes = if self.is_io[path] {
                [0, 0, cell.bytes_out, cell.bytes_in]
            } else {
                [cell.bytes_out, cell.bytes_in, 0, 0]
            };
            for (metric, value) in
                [cell.visits, time, min, max].into_iter().chain(bytes).enumerate()
            {
                self.add(metric, path, value);
            }
        }
        counts
            .iter()
            .for_each(|it| self.add(METRICS.len() + it.counter, it.path as usize, it.value));
        self.added += 1;
        Ok(())
    }

    /// Only a counter's cell gets more than one value.
    fn add(&mut self, metric: usize, path: usize, value: u64) {
        if value != 0 {
            let row = metric * self.is_io.len() + path;
            let cell = &mut self.band[row * self.width + self.added % self.width];
            *cell = cell.saturating_add(value);
            (self.in_band[row], self.in_any[row]) = (true, true);
        }
    }

    pub fn finish(&mut self) -> io::Result<()> {
        if self.file.is_some() { self.put_away() } else { Ok(()) }
    }

    fn put_away(&mut self) -> io::Result<()> {
        let file = match self.file.take() {
            Some(file) => file,
            None => tempfile::tempfile_in(self.scratch)?,
        };
        file.set_len((8 * self.in_any.len() * self.columns) as u64)?;
        let first = (self.added - 1) / self.width * self.width;
        for (row, values) in self.band.chunks_mut(self.width).enumerate() {
            if std::mem::take(&mut self.in_band[row]) {
                let filled = &mut values[..self.added - first];
                let bytes: Vec<[u8; 8]> =
                    filled.iter_mut().map(|it| std::mem::take(it).to_ne_bytes()).collect();
                file.write_all_at(bytes.as_flattened(), (8 * (row * self.columns + first)) as u64)?;
            }
        }
        self.file = Some(file);
        Ok(())
    }

    /// `cells` start as zeros.
    pub fn read<T>(
        &self,
        metric: usize,
        path: usize,
        cells: &mut [T],
        convert: fn(u64) -> T,
    ) -> io::Result<()> {
        let row = metric * self.is_io.len() + path;
        match &self.file {
            _ if !self.in_any[row] => {}
            None => cells
                .iter_mut()
                .zip(&self.band[row * self.width..])
                .for_each(|(cell, it)| *cell = convert(*it)),
            Some(file) => {
                let mut bytes = vec![[0; 8]; self.columns];
                file.read_exact_at(bytes.as_flattened_mut(), (8 * row * self.columns) as u64)?;
                cells
                    .iter_mut()
                    .zip(bytes)
                    .for_each(|(cell, it)| *cell = convert(u64::from_ne_bytes(it)));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use perfrig_profile::{CallPath, Location, Region};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn rows_come_back_whatever_the_width_of_a_band(
            columns in prop::collection::vec(prop::array::uniform3(0..3u64), 1..12),
            bytes in 0..3000usize,
        ) {
            let definitions = Definitions {
                metrics: vec![Default::default(); METRICS.len()],
                regions: vec![Region::default()],
                call_paths: vec![CallPath::default(); 3],
                locations: vec![Location::default(); columns.len()],
                ..Definitions::default()
            };
            let scratch = std::env::temp_dir();
            let mut table = Table::with_band(&definitions, &scratch, bytes);
            for column in &columns {
                let cell = |(path, visits): (u32, &u64)| Cell { path, visits: *visits, ..Cell::default() };
                table.add_column(&(0..).zip(column).map(cell).collect::<Vec<_>>(), &[]).unwrap();
            }
            table.finish().unwrap();
            for path in 0..3 {
                let mut row = vec![0; columns.len()];
                table.read(0, path, &mut row, |it| it).unwrap();
                prop_assert_eq!(row, columns.iter().map(|it| it[path]).collect::<Vec<_>>());
            }
        }
    }
}
