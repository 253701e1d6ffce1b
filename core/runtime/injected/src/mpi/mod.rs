//! MPI. Every argument of its C functions fits a word, so one set of wrappers serves any library;
//! only counting bytes needs to know which it is.
#![allow(unsafe_code)]

mod arguments;
mod calls;
mod collectives;
mod completion;
mod library;
mod requests;
mod traffic;

pub use calls::WRAPPERS;
pub use library::prepare;

use self::arguments::{Arguments, Bytes};
use self::library::Library;
use self::traffic::Traffic;
use crate::layout::kind;
use crate::process;
use crate::regions::{Region, stack_here};
use crate::thread::Thread;
use crate::wrapper::Real;

struct Call {
    region: Region,
    traffic: Traffic,
    /// Whether it is MPI 4's form with 64-bit counts.
    large: bool,
}

#[inline(never)]
fn measure(call: &Call, real: &Real, words: &mut [u64]) -> u64 {
    // SAFETY: the arguments are the caller's own, or have a status in place of an ignored one.
    let invoke = |words: &[u64]| unsafe { real.call(words) };
    // MPI's own use of MPI belongs to the outer call.
    let Some(thread) = Thread::this().filter(|thread| thread.in_mpi.get() == 0) else {
        return invoke(words);
    };
    let stack = stack_here();
    thread.in_mpi.set(stack);
    let visit = call.region.open(thread, Some(stack));
    if let Traffic::Abort = call.traffic {
        process::this().inspect(|process| process.aborted.set(1));
    }
    let (result, bytes) = match Library::known() {
        Some(library) => {
            traffic::count(call.traffic, Arguments { library, words, large: call.large }, &invoke)
        }
        None => (
            invoke(words),
            matches!(call.traffic, Traffic::None | Traffic::Init).then(Bytes::default),
        ),
    };
    match (bytes, visit.filter(|visit| visit.node.kind.get() == kind::NAMED)) {
        (Some(bytes), Some(visit)) => {
            visit.node.first.add(bytes.sent);
            visit.node.second.add(bytes.received);
        }
        (None, _) => call.region.mark_uncounted(),
        _ => {}
    }
    visit.inspect(|visit| visit.close());
    thread.in_mpi.set(0);
    result
}
