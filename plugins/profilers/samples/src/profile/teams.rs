//! How the time of one process's OpenMP threads divides.

use std::collections::{BTreeMap, BTreeSet};

use perfrig_parallel::record::Spot;
use perfrig_parallel::{by_function, merge_teams};
use perfrig_runtime::site_layout::{Site, site_kind};
use perfrig_sdk::account::Place;
use perfrig_sdk::parallel::{Barrier, Construct, OpenMp, OpenMpTime, Region};

use crate::parallel::Clock;

pub struct Placed<'a> {
    pub site: &'a Site,
    pub place: Place,
    /// The number of its thread.
    pub lane: u32,
}

/// Of a parallel region, in the seconds of all its threads.
fn time_in(Site { shares, ticks, has_tasks, .. }: &Site, clock: &Clock) -> OpenMpTime {
    let scale = ticks.get() as f64 / shares.ticks.get().max(1) as f64;
    let [all, work, imbalance] = [&shares.thread_ticks, &shares.work, &shares.imbalance]
        .map(|it| scale * clock.seconds(it.get()));
    let mut time = OpenMpTime::default();
    if has_tasks.get() != 0 {
        time.task_seconds = all;
    } else {
        time.work_seconds = work.min(all);
        time.imbalance_seconds = imbalance.min(all - time.work_seconds);
        time.overhead_seconds = all - time.work_seconds - time.imbalance_seconds;
    }
    time
}

/// All threads' seconds of imbalance, of overhead and of waiting for a lock.
pub fn losses(site: &Site, clock: &Clock) -> [f64; 3] {
    let seconds = clock.seconds(site.ticks.get());
    match site.kind.get() {
        site_kind::PARALLEL => {
            let time = time_in(site, clock);
            [time.imbalance_seconds, time.overhead_seconds, 0.0]
        }
        site_kind::SCHEDULE => [0.0, seconds, 0.0],
        site_kind::LOCK => [0.0, 0.0, seconds],
        _ => [0.0; 3],
    }
}

fn barrier(Placed { site, place, .. }: &Placed, clock: &Clock) -> Option<Barrier> {
    let (shares, mut barrier) = (&site.shares, Barrier::default());
    barrier.threads =
        Some(shares.threads.get() as u32).filter(|it| *it > 1 && site.has_tasks.get() == 0)?;
    (barrier.place, barrier.count) = (place.clone(), shares.count.get());
    // The two libraries end a region in different ways.
    barrier.place.call.clear();
    barrier.waiting_seconds = clock.seconds(shares.waiting.get()) / f64::from(barrier.threads);
    barrier.longest_seconds = clock.seconds(shares.longest.get());
    barrier.slowest_thread =
        (shares.lead.get() > shares.waiting.get() / 2).then_some(shares.slowest.get() as u32);
    Some(barrier)
}

/// `seconds` is the process's time. `mpi` has each thread's ticks in MPI outside parallel regions, and
/// `serial` what those that start teams did there. `None` without a team of several threads.
pub fn of(
    sites: &[Placed],
    clock: &Clock,
    seconds: f64,
    mpi: &BTreeMap<u32, u64>,
    serial: &[(Spot, f64)],
) -> Option<OpenMp> {
    let of_kind = |kind: u8| sites.iter().filter(move |it| it.site.kind.get() == kind);
    let threads =
        sites.iter().map(|it| it.site.shares.threads.get() as u32).max().filter(|it| *it > 1)?;
    let (mut team, width) = (OpenMp::default(), f64::from(threads));
    for Placed { site, place, .. } in of_kind(site_kind::PARALLEL) {
        let mut region = Region::default();
        (region.place, region.count) = (place.clone(), site.visits.get());
        (region.seconds, region.time) = (clock.seconds(site.ticks.get()), time_in(site, clock));
        region.time.parts().into_iter().for_each(|(_, seconds)| *seconds /= width);
        region.time.serial_seconds = (region.seconds - region.time.seconds()).max(0.0);
        team.time
            .parts()
            .into_iter()
            .zip(region.time.parts())
            .for_each(|(all, own)| *all.1 += *own.1);
        team.parallel_seconds += region.seconds;
        team.regions.push(region);
    }
    let construct = |Placed { site, place, .. }: &Placed| {
        let mut construct = Construct::default();
        (construct.place, construct.count) = (place.clone(), site.visits.get());
        construct.seconds = clock.seconds(site.ticks.get()) / width;
        construct
    };
    [team.locks, team.schedules] =
        [site_kind::LOCK, site_kind::SCHEDULE].map(|kind| of_kind(kind).map(construct).collect());
    team.barriers = sites.iter().filter_map(|site| barrier(site, clock)).collect();

    // These calls lie in what was timed as work.
    let time = &mut team.time;
    let parts = [&mut time.lock_seconds, &mut time.overhead_seconds];
    for (constructs, part) in [&mut team.locks, &mut team.schedules].into_iter().zip(parts) {
        let estimate: f64 = constructs.iter().map(|construct| construct.seconds).sum();
        let mut left = estimate;
        for from in [&mut time.work_seconds, &mut time.task_seconds] {
            let taken = left.min(*from);
            (left, *from, *part) = (left - taken, *from - taken, *part + taken);
        }
        constructs
            .iter_mut()
            .filter(|_| left > 0.0)
            .for_each(|it| it.seconds *= 1.0 - left / estimate);
    }
    // Where several threads start teams, none of them is the program's serial part.
    let starters =
        Vec::from_iter(BTreeSet::from_iter(of_kind(site_kind::PARALLEL).map(|it| it.lane)));
    if let [only] = starters[..] {
        let outside = (seconds - team.parallel_seconds).max(0.0);
        time.mpi_seconds = clock.seconds(mpi.get(&only).copied().unwrap_or(0)).min(outside);
        time.work_seconds += (outside - time.mpi_seconds) / width;
        time.serial_seconds += (outside - time.mpi_seconds) * (1.0 - 1.0 / width);
        team.serial_places =
            by_function(serial.iter().map(|((it, place), seconds)| (*it, place, *seconds)));
    }
    team.threads = threads;
    let mut folded = OpenMp::default();
    let side_by_side = (team.parallel_seconds / seconds).clamp(1.0, starters.len().max(1) as f64);
    merge_teams(&mut folded, team, if side_by_side.is_finite() { 1.0 / side_by_side } else { 1.0 });
    Some(folded)
}
