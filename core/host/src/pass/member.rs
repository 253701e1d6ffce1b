//! One source or backend in one pass.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use perfrig_sdk::wire::Connection;
use perfrig_sdk::{Group, Remarks, Result};

use super::sampling::{Routine, Shared};
use crate::Installed;
use crate::plugins::Pending;
use crate::record::Event;

/// Why a member leaves the pass. It has been recorded already.
#[derive(PartialEq, Eq)]
pub enum Leaves {
    Unavailable,
    Broken,
}

pub type Answer<T> = std::result::Result<T, Leaves>;

/// Whether `Error::unavailable` is still a normal answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Starting,
    Measuring,
}

pub struct Member {
    pub slot: u16,
    pub name: String,
    /// Set for a backend.
    pub group: Option<Group>,
    connection: Mutex<Connection>,
    shared: Arc<Shared>,
}

impl Member {
    pub fn new(slot: u16, plugin: &Installed, group: Option<Group>, shared: Arc<Shared>) -> Self {
        let name = plugin.description.name.clone();
        let group_name = group.as_ref().map(|group| group.name.clone());
        shared.recorder.event(Event::Plugin { name: name.clone(), group: group_name });
        Self { slot, name, group, connection: Connection::new((plugin.connect)()).into(), shared }
    }

    pub fn warn(&self, why: &str) {
        let kind = if self.group.is_some() { "backend" } else { "source" };
        self.shared.recorder.warn(&format!("going on without {kind} '{}': {why}", self.name));
        self.shared.recorder.event(Event::Failed { slot: self.slot, why: why.into() });
    }

    /// Has the pool make one call.
    pub fn ask<T: Send + 'static>(
        self: &Arc<Self>,
        phase: Phase,
        call: impl FnOnce(&mut Connection) -> Result<T> + Send + 'static,
    ) -> Pending<Answer<T>> {
        let ((pending, answer), member) = (Pending::new(), self.clone());
        self.shared.pool.run_at(Instant::now(), move || answer(member.call(phase, call)));
        pending
    }

    /// Has the pool make the routine's calls, and answers after the last.
    pub fn follow(
        self: Arc<Self>,
        mut routine: Routine,
        answer: impl FnOnce(Answer<()>) + Send + 'static,
    ) {
        self.shared.clone().pool.run_at(routine.plan(), move || {
            match self.call(Phase::Measuring, |plugin| routine.call(&self.shared, plugin)) {
                Ok(false) => self.follow(routine, answer),
                ended => answer(ended.map(drop)),
            }
        });
    }

    /// Records remarks, and any error, as soon as they arise.
    fn call<T>(&self, phase: Phase, call: impl FnOnce(&mut Connection) -> Result<T>) -> Answer<T> {
        let mut connection = self.connection.lock();
        let result = self.shared.accounts.apart(|| call(&mut connection));
        let mut remarks = std::mem::take(&mut connection.remarks);
        let answer = result.map_err(|why| {
            if phase == Phase::Starting && why.is_unavailable() {
                let group = self.group.as_ref().map(|it| format!("counter group {}", it.name));
                remarks.unavailable(group.as_ref().unwrap_or(&self.name), &why);
                return Leaves::Unavailable;
            }
            self.warn(&why.to_string());
            Leaves::Broken
        });
        std::mem::take(&mut remarks.warnings).iter().for_each(|it| self.shared.recorder.warn(it));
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
