//! The mean of the ranks' accounts, in bounded memory.

use std::collections::BTreeMap;

use perfrig_sdk::account::{Account, Activity, Cause, Entry, Kind, Place, ProgramUse, Standing};

use super::courses::Courses;
use super::files::FileSum;
use super::gpu_work::GpuSum;
use super::heaps::Heaps;
use super::hot_code::CodeSum;

/// How many entries are kept for their part of the wall time, and how many more for their length.
const HEAVIEST: usize = 60;
const LONGEST: usize = 20;
const LEAST_SHARE: f64 = 0.002;
/// What has less of the waiting at its place loses its name.
const LEAST_OBJECT_SHARE: f64 = 0.1;
const MOST_CAUSES: usize = 6;
const MOST_PROGRAMS: usize = 100;
const MOST_STANDINGS: usize = 200;
/// While ranks are added.
const MOST_HELD: usize = 250_000;
/// Threads that have stood for less are not put together with those that have stood for longer.
const STILL_SECONDS: f64 = 0.5;

/// Without the place's caller, which is that of the heaviest part.
type Key = (Activity, Place, String);

#[derive(Default)]
pub struct Accounts {
    ranks: u64,
    sum: Account,
    courses: Courses,
    /// The parts of each, by their caller.
    entries: BTreeMap<Key, (Entry, BTreeMap<String, f64>)>,
    programs: BTreeMap<String, ProgramUse>,
    standings: BTreeMap<(Key, Option<Place>, [bool; 3]), Standing>,
    files: FileSum,
    code: CodeSum,
    gpu: GpuSum,
    heaps: Heaps,
    /// Each rank's wall time, added up.
    seconds: f64,
}

fn add_causes(all: &mut Vec<Cause>, causes: Vec<Cause>) {
    for mut cause in causes {
        cause.place.caller.clear();
        let is_same =
            |known: &&mut Cause| (known.activity, &known.place) == (cause.activity, &cause.place);
        match all.iter_mut().find(is_same) {
            Some(known) => known.thread_seconds += cause.thread_seconds,
            None => all.push(cause),
        }
    }
}

impl Accounts {
    pub fn add(&mut self, mut account: Account) {
        (self.ranks, self.seconds) = (self.ranks + 1, self.seconds + account.seconds());
        for (kind, seconds) in account.time_spent {
            *self.sum.time_spent.entry(kind).or_default() += seconds;
        }
        for (part, seconds) in account.python {
            *self.sum.python.entry(part).or_default() += seconds;
        }
        account.courses.into_iter().for_each(|course| self.courses.add(course));
        self.sum.workers += account.workers;
        self.sum.looks += account.looks;
        self.sum.caveats.append(&mut account.caveats);
        account.entries.into_iter().for_each(|entry| self.add_entry(entry));
        account.files.into_iter().for_each(|files| self.files.add(files));
        account.code.into_iter().for_each(|code| self.code.add(code));
        account.gpu.into_iter().for_each(|work| self.gpu.add(work));
        account.heaps.into_iter().for_each(|heap| self.heaps.add(heap));
        account.programs.into_iter().for_each(|program| self.add_program(program));
        account.standings.into_iter().for_each(|standing| self.add_standing(standing));
    }

    fn add_entry(&mut self, mut entry: Entry) {
        let caller = std::mem::take(&mut entry.place.caller);
        let mut key = (entry.activity, entry.place, entry.object);
        // Such as a file for each of very many ranks.
        if self.entries.len() >= MOST_HELD && !self.entries.contains_key(&key) {
            key.2.clear();
        }
        let (sum, callers) = self.entries.entry(key).or_default();
        *callers.entry(caller).or_default() += entry.thread_seconds;
        sum.seconds += entry.seconds;
        sum.allocator_seconds += entry.allocator_seconds;
        sum.thread_seconds += entry.thread_seconds;
        sum.elapsed_seconds += entry.elapsed_seconds;
        sum.spare_cpu_seconds += entry.spare_cpu_seconds;
        sum.count += entry.count;
        sum.samples = sum.samples.saturating_add(entry.samples);
        add_causes(&mut sum.causes, entry.causes);
    }

    /// So that a line which waits for thousands of files or locks is still one heavy entry.
    fn fold_small_objects(&mut self) {
        let mut by_place: BTreeMap<(Activity, &Place), f64> = BTreeMap::new();
        for ((activity, place, _), (sum, _)) in &self.entries {
            *by_place.entry((*activity, place)).or_default() += sum.thread_seconds;
        }
        let is_small = |((activity, place, object), (sum, _)): &(&Key, &(Entry, _))| {
            !object.is_empty()
                && sum.thread_seconds < LEAST_OBJECT_SHARE * by_place[&(*activity, place)]
        };
        let small: Vec<Key> =
            self.entries.iter().filter(is_small).map(|(key, _)| key.clone()).collect();
        for key in small {
            let Some((mut entry, callers)) = self.entries.remove(&key) else { continue };
            (entry.activity, entry.place) = (key.0, key.1);
            entry.place.caller = main_caller(callers, &entry);
            self.add_entry(entry);
        }
    }

    fn add_program(&mut self, program: ProgramUse) {
        let sum = self.programs.entry(program.command).or_default();
        sum.started = sum.started.saturating_add(program.started);
        sum.forks = sum.forks.saturating_add(program.forks);
        sum.cpu_seconds =
            sum.cpu_seconds.into_iter().chain(program.cpu_seconds).reduce(|a, b| a + b);
        sum.wall_seconds += program.wall_seconds;
        sum.peak_memory = sum.peak_memory.into_iter().chain(program.peak_memory).reduce(f64::max);
        sum.is_lower_bound |= program.is_lower_bound;
    }

    fn add_standing(&mut self, mut standing: Standing) {
        let Standing { activity, place, object, holder, seconds, .. } = standing.clone();
        let flags = [standing.is_bystander, standing.is_deadlocked, seconds >= STILL_SECONDS];
        let known = self.standings.entry(((activity, place, object), holder, flags));
        let sum = known.or_insert_with(|| {
            let mut first = standing.clone();
            first.threads = 0;
            first
        });
        sum.ranks.extend(std::mem::take(&mut standing.ranks));
        (sum.threads, sum.seconds) =
            (sum.threads.saturating_add(standing.threads), sum.seconds.min(seconds));
    }

    /// `wall` has the slowest rank's wall time, and the mean of all. What the ranks' accounts lack of
    /// the first is not attributed.
    pub fn mean(mut self, wall: Option<[f64; 2]>) -> Option<Account> {
        let ranks = Some(self.ranks as f64).filter(|ranks| *ranks > 0.0)?;
        let own = self.seconds / ranks;
        let [longest, mean] = wall.unwrap_or([own; 2]);
        // The sampler learns of the end a moment after it.
        let factor = if own > mean { mean / own } else { 1.0 } / ranks;
        for (activity, seconds) in
            [(Activity::Ended, longest - mean), (Activity::Unknown, mean - own)]
        {
            let mut entry = Entry::default();
            (entry.activity, entry.seconds) = (activity, (seconds / factor).max(0.0));
            *self.sum.time_spent.entry(Kind::Other).or_default() += entry.seconds;
            self.add_entry(entry);
        }
        self.fold_small_objects();
        let mut account = self.sum;
        account.files = self.files.finish();
        account.code = self.code.finish(factor);
        account.gpu = self.gpu.finish();
        account.heaps = self.heaps.finish();
        account.courses = self.courses.finish();
        let amounts = account.time_spent.values_mut().chain(account.python.values_mut());
        amounts.for_each(|seconds| *seconds *= factor);
        (account.workers, account.looks) = (account.workers / ranks, account.looks / self.ranks);
        let entries = self.entries.into_iter().map(|entry| finished(entry, factor, longest));
        account.entries = notable(entries.collect(), longest);

        account.programs =
            Vec::from_iter(self.programs.into_iter().map(|(command, mut program)| {
                program.command = command;
                program
            }));
        let cpu = |program: &ProgramUse| program.cpu_seconds.unwrap_or(0.0);
        account.programs.sort_by(|a, b| {
            cpu(b).total_cmp(&cpu(a)).then(b.wall_seconds.total_cmp(&a.wall_seconds))
        });
        if account.programs.len() > MOST_PROGRAMS {
            account.caveats.insert(format!(
                "only the {MOST_PROGRAMS} programs with the most CPU time are listed"
            ));
            account.programs.truncate(MOST_PROGRAMS);
        }
        account.standings = self.standings.into_values().collect();
        account
            .standings
            .sort_by_key(|it| (it.is_bystander, !it.is_deadlocked, std::cmp::Reverse(it.threads)));
        account.standings.truncate(MOST_STANDINGS);
        Some(account)
    }
}

/// A caller is named only if it has most of the time.
fn main_caller(callers: BTreeMap<String, f64>, entry: &Entry) -> String {
    let main = callers.into_iter().find(|(_, seconds)| *seconds > 0.5 * entry.thread_seconds);
    main.map(|(caller, _)| caller).unwrap_or_default()
}

fn finished(
    (key, (mut entry, callers)): (Key, (Entry, BTreeMap<String, f64>)),
    factor: f64,
    wall: f64,
) -> Entry {
    (entry.activity, entry.place, entry.object) = key;
    entry.place.caller = main_caller(callers, &entry);
    let Entry {
        seconds, thread_seconds, elapsed_seconds, spare_cpu_seconds, count, causes, ..
    } = &mut entry;
    let amounts = causes.iter_mut().map(|cause| &mut cause.thread_seconds);
    let amounts =
        amounts.chain([seconds, thread_seconds, elapsed_seconds, spare_cpu_seconds, count]);
    amounts.for_each(|amount| *amount = (*amount * factor).max(0.0));
    entry.allocator_seconds = (entry.allocator_seconds * factor).clamp(0.0, entry.seconds);
    if entry.elapsed_seconds > wall {
        entry.spare_cpu_seconds *= wall / std::mem::replace(&mut entry.elapsed_seconds, wall);
    }
    entry.causes.sort_by(|a, b| b.thread_seconds.total_cmp(&a.thread_seconds));
    entry.causes.retain(|cause| cause.thread_seconds > 0.01 * entry.thread_seconds);
    entry.causes.truncate(MOST_CAUSES);
    entry
}

fn notable(mut entries: Vec<Entry>, wall: f64) -> Vec<Entry> {
    entries.retain(|entry| entry.seconds.max(0.1 * entry.thread_seconds) > LEAST_SHARE * wall);
    entries.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    let mut rest = entries.split_off(entries.len().min(HEAVIEST));
    rest.sort_by(|a, b| b.thread_seconds.total_cmp(&a.thread_seconds));
    rest.truncate(LONGEST);
    rest.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    entries.append(&mut rest);
    entries
}
