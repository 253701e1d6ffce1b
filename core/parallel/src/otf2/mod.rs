//! Writes a detailed run as an OTF2 archive. Its times are corrected already.

mod definitions;
mod encoding;
mod events;

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::Path;

use perfrig_sdk::profile::{Profile, Visit};

use self::definitions::{Definitions, Location};
use self::encoding::{Chunks, DEFINITION_CHUNK, EVENT_CHUNK, anchor};
use self::events::Events;
use crate::log::kind;
use crate::run::Run;

/// The directory of the events, the definitions, and the file that is opened.
pub const OTF2_FILES: [&str; 3] = ["traces", "traces.def", "traces.otf2"];

struct Archive<'a> {
    events: &'a Path,
    definitions: Definitions,
}

impl Archive<'_> {
    /// Adds a thread to a process, and gives the file for its events.
    fn add_location(&mut self, process: u32, node: &str, name: &str) -> io::Result<Chunks> {
        let kind = if process < self.definitions.ranks { "MPI Rank" } else { "Process" };
        let own = self.definitions.processes.entry(process).or_default();
        (own.name, own.node) = (format!("{kind} {process}"), node.into());
        let id = (own.locations.len() as u64) << 32 | u64::from(process);
        own.locations.push(Location { id, name: name.into(), events: 0 });
        Chunks::create(&self.events.join(format!("{id}.def")), DEFINITION_CHUNK)?.finish()?;
        Chunks::create(&self.events.join(format!("{id}.evt")), EVENT_CHUNK)
    }

    fn add_rank(&mut self, run: &Run, position: usize, profile: &Profile) -> io::Result<()> {
        let record = run.record(position)?;
        // Each thread's ids, and its stream.
        let logged = run.streams_of(position).filter_map(|stream| {
            let [_, process, thread] = run.streams[stream].owner;
            let process = record.processes.get(process)?;
            Some((process.pid, process.threads.get(thread)?, stream))
        });
        let is_wanted = |stream: usize| {
            run.streams[stream].job == 0 && run.streams[stream].rank.is_some() == (run.size > 0)
        };
        let logged = logged.filter(|(.., stream)| is_wanted(*stream));
        let mut threads = Vec::from_iter(
            logged.map(|(pid, it, stream)| ([pid, it.tid], Some((&it.sites[..], stream)))),
        );
        // Scalasca takes a rank's further threads only with all of OpenMP's records.
        for thread in profile.threads.iter().filter(|it| run.size == 0 && !it.visits.is_empty()) {
            let ids = [thread.pid, thread.tid];
            threads.extend(threads.iter().all(|(known, _)| *known != ids).then_some((ids, None)));
        }
        let mut numbers = HashMap::new();
        for ([pid, tid], log) in threads {
            let own = profile.threads.iter().rfind(|it| (it.pid, it.tid) == (pid, tid));
            let rank = log.and_then(|(_, stream)| run.streams[stream].rank);
            let process = rank
                .unwrap_or(*numbers.entry(pid).or_insert(self.definitions.processes.len() as u32));
            let name = own.map_or("Thread", |thread| &thread.name);
            let sites = log.map_or(&[][..], |(sites, _)| sites);
            let events = Events {
                out: self.add_location(process, &run.ranks[position].node, name)?,
                definitions: &mut self.definitions,
                profile,
                sites,
                rank: process,
                regions: [vec![None; profile.frames.list().len()], vec![None; sites.len()]],
                open: Vec::new(),
            };
            let common = |time| run.corrected(position, &record, time);
            let visits = own.into_iter().flat_map(|thread| &thread.visits);
            let visits =
                visits.map(|it| Visit { start: common(it.start), end: common(it.end), ..*it });
            let count = events.write(visits, log.map(|(_, stream)| run.calls(stream)))?;
            let locations =
                self.definitions.processes.get_mut(&process).map(|it| &mut it.locations);
            locations.and_then(|it| it.last_mut()).into_iter().for_each(|it| it.events = count);
        }
        Ok(())
    }
}

/// Writes [`OTF2_FILES`] in `scratch` and moves them to `directory`, unless there are no events.
/// `profile` reads a rank's, by its position. Of several MPI jobs in one run, it has the first.
pub fn write_otf2(
    run: &Run,
    [scratch, directory]: [&Path; 2],
    mut profile: impl FnMut(usize) -> io::Result<Profile>,
) -> io::Result<()> {
    let draft = tempfile::tempdir_in(scratch)?;
    let [events, definitions, anchor_file] = OTF2_FILES.map(|name| draft.path().join(name));
    let mut write = || {
        fs::create_dir_all(&events)?;
        let mut archive = Archive { events: &events, definitions: Definitions::new(run.size) };
        for (position, stream) in run.streams.iter().enumerate().filter(|(_, it)| it.job == 0) {
            let (mut calls, Some(rank)) = (run.calls(position), stream.rank) else { continue };
            while let Some(call) = calls.next_call()? {
                for part in call.parts.iter().filter(|part| part.kind() == kind::MEMBER) {
                    archive.definitions.add_member(part.communicator, rank, part.rank);
                }
            }
        }
        (0..run.ranks.len()).try_for_each(|rank| archive.add_rank(run, rank, &profile(rank)?))?;
        for rank in 0..run.size {
            if !archive.definitions.processes.contains_key(&rank) {
                archive.add_location(rank, "unknown", "Master thread")?.finish()?;
            }
        }
        let Some((first, _)) = archive.definitions.times else { return Ok(false) };
        let mut out = Chunks::create(&definitions, DEFINITION_CHUNK)?;
        archive.definitions.write(&mut out)?;
        let locations = archive.definitions.processes.values().map(|it| it.locations.len() as u64);
        let bytes = anchor(locations.sum(), out.records, first);
        out.finish()?;
        fs::write(&anchor_file, bytes).map(|()| true)
    };
    // A directory of the user's with the same name is not replaced, unless it is empty.
    let bring_out = |name: &&str| fs::rename(draft.path().join(name), directory.join(name));
    if write()? { OTF2_FILES.iter().try_for_each(bring_out) } else { Ok(()) }
}
