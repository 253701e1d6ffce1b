//! GCC's libgomp, which has no interface for tools, so its entry points are wrapped.
#![allow(unsafe_code)]

use super::{IMPLICIT_BARRIER, begin_team, end_team, join_team};
use crate::layout::Node;
use crate::objects::Object;
use crate::regions::stack_here;
use crate::thread::Thread;
use crate::waits::timed;
use crate::wrapper::{Real, Wrapper, wrap};

static THREAD_NUMBER: Real = Real::unknown();

/// LLVM's library has the same entry points, but reports through its own interface.
pub fn is_gnu(caller: &Object) -> bool {
    let llvm = caller.resolve(c"__kmpc_fork_call");
    let holds = |library: &Object, address: Option<u64>| {
        address.is_some_and(|address| library.range().contains(&address))
    };
    let parallel = caller.resolve(c"GOMP_parallel");
    !Object::all().any(|library| holds(&library, llvm) && holds(&library, parallel))
        && THREAD_NUMBER.resolve(caller, c"omp_get_thread_num").is_some()
}

#[repr(C)]
struct Team {
    /// `GOMP_parallel_reductions` looks for this at the start of the data.
    reductions: u64,
    body: extern "C" fn(data: u64),
    data: u64,
    region: &'static Node,
}

extern "C" fn work_in(team: &Team) {
    // SAFETY: `is_gnu` has resolved it, and it takes no arguments.
    let number = unsafe { THREAD_NUMBER.call(&[]) } as u32;
    if number != 0 {
        join_team(team.region, number.into());
    }
    (team.body)(team.data);
    Thread::existing().and_then(|thread| IMPLICIT_BARRIER.open(thread, None));
}

/// The first two arguments are the region's body and its data.
#[inline(never)]
fn parallel(real: &Real, arguments: &mut [u64], has_reductions: bool) -> u64 {
    let [body, data, ..] = arguments else { return 0 };
    let visit = begin_team(*body, Some(stack_here()));
    // SAFETY: the arguments are the caller's own, but for a body and data that suit each other.
    unsafe {
        let Some(region) = visit.map(|visit| visit.node) else { return real.call(arguments) };
        let reductions = if has_reductions { (*data as *const u64).read() } else { 0 };
        let team = Team {
            reductions,
            body: core::mem::transmute::<u64, extern "C" fn(u64)>(*body),
            data: *data,
            region,
        };
        (*body, *data) = (work_in as *const () as u64, core::ptr::from_ref(&team) as u64);
        let result = real.call(arguments);
        end_team(region);
        result
    }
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
    timed!("GOMP_barrier", [], BARRIER),
    timed!("GOMP_barrier_cancel", [], BARRIER),
    timed!("GOMP_loop_end", [], IMPLICIT),
    timed!("GOMP_loop_end_cancel", [], IMPLICIT),
    timed!("GOMP_sections_end", [], IMPLICIT),
    timed!("GOMP_sections_end_cancel", [], IMPLICIT),
    timed!("GOMP_single_copy_start", [], IMPLICIT),
    timed!("GOMP_taskwait", [], "openmp,barrier,!$omp taskwait"),
    timed!("GOMP_taskgroup_end", [], "openmp,barrier,!$omp taskgroup"),
];
