//! The profiler that needs no rebuild. `docs/sampling.md` says what its numbers mean.
//!
//! - `kernel` has perf_event copy a thread's registers and the top of its stack at intervals.
//! - `gather` follows processes and threads, and adds their stacks to a tree of addresses.
//! - `profile` gives those names, and the shape that an instrumented program's profile has.

mod gather;
mod kernel;
mod library;
mod profile;
mod reader;

use perfrig_machine::limits::affordable_paths;
use perfrig_sdk::profile::{Profile, Samples};
use perfrig_sdk::{Context, Error, Instrumentation, Plugin, Profiler, Program, Result, Results};

use self::kernel::{Events, Layout};
use self::reader::Reader;

/// Such a tree takes some 100 MB.
const DEFAULT_PATH_LIMIT: u64 = 500_000;
/// Samples only divide an instrumented program's exact times, so a third of the usual rate will do.
const INSTRUMENTED_RATE: u32 = 97;
const WHAT: &str = "stack samples";

struct Sampler {
    rate: u32,
    ranks: u32,
    path_limit: u64,
    /// Or why the kernel gives no samples.
    reader: Result<Reader>,
}

impl Profiler for Sampler {
    fn open(context: &mut Context) -> Result<Option<Self>> {
        let is_instrumented = match context.instrumentation() {
            // A script or an interpreter does not show it, but a filter has no other purpose.
            Instrumentation::None => context.pass().filter.is_some(),
            known => known == Instrumentation::Perfrig,
        };
        let rate = context.pass().stack_rate.or(is_instrumented.then_some(INSTRUMENTED_RATE));
        Ok(rate.filter(|rate| *rate > 0).map(|rate| Self {
            rate,
            ranks: context.pass().processes,
            path_limit: affordable_paths(context.path_limit().unwrap_or(DEFAULT_PATH_LIMIT)),
            reader: Err(Error::failed("it has met no program")),
        }))
    }

    fn attach(&mut self, program: &Program) -> Result<()> {
        let events = Events::open(program.pid, Layout::here(self.rate, self.ranks));
        self.reader = events.and_then(|events| Ok(Reader::start(events, self.path_limit)?));
        Ok(())
    }

    /// Without source files, since finding those would take time from the program.
    fn profile(&mut self) -> Result<Profile> {
        let so_far = |reader: &Reader| profile::build(&reader.stacks.lock(), None);
        Ok(self.reader.as_ref().map(so_far).unwrap_or_default())
    }

    fn stop(&mut self) -> Result<()> {
        self.reader.iter().for_each(Reader::stop);
        Ok(())
    }

    fn finish(&mut self, results: &mut Results) -> Result<Profile> {
        let cpu_seconds = results.usage.user_seconds + results.usage.system_seconds;
        let why = match self.reader.as_mut().map_err(|why| why.clone()).and_then(Reader::finish) {
            Err(why) => Some(why),
            // Among several, a rank with nothing to do is a finding.
            Ok(stacks) if self.ranks == 1 && stacks.count < Samples::FEWEST => {
                profile::why_so_few(&stacks, cpu_seconds).map(|why| Error::unavailable(why, ""))
            }
            Ok(stacks) => return Ok(profile::build(&stacks, Some(cpu_seconds))),
        };
        why.inspect(|why| results.remarks.unavailable(WHAT, why));
        Ok(Profile::default())
    }
}

fn plugin() -> Plugin {
    let help = "CPU time by function and line, from samples of the call stacks";
    Plugin::new("samples", env!("CARGO_PKG_VERSION"), help).profiler::<Sampler>()
}

perfrig_sdk::export_plugin!(plugin);
