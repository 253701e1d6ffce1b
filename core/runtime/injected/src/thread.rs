//! What each thread keeps for itself, and how a hook gets at it.
#![allow(unsafe_code)]

use core::ptr;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::compiler_fence;

use crate::counters::ThreadCounters;
use crate::index::Index;
use crate::layout::{Byte, Half, Link, Node, Word, kind};
use crate::shared::{self, Arena};
use crate::{process, sys};

/// After this many threads, a new one goes on with the record of one that has ended.
const DISTINCT_THREADS: u64 = 256;
/// The C library calls destructors in up to four rounds, and the program's may be instrumented.
const DESTRUCTOR_ROUNDS: u8 = 3;
const NO_THREAD: u64 = 0;

static KEY: Half = Half::zero();
/// The address of a thread that records nothing.
static GONE: Word = Word::zero();
static STARTED: Word = Word::zero();
static ENDED: Link<Thread> = Link::none();
static ENDED_LOCK: sys::Lock = sys::Lock::new();

/// It lies in memory that a fork wipes, so that a child never writes to its parent's nodes.
#[repr(C)]
pub struct Thread {
    /// The stack pointer of the hook that is changing the tree, or 0.
    pub busy: Word,
    /// The innermost open node.
    pub current: Link<Node>,
    /// The addresses of the next trace event and of its chunk's last. 0 without a trace.
    pub trace_next: Word,
    pub trace_last: Word,
    pub root: Link<Node>,
    pub spare: Link<Node>,
    /// Records the signal handlers that run while this one is busy.
    pub handlers: Link<Thread>,
    /// The stack pointer of the MPI call that is under way, or 0.
    pub in_mpi: Word,
    pub arena: Arena,
    next_ended: Link<Thread>,
    rounds: Byte,
    pub spent: crate::throttle::Spent,
    pub counters: ThreadCounters,
    pub index: Index,
}

#[cfg(target_arch = "x86_64")]
fn thread_word() -> u64 {
    let word;
    // SAFETY: this reads the thread-local word that is defined in x86_hooks.s.
    unsafe {
        core::arch::asm!("mov {0}, [rip + perfrig_thread@gottpoff]", "mov {0}, fs:[{0}]", out(reg) word,
            options(nostack, readonly, preserves_flags));
    }
    word
}

#[cfg(target_arch = "x86_64")]
fn set_thread_word(word: u64) {
    // SAFETY: as above.
    unsafe {
        core::arch::asm!("mov {0}, [rip + perfrig_thread@gottpoff]", "mov fs:[{0}], {1}", out(reg) _, in(reg) word,
            options(nostack, preserves_flags));
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn thread_word() -> u64 {
    // A program without hooks has made no key.
    if GONE.get() == 0 { NO_THREAD } else { sys::pthread_getspecific(KEY.get()) }
}

#[cfg(not(target_arch = "x86_64"))]
fn set_thread_word(_: u64) {}

pub fn prepare() -> Option<()> {
    let mut key = 0;
    GONE.set(ptr::from_ref(Thread::empty()?) as u64);
    (sys::pthread_key_create(&mut key, thread_ends) == 0).then(|| KEY.set(key))
}

/// In a forked child.
pub fn forget_all() {
    STARTED.set(0);
    ENDED.set(None);
    ENDED_LOCK.release();
    bind(NO_THREAD);
}

fn bind(address: u64) {
    set_thread_word(address);
    sys::pthread_setspecific(KEY.get(), address);
}

extern "C" fn thread_ends(address: u64) {
    bind(address);
    let Some(thread) = Thread::existing() else { return bind(NO_THREAD) };
    // After `pthread_exit`, calls are still open.
    thread.exclusively(address, Thread::close_all);
    thread.rounds.add(1);
    if thread.rounds.get() >= DESTRUCTOR_ROUNDS {
        bind(NO_THREAD);
        // The C library may still call an instrumented `free`, which starts no new thread.
        set_thread_word(GONE.get());
        thread.root.get().inspect(|root| root.max.set(shared::now()));
        thread.rounds.set(0);
        thread.counters.close();
        ENDED_LOCK.with(|| ENDED.push(thread, &thread.next_ended));
    }
}

impl Thread {
    fn bound() -> Option<&'static Self> {
        // SAFETY: only `bind` sets the word, to null or to a thread, and those are never freed.
        unsafe { (thread_word() as *const Self).as_ref() }
    }

    /// `None` if this thread has not been measured so far.
    pub fn existing() -> Option<&'static Self> {
        Self::bound().filter(|thread| thread.current.get().is_some())
    }

    /// `None` if there is no memory, or after a fork that ran no handlers.
    pub fn this() -> Option<&'static Self> {
        if Self::bound().is_none() {
            let process = process::this()?;
            let reused = (STARTED.0.fetch_add(1, Relaxed) >= DISTINCT_THREADS).then(Self::reuse);
            match reused.flatten() {
                Some(thread) => thread.take_over(),
                None => Self::empty()?.begin(process.id.get()),
            }
        }
        Self::existing()
    }

    fn reuse() -> Option<&'static Self> {
        ENDED_LOCK.with(|| ENDED.get().inspect(|thread| ENDED.set(thread.next_ended.get())))?
    }

    fn take_over(&'static self) {
        self.root.get().inspect(|root| root.max.set(0));
        bind(ptr::from_ref(self) as u64);
    }

    pub fn empty() -> Option<&'static Self> {
        // SAFETY: the memory is large enough, aligned and never freed, and zeros are valid.
        let thread: &Self = unsafe { sys::map_private(size_of::<Self>() as u64)?.cast().as_ref() };
        thread.index.start();
        Some(thread)
    }

    /// Makes this the calling thread's. It stays so even if it cannot record.
    pub fn begin(&'static self, process: u32) {
        self.take_over();
        self.plant(kind::THREAD, process);
    }

    fn plant(&self, kind: u8, origin: u32) {
        let root = self.arena.add_node(kind, |root: &Node, id| {
            root.id.set(id);
            root.origin.set(origin.into());
            root.stack.set(u64::MAX);
            root.min.set(sys::thread_id());
        });
        let spare = root.and_then(|root| {
            self.arena.add(kind::SPARE, |spare: &Node, id| {
                spare.id.set(id);
                spare.parent_id.set(root.id.get());
            })
        });
        let (Some(header), Some(_)) = (shared::header(), spare) else {
            return process::note_unrecorded();
        };
        // Past the last event, so that the first asks for a chunk.
        self.trace_next.set((header.trace_chunk_limit.get() > 0).into());
        self.spare.set(spare);
        self.root.set(root);
        self.current.set(root);
    }

    /// Runs `work` on this thread's tree. A signal handler that has interrupted such work gets a
    /// tree of its own, which perfrig later joins to the place where it happened.
    #[inline(always)]
    pub fn exclusively<T>(
        &'static self,
        stack: u64,
        work: impl FnOnce(&'static Self) -> T,
    ) -> Option<T> {
        let thread = if self.busy.get() == 0 { self } else { self.for_handler(stack)? };
        thread.busy.set(stack);
        compiler_fence(SeqCst);
        let result = work(thread);
        compiler_fence(SeqCst);
        thread.busy.set(0);
        Some(result)
    }

    #[cold]
    fn for_handler(&'static self, stack: u64) -> Option<&'static Self> {
        let (mut outer, mut thread) = (self, self);
        while thread.busy.get() != 0 {
            outer = thread;
            if outer.handlers.get().is_none() {
                let new = Self::empty()?;
                outer.handlers.set(Some(new));
                new.plant(kind::HANDLERS, self.root.get()?.id.get());
            }
            thread = outer.handlers.get()?;
        }
        if matches!(thread.current.get()?.kind.get(), kind::HANDLERS | kind::INTERRUPTED) {
            thread.busy.set(stack);
            compiler_fence(SeqCst);
            thread.resume_under(outer.current.get()?);
        }
        Some(thread)
    }
}
