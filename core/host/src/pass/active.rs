//! One source, backend or profiler in one pass.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use perfrig_journal::Event;
use perfrig_sdk::wire::{Connection, ProfilerSetup};
use perfrig_sdk::{Group, Remarks, Result};

use super::sampling::{Schedule, Shared};
use super::selection::Selected;
use crate::plugins::Pending;

/// Why a plugin leaves the pass. It has been recorded already.
#[derive(PartialEq, Eq)]
pub enum LeftOut {
    Unavailable,
    Broken,
}

pub type Answer<T> = std::result::Result<T, LeftOut>;

/// Whether `Error::unavailable` is still a normal answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Starting,
    Measuring,
}

pub struct ActivePlugin {
    pub slot: u16,
    pub name: String,
    /// Set for a backend.
    pub group: Option<Group>,
    /// Set for a profiler.
    pub profiling: Option<Box<ProfilerSetup>>,
    connection: Mutex<Connection>,
    shared: Arc<Shared>,
}

impl ActivePlugin {
    pub fn new(slot: u16, selected: Selected, shared: Arc<Shared>) -> Self {
        let Selected { plugin, group, profiling, .. } = selected;
        let name = plugin.description.name.clone();
        let group_name = group.as_ref().map(|group| group.name.clone());
        shared.recorder.event(Event::Plugin {
            name: name.clone(),
            group: group_name,
            is_profiler: profiling.is_some(),
        });
        Self {
            slot,
            name,
            group,
            profiling,
            connection: Connection::new((plugin.connect)()).into(),
            shared,
        }
    }

    pub fn warn(&self, why: &str) {
        let kind = match (&self.group, &self.profiling) {
            (Some(_), _) => "backend",
            (_, Some(_)) => "profiler",
            _ => "source",
        };
        self.shared.recorder.warn(&format!("going on without {kind} '{}': {why}", self.name));
        self.shared.recorder.event(Event::Failed { slot: self.slot, why: why.into() });
    }

    /// Has the pool make one call.
    pub fn ask<T: Send + 'static>(
        self: &Arc<Self>,
        phase: Phase,
        call: impl FnOnce(&mut Connection) -> Result<T> + Send + 'static,
    ) -> Pending<Answer<T>> {
        let ((pending, answer), plugin) = (Pending::new(), self.clone());
        self.shared.pool.run_at(Instant::now(), move || answer(plugin.call(phase, call)));
        pending
    }

    /// Has the pool make the schedule's calls, and answers after the last.
    pub fn follow(
        self: Arc<Self>,
        mut schedule: Schedule,
        answer: impl FnOnce(Answer<()>) + Send + 'static,
    ) {
        self.shared.clone().pool.run_at(schedule.plan(), move || {
            match self.call(Phase::Measuring, |plugin| schedule.call(&self.shared, plugin)) {
                Ok(false) => self.follow(schedule, answer),
                ended => answer(ended.map(drop)),
            }
        });
    }

    /// Records remarks, and any error, as soon as they arise.
    fn call<T>(&self, phase: Phase, call: impl FnOnce(&mut Connection) -> Result<T>) -> Answer<T> {
        let mut connection = self.connection.lock();
        let result = call(&mut connection);
        let mut remarks = std::mem::take(&mut connection.remarks);
        let answer = result.map_err(|why| {
            if phase == Phase::Starting && why.is_unavailable() {
                let group =
                    self.group.as_ref().map(|group| format!("counter group {}", group.name));
                remarks.unavailable(group.as_ref().unwrap_or(&self.name), &why);
                return LeftOut::Unavailable;
            }
            self.warn(&why.to_string());
            LeftOut::Broken
        });
        std::mem::take(&mut remarks.warnings)
            .iter()
            .for_each(|text| self.shared.recorder.warn(text));
        if std::mem::take(&mut remarks.has_lost) {
            self.shared.recorder.event(Event::Lost);
        }
        if remarks != Remarks::default() {
            self.shared.recorder.event(Event::Remarks { slot: self.slot, remarks });
        }
        let breakdowns = std::mem::take(&mut connection.breakdowns);
        if !breakdowns.is_empty() {
            self.shared.recorder.event(Event::Breakdowns { slot: self.slot, breakdowns });
        }
        let counts = std::mem::take(&mut connection.counts);
        if !counts.is_empty() && self.group.is_some() {
            // Only a reading that is not the last needs its time.
            let event = Event::Counts { slot: self.slot, time: 0.0, counts, last: true };
            self.shared.recorder.event(event);
        }
        answer
    }
}
