//! Python programs with one planted cause each, and their healthy twins.

use super::{Python, conda, scripts, system, with_numpy};
use crate::planted::{Measured, has_two_cpus};
use crate::support::*;

struct Causes(Python, Sandbox);

impl Causes {
    fn with(python: Option<Python>) -> Option<Self> {
        Some(Self(python?, scripts()?))
    }

    #[track_caller]
    fn measure(&self, function: &str) -> Measured {
        self.script(&format!("$RUN -- $PYTHON causes.py {function}"))
    }

    /// On at most two CPUs, so that a pool and a BLAS stay small.
    #[track_caller]
    fn script(&self, script: &str) -> Measured {
        let cpus = perfrig_machine::cpus::allowed(0).unwrap().into_iter().take(2);
        let cpus = Vec::from_iter(cpus.map(|cpu| cpu.to_string())).join(",");
        self.0.measure(&self.1, &format!("taskset -pc {cpus} $$ >/dev/null; {script}"))
    }

    /// As in `poll (causes.py:40)`, for the line that is marked with this function's name.
    fn place(&self, function: &str) -> String {
        let is_marked = |line: &str| line.ends_with(&format!("# at: {function}"));
        let line = self.1.read("causes.py").lines().position(is_marked).unwrap() + 1;
        format!("{function} (causes.py:{line})")
    }
}

fn oldest_and_newest() -> impl Iterator<Item = Causes> {
    ["3.9", "3.15"].into_iter().filter_map(|version| Causes::with(conda(version)))
}

fn python_share(measured: &Measured, part: &str) -> f64 {
    let parts = measured.report["python_time_spent"].as_array().unwrap();
    let seconds = |of: &serde_json::Value| of["seconds"].as_f64().unwrap();
    seconds(parts.iter().find(|it| it["part"] == part).unwrap())
        / parts.iter().map(seconds).sum::<f64>()
}

#[test]
fn a_hot_loop_is_found_and_a_long_built_in_call_is_not() {
    let Some(causes) = Causes::with(system()) else { return };
    let measured = causes.measure("loop");
    measured.assert_cause("interpreted", &[&causes.place("pair_energy"), "NumPy", "Numba"]);
    assert!(python_share(&measured, "interpreted") > 0.8, "{}", measured.ran.stderr);
    assert_has(&measured.ran.stderr, "  In Python ");
    assert_has(&causes.1.read("out/report.html"), "Python: interpreted");
    let parts = [&causes.place("spread"), "in place of stdev"];
    causes.measure("library_loop").assert_cause("interpreted", &parts);

    // Nor is a thread that waits for the GIL with nothing to do.
    let measured = causes.measure("heartbeat");
    measured.assert_healthy();
    assert!(python_share(&measured, "native") > 0.7, "{}", measured.ran.stderr);
    causes.measure("json_text").assert_healthy();
    causes.script("$RUN -- $PYTHON -c pass").assert_healthy();
}

#[test]
fn a_loop_of_tiny_numpy_calls_is_a_hot_loop() {
    let Some(causes) = Causes::with(with_numpy()) else { return };
    let parts = [&causes.place("distances"), "short calls", "whole arrays"];
    causes.measure("tiny_calls").assert_cause("interpreted", &parts);
}

#[test]
fn time_that_is_well_spent_in_numpy_gets_no_finding() {
    let Some(causes) = Causes::with(with_numpy()) else { return };
    for function in ["matmul", "elementwise", "mixed", "numpy_threads", "many_tasks"] {
        causes.measure(function).assert_healthy();
    }
}

#[test]
fn threads_take_turns_on_the_gil_unless_there_is_none() {
    if !has_two_cpus() {
        return;
    }
    for causes in oldest_and_newest() {
        let parts = [&causes.place("pair_energy"), "GIL", "ProcessPoolExecutor", "free-threaded"];
        causes.measure("gil").assert_cause("gil", &parts);
    }
    if let Some(causes) = Causes::with(conda("3.14t")) {
        assert_eq!(causes.measure("gil").faults(), ["interpreted"]);
    }
}

#[test]
fn an_extension_that_keeps_the_gil_is_named() {
    let Some(causes) = Causes::with(system()).filter(|_| has_two_cpus()) else { return };
    causes
        .1
        .put("add_up.c", "void add_up(int n) { volatile double sum = 0; while (n--) sum += n; }");
    causes.1.sh("cc -O1 -shared -fPIC -o add_up.so add_up.c");
    let parts = [&causes.place("add_up"), "C extension add_up", "Py_BEGIN_ALLOW_THREADS"];
    causes.measure("gil_in_extension").assert_cause("gil", &parts);
    causes.measure("gil_released").assert_healthy();
}

#[test]
fn polling_gets_pythons_remedies() {
    for causes in oldest_and_newest() {
        let parts = [&causes.place("poll"), "time.sleep", "Event.wait"];
        causes.measure("poll").assert_cause("sleep", &parts);
        if has_two_cpus() {
            causes.measure("poll_busy_pool").assert_healthy();
        }
    }
}

#[test]
fn imports_are_found_in_one_long_start_and_in_many_short_ones() {
    let Some(causes) = Causes::with(system()) else { return };
    let set_up =
        "import time\nwhile time.process_time() < float(__import__('os').environ['LOAD']): pass";
    causes.1.put("site-packages/large.py", set_up);
    let with = |load: f64, command: &str| {
        causes.script(&format!("PYTHONPATH=$PWD/site-packages LOAD={load} $RUN -- {command}"))
    };
    let statement = format!("import large in {}", causes.place("imports"));
    with(1.0, "$PYTHON causes.py imports").assert_cause("imports", &[&statement]);
    let again = "sh -c 'for item in $(seq 12); do $PYTHON causes.py imports; done'";
    with(0.1, again).assert_cause("imports", &[&statement, "12 times", "Start Python once"]);
    with(0.1, "$PYTHON -c 'import large, causes; causes.built_ins()'").assert_healthy();
}

#[test]
fn workers_with_blas_threads_get_the_variable_and_no_other_advice() {
    let Some(causes) = Causes::with(with_numpy()).filter(|_| has_two_cpus()) else { return };
    let ranks =
        "$RUN -- mpirun.openmpi -n 2 --bind-to none --oversubscribe $PYTHON causes.py matmul";
    for (script, worker) in [
        ("$RUN -- $PYTHON causes.py pool", "Each worker process"),
        ("$RUN -- $PYTHON causes.py spawned_pool", "Each worker process"),
        (ranks, "Each rank"),
    ] {
        if script == ranks && !have("mpirun.openmpi") {
            continue;
        }
        let measured = causes.script(script);
        let parts = [worker, &causes.place("multiply"), "OPENBLAS_NUM_THREADS=1"];
        measured.assert_cause("blas_threads", &parts);
        assert_eq!(measured.report["findings"].as_array().unwrap().len(), 1);
    }
    causes.script("OPENBLAS_NUM_THREADS=1 $RUN -- $PYTHON causes.py pool").assert_healthy();
}
