//! Makes a pass's `trace.json.gz` of its ranks' visits and series.

use std::collections::BTreeMap;
use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use perfrig_experiment::{PassRecord, Rank};
use perfrig_parallel::Run;
use perfrig_parallel::log::kind;
use perfrig_parallel::record::Site;
use perfrig_profile::trace::{Name, Trace, Track};
use perfrig_sdk::profile::{Profile, Thread};
use perfrig_sdk::wire::read_spans;
use perfrig_sdk::{Column, Kind, Scope, Table};

use super::Directory;
use super::parallel::read_profile;
use crate::format::{Entry, Event, JournalReader, spans_file};

/// Series are thinned out to what takes about a quarter of the file.
const BYTES_PER_VALUE: u64 = 4 * 12;

/// Calls of MPI and the ends of arrows take about half of it.
const BYTES_PER_CALL: u64 = 2 * 18;

/// In nanoseconds.
const LARGEST_MARGIN: u64 = 100;

struct Timeline<W: Write> {
    trace: Trace<W>,
    /// In nanoseconds of Unix time.
    zero: u64,
    numbers: std::ops::RangeFrom<u32>,
    nodes: BTreeMap<String, u32>,
    /// One row in this many is shown.
    stride: u64,
    is_cut: bool,
}

/// Gives a sentence if the timeline is not whole.
pub fn write(
    directory: &Directory,
    pass: &PassRecord,
    run: Option<&Run>,
    limit: u64,
    path: &Path,
) -> io::Result<Option<String>> {
    let series = pass.outcomes().flat_map(|outcome| &outcome.series);
    let values: u64 = series.map(|series| series.rows * series.columns.len() as u64).sum();
    let mut timeline = Timeline {
        trace: Trace::new(BufWriter::new(File::create(path)?), limit),
        zero: nanoseconds(pass.ranks.iter().map(|rank| rank.start).fold(f64::MAX, f64::min)),
        numbers: 1..,
        nodes: BTreeMap::new(),
        stride: (values * BYTES_PER_VALUE).div_ceil(limit.max(1)).max(1),
        is_cut: false,
    };
    let mut processes = Vec::new();
    for rank in &pass.ranks {
        let name =
            if pass.plan.processes > 1 { format!("Rank {}", rank.rank) } else { "Program".into() };
        let process = timeline.process(&name)?;
        timeline.add_series(&directory.journal(pass.number, rank.rank), rank, process)?;
        processes.push((name, process));
    }
    for (rank, (name, process)) in pass.ranks.iter().zip(processes) {
        let journal = directory.journal(pass.number, rank.rank);
        for slot in 0..rank.outcomes.len() {
            if let Ok(spans) = File::open(spans_file(&journal, slot)) {
                timeline.add_spans(spans, process)?;
            }
        }
        let mut profile = read_profile(&journal)?;
        let position = |run: &Run| run.ranks.binary_search_by_key(&rank.rank, |it| it.rank).ok();
        let Some((run, position)) = run.and_then(|run| Some((run, position(run)?))) else {
            timeline.add_visits(&profile, (&name, process))?;
            continue;
        };
        let record = run.record(position)?;
        for visit in profile.threads.iter_mut().flat_map(|thread| &mut thread.visits) {
            [visit.start, visit.end] =
                [visit.start, visit.end].map(|it| run.corrected(position, &record, it));
        }
        let tracks = timeline.add_visits(&profile, (&name, process))?;
        let room = limit / BYTES_PER_CALL / run.streams.len().max(1) as u64;
        for stream in run.streams_of(position) {
            let [_, own, thread] = run.streams[stream].owner;
            let own =
                record.processes.get(own).and_then(|it| Some((it.pid, it.threads.get(thread)?)));
            if let Some((pid, thread)) = own {
                let track = tracks.get(&[pid, thread.tid]).copied().ok_or(process);
                timeline.add_calls(run, stream, &thread.sites, track, room)?;
            }
        }
    }
    let cut = (timeline.is_cut || timeline.trace.is_cut)
        .then(|| "the timeline ends early, at its size limit".to_owned());
    let thinned = (timeline.stride > 1)
        .then(|| format!("the timeline shows one in {} samples", timeline.stride));
    let limits = Some([cut, thinned].into_iter().flatten().collect::<Vec<_>>().join("; "))
        .filter(|text| !text.is_empty());
    timeline.trace.finish(&Name::new(limits.as_deref().unwrap_or("start")))?.flush()?;
    Ok(limits)
}

fn nanoseconds(seconds: f64) -> u64 {
    (seconds * 1e9) as u64
}

/// A column's track. A difference is shown as a rate, over the interval that it belongs to.
struct Curve {
    column: Column,
    name: Name,
    process: u32,
    /// Since the previous value that was shown.
    sum: f64,
    since: f64,
}

impl<W: Write> Timeline<W> {
    fn process(&mut self, name: &str) -> io::Result<u32> {
        let number = self.numbers.next().unwrap_or_default();
        self.trace.name_process(number, &Name::new(name)).map(|()| number)
    }

    fn curves(&mut self, table: &Table, rank: &Rank, own: u32) -> io::Result<Vec<Curve>> {
        let process = match self.nodes.get(&rank.node) {
            _ if table.scope == Scope::Task => own,
            Some(process) => *process,
            None => {
                let process = self.process(&format!("Whole node {}", rank.node))?;
                *self.nodes.entry(rank.node.clone()).or_insert(process)
            }
        };
        let curve = |column: &Column| {
            let unit = match (column.kind, column.unit.as_str()) {
                (Kind::Difference, unit) => {
                    format!(" ({}/s)", if unit.is_empty() { "1" } else { unit })
                }
                (_, "") => String::new(),
                (_, unit) => format!(" ({unit})"),
            };
            let name = Name::new(&format!("{}.{}{unit}", table.name, column.name));
            Curve { column: column.clone(), name, process, sum: 0.0, since: 0.0 }
        };
        Ok(table.columns.iter().map(curve).collect())
    }

    fn add_series(&mut self, journal: &Path, rank: &Rank, process: u32) -> io::Result<()> {
        let start = nanoseconds(rank.start) - self.zero;
        let mut reader = JournalReader::open(journal)?;
        // By slot: the rows so far, and each table's curves.
        let mut slots: BTreeMap<u16, (u64, Vec<Vec<Curve>>)> = BTreeMap::new();
        while let Some(entry) = reader.next_entry()? {
            match entry {
                Entry::Event(Event::Tables { slot, tables }) => {
                    let measured = rank
                        .outcomes
                        .get(usize::from(slot))
                        .map_or(&[][..], |outcome| &outcome.series);
                    let curves = tables.iter().map(|table| {
                        match measured.iter().any(|series| series.name == table.name) {
                            true => self.curves(table, rank, process),
                            false => Ok(Vec::new()),
                        }
                    });
                    slots.insert(slot, (0, curves.collect::<io::Result<_>>()?));
                }
                Entry::Rows { slot, time, last, rows } => {
                    let Some((count, tables)) = slots.get_mut(&slot) else { continue };
                    let is_shown = last || count.is_multiple_of(self.stride);
                    *count += 1;
                    for (curves, row) in tables.iter_mut().zip(&rows) {
                        for (position, curve) in curves.iter_mut().enumerate() {
                            let Some(value) =
                                row.cell(position).map(|cell| curve.column.decode(cell))
                            else {
                                continue;
                            };
                            curve.sum += value;
                            if is_shown {
                                let rate = (curve.since, curve.sum / (time - curve.since));
                                let (at, value) = if curve.column.kind == Kind::Difference {
                                    rate
                                } else {
                                    (time, value)
                                };
                                self.trace.value(
                                    curve.process,
                                    &curve.name,
                                    start + nanoseconds(at),
                                    value,
                                )?;
                                (curve.sum, curve.since) = (0.0, time);
                            }
                        }
                    }
                }
                Entry::Event(_) => {}
            }
        }
        Ok(())
    }

    fn add_spans(&mut self, spans: File, process: u32) -> io::Result<()> {
        let mut tracks: BTreeMap<String, Track> = BTreeMap::new();
        read_spans(spans, |row, name, time| {
            if !tracks.contains_key(row) {
                let track = Track { process, thread: self.numbers.next().unwrap_or_default() };
                self.trace.name_thread(track, &Name::new(row))?;
                tracks.insert(row.into(), track);
            }
            let [start, end] = [time.start, time.end].map(|time| time.saturating_sub(self.zero));
            self.trace.visit(tracks[row], &Name::new(name), start, end)
        })
    }

    /// An arrow for each of a thread's messages, on the `track` of its visits. A thread without those
    /// gets a new track in that process, with its calls. At most `room` of the two together.
    fn add_calls(
        &mut self,
        run: &Run,
        position: usize,
        sites: &[Site],
        track: Result<Track, u32>,
        mut room: u64,
    ) -> io::Result<()> {
        let (stream, mut calls, has_visits) =
            (&run.streams[position], run.calls(position), track.is_ok());
        let names = Vec::from_iter(sites.iter().map(|site| Name::new(&site.name)));
        let track = track.unwrap_or_else(|process| Track {
            process,
            thread: self.numbers.next().unwrap_or_default(),
        });
        if !has_visits {
            let title = stream
                .rank
                .map_or("Parallel regions".into(), |rank| format!("MPI calls of rank {rank}"));
            self.trace.name_thread(track, &Name::new(&title))?;
        }
        while let Some(call) = calls.next_call()? {
            let ends = call.parts.iter().filter(|part| part.kind() != kind::SEND_END);
            let ends = Vec::from_iter(ends.filter_map(|part| stream.key(part).zip(part.is_send())));
            let Some(left) = room.checked_sub(u64::from(!has_visits) + ends.len() as u64) else {
                self.is_cut = true;
                break;
            };
            room = left;
            let [start, end] = [call.start, call.end()].map(|time| time.saturating_sub(self.zero));
            if let Some(name) = names.get(call.site as usize).filter(|_| !has_visits) {
                self.trace.visit(track, name, start, end)?;
            }
            // Visits are timed apart, so an arrow keeps away from the call's edges.
            let margin = ((end - start) / 2).min(LARGEST_MARGIN);
            for (key, is_send) in ends {
                let id = BuildHasherDefault::<DefaultHasher>::default().hash_one(key);
                self.trace.arrow(
                    track,
                    id,
                    if is_send { start + margin } else { end - margin },
                    is_send,
                )?;
            }
        }
        Ok(())
    }

    /// Gives the tracks of the threads that have visits, by their ids.
    fn add_visits(
        &mut self,
        profile: &Profile,
        (rank, first): (&str, u32),
    ) -> io::Result<BTreeMap<[u32; 2], Track>> {
        let mut tracks = BTreeMap::new();
        let names: Vec<_> =
            profile.frames.list().iter().map(|frame| Name::new(&frame.name)).collect();
        self.is_cut |= profile.details.trace_is_cut;
        let has_visits = |threads: &&[Thread]| {
            threads.iter().any(|thread| thread.is_exact || !thread.visits.is_empty())
        };
        for (position, threads) in
            profile.threads.chunk_by(|a, b| a.process == b.process).filter(has_visits).enumerate()
        {
            let process = match &threads[0].process_name {
                None if position == 0 => first,
                name => {
                    self.process(&format!("{rank}: {}", name.as_deref().unwrap_or_default()))?
                }
            };
            for thread in threads {
                let track = Track { process, thread: self.numbers.next().unwrap_or_default() };
                self.trace.name_thread(track, &Name::new(&thread.name))?;
                tracks.extend(
                    (!thread.visits.is_empty()).then_some(([thread.pid, thread.tid], track)),
                );
                for visit in &thread.visits {
                    let [start, end] =
                        [visit.start, visit.end].map(|time| time.saturating_sub(self.zero));
                    self.trace.visit(track, &names[visit.frame as usize], start, end)?;
                }
            }
        }
        Ok(tracks)
    }
}
