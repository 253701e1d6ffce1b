//! The thread that empties the kernel's buffers while the program runs.

use std::io;
use std::ops::RangeInclusive;
use std::os::fd::OwnedFd;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use perfrig_machine::limits::affordable_paths;
use perfrig_runtime::RankProfile;
use perfrig_sdk::{Error, Result};
use rustix::event::{EventfdFlags, eventfd};

use crate::gather::Samples;
use crate::kernel::{Events, Layout};

/// The samples a second that can be asked for.
pub const RATES: RangeInclusive<u32> = 1..=10_000;

/// The rate falls after this much CPU time, when the shares are known to about a point.
const FAST_SECONDS: f64 = 10.0;
/// Each further one comes after twice the time, so that a long run pays for few.
const FIRST_CHECKPOINT: Duration = Duration::from_secs(10);

/// Is given the profile so far, to keep in case this process is killed.
pub type Checkpoint = Box<dyn FnMut(&RankProfile) + Send>;

/// Runs work that reads or writes files, so that the I/O is not taken for the program's.
pub type Apart = Box<dyn Fn(&mut dyn FnMut()) + Send>;

pub struct Options {
    /// One of [`RATES`].
    pub rate: u32,
    /// How many samplers may be sharing this node.
    pub ranks: u32,
    /// How many call paths there may be, counted over all threads.
    pub path_limit: u64,
    pub checkpoint: Checkpoint,
    pub apart: Apart,
}

/// Ends the sampling, from any thread.
#[derive(Clone)]
pub struct Stopper(Arc<OwnedFd>);

impl Stopper {
    pub fn stop(&self) {
        let _ = rustix::io::write(&*self.0, &1u64.to_ne_bytes());
    }
}

pub struct Sampler {
    stopper: Stopper,
    attached: mpsc::Receiver<()>,
    reader: Option<JoinHandle<Result<Samples>>>,
}

impl Sampler {
    /// Samples the process `pid` from its next `exec` on, with all that it starts. That must wait
    /// for [`Self::await_attachment`].
    pub fn start(pid: u32, options: Options) -> io::Result<Self> {
        let stopper = Stopper(Arc::new(eventfd(0, EventfdFlags::CLOEXEC)?));
        let ((attaching, attached), stop) = (mpsc::channel(), stopper.0.clone());
        let read = move || {
            let events = Events::open(pid, Layout::here(options.rate, options.ranks));
            drop(attaching);
            Ok(follow(events?, &stop, options))
        };
        let reader = Some(std::thread::Builder::new().name("stacks".into()).spawn(read)?);
        Ok(Self { stopper, attached, reader })
    }

    pub fn await_attachment(&self) {
        let _ = self.attached.recv();
    }

    pub fn stopper(&self) -> Stopper {
        self.stopper.clone()
    }

    /// The samples, or why the kernel would give none.
    pub fn finish(mut self) -> Result<Samples> {
        self.stopper.stop();
        let outcome = self.reader.take().and_then(|reader| reader.join().ok());
        outcome.unwrap_or_else(|| Err(Error::failed("the sampler's thread failed")))
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        self.stopper.stop();
    }
}

fn follow(mut events: Events, stop: &OwnedFd, mut options: Options) -> Samples {
    let mut samples = Samples::new(affordable_paths(options.path_limit), events.reach.clone());
    let (start, mut next_checkpoint) = (Instant::now(), FIRST_CHECKPOINT);
    loop {
        let goes_on = events.wait(stop);
        (options.apart)(&mut || events.drain(|record| samples.add(record)));
        if !goes_on {
            return samples;
        }
        if samples.seconds >= FAST_SECONDS {
            events.slow_down();
        }
        let elapsed = start.elapsed();
        if elapsed >= next_checkpoint {
            let profile = samples.profile_so_far(elapsed);
            (options.apart)(&mut || (options.checkpoint)(&profile));
            next_checkpoint = 2 * elapsed;
        }
    }
}
