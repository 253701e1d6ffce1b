//! A rank's calls on files. Each counter's amounts are divided among its stacks.

use std::collections::BTreeSet;

use perfrig_runtime::preload::timers::files::{COUNTERS, Counter, FileTable};
use perfrig_sdk::account::{FileCallPath, FileCalls, FileOperation, FileUse, Files, Ranks};

use super::namer::Namer;
use super::places::own_callers;
use crate::watch::FileCounts;

const MOST_CALLERS: usize = 12;
const OPERATIONS: [FileOperation; COUNTERS] = {
    use FileOperation::*;
    [
        Read, Read, Read, Read, Write, Write, Write, Write, Open, Close, Seek, Sync, Status,
        Change, Map, MapToWrite,
    ]
};

/// The part of a counter from `start` to `end`, which are fractions. Parts add up to the whole exactly.
fn calls_of(counter: &Counter, index: usize, [start, end]: [f64; 2]) -> FileCalls {
    let part = |all: u64| ((all as f64 * end).round() - (all as f64 * start).round()) as u64;
    let mut calls = FileCalls::default();
    (calls.count, calls.seconds) = (part(counter.calls), 1e-9 * part(counter.nanoseconds) as f64);
    let operation = OPERATIONS[index];
    *(if operation.is_metadata() { &mut calls.failed } else { &mut calls.bytes }) =
        part(counter.bytes);
    if matches!(operation, FileOperation::Read | FileOperation::Write) {
        calls.sizes[index % FileCalls::SIZES.len()] = calls.count;
    }
    calls
}

fn call_paths(
    counts: &FileCounts,
    counter: &Counter,
    index: usize,
    namer: &mut Namer,
) -> Vec<FileCallPath> {
    let mut whole = FileCallPath::default();
    (whole.operation, whole.calls) = (OPERATIONS[index], calls_of(counter, index, [0.0, 1.0]));
    let Some(stacks) = counts.stacks.get(&counter.id) else { return vec![whole] };
    let (all, mut before): (f64, _) = (stacks.iter().map(|(_, calls)| *calls as f64).sum(), 0.0);
    let parts = stacks.iter().map(|(doing, calls)| {
        let (mut part, start) = (whole.clone(), before / all);
        before += *calls as f64;
        part.calls = calls_of(counter, index, [start, before / all]);
        part.place = namer.describe(*doing).1;
        let path = doing.node.map(|node| namer.builder.path(node));
        let own = path.and_then(|path| namer.owners.of(path));
        let callers = own_callers(&namer.builder.profile, &namer.owners, own);
        part.callers = callers.take(MOST_CALLERS).map(|caller| caller.to_string()).collect();
        part
    });
    parts.collect()
}

pub fn of(
    counts: &FileCounts,
    namer: &mut Namer,
    rank: u32,
    caveats: &mut BTreeSet<String>,
) -> Files {
    let (table, mut files) = (FileTable::read(&counts.table), Files::default());
    for counted in table.files {
        let (mut file, path) = (FileUse::default(), String::from_utf8_lossy(&counted.path));
        file.path =
            path.strip_prefix('/').filter(|it| *it == FileUse::PIPES).unwrap_or(&path).into();
        for (index, counter) in counted.counters.iter().enumerate() {
            for mut part in counter.iter().flat_map(|it| call_paths(counts, it, index, namer)) {
                file.calls.entry(part.operation).or_default().add(&part.calls);
                (part.path, part.ranks) = (file.path.clone(), Ranks::one(rank));
                files.by_call_path.push(part);
            }
        }
        let opens = file.calls_of(FileOperation::Open);
        let calls: FileCalls = file.calls.values().sum();
        (file.files, file.ranks) = (counted.files.min(calls.count).max(1), Ranks::one(rank));
        file.most_opens = opens.count.saturating_sub(opens.failed) / file.files;
        files.by_file.push(file);
    }
    caveats.extend(table.lacks_streams.then(|| {
        "the table of files lacks what C's streams read and write, since the C library does not let \
         perfrig count that".into()
    }));
    caveats.extend((table.uncounted > 0).then(|| {
        format!("the table of files was full, and lacks {} of the calls", table.uncounted)
    }));
    files
}
