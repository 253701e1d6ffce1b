//! Samples Python threads that the preloaded library does not, as when they were running already.
//!
//! Each has a thread of perfrig's on its CPU, which wakes at its every sample. Taking the CPU
//! stops it for that moment, without a signal and without ptrace.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Weak};

use perfrig_machine::cpus::confine;
use perfrig_machine::process::Stat;
use perfrig_python::Stack;
use perfrig_symbols::unwind::Cursor;
use rustix::time::ClockId;

use crate::gather::Memory;
use crate::held::{Held, Queue};
use crate::kernel::{OwnEvent, Reach, nanoseconds};
use crate::python::{PythonProcess, ask_for_short_turns};
use crate::record::Sample;

/// Each needs two descriptors and 68 KiB of locked memory.
const MOST_FOLLOWERS: usize = 128;

struct Follower {
    pid: u32,
    /// The time from which it takes its thread's samples. `None` if it could not start.
    since: Option<u64>,
    /// Its thread ends when this is gone.
    period: Arc<AtomicU64>,
}

pub struct Followers {
    by_thread: HashMap<u32, Follower>,
    period: u64,
    samples: (Sender<Held>, Receiver<Held>),
}

struct Task {
    ids: [u32; 2],
    event: OwnEvent,
    python: PythonProcess,
    period: Weak<AtomicU64>,
    samples: Sender<Held>,
}

/// The frames, if the thread has not moved since the sample.
fn frames_at(sample: &Sample, python: &mut PythonProcess, memory: &Memory) -> Option<Vec<u8>> {
    let read = |address, bytes: &mut [u8]| memory.read(sample.pid, address, bytes);
    let frames = python.capture(&read, sample.thread)?;
    let mut stack = vec![0; sample.stack.len()];
    read(Cursor::new(sample.registers, &[])?.stack_pointer(), &mut stack);
    (stack == sample.stack && python.capture(&read, sample.thread)? == frames).then_some(frames)
}

impl Task {
    fn run(mut self) {
        let (memory, mut has_missed) = (Memory::default(), true);
        ask_for_short_turns();
        while let Some(period) = self.period.upgrade().map(|period| period.load(Relaxed)) {
            self.event.set_period(period);
            if std::mem::take(&mut has_missed) {
                let [pid, tid] = self.ids;
                let stat = std::fs::read_to_string(format!("/proc/{pid}/task/{tid}/stat"));
                let cpu = stat.ok().and_then(|text| Stat::parse(&text)).map(|stat| stat.cpu);
                _ = cpu.map(|cpu| confine(0, &[cpu]));
            }
            let goes_on = self.event.wait(|sample, is_latest| {
                let frames =
                    is_latest.then(|| frames_at(sample, &mut self.python, &memory)).flatten();
                has_missed |= frames.is_none();
                _ = self.samples.send(Held::sample(&Sample {
                    python: frames.as_deref().map(Stack),
                    ..*sample
                }));
            });
            if !goes_on {
                return;
            }
        }
    }
}

impl Followers {
    pub fn new(period: u64) -> Self {
        Self { by_thread: HashMap::new(), period, samples: channel() }
    }

    pub fn set_period(&mut self, period: u64) {
        self.period = period;
        self.by_thread.values().for_each(|follower| follower.period.store(period, Relaxed));
    }

    /// Whether a follower has taken this sample's place.
    pub fn covers(&self, sample: &Sample) -> bool {
        let since = self.by_thread.get(&sample.thread).and_then(|follower| follower.since);
        since.is_some_and(|since| sample.time >= since)
    }

    pub fn follow(&mut self, [pid, tid]: [u32; 2], python: &PythonProcess, reach: &Reach) {
        if self.by_thread.contains_key(&tid) || self.by_thread.len() >= MOST_FOLLOWERS {
            return;
        }
        let period = Arc::new(AtomicU64::new(self.period));
        let start = |event| {
            let (python, period) = (python.without_threads(), Arc::downgrade(&period));
            let task =
                Task { ids: [pid, tid], event, python, period, samples: self.samples.0.clone() };
            let thread = std::thread::Builder::new().name("follower".into()).stack_size(256 << 10);
            thread.spawn(|| task.run()).ok()
        };
        let since = nanoseconds(ClockId::Monotonic);
        let thread = OwnEvent::open(tid, self.period, reach).ok().and_then(start);
        self.by_thread.insert(tid, Follower { pid, since: thread.map(|_| since), period });
    }

    pub fn leave_thread(&mut self, tid: u32) {
        self.by_thread.remove(&tid);
    }

    pub fn leave_process(&mut self, pid: u32) {
        self.by_thread.retain(|_, follower| follower.pid != pid);
    }

    pub fn fetch(&mut self, queue: &mut Queue) {
        self.samples.1.try_iter().for_each(|sample| queue.add(sample));
    }
}
