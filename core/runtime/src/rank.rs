//! One rank's call paths, with names, and the file in which they wait for the other ranks'.
//!
//! The file has a header line, a line of JSON for the tree and one for the threads, and then each
//! thread's cells and counts, then their visits, as little-endian words. The tree stands alone because it is often the same in
//! every rank, and then need not be read again.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::hash::Hash;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::Path;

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
    #[serde(skip)]
    pub counts: Vec<PathCount>,
    /// Only in a detailed run. Each caller comes before its callees.
    #[serde(skip)]
    pub visits: Vec<Visit>,
}

/// Without the callees'. Those for the same path and counter add up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PathCount {
    pub path: u32,
    pub counter: usize,
    pub value: u64,
}

/// Times are in nanoseconds of Unix time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Visit {
    pub region: u32,
    pub start: u64,
    pub end: u64,
}

/// For a profile that is made of stack samples. Its cells have only `seconds`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RankSamples {
    pub count: u64,
    /// The CPU time that they stand for, and the rest of it.
    pub seconds: f64,
    pub missed_seconds: f64,
}

impl RankSamples {
    pub fn missed_share(&self) -> f64 {
        self.missed_seconds / (self.seconds + self.missed_seconds)
    }
}

/// All but the tree. Sentences are without their subject's rank.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Details {
    pub threads: Vec<RankThread>,
    pub sampled: Option<RankSamples>,
    /// What has no samples, if the gap is notable.
    #[serde(default)]
    pub unsampled: BTreeSet<String>,
    pub throttled: BTreeSet<u32>,
    /// Whether a function that was called was filtered.
    #[serde(default)]
    pub filtered: Option<bool>,
    pub seconds_per_visit: f64,
    pub arguments: usize,
    pub trace_is_cut: bool,
    pub counters: Vec<String>,
    /// The CPU time for which all threads together were counting.
    pub counted_seconds: f64,
    /// Why there are no counts for them.
    pub uncounted: Option<String>,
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
    /// For the thread with the most visits.
    pub fn overhead_seconds(&self) -> f64 {
        let visits = |thread: &RankThread| thread.cells.iter().map(|cell| cell.visits as f64).sum();
        self.details.threads.iter().map(visits).fold(0.0, f64::max) * self.details.seconds_per_visit
    }

    /// Each counter's, over all threads.
    pub fn counter_totals(&self) -> Vec<u64> {
        let counts = self.details.threads.iter().flat_map(|thread| &thread.counts);
        let total = |counter| {
            counts
                .clone()
                .filter(|it| it.counter == counter)
                .fold(0u64, |sum, it| sum.saturating_add(it.value))
        };
        (0..self.details.counters.len()).map(total).collect()
    }

    pub fn write(&self, out: impl Write) -> io::Result<()> {
        let mut out = BufWriter::with_capacity(1 << 16, out);
        out.write_all(HEADER)?;
        serde_json::to_writer(&mut out, &(&self.regions, &self.paths))?;
        out.write_all(b"\n")?;
        serde_json::to_writer(&mut out, &self.details)?;
        out.write_all(b"\n")?;
        for thread in &self.details.threads {
            write_list(&mut out, thread.cells.iter().map(Cell::words))?;
            write_list(
                &mut out,
                thread.counts.iter().map(|it| [it.path.into(), it.counter as u64, it.value]),
            )?;
        }
        for thread in &self.details.threads {
            write_list(
                &mut out,
                thread.visits.iter().map(|it| [it.region.into(), it.start, it.end]),
            )?;
        }
        out.flush()
    }

    pub fn read(path: &Path) -> io::Result<Self> {
        let mut input = BufReader::with_capacity(1 << 16, File::open(path)?);
        let (tree, mut details) = read_head(&mut input)?;
        let (regions, paths) = parse_tree(&tree)?;
        for thread in &mut details.threads {
            read_values(&mut input, paths.len(), thread)?;
        }
        for thread in &mut details.threads {
            let visit =
                |[region, start, end]: [u64; 3]| Visit { region: region as u32, start, end };
            thread.visits = read_list(&mut input, regions.len(), visit)?;
        }
        Ok(Self { regions, paths, details })
    }
}

fn write_list<const N: usize>(
    out: &mut impl Write,
    mut items: impl ExactSizeIterator<Item = [u64; N]>,
) -> io::Result<()> {
    out.write_all(&(items.len() as u64).to_le_bytes())?;
    items.try_for_each(|words| out.write_all(words.map(u64::to_le_bytes).as_flattened()))
}

/// Each item's first word is a number below `bound`.
fn read_list<const N: usize, T>(
    input: &mut impl BufRead,
    bound: usize,
    item: impl Fn([u64; N]) -> T,
) -> io::Result<Vec<T>> {
    let mut count = [0; 8];
    input.read_exact(&mut count)?;
    let read = |_| {
        let mut bytes = [[0; 8]; N];
        input.read_exact(bytes.as_flattened_mut())?;
        let words = bytes.map(u64::from_le_bytes);
        if words[0] < bound as u64 { Ok(item(words)) } else { Err(damaged()) }
    };
    (0..u64::from_le_bytes(count)).map(read).collect()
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
    Ok((line()?, parse(&line()?)?))
}

pub fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> io::Result<T> {
    serde_json::from_slice(json).map_err(|_| damaged())
}

/// The regions can be had as [`RankRegion`]s, or as their text.
pub fn parse_tree<'a, R: Deserialize<'a>>(line: &'a [u8]) -> io::Result<(Vec<R>, Vec<CallPath>)> {
    let (regions, paths): (Vec<R>, Vec<CallPath>) = parse(line)?;
    let fits = |(at, (parent, region)): (u32, &CallPath)| {
        parent.is_none_or(|it| it < at) && (*region as usize) < regions.len()
    };
    if (0..).zip(&paths).all(fits) { Ok((regions, paths)) } else { Err(damaged()) }
}

/// The next thread's cells and counts, in a tree of that many paths.
pub fn read_values(
    input: &mut impl BufRead,
    paths: usize,
    thread: &mut RankThread,
) -> io::Result<()> {
    let count = |[path, counter, value]: [u64; 3]| PathCount {
        path: path as u32,
        counter: counter as usize,
        value,
    };
    thread.cells = read_list(input, paths, Cell::from_words)?;
    thread.counts = read_list(input, paths, count)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]

        #[test]
        fn a_file_comes_back_whole_or_not_at_all(name in "\\PC*\n", visits in any::<u64>(), cut in 0.0..1.5) {
            let cells = vec![Cell { path: 1, visits, seconds: 0.5, ..Cell::default() }];
            let thread = RankThread { cells, visits: vec![Visit { region: 0, start: 1, end: visits }], ..RankThread::default() };
            let profile = RankProfile {
                regions: vec![RankRegion::named(&name, "compiler", "function")],
                paths: vec![(None, 0), (Some(0), 0)],
                details: Details { threads: vec![thread], ..Details::default() },
            };
            let file = tempfile::NamedTempFile::new().unwrap();
            profile.write(file.as_file()).unwrap();
            let size = file.as_file().metadata().unwrap().len();
            file.as_file().set_len(size.min((size as f64 * cut) as u64)).unwrap();
            prop_assert_eq!(RankProfile::read(file.path()).ok(), (cut >= 1.0).then_some(profile));
        }
    }
}
