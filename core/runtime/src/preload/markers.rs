//! The memory in which a program counts its marked regions. `preload/markers.h` has the other side.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use perfrig_counters::results::{Column, count_of, reading_of};
use perfrig_counters::{Chains, Reading, explain_event};
use perfrig_sdk::{Count, Event, Group, PerfEvent, Scope};

use crate::MemoryFile;
use crate::preload::relay::{Question, Relay};

const MAGIC: u64 = 0x7065_7266_7269_6731;
const MOST_GROUPS: usize = 64;
const MOST_SLOTS: usize = 8192;
const MOST_RECORDS: usize = 32_768;

// Sizes and places, in words.
const HEADER: usize = 8 + 65_536;
const USED: usize = 5;
const RELAY: usize = 7;
const GROUP: usize = 3;
const SLOT_ERROR: usize = 11;
const CPU_WORDS: usize = 128;
const SLOT: usize = SLOT_ERROR + 1 + CPU_WORDS;
const NAME: usize = 32;
const RECORD_HEAD: usize = NAME + 9;
const RECORD_SLOT: usize = 4;

/// By their bits in the header.
const PROBLEMS: [&str; 3] = [
    "there are more than 32768 pairs of thread and region; the later ones were not counted",
    "a region's name was empty or longer than 255 bytes, so it was not counted",
    "a region was stopped that its thread had not started",
];

const NOT_PINNED: &str = "its counter belongs to a CPU, and the thread was not kept on one; use -C";
const MOVED: &str = "the thread that read it has moved to another socket or cache; use -C";
const NOT_WATCHED: &str =
    "the thread's CPU is not among those measured, or it could not reach perfrig";

pub struct Markers {
    pub(crate) memory: MemoryFile,
    groups: Vec<Group>,
    /// Set if there are indirect events, until they have been served.
    relay: Option<Relay>,
    /// Why an indirect event had no count, by group, event and CPU.
    failures: BTreeMap<(usize, usize, u32), String>,
}

/// One region under one group, with a column for each thread that has passed through it.
pub struct Region {
    pub name: String,
    /// The group's position.
    pub group: usize,
    pub columns: Vec<Column>,
    /// One for each thread.
    spans: Vec<Span>,
}

/// From a thread's first start of a region to its last stop, and its time inside. In nanoseconds.
#[derive(Clone, Copy)]
struct Span {
    start: u64,
    stop: u64,
    inside: u64,
}

impl Region {
    /// The time of the longest thread. Threads or processes that follow each other add up.
    pub fn seconds(&self) -> f64 {
        let mut spans = self.spans.clone();
        spans.sort_by_key(|span| span.stop);
        // The most time of a series among the first so many.
        let mut most = vec![0u64];
        for (position, span) in spans.iter().enumerate() {
            let before = spans[..position].partition_point(|other| other.stop <= span.start);
            most.push(most[position].max(most[before].saturating_add(span.inside)));
        }
        most[spans.len()] as f64 * 1e-9
    }
}

pub struct Marked {
    /// In the order of their first use.
    pub regions: Vec<Region>,
    pub problems: Vec<String>,
}

/// One perf event of a group.
struct Slot<'a> {
    /// The position of its event.
    at: usize,
    event: &'a Event,
    perf: &'a PerfEvent,
}

/// Leaders come first.
fn slots(group: &Group) -> Vec<Slot<'_>> {
    let present = group.events.iter().enumerate().filter(|(_, event)| event.absent.is_none());
    let mut slots: Vec<_> = present
        .flat_map(|(at, event)| event.perf.iter().map(move |perf| Slot { at, event, perf }))
        .collect();
    let leads = |event: &Event| {
        group.events.iter().any(|other| other.share_of.as_ref() == Some(&event.counter))
    };
    slots.sort_by_key(|slot| !leads(slot.event));
    slots
}

fn slot_words(group: &Group, chains: &Chains, slot: Slot) -> Vec<u64> {
    let Slot { at, event, perf } = slot;
    let leader =
        group.events.iter().position(|other| event.share_of.as_ref() == Some(&other.counter));
    let kind = if event.indirect { u64::MAX } else { perf.pmu_type.into() };
    let mut words = vec![at as u64, kind, perf.config, perf.config1, perf.config2];
    words.extend([perf.exclude_kernel, perf.exclude_hv].map(u64::from));
    words.push(perf.cpu.map_or(u64::MAX, u64::from));
    words.push(leader.map_or(u64::MAX, |at| at as u64));
    let position = group.thread_events().position(|(_, own)| std::ptr::eq(own, perf));
    words.push(position.map_or(0, |position| chains.numbers[position] as u64));
    words.extend([event.scale.unwrap_or(1.0).to_bits(), 0]);
    let mut serves = [0; CPU_WORDS];
    for cpu in &perf.serves {
        serves[*cpu as usize / 64 % CPU_WORDS] |= 1 << (cpu % 64);
    }
    [words, serves.into()].concat()
}

impl Markers {
    pub fn new(groups: &[Group]) -> io::Result<Self> {
        let (memory, failures) = (MemoryFile::new("perfrig")?, BTreeMap::new());
        let mut markers = Self { memory, groups: groups.into(), relay: None, failures };
        let (mut table, mut all, mut count) = (Vec::new(), Vec::new(), 0);
        for group in groups {
            let (slots, chains) = (slots(group), Chains::of(group));
            table.extend([count, slots.len(), group.events.len()].map(|size| size as u64));
            count += slots.len();
            all.extend(slots.into_iter().flat_map(|slot| slot_words(group, &chains, slot)));
        }
        if groups.len() > MOST_GROUPS || count > MOST_SLOTS {
            let limits = format!("markers take {MOST_GROUPS} groups and {MOST_SLOTS} counters");
            return Err(io::Error::other(limits));
        }
        let (start, size) = markers.records();
        markers.memory.set_len(8 * (start + MOST_RECORDS * size) as u64)?;
        let sizes = [groups.len(), count, 8 * size, MOST_RECORDS].map(|size| size as u64);
        markers.write(0, &[&[MAGIC], &sizes[..]].concat())?;
        markers.write(HEADER, &[table, all].concat())?;
        if groups.iter().flat_map(|group| &group.events).any(|event| event.indirect) {
            let (relay, name) = Relay::open()?;
            markers.write(RELAY, &[u64::from_ne_bytes(name)])?;
            markers.relay = Some(relay);
        }
        Ok(markers)
    }

    /// Gives the program its indirect events, until `end` is closed. `read` gives a CPU's counts,
    /// and the time for which other groups have had the counters.
    pub fn serve(
        &mut self,
        end: BorrowedFd,
        mut read: impl FnMut(Question) -> Option<(Vec<Count>, Duration)>,
    ) -> io::Result<()> {
        let Some(relay) = self.relay.take() else { return Ok(()) };
        let slots: Vec<_> = self.groups.iter().map(slots).collect();
        relay.serve(end, |question @ Question { group, cpu, .. }| {
            let (Some(slots), Some((counts, paused))) = (slots.get(group), read(question)) else {
                return Vec::new();
            };
            let mut words = Vec::new();
            for (slot, Slot { at, event, .. }) in
                (0..).zip(slots).filter(|(_, slot)| slot.perf.serves(cpu))
            {
                let Some(count) = counts.iter().find(|count| count.counter == event.counter) else {
                    continue;
                };
                if let Some(Reading { count, enabled, running }) = reading_of(count) {
                    words.extend([slot, count, enabled + paused.as_nanos() as u64, running]);
                } else {
                    self.failures
                        .insert((group, *at, cpu), count.caveat.clone().unwrap_or_default());
                }
            }
            words
        })
    }

    fn first_slot(&self, group: usize) -> usize {
        let before: usize = self.groups[..group].iter().map(|group| slots(group).len()).sum();
        HEADER + GROUP * self.groups.len() + SLOT * before
    }

    /// Where the records start, and the size of one.
    fn records(&self) -> (usize, usize) {
        let most = self.groups.iter().map(|group| slots(group).len()).max().unwrap_or(0);
        (self.first_slot(self.groups.len()), RECORD_HEAD + RECORD_SLOT * most)
    }

    fn write(&self, at: usize, words: &[u64]) -> io::Result<()> {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
        self.memory.write_all_at(&bytes, 8 * at as u64)
    }

    fn read(&self, at: usize, length: usize) -> io::Result<Vec<u64>> {
        let mut words = vec![[0; 8]; length];
        self.memory.read_exact_at(words.as_flattened_mut(), 8 * at as u64)?;
        Ok(words.into_iter().map(u64::from_ne_bytes).collect())
    }

    /// What the program has counted. It may have written anything there.
    pub fn collect(&self) -> io::Result<Marked> {
        let (state, (start, size)) = (self.read(USED, 2)?, self.records());
        let raised = PROBLEMS.iter().enumerate().filter(|(bit, _)| state[1] >> bit & 1 == 1);
        let problems = raised.map(|(_, problem)| problem.to_string()).collect();
        let mut marked = Marked { regions: Vec::new(), problems };
        let errors = |(at, group)| {
            let words = self.read(self.first_slot(at), SLOT * slots(group).len())?;
            Ok(words.chunks(SLOT).map(|slot| slot[SLOT_ERROR] as i32).collect())
        };
        let errors: Vec<Vec<i32>> =
            self.groups.iter().enumerate().map(errors).collect::<io::Result<_>>()?;
        let mut places = BTreeMap::new();
        for record in self.read(start, size * MOST_RECORDS.min(state[0] as usize))?.chunks(size) {
            let [1, group, cpu, calls, nanoseconds, is_open, has_moved, start, stop] =
                record[NAME..RECORD_HEAD]
            else {
                continue;
            };
            let name = record[..NAME].iter().flat_map(|word| word.to_ne_bytes());
            let name: Vec<u8> = name.take_while(|byte| *byte != 0).collect();
            let (name, group) = (String::from_utf8_lossy(&name).into_owned(), group as usize);
            if is_open != 0 {
                let problem =
                    format!("region {name} was never stopped, so its last call is left out");
                marked.problems.extend((!marked.problems.contains(&problem)).then_some(problem));
            }
            if calls == 0 || group >= self.groups.len() {
                continue;
            }
            let failure =
                |event| self.failures.get(&(group, event, cpu as u32)).map(String::as_str);
            let (words, errors) = (&record[RECORD_HEAD..], &errors[group]);
            let counts =
                counts(&self.groups[group], words, errors, failure, cpu as u32, has_moved != 0);
            let seconds = nanoseconds as f64 * 1e-9;
            let at = *places.entry((name.clone(), group)).or_insert_with(|| {
                marked.regions.push(Region { name, group, columns: Vec::new(), spans: Vec::new() });
                marked.regions.len() - 1
            });
            marked.regions[at].spans.push(Span { start, stop, inside: nanoseconds });
            marked.regions[at].columns.push(Column {
                cpu: cpu as u32,
                seconds,
                calls: Some(calls),
                counts,
            });
        }
        marked
            .regions
            .iter_mut()
            .for_each(|region| region.columns.sort_by_key(|column| column.cpu));
        Ok(marked)
    }
}

/// A socket's counter that another thread has read gives no count.
fn counts<'a>(
    group: &Group,
    words: &[u64],
    errors: &[i32],
    failure: impl Fn(usize) -> Option<&'a str>,
    cpu: u32,
    has_moved: bool,
) -> Vec<Count> {
    let slots = slots(group);
    let count = |(at, event): (usize, &Event)| {
        if event.gauge {
            return Some(Count::absent(event, "markers read no sensors"));
        }
        let own = slots
            .iter()
            .zip(words.chunks(RECORD_SLOT))
            .zip(errors)
            .filter(|((slot, _), _)| slot.at == at);
        let mut sum: Option<Reading> = None;
        for ((Slot { perf, .. }, words), error) in own {
            if let [1, count, enabled, running] = *words {
                let sum = sum.get_or_insert_default();
                sum.count = sum.count.wrapping_add(count);
                sum.running = sum.running.saturating_add(running);
                sum.enabled = sum.enabled.max(enabled);
            } else if event.indirect && perf.serves(cpu) {
                let own = if *error != 0 { NOT_PINNED } else { NOT_WATCHED };
                let why = failure(at).or(perf.cpu.is_none().then_some(own));
                return why.map(|why| Count::absent(event, why));
            } else if has_moved && perf.cpu.is_some() && perf.serves(cpu) {
                return Some(Count::absent(event, MOVED));
            } else if *error != 0 && (perf.cpu.is_none() || perf.serves(cpu)) {
                let error = io::Error::from_raw_os_error(*error);
                let why = explain_event(&error, perf, perf.cpu.is_some());
                return Some(Count::absent(event, why.to_string()));
            }
        }
        let mut count = count_of(event, sum?);
        count.scope = if event.is_shared() { Scope::Socket } else { Scope::Task };
        Some(count)
    };
    group.events.iter().enumerate().filter_map(count).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_threads_that_follow_each_other_add_up() {
        let nanoseconds = |spans: &[[u64; 3]]| {
            let spans = spans.iter().map(|&[start, stop, inside]| Span { start, stop, inside });
            let (name, columns) = Default::default();
            (Region { name, group: 0, columns, spans: spans.collect() }.seconds() * 1e9).round()
        };
        assert_eq!(nanoseconds(&[[0, 10, 7], [1, 12, 9]]), 9.0);
        assert_eq!(nanoseconds(&[[20, 30, 5], [0, 10, 7], [1, 12, 9], [21, 29, 6]]), 15.0);
        // A main thread, beside workers that come and go.
        assert_eq!(nanoseconds(&[[0, 30, 4], [1, 10, 9], [11, 20, 9]]), 18.0);
    }
}
