//! Runs the program once, and records it.

mod calls;
mod crew;
mod joins;
mod member;
mod node;
mod path_counters;
mod pool;
mod sampling;
mod stacks;

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use perfrig_counters::MoreOpenFiles;
use perfrig_experiment::{PassRecord, Settings};
use perfrig_machine::cpus;
use perfrig_profile::Filter;
use perfrig_sdk::{Exit, Group, OsText, Pass, Scope};

use self::calls::Calls;
pub use self::calls::guard;
use self::crew::Crew;
use self::node::NodeClock;
pub use self::node::this_node;
use self::path_counters::PathCounters;
use self::pool::Pool;
use self::sampling::Shared;
use self::stacks::Stacks;
use crate::config::INTERVALS;
use crate::error::suggest;
use crate::process::{Held, Reaper, Signals};
use crate::record::{Event, Recorder};
use crate::{Error, Installed, Plugins};

/// What stays the same from pass to pass.
pub struct Runner<'a> {
    pub plugins: &'a Plugins,
    pub command: &'a [OsText],
    pub settings: &'a Settings,
    pub helper: &'a [OsText],
    pub signals: &'a Signals,
    /// Plugins that failed in an earlier pass, and are not tried again.
    pub broken: BTreeSet<String>,
    /// Some pass has several processes, so a pass with 1 does not leave the number to the launcher.
    pub sets_processes: bool,
}

/// This process's place among a pass's ranks.
#[derive(Clone, Copy)]
pub struct Seat {
    pub rank: u32,
    /// Whether it records what belongs to its node.
    pub leads_node: bool,
}

impl<'a> Runner<'a> {
    /// Finds the plugins for a pass, or says what keeps it from being run.
    pub fn cast(&self, plan: &Pass) -> Result<Vec<(&'a Installed, Option<Group>)>, String> {
        if !(1..=PassRecord::MAX_PROCESSES).contains(&plan.processes) {
            return Err(format!("a pass cannot have {} processes", plan.processes));
        }
        if plan.trace_bytes.is_some_and(|it| it < perfrig_profile::trace::SMALLEST_LIMIT) {
            return Err("a timeline needs at least 256 kB".into());
        }
        if plan.stack_rate.is_some_and(|it| !perfrig_sampler::RATES.contains(&it)) {
            return Err("stacks can be sampled 1 to 10,000 times a second".into());
        }
        let filter = plan.filter.as_deref().map(Filter::parse).transpose();
        filter.map_err(|error| format!("its filter is not valid: {error}"))?;
        if plan.threads == Some(0) || !INTERVALS.contains(&plan.interval) {
            return Err("a pass needs a thread, and an interval between 10 ms and 24 h".into());
        }
        check_environment(&plan.environment).map_or(Ok(()), Err)?;

        let mut roles = Vec::new();
        let sources = self.plugins.iter().filter(|it| it.description.tables.is_some());
        for name in plan.sources.iter().collect::<BTreeSet<_>>() {
            let source =
                sources.clone().find(|it| it.description.name == *name).ok_or_else(|| {
                    let known = sources.clone().map(|it| it.description.name.as_str());
                    format!("there is no source '{name}'; {}", suggest(name, known))
                })?;
            roles.push((source, None));
        }
        for request in plan.groups.iter().collect::<BTreeSet<_>>() {
            let found = self.plugins.resolve_group(request, self.settings);
            let found = found.map_err(|why| why.to_string())?;
            roles.extend(found.into_iter().map(|(plugin, group)| (plugin, Some(group))));
        }
        roles.retain(|(plugin, _)| !self.broken.contains(&plugin.description.name));
        // Where two give the same table, the built-in one has it.
        roles.sort_by_key(|(plugin, _)| plugin.file.is_some());
        Ok(roles)
    }

    /// Plugins may leave their files under `files`.
    pub fn run(
        &mut self,
        (number, plan): (usize, &Pass),
        Seat { rank, leads_node }: Seat,
        recorder: &Arc<Recorder>,
        files: &Path,
    ) -> Result<Exit, Error> {
        let mut roles = self.cast(plan).map_err(Error::Usage)?;
        roles.retain(|(plugin, group)| {
            let tables = plugin.description.tables.as_deref().unwrap_or_default();
            let is_for_node = !tables.is_empty() && tables.iter().all(|it| it.scope != Scope::Task);
            leads_node || group.is_some() || !is_for_node
        });
        if !leads_node {
            roles.iter_mut().filter_map(|role| role.1.as_mut()).for_each(crew::keep_own_events);
        }
        let cpus_allowed = cpus::format(&cpus::allowed(0).unwrap_or_default());
        let node = this_node();
        recorder.event(Event::Begin {
            pass: number,
            plan: Box::new(plan.clone()),
            rank,
            node,
            leads_node,
            cpus_allowed,
        });

        let counters =
            plan.counts_call_paths.then(|| PathCounters::take(&mut roles, recorder)).flatten();
        let mut reaper = Reaper::new();
        let pool = Pool::start().map_err(Error::system("start a thread"))?;
        let shared = Arc::new(Shared::new(recorder.clone(), reaper.accounts.clone(), pool));
        let mut crew = Crew::gather(shared.clone(), roles);
        let mut environment = crew.open(self.settings, files);
        environment.extend(crate::launch::environment_of(plan));
        let events = counters.as_ref().map(PathCounters::events).unwrap_or_default();
        let without_calls =
            |why: &std::io::Error| recorder.warn(&format!("going on without call paths: {why}"));
        let calls = Calls::start(plan, (self.settings.path_limit, events), self.helper, recorder)
            .inspect_err(without_calls)
            .ok();
        let variable = calls.as_ref().map(|calls| calls.session.variable());
        environment.extend(variable.map(|(name, value)| (name.into(), value.into())));

        let command = crate::scorep::command_for(plan, self.command);
        let held = Held::fork(&command, &environment, self.signals)
            .map_err(Error::system("start a process"))?;
        let (pid, _more_files) = (held.pid, MoreOpenFiles::allow());
        let stacks =
            Stacks::start(plan, (pid, reaper.accounts.clone()), self.settings.path_limit, recorder);
        let mut program = reaper.program(pid);
        program.measurement_memory = calls.as_ref().map(|it| it.session.memory_path().into());
        crew.attach(&program);
        if let Some(calls) = &calls {
            let _ = calls.session.await_runtime().inspect_err(without_calls);
            let _ = stacks.as_ref().map(|it| calls.sampler.set(it.sampler.stopper()));
        }
        stacks.iter().for_each(|it| it.sampler.await_attachment());
        crew.take_first_samples();
        let mut node_clock = NodeClock::new(self.settings.sysroot.as_path());
        let node_before = node_clock.seconds();

        let (start, now) = (Instant::now(), SystemTime::now());
        if let Err(error) = self.release(held, self.command) {
            let _ = reaper.wait(pid, self.signals);
            return Err(error);
        }
        let unix_time =
            now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        recorder.event(Event::Started { unix_time });
        let (interval, watcher) = (Duration::from_secs_f64(plan.interval), shared.clone());
        let following = crew.follow(start, interval);
        // Without this thread, the journal is written at the end only.
        let watch = std::thread::Builder::new().name("watch".into());
        let _ = watch.spawn(move || watcher.watch(start, interval));

        let ended = reaper.wait(pid, self.signals);
        let calls = calls.map(|calls| (calls.session.now(), calls));
        stacks.iter().for_each(|it| it.sampler.stopper().stop());
        let suspended = shared.end().as_secs_f64();
        let (exit, end) = ended.map_err(Error::system("wait for the program"))?;
        let node_cpu_seconds =
            node_clock.seconds().zip(node_before).map(|it| (it.0 - it.1).max(0.0));
        recorder.event(Event::Ended {
            time: (end - start).as_secs_f64(),
            exit,
            suspended,
            node_cpu_seconds,
        });
        crew.finish(following, exit);
        self.broken.append(&mut crew.broken);
        // Another rank's end may get this one killed while it looks up names.
        let _ = recorder.flush();
        let profile = calls.and_then(|(time, calls)| calls.finish(time, (pid, exit)));
        if let Some(stacks) = stacks.filter(|_| profile.is_none()) {
            stacks.finish(reaper.accounts.reaped());
        }
        if let Some(counters) = counters {
            counters.record(profile.as_ref(), (end - start).as_secs_f64(), recorder);
        }
        Ok(exit)
    }

    pub fn release(&self, held: Held, command: &[OsText]) -> Result<(), Error> {
        if let Some(signal) = self.signals.interrupted() {
            return Err(Error::Interrupted(signal));
        }
        held.release().map_err(|source| {
            let program = command[0].as_os_str().to_string_lossy().into();
            Error::CannotStart { program, source }
        })
    }
}

/// Finds a variable that no environment can hold.
fn check_environment(variables: &BTreeMap<String, OsText>) -> Option<String> {
    let is_bad = |(name, value): &(&String, &OsText)| {
        name.is_empty() || name.contains(['=', '\0']) || value.as_os_str().as_bytes().contains(&0)
    };
    variables.iter().find(is_bad).map(|(name, _)| format!("no environment can hold its '{name}'"))
}
