//! The thread that reads records and looks at the program's threads while it runs.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use perfrig_sdk::{Error, Result};
use rustix::event::{EventfdFlags, eventfd};
use rustix::time::ClockId;

use crate::gather::Stacks;
use crate::kernel::nanoseconds;
use crate::pace::Pace;
use crate::parallel::Recorder;
use crate::sources::Sources;
use crate::watch::{Threads, Watch};

/// In nanoseconds. Nothing tells when the preloaded library's notes fill its memory.
const LONGEST_WAIT: u64 = 75_000_000;

/// All that has been measured.
pub struct Observed {
    pub stacks: Stacks,
    pub watch: Watch,
}

/// Tells the thread to end.
struct Stop {
    signal: OwnedFd,
    /// The measurement ends here, however far behind the thread is.
    time: OnceLock<u64>,
}

pub struct Reader {
    pub observed: Arc<Mutex<Observed>>,
    stop: Arc<Stop>,
    thread: Option<JoinHandle<()>>,
}

fn now() -> u64 {
    nanoseconds(ClockId::Monotonic)
}

fn read(mut sources: Sources, observed: &Mutex<Observed>, stop: &Stop) {
    let (begun, mut pace) = (now(), Pace::default());
    let mut next_look = begun + pace.gap(0, 0, 0, false);
    loop {
        let longest = Duration::from_nanos(next_look.saturating_sub(now()).min(LONGEST_WAIT));
        let goes_on = sources.events.wait(&stop.signal, longest);
        let Observed { stacks, watch } = &mut *observed.lock();
        watch.threads.parallel.iter_mut().for_each(Recorder::note_progress);
        // A process tells what it has used before it ends, so all must be read up to one time.
        let until = stop.time.get().copied().unwrap_or_else(now);
        sources.drain(until, stacks, &mut watch.threads);
        if let Threads { parallel: Some(parallel), programs, .. } = &mut watch.threads {
            parallel.drain(stacks, until, |pid| programs.get(pid).map(|life| life.command));
        }
        if !goes_on {
            watch.look(stacks, until.max(watch.looked), true);
            stacks.generated.finish();
            return;
        }
        // Waking costs more than looking, so a full buffer brings a look forward that is nearly due.
        if now() + next_look.saturating_sub(watch.looked) / 3 >= next_look
            && stop.time.get().is_none()
        {
            let before = nanoseconds(ClockId::ThreadCPUTime);
            let is_quiet = watch.look(stacks, now(), false);
            let cost = nanoseconds(ClockId::ThreadCPUTime) - before;
            next_look =
                now() + pace.gap(cost, now() - begun, (1e9 * stacks.seconds) as u64, is_quiet);
        }
        sources.choose_rates(stacks);
    }
}

impl Reader {
    pub fn start(sources: Sources, observed: Observed) -> io::Result<Self> {
        let stop =
            Arc::new(Stop { signal: eventfd(0, EventfdFlags::CLOEXEC)?, time: OnceLock::new() });
        let observed = Arc::new(Mutex::new(observed));
        let (stopped, shared) = (stop.clone(), observed.clone());
        let thread = std::thread::Builder::new().name("stacks".into());
        let thread = Some(thread.spawn(move || read(sources, &shared, &stopped))?);
        Ok(Self { observed, stop, thread })
    }

    pub fn stop(&self) {
        self.stop.time.get_or_init(now);
        let _ = rustix::io::write(&self.stop.signal, &1u64.to_ne_bytes());
    }

    pub fn finish(&mut self) -> Result<MutexGuard<'_, Observed>> {
        self.stop();
        let ended = self.thread.take().and_then(|thread| thread.join().ok());
        ended
            .map(|()| self.observed.lock())
            .ok_or_else(|| Error::failed("the sampler's thread failed"))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.stop();
    }
}
