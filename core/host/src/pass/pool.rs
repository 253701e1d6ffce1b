//! Runs plugins' calls on as few threads as will do.
//!
//! Waking a thread, with its cold caches, costs more than a sample does. So one thread makes all
//! calls, and another starts only when a call holds up the rest.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::plugins::{Pending, Timeout};

/// A call that takes longer than this holds up the rest.
const SLOW: Duration = Duration::from_millis(4);
/// How long after the last slow call a spare thread stays.
const LINGER: Duration = Duration::from_secs(60);

type Job = Box<dyn FnOnce() + Send>;

struct State {
    jobs: Vec<(Instant, Job)>,
    /// Threads that are not in a job.
    free: usize,
    latest_start: Instant,
    latest_slow: Option<Instant>,
    all_are_due: bool,
    closed: bool,
}

/// Its threads are never joined, since a call may never return.
pub struct Pool {
    state: Mutex<State>,
    changed: Condvar,
}

impl Pool {
    pub fn start() -> io::Result<Arc<Self>> {
        let state = State {
            jobs: Vec::new(),
            free: 0,
            latest_start: Instant::now(),
            latest_slow: None,
            all_are_due: false,
            closed: false,
        };
        let pool = Arc::new(Self { state: Mutex::new(state), changed: Condvar::new() });
        pool.add_thread(&mut pool.state.lock())?;
        Ok(pool)
    }

    /// Jobs that are due at the same time start in the order in which they were given.
    pub fn run_at(&self, due: Instant, job: impl FnOnce() + Send + 'static) {
        let mut state = self.state.lock();
        if !state.closed {
            state.jobs.push((due, Box::new(job)));
            self.changed.notify_all();
        }
    }

    /// From now on, every job is due at once.
    pub fn run_all_now(&self) {
        self.state.lock().all_are_due = true;
        self.changed.notify_all();
    }

    /// Adds a thread if all are held up. Whoever waits for jobs must call this now and then.
    pub fn add_thread_if_held_up(self: &Arc<Self>) {
        let mut state = self.state.lock();
        if state.free == 0 && !state.jobs.is_empty() && state.latest_start.elapsed() > SLOW {
            // The next call tries again.
            let _ = self.add_thread(&mut state);
        }
    }

    /// Waits for a job's answer, and sees to it that other jobs do not hold it up.
    pub fn wait_for<T: Send + 'static>(
        self: &Arc<Self>,
        pending: &Pending<T>,
        timeout: &mut Timeout,
    ) -> Option<T> {
        pending.wait_while(|| {
            self.add_thread_if_held_up();
            timeout.lasts()
        })
    }

    /// Drops the jobs that wait, and lets the threads end.
    pub fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        self.changed.notify_all();
    }

    fn add_thread(self: &Arc<Self>, state: &mut State) -> io::Result<()> {
        let pool = self.clone();
        std::thread::Builder::new().name("plugins".into()).spawn(move || pool.work())?;
        state.free += 1;
        Ok(())
    }

    fn work(&self) {
        let mut state = self.state.lock();
        while !state.closed {
            let now = Instant::now();
            let earliest = state.jobs.iter().map(|job| job.0).zip(0..).min();
            match earliest {
                Some((due, position)) if due <= now || state.all_are_due => {
                    let (_, job) = state.jobs.remove(position);
                    (state.free, state.latest_start) = (state.free - 1, now);
                    MutexGuard::unlocked(&mut state, job);
                    state.free += 1;
                    if now.elapsed() > SLOW {
                        state.latest_slow = Some(Instant::now());
                    }
                }
                _ if state.free > 1
                    && state.latest_slow.is_none_or(|latest| now - latest > LINGER) =>
                {
                    state.free -= 1;
                    return;
                }
                Some((due, _)) => drop(self.changed.wait_until(&mut state, due)),
                None => self.changed.wait(&mut state),
            }
        }
        let waiting = std::mem::take(&mut state.jobs);
        drop(state);
        drop(waiting);
    }
}
