//! The driver's functions that are wrapped. Most have a second form, in which stream 0 is the
//! calling thread's own.
//!
//! Those that allocate and free are left alone: UCX rewrites their code, and cannot do that to a wrapper.
#![allow(unsafe_code)]

use core::sync::atomic::Ordering::Relaxed;

use super::copies::Memory::{self, Gpu};
use super::copies::{FLAT, SOLID, batch, copy, described};
use super::record::{CAPTURES, Work, counted};
use crate::site_layout::gpu_call::{FILL, GRAPH, KERNEL, WAIT};
use crate::wrapper::{Wrapper, wrap};

const THREADS_STREAM: u64 = 2;

fn kernel(handle: u64, stream: u64) -> Work {
    Work { kernel: handle, launches: true, ..Work::new(KERNEL, Some(stream)) }
}

fn graph(stream: u64) -> Work {
    Work { launches: true, ..Work::new(GRAPH, Some(stream)) }
}

/// # Safety
/// It is null, or a `CUlaunchConfig`.
unsafe fn stream_of(config: u64) -> u64 {
    // SAFETY: the caller's promise. The stream follows seven numbers.
    unsafe { (config as *const [u64; 5]).as_ref() }.map_or(0, |words| words[4])
}

fn fill(count: u64, size: u64, stream: Option<u64>) -> Work {
    Work { bytes: count.wrapping_mul(size), ..Work::new(FILL, stream) }
}

fn wait() -> Work {
    Work { waits: true, ..Work::new(WAIT, None) }
}

fn in_threads_stream(work: Work) -> Work {
    Work { stream: work.stream.map(|it| if it == 0 { THREADS_STREAM } else { it }), ..work }
}

macro_rules! work {
    ($name:expr, [$($argument:ident)*], $work:expr) => {
        wrap!($name, [$($argument)*], |real, arguments| {
            // SAFETY: the arguments are the caller's own, and as the driver's header has them.
            unsafe { counted(real, arguments, $work) }
        })
    };
}

/// `$then` runs after a call that has succeeded.
macro_rules! after {
    ($name:expr, $arguments:tt, $then:expr) => {
        wrap!($name, $arguments, |real, arguments| {
            // SAFETY: as above.
            unsafe {
                let result = real.call(arguments);
                if result as u32 == 0 {
                    $then;
                }
                result
            }
        })
    };
}

macro_rules! table {
    ([$($single:expr,)*] [$($name:literal $end:literal $arguments:tt $work:expr;)*] [$($capture:literal $with:tt $step:expr;)*]) => {
        &[
            $($single,)*
            $(work!($name, $arguments, $work), work!(concat!($name, $end), $arguments, in_threads_stream($work)),)*
            $(after!($capture, $with, step($step)), after!(concat!($capture, "_ptsz"), $with, step($step)),)*
        ]
    };
}

fn step(by: i64) {
    let _ = CAPTURES.0.fetch_update(Relaxed, Relaxed, |count| count.checked_add_signed(by));
}

/// # Safety
/// The driver has just written a function's address there.
unsafe fn replace(place: u64) {
    let place = place as *mut u64;
    // SAFETY: the caller's promise.
    unsafe { wrapper_of(place.read()).inspect(|wrapper| place.write(*wrapper)) };
}

pub static WRAPPERS: &[Wrapper] = table!([
    after!("cuGetProcAddress", [a place c d], replace(place)),
    after!("cuGetProcAddress_v2", [a place c d e], replace(place)),
    after!("cuInit", [a], crate::sites::resume_after_fork()),
    work!("cuCtxSynchronize", [], wait()),
    work!("cuCtxSynchronize_v2", [a], wait()),
    work!("cuEventSynchronize", [a], wait()),

] [
    "cuStreamSynchronize" "_ptsz" [a] wait();
    "cuLaunchKernel" "_ptsz" [code b c d e f g h stream j k] kernel(code, stream);
    "cuLaunchCooperativeKernel" "_ptsz" [code b c d e f g h stream j] kernel(code, stream);
    "cuLaunchKernelEx" "_ptsz" [config code c d] kernel(code, stream_of(config));
    "cuGraphLaunch" "_ptsz" [a stream] graph(stream);
    "cuMemcpy" "_ptds" [to from bytes] copy(Memory::at(from), Memory::at(to), bytes, None);
    "cuMemcpyAsync" "_ptsz" [to from bytes stream] copy(Memory::at(from), Memory::at(to), bytes, Some(stream));
    "cuMemcpyHtoD_v2" "_ptds" [a from bytes] copy(Memory::of_host(from), Gpu, bytes, None);
    "cuMemcpyHtoDAsync_v2" "_ptsz" [a from bytes stream] copy(Memory::of_host(from), Gpu, bytes, Some(stream));
    "cuMemcpyDtoH_v2" "_ptds" [to b bytes] copy(Gpu, Memory::of_host(to), bytes, None);
    "cuMemcpyDtoHAsync_v2" "_ptsz" [to b bytes stream] copy(Gpu, Memory::of_host(to), bytes, Some(stream));
    "cuMemcpyDtoD_v2" "_ptds" [a b bytes] copy(Gpu, Gpu, bytes, None);
    "cuMemcpyDtoDAsync_v2" "_ptsz" [a b bytes stream] copy(Gpu, Gpu, bytes, Some(stream));
    "cuMemcpyPeer" "_ptds" [a b c d bytes] copy(Gpu, Gpu, bytes, None);
    "cuMemcpyPeerAsync" "_ptsz" [a b c d bytes stream] copy(Gpu, Gpu, bytes, Some(stream));
    "cuMemcpy2D_v2" "_ptds" [what] described(what, FLAT, None);
    "cuMemcpy2DUnaligned_v2" "_ptds" [what] described(what, FLAT, None);
    "cuMemcpy2DAsync_v2" "_ptsz" [what stream] described(what, FLAT, Some(stream));
    "cuMemcpy3D_v2" "_ptds" [what] described(what, SOLID, None);
    "cuMemcpy3DAsync_v2" "_ptsz" [what stream] described(what, SOLID, Some(stream));
    "cuMemcpy3DPeer" "_ptds" [what] described(what, SOLID, None);
    "cuMemcpy3DPeerAsync" "_ptsz" [what stream] described(what, SOLID, Some(stream));
    "cuMemcpyBatchAsync" "_ptsz" [to from sizes count e f g h stream] batch([to, from, sizes], count, stream);
    "cuMemcpyBatchAsync_v2" "_ptsz" [to from sizes count e f g stream] batch([to, from, sizes], count, stream);
    "cuMemsetD8_v2" "_ptds" [a b count] fill(count, 1, None);
    "cuMemsetD8Async" "_ptsz" [a b count stream] fill(count, 1, Some(stream));
    "cuMemsetD32_v2" "_ptds" [a b count] fill(count, 4, None);
    "cuMemsetD32Async" "_ptsz" [a b count stream] fill(count, 4, Some(stream));
] [
    "cuStreamBeginCapture_v2" [a b] 1;
    "cuStreamBeginCaptureToGraph" [a b c d e f] 1;
    "cuStreamEndCapture" [a b] -1;
]);

/// What takes the place of the driver's function at `address`.
pub fn wrapper_of(address: u64) -> Option<u64> {
    let found = WRAPPERS.iter().find(|wrapper| address != 0 && wrapper.real.0.get() == address);
    found.map(|wrapper| wrapper.function as u64)
}
