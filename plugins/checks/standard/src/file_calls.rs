//! Calls on files that have one cause, and their part of the account.

use std::collections::BTreeMap;

use perfrig_sdk::account::{
    Activity, Entry, FileCallPath, FileCalls, FileOperation, FileUse, Files, Place, PythonPart,
};
use perfrig_sdk::check::{CannotTell, Finding};
use perfrig_settings::format::about;

use crate::group::{Group, Stake, heaviest, is_on_line};
use crate::times::Times;
use crate::words::{in_call_and_caller, name};

/// A line that computes for longer than this many times its calls has other work than preparing them.
const MOST_PREPARING: f64 = 3.0;
/// The account also has the way into the call and out of it, which the call's own time lacks.
const MOST_OVER_TIMED: f64 = 2.0;

pub fn files_of<'a>(times: &Times<'a>) -> Result<&'a Files, CannotTell> {
    Ok(times.account.files.as_ref().ok_or("the calls on files were not counted")?)
}

pub fn uses_files(times: &Times, line: &Place) -> bool {
    let mut paths = times.account.files.iter().flat_map(|files| &files.by_call_path);
    line.line.is_some() && paths.any(|path| is_on_line(&path.place, line))
}

pub fn is_file_wait(activity: Activity) -> bool {
    use Activity::*;
    matches!(activity, FileRead | FileWrite | FileSync | FileMetadata)
}

/// Whether it can be time in a call on a file.
pub fn is_in_call(Entry { activity, place, .. }: &Entry) -> bool {
    match activity {
        Activity::Mpi => place.call.starts_with("MPI_File"),
        Activity::Unknown => !place.call.is_empty(),
        other => *other == Activity::SystemCall || is_file_wait(*other),
    }
}

#[derive(Clone)]
pub struct Calls<'a> {
    files: &'a Files,
    pub paths: Vec<&'a FileCallPath>,
}

impl<'a> Calls<'a> {
    /// Python's imports are never among them, since another check knows their remedies.
    pub fn select(files: &'a Files, is_wanted: impl Fn(&FileCallPath, &FileUse) -> bool) -> Self {
        let by_path = BTreeMap::from_iter(files.by_file.iter().map(|file| (&file.path, file)));
        let paths = files.by_call_path.iter().filter(|path| {
            path.place.python != Some(PythonPart::Imports)
                && by_path.get(&path.path).is_some_and(|file| is_wanted(path, file))
        });
        Self { files, paths: paths.collect() }
    }

    pub fn filter(&self, is_wanted: impl Fn(&FileCallPath) -> bool) -> Self {
        let paths = self.paths.iter().copied().filter(|path| is_wanted(path));
        Self { files: self.files, paths: paths.collect() }
    }

    pub fn sum(&self) -> FileCalls {
        self.paths.iter().map(|path| &path.calls).sum()
    }

    /// The heaviest whose place is known.
    pub fn main(&self) -> Option<&'a FileCallPath> {
        let placed = self.paths.iter().copied().filter(|path| !path.place.program.is_empty());
        heaviest(placed, |path| path.calls.seconds)
    }

    pub fn file(&self, path: &FileCallPath) -> Option<&'a FileUse> {
        self.files.by_file.iter().find(|file| file.path == path.path)
    }

    /// How many there are for each start of their main program. What each of many short programs does
    /// once is the fault of starting so many.
    pub fn count_for_each_start(&self, times: &Times) -> f64 {
        let program = self.main().map(|main| &main.place.program);
        let starts = times.account.programs.iter().find(|it| Some(&it.command) == program);
        self.sum().count as f64 / starts.map_or(1, |it| it.started.max(1)) as f64
    }

    /// The entries of their lines that `is_wanted` accepts.
    pub fn entries(&self, times: &Times<'a>, is_wanted: fn(&Entry) -> bool) -> Group<'a> {
        times.select(|entry| {
            let is_theirs = |path: &&FileCallPath| is_on_line(&path.place, &entry.place);
            let is_placed = !entry.place.program.is_empty();
            is_placed && is_wanted(entry) && self.paths.iter().any(is_theirs)
        })
    }

    /// Their part of all calls on files that a line makes.
    fn part_of(&self, line: &Place) -> f64 {
        let seconds = |path: &FileCallPath| {
            if is_on_line(&path.place, line) { path.calls.seconds } else { 0.0 }
        };
        let own: f64 = self.paths.iter().map(|path| seconds(path)).sum();
        own / self.files.by_call_path.iter().map(seconds).sum::<f64>().max(1e-9)
    }

    /// Their time, with that of the threads and ranks that wait meanwhile. `None` if it is too little.
    pub fn stake(&self, times: &Times<'a>) -> Option<(Stake, Group<'a>)> {
        let own_part = |group: &Group| group.sum(|it| it.seconds * self.part_of(&it.place));
        let mut entries = self.entries(times, is_in_call);
        let mut own = own_part(&entries).min(MOST_OVER_TIMED * self.sum().seconds / times.ranks());
        let preparing = self.entries(times, |entry| entry.activity == Activity::Computing);
        for line in preparing.split_by(|it| (&it.place.program, &it.place.function, it.place.line))
        {
            let place = &line.main()?.place;
            let calls = entries.filter(|entry| is_on_line(&entry.place, place)).seconds();
            // Without a line, only a little of a function's work can be told to belong to its calls.
            let most = if place.line.is_some() { MOST_PREPARING } else { 1.0 };
            if line.seconds() < most * calls && times.matters_elsewhere(most * own) {
                (own, entries) = (own + own_part(&line), entries.joined(&line));
            }
        }
        let mut stake = Stake::default();
        match entries.main()?.activity {
            // The team's time in MPI would be these very calls.
            Activity::Mpi => stake.add(entries.seconds(), &entries),
            _ => stake = times.with_team(&entries),
        }
        stake.seconds *= own / entries.seconds().max(1e-9);
        (times.matters(stake.seconds) && entries.has_enough_samples()).then_some((stake, entries))
    }
}

/// As in `/data/out_*.txt (about 500 files)`.
pub fn file_name(file: &FileUse) -> String {
    match file.files {
        _ if file.path == FileUse::PIPES => "a pipe".into(),
        0 | 1 => name(&file.path),
        _ => format!("{} ({})", name(&file.path), about(file.files, "file")),
    }
}

/// The place of these calls, with the library function that the account has seen there.
pub fn place_with_call(path: &FileCallPath, entries: &Group) -> Place {
    let mut place = path.place.clone();
    // An open is often on one line with other calls.
    let fits = |call: &str| {
        !call.is_empty() && (path.operation != FileOperation::Open || call.contains("open"))
    };
    let is_named =
        |it: &Entry| is_on_line(&it.place, &place) && is_in_call(it) && fits(&it.place.call);
    let seen =
        entries.filter(is_named).main().filter(|_| place.call.is_empty() && place.line.is_some());
    place.call = seen.map_or(place.call, |entry| entry.place.call.clone());
    place
}

/// `what` is like "It makes 500 writes", and the finding adds where, and who waits for it.
pub fn finding(
    times: &Times,
    (stake, entries): (Stake, Group),
    main: &FileCallPath,
    [title, what, advice]: [String; 3],
) -> Finding {
    let mut place = place_with_call(main, &entries);
    if place.call.contains("stream") && place.call.contains('<') {
        place.call = "a C++ stream".into();
    }
    let mut text = format!("{what}, {}.", in_call_and_caller(&place));
    if let Some(rank) = main.ranks.only().filter(|_| times.ranks() > 1.0) {
        text += &format!(" Only rank {rank} does so.");
    }
    text += &times.ranks_waiting_for(&entries).unwrap_or_default();
    text += &times.line_hint([&place]);
    let title = format!("{title}, which takes {}", times.of_run(stake.seconds));
    let command = times.evidence.commands.on_input("profile files");
    times.finding(stake, title, text, advice).command(command)
}

#[cfg(test)]
pub mod planted {
    use perfrig_sdk::account::Ranks;
    use perfrig_sdk::check::Evidence;

    use super::*;
    use crate::planted::{entry, run};

    /// One line makes these calls, of 8 bytes where they move any, in 60% of the run.
    pub fn with_calls(name: &str, call: &str, calls: &[(FileOperation, u64)]) -> Evidence {
        let mut line = entry(Activity::SystemCall, "save", 40, 60.0);
        line.place.call = call.into();
        let (mut files, mut file) = (Files::default(), FileUse::default());
        for (operation, count) in calls.iter().copied() {
            let mut path = FileCallPath::default();
            (path.path, path.operation, path.ranks) = (name.into(), operation, Ranks::one(0));
            (path.place, path.calls.count) = (line.place.clone(), count);
            path.calls.bytes = if operation.is_metadata() { 0 } else { 8 * count };
            path.calls.seconds = 60.0 / calls.len() as f64;
            file.calls.insert(operation, path.calls);
            files.by_call_path.push(path);
        }
        (file.path, file.files, file.ranks) = (name.into(), 1, Ranks::one(0));
        file.most_opens = file.calls_of(FileOperation::Open).count;
        files.by_file.push(file);
        let mut evidence = run([line, entry(Activity::Computing, "step", 7, 40.0)]);
        evidence.account.as_mut().unwrap().files = Some(files);
        evidence
    }
}
