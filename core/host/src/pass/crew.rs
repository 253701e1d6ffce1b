//! The sources and backends of one pass. Each step goes to all at once, and whoever fails it or
//! does not answer is left out from then on.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use perfrig_experiment::Settings;
use perfrig_sdk::wire::{Connection, Row, Setup, Tick};
use perfrig_sdk::{Error, Exit, Group, OsText, Program, Remarks, Result};

use super::sampling::{self, Schedule, Shared};
use crate::Installed;
use crate::plugins::{Patience, Pending, Worker};
use crate::record::{Entry, Event};

const SAMPLE_PATIENCE: Duration = Duration::from_secs(3);
/// Waking a GPU or reading debug information can take a while.
const OTHER_PATIENCE: Duration = Duration::from_secs(20);
/// A first sample that is older than this when the program starts is taken again.
const STALE: Duration = Duration::from_millis(2);

/// A source, or with a group a backend.
#[derive(Clone)]
struct Role {
    slot: u16,
    name: String,
    group: Option<Group>,
}

impl Role {
    fn warning(&self, why: &str) -> String {
        let kind = if self.group.is_some() { "backend" } else { "source" };
        format!("going on without {kind} '{}': {why}", self.name)
    }
}

struct FirstSample {
    taken: Instant,
    took: Duration,
    rows: Vec<Row>,
}

struct Member {
    role: Role,
    worker: Worker,
    poll_every: Option<Duration>,
    first: Option<FirstSample>,
}

/// For each member that was asked, its answer. `Err(true)` if it is broken, not just unavailable.
pub struct Answers<T>(Vec<(u16, Pending<std::result::Result<T, bool>>)>);

pub struct Crew {
    shared: Arc<Shared>,
    members: BTreeMap<u16, Member>,
    /// The plugins that failed or hung.
    pub broken: BTreeSet<String>,
}

impl Crew {
    pub fn gather(shared: Arc<Shared>, roles: Vec<(&Installed, Option<Group>)>) -> Self {
        let mut members = BTreeMap::new();
        for (slot, (plugin, group)) in (0..).zip(roles) {
            let role = Role { slot, name: plugin.description.name.clone(), group };
            let group = role.group.as_ref().map(|group| group.name.clone());
            shared.recorder.event(Event::Plugin { name: role.name.clone(), group });
            match Worker::spawn(&role.name, plugin.connect) {
                Ok(worker) => {
                    members.insert(slot, Member { role, worker, poll_every: None, first: None });
                }
                Err(error) => shared.recorder.warn(&role.warning(&format!("no thread: {error}"))),
            }
        }
        Self { shared, members, broken: BTreeSet::new() }
    }

    /// Gives each member the job that `job_for` makes, if any. An error is recorded as soon as
    /// it arises. `Error::unavailable` is a normal answer only while `starting`.
    fn ask<T, Job>(&self, starting: bool, job_for: impl Fn(&Member) -> Option<Job>) -> Answers<T>
    where
        T: Send + 'static,
        Job: FnOnce(&mut Connection) -> Result<T> + Send + 'static,
    {
        let submit = |member: &Member| {
            let (job, role, shared) = (job_for(member)?, member.role.clone(), self.shared.clone());
            let pending = member.worker.submit(move |connection| {
                let answer = job(connection);
                shared.record_remarks(role.slot, connection);
                answer.map_err(|why| record_failure(&shared, &role, &why, starting))
            });
            Some((member.role.slot, pending))
        };
        Answers(self.members.values().filter_map(submit).collect())
    }

    fn collect<T>(&mut self, answers: Answers<T>, limit: Duration, step: &str) -> Vec<(u16, T)>
    where
        T: Send + 'static,
    {
        let (mut patience, mut good) = (Patience::new(limit), Vec::new());
        for (slot, pending) in answers.0 {
            match pending.wait(&mut patience) {
                Some(Ok(answer)) => good.push((slot, answer)),
                Some(Err(true)) => self.dismiss(slot, None),
                Some(Err(false)) => drop(self.members.remove(&slot)),
                None => self.dismiss(slot, Some(&format!("it hung {step}"))),
            }
        }
        good
    }

    fn dismiss(&mut self, slot: u16, why: Option<&str>) {
        if let Some(Member { role, .. }) = self.members.remove(&slot) {
            why.into_iter().for_each(|why| self.shared.recorder.warn(&role.warning(why)));
            self.broken.insert(role.name);
        }
    }

    /// Gives the variables that the members add to the program's environment.
    pub fn open(&mut self, settings: &Settings, files: &Path) -> BTreeMap<String, OsText> {
        let answers = self.ask(true, |Member { role, .. }| {
            let setup = Setup {
                options: settings.options.get(&role.name).cloned().unwrap_or_default(),
                sysroot: settings.sysroot.clone(),
                files: files.join(&role.name).into(),
            };
            let is_backend = role.group.is_some();
            Some(move |it: &mut Connection| match is_backend {
                true => it.open_backend(setup),
                false => it.open_source(setup),
            })
        });
        let (mut environment, mut taken) = (BTreeMap::new(), BTreeSet::new());
        for (slot, opened) in self.collect(answers, OTHER_PATIENCE, "while opening") {
            if let Some(table) = opened.tables.iter().find(|it| taken.contains(&it.name)) {
                self.dismiss(slot, Some(&format!("another source gives table {}", table.name)));
            } else if let Some(problem) = super::check_environment(&opened.environment) {
                self.dismiss(slot, Some(&problem));
            } else if let Some(member) = self.members.get_mut(&slot) {
                member.poll_every = opened.poll_every;
                environment.extend(opened.environment);
                taken.extend(opened.tables.iter().map(|table| table.name.clone()));
                self.shared.recorder.event(Event::Tables { slot, tables: opened.tables });
            }
        }
        environment
    }

    pub fn attach(&mut self, program: &Program) {
        let answers = self.ask(true, |member| {
            let (group, program) = (member.role.group.clone(), program.clone());
            Some(move |it: &mut Connection| match group {
                Some(group) => it.start(group, program),
                None => it.attach(program),
            })
        });
        self.collect(answers, OTHER_PATIENCE, "while attaching");
    }

    /// Node-wide amounts count from here, so a slow source must not leave the others' stale.
    pub fn take_first_samples(&mut self) {
        let tick = Tick { first: true, reaped: self.shared.accounts.reaped(), ..Tick::default() };
        let is_stale = |it: &FirstSample| it.taken.elapsed() > STALE + 2 * it.took;
        for _ in 0..2 {
            let answers = self.ask(true, |member| {
                let wanted =
                    member.role.group.is_none() && member.first.as_ref().is_none_or(is_stale);
                wanted.then_some(move |source: &mut Connection| {
                    let taken = Instant::now();
                    source.sample(tick).map(|rows| FirstSample {
                        taken,
                        took: taken.elapsed(),
                        rows,
                    })
                })
            });
            for (slot, first) in self.collect(answers, SAMPLE_PATIENCE, "in a sample") {
                self.members.entry(slot).and_modify(|member| member.first = Some(first));
            }
        }
    }

    /// Sets the members to work, until [`Shared::end`].
    pub fn follow(&self, start: Instant, interval: Duration) -> Answers<()> {
        self.ask(false, |Member { role: Role { slot, .. }, poll_every, first, .. }| {
            let (shared, slot, poll_every) = (self.shared.clone(), *slot, *poll_every);
            let schedule = first.as_ref().map(|FirstSample { taken, rows, .. }| {
                shared.recorder.add(Entry::Rows {
                    slot,
                    time: 0.0,
                    last: false,
                    rows: rows.clone(),
                });
                Schedule { start, first_sample: *taken, interval, poll_every }
            });
            Some(move |connection: &mut Connection| match schedule {
                Some(schedule) => sampling::sample(&shared, slot, schedule, connection),
                None => sampling::count(&shared, slot, start, connection),
            })
        })
    }

    pub fn finish(&mut self, following: Answers<()>, exit: Exit) {
        self.collect(following, SAMPLE_PATIENCE, "in a sample");
        let usage = self.shared.accounts.reaped();
        let answers = self.ask(false, |_| Some(move |it: &mut Connection| it.finish(exit, usage)));
        for (slot, metrics) in self.collect(answers, OTHER_PATIENCE, "while finishing") {
            self.shared.recorder.event(Event::Metrics { slot, metrics });
        }
    }
}

/// True if the plugin is broken.
fn record_failure(shared: &Shared, role: &Role, why: &Error, starting: bool) -> bool {
    if starting && why.is_unavailable() {
        let mut remarks = Remarks::default();
        let counters = role.group.as_ref().map(|group| format!("counter group {}", group.name));
        remarks.unavailable(counters.as_ref().unwrap_or(&role.name), why);
        shared.recorder.event(Event::Remarks { slot: role.slot, remarks });
        return false;
    }
    shared.recorder.warn(&role.warning(&why.to_string()));
    true
}
