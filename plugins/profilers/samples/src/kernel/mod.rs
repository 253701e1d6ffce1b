//! Sampling through perf_event.
//!
//! The event is the CPU clock even where there is a PMU: its period is a time, and it leaves every
//! hardware counter to the counter groups.

mod layout;
mod own;
mod record;
mod ring;

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use perf_event_open_sys::bindings::{self as sys, perf_event_attr};
use perfrig_counters::{Need, explain_refusal};
use perfrig_sdk::{Error, Result};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::time::{ClockId, clock_gettime};

pub use self::layout::{LARGEST_STACK, Layout};
pub use self::own::OwnEvent;
use self::ring::{Event, Ring};
use crate::record::{Record, Sample};
use perfrig_symbols::unwind::SAMPLED_REGISTERS;

/// What the events can see.
#[derive(Clone, Default)]
pub struct Reach {
    /// Why time in the kernel is not sampled.
    pub no_kernel: Option<String>,
    pub has_all_cpus: bool,
}

/// By default it has none, and only waits.
#[derive(Default)]
pub struct Events {
    pub reach: Reach,
    rings: Vec<Ring>,
    /// The period of an inherited event cannot be changed, so these wait to take over.
    slow: Vec<Event>,
    /// Those of a running program's further threads.
    _others: Vec<Event>,
    first_period: u64,
    slow_since: Option<u64>,
    /// Which rings have no process left. They would end every wait at once.
    hung_up: BTreeSet<usize>,
    scratch: Vec<u8>,
}

enum Refusal {
    Event(io::Error),
    Memory(io::Error),
}

pub fn nanoseconds(clock: ClockId) -> u64 {
    let now = clock_gettime(clock);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

fn sampling(period: u64, stack_bytes: usize, reach: &Reach) -> perf_event_attr {
    let mut it = perf_event_attr {
        type_: sys::PERF_TYPE_SOFTWARE,
        size: size_of::<perf_event_attr>() as u32,
        config: sys::PERF_COUNT_SW_CPU_CLOCK.into(),
        sample_type: record::SAMPLE_FIELDS,
        sample_regs_user: SAMPLED_REGISTERS,
        sample_stack_user: stack_bytes as u32,
        clockid: libc::CLOCK_MONOTONIC,
        ..Default::default()
    };
    it.__bindgen_anon_1.sample_period = period;
    it.set_use_clockid(1);
    it.set_exclude_kernel(reach.no_kernel.is_some().into());
    it
}

fn attributes(layout: &Layout, period: u64, reach: &Reach) -> perf_event_attr {
    let mut it = sampling(period, layout.stack_bytes(), reach);
    it.__bindgen_anon_2.wakeup_watermark = layout.buffer_bytes as u32 / 8 * 3;
    let flags = [
        perf_event_attr::set_inherit,
        perf_event_attr::set_mmap,
        perf_event_attr::set_mmap2,
        perf_event_attr::set_comm,
        perf_event_attr::set_comm_exec,
        perf_event_attr::set_task,
        perf_event_attr::set_watermark,
        perf_event_attr::set_sample_id_all,
    ];
    flags.iter().for_each(|set| set(&mut it, 1));
    let is_first = period == layout.period;
    it.set_disabled((!is_first || !layout.is_running).into());
    it.set_enable_on_exec((is_first && !layout.is_running).into());
    it
}

impl Events {
    /// Settles for less where rights or lockable memory are lacking. An event is inherited only by
    /// later threads, so `threads` has all that there are.
    pub fn open(threads: &[u32], mut layout: Layout) -> Result<Self> {
        let mut reach = Reach { has_all_cpus: layout.has_all_cpus, ..Reach::default() };
        loop {
            match Self::try_open(threads, &layout, &reach) {
                Ok(events) => return Ok(events),
                Err(Refusal::Event(error))
                    if error.kind() == io::ErrorKind::PermissionDenied
                        && reach.no_kernel.is_none() =>
                {
                    reach.no_kernel =
                        Some(explain_refusal(&error, Need::KernelMode).reason().into());
                }
                Err(Refusal::Event(error)) => {
                    return Err(explain_refusal(&error, Need::OwnProgram));
                }
                Err(Refusal::Memory(_)) if layout.shrink() => {}
                Err(Refusal::Memory(error)) => {
                    return Err(Error::unavailable(
                        format!("there is no locked memory left for the kernel's buffers: {error}"),
                        "raise ulimit -l, or bind each process to its own CPUs",
                    ));
                }
            }
        }
    }

    fn try_open(
        threads: &[u32],
        layout: &Layout,
        reach: &Reach,
    ) -> std::result::Result<Self, Refusal> {
        let (mut rings, mut slow, mut others) = (Vec::new(), Vec::new(), Vec::new());
        for cpu in &layout.cpus {
            let open =
                |thread, period| Event::open(attributes(layout, period, reach), thread, Some(*cpu));
            let mut ring: Option<Ring> = None;
            for thread in threads {
                let event = match open(*thread, layout.period) {
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => continue,
                    opened => opened.map_err(Refusal::Event)?,
                };
                if let Some(ring) = &ring {
                    event.write_to(ring).map_err(Refusal::Event)?;
                    others.push(event);
                    continue;
                }
                let first = Ring::map(event, layout.buffer_bytes, layout.page);
                let first = ring.insert(first.map_err(Refusal::Memory)?);
                if let Some(period) = layout.later_period {
                    let event = open(*thread, period).map_err(Refusal::Event)?;
                    event.write_to(first).map_err(Refusal::Event)?;
                    slow.push(event);
                }
            }
            rings.extend(ring);
        }
        Ok(Self {
            reach: reach.clone(),
            rings,
            slow,
            _others: others,
            first_period: layout.period,
            slow_since: None,
            hung_up: BTreeSet::new(),
            scratch: Vec::new(),
        })
    }

    pub fn use_later_period(&mut self) {
        if self.slow_since.is_some() || self.slow.is_empty() {
            return;
        }
        // For a moment both kinds write, so that no mapping goes unseen.
        self.slow.iter().for_each(|event| _ = event.switch(true));
        self.slow_since = Some(nanoseconds(ClockId::Monotonic));
        self.rings.iter().for_each(|ring| _ = ring.event.switch(false));
    }

    /// Until a buffer is three eighths full, or for `longest`. False if `stop` is readable instead.
    pub fn wait(&mut self, stop: &OwnedFd, longest: Duration) -> bool {
        let open: Vec<usize> =
            (0..self.rings.len()).filter(|ring| !self.hung_up.contains(ring)).collect();
        let files = open.iter().map(|ring| &self.rings[*ring].event.0).chain([stop]);
        let mut polled: Vec<_> = files.map(|file| PollFd::new(file, PollFlags::IN)).collect();
        let timeout = longest.try_into().unwrap_or_default();
        let has_failed = rustix::io::retry_on_intr(|| poll(&mut polled, Some(&timeout))).is_err();
        let has_ended = |(_, file): &(&usize, &PollFd)| {
            file.revents().intersects(PollFlags::HUP | PollFlags::ERR)
        };
        self.hung_up.extend(open.iter().zip(&polled).filter(has_ended).map(|pair| *pair.0));
        !has_failed && polled[open.len()].revents().is_empty()
    }

    /// In the order of time: a library may be mapped on one CPU and first run on another.
    pub fn drain(&mut self, now: u64, mut take: impl FnMut(Record)) {
        let next = |at: usize, ring: &Ring| {
            Some(Reverse((ring.next_time().filter(|time| *time <= now)?, at)))
        };
        let mut queue: BinaryHeap<_> =
            self.rings.iter().enumerate().filter_map(|(at, ring)| next(at, ring)).collect();
        let is_double = |sample: &Sample| {
            (sample.period == self.first_period)
                == self.slow_since.is_some_and(|since| sample.time >= since)
        };
        while let Some(Reverse((_, at))) = queue.pop() {
            self.rings[at].take(&mut self.scratch, |bytes| match Record::parse(bytes) {
                Some(Record::Sample(sample)) if is_double(&sample) => {}
                Some(record) => take(record),
                None => {}
            });
            queue.extend(next(at, &self.rings[at]));
        }
    }
}
