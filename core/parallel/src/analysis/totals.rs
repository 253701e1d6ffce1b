//! What is known without matching: sizes, peers, the work outside MPI, and OpenMP.

use std::collections::{BTreeMap, HashMap};

use perfrig_sdk::parallel::{Flow, Load, Mpi, SizeClass};

use crate::record::{Process, Spot};
use crate::sums::by_function;

const MOST_ROWS: u32 = 64;
const MOST_PAIRS: usize = 16;

#[derive(Default)]
pub struct Totals {
    ranks_per_cell: u32,
    cells: BTreeMap<[u32; 2], Flow>,
    heaviest: Vec<Flow>,
    sizes: [BTreeMap<u32, SizeClass>; 2],
    /// By the spot's number among all: that of all processes, and that of the busiest.
    work: HashMap<u32, f64>,
    busiest: (f64, u32, Vec<(u32, f64)>),
    idlest: Option<(f64, u32)>,
    threads: u32,
    pub processes: u32,
    pub seconds: f64,
}

impl Totals {
    pub fn new(ranks: u32) -> Self {
        Self { ranks_per_cell: ranks.div_ceil(MOST_ROWS).max(1), ..Self::default() }
    }

    /// `spots` has the number among all of each of the rank's places.
    pub fn add(&mut self, process: &Process, rank: u32, spots: &[u32]) {
        (self.processes, self.seconds) = (self.processes + 1, self.seconds + process.seconds);
        for (to, messages, bytes) in process.peers.iter().copied() {
            let mut flow = Flow::default();
            (flow.from, flow.to, flow.messages, flow.bytes) = (rank, to, messages, bytes);
            self.heaviest.push(flow);
            let ranks = [rank, to].map(|rank| rank - rank % self.ranks_per_cell);
            let cell = self.cells.entry(ranks).or_default();
            [cell.from, cell.to] = ranks;
            cell.messages = cell.messages.saturating_add(messages);
            cell.bytes = cell.bytes.saturating_add(bytes);
        }
        self.heaviest.sort_by_key(|flow| std::cmp::Reverse((flow.bytes, flow.messages)));
        self.heaviest.truncate(MOST_PAIRS);
        for (all, own) in self.sizes.iter_mut().zip(&process.sizes) {
            for (class, count, bytes) in own {
                let sum = all.entry(*class).or_default();
                sum.least = 1u64.checked_shl(*class).unwrap_or(0) / 2;
                (sum.count, sum.bytes) =
                    (sum.count.saturating_add(*count), sum.bytes.saturating_add(*bytes));
            }
        }
        let work =
            Vec::from_iter(process.work.iter().map(|(spot, time)| (spots[*spot as usize], *time)));
        work.iter().for_each(|(spot, seconds)| *self.work.entry(*spot).or_default() += seconds);
        let seconds = work.iter().map(|(_, seconds)| seconds).sum();
        let callers =
            process.threads.iter().filter(|it| it.sites.iter().any(|site| site.is_mpi())).count();
        self.threads = self.threads.max(if process.is_shared { callers as u32 } else { 1 });
        self.idlest = self.idlest.filter(|(least, _)| *least <= seconds).or(Some((seconds, rank)));
        if seconds > self.busiest.0 {
            self.busiest = (seconds, rank, work);
        }
    }

    /// `ranks` is what the sums are divided by.
    pub fn fill_in(self, mpi: &mut Mpi, spots: &[Spot], ranks: f64) {
        (mpi.peers.ranks_per_cell, mpi.peers.heaviest) = (self.ranks_per_cell, self.heaviest);
        mpi.peers.cells = self.cells.into_values().collect();
        [mpi.message_sizes, mpi.collective_sizes] = self.sizes.map(|it| it.into_values().collect());
        let named = |(spot, seconds): (u32, f64)| {
            (spots[spot as usize].0, &spots[spot as usize].1, seconds)
        };
        let mean = |sign: f64| self.work.iter().map(move |(spot, sum)| (*spot, sign * sum / ranks));
        let mut load = Load::default();
        (load.most_seconds, load.busiest_rank) = (self.busiest.0, self.busiest.1);
        (load.least_seconds, load.idlest_rank) = self.idlest.unwrap_or_default();
        mpi.threads = self.threads;
        load.mean_seconds = mean(1.0).map(|(_, seconds)| seconds).sum();
        load.heaviest = by_function(mean(1.0).map(named));
        load.excess = by_function(self.busiest.2.iter().copied().chain(mean(-1.0)).map(named));
        mpi.load = load;
    }
}
