//! Writes a profile row by row, so that its values never have to be in memory together.

use std::io::{self, Seek, Write};

use super::tar_writer::TarWriter;
use super::{ANCHOR, DATA_MAGIC, INDEX_MAGIC, SPARSE_INDEX, anchor_writer, remapping};
use crate::model::{Definitions, MetricKind, ValueType};
use crate::tree::{self, Tree};

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("the profile would be invalid: {0}")]
    Invalid(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<WriteError> for io::Error {
    fn from(error: WriteError) -> Self {
        match error {
            WriteError::Io(error) => error,
            invalid => io::Error::new(io::ErrorKind::InvalidInput, invalid),
        }
    }
}

/// A value that can be written: `u64`, `i64` or `f64`.
pub trait Cell: Copy + Default + PartialEq {
    fn suits(value_type: &ValueType) -> bool;
    fn little_endian(self) -> [u8; 8];
}

macro_rules! cell {
    ($number:ty, $types:pat) => {
        impl Cell for $number {
            fn suits(value_type: &ValueType) -> bool {
                matches!(value_type, $types)
            }

            fn little_endian(self) -> [u8; 8] {
                self.to_le_bytes()
            }
        }
    };
}
cell!(u64, ValueType::Unsigned(8));
cell!(i64, ValueType::Signed(8));
cell!(f64, ValueType::Double | ValueType::MinDouble | ValueType::MaxDouble);

/// Buffers its output. A metric that is not written is all zeros.
pub struct Writer<'a, W: Write> {
    tar: TarWriter<W>,
    definitions: &'a Definitions,
    written: Vec<bool>,
}

impl<'a, W: Write + Seek> Writer<'a, W> {
    pub fn new(out: W, definitions: &'a Definitions) -> Result<Self, WriteError> {
        check(definitions).map_err(WriteError::Invalid)?;
        let written = vec![false; definitions.metrics.len()];
        Ok(Self { tar: TarWriter::new(out), definitions, written })
    }

    /// Calls `fill` once for each call path, with its position and a row of zeros that has a cell
    /// for each location. The order of the calls depends on the metric's kind.
    pub fn write_metric<T: Cell>(
        &mut self,
        metric: usize,
        mut fill: impl FnMut(usize, &mut [T]) -> io::Result<()>,
    ) -> Result<(), WriteError> {
        let Definitions { metrics, call_paths, locations, .. } = self.definitions;
        let definition = metrics.get(metric).filter(|metric| T::suits(&metric.value_type));
        let Some(definition) = definition.filter(|_| !self.written[metric]) else {
            let problem =
                format!("metric {metric} is undefined, of another type, or written twice");
            return Err(WriteError::Invalid(problem));
        };
        self.written[metric] = true;

        let size_at_most =
            DATA_MAGIC.len() as u64 + 8 * call_paths.len() as u64 * locations.len() as u64;
        let mut row = vec![T::default(); locations.len()];
        let mut bytes = vec![[0; 8]; locations.len()];
        let (mut data, mut positions) = (None, Vec::new());
        for (position, path) in (0u32..).zip(Tree::new(call_paths).row_order(definition.kind)) {
            fill(path, &mut row)?;
            if row.iter().all(|cell| *cell == T::default()) {
                continue;
            }
            if data.is_none() {
                data = Some(self.tar.begin(format!("{metric}.data"), size_at_most)?);
                self.tar.out.write_all(DATA_MAGIC)?;
            }
            for (bytes, cell) in bytes.iter_mut().zip(&mut row) {
                *bytes = std::mem::take(cell).little_endian();
            }
            self.tar.out.write_all(bytes.as_flattened())?;
            positions.push(position.to_le_bytes());
        }
        let Some(data) = data else { return Ok(()) };
        self.tar.end(data)?;

        let (byte_order, version, count) = (1u32, 0u16, positions.len() as u32);
        let index = [
            INDEX_MAGIC,
            &byte_order.to_le_bytes(),
            &version.to_le_bytes(),
            &[SPARSE_INDEX],
            &count.to_le_bytes(),
            positions.as_flattened(),
        ]
        .concat();
        let member = self.tar.begin(format!("{metric}.index"), index.len() as u64)?;
        self.tar.out.write_all(&index)?;
        Ok(self.tar.end(member)?)
    }

    /// Adds a member that belongs to no metric, of less than 8 GiB.
    pub fn write_member(
        &mut self,
        name: &str,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let member = self.tar.begin(name.into(), 0)?;
        fill(&mut self.tar.out)?;
        self.tar.end(member)
    }

    /// The definitions come last, so that no reader takes an unfinished file for a profile.
    pub fn finish(mut self) -> Result<W, WriteError> {
        let definitions = self.definitions;
        self.write_member(remapping::MEMBER, |out| remapping::write(out, definitions))?;
        let anchor = self.tar.begin(ANCHOR.into(), 0)?;
        anchor_writer::write(&mut self.tar.out, self.definitions)?;
        self.tar.end(anchor)?;
        Ok(self.tar.finish()?)
    }
}

fn check(definitions: &Definitions) -> Result<(), String> {
    let Definitions { metrics, regions, call_paths, nodes, processes, locations, .. } = definitions;
    let refuse = |found: Option<usize>, what: &str, problem: &str| {
        found.map_or(Ok(()), |id| Err(format!("{what} {id} {problem}")))
    };
    let count = u32::try_from(call_paths.len());
    if metrics.is_empty() || locations.is_empty() || !matches!(count, Ok(1..)) {
        return Err("it needs a metric, a location, and 1 to 2^32 call paths".into());
    }
    let repeated =
        |&id: &usize| metrics[..id].iter().any(|earlier| earlier.name == metrics[id].name);
    refuse((0..metrics.len()).find(repeated), "metric", "has the name of another")?;
    let derived = metrics.iter().position(|metric| metric.kind == MetricKind::Derived);
    refuse(derived, "metric", "is derived, and formulas cannot be written")?;
    let no_region = call_paths.iter().position(|path| path.region >= regions.len());
    refuse(no_region, "call path", "has an undefined region")?;
    refuse(tree::first_out_of_order(call_paths), "call path", "is not in pre-order")?;
    let no_node = processes.iter().position(|process| process.node >= nodes.len());
    refuse(no_node, "process", "has an undefined node")?;
    let no_process = locations.iter().position(|location| location.process >= processes.len());
    refuse(no_process, "location", "has an undefined process")?;
    let mut has_location = vec![false; processes.len()];
    locations.iter().for_each(|location| has_location[location.process] = true);
    refuse(has_location.iter().position(|has| !has), "process", "has no location")
}
