//! One thread's sites, and the way of its events into its log.

use std::collections::HashMap;
use std::sync::atomic::Ordering::{Acquire, Release};

use perfrig_parallel::log::{Call, Part, Sample, Writer, thin};
use perfrig_python::Stack;
use perfrig_runtime::site_layout::{Event, FIRST_RECORD, Site, event_kind, site_kind};
use perfrig_sdk::account::Activity;
use perfrig_sdk::profile::Numbered;

use super::clock::Clock;
use super::memory::Area;
use crate::gather::{Slot, Stacks};

const SAMPLES_FOR_A_CALL: usize = 32;
const MOST_HELD_SAMPLES: usize = 4096;
/// Samples at further spots are not logged.
const MOST_SPOTS: usize = 50_000;

/// What a thread does, and at which node of the tree of stacks.
pub type Spot = (Activity, u32);

/// How far the program had come: with its sites, and with its events.
pub type Progress = [u64; 2];

pub struct Lane {
    pub area: Area,
    /// Each site's offset, and its node if its callers could be placed.
    pub sites: Vec<(u64, Option<u32>)>,
    /// Where its samples are kept.
    pub slot: Option<Slot>,
    /// Its nanoseconds outside MPI, between that one's start and its end.
    pub work: HashMap<Spot, u64>,
    pub writer: Writer,
    pub calls: u64,
    pub has_lost_calls: bool,
    pub progress: Progress,
    next_site: u64,
    positions: HashMap<u32, u32>,
    /// Of a call that is not whole yet.
    parts: Vec<Event>,
    /// Since its last call in the log. Their spots are numbers among `held`.
    samples: Vec<Sample>,
    held: Numbered<Spot>,
}

impl Lane {
    pub fn new(area: Area, writer: Writer) -> Self {
        let (sites, slot, work, progress, positions, parts, samples, held) = Default::default();
        let (calls, has_lost_calls, next_site) = (0, false, FIRST_RECORD);
        Self {
            area,
            sites,
            slot,
            work,
            writer,
            calls,
            has_lost_calls,
            progress,
            next_site,
            positions,
            parts,
            samples,
            held,
        }
    }

    pub fn tid(&self) -> u32 {
        self.area.lane().tid.get()
    }

    /// Each with its node, if its callers could be placed.
    pub fn placed_sites(&self) -> impl Iterator<Item = (&Site, Option<u32>)> {
        self.sites.iter().filter_map(|(at, node)| Some((self.area.site(*at)?, *node)))
    }

    pub fn is_parallel(&self) -> bool {
        self.placed_sites().any(|(site, _)| site.kind.get() != site_kind::GPU)
    }

    /// The events come first, so that their sites are there.
    pub fn note_progress(&mut self) {
        let written = self.area.lane().written.0.load(Acquire);
        self.progress = [self.area.lane().used.0.load(Acquire).min(self.area.ring_start), written];
    }

    pub fn place_sites(&mut self, stacks: &mut Stacks, pid: u32, time: u64) -> Option<()> {
        while self.next_site < self.progress[0] {
            let (offset, site) = (self.next_site, self.area.site(self.next_site)?);
            let (callers, python) = self.area.callers(offset)?;
            // The line of GCC's call may be any, but that of the body's start is the directive's.
            let stack = callers.first().map_or(0, |caller| caller.stack.get());
            let callees = site
                .callees
                .iter()
                .map(|it| (it.get().wrapping_add(1), stack))
                .filter(|it| it.0 > 1 && site.kind.get() == site_kind::PARALLEL);
            let callers = callees
                .chain(callers.iter().map(|caller| (caller.address.get(), caller.stack.get())));
            let (is_whole, python) = (site.is_whole.get() != 0, python.as_deref().map(Stack));
            let seen = stacks.add_callers([pid, self.tid()], time, callers, is_whole, python);
            self.slot = self.slot.or(seen.map(|seen| seen.slot));
            // The rank's record, to which the log refers, has no sites of CUDA.
            if site.kind.get() != site_kind::GPU {
                self.positions.insert(offset as u32, self.positions.len() as u32);
            }
            self.sites.push((offset, seen.map(|seen| seen.node)));
            self.next_site += Site::bytes(site.callers.get(), site.python_bytes.get());
        }
        Some(())
    }

    pub fn add_sample(&mut self, time: u64, spot: Spot, nanoseconds: u64) {
        let (spot, seconds) = (self.held.number(&spot), 1e-9 * nanoseconds as f32);
        self.samples.push(Sample { time, spot, seconds });
        if self.samples.len() >= MOST_HELD_SAMPLES {
            thin(&mut self.samples, MOST_HELD_SAMPLES / 2);
        }
    }

    /// Logs at most `most` calls in all.
    pub fn drain(&mut self, clock: &Clock, spots: &mut Numbered<Spot>, most: u64) {
        let (read, written) = (self.area.lane().read.get(), self.progress[1]);
        self.samples.sort_by_key(|sample| sample.time);
        for number in (read..written).take(self.area.ring_length() as usize) {
            let event = self.area.event(number);
            if event.kind != event_kind::CALL {
                self.parts.push(event);
                continue;
            }
            match self.positions.get(&event.tag).filter(|_| self.calls < most) {
                Some(site) => self.log(*site, &event, clock, spots),
                None => self.has_lost_calls = true,
            }
            self.parts.clear();
        }
        self.area.lane().read.0.store(written.max(read), Release);
    }

    fn log(&mut self, site: u32, call: &Event, clock: &Clock, spots: &mut Numbered<Spot>) {
        let start = clock.time_at(call.start);
        let before = |tick: u64| clock.nanoseconds(call.start.saturating_sub(tick));
        let part = |event: &Event| {
            let Event {
                tag, peer, size, rank, communicator, number, request, sent, received, ..
            } = *event;
            let [kind, operation, stride] =
                [event.kind, event.operation, event.stride].map(u32::from);
            let age = if event.start == 0 { 0 } else { before(event.start) };
            Part {
                kind,
                operation,
                stride,
                tag,
                peer,
                size,
                rank,
                communicator,
                number,
                request,
                sent,
                received,
                age,
            }
        };
        let alone = before(call.number).min(start);
        let count = self.samples.partition_point(|sample| sample.time <= start);
        let mut samples =
            Vec::from_iter(self.samples.drain(..count).filter(|it| it.time >= start - alone));
        thin(&mut samples, SAMPLES_FOR_A_CALL);
        samples.retain_mut(|sample| {
            let (spot, has_room) = (self.held[sample.spot], spots.list().len() < MOST_SPOTS);
            let number = if has_room { Some(spots.number(&spot)) } else { spots.find(&spot) };
            number.map(|number| sample.spot = number).is_some()
        });
        let (length, is_partial) =
            (clock.nanoseconds(call.end.saturating_sub(call.start)), call.is_partial != 0);
        let parts = self.parts.iter().map(part).collect();
        self.writer.add(&Call { site, start, length, alone, is_partial, parts, samples });
        self.calls += 1;
    }
}
