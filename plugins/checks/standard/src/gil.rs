//! Python threads that take turns on the global interpreter lock.

use perfrig_sdk::Options;
use perfrig_sdk::account::{Activity, Place, PythonPart};
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit};

use crate::group::{Group, is_work};
use crate::locks::{lack_of_cpus, weigh};
use crate::python::{is_gil_wait, is_interpreted};
use crate::times::Times;
use crate::words::{doing, name, place};

export_check!(Gil, "gil", "Threads that take turns on Python's GIL");

/// From here on, the holder's loop is told as a part of this finding, and not by itself.
const MAIN_CAUSE: f64 = 0.25;
/// Of what a thread would run if all had equal turns.
const LEAST_WORK: f64 = 0.1;
const PROCESSES: &str = "in processes instead of threads (concurrent.futures.ProcessPoolExecutor)";

/// As in `_solver` for `_solver.cpython-312-x86_64-linux-gnu.so`. NumPy keeps the GIL only for
/// small arrays and for Python's objects.
fn extension(holder: &Place) -> Option<String> {
    let stem =
        holder.library.split('.').next().filter(|stem| !["", "_multiarray_umath"].contains(stem));
    stem.filter(|_| holder.python == Some(PythonPart::Native)).map(name)
}

/// A thread that only wakes now and then, as for a progress bar, loses nothing by waiting.
fn waits_of_workers<'a>(times: &Times<'a>) -> Group<'a> {
    let functions = times.select(is_gil_wait).split_by(|entry| &entry.place.function);
    let has_work = |waits: &&Group| {
        let work = times.running_in(waits, |_| true).seconds();
        work * times.account.workers >= LEAST_WORK * times.own_seconds(waits)
    };
    functions.iter().filter(has_work).fold(Group::default(), Group::joined)
}

fn finding(times: &Times) -> Option<Finding> {
    let waits = waits_of_workers(times);
    let (mut stake, matters) = weigh(times, &waits, &Group::default())?;
    let (waiter, holder) = (&waits.main()?.place, waits.main_cause());
    let (waiting, workers) =
        (waits.sum(|it| it.thread_seconds) / times.wall, times.account.workers);
    let mut text = format!(
        "Only one thread runs Python code at a time. On average {waiting:.1} of {workers:.1} \
         threads wait for that lock, mostly in {}.",
        place(waiter)
    );
    text.extend(holder.map(|holder| format!(" Its holder is mostly {}.", doing(holder))));
    let at = place(holder.map_or(waiter, |holder| &holder.place));
    let mut advice = match holder.map(|holder| (holder.activity, extension(&holder.place))) {
        Some((activity, Some(module))) => {
            text += &format!(" That is the C extension {module}, which keeps the GIL meanwhile.");
            let what = if is_work(activity) { "work" } else { "call" };
            format!(
                "Run the {what} in {at} {PROCESSES}. If {module} is your own, have it release the \
                 GIL instead (Py_BEGIN_ALLOW_THREADS, or Cython's 'with nogil')."
            )
        }
        _ => format!(
            "Run the work in {at} {PROCESSES}, give it to code that releases the GIL (NumPy on \
             large arrays, Numba with nogil=True), or use a free-threaded Python."
        ),
    };
    if !matters {
        advice += &lack_of_cpus(times, &waits);
    }
    if times.share(stake.seconds) >= MAIN_CAUSE {
        let is_holders = |at: &Place| {
            is_interpreted(at) || waits.causes().any(|it| it.place.function == at.function)
        };
        stake.add(
            0.0,
            &times.select(|it| it.activity == Activity::Computing && is_holders(&it.place)),
        );
    }
    let title =
        format!("Threads take turns on the GIL, and wait for {}", times.of_run(waits.seconds()));
    Some(times.finding(stake, title, text, advice))
}

struct Gil;

impl Check for Gil {
    const ORDER: u32 = 24;
    const LIMITS: &[Limit] = &[crate::times::AT_STAKE];

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        Ok(Vec::from_iter(finding(&Times::of_python(evidence)?)))
    }
}

#[cfg(test)]
mod tests {
    use perfrig_sdk::account::Entry;

    use super::*;
    use crate::planted::*;

    fn four_threads(holder: Entry, cpus: f64) -> Evidence {
        let mut wait = among(4.0, in_python(entry(Lock, "count", 4, 100.0 - holder.seconds)));
        wait.object = Entry::GIL.into();
        wait.spare_cpu_seconds = wait.elapsed_seconds * (1.0 - 1.0 / cpus);
        let holder = among(4.0, holder);
        let mut evidence = run([behind(wait, &[&holder]), holder]);
        evidence.nodes[0].allowed_cpus = Some(cpus);
        evidence
    }

    #[test]
    fn the_gain_is_limited_by_the_cpus() {
        let evidence = four_threads(bytecode("count", 5, 25.0), 2.0);
        let (share, words) = only(plugin, &evidence);
        assert_eq!(share, 50.0);
        for part in ["count (job.py:4)", "count (job.py:5) in processes", "free-threaded"] {
            assert!(words.contains(part), "{words}");
        }
        assert_eq!(findings(plugin, &evidence)[0].explains.len(), 2);
        assert_eq!(findings(crate::locks::plugin, &evidence), []);

        // On one CPU, only a faster loop helps.
        let [found] = &findings(plugin, &four_threads(bytecode("count", 5, 25.0), 1.0))[..] else {
            panic!("not one finding")
        };
        assert!(found.advice.contains("no CPUs to spare") && found.explains.len() == 1);
    }

    #[test]
    fn an_extension_that_keeps_it_is_named() {
        let holder = native("_solver.cpython-312-x86_64-linux-gnu.so", "count", 5, 25.0);
        let words = only(plugin, &four_threads(holder, 4.0)).1;
        assert!(words.contains("If _solver is your own, have it release"), "{words}");
    }

    #[test]
    fn short_waits_and_those_of_a_thread_without_work_are_healthy() {
        let heartbeat = four_threads(bytecode("other", 5, 50.0), 2.0);
        for healthy in [four_threads(native(NUMPY, "count", 5, 95.0), 4.0), heartbeat] {
            assert_eq!(findings(plugin, &healthy), []);
        }
    }
}
