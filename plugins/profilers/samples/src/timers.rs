//! Records from the library that is preloaded into the program.
//!
//! It adds what perf_event withholds from an ordinary user: samples in the kernel, and what each
//! process and thread has used by its end. Where perf_event is forbidden, it gives all samples.

use perfrig_runtime::preload::timers::{self, Note, Obstacle, Sampling, Table, Timers, Words};
use perfrig_sdk::Context;

use crate::held::{Held, Queue};
use crate::kernel::{LARGEST_STACK, Reach};
use crate::record::{Mode, Record, Sample};

/// A signal costs more than one of perf_event's samples, and comes only at the kernel's ticks.
const SHORTEST_PERIOD: u64 = 10_000_000;

pub struct Preloaded {
    timers: Timers,
    /// If not, this library also tells when processes and threads start and end.
    has_events: bool,
    has_python: bool,
}

/// Why some of the program has no samples from the library.
fn in_words(obstacle: Obstacle) -> &'static str {
    match obstacle {
        Obstacle::SignalInUse | Obstacle::SignalBlocked => "threads that use or block SIGURG",
        Obstacle::SmallSignalStack => "threads with a small stack for signals",
        Obstacle::NoTimer => "threads that got no timer",
        Obstacle::Restricted => "processes that use seccomp or lock their memory",
    }
}

impl Preloaded {
    /// Or why the program does not get it.
    pub fn open(context: &mut Context, has_python: bool, sites: &str) -> Result<Self, String> {
        if !context.starts_program() {
            return Err("a running program cannot load perfrig's library".into());
        } else if !context.command().first().is_some_and(|it| Timers::suits(it.as_os_str())) {
            return Err(
                "the program cannot load perfrig's library, as it is static or the like".into()
            );
        }
        let samples_heap = context.options().get("heap").unwrap_or(true);
        let timers = Timers::new(LARGEST_STACK, sites, samples_heap)
            .map_err(|why| format!("perfrig's library is not loaded ({why})"))?;
        timers
            .list_entries()
            .into_iter()
            .for_each(|(name, entry)| context.prepend_env(name, entry));
        timers.set_sampling(Sampling::Kernel, SHORTEST_PERIOD);
        if has_python {
            timers.sample_python(SHORTEST_PERIOD);
        }
        Ok(Self { timers, has_events: true, has_python })
    }

    /// Has it sample what perf_event does not, and drops what it has told so far.
    pub fn begin(&mut self, reach: Option<&Reach>, period: u64) {
        let sampling = match reach {
            None => Sampling::All,
            Some(reach) if reach.no_kernel.is_some() => Sampling::Kernel,
            Some(_) => Sampling::None,
        };
        self.timers.set_sampling(sampling, period.max(SHORTEST_PERIOD));
        self.set_python_period(period);
        self.timers.drain(|_| {});
        self.has_events = reach.is_some();
    }

    /// Call it before the program starts.
    pub fn table(&self, table: Table) -> Option<Words> {
        self.timers.table(table).ok()
    }

    pub fn set_python_period(&self, period: u64) {
        if self.has_python {
            self.timers.sample_python(period);
        }
    }

    pub fn fetch(&mut self, queue: &mut Queue) {
        self.timers.drain(|note| add_records(note, self.has_events, queue));
    }
}

/// With `has_events`, perf_event tells of starts and ends, and also of programs that do not load
/// the library.
fn add_records(note: Note, has_events: bool, queue: &mut Queue) {
    let mut add = |time, record| queue.add(Held::plain(time, record));
    match note {
        Note::Exec { pid, parent, time, command, is_python } => {
            if !has_events {
                add(time, Record::Started { pid, thread: pid, parent, time });
                queue.add(Held::named(time, Record::Exec { pid, name: &[], time }, command));
            }
            queue.add(Held::named(time, Record::Named { pid, name: &[] }, command));
            if is_python {
                queue.add(Held::plain(time, Record::TimedPython { pid }));
            }
        }
        Note::Started { pid, tid, parent, time } if !has_events => {
            add(time, Record::Started { pid, thread: tid, parent, time })
        }
        Note::Started { .. } => {}
        Note::ThreadEnded { pid, tid, time, cpu_ns, system_ns, blocks } => {
            add(time, Record::Used { thread: tid, cpu: cpu_ns, system: system_ns, blocks, time });
            if tid != pid && !has_events {
                add(time, Record::Ended { pid, thread: tid, time });
            }
        }
        Note::ProcessEnded { pid, time, user_ns, system_ns, peak_bytes, before_exec } => {
            let (cpu, system) = (user_ns + system_ns, system_ns);
            add(time, Record::Finished { pid, cpu, system, peak_memory: peak_bytes, time });
            if !before_exec && !has_events {
                add(time, Record::Ended { pid, thread: pid, time });
            }
        }
        Note::Sample {
            pid,
            tid: thread,
            time,
            period_ns: period,
            mode,
            registers,
            stack,
            python,
        } => {
            let mode = match mode {
                timers::Mode::User => Mode::User,
                timers::Mode::SystemCall => Mode::SystemCall,
                timers::Mode::PageFault => Mode::PageFault,
            };
            queue.add(Held::sample(&Sample {
                pid,
                thread,
                time,
                period,
                mode,
                registers,
                stack,
                python,
            }));
        }
        Note::Stack { pid, tid: thread, time, table, tag, registers, stack, python } => {
            let (period, mode) = (0, Mode::User);
            let sample = Sample { pid, thread, time, period, mode, registers, stack, python };
            queue.add(Held::with_stack(&sample, |sample| Record::Stack { table, tag, sample }));
        }
        Note::Unsampled { pid, tid, time, why } => {
            add(time, Record::Unsampled { pid, thread: tid, what: in_words(why) })
        }
        Note::Heap { pid, time, events } => add(time, Record::Heap { pid, time, events }),
        Note::Lost { .. } => add(0, Record::Lost),
    }
}
