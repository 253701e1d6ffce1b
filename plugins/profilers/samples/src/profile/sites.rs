//! The rank's record of MPI and OpenMP, with names for its sites and samples.

use std::collections::BTreeMap;

use perfrig_parallel::record::{self, Record};
use perfrig_runtime::layout::Word;
use perfrig_runtime::site_layout::{Site, site_kind};
use perfrig_sdk::account::{Activity, Place};
use perfrig_sdk::profile::{Frame, Numbered};

use super::namer::Namer;
use super::teams::{self, Placed};
use crate::gather::Stacks;
use crate::library::mpi_region;
use crate::parallel::{Clock, Lane, Process, Recorder, Spot, text_of};
use crate::watch::Doing;

const MOST_PLACES_OF_WORK: usize = 300;

pub fn nodes(recorder: &Recorder) -> impl Iterator<Item = u32> {
    let lanes = recorder.processes.values().flat_map(|process| &process.lanes);
    let work = lanes.clone().flat_map(|(_, lane)| lane.work.keys()).map(|(_, node)| *node);
    let sites = lanes.flat_map(|(_, lane)| &lane.sites).filter_map(|(_, node)| *node);
    let pauses = recorder.processes.values().flat_map(|process| process.pauses.nodes());
    sites.chain(work).chain(pauses).chain(recorder.spots.list().iter().map(|(_, node)| *node))
}

struct Builder<'a, 'b, 'c> {
    namer: &'a mut Namer<'b, 'c>,
    clock: &'a Clock,
    places: Numbered<record::Spot>,
    /// For each spot: its place, and its call path.
    spots: Vec<(u32, u32)>,
}

/// What a thread has done, in seconds.
fn times_of(lane: &Lane, stacks: &Stacks) -> Vec<(Spot, f64)> {
    let thread =
        lane.slot.and_then(|slot| stacks.times.processes.get(&slot.birth)?.threads.get(slot.place));
    let Some(thread) = thread else { return Vec::new() };
    let running =
        thread.nanoseconds.iter().map(|(node, time)| ((Activity::Computing, *node), *time));
    let blocked = thread.waits.iter().map(|(wait, time)| ((wait.activity, wait.node), *time));
    let all = running.chain(blocked).filter(|(_, time)| *time > 0);
    all.map(|(spot, time)| (spot, 1e-9 * time as f64)).collect()
}

impl Builder<'_, '_, '_> {
    fn describe(&mut self, command: u32, node: Option<u32>, activity: Activity) -> record::Spot {
        self.namer.describe(Doing { node, ..Doing::anywhere(command, activity) })
    }

    /// Leaves out MPI, and the counting itself.
    fn own_work(
        &mut self,
        command: u32,
        times: impl Iterator<Item = (Spot, f64)>,
    ) -> Vec<(record::Spot, f64)> {
        let positions = &self.namer.builder.from.positions;
        let own = times.filter(|((_, node), _)| !positions[*node as usize].is_measuring);
        let named = own.map(|((activity, node), seconds)| {
            (self.describe(command, Some(node), activity), seconds)
        });
        named.filter(|((activity, _), _)| *activity != Activity::Mpi).collect()
    }

    fn add_spot(&mut self, spot: &record::Spot, path: u32) -> u32 {
        self.spots.push((self.places.number(spot), path));
        self.spots.len() as u32 - 1
    }

    /// The path of the user's call. A binding of MPI, or OpenMP's library, may lie inside that.
    fn caller(&mut self, node: Option<u32>) -> u32 {
        let path = node.map(|node| self.namer.builder.path(node));
        let profile = &mut self.namer.builder.profile;
        let is_own = |path: &u32| {
            let Frame { paradigm, role, .. } = profile.frame_of(*path);
            paradigm != "mpi" && (paradigm != "openmp" || role == "parallel")
        };
        let own = path.and_then(|path| profile.stack(path).find(is_own));
        own.unwrap_or_else(|| profile.enter(None, &Frame::artificial("[unknown callers]"), None))
    }

    fn site(&mut self, site: &Site, command: u32, node: Option<u32>) -> (record::Site, Place) {
        let text = text_of(&site.text);
        let [role, name] = [1, 2].map(|field| text.splitn(3, ',').nth(field).unwrap_or_default());
        let is_mpi = site.kind.get() == site_kind::MPI;
        let (activity, mut path) =
            (if is_mpi { Activity::Mpi } else { Activity::OpenMp }, self.caller(node));
        if is_mpi {
            path = self.namer.builder.profile.enter(Some(path), &mpi_region(Some(name)), None);
        }
        let (_, mut place) = self.describe(command, node, activity);
        place.call = name.into();
        let own = record::Site {
            name: name.into(),
            role: role.into(),
            spot: self.add_spot(&(activity, place.clone()), path),
            visits: site.visits.get(),
            seconds: self.clock.seconds(site.ticks.get()),
            idle_visits: site.idle_visits.get(),
            idle_seconds: self.clock.seconds(site.idle.get()),
            messages: site.messages.get(),
            bytes: (site.uncounted.get() == 0).then(|| [site.sent.get(), site.received.get()]),
            losses: teams::losses(site, self.clock),
        };
        (own, place)
    }

    fn process(&mut self, process: &Process) -> record::Process {
        let (shared, command, clock) =
            (process.area.process(), process.command.unwrap_or(0), self.clock);
        let finalized =
            Some(shared.end.get()).filter(|tick| *tick != 0).map(|tick| clock.time_at(tick));
        let end = finalized.or(process.ended).unwrap_or(clock.now());
        let seconds = 1e-9 * end.saturating_sub(clock.time_at(shared.start.get())) as f64;
        let mut own = record::Process {
            pid: process.pid(),
            mpi: process.mpi(),
            seconds,
            ..Default::default()
        };
        own.is_shared = shared.is_shared.get() != 0;
        let sent = process.area.channels().iter().filter(|it| it.is_sent_total.get() != 0);
        own.peers = sent.map(|it| (it.peer.get(), it.count.get(), it.bytes.get())).collect();
        let (mut placed, mut serial, mut work) =
            (Vec::new(), Vec::new(), BTreeMap::<u32, f64>::new());
        for (number, lane) in &process.lanes {
            let is_cut = lane.has_lost_calls
                || lane.writer.has_failed
                || lane.area.lane().has_dropped.get() != 0;
            let log = (lane.calls > 0).then_some(*number);
            let mut thread = record::Thread { tid: lane.tid(), log, is_cut, sites: Vec::new() };
            let mut starts_teams = false;
            for (site, node) in
                lane.placed_sites().filter(|(site, _)| site.kind.get() != site_kind::GPU)
            {
                let (named, place) = self.site(site, command, node);
                starts_teams |= site.kind.get() == site_kind::PARALLEL;
                placed.extend((!named.is_mpi()).then_some(Placed { site, place, lane: *number }));
                thread.sites.push(named);
            }
            for (all, classes) in own.sizes.iter_mut().zip(&lane.area.lane().sizes) {
                let class =
                    |(class, [count, bytes]): (u32, &[Word; 2])| (class, count.get(), bytes.get());
                all.extend((0..).zip(classes).map(class).filter(|(_, count, _)| *count > 0));
            }
            if thread.sites.iter().any(record::Site::is_mpi) {
                let times = lane.work.iter().map(|(spot, time)| (*spot, 1e-9 * *time as f64));
                for (spot, seconds) in self.own_work(command, times) {
                    *work.entry(self.places.number(&spot)).or_default() += seconds;
                }
            }
            if starts_teams {
                let mut times = times_of(lane, self.namer.builder.stacks);
                times.retain(|((_, node), _)| {
                    let (path, profile) =
                        (self.namer.builder.path(*node), &self.namer.builder.profile);
                    profile.stack(path).all(|it| profile.frame_of(it).paradigm != "openmp")
                });
                serial.extend(self.own_work(command, times.into_iter()));
            }
            own.threads.push(thread);
        }
        own.work = work.into_iter().collect();
        own.work.sort_by(|a, b| b.1.total_cmp(&a.1));
        let rest: f64 =
            own.work.drain(own.work.len().min(MOST_PLACES_OF_WORK)..).map(|it| it.1).sum();
        own.work.extend((rest > 0.0).then(|| (self.places.number(&Default::default()), rest)));
        let mpi =
            process.lanes.iter().map(|(number, lane)| (*number, lane.area.lane().serial_mpi.get()));
        own.openmp = teams::of(&placed, clock, seconds, &mpi.collect(), &serial);
        own
    }
}

/// Also gives the call path of each spot.
pub fn record(recorder: &Recorder, namer: &mut Namer) -> (Record, Vec<u32>) {
    let mut builder =
        Builder { namer, clock: &recorder.clock, places: Numbered::default(), spots: Vec::new() };
    let command = recorder.processes.values().find_map(|process| process.command).unwrap_or(0);
    for (activity, node) in recorder.spots.list() {
        let spot = builder.describe(command, Some(*node), *activity);
        let path = builder.namer.builder.path(*node);
        builder.add_spot(&spot, path);
    }
    let processes = recorder.processes.values().filter(|process| process.is_parallel());
    let processes = processes.map(|process| builder.process(process)).collect();
    let lacks_peers =
        recorder.processes.values().any(|it| it.area.process().lacks_peers.get() != 0);
    let caveats = [
        lacks_peers.then_some("messages to processes outside MPI_COMM_WORLD have no peers"),
        (recorder.header().is_full.get() != 0).then_some(
            "the calls of some threads are not counted, for want of memory; raise ulimit -f and ulimit -v",
        ),
    ];
    let (spots, anchors) = builder.spots.into_iter().unzip();
    let (unix_offset, logs_all, places) =
        (Clock::unix_offset(), recorder.logs_all, builder.places.list().into());
    let caveats = caveats.into_iter().flatten().map(Into::into).collect();
    (Record { unix_offset, logs_all, places, spots, processes, caveats }, anchors)
}
