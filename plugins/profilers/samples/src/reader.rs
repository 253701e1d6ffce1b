//! The thread that empties the kernel's buffers while the program runs.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::{Mutex, MutexGuard};
use perfrig_sdk::{Error, Result};
use rustix::event::{EventfdFlags, eventfd};

use crate::gather::Stacks;
use crate::kernel::Events;

/// The rate falls after this much CPU time, when the shares are known to about a point.
const FAST_SECONDS: f64 = 10.0;
/// The same beside hooks, which have a cost of their own, and leave the samples less to tell.
const FAST_SECONDS_WITH_HOOKS: f64 = 0.5;

pub struct Reader {
    pub stacks: Arc<Mutex<Stacks>>,
    stop: Arc<OwnedFd>,
    thread: Option<JoinHandle<()>>,
}

impl Reader {
    pub fn start(mut events: Events, path_limit: u64) -> io::Result<Self> {
        let stop = Arc::new(eventfd(0, EventfdFlags::CLOEXEC)?);
        let stacks = Arc::new(Mutex::new(Stacks::new(path_limit, events.reach.clone())));
        let (stopped, shared) = (stop.clone(), stacks.clone());
        let read = move || loop {
            let goes_on = events.wait(&stopped);
            let mut stacks = shared.lock();
            events.drain(|record| stacks.add(record));
            if !goes_on {
                return;
            } else if stacks.seconds
                >= if stacks.has_hooks { FAST_SECONDS_WITH_HOOKS } else { FAST_SECONDS }
            {
                events.slow_down();
            }
        };
        let thread = Some(std::thread::Builder::new().name("stacks".into()).spawn(read)?);
        Ok(Self { stacks, stop, thread })
    }

    pub fn stop(&self) {
        let _ = rustix::io::write(&*self.stop, &1u64.to_ne_bytes());
    }

    pub fn finish(&mut self) -> Result<MutexGuard<'_, Stacks>> {
        self.stop();
        let ended = self.thread.take().and_then(|thread| thread.join().ok());
        ended
            .map(|()| self.stacks.lock())
            .ok_or_else(|| Error::failed("the sampler's thread failed"))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.stop();
    }
}
