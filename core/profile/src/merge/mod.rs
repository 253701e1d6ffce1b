//! Makes one `.cubex` of the ranks' profiles, in two readings: first the trees, then the costs.

mod accounts;
mod courses;
mod definitions;
mod files;
mod gpu_work;
mod heaps;
mod hot_code;
mod metrics;
mod ranks;
mod remarks;
mod table;

use std::fs::File;
use std::io;
use std::path::Path;

use perfrig_sdk::profile::{Combine, Cost, Thread, file};

pub use self::accounts::Accounts;
use self::metrics::Metrics;
pub use self::ranks::RankFile;
use self::ranks::{Outline, Tree};
use self::remarks::Remarks;
pub use self::remarks::{explain_missed_time, name_ranks};
use self::table::Table;
use crate::cubex::{PLACES, Writer};

/// The profiles of a pass's ranks.
pub struct Merge<'a> {
    ranks: &'a [RankFile],
    tree: Tree,
    outlines: Vec<Outline>,
    metrics: Metrics<'a>,
    remarks: Remarks,
}

impl<'a> Merge<'a> {
    /// `missing` says what is not in them. `None` if they hold too little to make a profile.
    /// Their accounts are added to `accounts`.
    pub fn of(
        ranks: &'a [RankFile],
        missing: Option<String>,
        accounts: &mut Accounts,
    ) -> io::Result<Option<Self>> {
        let mut tree = Tree::default();
        let read = |rank: &RankFile| {
            let mut outline = tree.add(rank, false)?;
            if let Some(mut account) = outline.details.account.take() {
                account.courses.iter_mut().for_each(|own| own.ranks = (rank.rank, rank.rank));
                accounts.add(account);
            }
            Ok(outline)
        };
        let outlines = ranks.iter().map(read).collect::<io::Result<Vec<_>>>()?;
        let mut remarks = Remarks::gather(ranks, &outlines, missing);
        let mut metrics = Metrics::of(&outlines, remarks.has_time());
        metrics.add_counters(ranks, &outlines, &outlines, &mut remarks.caveats);
        let is_empty = metrics.list.is_empty() || tree.profile.paths.list().is_empty();
        Ok((!is_empty).then_some(Self { ranks, tree, outlines, metrics, remarks }))
    }

    /// Takes the counters of another run of the same program.
    pub fn add_counters(&mut self, run: &'a [RankFile]) -> io::Result<()> {
        let outlines =
            run.iter().map(|rank| self.tree.add(rank, true)).collect::<io::Result<Vec<_>>>()?;
        self.metrics.add_counters(run, &outlines, &self.outlines, &mut self.remarks.caveats);
        Ok(())
    }

    /// The costs of a rank's threads, with the metrics' and paths' numbers among those of all.
    fn costs(&mut self, position: usize) -> io::Result<Vec<Vec<Cost>>> {
        let outline = &self.outlines[position];
        let mut threads = self.tree.costs(&self.ranks[position], false)?;
        threads.iter_mut().for_each(|costs| self.metrics.keep(costs, &outline.metrics, None));
        for run in &self.metrics.runs {
            let (rank, counted) = (&run.ranks[position], &run.outlines[position]);
            let is_main = std::ptr::eq(run.ranks, self.ranks);
            let theirs = self.tree.costs(rank, !is_main)?.into_iter().zip(&counted.is_exact);
            let own =
                threads.iter_mut().zip(&outline.threads).filter(|(_, thread)| thread.is_exact);
            for ((own, _), (mut theirs, _)) in own.zip(theirs.filter(|(_, is_exact)| **is_exact)) {
                self.metrics.keep(&mut theirs, &counted.metrics, Some(&run.counters));
                own.append(&mut theirs);
            }
        }
        Ok(threads)
    }

    /// A large profile needs a file of its own size in `scratch` for a while.
    pub fn write(mut self, out: File, scratch: &Path) -> io::Result<()> {
        let metrics = self.metrics.list.clone();
        let (mut definitions, rows) = definitions::call_tree(&self.tree, &self.outlines);
        definitions::add_metrics(&mut definitions, &metrics, &self.remarks);
        definitions::add_system(&mut definitions, self.ranks, &self.outlines);
        self.remarks.mark(&mut definitions);

        let mut table = Table::new(
            &definitions,
            metrics.iter().map(|metric| metric.combine).collect(),
            scratch,
        );
        // By metric and path. Most metrics are never touched.
        let mut sums: Vec<Vec<f64>> = metrics.iter().map(|_| vec![0.0; rows.len()]).collect();
        for position in 0..self.ranks.len() {
            for mut costs in self.costs(position)? {
                for Cost { path, metric, value } in &mut costs {
                    if metrics[*metric as usize].combine == Combine::Sum {
                        sums[*metric as usize][*path as usize] += *value;
                    }
                    *path = rows[*path as usize];
                }
                table.add_column(&costs)?;
            }
        }
        table.finish()?;

        let mut writer = Writer::new(out, &definitions)?;
        for (number, metric) in metrics.iter().enumerate() {
            match metric.integer && metric.combine == Combine::Sum {
                true => writer.write_metric(number, |path, row| {
                    table.read(number, path, row, |value| value.round() as u64)
                })?,
                false => writer.write_metric(number, |path, row| {
                    table.read(number, path, row, |value| value)
                })?,
            }
        }
        let (mut places, mut all) = (self.tree.profile, Thread::default());
        for (metric, sums) in (0..).zip(sums) {
            (0..).zip(sums).for_each(|(path, sum)| all.add(path, metric, sum));
        }
        (places.metrics, places.threads) = (metrics.into(), vec![all]);
        writer.write_member(PLACES, |out| file::write(&places, out))?;
        writer.finish()?;
        Ok(())
    }
}
