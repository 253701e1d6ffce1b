//! Sentences on who holds memory, for the checks of memory.

use perfrig_sdk::account::{Activity, Growth, Heap, Kind, Owner, Place};
use perfrig_sdk::check::{Evidence, Limit};
use perfrig_settings::format::{count, percent, quantity};

use crate::group::Group;
use crate::times::Times;
use crate::words::{is_own_code, name, place};

/// An owner with less of the whole is not named.
const LEAST_SHARE: f64 = 0.1;
const MOST_NAMED: usize = 3;
const LARGEST_ARENA: f64 = 1048576.0;
const LEAST_GROWTH: f64 = 48.0 * 1048576.0;
pub const GROWTH: Limit = Limit::new("growth until the end", LEAST_GROWTH, "B");
const LEAST_SECONDS: f64 = 0.8;

pub fn heaps(evidence: &Evidence) -> impl Iterator<Item = &Heap> {
    evidence.account.iter().flat_map(|account| &account.heaps)
}

pub fn frees(place: &Place) -> bool {
    place.call.ends_with("free") || place.call.starts_with("operator delete")
}

pub fn bytes(amount: f64) -> String {
    quantity(amount, "B")
}

/// As in `rank 3` or `python3`.
pub fn process(heap: &Heap) -> String {
    heap.rank.map_or(name(&heap.program), |rank| format!("rank {rank}"))
}

/// The caller on the heaviest path, and whether that has most of the memory.
fn main_caller(owner: &Owner) -> Option<(String, bool)> {
    let caller = owner.paths.first()?.callers.first().filter(|_| is_own_code(&owner.place))?;
    let paths = owner.paths.iter().filter(|path| path.callers.first() == Some(caller));
    Some((name(caller), paths.map(|path| path.bytes).sum::<f64>() > 0.5 * owner.held()))
}

/// As in `grow (list.c:9), called from load (io.c:40)`.
pub fn allocated_in(owner: &Owner) -> String {
    match main_caller(owner) {
        Some((caller, true)) => format!("{}, called from {caller}", place(&owner.place)),
        Some((caller, false)) => {
            format!("{}, called from {caller} and other lines", place(&owner.place))
        }
        None => place(&owner.place),
    }
}

/// The line to change. That is the caller's, if the owner only wraps the allocator for many.
pub fn to_change(owner: &Owner) -> String {
    match main_caller(owner).filter(|_| owner.place.function.to_lowercase().contains("alloc")) {
        Some((caller, true)) => caller,
        Some((caller, false)) => format!("{caller} and the other callers"),
        None => place(&owner.place),
    }
}

/// Those that have a good part of `whole`, by more than a few samples.
pub fn main_owners(owners: &[Owner], whole: f64) -> impl Iterator<Item = &Owner> {
    owners
        .iter()
        .take(MOST_NAMED)
        .filter(move |it| it.held() >= LEAST_SHARE * whole && it.error_bytes < 0.5 * it.bytes)
}

/// As in `700 MiB (88%) in load (io.c:40); 90 MiB (11%) in main (app.c:7)`.
pub fn listed(owners: &[Owner], whole: f64) -> Option<String> {
    let each = main_owners(owners, whole).map(|owner| {
        let share = percent((owner.held() / whole).min(1.0));
        format!("{} ({share}) in {}", bytes(owner.held()), allocated_in(owner))
    });
    each.reduce(|all, next| format!("{all}; {next}"))
}

/// As in `4,000 blocks of 2 MiB`.
pub fn blocks(owner: &Owner) -> String {
    format!("{} blocks of {}", count(owner.blocks), bytes(owner.bytes / owner.blocks.max(1.0)))
}

/// The page faults of a process's program.
pub fn paging<'a>(evidence: &'a Evidence, heap: &Heap) -> Group<'a> {
    let all = evidence
        .account
        .as_ref()
        .map(|account| Group::of(account, |it| it.activity == Activity::Paging));
    all.unwrap_or_default().filter(|entry| entry.place.program == heap.program)
}

/// Where the samples name nobody: why, and where the pages were first touched.
pub fn without_owners(evidence: &Evidence, heap: &Heap) -> String {
    let why = heap.caveats.first().map_or("no one line has a tenth of it", String::as_str);
    let faults = paging(evidence, heap);
    let lines = faults.split_by(|entry| (&entry.place.function, entry.place.line));
    let main = lines
        .iter()
        .find(|line| line.has_enough_samples() && line.seconds() > 0.5 * faults.seconds());
    let touched = main.and_then(Group::main).filter(|entry| is_own_code(&entry.place));
    let touched =
        touched.map(|it| format!(" Most new pages were first touched in {}.", place(&it.place)));
    format!("No owner is named: {why}.{}", touched.unwrap_or_default())
}

/// The process that grew fastest, of those that lived for most of the run.
pub fn growing(evidence: &Evidence) -> Option<(&Heap, &Growth)> {
    let lasting = heaps(evidence).filter(|heap| heap.seconds >= 0.5 * measured_seconds(evidence));
    let all = lasting.filter_map(|heap| Some((heap, heap.growth.as_ref()?)));
    all.max_by(|a, b| a.1.bytes_per_second().total_cmp(&b.1.bytes_per_second()))
}

/// If perfrig was killed, the account ends at its last save, and the rest is not attributed.
fn measured_seconds(evidence: &Evidence) -> f64 {
    let whole = evidence.account().map(|it| it.seconds() * (1.0 - it.share(Kind::Other)));
    whole.unwrap_or(evidence.wall_seconds)
}

/// The same, if it is too much and too long to be a part of the program's start.
pub fn lasting_growth(evidence: &Evidence) -> Option<(&Heap, &Growth)> {
    let times = Times::new(evidence).ok()?;
    growing(evidence).filter(|(heap, it)| {
        let is_import = it.owners.first().is_some_and(|main| main.place.call.starts_with("import"));
        !is_import
            && GROWTH.at(LEAST_GROWTH.max(LEAST_SHARE * it.last_bytes)).is_reached_by(it.bytes)
            && times.on_cpus(heap.seconds) >= LEAST_SECONDS
    })
}

/// As in `20 MiB a second`.
pub fn rate(bytes_per_second: f64) -> String {
    let units = [(1.0, "a second"), (60.0, "a minute"), (3600.0, "an hour")];
    let unit = units.iter().find(|(seconds, _)| bytes_per_second * seconds >= 1048576.0);
    let (seconds, unit) = unit.unwrap_or(&units[2]);
    format!("{} {unit}", bytes(bytes_per_second * seconds))
}

/// A sentence on how far the main owner's line can be trusted, if Python's arenas are most of it.
pub fn arena_doubt(owners: &[Owner]) -> &'static str {
    let is_arenas = |it: &&Owner| it.is_mapped && it.bytes <= 1.1 * LARGEST_ARENA * it.blocks;
    match owners.first().filter(is_arenas).is_some_and(|it| it.place.file.ends_with(".py")) {
        true => {
            " That is where Python needed more room for small objects. Those that stay may be made on \
             another line of that loop, which a run with PYTHONMALLOC=malloc tells."
        }
        false => "",
    }
}

/// What to do about a growth.
pub fn stop_growth(growth: &Growth) -> String {
    let main = main_owners(&growth.owners, growth.bytes).next().filter(|it| is_own_code(&it.place));
    let what = main.map_or("what is allocated in each step".into(), |it| {
        format!("what is allocated in {}", to_change(it))
    });
    match main.is_some_and(|owner| owner.place.file.ends_with(".py")) {
        true => format!(
            "Find the list, dictionary or cache that keeps {what}. Drop what is no longer needed, or \
             write it to a file as it comes."
        ),
        false => format!(
            "Free {what} once it is no longer needed, use one buffer again, or write results to a \
             file as they come."
        ),
    }
}
