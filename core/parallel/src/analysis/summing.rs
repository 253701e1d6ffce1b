//! Takes one rank after the other, gives it its costs, and adds it to the summary.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use perfrig_sdk::account::Activity;
use perfrig_sdk::parallel::{CriticalPath, Mpi, MpiCall, OpenMp};

use super::blame::ByRank;
use super::costs::{self, Called, Costs};
use super::critical::Share;
use super::states::{self, STATES, State};
use super::tally::Tally;
use super::totals::Totals;
use super::waits::Waits;
use crate::record::{Record, Site, Thread};
use crate::run::Run;
use crate::sums::{by_function, merge_teams};

const MOST_CALLS: usize = 60;

#[derive(Debug, Default)]
pub struct Summary {
    pub mpi: Option<Mpi>,
    pub openmp: Option<OpenMp>,
}

#[derive(Default)]
struct Line {
    call: MpiCall,
    is_uncounted: bool,
    waits: states::Waits,
    waiters: ByRank,
}

pub struct Summing<'a> {
    run: &'a Run,
    waits: Waits,
    /// What sums are divided by.
    ranks: f64,
    totals: Totals,
    lines: BTreeMap<u32, Line>,
    openmp: Option<OpenMp>,
    /// By rank, and by the spot's number among all.
    critical: (ByRank, HashMap<u32, f64>),
    caveats: BTreeSet<String>,
    is_cut: bool,
}

/// Adds a cost of one thread.
type Add<'a> = &'a mut dyn FnMut(Option<u32>, usize, f64);

impl<'a> Summing<'a> {
    pub fn new(run: &'a Run, waits: Waits) -> Self {
        let first_job = run.streams.iter().filter(|stream| stream.job == 0);
        let ranks = BTreeSet::from_iter(first_job.filter_map(|stream| stream.rank)).len();
        let (ranks, totals) = (ranks.max(run.ranks.len()) as f64, Totals::new(run.size));
        let (lines, openmp, critical, caveats) = Default::default();
        Self { run, waits, ranks, totals, lines, openmp, critical, caveats, is_cut: false }
    }

    pub fn add(&mut self, position: usize, mut record: Record) -> Costs {
        let (mut costs, run) = (Costs::default(), self.run);
        self.caveats.append(&mut record.caveats);
        let places = Vec::from_iter(record.places.iter().map(|it| self.waits.spots.number(it)));
        for (number, process) in record.processes.iter().enumerate() {
            if let Some((rank, _)) = process.mpi {
                self.totals.add(process, rank, &places);
                costs
                    .measured
                    .extend((0..costs::CRITICAL_PATH).filter(|it| !costs::is_for_files(*it)));
                let exact = (costs::FIRST_STATE..).take(STATES.len()).chain([costs::CRITICAL_PATH]);
                costs.measured.extend(exact.filter(|_| run.logs_all));
            }
            if let Some(team) = process.openmp.clone() {
                merge_teams(self.openmp.get_or_insert_default(), team, 1.0 / self.ranks);
                costs.measured.extend(costs::IMBALANCE..costs::FIRST_STATE);
            }
            for (place, thread) in process.threads.iter().enumerate() {
                let mut streams = run.streams_of(position);
                let stream = streams.find(|at| run.streams[*at].owner == [position, number, place]);
                costs.calls.extend(thread.sites.iter().map(
                    |Site { spot, role, visits, .. }| Called {
                        pid: process.pid,
                        tid: thread.tid,
                        spot: *spot,
                        role: role.clone(),
                        visits: *visits,
                    },
                ));
                let mut add = |spot, metric, value| {
                    costs.measured.extend(costs::is_for_files(metric).then_some(metric));
                    costs.list.extend((value > 0.0).then_some((
                        [process.pid, thread.tid],
                        spot,
                        metric,
                        value,
                    )));
                };
                for (at, site) in thread.sites.iter().enumerate() {
                    (costs::IMBALANCE..)
                        .zip(site.losses)
                        .for_each(|(it, loss)| add(Some(site.spot), it, loss));
                    let Some((rank, _)) = process.mpi.filter(|_| site.is_mpi()) else { continue };
                    let known = stream.and_then(|stream| self.waits.sites[stream].get_mut(at));
                    let tally = known.map(|it| std::mem::take(&mut it.tally)).unwrap_or_default();
                    let line = self.waits.line_of(site, &record);
                    self.add_call(site, &tally, (line, rank), &mut add);
                }
                self.is_cut |= thread.is_cut;
                let share = stream.and_then(|stream| self.waits.critical_path.get_mut(stream));
                if let Some((share, (rank, _))) = share.map(std::mem::take).zip(process.mpi) {
                    self.add_share(share, thread, (position, rank), &mut add);
                }
            }
        }
        costs
    }

    fn add_call(&mut self, site: &Site, tally: &Tally, (line, rank): (u32, u32), add: Add) {
        let usual = self.waits.rates.get(&site.name).copied().unwrap_or_default();
        let ((time, waits), spot) = (tally.divide(site, usual), Some(site.spot));
        add(spot, costs::VISITS, site.visits as f64);
        let first = if site.role == "file_io" { costs::FILE_BYTES } else { costs::BYTES };
        (first..)
            .zip(site.bytes.unwrap_or_default())
            .for_each(|(it, bytes)| add(spot, it, bytes as f64));
        add(spot, costs::WAITING, time.waiting_seconds);
        add(spot, costs::TRANSFER, time.transfer_seconds);
        (costs::FIRST_STATE..).zip(waits).for_each(|(metric, seconds)| add(spot, metric, seconds));

        let Line { call, is_uncounted, waits: all, waiters } = self.lines.entry(line).or_default();
        let [sent, received] = site.bytes.unwrap_or_default();
        let sums = [
            (&mut call.count, site.visits),
            (&mut call.polls, site.idle_visits),
            (&mut call.messages, site.messages),
            (call.bytes_sent.get_or_insert(0), sent),
            (call.bytes_received.get_or_insert(0), received),
        ];
        sums.into_iter().for_each(|(sum, more)| *sum = sum.saturating_add(more));
        *is_uncounted |= site.bytes.is_none();
        call.time.add(&time, 1.0 / self.ranks);
        all.iter_mut().zip(waits).for_each(|(sum, seconds)| *sum += seconds / self.ranks);
        waiters.add(rank, time.waiting_seconds);
    }

    /// Samples divide the time between the calls.
    fn add_share(
        &mut self,
        share: Share,
        thread: &Thread,
        (position, rank): (usize, u32),
        add: Add,
    ) {
        let numbers = &self.waits.spot_numbers[position];
        let samples = || share.samples.iter().filter(|(spot, _)| (**spot as usize) < numbers.len());
        let sampled: f64 = samples().map(|(_, seconds)| seconds).sum();
        let between =
            samples().map(|(spot, seconds)| (Some(*spot), share.between * seconds / sampled));
        let in_calls = (share.sites.iter())
            .map(|(site, seconds)| (thread.sites.get(*site as usize).map(|it| it.spot), *seconds));
        let unplaced = (sampled == 0.0).then_some((None, share.between));
        for (spot, seconds) in between.chain(in_calls).chain(unplaced) {
            add(spot, costs::CRITICAL_PATH, seconds);
            self.critical.0.add(rank, seconds);
            let number = spot.map_or(u32::MAX, |spot| numbers[spot as usize]);
            *self.critical.1.entry(number).or_default() += seconds;
        }
    }

    pub fn finish(mut self) -> Summary {
        let (mut mpi, spots) = (Mpi::default(), self.waits.spots.list());
        let mut waits = states::Waits::default();
        for (number, Line { mut call, is_uncounted, waits: own, waiters }) in self.lines {
            call.place = self.waits.lines[number].clone();
            if is_uncounted {
                (call.bytes_sent, call.bytes_received) = (None, None);
                self.caveats.insert(format!("bytes are not counted for {}", call.place.call));
            }
            let most =
                own.iter().zip(STATES).max_by(|a, b| a.0.total_cmp(b.0)).filter(|it| *it.0 > 0.0);
            call.wait_state = most.map(|(_, (name, _))| name).unwrap_or_default().into();
            let blame = self.waits.blame.remove(&number).unwrap_or_default();
            call.uneven_seconds =
                (blame.excess / self.ranks).min(call.time.waiting_seconds).max(0.0);
            call.causes = blame.causes(spots, call.time.waiting_seconds);
            (call.late_ranks, call.waiting_ranks) = (blame.late_ranks.leaders(), waiters.leaders());
            waits.iter_mut().zip(own).for_each(|(sum, seconds)| *sum += seconds);
            mpi.time.add(&call.time, 1.0);
            mpi.calls.push(call);
        }
        mpi.calls.sort_by(|a, b| b.time.seconds().total_cmp(&a.time.seconds()));
        mpi.calls.truncate(MOST_CALLS);
        let states = STATES.iter().zip(waits).filter(|(_, seconds)| *seconds > 0.0);
        mpi.wait_states = states.map(|((name, _), seconds)| (name.to_string(), seconds)).collect();
        mpi.ranks = self.totals.processes.min(self.ranks as u32);
        mpi.seconds = self.totals.seconds / self.ranks + waits[State::Finalize as usize];
        mpi.is_exact = self.run.logs_all && !self.is_cut && mpi.ranks == self.run.size;
        self.totals.fill_in(&mut mpi, spots, self.ranks);
        mpi.critical_path = mpi.is_exact.then(|| {
            let (mut path, (ranks, places)) = (CriticalPath::default(), self.critical);
            let named = |(spot, seconds): (&u32, &f64)| {
                spots.get(*spot as usize).map(|(activity, place)| (*activity, place, *seconds))
            };
            // A function's calls of MPI are not its own work.
            let (calls, work) =
                places.iter().filter_map(named).partition::<Vec<_>, _>(|it| it.0 == Activity::Mpi);
            path.places = [calls, work].into_iter().flat_map(by_function).collect();
            path.places.sort_by(|a, b| b.thread_seconds.total_cmp(&a.thread_seconds));
            (path.seconds, path.ranks) = (places.values().sum(), ranks.leaders());
            path
        });
        let (moved, too_early) = (self.run.largest_correction(), self.waits.too_early);
        let caveats = [
            (self.run.logs_all && self.is_cut).then(|| {
                "some calls are not in the trace, since the disk was full or perfrig fell behind".into()
            }),
            (mpi.ranks < self.run.size).then(|| {
                format!("only {} of {} ranks were measured, so waiting is not known", mpi.ranks, self.run.size)
            }),
            (moved >= 1e-3).then(|| format!("the nodes' clocks were corrected by up to {:.0} ms", 1e3 * moved)),
            (too_early > 0 && moved > 0.0)
                .then(|| format!("by the corrected clocks, {too_early} messages still arrive before they are sent")),
        ];
        mpi.caveats = self.caveats.into_iter().chain(caveats.into_iter().flatten()).collect();
        Summary { mpi: (mpi.ranks > 0).then_some(mpi), openmp: self.openmp }
    }
}
