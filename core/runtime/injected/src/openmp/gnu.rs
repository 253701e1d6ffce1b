//! GCC's libgomp, which has no interface for tools, so its entry points are wrapped.
#![allow(unsafe_code)]

use super::team;
use super::{IMPLICIT_BARRIER, begin_team, end_team, join_team};
use crate::layout::Node;
use crate::objects::Object;
use crate::regions::{Region, stack_here};
use crate::sites::Local;
use crate::thread::Thread;
use crate::waits::timed;
use crate::wrapper::{Real, Wrapper, wrap};

static THREAD_NUMBER: Real = Real::unknown();
static THREADS: Real = Real::unknown();
static LEVEL: Real = Real::unknown();

/// LLVM's library has the same entry points, but reports through its own interface. Of several
/// copies of GCC's, as Python's packages bring, only the first is wrapped.
pub fn is_gnu(caller: &Object) -> bool {
    let prepare = || {
        let number = caller.resolve(c"omp_get_thread_num")?;
        if THREAD_NUMBER.0.get() == 0 {
            let (library, llvm) = (Object::holding(number)?, caller.resolve(c"__kmpc_fork_call"));
            if llvm.is_some_and(|address| library.range().contains(&address)) {
                return None;
            }
            THREADS.resolve(caller, c"omp_get_num_threads")?;
            LEVEL.resolve(caller, c"omp_get_level")?;
            THREAD_NUMBER.0.set(number);
        }
        Some(THREAD_NUMBER.0.get() == number)
    };
    prepare() == Some(true)
}

fn ask(function: &Real) -> u64 {
    // SAFETY: `is_gnu` has resolved it, and it takes no arguments.
    (unsafe { function.call(&[]) } as u32).into()
}

#[repr(C)]
struct Start {
    /// `GOMP_parallel_reductions` looks for this at the start of the data.
    reductions: u64,
    body: extern "C" fn(data: u64),
    data: u64,
    region: Option<&'static Node>,
    team: Option<&'static team::Team>,
}

extern "C" fn work_in(start: &Start) {
    let number = ask(&THREAD_NUMBER);
    start.region.filter(|_| number != 0).and_then(|region| join_team(region, number));
    let local = start.team.and_then(|_| Local::this());
    local.inspect(|local| team::enter(local, start.team, number, ask(&THREADS)));
    (start.body)(start.data);
    if let Some(local) = local {
        team::arrive(local);
        local.member.team.set(0);
    }
    start.region.and(Thread::existing()).and_then(|thread| IMPLICIT_BARRIER.open(thread, None));
}

/// The first two arguments are the region's body and its data.
#[inline(never)]
fn parallel(real: &Real, arguments: &mut [u64], has_reductions: bool) -> u64 {
    let [body, data, ..] = arguments else { return 0 };
    let (stack, local) = (stack_here(), Local::this());
    let region = begin_team(*body, Some(stack)).map(|visit| visit.node);
    let team =
        local.and_then(|local| team::fork(local, ask(&LEVEL) > 0, stack, [*body, real.0.get()]));
    let team = team.filter(|team| team.is_watched());
    // SAFETY: the arguments are the caller's own, but for a body and data that suit each other.
    let result = unsafe {
        let start = Start {
            reductions: if has_reductions { (*data as *const u64).read() } else { 0 },
            body: core::mem::transmute::<u64, extern "C" fn(u64)>(*body),
            data: *data,
            region,
            team,
        };
        if region.is_some() || team.is_some() {
            (*body, *data) = (work_in as *const () as u64, core::ptr::from_ref(&start) as u64);
        }
        real.call(arguments)
    };
    local.and_then(team::join);
    region.inspect(|region| end_team(region));
    result
}

#[inline(never)]
fn barrier(region: &Region, real: &Real) -> u64 {
    let local = Local::this();
    local.inspect(|local| team::arrive(local));
    // SAFETY: it takes no arguments.
    let result = region.around(|| unsafe { real.call(&[]) });
    local.inspect(|local| team::resume(local, stack_here()));
    result
}

macro_rules! barrier {
    ($name:literal, $text:expr) => {
        wrap!($name, [], |real, _arguments| {
            static REGION: Region = Region::new($text);
            let _: &[u64; 0] = _arguments;
            barrier(&REGION, real)
        })
    };
}

macro_rules! team {
    ($name:literal, $arguments:tt) => {
        wrap!($name, $arguments, |real, arguments| parallel(real, arguments, false))
    };
}

const BARRIER: &str = "openmp,barrier,!$omp barrier";
const IMPLICIT: &str = "openmp,implicit barrier,!$omp implicit barrier";

pub static WRAPPERS: [Wrapper; 20] = [
    team!("GOMP_parallel", [a b c d]),
    wrap!("GOMP_parallel_reductions", [a b c d], |real, arguments| parallel(real, arguments, true)),
    team!("GOMP_parallel_sections", [a b c d e]),
    team!("GOMP_parallel_loop_static", [a b c d e f g h]),
    team!("GOMP_parallel_loop_dynamic", [a b c d e f g h]),
    team!("GOMP_parallel_loop_guided", [a b c d e f g h]),
    team!("GOMP_parallel_loop_nonmonotonic_dynamic", [a b c d e f g h]),
    team!("GOMP_parallel_loop_nonmonotonic_guided", [a b c d e f g h]),
    team!("GOMP_parallel_loop_runtime", [a b c d e f g]),
    team!("GOMP_parallel_loop_nonmonotonic_runtime", [a b c d e f g]),
    team!("GOMP_parallel_loop_maybe_nonmonotonic_runtime", [a b c d e f g]),
    barrier!("GOMP_barrier", BARRIER),
    barrier!("GOMP_barrier_cancel", BARRIER),
    barrier!("GOMP_loop_end", IMPLICIT),
    barrier!("GOMP_loop_end_cancel", IMPLICIT),
    barrier!("GOMP_sections_end", IMPLICIT),
    barrier!("GOMP_sections_end_cancel", IMPLICIT),
    // Only those that do not run the section wait here, so it is a pause and no barrier.
    wrap!("GOMP_single_copy_start", [], |real, arguments| {
        static REGION: Region = Region::new(IMPLICIT);
        // SAFETY: it takes no arguments.
        team::paused(|| REGION.around(|| unsafe { real.call(arguments) }))
    }),
    timed!("GOMP_taskwait", [], "openmp,barrier,!$omp taskwait"),
    timed!("GOMP_taskgroup_end", [], "openmp,barrier,!$omp taskgroup"),
];
