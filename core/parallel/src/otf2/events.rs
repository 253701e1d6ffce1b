//! One thread's events. Functions come from its visits if it has any, and else from its stacks.

use std::io;

use perfrig_sdk::profile::{Frame, FrameKind, Profile, Visit};

use super::definitions::Definitions;
use super::encoding::{Chunks, Fields};
use crate::log::{Call, Part, kind, operation};
use crate::record::Site;
use crate::run::Calls;

const ENTER: u8 = 12;
const LEAVE: u8 = 13;
/// Visits and calls are timed apart, so the two records of one call differ by up to this.
const SLACK: u64 = 50_000;

pub struct Events<'a> {
    pub out: Chunks,
    pub definitions: &'a mut Definitions,
    pub profile: &'a Profile,
    pub sites: &'a [Site],
    /// The thread's rank in `MPI_COMM_WORLD`.
    pub rank: u32,
    /// By the profile's frame and by site, the regions that have been looked up.
    pub regions: [Vec<Option<u32>>; 2],
    /// The regions that it is in, each with its end if that is known.
    pub open: Vec<(u32, u64)>,
}

impl Events<'_> {
    fn enter(&mut self, time: u64, region: u32, end: u64) -> io::Result<()> {
        let times = self.definitions.times.get_or_insert((time, time));
        times.0 = times.0.min(time);
        self.open.push((region, end));
        self.out.event(time, &Fields::default().number(region).bare(ENTER))
    }

    fn leave(&mut self, time: u64) -> io::Result<()> {
        let Some((region, _)) = self.open.pop() else { return Ok(()) };
        self.out.event(time, &Fields::default().number(region).bare(LEAVE))?;
        self.definitions.times.iter_mut().for_each(|times| times.1 = times.1.max(self.out.time));
        Ok(())
    }

    fn region(&mut self, frame: u32) -> u32 {
        *self.regions[0][frame as usize].get_or_insert_with(|| {
            let mut frame = self.profile.frames[frame].clone();
            frame.module.clear();
            self.definitions.regions.number(&frame)
        })
    }

    /// Leaves and enters functions until the thread is at a spot, but not in MPI or OpenMP there.
    fn move_to(&mut self, time: u64, spot: u32) -> io::Result<()> {
        let profile = self.profile;
        let anchor = profile.details.anchors.get(spot as usize).copied();
        let anchor = anchor.filter(|path| (*path as usize) < profile.paths.list().len());
        let frames = anchor
            .into_iter()
            .flat_map(|path| profile.stack(path))
            .map(|it| profile.paths[it].frame);
        let mut frames =
            Vec::from_iter(frames.filter(|it| profile.frames[*it].kind != FrameKind::Inlined));
        frames.reverse();
        let is_own =
            |frame: &u32| !["mpi", "openmp"].contains(&profile.frames[*frame].paradigm.as_str());
        let regions =
            Vec::from_iter(frames.into_iter().filter(is_own).map(|frame| self.region(frame)));
        let shared =
            self.open.iter().zip(&regions).take_while(|(open, new)| open.0 == **new).count();
        (shared..self.open.len()).try_for_each(|_| self.leave(time))?;
        regions[shared..].iter().try_for_each(|region| self.enter(time, *region, 0))
    }

    /// Its records at the start and at the end of the call.
    fn records(&mut self, part: &Part) -> [Option<Vec<u8>>; 2] {
        let (new, request) = (Fields::default, part.request);
        let peer = if part.is_collective() { self.rank } else { part.peer };
        let [communicator, peer] = self.definitions.address(part.communicator, peer);
        let message =
            || new().numbers([peer, communicator, part.tag]).long(part.sent.max(part.received));
        let collective = || {
            let fields = new().byte(part.operation as u8).numbers([communicator, part.peer]);
            fields.long(part.sent).long(part.received)
        };
        match part.kind() {
            kind::SEND => [Some(message().record(14)), None],
            kind::SEND_START => [Some(message().long(request).record(15)), None],
            kind::SEND_END => [None, Some(new().long(request).bare(16))],
            kind::RECEIVE_START => [Some(new().long(request).bare(17)), None],
            kind::RECEIVE => [None, Some(message().record(18))],
            kind::RECEIVE_END => [None, Some(message().long(request).record(19))],
            kind::CANCELLED => [None, Some(new().long(request).bare(21))],
            kind::COLLECTIVE if (part.operation as u8) < operation::INIT => {
                [Some(new().record(22)), Some(collective().record(23))]
            }
            kind::COLLECTIVE_START => [Some(new().long(request).record(85)), None],
            kind::COLLECTIVE_END => [None, Some(collective().long(request).record(86))],
            _ => [None, None],
        }
    }

    fn add_call(&mut self, call: &Call) -> io::Result<()> {
        let region = *self.regions[1][call.site as usize].get_or_insert_with(|| {
            let site = &self.sites[call.site as usize];
            let (paradigm, file) = if site.is_mpi() { ("mpi", "MPI") } else { ("openmp", "OMP") };
            let mut frame = Frame::named(&site.name, paradigm, &site.role);
            frame.file = file.into();
            self.definitions.regions.number(&frame)
        });
        self.enter(call.start, region, 0)?;
        let records = Vec::from_iter(call.parts.iter().map(|part| self.records(part)));
        for (side, time) in [call.start, call.end()].into_iter().enumerate() {
            records
                .iter()
                .flat_map(|both| &both[side])
                .try_for_each(|it| self.out.event(time, it))?;
        }
        self.leave(call.end())
    }

    fn leave_visits(&mut self, until: u64) -> io::Result<()> {
        while let Some((_, end)) = self.open.last().filter(|(_, end)| *end <= until) {
            self.leave(*end)?;
        }
        Ok(())
    }

    /// `visits` are on the same clock as `calls`. Gives the number of events.
    pub fn write(
        mut self,
        visits: impl Iterator<Item = Visit>,
        mut calls: Option<Calls>,
    ) -> io::Result<u64> {
        let (profile, sites) = (self.profile, self.sites);
        let mut next_call = || calls.as_mut().map_or(Ok(None), Calls::next_call);
        let (mut next, mut visits) = (next_call()?, visits.peekable());
        let has_visits = visits.peek().is_some();
        let is_shown = |call: &Call| !has_visits || sites[call.site as usize].is_mpi();
        for visit in visits {
            while let Some(call) =
                next.take_if(|it| !is_shown(it) || it.end() + SLACK < visit.start)
            {
                if is_shown(&call) {
                    self.leave_visits(call.start).and_then(|()| self.add_call(&call))?;
                }
                next = next_call()?;
            }
            self.leave_visits(visit.start)?;
            let is_same = |call: &mut Call| {
                sites[call.site as usize].name == profile.frames[visit.frame].name
                    && call.start <= visit.end + SLACK
            };
            if let Some(call) = next.take_if(is_same) {
                self.add_call(&call)?;
                next = next_call()?;
            } else {
                let region = self.region(visit.frame);
                self.enter(visit.start, region, visit.end)?;
            }
        }
        self.leave_visits(u64::MAX)?;
        while let Some(call) = next {
            for sample in call.samples.iter().filter(|it| it.time < call.start) {
                if sample.time > self.out.time && self.out.events > 0 {
                    self.move_to(sample.time, sample.spot)?;
                }
            }
            if is_shown(&call) {
                self.move_to(call.start, sites[call.site as usize].spot)?;
                self.add_call(&call)?;
            }
            next = next_call()?;
        }
        self.leave_visits(u64::MAX)?;
        let events = self.out.events;
        self.out.finish().map(|()| events)
    }
}
