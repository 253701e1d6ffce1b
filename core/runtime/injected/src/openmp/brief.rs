//! The calls that take a lock or fetch iterations, in both libraries. They can be far shorter than
//! a reading of the clock, so where they follow each other closely only some are timed.
#![allow(unsafe_code)]

use super::team;
use crate::regions::{Region, stack_here};
use crate::site_layout::site_kind::{LOCK, SCHEDULE};
use crate::sites::{Local, mix, now};
use crate::wrapper::{Real, Wrapper, wrap};

const ALL_TIMED: u64 = 1000;
/// Some 3 to 10 µs.
const CLOSE_TICKS: u64 = 10_000;
/// On average, one in half as many is timed.
const MOST_PASSED: u64 = 64;
/// Taking a lock that nobody has is no waiting.
const FREE_LOCK_TICKS: u64 = 100;
/// A longer wait is too rare to stand for others.
const LONGEST_USUAL: u64 = 3_000_000;

#[inline(never)]
fn timed(local: &Local, kind: u8, text: &'static str, real: &Real, arguments: &[u64]) -> u64 {
    let [left, passed, last, count] = &local.member.brief[usize::from(kind == LOCK)];
    let site = local.site(kind, text, stack_here());
    let (before, start) = (now(), now());
    // SAFETY: the arguments are the caller's own.
    let result = unsafe { real.call(arguments) };
    // Less what reading the clock takes.
    let ticks = now().saturating_sub(start).saturating_sub(start.saturating_sub(before));
    let ticks = ticks.saturating_sub(if kind == LOCK { FREE_LOCK_TICKS } else { 0 });
    if let Some(site) = site {
        site.visits.add(1 + passed.get());
        site.ticks.add(ticks + passed.get() * ticks.min(LONGEST_USUAL));
    }
    let is_close = start.saturating_sub(last.get()) < CLOSE_TICKS * (1 + passed.get());
    count.add(1);
    passed.set(if is_close && count.get() > ALL_TIMED {
        mix(count.get()) % MOST_PASSED
    } else {
        0
    });
    left.set(passed.get());
    last.set(start);
    result
}

#[inline(always)]
fn now_and_then(kind: u8, text: &'static str, real: &Real, arguments: &[u64]) -> u64 {
    if let Some(local) = Local::this() {
        let [left, ..] = &local.member.brief[usize::from(kind == LOCK)];
        if left.get() == 0 {
            return timed(local, kind, text, real, arguments);
        }
        left.set(left.get() - 1);
    }
    // SAFETY: the arguments are the caller's own.
    unsafe { real.call(arguments) }
}

macro_rules! lock {
    ($name:literal, $arguments:tt, $text:expr) => {
        wrap!($name, $arguments, |real, arguments| {
            static REGION: Region = Region::new($text);
            REGION.around(|| now_and_then(LOCK, REGION.text, real, arguments))
        })
    };
}

macro_rules! next {
    ($name:literal, $arguments:tt) => {
        wrap!($name, $arguments, |real, arguments| now_and_then(SCHEDULE, NEXT, real, arguments))
    };
}

macro_rules! task {
    ($name:literal, $arguments:tt) => {
        wrap!($name, $arguments, |real, arguments| {
            team::note_task();
            // SAFETY: the arguments are the caller's own.
            unsafe { real.call(arguments) }
        })
    };
}

const CRITICAL: &str = "openmp,critical,!$omp critical";
const ORDERED: &str = "openmp,ordered,!$omp ordered";
const SET_LOCK: &str = "openmp,wrapper,omp_set_lock";
const SET_NEST_LOCK: &str = "openmp,wrapper,omp_set_nest_lock";
const NEXT: &str = "openmp,loop,!$omp for";

pub static BRIEF: &[Wrapper] = &[
    lock!("GOMP_critical_start", [], CRITICAL),
    lock!("GOMP_critical_name_start", [a], CRITICAL),
    lock!("GOMP_atomic_start", [], "openmp,critical,!$omp atomic"),
    lock!("GOMP_ordered_start", [], ORDERED),
    lock!("__kmpc_critical", [a b c], CRITICAL),
    lock!("__kmpc_critical_with_hint", [a b c d], CRITICAL),
    lock!("__kmpc_ordered", [a b], ORDERED),
    lock!("omp_set_lock", [a], SET_LOCK),
    lock!("omp_set_lock_", [a], SET_LOCK),
    lock!("omp_set_nest_lock", [a], SET_NEST_LOCK),
    lock!("omp_set_nest_lock_", [a], SET_NEST_LOCK),
    next!("GOMP_loop_dynamic_next", [a b]),
    next!("GOMP_loop_nonmonotonic_dynamic_next", [a b]),
    next!("GOMP_loop_guided_next", [a b]),
    next!("GOMP_loop_nonmonotonic_guided_next", [a b]),
    next!("GOMP_loop_runtime_next", [a b]),
    next!("GOMP_loop_nonmonotonic_runtime_next", [a b]),
    next!("GOMP_loop_maybe_nonmonotonic_runtime_next", [a b]),
    next!("GOMP_loop_ull_dynamic_next", [a b]),
    next!("GOMP_loop_ull_nonmonotonic_dynamic_next", [a b]),
    next!("GOMP_loop_ull_maybe_nonmonotonic_runtime_next", [a b]),
    next!("__kmpc_dispatch_next_4", [a b c d e f]),
    next!("__kmpc_dispatch_next_4u", [a b c d e f]),
    next!("__kmpc_dispatch_next_8", [a b c d e f]),
    next!("__kmpc_dispatch_next_8u", [a b c d e f]),
    task!("GOMP_task", [a b c d e f g h i j]),
    task!("GOMP_taskloop", [a b c d e f g h i j k]),
    task!("GOMP_taskloop_ull", [a b c d e f g h i j k]),
    task!("__kmpc_omp_task_alloc", [a b c d e f]),
];
