//! Small profiles with chosen numbers, for the tests of the library and of the binary.

use std::fs::File;
use std::path::Path;

use perfrig_profile::{
    CallPath, Definitions, Location, Metric, Node, Process, Region, Writer, marks,
};

pub struct MadeProfile {
    pub definitions: Definitions,
    /// For each call path and location: visits, and inclusive seconds.
    cells: Vec<Vec<(u64, f64)>>,
}

impl MadeProfile {
    pub fn new(ranks: usize, threads: usize) -> Self {
        let process = |rank| Process { name: format!("MPI Rank {rank}"), rank, node: 0 };
        let location = |id: usize| Location {
            name: format!("OMP thread {}", id % threads),
            rank: (id % threads) as u64,
            process: id / threads,
        };
        let definitions = Definitions {
            metrics: vec![Metric::visits(), Metric::time()],
            nodes: vec![Node { name: "node here".into() }],
            processes: (0..ranks as u64).map(process).collect(),
            locations: (0..ranks * threads).map(location).collect(),
            ..Definitions::default()
        };
        Self { definitions, cells: Vec::new() }
    }

    /// Adds the next call path in pre-order. `own` has its visits and exclusive seconds for each
    /// location, or once for all.
    pub fn call(&mut self, parent: Option<usize>, name: &str, own: &[(u64, f64)]) -> usize {
        let Definitions { regions, call_paths, locations, .. } = &mut self.definitions;
        let region = regions.iter().position(|region| region.name == name).unwrap_or_else(|| {
            regions.push(Region {
                name: name.into(),
                mangled_name: name.into(),
                paradigm: if name.starts_with("MPI_") { "mpi" } else { "compiler" }.into(),
                role: "function".into(),
                ..Region::default()
            });
            regions.len() - 1
        });
        let own: Vec<_> = own.iter().copied().cycle().take(locations.len()).collect();
        for caller in std::iter::successors(parent, |path| call_paths[*path].parent) {
            self.cells[caller].iter_mut().zip(&own).for_each(|(cell, own)| cell.1 += own.1);
        }
        self.cells.push(own);
        call_paths.push(CallPath { parent, region, ..CallPath::default() });
        call_paths.len() - 1
    }

    pub fn region(&mut self, name: &str) -> &mut Region {
        self.definitions.regions.iter_mut().find(|region| region.name == name).unwrap()
    }

    pub fn throttle(&mut self, name: &str) {
        self.region(name).attributes.insert(marks::THROTTLED.into(), "true".into());
    }

    pub fn mark(&mut self, key: &str, value: &str) {
        self.definitions.attributes.insert(key.into(), value.into());
    }

    pub fn write(&self, file: &Path) {
        let mut writer = Writer::new(File::create(file).unwrap(), &self.definitions).unwrap();
        self.write_metric(&mut writer, 0, |cell| cell.0);
        self.write_metric(&mut writer, 1, |cell| cell.1);
        writer.finish().unwrap();
    }

    fn write_metric<T: perfrig_profile::Cell>(
        &self,
        writer: &mut Writer<File>,
        metric: usize,
        part: fn(&(u64, f64)) -> T,
    ) {
        let fill = |path: usize, row: &mut [T]| {
            row.iter_mut().zip(&self.cells[path]).for_each(|(value, cell)| *value = part(cell));
            Ok(())
        };
        writer.write_metric(metric, fill).unwrap();
    }
}
