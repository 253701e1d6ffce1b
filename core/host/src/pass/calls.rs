//! The call paths of one rank.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use parking_lot::Mutex;
use perfrig_experiment::{Durability, replace_file};
use perfrig_profile::Filter;
use perfrig_runtime::{Ending, Function, Options, RankProfile, Selection, Session};
use perfrig_sdk::{Exit, OsText, Pass};

use crate::process::block_all;
use crate::record::{Event, Recorder};
use crate::store::{calls_file, release_reserve};

const DEFAULT_PATH_LIMIT: u64 = 2_000_000;

struct Excluded {
    filter: Option<Filter>,
    names: Vec<String>,
    unmatched: Arc<Mutex<BTreeSet<String>>>,
}

impl Selection for Excluded {
    fn needs_files(&self) -> bool {
        self.filter
            .as_ref()
            .is_some_and(|it| it.portable_text().contains("SCOREP_FILE_NAMES_BEGIN"))
    }

    fn excludes(&self, Function { name, mangled_name, file, .. }: &Function) -> bool {
        // A C++ name needs neither its return type nor its arguments.
        let is_named = |wanted: &&String| {
            let stands_alone = |(at, _): (usize, &str)| {
                let (before, after) = (&name[..at], &name[at + wanted.len()..]);
                let starts = before.is_empty() || (before.ends_with(' ') && !before.contains('('));
                starts
                    && (after.is_empty()
                        || after.starts_with(['(', '<', '[']) && !after.contains(">::"))
            };
            *wanted == mangled_name || name.match_indices(wanted.as_str()).any(stands_alone)
        };
        let named =
            self.names.iter().filter(is_named).inspect(|it| _ = self.unmatched.lock().remove(*it));
        named.count() > 0
            || self.filter.as_ref().is_some_and(|it| it.excludes(file, name, mangled_name))
    }
}

/// A process that writes the call paths if this one is killed. Launchers kill a rank's whole
/// process group, some without warning, as soon as another rank fails.
pub struct Guard(Child);

impl Guard {
    fn spawn(helper: &[OsText], journal: &Path, memory: File) -> Option<Self> {
        let (program, arguments) = helper.split_first()?;
        let mut command = Command::new(program.as_os_str());
        command
            .args(arguments.iter().map(OsText::as_os_str))
            .arg(crate::assist::GUARD)
            .arg(journal);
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
    save(perfrig_runtime::rescue(memory.into())?.as_ref(), journal).map_err(io::Error::other)
}

/// An empty file says that there is nothing to wait for.
fn save(profile: Option<&RankProfile>, journal: &Path) -> Result<(), perfrig_experiment::Error> {
    let write = || {
        journal.parent().map(std::fs::create_dir_all);
        replace_file(&calls_file(journal), Durability::Cached, |draft| {
            let file = File::create(draft)?;
            profile.map_or(Ok(()), |profile| profile.write(file))
        })
    };
    write().or_else(|_| {
        release_reserve(journal);
        write()
    })
}

pub struct Calls {
    pub session: Session<Option<Guard>>,
    recorder: Arc<Recorder>,
    journal: PathBuf,
    unmatched: Arc<Mutex<BTreeSet<String>>>,
}

impl Calls {
    pub fn start(
        plan: &Pass,
        path_limit: Option<u64>,
        helper: &[OsText],
        recorder: &Arc<Recorder>,
    ) -> io::Result<Self> {
        let unmatched = Arc::new(Mutex::new(plan.exclude.iter().cloned().collect()));
        let filter =
            plan.filter.as_deref().map(Filter::parse).transpose().map_err(io::Error::other)?;
        let excluded =
            Excluded { filter, names: plan.exclude.clone(), unmatched: unmatched.clone() };
        let is_needed = excluded.filter.is_some() || !excluded.names.is_empty();
        let selection = is_needed.then(|| Box::new(excluded) as Box<dyn Selection>);
        let (helper, journal) = (helper.to_vec(), recorder.path().to_owned());
        let (its_recorder, its_journal) = (recorder.clone(), journal.clone());
        let guard = Box::new(move |memory| {
            its_recorder.event(Event::Instrumented);
            let _ = its_recorder.flush();
            Guard::spawn(&helper, &its_journal, memory)
        });
        let path_limit = path_limit.unwrap_or(DEFAULT_PATH_LIMIT);
        let session =
            Session::start(Options { throttle: plan.throttle, path_limit, selection }, guard)?;
        Ok(Self { session, recorder: recorder.clone(), journal, unmatched })
    }

    /// `time` is the session's.
    pub fn finish(self, time: u64, program: (u32, Exit)) {
        let (profile, guard) = self.session.finish(Ending { time, program: Some(program) });
        if guard.is_none() {
            return;
        }
        let profile = profile.map_err(|error| error.to_string());
        if let Err(why) =
            profile.and_then(|it| save(it.as_ref(), &self.journal).map_err(|it| it.to_string()))
        {
            self.recorder.warn(&format!("the call paths are lost: {why}"));
        }
        for name in self.unmatched.lock().iter() {
            self.recorder.warn(&format!("--exclude: the program has no function '{name}'"));
        }
        self.recorder.event(Event::CallsSettled);
    }
}
