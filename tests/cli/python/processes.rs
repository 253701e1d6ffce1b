//! Python's threads and processes, and programs that run already.

use serde_json::Value;

use super::frames::assert_no_mixed_stack;
use super::stacks::Stacks;
use super::{conda, scripts, system, with_mpi4py};
use crate::planted::{number, place};
use crate::support::*;

#[track_caller]
fn assert_all_work_is_placed(sandbox: &Sandbox, context: &str) {
    let time = Stacks::read(&sandbox.path("out"), "time");
    let seconds = time.seconds(&[&place(sandbox, "team.py", "work")]);
    assert!((0.6..0.95).contains(&seconds), "{context}\n{time}");
}

fn entries(sandbox: &Sandbox) -> Vec<Value> {
    let experiment = sandbox.read_json("out/experiment.json");
    experiment["passes"][0]["account"]["entries"].as_array().unwrap().clone()
}

#[test]
fn pools_and_subprocesses_have_their_frames_and_their_helpers_hide_no_work() {
    let Some(sandbox) = scripts() else { return };
    for python in [conda("3.9"), conda("3.15")].into_iter().flatten() {
        for how in ["fork", "spawn", "forkserver", "subprocess"] {
            let measured = python.measure(&sandbox, &format!("$RUN -- $PYTHON team.py {how}"));
            assert_all_work_is_placed(&sandbox, &format!("{python:?} {how}"));
            let idle = measured.seconds("io") + measured.seconds("locks");
            assert!(idle < 0.25 * measured.wall(), "{python:?} {how}\n{}", measured.ran.stderr);
        }
    }
}

#[test]
fn a_wait_for_the_gil_is_a_lock_with_its_holder_and_a_free_threaded_build_has_none() {
    let Some(sandbox) = scripts() else { return };
    let pythons = ["3.9", "3.12", "3.14t", "3.15"].into_iter().filter_map(conda).chain(system());
    for python in pythons {
        let measured = python.measure(&sandbox, "$RUN -- $PYTHON team.py threads");
        let (context, entries) =
            (format!("{python:?}\n{}", measured.ran.stderr), entries(&sandbox));
        assert_all_work_is_placed(&sandbox, &context);
        let mut at_work = entries.iter().filter(|entry| entry["place"]["function"] == "work");
        let gil = at_work.find(|entry| entry["object"] == "the GIL");
        assert_eq!(gil.is_none(), python.version.ends_with('t'), "{context}");
        if let Some(gil) = gil {
            assert!(gil["activity"] == "lock" && number(&gil["thread_seconds"]) > 0.2, "{context}");
            assert_eq!(gil["causes"][0]["place"]["function"], "work", "{context}");
        }
        assert!(entries.iter().any(|entry| entry["activity"] == "join"), "{context}");
    }
}

#[test]
fn ranks_of_mpi4py_have_their_lines_and_their_calls_of_mpi() {
    let Some((sandbox, python)) = scripts().zip(with_mpi4py()) else { return };
    let script = "$RUN -n 2 --launcher mpirun.openmpi -- $PYTHON team.py mpi";
    let measured = python.measure(&sandbox, script);
    assert_all_work_is_placed(&sandbox, "");
    assert_has(
        &measured.ran.stderr,
        &format!("{}, in MPI_Barrier", place(&sandbox, "team.py", "main")),
    );
}

#[test]
fn a_running_script_gets_its_frames_and_goes_on_unharmed() {
    let Some(sandbox) = scripts() else { return };
    for python in [conda("3.9"), system(), conda("3.15")].into_iter().flatten() {
        let script = r#"rm -f said; mkfifo said; $PYTHON pairs.py 2.5 >said & read -r _ <said
            $RUN --pid $! && wait $!"#;
        python.measure(&sandbox, script);
        let time = Stacks::read(&sandbox.path("out"), "time");
        assert_no_mixed_stack(&time, &python.version);
        assert!(time.seconds(&["<module> (pairs.py:"]) > 0.4 * time.seconds(&[]), "{time}");
    }
}

#[test]
fn a_script_that_handles_signals_itself_is_not_disturbed_and_keeps_its_frames() {
    let Some((sandbox, python)) = scripts().zip(system()) else { return };
    let starts = ["faulthandler.enable()", "signal.signal(signal.SIGURG, print)"];
    for start in starts {
        sandbox
            .put("own.py", format!("import faulthandler, signal, team; {start}; team.work(2.4)"));
        let measured = python.measure(&sandbox, "$RUN -- $PYTHON own.py");
        let time = Stacks::read(&sandbox.path("out"), "time");
        assert!(measured.ran.stdout.is_empty() && time.seconds(&["work (team.py"]) > 1.2, "{time}");
        // The rate falls meanwhile.
        assert!((2.2..2.7).contains(&time.seconds(&[])), "{time}");
    }
}
