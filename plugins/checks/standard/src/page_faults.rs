//! Memory that goes back to the kernel and is taken again, so that each page faults many times.

use perfrig_sdk::Options;
use perfrig_sdk::account::{Allocator, Entry, Heap, Owner};
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit};
use perfrig_settings::format::count;

use crate::group::{Group, Stake};
use crate::owners::{allocated_in, blocks, bytes, frees, heaps, paging, process, to_change};
use crate::python::is_python;
use crate::times::{AT_STAKE, Times};
use crate::words::{in_call, is_own_code, place};

export_check!(PageFaults, "page_faults", "Memory that is returned and taken again");

/// How many times over the process has taken its largest size.
const LEAST_ROUNDS: f64 = 3.0;
/// Python makes new objects for everything, so a sixth of its time in page faults is usual.
const AT_STAKE_IN_PYTHON: Limit = AT_STAKE.at(0.25);
const LEAST_SECONDS: f64 = 0.1;
/// glibc gives further threads heaps of this size, and maps what does not fit.
const THREADS_HEAP: f64 = (64 << 20) as f64;

/// The variables with which glibc keeps freed blocks of this size. Other allocators mostly do so anyway.
fn keeping(size: f64, has_threads: bool) -> String {
    // A threshold for mappings cannot be over 32 MiB, and setting one variable fixes the other's value.
    let always = "MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=68719476736";
    match has_threads {
        false => always.into(),
        true if size < THREADS_HEAP => format!("{always} MALLOC_TOP_PAD_={THREADS_HEAP}"),
        true => format!("{always} MALLOC_ARENA_MAX=1"),
    }
}

/// The lines whose blocks were freed again, if those can account for the faults. One that has
/// allocated far more than ever faulted gets its memory back from the allocator.
fn renewers(heap: &Heap) -> Vec<&Owner> {
    let (likely, larger): (Vec<_>, Vec<_>) =
        heap.turnover.iter().partition(|it| it.bytes < 1.5 * heap.faulted_bytes);
    let is_enough =
        |all: &Vec<&Owner>| all.iter().map(|it| it.bytes).sum::<f64>() > 0.4 * heap.faulted_bytes;
    [likely, larger].into_iter().find(is_enough).unwrap_or_default()
}

fn gives_back(entry: &Entry) -> bool {
    entry.allocator_seconds > 0.0 && frees(&entry.place)
        || ["munmap", "madvise"].iter().any(|name| entry.place.call.ends_with(name))
}

fn finding(times: &Times, heap: &Heap) -> Option<Finding> {
    let (faults, rounds) = (paging(times.evidence, heap), heap.faulted_bytes / heap.resident_bytes);
    // Each page must be taken once.
    let saved = faults.seconds() * (1.0 - 1.0 / rounds);
    let limit =
        if faults.entries().any(|it| is_python(&it.place)) { AT_STAKE_IN_PYTHON } else { AT_STAKE };
    let is_large = rounds >= LEAST_ROUNDS && saved >= LEAST_SECONDS && times.reaches(limit, saved);
    let (owners, returns) = (renewers(heap), faults.filter(gives_back));
    // Forks and mapped files make pages fault again too.
    if !is_large
        || !faults.has_enough_samples()
        || owners.is_empty() && !returns.has_enough_samples()
    {
        return None;
    }
    let is_mapped = match owners.first() {
        Some(main) => main.is_mapped,
        None => returns.sum(|it| it.allocator_seconds) < 0.5 * returns.seconds(),
    };
    let mut text = format!(
        "The kernel gave {} at least {} of fresh pages, {} times the most that it held.",
        process(heap),
        bytes(heap.faulted_bytes),
        count(rounds.round())
    );
    let at = owners.first().map(|owner| &owner.place).or(returns.main().map(|it| &it.place))?;
    match owners.first() {
        Some(main) => {
            text += &format!(
                " About {} were allocated and freed in {}.",
                blocks(main),
                allocated_in(main)
            );
            let others = owners.iter().skip(1).filter(|it| it.bytes > 0.3 * main.bytes).take(3);
            if let Some(others) =
                others.map(|it| place(&it.place)).reduce(|all, next| format!("{all}; {next}"))
            {
                text += &format!(" So were others in {others}.");
            }
        }
        None => text += &format!(" Memory is returned {}.", in_call(at)),
    }
    let touching: Group =
        faults.filter(|it| it.allocator_seconds < 0.5 * it.seconds && !gives_back(it));
    if let Some(main) = touching.main().filter(|it| is_own_code(&it.place)) {
        text += &format!(" The most faults come in {}.", place(&main.place));
    }
    text += &times.line_hint([at]);
    let line = owners.first().map_or(place(at), |owner| to_change(owner));
    let in_code = is_own_code(at).then(|| match at.file.ends_with(".py") {
        true if is_mapped => format!(
            "Make fewer objects at a time in {line}: use a generator or an array, or keep them."
        ),
        true => format!(
            "Make the arrays or buffers of {line} once and fill them again, as with NumPy's out=."
        ),
        false => format!("Allocate the memory of {line} once, and use it again."),
    });
    let size = owners.first().map_or(0.0, |main| main.bytes / main.blocks.max(1.0));
    let has_threads = times.evidence.tasks().any(|task| task.peak_threads > Some(1.0));
    let is_glibcs = heap.allocator == Allocator::Glibc && !is_mapped;
    let settings = is_glibcs.then(|| keeping(size, has_threads));
    let advice = match (settings, in_code) {
        (Some(settings), Some(code)) => {
            format!("{code} Or have the allocator keep freed memory: export {settings}.")
        }
        (Some(settings), None) => {
            format!("Have the allocator keep freed memory: export {settings}.")
        }
        (None, code) => code?,
    };
    let mut stake = Stake::default();
    stake.add(saved, &faults);
    let title = format!(
        "Memory is returned and taken again, and its page faults take {}",
        times.of_run(faults.seconds())
    );
    Some(times.finding(stake, title, text, advice))
}

struct PageFaults;

impl Check for PageFaults {
    const ORDER: u32 = 23;
    const LIMITS: &[Limit] = &[AT_STAKE];

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        let times = Times::new(evidence)?;
        let mut programs = std::collections::BTreeSet::new();
        let largest = heaps(evidence).filter(|heap| programs.insert(&heap.program));
        Ok(largest.filter_map(|heap| finding(&times, heap)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::planted::*;

    fn faulting(rounds: f64, turnover: f64, is_mapped: bool) -> Evidence {
        let (mut heap, mut owner) = (Heap::default(), Owner::default());
        (owner.place, owner.bytes) = (entry(Paging, "step", 5, 0.0).place, turnover);
        (owner.blocks, owner.is_mapped) = (100.0, is_mapped);
        (heap.program, heap.allocator, heap.turnover) =
            ("solver".into(), Allocator::Glibc, vec![owner]);
        (heap.resident_bytes, heap.faulted_bytes) = (1e8, rounds * 1e8);
        let mut evidence = run([entry(Paging, "fill", 9, 40.0), entry(Computing, "fill", 9, 60.0)]);
        evidence.account.as_mut().unwrap().heaps = vec![heap];
        evidence
    }

    #[test]
    fn the_settings_are_advised_only_for_the_allocators_own_blocks() {
        let (share, words) = only(plugin, &faulting(10.0, 1e9, false));
        assert!(
            share == 36.0
                && words.contains("MALLOC_MMAP_MAX_")
                && words.contains("step (solver.c:5)")
        );
        assert!(!only(plugin, &faulting(10.0, 1e9, true)).1.contains("MALLOC"));
    }

    #[test]
    fn python_needs_a_larger_share() {
        let with = |seconds| {
            let mut evidence = faulting(10.0, 1e9, false);
            let account = evidence.account.as_mut().unwrap();
            let faults = account.entries.iter_mut().find(|it| it.activity == Paging).unwrap();
            (faults.seconds, faults.place.python) =
                (seconds, Some(perfrig_sdk::account::PythonPart::Native));
            findings(plugin, &evidence).len()
        };
        assert_eq!([with(20.0), with(40.0)], [0, 1]);
    }

    #[test]
    fn a_first_touch_and_faults_without_freeing_are_left_alone() {
        assert_eq!(findings(plugin, &faulting(1.0, 1e8, false)), []);
        assert_eq!(findings(plugin, &faulting(10.0, 1e7, false)), []);
    }
}
