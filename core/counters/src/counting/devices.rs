//! Counting on devices such as GPUs, for `perfrig counters -G`.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use perfrig_process::{Ended, Environment, Error, Signals, Target};
use perfrig_sdk::wire::Connection;
use perfrig_sdk::{Catalog, Group, Hardware, OsText};

use super::Opener;
use crate::views::GpuResults;

const READ_EVERY: Duration = Duration::from_secs(4);

/// A backend that counts on devices.
pub struct Devices {
    pub plugin: String,
    /// Or why there is none to count on.
    pub hardware: perfrig_sdk::Result<Hardware>,
    connection: Connection,
    environment: Environment,
}

impl Devices {
    pub fn open(plugin: &str, opener: &Opener) -> Self {
        let (mut connection, opened) = opener.open();
        let variables = opened.as_ref().map(|opened| opened.environment.clone());
        let environment = variables.unwrap_or_default().into();
        let hardware = opened.and_then(|_| connection.hardware());
        Self { plugin: plugin.into(), hardware, connection, environment }
    }

    pub fn catalog(&mut self) -> perfrig_sdk::Result<Catalog> {
        self.connection.catalog()
    }

    /// `request` is what `-W` takes.
    pub fn resolve(&mut self, request: &str) -> perfrig_sdk::Result<Group> {
        self.connection.resolve(request)
    }

    /// An error means that the program has not run. Call it from the main thread.
    pub fn count(mut self, group: &Group, command: &[OsText]) -> Result<GpuResults, Error> {
        let signals = Signals::catch()?;
        let mut target = Target::spawn(command, &self.environment, &signals)?;
        let connection = &mut self.connection;
        let started = connection.start(group.clone(), target.program());
        let started = started.and_then(|()| match connection.set_counting(true) {
            Err(why) if why.is_unsupported() => Ok(()),
            other => other,
        });
        let (counts, Ended { exit, seconds }) = std::thread::scope(|scope| {
            let (running, ended) = channel::<()>();
            let follow = move || {
                started?;
                while ended.recv_timeout(READ_EVERY) == Err(RecvTimeoutError::Timeout) {
                    connection.read()?;
                }
                connection.read()
            };
            let follow =
                std::thread::Builder::new().name("devices".into()).spawn_scoped(scope, follow);
            let follow = follow.map_err(Error::system("start a thread"))?;
            let ended = target.run();
            drop(running);
            let counts = follow.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            Ok::<_, Error>((counts, ended?))
        })?;
        let usage = target.reaped().usage();
        let counts = counts.and_then(|counts| self.connection.finish(exit, usage).map(|_| counts));
        Ok(GpuResults {
            counts,
            breakdown: self.connection.breakdowns.drain(..).next(),
            remarks: std::mem::take(&mut self.connection.remarks),
            seconds,
            status: exit.status(),
        })
    }
}
