//! Whether anybody is still writing an experiment.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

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
            .is_ok_and(|it| it.uid() == rustix::process::geteuid().as_raw());
        // With /proc mounted hidepid, another user's processes cannot be seen.
        let (here, sees_all) = (pid_space(), mine || Stat::of(1).is_some());
        let mut all_dead = experiment.owner.is_some();
        for owner in experiment.owner.iter().chain(wrappers) {
            if Some(&owner.pid_space) != here.as_ref() {
                all_dead = false;
                continue;
            }
            match Stat::of(owner.pid) {
                Some(it) if it.start_ticks == owner.start_ticks && it.state != 'Z' => {
                    return Self::Alive;
                }
                seen => all_dead &= sees_all || seen.is_some(),
            }
        }
        if all_dead || (mine && experiment.job.as_ref().is_some_and(slurm::step_has_ended)) {
            return Self::Dead;
        }
        let files =
            directory.list_journals(None).into_iter().chain([directory.path.join(EXPERIMENT_FILE)]);
        let latest = files.filter_map(|path| path.metadata().ok()?.modified().ok()).max();
        match latest.and_then(|time| time.elapsed().ok()) {
            Some(age) if age > SILENCE => Self::Silent,
            _ => Self::Alive,
        }
    }
}
