use std::time::Instant;

use perfrig_sdk::{Exit, OsText, Program};

use crate::child::Held;
use crate::reaper::Reaper;
use crate::{Environment, Error, Reaped, Signals};

/// The program under measurement, with all its descendants.
///
/// Keep it on the main thread, which adopts the program's orphans.
pub struct Target<'a> {
    pid: u32,
    /// The first word of its command.
    name: String,
    /// Set until it is released.
    held: Option<Held>,
    start: Instant,
    reaper: Reaper,
    signals: &'a Signals,
}

/// How the program ended, and how long after its release.
#[derive(Clone, Copy)]
pub struct Ended {
    pub exit: Exit,
    pub seconds: f64,
}

impl<'a> Target<'a> {
    /// Forks the program and holds it before `exec`, so that counters see its first instruction.
    /// If it is dropped before its release, the program never runs.
    pub fn spawn(
        command: &[OsText],
        environment: &Environment,
        signals: &'a Signals,
    ) -> Result<Self, Error> {
        let reaper = Reaper::new();
        let held =
            Held::fork(command, environment, signals).map_err(Error::system("start a process"))?;
        let name = command[0].as_os_str().to_string_lossy().into();
        Ok(Self { pid: held.pid, name, held: Some(held), start: Instant::now(), reaper, signals })
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// What plugins are told.
    pub fn program(&self) -> Program {
        self.reaper.program(self.pid)
    }

    pub fn reaped(&self) -> Reaped {
        self.reaper.reaped.clone()
    }

    /// Lets it run, and gives the time of its start. After an error there is nothing to wait for.
    pub fn release(&mut self) -> Result<Instant, Error> {
        if let Some(signal) = self.signals.interrupted() {
            return Err(Error::Interrupted(signal));
        }
        self.reaper.open_io(self.pid);
        self.start = Instant::now();
        if let Some(Err(source)) = self.held.take().map(Held::release) {
            let _ = self.wait();
            return Err(Error::CannotStart { program: self.name.clone(), source });
        }
        Ok(self.start)
    }

    /// Reaps orphans, and shares the program's stops, until the program has ended.
    pub fn wait(&mut self) -> Result<Ended, Error> {
        let ended = self.reaper.wait(self.pid, self.signals);
        let (exit, end) = ended.map_err(Error::system("wait for the program"))?;
        Ok(Ended { exit, seconds: (end - self.start).as_secs_f64() })
    }

    /// Releases it and waits.
    pub fn run(&mut self) -> Result<Ended, Error> {
        self.release().and_then(|_| self.wait())
    }
}

impl Drop for Target<'_> {
    fn drop(&mut self) {
        if self.held.take().map(drop).is_some() {
            let _ = self.wait();
        }
    }
}
