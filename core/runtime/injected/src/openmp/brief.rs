//! The calls that take a lock or fetch iterations, in both libraries. They can be far shorter than
//! a reading of the clock, so where they follow each other closely only some are timed.
#![allow(unsafe_code)]

use super::team;
use crate::clock;
use crate::regions::{Region, stack_here};
use crate::site_layout::site_kind::{LOCK, SCHEDULE};
use crate::sites::{Local, Member, mix, now};
use crate::sys::unnoticed;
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
/// How long ago a thread may have asked the kernel about itself. More often would slow it.
const FRESH_TICKS: u64 = 1_000_000;
/// The part of the past from which a thread's share of a CPU is taken.
const RECENT_NANOSECONDS: u64 = 200_000_000;
/// Less of a difference between the two clocks may come from reading them.
const LEAST_LOST_NANOSECONDS: u64 = 10_000;

#[derive(PartialEq)]
enum Lately {
    Ran,
    Slept,
    /// It has not slept, but has lost its CPU to another thread or another virtual machine.
    Preempted,
}

/// How often this thread has slept, its nanoseconds on a CPU, and the time.
fn usage() -> [u64; 3] {
    const RUSAGE_THREAD: i32 = 1;
    const VOLUNTARY_SWITCHES: usize = 16;
    const CLOCK_THREAD_CPUTIME_ID: i32 = 3;
    unsafe extern "C" {
        safe fn getrusage(who: i32, usage: &mut [u64; 18]) -> i32;
        fn clock_gettime(clock: i32, time: *mut [i64; 2]) -> i32;
    }
    let (mut usage, mut time) = ([0; 18], [0; 2]);
    unnoticed(|| {
        getrusage(RUSAGE_THREAD, &mut usage);
        // SAFETY: on 64-bit Linux a `timespec` is two such numbers.
        unsafe { clock_gettime(CLOCK_THREAD_CPUTIME_ID, &mut time) };
    });
    let on_cpu = time[0] as u64 * 1_000_000_000 + time[1] as u64;
    [usage[VOLUNTARY_SWITCHES], on_cpu, clock::nanoseconds()]
}

/// What has become of the thread since it last asked.
#[cold]
fn ask(member: &Member) -> Lately {
    let mut added = usage();
    for (new, old) in added.iter_mut().zip(&member.usage) {
        let before = old.get();
        old.set(*new);
        *new = new.saturating_sub(before);
    }
    let ([slept, on_cpu, awake], is_first) = (added, member.asked.get() == 0);
    member.asked.set(now());
    if slept > 0 || is_first {
        return Lately::Slept;
    }
    let has_lost = awake > on_cpu + LEAST_LOST_NANOSECONDS;
    let (on_cpu, awake) = (member.on_cpu.get() + on_cpu, member.awake.get() + awake);
    let fading = 1 + awake / RECENT_NANOSECONDS;
    member.on_cpu.set(on_cpu / fading);
    member.awake.set(awake / fading);
    if has_lost { Lately::Preempted } else { Lately::Ran }
}

/// What a timed call adds for itself and `others`, and what it takes back. `reading` is the length
/// of a timing with nothing in it.
///
/// The clock makes a timed call far longer than the others, and so far likelier to be hit by a
/// preemption or an interrupt. Multiplied, those would outweigh the calls.
fn estimate(member: &Member, others: u64, ticks: u64, whole: u64, reading: u64) -> [u64; 2] {
    let is_long = whole.max(reading) > CLOSE_TICKS;
    let lately = if is_long { ask(member) } else { Lately::Ran };
    // The time without a CPU is spread evenly over what the thread does instead.
    let stretch = member.awake.get() as f64 / member.on_cpu.get().max(1) as f64;
    let stretch = if lately == Lately::Slept { 1.0 } else { stretch.max(1.0) };
    let all = |ticks: u64| (stretch * (ticks + others * ticks.min(LONGEST_USUAL)) as f64) as u64;
    match lately {
        Lately::Preempted => [0; 2],
        // The kernel does not count interrupts, but they hit the empty timing about as often.
        _ if is_long => [ticks, reading.saturating_sub(whole)].map(all),
        _ => [all(ticks), 0],
    }
}

#[inline(never)]
fn timed(local: &Local, kind: u8, text: &'static str, real: &Real, arguments: &[u64]) -> u64 {
    let member = &local.member;
    let [left, passed, last, count] = &member.brief[usize::from(kind == LOCK)];
    let site = local.site(kind, text, stack_here());
    let (others, mut before) = (passed.get(), now());
    if others > 0 && before.saturating_sub(member.asked.get()) > FRESH_TICKS {
        ask(member);
        before = now();
    }
    let start = now();
    // SAFETY: the arguments are the caller's own.
    let result = unsafe { real.call(arguments) };
    let (whole, reading) = (now().saturating_sub(start), start.saturating_sub(before));
    let ticks = whole.saturating_sub(reading + if kind == LOCK { FREE_LOCK_TICKS } else { 0 });
    if let Some(site) = site {
        let [more, less] =
            if others > 0 { estimate(member, others, ticks, whole, reading) } else { [ticks, 0] };
        site.visits.add(1 + others);
        site.ticks.set((site.ticks.get() + more).saturating_sub(less));
    }
    let is_close = start.saturating_sub(last.get()) < CLOSE_TICKS * (1 + others);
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
