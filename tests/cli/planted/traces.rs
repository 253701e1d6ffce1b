//! Wait states, the critical path and the traces of a detailed run.

use std::collections::BTreeSet;
use std::io::BufReader;

use super::ranks::with_ranks;
use super::*;
use crate::calls::Tree;

const DETAILED: &str = "$RUN --strategy detailed -g GENERIC";

/// What OTF2's own reader makes of the trace.
fn events(sandbox: &Sandbox) -> String {
    let ran = sandbox.sh("otf2-print -Werror out/traces.otf2");
    assert_eq!(ran.stderr, "");
    ran.stdout
}

fn count(events: &str, kind: &str, with: &str) -> usize {
    events
        .lines()
        .filter(|line| line.starts_with(&format!("{kind} ")) && line.contains(with))
        .count()
}

#[track_caller]
fn assert_states(sandbox: &Sandbox, measured: &Measured) {
    let (tree, slack) = (Tree::read(sandbox, "out"), 0.03 + 2.0 * measured.seconds("no_cpu"));
    for (metric, call, rank, seconds) in [
        ("mpi_latesender", "MPI_Recv", 1, 0.4),
        ("mpi_latereceiver", "MPI_Ssend", 0, 0.3),
        ("mpi_barrier_wait", "MPI_Barrier", 0, 0.2),
        ("mpi_wait_nxn", "MPI_Allreduce", 1, 0.25),
        ("mpi_latebroadcast", "MPI_Bcast", 0, 0.35),
        ("mpi_earlyreduce", "MPI_Reduce", 0, 0.15),
        ("mpi_earlyscan", "MPI_Scan", 0, 0.18),
        ("mpi_nonblocking_wait", "MPI_Wait", 1, 0.22),
    ] {
        let row = tree.row(metric, &format!("main/states/{call}"));
        let (first, second) = row.split_at(row.len() / 2);
        let by_rank = [first, second].map(|threads| threads.iter().sum::<f64>());
        assert_near(by_rank[rank], seconds, slack);
        assert_near(by_rank[1 - rank], 0.0, slack);
    }
    // It has all the sleeping, and none of the waiting.
    let on_path = |end: &str| -> f64 {
        let paths =
            tree.values.iter().filter(|(path, _)| path.contains("states") && path.ends_with(end));
        paths.flat_map(|(_, values)| &values["critical_path"]).sum()
    };
    assert_near(on_path(""), 2.05, 0.1 + slack);
    assert_near(on_path("MPI_Recv"), 0.0, slack);
}

#[test]
fn each_wait_state_has_its_planted_time_and_the_trace_has_each_message() {
    for mpi in ["openmpi", "mpich"] {
        let Some(sandbox) = have("otf2-print").then(|| with_ranks(mpi)).flatten() else { continue };
        let measured = measure(&sandbox, &format!("{DETAILED} -n 2 -- ./ranks states"));
        assert_states(&sandbox, &measured);
        let events = events(&sandbox);
        assert_eq!(
            count(&events, "MPI_SEND", r#"Receiver: 0 ("Master thread" <1>)"#),
            2,
            "{events}"
        );
        assert_eq!(count(&events, "MPI_RECV", r#"Sender: 1 ("Master thread" <0>)"#), 2);
        assert_eq!(count(&events, "MPI_COLLECTIVE_END", ""), 2 * 13);
        assert_eq!(count(&events, "NON_BLOCKING_COLLECTIVE_COMPLETE", "BARRIER"), 2);
        assert_eq!(count(&events, "ENTER", ""), count(&events, "LEAVE", ""));
        for text in [&measured.ran.stderr, &sandbox.read("out/report.html")] {
            for part in ["traces.otf2", "otf2-print", "trace.json.gz", "ui.perfetto.dev"] {
                assert_has(text, part);
            }
        }
    }
}

#[test]
fn an_instrumented_program_has_the_same_and_its_functions() {
    let Some(sandbox) = have("otf2-print").then(|| with_ranks("openmpi")).flatten() else { return };
    sandbox.run("instrument mpicc.openmpi -O1 -g -w -o ranks ranks.c");
    sandbox.put("none.filter", "");
    let measured =
        measure(&sandbox, &format!("{DETAILED} --filter none.filter -n 2 -- ./ranks states"));
    assert_states(&sandbox, &measured);
    let events = events(&sandbox);
    assert_eq!(
        [r#""states""#, r#""MPI_Recv""#].map(|it| count(&events, "ENTER", it)),
        [2, 2],
        "{events}"
    );
    assert_eq!(count(&events, "MPI_RECV", ""), 2);
}

#[test]
fn each_message_is_in_the_trace_and_has_an_arrow() {
    let Some(sandbox) = have("otf2-print").then(|| with_ranks("mpich")).flatten() else { return };
    measure(&sandbox, &format!("{DETAILED} -n 2 -- ./ranks halo"));
    let events = events(&sandbox);
    let kinds = ["MPI_ISEND", "MPI_ISEND_COMPLETE", "MPI_IRECV_REQUEST", "MPI_IRECV"];
    assert_eq!(kinds.map(|kind| count(&events, kind, "")), [6000; 4]);

    let file = flate2::read::GzDecoder::new(
        std::fs::File::open(sandbox.path("out/trace.json.gz")).unwrap(),
    );
    let timeline: Value = serde_json::from_reader(BufReader::new(file)).unwrap();
    let [starts, ends] = ["s", "f"].map(|end| {
        let all = timeline["traceEvents"].as_array().unwrap().iter();
        BTreeSet::from_iter(
            all.filter(|event| event["ph"] == end).map(|event| event["id"].as_u64()),
        )
    });
    assert!(starts.len() == 6000 && starts == ends);
}

#[test]
fn requests_of_every_kind_are_matched() {
    for mpi in ["openmpi", "mpich"]
        .into_iter()
        .filter(|it| have(&format!("mpicc.{it}")) && have("otf2-print"))
    {
        let build = format!(r#"mpicc.{mpi} -w "$0"/tests/programs/calls/mpi.c -o app"#);
        let Some(sandbox) = built(&build) else { return };
        let report = measure(&sandbox, &format!("{DETAILED} -n 2 -- ./app")).report;
        let (events, classes) =
            (events(&sandbox), report["mpi"]["message_sizes"].as_array().unwrap());
        let sum = |kinds: [&str; 2]| {
            kinds.map(|kind| count(&events, kind, "")).iter().sum::<usize>() as f64
        };
        let messages: f64 = classes.iter().map(|class| number(&class["count"])).sum();
        assert_eq!(
            [sum(["MPI_SEND", "MPI_ISEND"]), sum(["MPI_RECV", "MPI_IRECV"])],
            [messages; 2],
            "{events}"
        );
    }
}

#[test]
fn a_directory_of_the_users_is_not_replaced_by_the_trace() {
    let Some(sandbox) = with_ranks("mpich") else { return };
    let script = format!(
        "mkdir -p out/traces && echo mine >out/traces/notes && {DETAILED} -n 2 -- ./ranks none"
    );
    assert_has(&as_user(&sandbox, &script).expect(125).stderr, "out/traces");
    assert_eq!(sandbox.read("out/traces/notes"), "mine\n");
}
