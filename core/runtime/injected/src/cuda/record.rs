//! Counts a call at its site, and notes the pauses between calls.
#![allow(unsafe_code)]

use core::sync::atomic::Ordering::{Relaxed, Release};

use super::driver;
use crate::layout::Word;
use crate::regions::stack_here;
use crate::site_layout::{GpuUse, PAUSE_TICKS, PAUSES, Site, site_kind};
use crate::sites::{Local, mix, now, process};
use crate::sys;
use crate::wrapper::Real;

const LONGEST_NAME: usize = 8000;
/// A site's GPU is looked up at so many first visits, and then at one in so many.
const DEVICE_EVERY: u64 = 64;

/// The graphs that are being captured. While there are none, no stream need be asked.
pub static CAPTURES: Word = Word::zero();

/// What a call asks of the GPU.
pub struct Work {
    pub text: &'static str,
    pub stream: Option<u64>,
    /// Whether it is a kernel or a graph.
    pub launches: bool,
    /// A kernel's handle, or 0.
    pub kernel: u64,
    pub bytes: u64,
    /// Whether it is a copy that takes its time inside the call.
    pub blocks: bool,
    /// Whether the GPU has caught up when the call returns.
    pub waits: bool,
}

impl Work {
    pub fn new(text: &'static str, stream: Option<u64>) -> Self {
        Self { text, stream, launches: false, kernel: 0, bytes: 0, blocks: false, waits: false }
    }
}

fn begin(gpu: &GpuUse, site: &Site, start: u64) {
    if gpu.inside.0.fetch_add(1, Relaxed) != 0 {
        return;
    }
    let (last, count) = (gpu.last.get(), gpu.pause_count.get());
    if gpu.first.get() == 0 {
        gpu.first.set(start);
    } else if start.saturating_sub(last) > PAUSE_TICKS {
        let pause = &gpu.pauses[count as usize % PAUSES];
        pause.start.set(last);
        pause.end.set(start);
        pause.follows_wait.set(gpu.has_waited.get());
        pause.is_once.set((site.visits.get() == 0).into());
        gpu.pause_count.0.store(count + 1, Release);
    }
}

#[cold]
fn look_at_kernel(local: &Local, gpu: &GpuUse, site: &Site) -> Option<()> {
    if gpu.used.get() == 0 {
        let ids = (0..).map_while(driver::device_id);
        gpu.visible.iter().zip(ids).for_each(|(place, id)| place.set(id));
    }
    let bit = driver::current_device().and_then(|device| 1u64.checked_shl(device));
    gpu.used.0.fetch_or(bit.unwrap_or(0), Relaxed);
    // The site without callers stands for many kernels.
    let handle = Some(site.callees[0].get()).filter(|it| *it != 0 && site.visits.get() == 0)?;
    // SAFETY: it has just been launched.
    let name = unsafe { driver::kernel_name(handle) }?.to_bytes();
    let kept = local.keep_name(name.get(..LONGEST_NAME).unwrap_or(name))?;
    site.gpu.name.iter().zip(kept).for_each(|(place, number)| place.set(number));
    Some(())
}

fn count(local: &Local, gpu: &GpuUse, site: &Site, work: &Work, ticks: u64) {
    let visits = site.visits.get();
    let stream = work.stream.unwrap_or(0);
    if work.launches {
        gpu.stream.set(stream);
        if visits < DEVICE_EVERY || mix(visits).is_multiple_of(DEVICE_EVERY) {
            sys::unnoticed(|| look_at_kernel(local, gpu, site));
        }
    } else if stream == gpu.stream.get() {
        site.gpu.in_line.add(work.bytes);
    }
    // The quickest call has waited least for earlier work.
    if let Some(pace) = (ticks << 20).checked_div(work.bytes).filter(|_| work.blocks) {
        let fastest = &site.gpu.fastest;
        fastest.set(if fastest.get() == 0 { pace } else { pace.min(fastest.get()) });
    }
    site.visits.add(1);
    site.ticks.add(ticks);
    site.sent.add(work.bytes);
}

/// `None` for a call that is not counted.
#[inline(always)]
fn site_of(work: &Work) -> Option<(&'static Local, &'static GpuUse, &'static Site)> {
    // SAFETY: the stream is the program's own.
    let is_captured = |stream| unsafe { driver::is_capturing(stream) };
    let local =
        Local::this().filter(|_| CAPTURES.get() == 0 || !work.stream.is_some_and(is_captured))?;
    let site = local.site_of(site_kind::GPU, work.text, stack_here(), [work.kernel, 0])?;
    Some((local, &process()?.gpu, site))
}

/// # Safety
/// The arguments are those that the program has given for `real`.
#[inline(never)]
pub unsafe fn counted(real: &Real, arguments: &[u64], work: Work) -> u64 {
    let Some((local, gpu, site)) = site_of(&work) else {
        // SAFETY: the caller's promise.
        return unsafe { real.call(arguments) };
    };
    let start = now();
    begin(gpu, site, start);
    local.in_gpu.set(Some(site));
    // SAFETY: the caller's promise.
    let result = unsafe { real.call(arguments) };
    let end = now();
    local.in_gpu.set(None);
    if result as u32 == 0 {
        count(local, gpu, site, &work, end.saturating_sub(start));
    }
    gpu.last.set(end);
    gpu.thread.set(local.lane().map_or(0, |lane| lane.tid.get()));
    gpu.has_waited.set(work.waits.into());
    gpu.inside.0.fetch_sub(1, Release);
    result
}

/// For a tool that times work on the GPU: the site of the calling thread's call, if it is in one.
#[unsafe(no_mangle)]
extern "C" fn perfrig_gpu_site() -> Option<&'static Site> {
    Local::this()?.in_gpu.get()
}

/// That tool tells how long a site's work has taken.
#[unsafe(no_mangle)]
extern "C" fn perfrig_gpu_time(site: Option<&Site>, nanoseconds: u64) {
    if let Some(process) = process() {
        process.gpu.is_timed.set(1);
        let sum = site.map_or(&process.gpu.unplaced, |site| &site.gpu.nanoseconds);
        sum.0.fetch_add(nanoseconds, Relaxed);
    }
}

/// That tool has stopped, so that its times are not those of all calls.
#[unsafe(no_mangle)]
extern "C" fn perfrig_gpu_untimed() {
    process().inspect(|process| process.gpu.is_timed.set(0));
}
