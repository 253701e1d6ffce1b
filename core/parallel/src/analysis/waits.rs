//! Goes through all logs once, and keeps what the matched calls tell.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::rc::Rc;

use perfrig_sdk::account::Place;
use perfrig_sdk::profile::Numbered;

use super::blame::Blame;
use super::critical::{Share, Walk};
use super::matching::{Arrival, Matching, Open};
use super::states::{Class, State};
use super::tally::{Rate, Tally};
use crate::log::{Sample, thin};
use crate::record::{Record, Site, Spot};
use crate::run::Run;

const MOST_SAMPLES: usize = 64;

pub struct Known {
    class: Class,
    /// Its number among the lines.
    line: u32,
    pub tally: Tally,
}

#[derive(Default)]
pub struct Waits {
    /// Those of all ranks, and by rank the numbers of its own.
    pub spots: Numbered<Spot>,
    pub spot_numbers: Vec<Vec<u32>>,
    /// The lines that call MPI, without their callers.
    pub lines: Numbered<Place>,
    pub blame: HashMap<u32, Blame>,
    /// By stream and site.
    pub sites: Vec<Vec<Known>>,
    /// By the function's name.
    pub rates: HashMap<String, Rate>,
    /// By stream, in a detailed run.
    pub critical_path: Vec<Share>,
    pub too_early: u64,
}

impl Waits {
    pub fn line_of(&mut self, site: &Site, record: &Record) -> u32 {
        let mut place = record.places[record.spots[site.spot as usize] as usize].1.clone();
        (place.call, place.caller) = (site.name.clone(), String::new());
        self.lines.number(&place)
    }

    fn read_sites(&mut self, run: &Run) -> io::Result<()> {
        for rank in 0..run.ranks.len() {
            let record = run.record(rank)?;
            let places = Vec::from_iter(record.places.iter().map(|place| self.spots.number(place)));
            self.spot_numbers
                .push(record.spots.iter().map(|place| places[*place as usize]).collect());
            for [_, process, thread] in run.streams[run.streams_of(rank)].iter().map(|it| it.owner)
            {
                let sites = record.processes.get(process).and_then(|it| it.threads.get(thread));
                let known = sites.into_iter().flat_map(|thread| &thread.sites).map(|site| Known {
                    class: Class::of(site),
                    line: self.line_of(site, &record),
                    tally: Tally::default(),
                });
                let known = known.collect();
                self.sites.push(known);
            }
        }
        Ok(())
    }

    pub fn find(run: &Run, scratch: &Path) -> io::Result<Self> {
        let (mut waits, mut matching) = (Self::default(), Matching::default());
        waits.read_sites(run)?;
        let has_walk = run.logs_all && run.size > 0;
        let mut walk = has_walk.then(|| Walk::new(run.streams.len(), scratch)).transpose()?;
        let mut windows: Vec<Rc<[Sample]>> = vec![[].into(); run.streams.len()];
        run.in_order(|stream, call| {
            let (since, window) = (call.start.saturating_sub(call.alone), &mut windows[stream]);
            if !call.samples.is_empty() || window.first().is_some_and(|first| first.time < since) {
                let numbers = &waits.spot_numbers[run.streams[stream].owner[0]];
                let renumbered =
                    |it: &Sample| Some(Sample { spot: *numbers.get(it.spot as usize)?, ..*it });
                let all = window.iter().copied().chain(call.samples.iter().filter_map(renumbered));
                let mut samples = Vec::from_iter(all.filter(|sample| sample.time >= since));
                thin(&mut samples, MOST_SAMPLES);
                *window = samples.into();
            }
            let Some(site) = waits.sites[stream].get(call.site as usize) else { return Ok(()) };
            let arrival = Arrival { stream, time: call.start, since, samples: window.clone() };
            let open = Open::new(&call, arrival, matches!(site.class, Class::MayWait(_)));
            walk.iter_mut().for_each(|walk| walk.note_call(stream, call.start));
            matching.add(&run.streams[stream], &call.parts, open);
            matching.settled.drain(..).try_for_each(|call| waits.settle(call, run, walk.as_mut()))
        })?;
        matching.finish();
        matching.settled.drain(..).try_for_each(|call| waits.settle(call, run, walk.as_mut()))?;
        waits.too_early = matching.too_early;
        for site in waits.sites.iter().flatten() {
            waits
                .rates
                .entry(waits.lines[site.line].call.clone())
                .or_default()
                .add(site.tally.rate);
        }
        let is_mpi = |stream: usize, site: u32| {
            waits.sites[stream].get(site as usize).is_some_and(|site| site.class != Class::OpenMp)
        };
        waits.critical_path =
            walk.map(|it| it.finish(run, is_mpi)).transpose()?.unwrap_or_default();
        Ok(waits)
    }

    fn settle(&mut self, call: Open, run: &Run, walk: Option<&mut Walk>) -> io::Result<()> {
        let (site, start) = (&mut self.sites[call.arrival.stream][call.site], call.arrival.time);
        let (wait, last) = (call.wait.take(), call.further.take());
        let mut waits =
            Vec::from_iter(wait.iter().map(|it| (it.state, 1e-9 * it.nanoseconds as f64)));
        let mut late = wait.map(|wait| (start + wait.nanoseconds, wait.cause));
        let first_end = late.as_ref().map_or(start, |(end, _)| *end);
        if let Some((state, last)) =
            last.filter(|(_, it)| call.may_wait && it.time.min(call.end) > first_end)
        {
            let end = last.time.min(call.end);
            waits.push((state, 1e-9 * (end - first_end) as f64));
            late = Some((end, last));
        }
        let seconds = 1e-9 * (call.end - start) as f64;
        if call.is_unknown {
            site.tally.add_unknown(seconds);
        } else if !call.is_partial.get() || call.has_sender.get() {
            site.tally.add(seconds, call.bytes, call.weight, &waits, call.is_partial.get());
        }
        let Some((end, late)) = late else { return Ok(()) };
        let (blame, rank) =
            (self.blame.entry(site.line).or_default(), run.streams[late.stream].rank);
        blame.late_ranks.add(rank.unwrap_or(0), call.weight * 1e-9 * (end - start) as f64);
        let holds_all = matches!(waits[..], [(State::Barrier | State::AllToAll, _)]);
        blame.add(&call.arrival, &late, call.weight, holds_all);
        walk.map_or(Ok(()), |walk| walk.note_wait(end, call.arrival.stream, late.stream))
    }
}
