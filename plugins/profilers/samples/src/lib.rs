//! The profiler that needs no rebuild. `docs/sampling.md` and `docs/account.md` say what its numbers
//! mean.
//!
//! - `kernel` has perf_event copy a running thread's registers and the top of its stack at intervals.
//! - `timers` adds what perf_event withholds, from a library inside the program.
//! - `python` puts Python's frames among the native ones. `followers` reads them without that library.
//! - `watch` looks at blocked threads from outside, and divides the wall time among all threads. It
//!   also keeps who holds each process's memory.
//! - `parallel` reads what the runtime counts of MPI, OpenMP and CUDA, and joins it with the samples.
//! - `gather` adds the stacks of both to a tree of addresses.
//! - `profile` gives those names, and the shape that an instrumented program's profile has.

mod followers;
mod gather;
mod held;
mod kernel;
mod library;
mod pace;
mod parallel;
mod profile;
mod python;
mod reader;
mod record;
mod sources;
mod timers;
mod watch;

use std::time::Duration;

use perfrig_machine::limits::affordable_paths;
use perfrig_runtime::preload::timers::{Table, why_no_sampling};
use perfrig_runtime::site_layout;
use perfrig_sdk::profile::{Frame, Profile, Samples};
use perfrig_sdk::{
    Context, Error, Instrumentation, OptionKind, OptionSpec, Plugin, Profiler, Program, Result,
    Results,
};
use rustix::time::ClockId;

use self::gather::Stacks;
use self::kernel::{Events, Layout, nanoseconds};
use self::parallel::Recorder;
use self::python::is_python_file;
use self::reader::{Observed, Reader};
use self::sources::Sources;
use self::timers::Preloaded;
use self::watch::{FileCounts, Search, Watch, heap};

/// Such a tree takes some 100 MB.
const DEFAULT_PATH_LIMIT: u64 = 500_000;
/// Samples only divide an instrumented program's exact times, so a third of the usual rate will do.
const INSTRUMENTED_RATE: u32 = 97;
const NEWS_EVERY: Duration = Duration::from_millis(500);
const WHAT: &str = "stack samples";

struct Sampler {
    rate: u32,
    /// Its own rank, if there are several.
    rank: Option<u32>,
    ranks: u32,
    reads_python: bool,
    /// Whether the command is a Python whose samples the preloaded library will take.
    expects_python: bool,
    path_limit: u64,
    /// The seconds for which the program had stood still in the latest profile.
    saved_standstill: Option<f64>,
    saving: heap::Saving,
    /// Why allocations are not sampled.
    no_heap: Option<String>,
    /// Until the reader takes it.
    preloaded: Option<Preloaded>,
    parallel: Option<Recorder>,
    files: Option<FileCounts>,
    /// Why the calls of MPI cannot be counted.
    no_counts: Option<String>,
    /// Why that gives no samples.
    no_timers: Option<String>,
    /// Why the kernel gives no samples.
    refusal: Option<Error>,
    reader: Result<Reader>,
}

impl Profiler for Sampler {
    fn open(context: &mut Context) -> Result<Option<Self>> {
        let is_instrumented = match context.instrumentation() {
            // A script or an interpreter does not show it, but a filter has no other purpose.
            Instrumentation::None => context.pass().filter.is_some(),
            known => known == Instrumentation::Perfrig,
        };
        let pass = context.pass();
        let rate = pass.stack_rate.or(is_instrumented.then_some(INSTRUMENTED_RATE));
        let Some(rate) = rate.filter(|rate| *rate > 0) else { return Ok(None) };
        let ranks = pass.processes;
        context.poll_every(NEWS_EVERY);
        let reads_python = context.options().get("python")?;
        let parallel = match context.options().get("parallel")? {
            false => Err("samples.parallel is false".into()),
            true if !context.measures_whole_run() => {
                Err("only a part of the run is measured".into())
            }
            true => Recorder::open(context).map_err(|why| why.to_string()),
        };
        let sites = parallel.as_ref().map(Recorder::address).unwrap_or_default();
        let preloaded = match context.options().get("preload")? {
            false => Err("samples.preload is false".into()),
            // The runtime that counts calls wraps the same functions.
            true if is_instrumented => Err("an instrumented program gets no timers".into()),
            true => Preloaded::open(context, reads_python, &sites),
        };
        let counts_files: bool = context.options().get("files")?;
        let files =
            preloaded.as_ref().ok().filter(|_| counts_files && context.measures_whole_run());
        let files = files.and_then(|it| it.table(Table::Files)).map(FileCounts::new);
        let no_timers =
            preloaded.as_ref().err().cloned().or(why_no_sampling().map(|why| why.to_string()));
        let parallel = match &preloaded {
            Err(why) if !is_instrumented => parallel.and(Err(why.clone())),
            _ => parallel,
        };
        if is_instrumented && parallel.is_ok() {
            context.set_env(&site_layout::VARIABLE.to_string_lossy(), sites);
        }
        let is_python =
            context.command().first().is_some_and(|it| is_python_file(it.as_os_str().as_ref()));
        Ok(Some(Self {
            rate,
            rank: (ranks > 1).then_some(context.rank()),
            ranks,
            reads_python,
            path_limit: affordable_paths(context.path_limit().unwrap_or(DEFAULT_PATH_LIMIT)),
            expects_python: reads_python && is_python && no_timers.is_none(),
            no_timers,
            no_heap: match context.options().get("heap")? {
                true => preloaded.as_ref().err().cloned(),
                false => Some("samples.heap is false".into()),
            },
            saving: heap::Saving::new(ranks),
            preloaded: preloaded.ok(),
            no_counts: parallel.as_ref().err().cloned(),
            parallel: parallel.ok(),
            files,
            saved_standstill: None,
            refusal: None,
            reader: Err(Error::failed("it has met no program")),
        }))
    }

    fn attach(&mut self, program: &Program) -> Result<()> {
        let running = program.is_running.then(|| Search::new(program).run(Vec::new()));
        let running: Vec<u32> = running.into_iter().flatten().flat_map(|(_, tids)| tids).collect();
        let mut layout = Layout::here(self.rate, self.ranks, &running);
        let (cpus, period, slow_period) = (layout.allowed_cpus, layout.period, layout.slow_period);
        let stands_by = self.expects_python && layout.stand_by();
        let events = Events::open(
            if program.is_running { &running } else { std::slice::from_ref(&program.pid) },
            layout,
        );
        let events = events.map_err(|why| self.refusal = Some(why)).ok();
        let mut stacks =
            Stacks::new(self.path_limit, events.as_ref().map(|events| events.reach.clone()));
        self.preloaded.iter_mut().for_each(|it| it.begin(stacks.reach.as_ref(), period));
        stacks.modules.finds_python = self.reads_python;
        stacks.no_timers = self.no_timers.take();
        let now = nanoseconds(ClockId::Monotonic);
        let mut watch = Watch::new(program, cpus, &mut stacks, now);
        watch.threads.parallel = self.parallel.take();
        watch.threads.files = self.files.take();
        watch.threads.heaps.why_unsampled = self.no_heap.take();
        let sources = Sources::new(
            events.unwrap_or_default(),
            self.preloaded.take(),
            [period, slow_period],
            stands_by,
        );
        self.reader = Reader::start(sources, Observed { stacks, watch }).map_err(Into::into);
        Ok(())
    }

    /// When the program has come to a standstill, when that has lasted half as long again, and when
    /// it has ended. Also when its memory has grown.
    fn has_news(&mut self) -> bool {
        let Ok(reader) = &self.reader else { return false };
        let watch = &reader.observed.lock().watch;
        match (watch.standstill(), self.saved_standstill) {
            _ if self.saving.is_due(watch.threads.heaps.private_bytes()) => true,
            (Some(now), Some(saved)) => !(saved..1.5 * saved).contains(&now),
            (now, saved) => now != saved,
        }
    }

    fn profile(&mut self) -> Result<Profile> {
        let Ok(reader) = &self.reader else { return Ok(Profile::default()) };
        let mut observed = reader.observed.lock();
        observed.watch.threads.parallel.iter_mut().for_each(Recorder::flush);
        self.saved_standstill = observed.watch.standstill();
        // Finding source files would take time from a program that is at work.
        let is_in_danger = self.saving.note(observed.watch.threads.heaps.private_bytes());
        let with_sources = self.saved_standstill.is_some() || is_in_danger;
        Ok(profile::build(&observed, self.rank, with_sources, None))
    }

    fn stop(&mut self) -> Result<()> {
        self.reader.iter().for_each(Reader::stop);
        Ok(())
    }

    fn finish(&mut self, results: &mut Results) -> Result<Profile> {
        let cpu_seconds = results.usage.user_seconds + results.usage.system_seconds;
        let mut observed =
            match self.reader.as_mut().map_err(|why| why.clone()).and_then(Reader::finish) {
                Ok(observed) => observed,
                Err(why) => {
                    results.remarks.unavailable(WHAT, &why);
                    return Ok(Profile::default());
                }
            };
        observed.watch.threads.parallel.iter_mut().for_each(Recorder::flush);
        let mut profile = profile::build(&observed, self.rank, true, Some(cpu_seconds));
        why_no_mpi_calls(&observed, &profile, self.no_counts.take())
            .inspect(|why| results.remarks.unavailable("counts and waits of MPI", why));
        let stacks = &observed.stacks;
        let why = self.refusal.clone().filter(|_| stacks.count == 0 && stacks.no_timers.is_some());
        // Among several, a rank with nothing to do is a finding.
        if why.is_some() || self.ranks == 1 && stacks.count < Samples::FEWEST {
            let so_few =
                || profile::why_so_few(stacks, cpu_seconds).map(|why| Error::unavailable(why, ""));
            why.or_else(so_few).inspect(|why| results.remarks.unavailable(WHAT, why));
            profile = profile::without_samples(profile);
        }
        Ok(profile)
    }
}

/// For a program that has used MPI.
fn why_no_mpi_calls(
    observed: &Observed,
    profile: &Profile,
    known: Option<String>,
) -> Option<Error> {
    let recorder = observed.watch.threads.parallel.as_ref();
    if recorder.is_some_and(|it| it.processes.values().any(|process| process.mpi().is_some())) {
        return None;
    } else if recorder.is_some_and(|it| it.header().has_unknown_mpi.get() != 0) {
        let why = "its MPI library is of a kind that perfrig does not know, and is left alone";
        return Some(Error::unavailable(
            why,
            "link it with Open MPI, MPICH or one of their relatives",
        ));
    }
    let is_call = |frame: &&Frame| frame.paradigm == "mpi" && frame.name.starts_with("MPI_");
    let calls = profile.frames.list().iter().filter(is_call);
    // A program that has ended in MPI_Init has called nothing else.
    calls.map(|frame| &frame.name).find(|name| !name.starts_with("MPI_Init"))?;
    let why = "perfrig's runtime has not seen MPI_Init, as when MPI is linked statically";
    Some(Error::unavailable(known.unwrap_or(why.into()), ""))
}

fn plugin() -> Plugin {
    let help =
        "Where the wall time went: CPU time and waits by function and line, from call stacks";
    let preload =
        "Load a small library into the program, for time in the kernel and short-lived processes";
    let python = "Show Python's functions and lines in place of the interpreter's own";
    let parallel = "Count the calls of MPI, OpenMP and CUDA, and find who waits for whom";
    let files = "Count the calls on each file";
    let heap = "Sample allocations, and find who holds the memory";
    Plugin::new("samples", env!("CARGO_PKG_VERSION"), help)
        .option(OptionSpec::new("preload", OptionKind::Flag, preload).default_value(true))
        .option(OptionSpec::new("python", OptionKind::Flag, python).default_value(true))
        .option(OptionSpec::new("parallel", OptionKind::Flag, parallel).default_value(true))
        .option(OptionSpec::new("files", OptionKind::Flag, files).default_value(true))
        .option(OptionSpec::new("heap", OptionKind::Flag, heap).default_value(true))
        .profiler::<Sampler>()
}

perfrig_sdk::export_plugin!(plugin);
