//! Names the owners of each program's memory.

use std::collections::{BTreeMap, HashMap};

use perfrig_sdk::account::{Activity, Allocator, Growth, Heap, Owner, OwnerPath, Place};

use super::namer::Namer;
use super::places::{allocator_call, own_callers};
use crate::library::allocates;
use crate::watch::heap::{Amount, Kept, Summary};
use crate::watch::{Doing, Watch};

const MOST_PROGRAMS: usize = 4;
const MOST_OWNERS: usize = 30;
const MOST_PATHS: usize = 8;
const MOST_CALLERS: usize = 12;
/// Of a list's bytes. Lighter stacks get no names.
const LEAST_SHARE: f64 = 0.0005;

type Holders = Vec<(Option<u32>, Amount)>;

/// What a line holds, and the bytes by its callers and by what it calls.
type Line = (Amount, HashMap<Vec<String>, f64>, BTreeMap<String, f64>);

/// The processes that are shown, with their commands.
pub struct Shown(Vec<(u32, Kept)>);

fn risen(summary: &Summary) -> Holders {
    let amount = |bytes| Amount { allocated: bytes, expected: bytes, ..Amount::default() };
    summary
        .rise
        .iter()
        .flat_map(|it| &it.holders)
        .map(|(node, bytes)| (*node, amount(*bytes)))
        .collect()
}

fn notable(holders: &Holders) -> impl Iterator<Item = (u32, &Amount)> {
    let least = LEAST_SHARE * holders.iter().map(|(_, amount)| amount.expected).sum::<f64>();
    let heavy = holders.iter().filter(move |(_, amount)| amount.allocated >= least);
    heavy.filter_map(|(node, amount)| Some(((*node)?, amount)))
}

impl Shown {
    pub fn of(watch: &Watch) -> Self {
        let mut all =
            Vec::from_iter(watch.threads.heaps.so_far(&watch.threads.programs, watch.looked));
        all.sort_by_key(|(_, kept)| std::cmp::Reverse(kept.largest.resident));
        // The one with the most page faults may be small.
        let most = all.iter().map(|(_, kept)| kept.largest.faulted).max();
        let others = all.split_off(MOST_PROGRAMS.min(all.len()));
        all.extend(others.into_iter().find(|(_, kept)| Some(kept.largest.faulted) == most));
        Self(all)
    }

    pub fn nodes(&self) -> impl Iterator<Item = u32> {
        let summaries =
            self.0.iter().flat_map(|(_, kept)| kept.growing.iter().chain([&kept.largest]));
        let lists = summaries.flat_map(|it| [it.holders.clone(), it.turnover.clone(), risen(it)]);
        lists.flat_map(|list| Vec::from_iter(notable(&list).map(|(node, _)| node)))
    }

    pub fn named(&self, namer: &mut Namer, rank: Option<u32>) -> Vec<Heap> {
        let mut heaps = Vec::new();
        for (command, kept) in &self.0 {
            let other = Some(&kept.largest)
                .filter(|it| kept.growing.as_ref().is_none_or(|fastest| fastest.pid != it.pid));
            // Only the fastest tells of the growth, so that it is counted once.
            let growing = kept.growing.iter().map(|it| (it, Some(kept.growths)));
            for (summary, growths) in growing.chain(other.map(|it| (it, None))) {
                let mut heap = namer.heap(*command, summary, growths);
                heap.rank = rank;
                heaps.push(heap);
            }
        }
        heaps
    }
}

/// Whether it is a function that maps the pool of an allocator which has names of its own.
fn fills_pool(name: &str) -> bool {
    let starts = [
        "_rjem_",
        "je_",
        "_mi_",
        "mi_os_",
        "mi_arena_",
        "mi_reserve_",
        "tcmalloc::",
        "rml::",
        "snmalloc::",
    ];
    starts.iter().any(|start| name.starts_with(start))
}

impl Namer<'_, '_> {
    /// A sample in perfrig's wrapper has no call path of its own, but goes with the call too.
    pub fn is_in_allocator(&mut self, node: u32) -> bool {
        let path = self.builder.path(node);
        let code = self.builder.codes.functions.get(&self.builder.stacks.tree[node].frame);
        allocator_call(&self.builder.profile, path).is_some()
            || code.is_some_and(|code| allocates(&code.function.name))
    }

    fn is_pool(&mut self, node: u32) -> bool {
        let path = self.builder.path(node);
        let profile = &self.builder.profile;
        profile.stack(path).any(|path| fills_pool(&profile.frame_of(path).name))
    }

    /// Also gives the bytes in allocators' pools, which it leaves out.
    fn owners(&mut self, command: u32, holders: &Holders) -> (Vec<Owner>, f64) {
        let mut lines = BTreeMap::<Place, Line>::new();
        let mut pooled = 0.0;
        for (node, amount) in notable(holders) {
            if self.is_pool(node) {
                pooled += amount.expected;
                continue;
            }
            let doing = Doing { node: Some(node), ..Doing::anywhere(command, Activity::Paging) };
            let (mut place, path) = (self.describe(doing).1, self.builder.path(node));
            let call = std::mem::take(&mut place.call);
            (place.caller, place.library, place.python) = Default::default();
            let (sum, paths, calls) = lines.entry(place).or_default();
            sum.add(amount, 1.0);
            let callers = own_callers(&self.builder.profile, &self.owners, self.owners.of(path));
            let mut callers = Vec::from_iter(callers.map(|it| it.to_string()));
            callers.dedup();
            callers.truncate(MOST_CALLERS);
            *paths.entry(callers).or_default() += amount.expected;
            *calls.entry(call).or_default() += amount.allocated;
        }
        let mut owners =
            Vec::from_iter(lines.into_iter().map(|(mut place, (sum, paths, calls))| {
                let main = calls.into_iter().find(|(_, bytes)| *bytes > 0.5 * sum.allocated);
                place.call = main.map(|(call, _)| call).unwrap_or_default();
                owner(place, &sum, paths)
            }));
        owners.sort_by(|a, b| b.held().total_cmp(&a.held()));
        owners.truncate(MOST_OWNERS);
        (owners, pooled)
    }

    fn heap(&mut self, command: u32, summary: &Summary, growths: Option<(u32, f64)>) -> Heap {
        let mut heap = Heap::default();
        heap.program.clone_from(&self.watch.threads.programs.commands[command]);
        (heap.seconds, heap.resident_bytes) = (summary.seconds, summary.resident as f64);
        heap.faulted_bytes = summary.faulted as f64;
        (heap.allocator, heap.history) = (summary.allocator, summary.history.clone());
        let (owners, pooled) = self.owners(command, &summary.holders);
        let held = summary.holders.iter().map(|(_, amount)| amount.expected).sum::<f64>() - pooled;
        (heap.owners, heap.peak_seconds) = (owners, summary.peak_seconds);
        heap.held_bytes = summary.peak_seconds.map(|_| held.max(0.0));
        heap.turnover = self.owners(command, &summary.turnover).0;
        if pooled > 0.1 * heap.resident_bytes {
            heap.allocator = Allocator::Linked;
        }
        heap.caveats.extend(self.caveat(heap.allocator, summary.has_lost));
        heap.growth = summary.rise.as_ref().zip(growths).map(|(rise, growths)| {
            let mut growth = Growth::default();
            (growth.seconds, growth.bytes, growth.last_bytes) =
                (rise.seconds, rise.bytes, rise.last_bytes);
            (growth.processes, growth.all_bytes_per_second) = growths;
            growth.owners = self.owners(command, &risen(summary)).0;
            growth
        });
        heap
    }

    fn caveat(&self, allocator: Allocator, has_lost: bool) -> Option<String> {
        Some(match allocator {
            Allocator::Unknown => {
                let why = self.watch.threads.heaps.why_unsampled.as_deref();
                format!(
                    "allocations were not sampled: {}",
                    why.unwrap_or("the process has not loaded perfrig's library")
                )
            }
            Allocator::Linked => {
                "what an allocator inside the program's own file hands out has no owners; \
                link it as a shared library to get them"
                    .into()
            }
            _ if has_lost => {
                "perfrig fell behind, and has missed blocks being allocated or freed".into()
            }
            _ => return None,
        })
    }
}

fn owner(place: Place, sum: &Amount, paths: HashMap<Vec<String>, f64>) -> Owner {
    let mut owner = Owner::default();
    (owner.bytes, owner.blocks) = (sum.allocated.round(), sum.blocks.round());
    owner.touched_bytes =
        Some(sum.expected.max(0.0).round()).filter(|bytes| *bytes < 0.95 * sum.allocated);
    (owner.error_bytes, owner.is_mapped) =
        (sum.variance.max(0.0).sqrt().round(), sum.mapped > 0.5 * sum.allocated);
    owner.paths = Vec::from_iter(paths.into_iter().map(|(callers, bytes)| {
        let mut path = OwnerPath::default();
        (path.callers, path.bytes) = (callers, bytes.max(0.0).round());
        path
    }));
    owner.paths.sort_by(|a, b| b.bytes.total_cmp(&a.bytes).then(a.callers.cmp(&b.callers)));
    owner.paths.truncate(MOST_PATHS);
    owner.place = place;
    let main = owner.paths.first().filter(|path| path.bytes > 0.9 * sum.expected);
    owner.place.caller = main.and_then(|path| path.callers.first().cloned()).unwrap_or_default();
    owner
}
