//! Opens an experiment, and completes one whose measurement was cut short.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use perfrig_experiment::{CounterGroup, EXPERIMENT_FILE, Experiment, Owner, Status};
use perfrig_machine::process::Stat;
use perfrig_machine::read_line;

use super::{Directory, await_calls, publish};
use crate::Error;
use crate::record::Recording;

/// A living perfrig writes every second, but another node's writes can take a while to show.
const SILENCE: Duration = Duration::from_secs(120);
const GUARD_PATIENCE: Duration = Duration::from_secs(3);

fn pid_space() -> Option<String> {
    let namespace = fs::read_link("/proc/self/ns/pid").ok()?;
    Some(format!("{} {}", read_line("/proc/sys/kernel/random/boot_id")?, namespace.display()))
}

pub fn this_process() -> Option<Owner> {
    let pid = std::process::id();
    Some(Owner { pid_space: pid_space()?, pid, start_ticks: Stat::of(pid)?.start_ticks })
}

#[derive(PartialEq)]
enum Writer {
    Alive,
    Dead,
    /// On another node it may only be suspended, so its journals must stay.
    Silent,
}

fn writer(owner: Option<&Owner>, directory: &Directory) -> Writer {
    // With /proc mounted hidepid, another user's process cannot be seen.
    let mine = fs::metadata(directory.journals()).is_ok_and(|it| {
        std::os::unix::fs::MetadataExt::uid(&it) == rustix::process::geteuid().as_raw()
    });
    if let Some(owner) = owner.filter(|owner| Some(&owner.pid_space) == pid_space().as_ref()) {
        match Stat::of(owner.pid) {
            Some(it) if it.start_ticks == owner.start_ticks && it.state != 'Z' => {
                return Writer::Alive;
            }
            None if !mine && Stat::of(1).is_none() => {}
            _ => return Writer::Dead,
        }
    }
    let files =
        directory.list_journals(None).into_iter().chain([directory.path.join(EXPERIMENT_FILE)]);
    let latest = files.filter_map(|path| path.metadata().ok()?.modified().ok()).max();
    match latest.and_then(|time| time.elapsed().ok()) {
        Some(age) if age > SILENCE => Writer::Silent,
        _ => Writer::Alive,
    }
}

/// Reads the experiment in `path`.
///
/// If perfrig was killed, or could not write everything, the files are completed from the
/// journals. If it is still measuring, nothing is written and the figures are those so far.
pub fn open(path: &Path) -> Result<Experiment, Error> {
    let directory = Directory::existing(path);
    let mut experiment = Experiment::read(path)?;
    let mut keep_journals = false;
    if experiment.status == Status::Running {
        let state = writer(experiment.owner.as_ref(), &directory);
        let patience = if state == Writer::Dead { GUARD_PATIENCE } else { Duration::ZERO };
        for (journal, recording) in replay(&directory, None, patience)? {
            recording.add_to(&mut experiment);
            if recording.incomplete {
                keep_journals = true;
                let journal = journal.display();
                experiment.warnings.push(format!(
                    "part of {journal} is damaged or from a later perfrig, and was left out"
                ));
            }
        }
        let first = experiment.passes.first().ok_or(Error::NothingRecorded(path.into()))?;
        experiment.main_pass = first.number;
        if state == Writer::Alive {
            return Ok(experiment);
        }
        keep_journals |= state == Writer::Silent;
        (experiment.status, experiment.owner) = (Status::Recovered, None);
    } else if experiment.unwritten.is_empty() || directory.list_journals(None).is_empty() {
        return Ok(experiment);
    } else if experiment.passes.len() > 1 {
        experiment.counters = counters_of_all_passes(&directory, &experiment)?;
    }
    publish(&directory, &mut experiment);
    if experiment.unwritten.is_empty() && !keep_journals {
        let _ = fs::remove_dir_all(directory.journals());
    }
    Ok(experiment)
}

/// The recordings of one pass or of all. `patience` is for the call paths of killed ranks.
pub fn replay(
    directory: &Directory,
    pass: Option<usize>,
    patience: Duration,
) -> Result<Vec<(PathBuf, Recording)>, Error> {
    let mut recordings = Vec::new();
    for path in directory.list_journals(pass) {
        match Recording::replay(&path) {
            Ok(recording) => recordings.extend(recording.map(|recording| (path, recording))),
            Err(source) => return Err(perfrig_experiment::Error::Read { path, source }.into()),
        }
    }
    let awaited = recordings.iter().filter(|(_, recording)| recording.awaits_calls);
    await_calls(awaited.map(|(path, _)| path.clone()).collect(), patience);
    Ok(recordings)
}

/// The top level has only some. A pass's own file comes first, since a journal may lack its end.
fn counters_of_all_passes(
    directory: &Directory,
    experiment: &Experiment,
) -> Result<Vec<CounterGroup>, Error> {
    let (recordings, mut groups) = (replay(directory, None, Duration::ZERO)?, Vec::new());
    for pass in &experiment.passes {
        match Experiment::read(&directory.pass(pass.number)) {
            Ok(written) => groups.extend(written.counters),
            Err(_) => {
                let of_pass = recordings.iter().filter(|(_, it)| it.pass == pass.number);
                groups.extend(of_pass.flat_map(|(_, recording)| recording.counter_groups()));
            }
        }
    }
    Ok(groups)
}
