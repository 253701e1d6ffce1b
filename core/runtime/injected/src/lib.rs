//! The runtime that perfrig loads into a program that is instrumented, or that uses MPI, OpenMP or
//! CUDA. It keeps a call tree and the sites of each thread in memory that perfrig owns, and knows
//! nothing of names, filters or files.
//!
//! Hooks run anywhere: in signal handlers, inside `malloc`, in a forked child. So there is no
//! standard library, no lock that a hook waits for, and no failure that the program could notice.
#![no_std]

mod clock;
mod counters;
mod cuda;
mod hooks;
mod index;
mod intercept;
mod jumps;
#[allow(dead_code, reason = "some fields are only for perfrig")]
mod layout;
mod lifetime;
mod modules;
mod mpi;
mod objects;
mod openmp;
mod process;
mod regions;
mod shared;
#[allow(dead_code, reason = "some fields are only for perfrig")]
mod site_layout;
mod sites;
mod sys;
#[cfg(target_arch = "x86_64")]
mod tail_calls;
mod thread;
mod throttle;
mod trace;
mod tree;
mod user;
mod waits;
mod wrapper;
#[cfg(target_arch = "x86_64")]
mod x86;

static ATTACHING: sys::Lock = sys::Lock::new();
static TRIED_TO_START: layout::Byte = layout::Byte::zero();

/// Called by the first constructor of each instrumented module. 0 means that it is not measured.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
extern "C" fn perfrig_attach_1(hooks: &modules::Hooks) -> i32 {
    ATTACHING.with(|| attach(hooks)).flatten().is_some().into()
}

/// Called by the preloaded library: with 0 at the start, and later with an address in each library
/// that the program has just loaded.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
extern "C" fn perfrig_watch(
    address: u64,
    memory: &[u8; 64],
    python: Option<&'static sites::Python>,
) {
    let watch = || {
        if objects::Object::holding(address).is_some_and(|object| cuda::is_driver(&object)) {
            sites::resume_after_fork();
        }
        let header = sites::start(memory.split(|byte| *byte == 0).next()?, python)?;
        (if process::this().is_some() { &header.has_hooks } else { &header.is_watched }).set(1);
        intercept::wrap_parallel(address);
        Some(())
    };
    ATTACHING.with(watch);
    sys::dlerror();
}

fn attach(hooks: &modules::Hooks) -> Option<()> {
    if TRIED_TO_START.get() == 0 {
        TRIED_TO_START.set(1);
        #[cfg(target_arch = "x86_64")]
        x86::prepare();
        jumps::prepare();
        lifetime::start()?;
        let named = || sites::start(sys::variable(site_layout::VARIABLE)?, None);
        sites::header().or_else(named).inspect(|header| header.has_hooks.set(1));
    }
    modules::add(hooks)?;
    intercept::wrap_all();
    lifetime::start_clock();
    hooks.leave.set(hooks::leave_function as *const () as u64);
    hooks.enter.set(hooks::enter_function as *const () as u64);
    #[cfg(target_arch = "x86_64")]
    {
        hooks.freturn.set(x86::perfrig_freturn as *const () as u64);
        hooks.fentry.set(x86::perfrig_fentry as *const () as u64);
    }
    Some(())
}

#[allow(unsafe_code)]
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = lifetime::exits;

/// Nothing here indexes, divides or unwraps in a way that can fail, and a test holds it to that.
#[cfg(not(test))]
#[panic_handler]
fn on_panic(_: &core::panic::PanicInfo) -> ! {
    sys::abort()
}
