//! The logs of all ranks, on one clock.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{BinaryHeap, HashMap};
use std::io;
use std::path::PathBuf;

use perfrig_sdk::profile::Numbered;

use crate::clocks::{Clocks, Meetings};
use crate::log::{Call, Part, Reader, kind, operation};
use crate::record::{Record, log_file};

/// What all logs together may hold in memory while they are read side by side.
const READ_BYTES: usize = 64 << 20;
/// Ranks whose clocks are further apart do not share one, whatever their node's name.
const SAME_CLOCK: i64 = 50_000_000;
/// Ranks leave a larger collective at different times.
const SMALL_BYTES: u64 = 1024;

pub struct RankFiles {
    pub rank: u32,
    pub node: String,
    /// The path to which the files' endings are added.
    pub stem: PathBuf,
}

/// A thread that has a log.
pub struct Stream {
    /// Its positions among the run's ranks, the rank's processes and the process's threads.
    pub owner: [usize; 3],
    /// Its rank in `MPI_COMM_WORLD`, and how many earlier processes of the run had that rank too.
    pub rank: Option<u32>,
    pub job: u32,
    pub sites: usize,
    clock: u32,
    log: u32,
}

pub struct Run {
    /// Those that have left a record.
    pub ranks: Vec<RankFiles>,
    pub streams: Vec<Stream>,
    pub logs_all: bool,
    /// The largest `MPI_COMM_WORLD`.
    pub size: u32,
    /// For each rank, its clock. For each of those, what makes Unix time of it.
    clock_of: Vec<u32>,
    unix_offsets: Vec<i64>,
    clocks: Clocks,
}

/// What both sides know a message or a collective by.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    job: u32,
    communicator: u64,
    ranks: [u32; 2],
    tag: u32,
    number: u64,
}

impl Stream {
    /// `None` for a part that is neither.
    pub fn key(&self, part: &Part) -> Option<Key> {
        let (ranks, tag) = match part.is_send() {
            Some(true) => ([self.rank?, part.peer], part.tag),
            Some(false) => ([part.peer, self.rank?], part.tag),
            None => part.is_collective().then_some(([u32::MAX; 2], part.operation))?,
        };
        Some(Key {
            job: self.job,
            communicator: part.communicator,
            ranks,
            tag,
            number: part.number,
        })
    }
}

impl Run {
    /// `None` if no rank has left a record.
    pub fn open(files: impl IntoIterator<Item = RankFiles>) -> io::Result<Option<Self>> {
        let (ranks, streams, clock_of, unix_offsets, clocks) = Default::default();
        let mut run =
            Self { ranks, streams, logs_all: true, size: 0, clock_of, unix_offsets, clocks };
        let (mut names, mut starts) = (Numbered::default(), HashMap::<u32, u32>::new());
        for files in files {
            let Some(record) = Record::read(&files.stem)? else { continue };
            let clock = (0..).map(|copy| names.number(&(files.node.clone(), copy))).find(|clock| {
                let known = run.unix_offsets.get(*clock as usize);
                known.is_none_or(|known| known.abs_diff(record.unix_offset) < SAME_CLOCK as u64)
            });
            let clock = clock.unwrap_or_default();
            run.unix_offsets.resize(names.list().len(), record.unix_offset);
            for (position, process) in record.processes.iter().enumerate() {
                let rank = process.mpi.map(|(rank, _)| rank);
                let earlier = rank.map(|rank| starts.entry(rank).and_modify(|it| *it += 1));
                let job = earlier.map_or(0, |count| *count.or_default());
                run.size = run.size.max(process.mpi.map_or(0, |(_, size)| size));
                for (number, thread) in process.threads.iter().enumerate() {
                    let (owner, sites) = ([run.ranks.len(), position, number], thread.sites.len());
                    let stream = |log| Stream { owner, rank, job, sites, clock, log };
                    run.streams.extend(thread.log.map(stream));
                }
            }
            run.logs_all &= record.logs_all;
            run.clock_of.push(clock);
            run.ranks.push(files);
        }
        if run.unix_offsets.len() > 1 {
            run.clocks = run.meetings()?.clocks(run.unix_offsets.len());
        }
        Ok((!run.ranks.is_empty()).then_some(run))
    }

    /// The most by which a node's times have been corrected, in seconds.
    pub fn largest_correction(&self) -> f64 {
        self.clocks.largest()
    }

    /// Puts a time from a rank's profile, whose `record` this is, on the clock of the logs.
    pub fn corrected(&self, rank: usize, record: &Record, unix_time: u64) -> u64 {
        self.common(self.clock_of[rank], unix_time.saturating_add_signed(-record.unix_offset))
    }

    fn common(&self, clock: u32, time: u64) -> u64 {
        self.clocks.corrected(clock, time.saturating_add_signed(self.unix_offsets[clock as usize]))
    }

    pub fn record(&self, rank: usize) -> io::Result<Record> {
        Record::read(&self.ranks[rank].stem)?.ok_or(io::ErrorKind::NotFound.into())
    }

    /// The positions of a rank's streams.
    pub fn streams_of(&self, rank: usize) -> std::ops::Range<usize> {
        let first = |rank| self.streams.partition_point(|stream| stream.owner[0] < rank);
        first(rank)..first(rank + 1)
    }

    pub fn calls(&self, stream: usize) -> Calls<'_> {
        let (piece, stream) = (READ_BYTES / self.streams.len(), &self.streams[stream]);
        let path = log_file(&self.ranks[stream.owner[0]].stem, stream.log);
        let reader = Reader::new(path, piece.clamp(2 << 10, 256 << 10));
        Calls { run: self, stream, reader, latest: 0 }
    }

    /// Gives each call of MPI's ranks with its stream, in the order of their starts.
    pub fn in_order(&self, mut each: impl FnMut(usize, Call) -> io::Result<()>) -> io::Result<()> {
        let mut logs = Vec::from_iter((0..self.streams.len()).map(|at| (self.calls(at), None)));
        let mut next = BinaryHeap::new();
        for (at, (calls, held)) in logs.iter_mut().enumerate() {
            *held = if self.streams[at].rank.is_some() { calls.next_call()? } else { None };
            next.extend(held.as_ref().map(|call| Reverse((call.start, at))));
        }
        while let Some(Reverse((_, at))) = next.pop() {
            let (calls, held) = &mut logs[at];
            let call = std::mem::replace(held, calls.next_call()?);
            next.extend(held.as_ref().map(|call| Reverse((call.start, at))));
            call.map_or(Ok(()), |call| each(at, call))?;
        }
        Ok(())
    }

    fn meetings(&self) -> io::Result<Meetings> {
        let (mut first, mut last) = (u64::MAX, 0);
        if let Some(stream) = self.streams.iter().position(|stream| stream.rank.is_some()) {
            let mut calls = self.calls(stream);
            while let Some(call) = calls.next_call()? {
                (first, last) = (first.min(call.end()), call.end());
            }
        }
        let mut meetings = Meetings::new(first, last);
        // The side that has come first: its clock, its start and its end, and how many are to come.
        let mut open: HashMap<Key, (u32, u64, u64, u32)> = HashMap::new();
        self.in_order(|at, call| {
            let stream = &self.streams[at];
            let (clock, start, end) = (stream.clock, call.start, call.end());
            for part in call.parts.iter().filter(|part| part.kind() != kind::SEND_END) {
                use operation::{ALLREDUCE, BARRIER, INIT};
                let holds_all = match part.operation as u8 {
                    BARRIER | INIT => true,
                    other => other == ALLREDUCE && (1..=SMALL_BYTES).contains(&part.sent),
                };
                let is_useful =
                    part.is_send().is_some() || part.kind() == kind::COLLECTIVE && holds_all;
                let Some(key) = stream.key(part).filter(|_| is_useful) else { continue };
                let mut known = match open.entry(key) {
                    Entry::Occupied(known) => known,
                    Entry::Vacant(new) => {
                        let others =
                            if part.is_collective() { part.size.saturating_sub(1) } else { 1 };
                        _ = (others > 0).then(|| new.insert((clock, start, end, others)));
                        continue;
                    }
                };
                let (other, its_start, its_end, left) = *known.get();
                if part.is_send() != Some(false) {
                    meetings.happened_before((clock, start), (other, its_end));
                }
                if part.is_send() != Some(true) {
                    meetings.happened_before((other, its_start), (clock, end));
                }
                if part.is_collective() {
                    let length = call.length.min(its_end - its_start);
                    meetings.happened_together((clock, end), (other, its_end), length);
                }
                known.get_mut().3 -= 1;
                _ = (left == 1).then(|| known.remove());
            }
            Ok(())
        })?;
        Ok(meetings)
    }
}

/// One stream's calls. Their times are Unix times on the first node's clock, and never fall.
pub struct Calls<'a> {
    run: &'a Run,
    stream: &'a Stream,
    reader: Reader,
    latest: u64,
}

impl Calls<'_> {
    /// It ends at a call whose site is newer than the rank's record, as after a kill.
    pub fn next_call(&mut self) -> io::Result<Option<Call>> {
        let known =
            self.reader.next_call()?.filter(|call| (call.site as usize) < self.stream.sites);
        let Some(mut call) = known else { return Ok(None) };
        let common = |time| self.run.common(self.stream.clock, time);
        let (start, end) = (common(call.start).max(self.latest), common(call.end()));
        (call.start, call.length) = (start, end.saturating_sub(start));
        call.samples.iter_mut().for_each(|sample| sample.time = common(sample.time));
        self.latest = call.end();
        Ok(Some(call))
    }
}
