//! The beginning and the end of a process, and its forks.

use crate::layout::{Byte, MAX_DEPTH, Process, Word, kind};
use crate::process::{THIS, note_unrecorded, this};
use crate::thread::{self, Thread};
use crate::tree::{Callee, Entered};
use crate::{shared, sys};

pub fn start() -> Option<()> {
    shared::connect()?;
    thread::prepare()?;
    let (thread, process) = record(None)?;
    process.visit_cost.set(calibrate(thread));
    thread.counters.start_again(thread.root.get()?);
    sys::pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    Some(())
}

/// What perfrig's own start took is not the program's time.
pub fn start_clock() {
    this()
        .filter(|process| process.start.get() == 0)
        .inspect(|process| process.start.set(shared::now()));
}

pub extern "C" fn exits() {
    // After a fork that ran no handlers, this is still the parent's record.
    this()
        .filter(|process| process.pid.get() == sys::getpid() as u32)
        .inspect(|process| process.exit.set(shared::now()));
}

fn record(parent: Option<&Process>) -> Option<(&'static Thread, &'static Process)> {
    let thread = Thread::empty()?;
    let process = thread.arena.add(kind::PROCESS, |process: &Process, id| {
        process.id.set(id);
        process.pid.set(sys::getpid() as u32);
        process.parent.set(parent.map_or(0, |parent| parent.id.get()));
        process.visit_cost.set(parent.map_or(0, |parent| parent.visit_cost.get()));
    });
    let Some(process) = process else {
        note_unrecorded();
        return None;
    };
    thread.begin(process.id.get());
    thread.root.get()?.first.set(1);
    THIS.set(Some(process));
    shared::announce(process.id.get());
    Some((thread, process))
}

/// The cost of a visit, in thousandths of a tick. The probe is in no module, so perfrig drops it.
fn calibrate(thread: &Thread) -> u64 {
    const VISITS: u64 = 250;
    let batch = |_| {
        let start = shared::now();
        (0..VISITS).for_each(|_| probe());
        shared::now().wrapping_sub(start) * 1000 / VISITS
    };
    let tracing = thread.trace_next.get();
    thread.trace_next.set(0);
    let cost = (0..8).map(batch).min().unwrap_or(0);
    thread.trace_next.set(tracing);
    cost
}

fn probe() {
    #[cfg(target_arch = "x86_64")]
    crate::x86::perfrig_probe();
    #[cfg(not(target_arch = "x86_64"))]
    for hook in [crate::hooks::enter_function, crate::hooks::leave_function] {
        core::hint::black_box(hook)(1, 2, 1);
    }
}

struct OpenCall {
    kind: Byte,
    address: Word,
    stack: Word,
}

/// The forking thread's open calls, from the innermost. Its nodes are no good for this, since the
/// parent goes on changing them.
static OPEN_CALLS: [OpenCall; MAX_DEPTH as usize + 8] =
    [const { OpenCall { kind: Byte::zero(), address: Word::zero(), stack: Word::zero() } };
        MAX_DEPTH as usize + 8];
static OPEN_COUNT: Word = Word::zero();
static FORK_LOCK: sys::Lock = sys::Lock::new();

extern "C" fn before_fork() {
    FORK_LOCK.acquire();
    OPEN_COUNT.set(0);
    for (node, call) in Thread::existing().into_iter().flat_map(Thread::open_nodes).zip(&OPEN_CALLS)
    {
        let Callee { kind, address } = Callee::of(node);
        call.kind.set(if kind == kind::SPARE { kind::TOO_MANY } else { kind });
        call.address.set(address);
        call.stack.set(node.stack.get());
        OPEN_COUNT.add(1);
    }
}

extern "C" fn after_fork_in_parent() {
    FORK_LOCK.release();
}

/// The child starts inside its parent's calls, which count as no visits of its own.
extern "C" fn after_fork_in_child() {
    let parent = this();
    THIS.set(None);
    shared::disown_chunks();
    thread::forget_all();
    if let Some((thread, _)) = parent.and_then(|parent| record(Some(parent))) {
        start_clock();
        thread.exclusively(u64::MAX, |thread| {
            for call in OPEN_CALLS.iter().take(OPEN_COUNT.get() as usize).rev() {
                let callee = Callee { kind: call.kind.get(), address: call.address.get() };
                if let Some(Entered::Node(node) | Entered::Collapsed(node)) =
                    thread.enter(callee, call.stack.get())
                {
                    node.visits.set(0);
                }
            }
        });
    }
    FORK_LOCK.release();
}
