//! LLVM's and Intel's libomp, through OpenMP's interface for tools (OMPT).
#![allow(unsafe_code)]

use core::ffi::{c_char, c_int};

use super::{IMPLICIT_BARRIER, begin_team, end_team, join_team};
use crate::layout::{Link, Node, kind};
use crate::objects::Object;
use crate::regions::{Region, stack_here};
use crate::sys;
use crate::thread::Thread;
use crate::tree::is_collapse;

const PARALLEL_BEGIN: c_int = 3;
const PARALLEL_END: c_int = 4;
const IMPLICIT_TASK: c_int = 7;
const SYNC_REGION: c_int = 23;
const BEGIN: c_int = 1;
const TASK_IMPLICIT: c_int = 2;

static BARRIER: Region = Region::new("openmp,barrier,!$omp barrier");
static TASKWAIT: Region = Region::new("openmp,barrier,!$omp taskwait");

type SetCallback = extern "C" fn(event: c_int, callback: *const ()) -> c_int;
type Lookup = extern "C" fn(name: *const c_char) -> Option<SetCallback>;

#[repr(C)]
struct Tool {
    initialize: extern "C" fn(Lookup) -> c_int,
    finalize: extern "C" fn(),
    data: crate::layout::Word,
}

/// What `library` should call in place of `ompt_start_tool`. There can be only one tool.
pub fn tool(library: &Object) -> Option<u64> {
    extern "C" fn start() -> &'static Tool {
        extern "C" fn finalize() {}
        static TOOL: Tool = Tool { initialize, finalize, data: crate::layout::Word::zero() };
        &TOOL
    }
    let is_own = library.range().contains(&library.resolve(c"ompt_start_tool")?);
    let is_asked_for = sys::variable(c"OMP_TOOL_LIBRARIES").is_some_and(|list| !list.is_empty());
    (is_own && !is_asked_for).then_some(start as *const () as u64)
}

extern "C" fn initialize(lookup: Lookup) -> c_int {
    let Some(set_callback) = lookup(c"ompt_set_callback".as_ptr()) else { return 0 };
    set_callback(PARALLEL_BEGIN, parallel_begin as *const ());
    set_callback(PARALLEL_END, parallel_end as *const ());
    set_callback(IMPLICIT_TASK, implicit_task as *const ());
    set_callback(SYNC_REGION, sync_region as *const ());
    1
}

extern "C" fn parallel_begin(_: u64, _: u64, region: &Link<Node>, _: u32, _: c_int, code: u64) {
    region.set(begin_team(code.saturating_sub(1), None).map(|visit| visit.node));
}

extern "C" fn parallel_end(region: &Link<Node>) {
    region.get().inspect(|region| end_team(region));
}

extern "C" fn implicit_task(
    edge: c_int,
    region: Option<&Link<Node>>,
    _: u64,
    _: u32,
    number: u32,
    flags: c_int,
) {
    if edge == BEGIN && number != 0 && flags & TASK_IMPLICIT != 0 {
        region.and_then(Link::get).and_then(|region| join_team(region, number.into()));
    }
}

extern "C" fn sync_region(what: c_int, edge: c_int) {
    let region = match what {
        1 | 3 => &BARRIER,
        2 | 4 | 8..=10 => &IMPLICIT_BARRIER,
        5 => &TASKWAIT,
        _ => return,
    };
    let Some(thread) = Thread::existing() else { return };
    if edge == BEGIN {
        region.open(thread, None);
        return;
    }
    thread.exclusively(stack_here(), |thread| {
        let has_ended = |node: &Node| node.kind.get() == kind::WORKER && node.first.get() != 0;
        if thread.open_nodes().last().is_some_and(has_ended) {
            return thread.close_all();
        }
        let wait = thread.open_nodes().find(|node| node.kind.get() != kind::FUNCTION);
        let is_wait = |node: &&Node| {
            node.kind.get() == kind::NAMED || (is_collapse(node) && node.stack.get() % 2 == 1)
        };
        wait.filter(is_wait).inspect(|node| thread.close_through(node, None));
    });
}
