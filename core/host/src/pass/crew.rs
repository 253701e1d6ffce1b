//! The sources and backends of one pass. Each step goes to all of them, and whoever fails it or
//! does not answer is left out from then on.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use perfrig_experiment::Settings;
use perfrig_profile::trace::BYTES_PER_VISIT;
use perfrig_sdk::wire::{Opened, Row, Setup, Tick};
use perfrig_sdk::{Exit, Group, OsText, Program};

use super::joins::Joins;
use super::member::{Answer, Leaves, Member, Phase};
use super::sampling::{Routine, Sampling, Shared};
use crate::Installed;
use crate::plugins::{Patience, Pending};
use crate::record::{Event, Place, spans_file};

const SAMPLE_PATIENCE: Duration = Duration::from_secs(3);
/// Waking a GPU or reading debug information can take a while.
const OTHER_PATIENCE: Duration = Duration::from_secs(20);
/// A first sample that is older than this when the program starts is taken again.
const STALE: Duration = Duration::from_millis(2);

struct FirstSample {
    taken: Instant,
    took: Duration,
    rows: Vec<Row>,
}

struct Seat {
    member: Arc<Member>,
    poll_every: Option<Duration>,
    first: Option<FirstSample>,
}

/// By slot.
pub struct Answers<T>(Vec<(u16, Pending<Answer<T>>)>);

pub struct Crew {
    shared: Arc<Shared>,
    seats: BTreeMap<u16, Seat>,
    /// Those who have left. Dropping one runs its code, which only the pool may do.
    left: Vec<Arc<Member>>,
    /// The plugins that failed or hung.
    pub broken: BTreeSet<String>,
}

/// Leaves the sockets' counters, and the metrics that need them, to the rank that leads the node.
pub fn keep_own_events(group: &mut Group) {
    group.events.retain(|event| !event.is_shared() && !event.unfitted);
}

impl Crew {
    pub fn gather(shared: Arc<Shared>, roles: Vec<(&Installed, Option<Group>)>) -> Self {
        let seat = |(slot, (plugin, group))| {
            let member = Arc::new(Member::new(slot, plugin, group, shared.clone()));
            (slot, Seat { member, poll_every: None, first: None })
        };
        let seats = (0..).zip(roles).map(seat).collect();
        Self { shared, seats, left: Vec::new(), broken: BTreeSet::new() }
    }

    fn ask<T>(&self, ask: impl Fn(&Seat) -> Option<Pending<Answer<T>>>) -> Answers<T> {
        Answers(self.seats.iter().filter_map(|(slot, seat)| Some((*slot, ask(seat)?))).collect())
    }

    fn collect<T>(&mut self, answers: Answers<T>, limit: Duration, step: &str) -> Vec<(u16, T)>
    where
        T: Send + 'static,
    {
        let (mut patience, mut good) = (Patience::new(limit), Vec::new());
        for (slot, pending) in answers.0 {
            match self.shared.pool.wait_for(&pending, &mut patience) {
                Some(Ok(answer)) => good.push((slot, answer)),
                Some(Err(why)) => self.release(slot, why),
                None => self.dismiss(slot, &format!("it hung {step}")),
            }
        }
        good
    }

    fn release(&mut self, slot: u16, why: Leaves) {
        if let Some(Seat { member, .. }) = self.seats.remove(&slot) {
            self.broken.extend((why == Leaves::Broken).then(|| member.name.clone()));
            self.left.push(member);
        }
    }

    fn dismiss(&mut self, slot: u16, why: &str) {
        self.seats[&slot].member.warn(why);
        self.release(slot, Leaves::Broken);
    }

    /// Gives the variables that the members add to the program's environment.
    pub fn open(&mut self, settings: &Settings, files: &Path) -> BTreeMap<String, OsText> {
        let Place { pass, node, processes, trace_bytes } = self.shared.recorder.place();
        let journal = self.shared.recorder.path();
        let claims =
            (processes > 1).then(|| journal.with_file_name(format!("table-{pass}-{node}-")));
        let spans = trace_bytes.map(|it| it / BYTES_PER_VISIT / u64::from(processes));
        let answers = self.ask(|Seat { member, .. }| {
            let setup = Setup {
                options: settings.options.get(&member.name).cloned().unwrap_or_default(),
                sysroot: settings.sysroot.clone(),
                files: files.join(&member.name).into(),
                pass: journal.with_file_name(pass.to_string()).into(),
                claims: claims.clone().unwrap_or_default().into(),
                timeline: spans.map(|room| (spans_file(journal, member.slot.into()).into(), room)),
                ..Setup::default()
            };
            Some(match member.group {
                Some(_) => member.ask(Phase::Starting, |backend| backend.open_backend(setup)),
                None => member.ask(Phase::Starting, |source| source.open_source(setup)),
            })
        });
        let mut opened = self.collect(answers, OTHER_PATIENCE, "while opening");
        let mut environment = BTreeMap::new();
        opened.retain(|(slot, Opened { environment: added, .. })| {
            let differs =
                |(name, value): &(_, _)| environment.get(*name).is_some_and(|it| it != *value);
            let clash =
                added.iter().find(differs).map(|it| format!("another plugin sets {}", it.0));
            let problem = clash.or_else(|| super::check_environment(added));
            match &problem {
                Some(problem) => self.dismiss(*slot, problem),
                None => environment.extend(added.clone()),
            }
            problem.is_none()
        });
        let tables = opened.iter_mut().map(|(slot, it)| (*slot, std::mem::take(&mut it.tables)));
        let (joins, settled) = Joins::settle(tables.collect());
        *self.shared.joins.lock() = joins;
        environment.clear();
        for ((slot, opened), tables) in opened.into_iter().zip(settled.into_values()) {
            match tables {
                Err(table) => self.dismiss(slot, &format!("another source gives table {table}")),
                Ok(tables) => {
                    self.seats.entry(slot).and_modify(|seat| seat.poll_every = opened.poll_every);
                    environment.extend(opened.environment);
                    if !opened.claimed.is_empty() {
                        self.shared.recorder.event(Event::Claimed { slot, tables: opened.claimed });
                    }
                    self.shared.recorder.event(Event::Tables { slot, tables });
                }
            }
        }
        environment
    }

    pub fn attach(&mut self, program: &Program) {
        let answers = self.ask(|Seat { member, .. }| {
            let program = program.clone();
            Some(match member.group.clone() {
                Some(group) => member.ask(Phase::Starting, |backend| backend.start(group, program)),
                None => member.ask(Phase::Starting, |source| source.attach(program)),
            })
        });
        self.collect(answers, OTHER_PATIENCE, "while attaching");
    }

    /// Node-wide amounts count from here, so a slow source must not leave the others' stale.
    pub fn take_first_samples(&mut self) {
        let tick = Tick { first: true, reaped: self.shared.accounts.reaped(), ..Tick::default() };
        let is_stale = |it: &FirstSample| it.taken.elapsed() > STALE + 2 * it.took;
        for _ in 0..2 {
            let answers = self.ask(|Seat { member, first, .. }| {
                (member.group.is_none() && first.as_ref().is_none_or(is_stale)).then(|| {
                    member.ask(Phase::Starting, move |source| {
                        let (taken, rows) = (Instant::now(), source.sample(tick)?);
                        Ok(FirstSample { taken, took: taken.elapsed(), rows })
                    })
                })
            });
            for (slot, first) in self.collect(answers, SAMPLE_PATIENCE, "in a sample") {
                self.seats.entry(slot).and_modify(|seat| seat.first = Some(first));
            }
        }
        // So do the sockets' counters, and the time by which rates are divided.
        let answers = self.ask(|Seat { member, .. }| {
            let is_resolved = member.group.as_ref()?.events.iter().any(|it| !it.counter.is_empty());
            is_resolved.then(|| member.ask(Phase::Starting, |backend| backend.set_counting(true)))
        });
        self.collect(answers, SAMPLE_PATIENCE, "while starting its counters");
    }

    /// Sets the members to work, until [`Shared::end`].
    pub fn follow(&self, start: Instant, interval: Duration) -> Answers<()> {
        self.ask(|Seat { member, poll_every, first }| {
            let (slot, poll_every) = (member.slot, *poll_every);
            let sampling = first.as_ref().map(|first| {
                self.shared.add_rows(slot, 0.0, false, first.rows.clone());
                Sampling { previous: first.taken, interval, poll_every, poll_next: false }
            });
            let (pending, answer) = Pending::new();
            member.clone().follow(Routine { slot, start, sampling }, answer);
            Some(pending)
        })
    }

    pub fn finish(&mut self, following: Answers<()>, exit: Exit) {
        self.collect(following, SAMPLE_PATIENCE, "in a sample");
        let usage = self.shared.accounts.reaped();
        let answers = self
            .ask(|seat| Some(seat.member.ask(Phase::Measuring, move |it| it.finish(exit, usage))));
        for (slot, metrics) in self.collect(answers, OTHER_PATIENCE, "while finishing") {
            self.shared.recorder.event(Event::Metrics { slot, metrics });
        }
    }
}

impl Drop for Crew {
    /// Gives those that did not finish a moment to clean up.
    fn drop(&mut self) {
        let members = (std::mem::take(&mut self.seats), std::mem::take(&mut self.left));
        let ((dropped, answer), pool) = (Pending::new(), &self.shared.pool);
        pool.run_at(Instant::now(), move || {
            drop(members);
            answer(());
        });
        pool.wait_for(&dropped, &mut Patience::new(SAMPLE_PATIENCE));
        pool.close();
    }
}
