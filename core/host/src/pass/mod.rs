//! Runs the program once, and records it.

mod active;
mod path_counters;
mod plugin_set;
mod pool;
mod profiling;
mod sampling;
mod selection;
mod window;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use perfrig_counters::MoreOpenFiles;
use perfrig_experiment::{ProcessId, Settings};
use perfrig_journal::{Event, Recorder, join_parts, promise_file, this_node};
use perfrig_machine::{NodeClock, cpus};
use perfrig_process::{Signals, Target, Used};
use perfrig_sdk::wire::ProfilerSetup;
use perfrig_sdk::{Exit, Group, Instrumentation, OsText, Pass};

use self::path_counters::PathCounters;
use self::plugin_set::PluginSet;
use self::pool::Pool;
pub use self::profiling::guard;
use self::profiling::{FIRST_SAVE, guard_command};
use self::sampling::Shared;
use self::selection::{Selected, groups_of, leave_out_node};
pub use self::selection::{profilers, select_plugins};
use self::window::{Stop, Timing, unix_now};
use crate::{Error, Installed, Plugins};

/// What stays the same from pass to pass.
pub struct Runner<'a> {
    pub plugins: &'a Plugins,
    pub command: &'a [OsText],
    /// The file that the user's command is about, and what that was built with.
    pub program: &'a OsText,
    pub instrumentation: Instrumentation,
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

impl<'a> Runner<'a> {
    pub fn run(&mut self, task: RankTask, recorder: &Arc<Recorder>) -> Result<Exit, Error> {
        let RankTask { number, plan, rank, leads_node, files } = task;
        let mut selected =
            select_plugins(self.plugins, plan, self.settings).map_err(Error::Usage)?;
        selected.retain(|chosen| !self.broken.contains(&chosen.plugin.description.name));
        let groups = groups_of(&selected);
        if !leads_node {
            leave_out_node(&mut selected);
        }
        let request = self.settings.window;
        let timing = Timing { request, signals: self.signals, recorder };
        let cpus_allowed = cpus::format(&timing.cpus_allowed());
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
        let setup = ProfilerSetup {
            pass: plan.clone(),
            rank,
            command: self.command.into(),
            program: self.program.clone(),
            instrumentation: self.instrumentation,
            chosen: self.settings.chosen.clone(),
            path_limit: self.settings.path_limit,
            groups,
            ..ProfilerSetup::default()
        };
        let path_group = counters.as_ref().map(|counters| counters.group.clone());
        selected.extend(self.select_profilers(setup, path_group, recorder.path()));
        let slots = selected.len() as u16;
        let pool = Pool::start().map_err(Error::system("start a thread"))?;
        let shared = Arc::new(Shared::new(recorder.clone(), pool));
        let mut plugins = PluginSet::new(shared.clone(), selected);
        let mut requests = plugins.open(self.settings, &files);
        requests.environment.extend(variables_of(plan));

        let mut target = match request.process {
            Some(ProcessId { pid, start_ticks }) => Target::attach(pid, start_ticks, self.signals),
            None => {
                let command = perfrig_batch::overriding(self.command, plan, &requests.overridden);
                Target::spawn(&command, &requests.environment, self.signals)?
            }
        };
        let _more_files = MoreOpenFiles::allow();
        if !timing.await_window(&mut target)? {
            return timing.await_exit(&mut target);
        }
        let (mut program, is_whole) = (target.program(), request.is_whole_run());
        program.measurement_memory = requests.measurement_memory;
        let used = if is_whole { Used::Reaped(target.reaped()) } else { target.prepare_window() };
        plugins.attach(&program, used);
        plugins.take_first_samples();
        let mut node_clock = NodeClock::new(self.settings.sysroot.as_path());
        let node_before = node_clock.seconds();

        let mut unix_time = unix_now();
        let start = if is_whole { target.release()? } else { target.open_window()? };
        if program.is_running {
            unix_time = unix_now();
        }
        recorder.event(Event::Started { unix_time });
        if !is_whole {
            timing.record_opening(if program.is_running { target.age() } else { 0.0 });
        }
        let (interval, watcher) = (Duration::from_secs_f64(plan.interval), shared.clone());
        let following = plugins.follow(start, interval, false);
        let profiling = plugins.follow(start, interval, true);
        // Without this thread, the journal is written at the end only.
        let watch = std::thread::Builder::new().name("watch".into());
        let _ = watch.spawn(move || watcher.watch(start, interval));

        let stop = timing.await_stop(&mut target, start);
        let suspended = shared.end().as_secs_f64();
        let (stop, seconds) = stop?;
        let time = seconds;
        let node_cpu_seconds =
            node_clock.seconds().zip(node_before).map(|(now, before)| (now - before).max(0.0));
        let (event, exit) = match stop {
            Stop::Exit(exit) => (Event::Ended { time, exit, suspended, node_cpu_seconds }, exit),
            Stop::Window(end) => {
                (Event::WindowClosed { time, end, suspended, node_cpu_seconds }, Exit::Code(0))
            }
        };
        timing.record_interruption();
        recorder.event(event);
        plugins.finish(following, exit);
        // Another rank's end may get this one killed while it looks up names.
        let _ = recorder.flush();
        let mut profiled = plugins.finish_profilers(profiling, exit, seconds);
        self.broken.append(&mut plugins.broken);
        if let Some(counters) = counters {
            counters.record(
                profiled.iter_mut().find_map(|part| part.counted.take()),
                slots,
                seconds,
                recorder,
            );
        }
        let parts = profiled.into_iter().map(|part| (part.name, part.profile)).collect();
        let program = self.program.as_path().file_name().unwrap_or_default().to_string_lossy();
        // An empty one tells that no rank's is missing, and that earlier parts are out of date.
        let even_if_empty = plan.processes > 1 || seconds >= FIRST_SAVE.as_secs_f64() / 2.0;
        recorder.keep_profile(&join_parts(parts, plan, &program), even_if_empty);
        if is_whole {
            return Ok(exit);
        }
        // The profilers live on meanwhile, since the program may still load what they have lent it.
        timing.await_exit(&mut target)
    }

    /// The first that can is given the `path_group`.
    fn select_profilers(
        &self,
        setup: ProfilerSetup,
        mut path_group: Option<Group>,
        journal: &Path,
    ) -> Vec<Selected<'a>> {
        let working = profilers(self.plugins, self.settings)
            .filter(|plugin| !self.broken.contains(&plugin.description.name));
        let select = |plugin: &'a Installed| {
            let own = ProfilerSetup {
                path_group: path_group.take_if(|_| plugin.description.counts_call_paths),
                guard: guard_command(self.helper, journal, plugin),
                journal: journal.into(),
                promise: promise_file(journal, &plugin.description.name).into(),
                ..setup.clone()
            };
            Selected { profiling: Some(own.into()), ..Selected::new(plugin) }
        };
        working.map(select).collect()
    }
}

/// The variables that a pass sets. The launcher gets them too, since they may be meant for MPI.
pub fn variables_of(plan: &Pass) -> BTreeMap<String, OsText> {
    let threads = plan.threads.map(|count| ("OMP_NUM_THREADS".into(), count.to_string().into()));
    threads.into_iter().chain(plan.environment.clone()).collect()
}
