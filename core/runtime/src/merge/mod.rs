//! Joins the ranks' profiles into one `.cubex`, in two readings: first the trees, then the values.

mod definitions;
mod remarks;
mod table;

use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use perfrig_profile::Writer;

use self::table::{METRICS, Table};
use crate::rank::{self, CallPath, Details, Numbered, RankRegion};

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
    paths: Numbered<CallPath>,
    latest: (Vec<u8>, Rc<Translation>),
}

impl Tree {
    /// Leaves the reader at the cells.
    fn open(&mut self, path: &Path) -> io::Result<(BufReader<File>, Rc<Translation>, Details)> {
        let mut input = BufReader::with_capacity(1 << 16, File::open(path)?);
        let (line, details) = rank::read_head(&mut input)?;
        if line != self.latest.0 {
            let (regions, own_paths) = rank::parse_tree(&line)?;
            let regions: Vec<u32> = regions.iter().map(|it| self.regions.number(it)).collect();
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

/// Writes the profile of `ranks`. `missing` says what else is not in it.
///
/// A large profile needs a file of its own size in `scratch` for a while.
pub fn merge(ranks: &[RankFile], missing: &[String], out: File, scratch: &Path) -> io::Result<()> {
    let named = |path: &Path| {
        let path = path.display().to_string();
        move |error: io::Error| io::Error::new(error.kind(), format!("{path}: {error}"))
    };
    let (mut tree, mut all_details) = (Tree::default(), Vec::new());
    for rank in ranks {
        let (_, translation, mut details) = tree.open(&rank.path).map_err(named(&rank.path))?;
        let throttled =
            details.throttled.iter().filter_map(|it| translation.regions.get(*it as usize));
        details.throttled = throttled.copied().collect();
        all_details.push(details);
    }
    let remarks = remarks::Remarks::gather(ranks, &all_details, missing);
    let (definitions, rows) = definitions::build(&tree, ranks, &all_details, &remarks);

    let mut table = Table::new(&definitions, scratch);
    for rank in ranks {
        let (mut input, translation, details) = tree.open(&rank.path).map_err(named(&rank.path))?;
        for _ in &details.threads {
            let mut cells =
                rank::read_cells(&mut input, translation.paths.len()).map_err(named(&rank.path))?;
            cells
                .iter_mut()
                .for_each(|it| it.path = rows[translation.paths[it.path as usize] as usize]);
            table.add_column(&cells)?;
        }
    }
    table.finish()?;

    let mut writer = Writer::new(out, &definitions)?;
    for (metric, is_time) in METRICS.iter().map(|it| it.unit == "sec").enumerate() {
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
