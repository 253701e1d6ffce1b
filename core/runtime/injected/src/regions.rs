//! Regions that are known by name instead of by address: calls into MPI, OpenMP and pthreads.

use crate::layout::{Link, Name, Node, kind};
use crate::thread::Thread;
use crate::tree::{Callee, Entered};

pub struct Region {
    /// "paradigm,role,name"
    pub text: &'static str,
    record: Link<Name>,
}

/// An address in the calling function's frame.
#[inline(always)]
pub fn stack_here() -> u64 {
    let local = 0u64;
    core::hint::black_box(core::ptr::from_ref(&local)) as u64
}

impl Region {
    pub const fn new(text: &'static str) -> Self {
        Self { text, record: Link::none() }
    }

    pub fn mark_uncounted(&self) {
        self.record.get().inspect(|name| name.uncounted.set(1));
    }

    pub fn known(&self) -> Option<&'static Name> {
        self.record.get()
    }

    /// Two threads may each make a record, which does no harm.
    pub fn record(&self, thread: &Thread) -> Option<&'static Name> {
        if self.record.get().is_none() {
            self.record.set(Some(thread.arena.add(kind::NAME, |name: &Name, id| {
                name.id.set(id);
                name.text.iter().zip(self.text.bytes()).for_each(|(place, byte)| place.set(byte));
            })?));
        }
        self.record.get()
    }

    fn callee(&self, thread: &Thread) -> Option<Callee> {
        Some(Callee { kind: kind::NAMED, address: self.record(thread)?.id.get().into() })
    }

    /// Without a `stack`, it stays open when the caller returns.
    pub fn open(&self, thread: &'static Thread, stack: Option<u64>) -> Option<Visit> {
        let callee = thread.exclusively(stack_here(), |thread| self.callee(thread))??;
        Visit::open(thread, callee, stack)
    }

    /// Only inside a measured call: libraries have helpers that wait all the time.
    #[inline(always)]
    pub fn around<T>(&self, call: impl FnOnce() -> T) -> T {
        let is_in_call =
            |thread: &&Thread| thread.in_mpi.get() == 0 && thread.open_nodes().next().is_some();
        let thread = Thread::existing().filter(is_in_call);
        let visit = thread.and_then(|thread| self.open(thread, Some(stack_here())));
        let result = call();
        visit.inspect(Visit::close);
        result
    }
}

/// It has no destructor, since exceptions and `longjmp` pass through the frames that hold it.
#[derive(Clone, Copy)]
pub struct Visit {
    thread: &'static Thread,
    pub node: &'static Node,
}

impl Visit {
    /// `None` inside a collapsed path, where there is nothing to close.
    pub fn open(thread: &'static Thread, callee: Callee, stack: Option<u64>) -> Option<Self> {
        thread.exclusively(stack_here(), |tree| {
            stack.inspect(|stack| tree.close_overrun(*stack));
            let was_collapsed = tree.current.get().is_some_and(crate::tree::is_collapse);
            match tree.enter(callee, stack.unwrap_or_else(|| tree.inherited_stack()))? {
                Entered::Node(node) => Some(Self { thread, node }),
                Entered::Collapsed(node) if !was_collapsed => Some(Self { thread, node }),
                _ => None,
            }
        })?
    }

    pub fn close(&self) {
        self.thread.exclusively(stack_here(), |tree| tree.close_through(self.node, None));
    }
}
