//! The call paths of one rank.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use perfrig_journal::{Event, Recorder, calls_file, save_anywhere};
use perfrig_process::block_all;
use perfrig_profile::Filter;
use perfrig_profile::trace::BYTES_PER_VISIT;
use perfrig_runtime::{Ending, Function, Options, RankProfile, Selection, Session, ThreadEvent};
use perfrig_sampler::Stopper;
use perfrig_sdk::{Exit, OsText, Pass};

const DEFAULT_PATH_LIMIT: u64 = 2_000_000;

struct Excluded {
    filter: Filter,
    /// The names given one by one that no function has had so far, each with a filter of its own.
    unmatched: Arc<Mutex<Vec<(String, Filter)>>>,
}

impl Excluded {
    fn of(plan: &Pass) -> Option<Self> {
        let parse =
            |filter, names: &[String]| Filter::parse(&Filter::text_with(filter, names)?).ok();
        let alone = |name: &String| Some((name.clone(), parse(None, std::slice::from_ref(name))?));
        let unmatched = Arc::new(Mutex::new(plan.exclude.iter().filter_map(alone).collect()));
        Some(Self { filter: parse(plan.filter.as_deref(), &plan.exclude)?, unmatched })
    }
}

impl Selection for Excluded {
    fn needs_files(&self) -> bool {
        self.filter.has_file_rules()
    }

    fn literal_names(&self) -> Vec<&str> {
        self.filter.literal_names().collect()
    }

    fn excludes(&self, Function { name, mangled_name, file, .. }: &Function) -> bool {
        let excludes = |filter: &Filter| filter.excludes(file, name, mangled_name);
        excludes(&self.filter)
            .then(|| self.unmatched.lock().retain(|it| !excludes(&it.1)))
            .is_some()
    }
}

/// A process that writes the call paths if this one is killed. Launchers kill a rank's whole
/// process group, some without warning, as soon as another rank fails.
pub struct Guard(Child);

impl Guard {
    fn spawn(helper: &[OsText], journal: &Path, memory: File) -> Option<Self> {
        let (program, arguments) = helper.split_first()?;
        let mut command = Command::new(program.as_os_str());
        command.args(arguments.iter().map(OsText::as_os_str)).arg(crate::roles::GUARD).arg(journal);
        command.stdin(Stdio::piped()).stdout(memory).stderr(Stdio::null());
        // Slurm announces the end to every process.
        let mask = block_all();
        let child = command.env_remove("LD_PRELOAD").process_group(0).spawn();
        mask.restore();
        child.ok().map(Self)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = self.0.stdin.take().map(|mut pipe| pipe.write_all(b"done"));
        let _ = self.0.wait();
    }
}

/// What the guard does. Its standard output is the shared memory.
pub fn guard(journal: &Path) -> io::Result<()> {
    if io::stdin().read(&mut [0])? > 0 {
        return Ok(());
    }
    let memory = std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned()?;
    save(perfrig_runtime::rescue(memory.into())?.as_ref(), journal, calls_file)
        .map_err(io::Error::other)
}

/// An empty file says that there is nothing to wait for.
pub fn save(
    profile: Option<&RankProfile>,
    journal: &Path,
    name: fn(&Path) -> PathBuf,
) -> Result<(), perfrig_experiment::Error> {
    save_anywhere(&name(journal), |file| profile.map_or(Ok(()), |profile| profile.write(file)))
}

pub struct Calls {
    pub session: Session<Option<Guard>>,
    /// Is stopped by the first instrumented process, whose profile is the better one.
    pub sampler: Arc<OnceLock<Stopper>>,
    recorder: Arc<Recorder>,
    journal: PathBuf,
    unmatched: Arc<Mutex<Vec<(String, Filter)>>>,
}

impl Calls {
    pub fn start(
        plan: &Pass,
        path_limit: Option<u64>,
        counters: Vec<ThreadEvent>,
        helper: &[OsText],
        recorder: &Arc<Recorder>,
    ) -> io::Result<Self> {
        let excluded = Excluded::of(plan);
        let unmatched = excluded.as_ref().map(|it| it.unmatched.clone()).unwrap_or_default();
        let selection = excluded.map(|it| Box::new(it) as Box<dyn Selection>);
        let traced_visits =
            plan.trace_bytes.unwrap_or(0).div_ceil(BYTES_PER_VISIT * u64::from(plan.processes));
        let (helper, journal) = (helper.to_vec(), recorder.path().to_owned());
        let (its_recorder, its_journal) = (recorder.clone(), journal.clone());
        let sampler = Arc::new(OnceLock::<Stopper>::new());
        let its_sampler = sampler.clone();
        let guard = Box::new(move |memory| {
            its_sampler.get().inspect(|it| it.stop());
            its_recorder.event(Event::Instrumented);
            let _ = its_recorder.flush();
            Guard::spawn(&helper, &its_journal, memory)
        });
        let path_limit = path_limit.unwrap_or(DEFAULT_PATH_LIMIT);
        let session = Session::start(
            Options { throttle: plan.throttle, path_limit, traced_visits, counters, selection },
            guard,
        )?;
        Ok(Self { session, sampler, recorder: recorder.clone(), journal, unmatched })
    }

    /// `time` is the session's.
    pub fn finish(self, time: u64, pid: u32, exit: Exit) -> Option<RankProfile> {
        if self.session.is_full() {
            self.recorder.lose("the call paths have filled all that ulimit -f allows; raise it");
        }
        let (profile, guard) = self.session.finish(Ending { time, program: Some((pid, exit)) });
        let _guard = guard?;
        let lose = |why: &dyn std::fmt::Display| {
            self.recorder.lose(&format!("the call paths are lost: {why}"))
        };
        let profile = profile.inspect_err(|why| lose(why)).ok().flatten();
        let _ = save(profile.as_ref(), &self.journal, calls_file).inspect_err(|why| lose(why));
        for (name, _) in self.unmatched.lock().iter() {
            self.recorder.warn(&format!("--exclude: the program has no function '{name}'"));
        }
        self.recorder.event(Event::CallsSettled);
        profile
    }
}
