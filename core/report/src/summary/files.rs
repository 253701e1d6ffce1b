//! The files that took most time, and the tables of `perfrig profile files`.

use std::fmt::{self, Display, Formatter};

use perfrig_sdk::account::{FileCallPath, FileCalls, FileOperation, FileUse, Files};

use super::parallel::call_at;
use crate::format::{about, counted, grouped, quantity, table};
use crate::section::{Cell, Section, Topic};

/// Of the ranks' wall time. A file that took less has no line in the summary.
const LEAST_SHARE: f64 = 0.02;
const MOST_LINES: usize = 3;
const MOST_CALL_PATHS: usize = 20;
const COUNTED: [FileOperation; 5] = {
    use FileOperation::*;
    [Open, Read, Write, Seek, Sync]
};

fn name(file: &FileUse) -> String {
    match file.files {
        0 | 1 => file.path.clone(),
        count => format!("{} ({})", file.path, about(count, "file")),
    }
}

/// As in `2,000 writes of 16 B`.
fn in_words(operation: FileOperation, calls: &FileCalls) -> String {
    let count = counted(calls.count, operation.noun());
    match calls.bytes {
        0 => count,
        _ => format!("{count} of {}", quantity(calls.mean_bytes(), "B")),
    }
}

fn bytes(amount: u64) -> String {
    quantity(amount as f64, "B")
}

fn columns(has_ranks: bool) -> Vec<String> {
    let all = [
        "Time", "Opens", "Reads", "Writes", "Seeks", "Syncs", "Other", "Read", "Written", "Mapped",
    ];
    all.into_iter().chain(has_ranks.then_some("Ranks")).chain(["File"]).map(Into::into).collect()
}

fn row(file: &FileUse, has_ranks: bool) -> Vec<String> {
    use FileOperation::*;
    let other = file.calls.iter().filter(|(operation, _)| !COUNTED.contains(operation));
    let other: FileCalls = other.map(|(_, calls)| calls).sum();
    let counts =
        COUNTED.map(|operation| file.calls_of(operation).count).into_iter().chain([other.count]);
    let [read, written, readable, writable] =
        [Read, Write, Map, MapToWrite].map(|it| file.calls_of(it).bytes);
    // What is moved through a mapping is not known, and so it is not 0.
    let moved = |amount, mapped| if amount == 0 && mapped > 0 { "?".into() } else { bytes(amount) };
    let mapped = readable.saturating_add(writable);
    let mut row = vec![quantity(file.seconds(), "s")];
    row.extend(counts.map(grouped));
    row.extend([moved(read, mapped), moved(written, writable), bytes(mapped)]);
    row.extend(has_ranks.then(|| file.ranks.to_string()).into_iter().chain([name(file)]));
    row
}

fn has_ranks(files: &Files) -> bool {
    files.by_file.iter().any(|file| file.ranks.only() != Some(0))
}

/// The bytes of the program's files that it can have written without a call. MPI's ranks and GPUs'
/// drivers map files only to share memory.
pub fn mapped_to_write(files: &Files) -> u64 {
    let is_own = |it: &&FileCallPath| {
        let is_shared_memory = it.path.starts_with("/dev/") || it.place.call.starts_with("MPI_");
        it.operation == FileOperation::MapToWrite && !is_shared_memory
    };
    files.by_call_path.iter().filter(is_own).map(|it| &it.calls).sum::<FileCalls>().bytes
}

/// `seconds` is the wall time of all ranks together.
pub fn section(files: &Files, seconds: f64) -> Section {
    let (mut section, has_ranks) = (Section::new("Files").weighing(1.5), has_ranks(files));
    // The account tells who waits on a pipe or a terminal, and for whom.
    let is_shown = |file: &&FileUse| {
        let is_stream = file.path == FileUse::PIPES || file.path.starts_with("/dev/pts/");
        file.seconds() >= LEAST_SHARE * seconds && !is_stream
    };
    for file in files.by_file.iter().filter(is_shown).take(MOST_LINES) {
        let mut calls = Vec::from_iter(&file.calls);
        calls.retain(|(_, calls)| calls.seconds > 0.1 * file.seconds());
        calls.sort_by(|a, b| b.1.seconds.total_cmp(&a.1.seconds));
        let calls = Vec::from_iter(calls.iter().take(2).map(|(it, calls)| in_words(**it, calls)));
        let ranks = match file.ranks.only() {
            _ if !has_ranks => String::new(),
            Some(rank) => format!(", by rank {rank}"),
            None => format!(", by ranks {}", file.ranks),
        };
        let text = format!("{}: {}{ranks}", name(file), calls.join(" and "));
        section.line(&quantity(file.seconds(), "s"), text);
        section.weigh_share(file.seconds() / seconds, false);
    }
    section.columns = columns(has_ranks);
    let cells = |file| row(file, has_ranks).into_iter().map(Cell::from).collect();
    section.rows = files.by_file.iter().map(cells).collect();
    // The page's tables begin with the name.
    section.columns.rotate_right(1);
    section.rows.iter_mut().for_each(|row| row.rotate_right(1));
    section.about(Topic::Files)
}

/// For the page alone.
pub fn by_call_path(files: &Files) -> Section {
    let (mut section, has_ranks) =
        (Section::new("Calls on files, by where they are made"), has_ranks(files));
    section.columns =
        ["Calls", "Time"].into_iter().chain(has_ranks.then_some("Ranks")).map(Into::into).collect();
    let least = 0.01 * files.by_file.iter().map(FileUse::seconds).sum::<f64>();
    let notable = files.by_call_path.iter().filter(|path| path.calls.seconds >= least);
    for path in notable.take(MOST_CALL_PATHS) {
        let mut row = call_path_row(path, has_ranks);
        row.rotate_right(1);
        section.rows.push(row.into_iter().map(Cell::from).collect());
    }
    section.about(Topic::Files)
}

/// Both tables, as text.
pub struct FileTables<'a>(pub &'a Files);

fn call_path_row(path: &FileCallPath, has_ranks: bool) -> Vec<String> {
    let FileCallPath { calls, place, callers, .. } = path;
    let sizes = calls.sizes.iter().zip(FileCalls::SIZES).filter(|(count, _)| **count > 0);
    let sizes = Vec::from_iter(sizes.map(|(count, size)| format!("{} {size}", grouped(count))));
    let mut what = in_words(path.operation, calls);
    if sizes.len() > 1 {
        what += &format!(" ({})", sizes.join(", "));
    } else if calls.failed > 0 {
        what += &format!(" ({} failed)", grouped(calls.failed));
    }
    let by = if place.program.is_empty() { "[no stack taken]".into() } else { call_at(place) };
    let by = callers.iter().fold(by, |text, caller| format!("{text} < {caller}"));
    let ranks = has_ranks.then(|| path.ranks.to_string());
    let text = format!("{what} on {}: {by}", path.path);
    [quantity(calls.seconds, "s")].into_iter().chain(ranks).chain([text]).collect()
}

impl Display for FileTables<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let (files, has_ranks) = (self.0, has_ranks(self.0));
        if files.by_file.is_empty() {
            return writeln!(out, "The program has made no call on a file.");
        }
        let shown = |head: Vec<String>, rows: Vec<Vec<String>>| {
            let rows = [head].into_iter().chain(rows);
            table("  ", &Vec::from_iter(rows))
        };
        let rows = files.by_file.iter().map(|file| row(file, has_ranks));
        write!(out, "By file\n{}", shown(columns(has_ranks), rows.collect()))?;
        let head = ["Time"].into_iter().chain(has_ranks.then_some("Ranks")).chain(["Calls"]);
        let rows = files.by_call_path.iter().map(|path| call_path_row(path, has_ranks));
        write!(out, "\nBy call path\n{}", shown(head.map(Into::into).collect(), rows.collect()))
    }
}
