//! Runs the program once, and records it.

mod active;
mod calls;
mod joins;
mod node_clock;
mod path_counters;
mod plugin_set;
mod pool;
mod sampling;
mod selection;
mod stacks;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use perfrig_counters::MoreOpenFiles;
use perfrig_experiment::Settings;
use perfrig_journal::{Event, Recorder, this_node};
use perfrig_machine::cpus;
use perfrig_process::{Ended, Environment, Signals, Target};
use perfrig_sdk::{Exit, OsText, Pass};

use self::calls::Calls;
pub use self::calls::guard;
use self::node_clock::NodeClock;
use self::path_counters::PathCounters;
use self::plugin_set::PluginSet;
use self::pool::Pool;
use self::sampling::Shared;
use self::selection::leave_out_node;
pub use self::selection::select_plugins;
use self::stacks::Stacks;
use crate::{Error, Plugins};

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

/// One rank's share of a pass.
pub struct RankTask<'a> {
    /// The pass's, from 1.
    pub number: usize,
    pub plan: &'a Pass,
    pub rank: u32,
    /// Whether it records what belongs to its node.
    pub leads_node: bool,
    /// Where plugins may leave their files.
    pub files: PathBuf,
}

impl Runner<'_> {
    pub fn run(&mut self, task: RankTask, recorder: &Arc<Recorder>) -> Result<Exit, Error> {
        let RankTask { number, plan, rank, leads_node, files } = task;
        let mut selected =
            select_plugins(self.plugins, plan, self.settings).map_err(Error::Usage)?;
        selected.retain(|chosen| !self.broken.contains(&chosen.plugin.description.name));
        if !leads_node {
            leave_out_node(&mut selected);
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
            plan.counts_call_paths.then(|| PathCounters::take(&mut selected, recorder)).flatten();
        let pool = Pool::start().map_err(Error::system("start a thread"))?;
        let shared = Arc::new(Shared::new(recorder.clone(), pool));
        let mut plugins = PluginSet::new(shared.clone(), selected);
        let mut environment = Environment::from(plugins.open(self.settings, &files));
        environment.extend(variables_of(plan));
        let events = counters.as_ref().map(PathCounters::events).unwrap_or_default();
        let without_calls =
            |why: &std::io::Error| recorder.warn(&format!("going on without call paths: {why}"));
        let calls = Calls::start(plan, self.settings.path_limit, events, self.helper, recorder)
            .inspect_err(without_calls)
            .ok();
        let variable = calls.as_ref().map(|calls| calls.session.variable());
        environment.extend(variable.map(|(name, value)| (name.into(), value.into())));

        let command = crate::scorep::command_for(plan, self.command);
        let mut target = Target::spawn(&command, &environment, self.signals)?;
        let (pid, _more_files) = (target.pid(), MoreOpenFiles::allow());
        let stacks = Stacks::start(plan, pid, self.settings.path_limit, recorder);
        let mut program = target.program();
        program.measurement_memory = calls.as_ref().map(|calls| calls.session.memory_path().into());
        plugins.attach(&program, target.reaped());
        if let Some(calls) = &calls {
            let _ = calls.session.await_runtime().inspect_err(without_calls);
            let _ = stacks.as_ref().map(|stacks| calls.sampler.set(stacks.sampler.stopper()));
        }
        stacks.iter().for_each(|stacks| stacks.sampler.await_attachment());
        plugins.take_first_samples();
        let mut node_clock = NodeClock::new(self.settings.sysroot.as_path());
        let node_before = node_clock.seconds();

        let unix_time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        let start = target.release()?;
        recorder.event(Event::Started { unix_time });
        let (interval, watcher) = (Duration::from_secs_f64(plan.interval), shared.clone());
        let following = plugins.follow(start, interval);
        // Without this thread, the journal is written at the end only.
        let watch = std::thread::Builder::new().name("watch".into());
        let _ = watch.spawn(move || watcher.watch(start, interval));

        let ended = target.wait();
        let calls = calls.map(|calls| (calls.session.now(), calls));
        stacks.iter().for_each(|stacks| stacks.sampler.stopper().stop());
        let suspended = shared.end().as_secs_f64();
        let Ended { exit, seconds } = ended?;
        let node_cpu_seconds =
            node_clock.seconds().zip(node_before).map(|(now, before)| (now - before).max(0.0));
        recorder.event(Event::Ended { time: seconds, exit, suspended, node_cpu_seconds });
        plugins.finish(following, exit);
        self.broken.append(&mut plugins.broken);
        // Another rank's end may get this one killed while it looks up names.
        let _ = recorder.flush();
        let profile = calls.and_then(|(time, calls)| calls.finish(time, pid, exit));
        if let Some(stacks) = stacks.filter(|_| profile.is_none()) {
            stacks.finish(target.reaped().usage());
        }
        if let Some(counters) = counters {
            counters.record(profile.as_ref(), seconds, recorder);
        }
        Ok(exit)
    }
}

/// The variables that a pass sets. The launcher gets them too, since they may be meant for MPI.
pub fn variables_of(plan: &Pass) -> BTreeMap<String, OsText> {
    let threads = plan.threads.map(|count| ("OMP_NUM_THREADS".into(), count.to_string().into()));
    threads.into_iter().chain(plan.environment.clone()).collect()
}
