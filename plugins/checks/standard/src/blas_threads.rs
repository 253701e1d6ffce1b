//! Python workers that each have a BLAS with a thread for every CPU.

use perfrig_sdk::Options;
use perfrig_sdk::account::{Activity, Entry};
use perfrig_sdk::check::{Check, Crowding, Evidence, Finding, Judgement, Limit};
use perfrig_settings::format::counted;

use crate::group::is_work;
use crate::python::{is_library_thread, threaded_library};
use crate::times::Times;
use crate::words::{gain, is_own_code, place};

export_check!(BlasThreads, "blas_threads", "BLAS threads in each Python worker");

/// Of all time on a CPU. With less, the library's threads are not what crowds the CPUs.
const LEAST_OF_RUNNING: Limit = Limit::share("CPU time of its threads while crowded", 0.2);

fn runs(entry: &Entry) -> bool {
    is_work(entry.activity) && entry.activity != Activity::WaitingForCpu
}

fn finding(times: &Times, crowding: &Crowding) -> Option<Finding> {
    let inside = times.select(|entry| threaded_library(&entry.place).is_some());
    let helpers = inside.filter(|entry| runs(entry) && is_library_thread(&entry.place));
    let running = times.select(runs).sum(|entry| entry.thread_seconds);
    if !LEAST_OF_RUNNING.is_reached_by(helpers.sum(|entry| entry.thread_seconds) / running) {
        return None;
    }
    let main = &helpers.main().filter(|_| helpers.has_enough_samples())?.place;
    let (library, variable) = threaded_library(main)?;
    let Crowding { who, threads, cpus, .. } = crowding;
    let mut text = format!(
        "{library} starts a thread for each CPU in each process. On average {threads:.1} threads \
         of {who} were ready to run, on {}.",
        counted(*cpus, "CPU"),
    );
    let caller = inside.filter(|entry| runs(entry) && is_own_code(&entry.place)).main();
    text.extend(caller.map(|it| format!(" It is called from {}.", place(&it.place))));
    let program = times.account.programs.iter().find(|program| program.command == main.program);
    let worker = match program.map_or(1, |program| program.started + program.forks) {
        processes if processes > times.ranks() as u64 => "worker process",
        _ if times.ranks() > 1.0 => "rank",
        _ => "Python thread",
    };
    // Threads that spin for one without a CPU can waste nearly all the time in the library.
    let (busy, queued) = (times.select(runs).seconds(), times.queued().seconds());
    let share = inside.filter(runs).seconds() / busy * (busy + queued) / times.wall;
    let title = format!("Each {worker} uses several {library} threads, which crowd the CPUs");
    let advice = format!(
        "Set {variable}=1 in the environment before Python starts; with fewer workers than CPUs, \
         set it to the CPUs for each. Small matrices gain most. {}",
        gain("This", share),
    );
    let finding = Finding::new(share, title, text).advice(advice);
    let explained = inside.joined(&times.queued());
    Some(finding.command(&times.evidence.commands.profile).explains(explained.positions()))
}

struct BlasThreads;

impl Check for BlasThreads {
    const ORDER: u32 = 28;
    const LIMITS: &[Limit] = &[LEAST_OF_RUNNING];

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        let times = Times::of_python(evidence)?;
        Ok(Vec::from_iter(evidence.crowding.as_ref().and_then(|crowd| finding(&times, crowd))))
    }
}

#[cfg(test)]
mod tests {
    use perfrig_sdk::account::ProgramUse;

    use super::*;
    use crate::planted::*;

    /// Eight threads on four CPUs.
    fn pool(library: &str, helping: f64) -> Evidence {
        let queued = in_python(entry(WaitingForCpu, "", 0, 50.0));
        let [own, other] = [native(library, "solve", 9, 45.0 - helping), bytecode("main", 2, 5.0)];
        let all = [own, other, helper(library, helping), queued];
        let mut evidence = run(all.map(|entry| among(8.0, entry)));
        let (mut crowd, mut program) = (Crowding::default(), ProgramUse::default());
        (crowd.who, crowd.threads, crowd.cpus) = ("the program".into(), 8.0, 4.0);
        (program.command, program.started, program.forks) = ("python3".into(), 1, 2);
        evidence.crowding = Some(crowd);
        evidence.account.as_mut().unwrap().programs.push(program);
        evidence
    }

    #[test]
    fn the_variable_is_that_of_the_library() {
        for (library, variable) in [(OPENBLAS, "OPENBLAS"), ("libmkl_avx2.so.2", "MKL")] {
            let (share, words) = only(plugin, &pool(library, 35.0));
            assert_eq!(share, 90.0);
            for part in ["worker process", "solve (job.py:9)", &format!("{variable}_NUM_THREADS=1")]
            {
                assert!(words.contains(part), "{words}");
            }
        }
    }

    #[test]
    fn too_many_workers_and_threads_that_have_cpus_are_not_the_librarys_fault() {
        let mut roomy = pool(OPENBLAS, 35.0);
        roomy.crowding = None;
        for other in [roomy, pool(OPENBLAS, 1.0)] {
            assert_eq!(findings(plugin, &other), []);
        }
    }
}
