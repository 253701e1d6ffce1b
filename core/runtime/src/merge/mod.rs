//! Joins the ranks' profiles into one `.cubex`, in two readings: first the trees, then the values.

mod counters;
mod definitions;
mod remarks;
mod table;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use perfrig_profile::Writer;
use serde_json::value::RawValue;

use self::counters::Counters;
use self::table::Table;
use crate::rank::{self, CallPath, Details, Numbered, RankRegion, RankThread};

pub struct RankFile {
    pub rank: u32,
    pub node: String,
    pub path: PathBuf,
}

/// What a rank's numbers for regions and paths are in the whole tree.
#[derive(Default)]
struct Translation {
    regions: Vec<u32>,
    paths: Vec<u32>,
}

#[derive(Default)]
struct Tree {
    regions: Numbered<RankRegion>,
    /// Ranks share most regions, and looking up the text is cheaper than parsing it again.
    regions_by_text: HashMap<Box<str>, u32>,
    paths: Numbered<CallPath>,
    latest: (Vec<u8>, Rc<Translation>),
}

impl RankFile {
    fn named(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("{}: {error}", self.path.display()))
    }
}

impl Tree {
    /// Gives the ranks' details, with the whole tree's numbers for regions.
    fn add_all(&mut self, ranks: &[RankFile]) -> io::Result<Vec<Details>> {
        let add = |rank: &RankFile| {
            let (_, translation, mut details) =
                self.open(&rank.path).map_err(|it| rank.named(it))?;
            let throttled =
                details.throttled.iter().filter_map(|it| translation.regions.get(*it as usize));
            details.throttled = throttled.copied().collect();
            Ok(details)
        };
        ranks.iter().map(add).collect()
    }

    /// With their values, whose paths are given as the profile's `rows`.
    fn threads(&mut self, rank: &RankFile, rows: &[u32]) -> io::Result<Vec<RankThread>> {
        let (mut input, translation, mut details) =
            self.open(&rank.path).map_err(|it| rank.named(it))?;
        for thread in &mut details.threads {
            rank::read_values(&mut input, translation.paths.len(), thread)
                .map_err(|it| rank.named(it))?;
            let paths = thread
                .cells
                .iter_mut()
                .map(|it| &mut it.path)
                .chain(thread.counts.iter_mut().map(|it| &mut it.path));
            paths.for_each(|path| *path = rows[translation.paths[*path as usize] as usize]);
        }
        Ok(details.threads)
    }

    fn region(&mut self, text: &str) -> io::Result<u32> {
        if let Some(number) = self.regions_by_text.get(text) {
            return Ok(*number);
        }
        let number = self.regions.number(&rank::parse(text.as_bytes())?);
        self.regions_by_text.insert(text.into(), number);
        Ok(number)
    }

    /// Leaves the reader at the values.
    fn open(&mut self, path: &Path) -> io::Result<(BufReader<File>, Rc<Translation>, Details)> {
        let mut input = BufReader::with_capacity(1 << 16, File::open(path)?);
        let (line, details) = rank::read_head(&mut input)?;
        if line != self.latest.0 {
            let (regions, own_paths) = rank::parse_tree::<&RawValue>(&line)?;
            let regions = regions.iter().map(|it| self.region(it.get()));
            let regions: Vec<u32> = regions.collect::<io::Result<_>>()?;
            let mut paths: Vec<u32> = Vec::with_capacity(own_paths.len());
            for (parent, region) in own_paths {
                let path = (parent.map(|it| paths[it as usize]), regions[region as usize]);
                paths.push(self.paths.number(&path));
            }
            self.latest = (line, Rc::new(Translation { regions, paths }));
        }
        Ok((input, self.latest.1.clone(), details))
    }
}

/// Whether the ranks have that many stack samples together.
pub fn has_samples(ranks: &[RankFile], at_least: u64) -> bool {
    let count = |rank: &RankFile| {
        let (_, details) =
            rank::read_head(&mut BufReader::new(File::open(&rank.path).ok()?)).ok()?;
        Some(details.sampled?.count)
    };
    let mut sum = 0u64;
    ranks.iter().filter_map(count).any(|count| {
        sum = sum.saturating_add(count);
        sum >= at_least
    })
}

/// Writes the profile of `ranks`. `missing` says what else is not in it. `counted` are other runs of
/// the same program, of which only the counters are taken.
///
/// A large profile needs a file of its own size in `scratch` for a while.
pub fn merge(
    ranks: &[RankFile],
    counted: &[Vec<RankFile>],
    missing: &[String],
    out: File,
    scratch: &Path,
) -> io::Result<()> {
    let mut tree = Tree::default();
    let details = tree.add_all(ranks)?;
    let mut remarks = remarks::Remarks::gather(ranks, &details, missing);
    let mut counters = Counters::default();
    counters.add(ranks, &details, &details, &mut remarks);
    for run in counted {
        counters.add(run, &tree.add_all(run)?, &details, &mut remarks);
    }
    let (definitions, rows) =
        definitions::build(&tree, (ranks, &details), &counters.names, &remarks);

    let mut table = Table::new(&definitions, scratch);
    for (position, rank) in ranks.iter().enumerate() {
        let mut threads = tree.threads(rank, &rows)?;
        threads.iter_mut().for_each(|thread| thread.counts.clear());
        for (run, metrics) in &counters.runs {
            Counters::take(tree.threads(&run[position], &rows)?, metrics, &mut threads);
        }
        threads.iter().try_for_each(|thread| table.add_column(&thread.cells, &thread.counts))?;
    }
    table.finish()?;

    let mut writer = Writer::new(out, &definitions)?;
    for (metric, is_time) in definitions.metrics.iter().map(|it| it.unit == "sec").enumerate() {
        match is_time {
            true => writer
                .write_metric(metric, |path, row| table.read(metric, path, row, f64::from_bits))?,
            false => {
                writer.write_metric(metric, |path, row| table.read(metric, path, row, |it| it))?
            }
        }
    }
    writer.finish()?;
    Ok(())
}
