//! The critical path. It is walked backwards from the last rank, and changes to the late rank at
//! each wait. The waits and the path's pieces lie in scratch files meanwhile.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::run::Run;

/// Waits are found in nearly the order of their ends. So many are held to put that right.
const HELD: usize = 1 << 18;
const READ: u64 = 4096;

type Triple = [u64; 3];

struct Spool {
    file: BufWriter<File>,
    count: u64,
}

impl Spool {
    fn new(scratch: &Path) -> io::Result<Self> {
        Ok(Self { file: BufWriter::new(tempfile::tempfile_in(scratch)?), count: 0 })
    }

    fn push(&mut self, words: Triple) -> io::Result<()> {
        self.count += 1;
        self.file.write_all(words.map(u64::to_ne_bytes).as_flattened())
    }

    fn backwards(self, mut each: impl FnMut(Triple) -> io::Result<()>) -> io::Result<()> {
        let (file, mut end) = (self.file.into_inner()?, self.count);
        while end > 0 {
            let start = end.saturating_sub(READ);
            let mut triples = vec![[[0; 8]; 3]; (end - start) as usize];
            file.read_exact_at(triples.as_flattened_mut().as_flattened_mut(), 24 * start)?;
            triples.iter().rev().try_for_each(|triple| each(triple.map(u64::from_ne_bytes)))?;
            end = start;
        }
        Ok(())
    }
}

/// One thread's part of the path.
#[derive(Default)]
pub struct Share {
    /// Seconds in MPI, by site.
    pub sites: HashMap<u32, f64>,
    /// The seconds between those calls, and the samples that fell into them, by the rank's spot.
    pub between: f64,
    pub samples: HashMap<u32, f64>,
}

pub struct Walk {
    held: BinaryHeap<Reverse<Triple>>,
    /// Each has its end, the stream that waited, and the late one.
    waits: Spool,
    pieces: Spool,
    /// When each stream began its first call, and its last.
    spans: Vec<Option<[u64; 2]>>,
}

impl Walk {
    pub fn new(streams: usize, scratch: &Path) -> io::Result<Self> {
        let (waits, pieces) = (Spool::new(scratch)?, Spool::new(scratch)?);
        Ok(Self { held: BinaryHeap::new(), waits, pieces, spans: vec![None; streams] })
    }

    pub fn note_call(&mut self, stream: usize, start: u64) {
        let span = &mut self.spans[stream];
        *span = Some([span.map_or(start, |[first, ..]| first), start]);
    }

    pub fn note_wait(&mut self, end: u64, waiter: usize, late: usize) -> io::Result<()> {
        self.held.push(Reverse([end, waiter as u64, late as u64]));
        let oldest = if self.held.len() > HELD { self.held.pop() } else { None };
        oldest.map_or(Ok(()), |Reverse(wait)| self.waits.push(wait))
    }

    /// By stream.
    pub fn finish(
        mut self,
        run: &Run,
        is_mpi: impl Fn(usize, u32) -> bool,
    ) -> io::Result<Vec<Share>> {
        while let Some(Reverse(wait)) = self.held.pop() {
            self.waits.push(wait)?;
        }
        let mut shares = Vec::from_iter(run.streams.iter().map(|_| Share::default()));
        let ends = (0..).zip(&self.spans).filter_map(|(stream, span)| Some((stream, (*span)?)));
        let Some((mut stream, [_, mut time])) = ends.max_by_key(|(_, [_, last])| *last) else {
            return Ok(shares);
        };
        let pieces = &mut self.pieces;
        self.waits.backwards(|[end, waiter, late]| {
            if waiter == stream && end < time {
                pieces.push([stream, end, time])?;
                (stream, time) = (late, end);
            }
            Ok(())
        })?;
        pieces.push([
            stream,
            self.spans[stream as usize].map_or(time, |[first, ..]| first),
            time,
        ])?;

        let mut logs = Vec::from_iter((0..shares.len()).map(|stream| (run.calls(stream), None)));
        self.pieces.backwards(|[stream, from, to]| {
            let ((calls, held), share) = (&mut logs[stream as usize], &mut shares[stream as usize]);
            share.between += 1e-9 * to.saturating_sub(from) as f64;
            while let Some(call) =
                held.take().map_or_else(|| calls.next_call(), |it| Ok(Some(it)))?
            {
                for sample in call.samples.iter().filter(|it| (from..to).contains(&it.time)) {
                    *share.samples.entry(sample.spot).or_default() += f64::from(sample.seconds);
                }
                let inside = 1e-9 * call.end().min(to).saturating_sub(call.start.max(from)) as f64;
                if inside > 0.0 && is_mpi(stream as usize, call.site) {
                    *share.sites.entry(call.site).or_default() += inside;
                    share.between -= inside;
                }
                if call.end() > to {
                    *held = Some(call);
                    break;
                }
            }
            Ok(())
        })?;
        Ok(shares)
    }
}
