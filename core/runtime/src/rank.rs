//! One rank's call paths, with names, and the file in which they wait for the other ranks'.
//!
//! The file has a header line, a line of JSON for the tree and one for the threads, and then each
//! thread's cells as little-endian words. The tree stands alone because it is often the same in
//! every rank, and then need not be read again.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::io::{self, BufRead, BufWriter, Write};

use serde::{Deserialize, Serialize};

const HEADER: &[u8] = b"perfrig calls 1\n";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RankRegion {
    pub name: String,
    pub mangled_name: String,
    pub paradigm: String,
    pub role: String,
    pub file: String,
    pub line: Option<u32>,
}

impl RankRegion {
    pub fn named(name: &str, paradigm: &str, role: &str) -> Self {
        Self {
            name: name.into(),
            mangled_name: name.into(),
            paradigm: paradigm.into(),
            role: role.into(),
            ..Self::default()
        }
    }
}

/// Numbers things in the order in which they first turn up.
#[derive(Debug)]
pub struct Numbered<T> {
    pub list: Vec<T>,
    numbers: HashMap<T, u32>,
}

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Self { list: Vec::new(), numbers: HashMap::new() }
    }
}

impl<T: Clone + Eq + Hash> Numbered<T> {
    pub fn number(&mut self, item: &T) -> u32 {
        self.numbers.get(item).copied().unwrap_or_else(|| {
            let number = self.list.len() as u32;
            self.list.push(item.clone());
            self.numbers.insert(item.clone(), number);
            number
        })
    }
}

/// A parent, which comes earlier, and a region.
pub type CallPath = (Option<u32>, u32);

/// One call path in one thread.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cell {
    pub path: u32,
    pub visits: u64,
    /// With the callees'.
    pub seconds: f64,
    /// Both are 0 if no visit was timed.
    pub min_seconds: f64,
    pub max_seconds: f64,
    pub bytes_out: u64,
    pub bytes_in: u64,
}

impl Cell {
    fn words(&self) -> [u64; 7] {
        let [seconds, min, max] =
            [self.seconds, self.min_seconds, self.max_seconds].map(f64::to_bits);
        [self.path.into(), self.visits, seconds, min, max, self.bytes_out, self.bytes_in]
    }

    fn from_words([path, visits, seconds, min, max, bytes_out, bytes_in]: [u64; 7]) -> Self {
        let [seconds, min_seconds, max_seconds] = [seconds, min, max].map(f64::from_bits);
        Self { path: path as u32, visits, seconds, min_seconds, max_seconds, bytes_out, bytes_in }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RankThread {
    pub name: String,
    /// Numbers the rank's processes. A process's threads follow each other.
    pub process: u32,
    /// Without one, the process is the rank itself.
    pub process_name: Option<String>,
    /// The process's rank and size in `MPI_COMM_WORLD`.
    pub mpi: Option<(u32, u32)>,
    #[serde(skip)]
    pub cells: Vec<Cell>,
}

/// All but the tree. Sentences are without their subject's rank.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Details {
    pub threads: Vec<RankThread>,
    pub throttled: BTreeSet<u32>,
    pub seconds_per_visit: f64,
    pub arguments: usize,
    pub incomplete: BTreeSet<String>,
    pub collapsed: BTreeSet<String>,
    pub caveats: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RankProfile {
    pub regions: Vec<RankRegion>,
    pub paths: Vec<CallPath>,
    pub details: Details,
}

impl RankProfile {
    pub fn write(&self, out: impl Write) -> io::Result<()> {
        let mut out = BufWriter::with_capacity(1 << 16, out);
        out.write_all(HEADER)?;
        serde_json::to_writer(&mut out, &(&self.regions, &self.paths))?;
        out.write_all(b"\n")?;
        serde_json::to_writer(&mut out, &self.details)?;
        out.write_all(b"\n")?;
        for thread in &self.details.threads {
            out.write_all(&(thread.cells.len() as u64).to_le_bytes())?;
            for cell in &thread.cells {
                out.write_all(cell.words().map(u64::to_le_bytes).as_flattened())?;
            }
        }
        out.flush()
    }
}

fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it is damaged, or from a later perfrig")
}

/// Gives the tree's line, and the details without their cells.
pub fn read_head(input: &mut impl BufRead) -> io::Result<(Vec<u8>, Details)> {
    let mut line = || {
        let mut line = Vec::new();
        input.read_until(b'\n', &mut line).map(|_| line)
    };
    if line()? != HEADER {
        return Err(damaged());
    }
    Ok((line()?, serde_json::from_slice(&line()?).map_err(|_| damaged())?))
}

pub fn parse_tree(line: &[u8]) -> io::Result<(Vec<RankRegion>, Vec<CallPath>)> {
    let (regions, paths): (Vec<RankRegion>, Vec<CallPath>) =
        serde_json::from_slice(line).map_err(|_| damaged())?;
    let fits = |(at, (parent, region)): (u32, &CallPath)| {
        parent.is_none_or(|it| it < at) && (*region as usize) < regions.len()
    };
    if (0..).zip(&paths).all(fits) { Ok((regions, paths)) } else { Err(damaged()) }
}

/// The next thread's cells, in a tree of that many paths.
pub fn read_cells(input: &mut impl BufRead, paths: usize) -> io::Result<Vec<Cell>> {
    let mut count = [0; 8];
    input.read_exact(&mut count)?;
    let count =
        Some(u64::from_le_bytes(count)).filter(|it| *it <= paths as u64).ok_or_else(damaged)?;
    let mut words = vec![[[0; 8]; 7]; count as usize];
    input.read_exact(words.as_flattened_mut().as_flattened_mut())?;
    let cell = |words: &[[u8; 8]; 7]| Cell::from_words(words.map(u64::from_le_bytes));
    let cells: Vec<Cell> = words.iter().map(cell).collect();
    if cells.iter().all(|cell| (cell.path as usize) < paths) { Ok(cells) } else { Err(damaged()) }
}
