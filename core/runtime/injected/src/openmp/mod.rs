//! OpenMP. A worker's calls hang under the node of the thread that began the parallel region.
//!
//! A worker does not come back from the barrier that ends a region until the next one begins. So
//! its nodes stay open, and the first thread notes in them when the team really ended.
#![allow(unsafe_code)]

mod brief;
mod gnu;
mod llvm;
mod team;

use core::iter::successors;

pub use brief::BRIEF;
pub use gnu::{WRAPPERS, is_gnu};
pub use llvm::tool;

use crate::layout::{Link, Node, kind};
use crate::regions::{Region, Visit, stack_here};
use crate::shared;
use crate::thread::Thread;
use crate::tree::Callee;

static IMPLICIT_BARRIER: Region = Region::new("openmp,implicit barrier,!$omp implicit barrier");

fn next_worker(node: &Node) -> &Link<Node> {
    // SAFETY: in nodes of kind `PARALLEL` and `WORKER`, which are all that get here, this word is
    // used only as such a link.
    unsafe { &*core::ptr::from_ref(&node.second).cast() }
}

/// `code` is an address on the directive's line.
fn begin_team(code: u64, stack: Option<u64>) -> Option<Visit> {
    Visit::open(Thread::this()?, Callee { kind: kind::PARALLEL, address: code }, stack)
}

fn join_team(region: &'static Node, number: u64) -> Option<()> {
    let thread = Thread::this()?;
    thread.exclusively(stack_here(), Thread::close_all);
    let root = thread.root.get()?;
    if root.address.get() == 0 {
        root.address.set(number + 1);
    }
    let share = Callee { kind: kind::WORKER, address: region.id.get().into() };
    let worker = Visit::open(thread, share, None)?.node;
    if worker.kind.get() == kind::WORKER {
        worker.first.set(0);
        worker.depth.set(region.depth.get());
        if region.kind.get() == kind::PARALLEL {
            next_worker(region).push(worker, next_worker(worker));
        }
    }
    Some(())
}

fn end_team(region: &Node) {
    if region.kind.get() == kind::PARALLEL {
        let (time, first) = (shared::now(), next_worker(region).get());
        next_worker(region).set(None);
        successors(first, |worker| next_worker(worker).get())
            .for_each(|worker| worker.first.set(time));
    }
    if let Some(thread) = Thread::existing() {
        thread.exclusively(stack_here(), |thread| thread.close_through(region, None));
    }
}
