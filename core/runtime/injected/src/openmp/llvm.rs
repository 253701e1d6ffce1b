//! LLVM's and Intel's libomp, through OpenMP's interface for tools (OMPT).
#![allow(unsafe_code)]

use core::ffi::{c_char, c_int};

use super::team::{self, Team};
use super::{IMPLICIT_BARRIER, begin_team, end_team, join_team};
use crate::layout::{Node, Word, kind};
use crate::objects::Object;
use crate::regions::{Region, stack_here};
use crate::sites::Local;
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
    data: Word,
}

/// What `library` should call in place of `ompt_start_tool`. There can be only one tool.
pub fn tool(library: &Object) -> Option<u64> {
    extern "C" fn start() -> &'static Tool {
        extern "C" fn finalize() {}
        static TOOL: Tool = Tool { initialize, finalize, data: Word::zero() };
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

/// The word that the library keeps for each region: a node's address, or a team's plus one.
#[repr(transparent)]
struct Kept(Word);

impl Kept {
    fn get(&self) -> (Option<&'static Node>, Option<&'static Team>) {
        let address = self.0.get();
        // SAFETY: `parallel_begin` has set it, and neither of the two is ever freed.
        unsafe {
            match address % 2 {
                0 => ((address as *const Node).as_ref(), None),
                _ => {
                    let team = &*((address - 1) as *const Team);
                    (team.node.get(), Some(team))
                }
            }
        }
    }
}

extern "C" fn parallel_begin(_: u64, _: u64, kept: &Kept, _: u32, _: c_int, code: u64) {
    let node = begin_team(code.saturating_sub(1), None).map(|visit| visit.node);
    let team = Local::this().and_then(|local| team::fork(local, false, stack_here(), [0; 2]));
    team.inspect(|team| team.node.set(node));
    let of_node = node.map_or(0, |node| core::ptr::from_ref(node) as u64);
    kept.0.set(team.map_or(of_node, |team| core::ptr::from_ref(team) as u64 + 1));
}

extern "C" fn parallel_end(kept: &Kept) {
    if let Some(local) = Local::this() {
        // A team of one has no barrier at its end.
        if local.member.barriers.get() == 0 {
            team::arrive(local);
        }
        team::join(local);
    }
    kept.get().0.inspect(|region| end_team(region));
}

extern "C" fn implicit_task(
    edge: c_int,
    kept: Option<&Kept>,
    _: u64,
    threads: u32,
    number: u32,
    flags: c_int,
) {
    let Some(kept) = kept.filter(|_| edge == BEGIN && flags & TASK_IMPLICIT != 0) else { return };
    let (region, team) = kept.get();
    region.filter(|_| number != 0).and_then(|region| join_team(region, number.into()));
    if let Some(local) = Local::this().filter(|_| number != 0 || team.is_some()) {
        local.member.is_inside.set(1);
        team::enter(local, team, number.into(), threads.into());
    }
}

extern "C" fn sync_region(what: c_int, edge: c_int) {
    let region = match what {
        1 | 3 => &BARRIER,
        2 | 4 | 8..=10 => &IMPLICIT_BARRIER,
        5 => &TASKWAIT,
        _ => return,
    };
    match Local::this().filter(|_| what != 5) {
        Some(local) if edge == BEGIN => team::arrive(local),
        Some(local) => team::resume(local, stack_here()),
        None => {}
    }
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
