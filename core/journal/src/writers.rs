//! Whether anybody is still writing an experiment.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use perfrig_batch::slurm;
use perfrig_experiment::{EXPERIMENT_FILE, Experiment, Owner};
use perfrig_machine::process::Stat;
use perfrig_machine::read_line;

use super::Directory;

/// A living perfrig writes every second, but another node's writes can take a while to show.
const SILENCE: Duration = Duration::from_secs(120);

fn pid_space() -> Option<String> {
    let namespace = fs::read_link("/proc/self/ns/pid").ok()?;
    Some(format!("{} {}", read_line("/proc/sys/kernel/random/boot_id")?, namespace.display()))
}

pub fn this_process() -> Option<Owner> {
    let pid = std::process::id();
    Some(Owner { pid_space: pid_space()?, pid, start_ticks: Stat::of(pid)?.start_ticks })
}

/// `None` if it is not of this node.
pub(super) fn is_running(process: &Owner) -> Option<bool> {
    let is_same = |stat: Stat| stat.start_ticks == process.start_ticks && stat.state != 'Z';
    (process.pid_space == pid_space()?).then(|| Stat::of(process.pid).is_some_and(is_same))
}

pub(super) fn is_recent(time: SystemTime) -> bool {
    !time.elapsed().is_ok_and(|age| age > SILENCE)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Writers {
    Alive,
    Dead,
    /// On another node they may only be suspended, so their journals must stay.
    Silent,
}

impl Writers {
    /// `wrappers` are the processes that write the ranks' journals.
    pub fn of(experiment: &Experiment, wrappers: &[Owner], directory: &Directory) -> Self {
        let mine = fs::metadata(directory.journals())
            .is_ok_and(|metadata| metadata.uid() == rustix::process::geteuid().as_raw());
        // With /proc mounted hidepid, another user's processes cannot be seen.
        let (here, sees_all) = (pid_space(), mine || Stat::of(1).is_some());
        let mut all_dead = experiment.owner.is_some();
        for owner in experiment.owner.iter().chain(wrappers) {
            if Some(&owner.pid_space) != here.as_ref() {
                all_dead = false;
                continue;
            }
            if is_running(owner) == Some(true) {
                return Self::Alive;
            }
            all_dead &= sees_all || Stat::of(owner.pid).is_some();
        }
        if all_dead {
            return Self::Dead;
        }
        match experiment.job.as_ref().filter(|_| mine).and_then(slurm::step_has_ended) {
            Some(true) => return Self::Dead,
            // A long merge is silent, and so is a suspended job.
            Some(false) => return Self::Alive,
            None => {}
        }
        let files =
            directory.list_journals(None).into_iter().chain([directory.path.join(EXPERIMENT_FILE)]);
        let latest = files.filter_map(|path| path.metadata().ok()?.modified().ok()).max();
        if latest.is_none_or(is_recent) { Self::Alive } else { Self::Silent }
    }
}
