//! Waiting for a plugin's code on another thread, in a way that lets the host give up.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

const SLICE: Duration = Duration::from_millis(5);

/// How much longer to wait. It counts slices instead of reading a clock, so that a job that is
/// suspended and resumed does not look hung.
pub struct Timeout {
    slices: u128,
}

impl Timeout {
    pub fn new(limit: Duration) -> Self {
        Self { slices: limit.as_millis() / SLICE.as_millis() }
    }

    /// Spends one slice.
    pub fn lasts(&mut self) -> bool {
        self.slices = self.slices.saturating_sub(1);
        self.slices > 0
    }
}

/// The answer of another thread.
pub struct Pending<T>(Receiver<T>);

impl<T: Send + 'static> Pending<T> {
    /// Also gives the function that answers.
    pub fn new() -> (Self, impl FnOnce(T) + Send + 'static) {
        let (sender, receiver) = mpsc::channel();
        (Self(receiver), move |answer| drop(sender.send(answer)))
    }

    pub fn spawn(work: impl FnOnce() -> T + Send + 'static) -> Self {
        let (pending, answer) = Self::new();
        let job = Arc::new(Mutex::new(Some(move || answer(work()))));
        let run = move || job.lock().take().map(|job| job());
        // Under a limit on threads, an answer matters more than the right to give up.
        if thread::Builder::new().spawn(run.clone()).is_err() {
            run();
        }
        pending
    }

    /// `None` once `keep_waiting`, which is asked after each slice, says no.
    pub fn wait_while(&self, mut keep_waiting: impl FnMut() -> bool) -> Option<T> {
        loop {
            match self.0.recv_timeout(SLICE) {
                Ok(answer) => return Some(answer),
                Err(RecvTimeoutError::Timeout) if keep_waiting() => {}
                Err(_) => return None,
            }
        }
    }
}
