//! OpenMP's losses, with GCC's library and with LLVM's.

use super::ranks::{assert_cause_unless_starved, assert_healthy_unless_starved};
use super::*;

fn with_loops() -> impl Iterator<Item = Sandbox> {
    let compilers =
        ["gcc", "clang"].into_iter().filter(|compiler| have(compiler) && has_two_cpus());
    compilers.filter_map(|compiler| built(&format!("{compiler} -O1 -g -fopenmp -o loops loops.c")))
}

/// `part` is the key of the time that the cause has, and at least `share` of it.
fn check(case: &str, check: &str, parts: &[&str], (part, share): (&str, f64)) {
    for sandbox in with_loops() {
        let measured = measure(&sandbox, &format!("$RUN -t 2 -- ./loops {case}"));
        assert_cause_unless_starved(&measured, check, parts);
        let time = measured.report["openmp"]["time"].as_object().unwrap();
        let all: f64 = time.values().map(number).sum();
        assert_near(all, measured.wall(), 0.1 * measured.wall());
        assert!(number(&time[part]) > share * all, "{}", measured.ran.stderr);
        assert_healthy_unless_starved(&measure(
            &sandbox,
            &format!("$RUN -t 2 -- ./loops {case} healthy"),
        ));
    }
}

#[test]
fn a_serial_part_is_named() {
    check("serial", "serial", &["assemble (loops.c:9)"], ("serial_seconds", 0.15));
}

#[test]
fn an_uneven_schedule_is_named() {
    check(
        "schedule",
        "schedule",
        &["rows (loops.c:2", "thread 1", "schedule(dynamic)"],
        ("imbalance_seconds", 0.3),
    );
}

#[test]
fn regions_that_are_too_small_are_named() {
    check("small", "small_regions", &["The region in scale (loops.c:3"], ("overhead_seconds", 0.2));
}

#[test]
fn chunks_that_are_too_small_are_named() {
    check(
        "chunks",
        "small_regions",
        &["The loop in fetch (loops.c:5", "larger chunk"],
        ("overhead_seconds", 0.1),
    );
}

#[test]
fn a_critical_section_is_named() {
    check("critical", "critical", &["update (loops.c:46)", "100 times"], ("lock_seconds", 0.2));
}

#[test]
fn tasks_that_run_in_a_barrier_are_not_taken_for_waiting() {
    for sandbox in with_loops() {
        let measured = measure(&sandbox, "$RUN -t 2 -- ./loops tasks");
        let time = &measured.report["openmp"]["time"];
        assert!(number(&time["task_seconds"]) > 0.8 && time["imbalance_seconds"] == 0.0, "{time}");
        measured.assert_healthy();
    }
}

#[test]
fn waiting_for_a_critical_section_is_no_useful_work_of_an_instrumented_program() {
    for compiler in ["gcc", "clang"].into_iter().filter(|compiler| have(compiler)) {
        let Some(sandbox) = built("true") else { return };
        sandbox.run(&format!("instrument {compiler} -O1 -g -fopenmp -o loops loops.c"));
        measure(&sandbox, "$RUN -t 2 -- ./loops critical");
        let tree = crate::calls::Tree::read(&sandbox, "out");
        assert_eq!(tree.visits_of("!$omp critical"), 100);
        assert!(tree.time_between("main", "!$omp critical") > 0.5, "{:#?}", tree.paths());
    }
}

/// Runs a case on two CPUs, each of which has a busy process too.
fn beside_others(sandbox: &Sandbox, case: &str) -> Measured {
    let cpus = perfrig_machine::cpus::allowed(0).unwrap();
    let [one, other] = [0, 1].map(|at| cpus.iter().nth(at).unwrap());
    let script = format!(
        "for cpu in {one} {other}; do
            timeout 120 taskset -c $cpu sh -c 'while :; do :; done' >&- 2>&- & others=\"$others $!\"
        done
        taskset -c {one},{other} $RUN -t 2 -- ./loops {case}; status=$?; kill $others; exit $status"
    );
    let measured = measure(sandbox, &script);
    assert!(measured.seconds("no_cpu") > 0.2 * measured.wall(), "{}", measured.ran.stderr);
    measured
}

fn share_of(measured: &Measured, constructs: &str) -> f64 {
    number(&measured.report["openmp"][constructs][0]["seconds"]) / measured.wall()
}

#[test]
fn taking_a_free_lock_is_no_waiting() {
    for sandbox in with_loops() {
        let alone = measure(&sandbox, "$RUN -t 2 -- ./loops locks");
        for measured in [alone, beside_others(&sandbox, "locks")] {
            assert!(!measured.faults().contains(&"critical"), "{}", measured.ran.stderr);
            assert!(share_of(&measured, "locks") < 0.03, "{}", measured.ran.stderr);
        }
    }
}

#[test]
fn a_busy_machine_does_not_hide_chunks_that_are_too_small() {
    for sandbox in with_loops() {
        let measured = beside_others(&sandbox, "chunks");
        assert!(share_of(&measured, "schedules") > 0.1, "{}", measured.ran.stderr);
    }
}
