//! Takes values thread by thread and gives them back path by path, in bounded memory.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use perfrig_machine::limits::spare_memory;
use perfrig_sdk::profile::{Combine, Cost};

use crate::model::{Definitions, MetricKind};

/// For all metrics, of which half are seldom touched.
const BAND_BYTES: usize = 256 << 20;

/// A band of columns is filled in memory. If there are several, each then goes to its place in a file.
pub struct Table<'a> {
    definitions: &'a Definitions,
    /// By metric.
    combine: Vec<Combine>,
    paths: usize,
    columns: usize,
    width: usize,
    /// A row for each metric and path.
    band: Vec<f64>,
    /// Which rows have a value: in this band, and in any.
    in_band: Vec<bool>,
    in_any: Vec<bool>,
    added: usize,
    scratch: &'a Path,
    file: Option<File>,
}

impl<'a> Table<'a> {
    pub fn new(definitions: &'a Definitions, combine: Vec<Combine>, scratch: &'a Path) -> Self {
        let affordable = spare_memory().map_or(BAND_BYTES, |spare| (spare / 4) as usize);
        Self::with_band(definitions, combine, scratch, BAND_BYTES.min(affordable))
    }

    fn with_band(
        definitions: &'a Definitions,
        combine: Vec<Combine>,
        scratch: &'a Path,
        bytes: usize,
    ) -> Self {
        let (paths, columns) = (definitions.call_paths.len(), definitions.locations.len());
        let rows = combine.len() * paths;
        let width = (bytes / (8 * rows).max(1)).clamp(1, columns.max(1));
        let (band, in_band, in_any) =
            (vec![0.0; rows * width], vec![false; rows], vec![false; rows]);
        let (added, file) = (0, None);
        Self {
            definitions,
            combine,
            paths,
            columns,
            width,
            band,
            in_band,
            in_any,
            added,
            scratch,
            file,
        }
    }

    /// The costs' paths are positions in the definitions.
    pub fn add_column(&mut self, costs: &[Cost]) -> io::Result<()> {
        if self.added > 0 && self.added.is_multiple_of(self.width) {
            self.put_away()?;
        }
        let Definitions { metrics, call_paths, .. } = self.definitions;
        let mut inclusive: BTreeMap<(usize, usize), f64> = BTreeMap::new();
        for cost in costs {
            let (metric, path) = (cost.metric as usize, cost.path as usize);
            match metrics[metric].kind {
                MetricKind::Inclusive => {
                    *inclusive.entry((metric, path)).or_default() += cost.value
                }
                _ => self.add(metric, path, cost.value),
            }
        }
        while let Some(((metric, path), value)) = inclusive.pop_last() {
            self.add(metric, path, value);
            if let Some(parent) = call_paths[path].parent {
                *inclusive.entry((metric, parent)).or_default() += value;
            }
        }
        self.added += 1;
        Ok(())
    }

    fn add(&mut self, metric: usize, path: usize, value: f64) {
        let row = metric * self.paths + path;
        let cell = &mut self.band[row * self.width + self.added % self.width];
        *cell = self.combine[metric].apply(*cell, value);
        (self.in_band[row], self.in_any[row]) = (true, true);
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
                    filled.iter_mut().map(|value| std::mem::take(value).to_ne_bytes()).collect();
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
        convert: fn(f64) -> T,
    ) -> io::Result<()> {
        let row = metric * self.paths + path;
        match &self.file {
            _ if !self.in_any[row] => {}
            None => cells
                .iter_mut()
                .zip(&self.band[row * self.width..])
                .for_each(|(cell, value)| *cell = convert(*value)),
            Some(file) => {
                let mut bytes = vec![[0; 8]; self.columns];
                file.read_exact_at(bytes.as_flattened_mut(), (8 * row * self.columns) as u64)?;
                cells
                    .iter_mut()
                    .zip(bytes)
                    .for_each(|(cell, word)| *cell = convert(f64::from_ne_bytes(word)));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::model::{CallPath, Location, Region};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn rows_come_back_whatever_the_width_of_a_band(
            columns in prop::collection::vec(prop::array::uniform3(0..3u64), 1..12),
            bytes in 0..400usize,
        ) {
            let definitions = Definitions {
                metrics: vec![Default::default()],
                regions: vec![Region::default()],
                call_paths: vec![CallPath::default(); 3],
                locations: vec![Location::default(); columns.len()],
                ..Definitions::default()
            };
            let scratch = std::env::temp_dir();
            let mut table = Table::with_band(&definitions, vec![Combine::Sum], &scratch, bytes);
            for column in &columns {
                let cell = |(path, visits): (u32, &u64)| Cost { path, metric: 0, value: *visits as f64 };
                table.add_column(&(0..).zip(column).map(cell).collect::<Vec<_>>()).unwrap();
            }
            table.finish().unwrap();
            for path in 0..3 {
                let mut row = vec![0; columns.len()];
                table.read(0, path, &mut row, |value| value as u64).unwrap();
                prop_assert_eq!(row, columns.iter().map(|column| column[path]).collect::<Vec<_>>());
            }
        }
    }
}
