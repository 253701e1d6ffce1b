//! Ranks that wait for each other, in programs that were not rebuilt.

use super::*;

pub fn with_ranks(mpi: &str) -> Option<Sandbox> {
    (have(&format!("mpicc.{mpi}")) && has_two_cpus()).then_some(())?;
    built(&format!("mpicc.{mpi} -O1 -g -w -o ranks ranks.c"))
}

/// A busy machine makes ranks wait too, and hides the rest. Then only a wrong cause is a fault.
#[track_caller]
pub fn assert_cause_unless_starved(measured: &Measured, check: &str, parts: &[&str]) {
    if measured.seconds("no_cpu") < 0.1 * measured.wall() {
        return measured.assert_cause(check, parts);
    }
    assert!(
        measured.faults().iter().all(|found| [check, "unexplained"].contains(found)),
        "{}",
        measured.ran.stderr
    );
}

#[track_caller]
pub fn assert_healthy_unless_starved(measured: &Measured) {
    let is_starved = measured.seconds("no_cpu") >= 0.1 * measured.wall();
    let is_vague = |found: &&str| is_starved && *found == "unexplained";
    assert!(measured.faults().iter().all(is_vague), "{}", measured.ran.stderr);
}

fn check(case: &str, check: &str, function: &str, parts: &[&str]) -> Option<Measured> {
    let sandbox = with_ranks("openmpi")?;
    let (measured, at) = (
        measure(&sandbox, &format!("$RUN -n 2 -- ./ranks {case}")),
        place(&sandbox, "ranks.c", function),
    );
    assert_cause_unless_starved(&measured, check, &[parts, &[&at]].concat());
    assert_healthy_unless_starved(&measure(
        &sandbox,
        &format!("$RUN -n 2 -- ./ranks {case} healthy"),
    ));
    Some(measured)
}

#[test]
fn the_uneven_function_is_blamed_and_not_the_one_that_runs_during_the_wait() {
    let Some(measured) = check("uneven", "imbalance", "refine", &["rank 1", "MPI_Allreduce"])
    else {
        return;
    };
    // These are CPU times, so they hold on a busy machine.
    let load = &measured.report["mpi"]["load"];
    assert_eq!(
        (&load["busiest_rank"], &load["excess"][0]["place"]["function"]),
        (&1.into(), &"refine".into())
    );
    assert_near(number(&load["excess"][0]["thread_seconds"]), 0.38, 0.1);
}

#[test]
fn a_load_that_moves_from_rank_to_rank_is_found() {
    check("rotating", "late_sender", "refine", &["take turns", "MPI_Allreduce"]);
}

#[test]
fn ranks_that_take_turns_are_found() {
    check("turns", "late_sender", "refine", &["take turns", "late sender", "MPI_Recv"]);
}

#[test]
fn a_late_sender_is_found_from_some_of_its_messages() {
    let Some(measured) =
        check("halo", "imbalance", "refine", &["rank 0", "late sender", "MPI_Waitall"])
    else {
        return;
    };
    let call = &measured.report["mpi"]["calls"][0];
    assert_eq!((&call["count"], &call["bytes_received"]), (&6000.into(), &(6000 * 4096).into()));
    assert_eq!(
        (&call["wait_state"], &measured.report["mpi"]["is_exact"]),
        (&"mpi_latesender".into(), &false.into())
    );
}

#[test]
fn tiny_messages_are_blamed_on_their_sender() {
    check("tiny", "tiny_messages", "ship", &["Rank 0 sends 6,000,000 messages of 8 B"]);
}

#[test]
fn ranks_that_meet_only_at_the_end_are_uneven_too() {
    check("end", "imbalance", "refine", &["rank 0", "MPI_Finalize"]);
}

#[test]
fn a_sender_that_sleeps_gives_one_finding() {
    let Some(sandbox) = with_ranks("mpich") else { return };
    let parts = [&place(&sandbox, "ranks.c", "doze"), "rank 0, a late sender, in MPI_Recv"];
    assert_cause_unless_starved(&measure(&sandbox, "$RUN -n 2 -- ./ranks sleep"), "sleep", &parts);
}

#[test]
fn uneven_ranks_are_found_when_they_share_a_cpu_and_yield() {
    let Some(sandbox) = with_ranks("openmpi") else { return };
    let cpu = perfrig_machine::cpus::allowed(0).unwrap().into_iter().next().unwrap();
    let script = format!(
        "OMPI_MCA_mpi_yield_when_idle=1 $RUN -- mpirun.openmpi --oversubscribe -n 3 taskset -c {cpu} ./ranks end"
    );
    let measured = measure(&sandbox, &script);
    assert_eq!(measured.faults(), ["imbalance"], "{}", measured.ran.stderr);
    assert_has(&measured.ran.stderr, "wait for rank 0");
}

#[test]
fn the_daemon_of_a_program_without_a_launcher_is_no_worker() {
    let build = "mpicc.openmpi -O1 -g -o output output.c";
    let Some(sandbox) = have("mpicc.openmpi").then(|| built(build)).flatten() else { return };
    let measured = measure(&sandbox, "$RUN ./output dump");
    let places = measured.report["places"].as_array().unwrap().iter();
    let waits = places.filter(|it| it["place"]["program"] == "orted" && it["activity"] == "mpi");
    let [counted, waited] = ["seconds", "thread_seconds"]
        .map(|key| waits.clone().map(|it| number(&it[key])).sum::<f64>());
    assert!(waited > 1.0 && counted < 0.05 * measured.wall(), "{}", measured.ran.stderr);
}
