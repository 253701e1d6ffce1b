//! The threads that are watched, as records and searches tell of their starts and ends.

use std::collections::{BTreeMap, HashSet, VecDeque};

use perfrig_machine::process::Stat;
use perfrig_runtime::preload::timers::Table;
use perfrig_sdk::Program;
use perfrig_sdk::account::Activity;
use rustix::process::{Resource, getrlimit};
use rustix::time::ClockId;

use super::file_counts::FileCounts;
use super::files::{State, Turns};
use super::heap::Heaps;
use super::programs::Programs;
use super::search::Search;
use super::sighting::block_of;
use super::thread::{Doing, Watched};
use crate::gather::Stacks;
use crate::kernel::nanoseconds;
use crate::library::Library;
use crate::parallel::Recorder;
use crate::record::Record;

/// Where records may be missing, `/proc` is searched at least this often.
const SEARCH_GAP: u64 = 500_000_000;

pub struct Threads {
    /// By their ids.
    pub living: BTreeMap<u32, Watched>,
    /// Until the ledger has taken their time.
    pub ended: Vec<Watched>,
    pub programs: Programs,
    pub heaps: Heaps,
    /// When the measurement began.
    pub started: Option<u64>,
    /// Whether some blocked thread's registers could not be read.
    pub has_hidden: bool,
    pub parallel: Option<Recorder>,
    pub files: Option<FileCounts>,
    root: u32,
    search: Search,
    searched: u64,
    /// `/proc` lists a thread for a while after its last record. They are in the order of their ends.
    lately_ended: VecDeque<(u64, u32)>,
    has_lost_records: bool,
    /// Each takes three descriptors at most, and others need some too.
    most_kept_open: usize,
}

impl Threads {
    pub fn new(program: &Program, stacks: &mut Stacks, now: u64) -> Self {
        let descriptors =
            getrlimit(Resource::Nofile).current.map_or(usize::MAX, |most| most as usize);
        let mut threads = Self {
            living: BTreeMap::new(),
            ended: Vec::new(),
            programs: Programs::default(),
            heaps: Heaps::default(),
            started: program.is_running.then_some(now),
            has_hidden: false,
            parallel: None,
            files: None,
            root: program.pid,
            search: Search::new(program),
            searched: now,
            lately_ended: VecDeque::new(),
            has_lost_records: false,
            most_kept_open: descriptors / 8,
        };
        match program.is_running {
            true => threads.add_missing(stacks, now),
            false => threads.start([program.pid; 2], 0, now),
        }
        let uptime = nanoseconds(ClockId::Boottime);
        for thread in threads.living.values_mut() {
            thread.leave_out_past(uptime);
        }
        threads
    }

    pub fn note(&mut self, record: &Record, stacks: &mut Stacks) {
        self.heaps.note(record, &self.programs, stacks);
        let ending = match *record {
            Record::Exec { pid, time, .. } => Some((pid, None, time)),
            Record::Ended { pid, thread, time } => Some((pid, Some(thread), time)),
            _ => None,
        };
        if let Some(((pid, tid, time), parallel)) = ending.zip(self.parallel.as_mut()) {
            parallel.before_end(
                (pid, tid),
                self.programs.get(pid).map(|it| it.command),
                stacks,
                time,
            );
        }
        match *record {
            Record::Sample(ref sample) => {
                let seen = stacks.add_sample(sample);
                if let Some((seen, thread)) = seen.zip(self.living.get_mut(&sample.thread)) {
                    thread.add_sample(&seen, sample.period, sample.time);
                }
                if let Some((seen, parallel)) = seen.zip(self.parallel.as_mut()) {
                    let is_in_mpi = seen.runtime == Some(Library::Mpi);
                    let activity = if is_in_mpi { Activity::Mpi } else { Activity::Computing };
                    let (ids, spot) = ([sample.pid, sample.thread], (activity, seen.node));
                    parallel.add_sample(ids, sample.time, spot, sample.period);
                }
            }
            Record::Stack { table: Table::Files, tag, ref sample } => {
                let command = self.programs.get(sample.pid).map(|life| life.command);
                if let Some((files, command)) = self.files.as_mut().zip(command) {
                    let doing = Doing::anywhere(command, Activity::SystemCall);
                    files.add_stack(tag, Doing { node: stacks.add_stack(sample), ..doing });
                }
            }
            Record::Started { pid, thread, parent, time } => {
                self.start([pid, thread], parent, time)
            }
            Record::Exec { pid, name, time } => {
                self.exec(pid, &String::from_utf8_lossy(name), time)
            }
            Record::Used { thread, cpu, system, blocks, time } => {
                self.used(thread, cpu, system, time);
                if let Some((thread, blocks)) = self.living.get_mut(&thread).zip(blocks) {
                    thread.note_blocks(blocks);
                }
            }
            Record::Finished { pid, cpu, system, peak_memory, time } => {
                if self
                    .programs
                    .get(pid)
                    .is_some_and(|life| life.all_threads == 1 && !life.is_older)
                {
                    self.used(pid, cpu, system, time);
                }
                self.programs.finished(pid, peak_memory, time);
            }
            Record::Ended { thread, time, .. } => self.end(thread, time),
            Record::Lost => self.has_lost_records = true,
            Record::Named { pid, name } => {
                self.programs.complete_name(pid, &String::from_utf8_lossy(name))
            }
            Record::Unsampled { .. }
            | Record::Stack { .. }
            | Record::Heap { .. }
            | Record::TimedPython { .. }
            | Record::Mapped { .. }
            | Record::Unknown { .. }
            | Record::Throttled => {}
        }
        stacks.note(record);
    }

    fn start(&mut self, [pid, tid]: [u32; 2], parent: u32, time: u64) {
        if self.living.contains_key(&tid) {
            return;
        }
        let life = self.programs.start(pid, parent, time);
        (life.threads, life.all_threads) = (life.threads + 1, life.all_threads.saturating_add(1));
        let keep_open = self.living.len() < self.most_kept_open;
        self.living.insert(tid, Watched::new([pid, tid], life.command, time, keep_open));
    }

    fn exec(&mut self, pid: u32, name: &str, time: u64) {
        if pid == self.root && self.started.is_none() {
            self.started = Some(time);
            self.programs.get_mut(pid).into_iter().for_each(|life| life.since = time);
            self.living.get_mut(&pid).into_iter().for_each(|root| root.begin_life_at(time));
        }
        self.programs.exec(pid, name, time);
        if let Some((thread, life)) = self.living.get_mut(&pid).zip(self.programs.get(pid)) {
            (thread.command, thread.sampled, thread.block) = (life.command, None, None);
        }
    }

    fn used(&mut self, tid: u32, cpu: u64, system: u64, time: u64) {
        let Some(thread) = self.living.get_mut(&tid) else { return };
        let new = thread.close_at(Turns { running: cpu, ..thread.turns }, time);
        thread.note_system_time(system);
        self.programs.get_mut(thread.pid).into_iter().for_each(|life| life.cpu += new);
    }

    fn end(&mut self, tid: u32, time: u64) {
        let Some(mut thread) = self.living.remove(&tid) else { return };
        // One that has not told its CPU time is taken to have gone on as it was last seen.
        let new = thread.close_at(thread.expected_at(time), time);
        if let Some(life) = self.programs.get_mut(thread.pid) {
            (life.cpu, life.threads) = (life.cpu + new, life.threads - 1);
            if life.threads == 0 {
                self.programs.end(thread.pid, time);
            }
        }
        thread.files.close();
        self.lately_ended.push_back((time, tid));
        self.ended.push(thread);
    }

    /// Makes up for records that are missing.
    pub fn search(&mut self, stacks: &mut Stacks, now: u64, is_last: bool) {
        let old =
            self.lately_ended.iter().take_while(|(time, _)| time + 2 * SEARCH_GAP < now).count();
        self.lately_ended.drain(..old);
        let is_due = now >= self.searched + SEARCH_GAP;
        let is_needed = match &stacks.reach {
            Some(reach) => {
                std::mem::take(&mut self.has_lost_records) || is_due && !reach.has_all_cpus
            }
            None => self.search.newest_pid.has_changed() || is_due,
        };
        if self.started.is_none() {
            // Of a program that cannot be read, no record tells even its start.
            let stat = Stat::of(self.root).filter(|stat| !stat.is_fork);
            if stat.is_some() || is_last {
                let name = stat.as_ref().map_or("", Stat::name).as_bytes();
                self.note(&Record::Exec { pid: self.root, name, time: self.searched }, stacks);
                self.programs.get_mut(self.root).into_iter().for_each(|life| life.is_found = true);
                stacks.note(&Record::Unknown { pid: self.root });
            }
            self.searched = now;
        } else if is_needed && !is_last {
            self.add_missing(stacks, now);
        }
    }

    fn add_missing(&mut self, stacks: &mut Stacks, now: u64) {
        // They have started since the search before, and their CPU time tells how much earlier at least.
        let earliest = std::mem::replace(&mut self.searched, now);
        let ended: HashSet<u32> = self.lately_ended.iter().map(|(_, tid)| *tid).collect();
        for (pid, mut tids) in self.search.run(self.programs.by_age()) {
            tids.retain(|tid| !ended.contains(tid) && !self.living.contains_key(tid));
            let Some(stat) = Stat::of(pid).filter(|stat| stat.state != 'Z' || stat.threads > 1)
            else {
                continue;
            };
            let is_new = self.programs.get(pid).is_none();
            // The first thread may have ended before the others.
            for thread in tids.into_iter().filter(|tid| *tid != pid || stat.state != 'Z') {
                let parent = if thread == pid { stat.parent } else { pid };
                self.note(&Record::Started { pid, thread, parent, time: now }, stacks);
                if let Some(new) = self.living.get_mut(&thread) {
                    let Turns { running, queued, .. } = new.files.turns().unwrap_or_default();
                    new.begin_life_at(now.saturating_sub(running + queued).max(earliest));
                }
            }
            let has_other_name = self.programs.name(pid).is_some_and(str::is_empty);
            if self.programs.get(pid).is_some_and(|life| life.is_fork)
                && (!stat.is_fork || has_other_name)
            {
                self.note(&Record::Exec { pid, name: stat.name().as_bytes(), time: now }, stacks);
                let Some(life) = self.programs.get_mut(pid) else { continue };
                (life.is_found, life.is_older) = (true, is_new && earliest == now);
                stacks.note(&Record::Unknown { pid });
            }
        }
    }

    /// Brings each thread's time up to `now`, and finds what the blocked ones wait for.
    pub fn look(&mut self, stacks: &mut Stacks, now: u64) {
        let mut gone = Vec::new();
        for thread in self.living.values_mut() {
            let turns = thread.files.turns();
            // A thread that has had no turn is as it was.
            let is_same = turns == Some(thread.turns) && thread.was_looked_at;
            let state = (!is_same).then(|| thread.files.state());
            let Some(turns) = turns.filter(|_| !matches!(state, Some(State::Gone))) else {
                gone.push([thread.pid, thread.tid]);
                continue;
            };
            let new = thread.advance(turns, now);
            thread.was_looked_at = true;
            if let Some(life) = self.programs.get_mut(thread.pid) {
                (life.cpu, thread.command) = (life.cpu + new, life.command);
            }
            self.has_hidden |= matches!(state, Some(State::Hidden(_))) && thread.files.is_refused;
            match state.map(|state| block_of(thread, turns.count, state, stacks, now)) {
                Some(Some(block)) => thread.begin(block, now),
                Some(None) => thread.block = None,
                None => {}
            }
        }
        // Its last records may have been written since those that were read.
        for [pid, tid] in gone {
            let Some(thread) = self.living.get_mut(&tid) else { continue };
            if let Some(time) = thread.missed_at.replace(now) {
                self.note(&Record::Ended { pid, thread: tid, time }, stacks);
            }
        }
        self.programs.look(now);
        self.heaps.look(&self.programs, now);
    }
}
