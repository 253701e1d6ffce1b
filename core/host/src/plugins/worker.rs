//! Runs a plugin's code on another thread, so that the host can give up on it.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use perfrig_sdk::wire::Connection;
use perfrig_sdk::wire::abi::Connect;

const SLICE: Duration = Duration::from_millis(50);

/// How much longer to wait. It counts slices instead of reading a clock, so that a job that is
/// suspended and resumed does not look hung.
pub struct Patience {
    slices: u128,
}

impl Patience {
    pub fn new(limit: Duration) -> Self {
        Self { slices: limit.as_millis() / SLICE.as_millis() }
    }
}

/// The answer of another thread.
pub struct Pending<T>(Receiver<T>);

impl<T: Send + 'static> Pending<T> {
    pub fn spawn(work: impl FnOnce() -> T + Send + 'static) -> Self {
        let (sender, receiver) = mpsc::channel();
        // Without a thread there is no answer, which the caller sees.
        let _ = thread::Builder::new().spawn(move || sender.send(work()));
        Self(receiver)
    }

    /// `None` once `patience` has run out.
    pub fn wait(&self, patience: &mut Patience) -> Option<T> {
        self.wait_while(|| {
            patience.slices = patience.slices.saturating_sub(1);
            patience.slices > 0
        })
    }

    /// `None` once `keep_waiting`, which is asked every so often, says no.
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

type Job = Box<dyn FnOnce(&mut Connection) + Send>;

/// One instance of a plugin on a thread of its own. The thread is never joined.
pub struct Worker(Sender<Job>);

impl Worker {
    pub fn spawn(name: &str, connect: Connect) -> std::io::Result<Self> {
        let (sender, jobs) = mpsc::channel::<Job>();
        thread::Builder::new().name(name.into()).spawn(move || {
            let mut connection = Connection::new(connect());
            jobs.into_iter().for_each(|job| job(&mut connection));
        })?;
        Ok(Self(sender))
    }

    pub fn submit<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Connection) -> T + Send + 'static,
    ) -> Pending<T> {
        let (sender, receiver) = mpsc::channel();
        let _ = self.0.send(Box::new(move |connection| drop(sender.send(job(connection)))));
        Pending(receiver)
    }
}
