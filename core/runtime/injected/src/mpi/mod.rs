//! MPI. Every argument of its C functions fits a word, so one set of wrappers serves any library;
//! only counting bytes needs to know which it is.
#![allow(unsafe_code)]

mod arguments;
mod calls;
mod channels;
mod collectives;
mod communicators;
mod completion;
mod heap;
mod library;
mod pending;
mod record;
mod requests;
mod traffic;

pub use calls::WRAPPERS;
pub use library::prepare;

use self::arguments::{Arguments, Bytes};
use self::library::Library;
use self::record::Record;
use self::traffic::Traffic;
use crate::layout::kind;
use crate::process;
use crate::regions::Region;
use crate::sites::Local;
use crate::thread::Thread;
use crate::wrapper::Real;

/// A word of each call's frame. An exception leaves that to be overwritten.
const IN_CALL: u64 = 0x6c6c_6163_2d69_706d;

struct Call {
    region: Region,
    traffic: Traffic,
    /// Whether it is MPI 4's form with 64-bit counts.
    large: bool,
}

#[inline(never)]
fn measure(call: &Call, real: &Real, words: &mut [u64]) -> u64 {
    let (thread, local, mark) = (Thread::this(), Local::this(), IN_CALL);
    let stack = core::hint::black_box(core::ptr::from_ref(&mark)) as u64;
    // SAFETY: it lies above this frame, on the stack that an earlier call of this thread had.
    let is_under_way =
        |outer: u64| stack < outer && unsafe { (outer as *const u64).read_volatile() } == IN_CALL;
    // MPI's own use of MPI belongs to the outer call. An exception may have left an earlier one.
    let is_nested = thread.is_some_and(|thread| thread.in_mpi.get() != 0)
        || local.is_some_and(|local| is_under_way(local.in_mpi.get()));
    if is_nested || (thread.is_none() && local.is_none()) {
        // SAFETY: the arguments are the caller's own.
        return unsafe { real.call(words) };
    }
    let note_call = |stack| {
        thread.inspect(|thread| thread.in_mpi.set(stack));
        local.inspect(|local| local.in_mpi.set(stack));
    };
    note_call(stack);
    let visit = thread.and_then(|thread| call.region.open(thread, Some(stack)));
    if let Traffic::Abort = call.traffic {
        process::this().inspect(|process| process.aborted.set(1));
    }
    let record = local.and_then(|local| Record::begin(local, call.region.text, stack));
    let invoke = |words: &[u64]| {
        // SAFETY: the arguments are the caller's own, or have a status in place of an ignored one.
        let result = unsafe { real.call(words) };
        record.iter().for_each(Record::stop);
        result
    };
    let (result, bytes) = match Library::known() {
        Some(library) => {
            let arguments = Arguments { library, words, large: call.large };
            traffic::count(call.traffic, arguments, &invoke, record.as_ref())
        }
        None => (invoke(words), call.traffic.moves_nothing().then(Bytes::default)),
    };
    let is_setup = matches!(call.traffic, Traffic::Init | Traffic::Finalize);
    record.iter().for_each(|record| record.finish(bytes, is_setup));
    match (bytes, visit.filter(|visit| visit.node.kind.get() == kind::NAMED)) {
        (Some(bytes), Some(visit)) => {
            visit.node.first.add(bytes.sent);
            visit.node.second.add(bytes.received);
        }
        (None, _) => call.region.mark_uncounted(),
        _ => {}
    }
    visit.inspect(|visit| visit.close());
    note_call(0);
    result
}
