//! Counts, bytes, sizes and peers of programs that were not rebuilt.

use serde_json::json;

use super::ranks::with_ranks;
use super::*;
use crate::calls::Tree;

fn with_calls(mpi: &str, build: &str) -> Option<Sandbox> {
    have(&format!("mpicc.{mpi}"))
        .then(|| built(&format!(r#"cp "$0"/tests/programs/calls/* . && {build}"#)))?
}

/// Each path that ends in a call of MPI, with its counts and bytes in all ranks.
fn counted(sandbox: &Sandbox) -> Vec<(String, [f64; 5])> {
    let tree = Tree::read(sandbox, "out");
    let metrics = ["visits", "bytes_sent", "bytes_received", "io_bytes_written", "io_bytes_read"];
    let paths = tree.paths().into_iter().map(|path| path.split('=').next().unwrap().to_owned());
    let calls = paths.filter(|path| path.contains("/MPI_") && tree.sum("visits", path) > 0.0);
    let sum = |metric: &str, path: &str| {
        tree.values[path].get(metric).map_or(0.0, |row| row.iter().sum())
    };
    let mut all =
        Vec::from_iter(calls.map(|path| (path.clone(), metrics.map(|it| sum(it, &path)))));
    // How often these are repeated is up to chance.
    all.iter_mut()
        .filter(|(path, _)| path.contains("MPI_Test") || path.ends_with("some"))
        .for_each(|(_, values)| values[0] = 1.0);
    all
}

#[test]
fn a_plain_build_has_the_counts_and_bytes_of_an_instrumented_one() {
    for mpi in ["openmpi", "mpich"] {
        let flags = "-O0 -g -w mpi.c -o app";
        let Some(sandbox) = with_calls(mpi, &format!("mpicc.{mpi} {flags}")) else { continue };
        measure(&sandbox, "$RUN -n 2 -- ./app");
        let plain = counted(&sandbox);
        sandbox.run(&format!("instrument mpicc.{mpi} {flags}"));
        measure(&sandbox, "$RUN -n 2 -- ./app");
        assert!(plain.len() > 20, "{plain:#?}");
        assert_eq!(plain, counted(&sandbox), "{mpi}");
    }
}

#[test]
fn each_fortran_binding_is_counted() {
    for (mpi, binding) in
        ["openmpi", "mpich"].into_iter().flat_map(|mpi| (0..3).map(move |it| (mpi, it)))
    {
        let build = format!("mpif90.{mpi} -O1 -g -w -DBINDING={binding} mpi.F90 -o app");
        let Some(sandbox) = with_calls(mpi, &build) else { continue };
        let report = measure(&sandbox, "$RUN -n 2 -- ./app").report;
        let calls = report["mpi"]["calls"].as_array().unwrap();
        let call = calls.iter().find(|call| call["place"]["call"] == "MPI_Allreduce").unwrap();
        assert!(call["count"] == 2 && call["place"]["line"].is_u64(), "{mpi} {binding}: {call}");
    }
}

#[test]
fn sizes_and_peers_are_those_that_open_mpi_counts_itself() {
    let Some(sandbox) = with_ranks("openmpi") else { return };
    let monitoring = "OMPI_MCA_pml_monitoring_enable=2 OMPI_MCA_pml_monitoring_enable_output=3 \
        OMPI_MCA_pml_monitoring_filename=own OMPI_MCA_rmaps_base_oversubscribe=1";
    let mpi = &measure(&sandbox, &format!("{monitoring} $RUN -n 3 -- ./ranks turns")).report["mpi"];
    let own = (0..3).map(|rank| {
        let text = sandbox.read(&format!("own.{rank}.prof"));
        let words = text.lines().find(|line| line.starts_with("E\t")).unwrap().split(['\t', ' ']);
        let [from, to, bytes, messages] =
            Vec::from_iter(words.filter_map(|it| it.parse::<u64>().ok()))[..]
        else {
            panic!("{text}")
        };
        json!({"from": from, "to": to, "messages": messages, "bytes": bytes})
    });
    assert_eq!(mpi["peers"]["cells"], Value::from_iter(own));
    assert_eq!(mpi["message_sizes"], json!([{"least": 64, "count": 74, "bytes": 74 * 64}]));
}

#[test]
fn ranks_that_a_script_starts_are_matched_too() {
    let Some(sandbox) = with_ranks("mpich") else { return };
    sandbox.put("job.sh", "mpirun.mpich -n 2 ./ranks sleep\nmpirun.mpich -n 2 ./ranks sleep\n");
    let mpi = &measure(&sandbox, "$RUN -- sh job.sh").report["mpi"];
    assert_eq!((&mpi["ranks"], &mpi["calls"][0]["count"]), (&2.into(), &20.into()));
    assert_near(number(&mpi["wait_states"]["mpi_latesender"]), 1.05, 0.25);
}

#[test]
fn mpi4py_has_its_calls_by_python_path_and_its_late_sender() {
    let is_there = std::path::Path::new("/usr/share/doc/python3-mpi4py").exists();
    let Some(sandbox) = needs("package python3-mpi4py", is_there).then(|| built("true")).flatten()
    else {
        return;
    };
    let measured =
        measure(&sandbox, "$RUN -- mpirun.openmpi --oversubscribe -n 2 /usr/bin/python3 talk.py");
    let sends = counted(&sandbox).into_iter().filter(|(path, _)| path.ends_with("/MPI_Send"));
    let from = |caller: &str| {
        sends.clone().filter(|(path, _)| path.contains(caller)).map(|it| it.1).collect::<Vec<_>>()
    };
    for (caller, count, size) in
        [("/first/exchange/", 15.0, 100.0), ("/second/exchange/", 7.0, 3000.0)]
    {
        assert_eq!(
            from(caller).iter().map(|it| it[0]).sum::<f64>(),
            2.0 * count,
            "{:#?}",
            counted(&sandbox)
        );
        assert_near(from(caller).iter().map(|it| it[1]).sum(), count * (size + 20.0), count * 10.0);
    }
    let call = &measured.report["mpi"]["calls"][0];
    assert_eq!(
        (&call["place"]["function"], &call["place"]["line"]),
        (&"exchange".into(), &21.into())
    );
    assert_eq!(call["causes"][0]["place"]["function"], "prepare", "{call}");
}

#[test]
fn an_unknown_mpi_is_left_alone_with_a_note() {
    let build =
        "cc -DLIBRARY -shared -fPIC strange.c -o libmpi.so && cc strange.c ./libmpi.so -o app";
    let Some(sandbox) = built(build) else { return };
    let measured = measure(&sandbox, "$RUN -- ./app");
    assert!(measured.report["mpi"].is_null());
    assert_has(&measured.ran.stderr, "its MPI library is of a kind that perfrig does not know");
}

#[test]
fn a_cancelled_or_truncated_receive_leaves_later_messages_matched() {
    for sandbox in ["openmpi", "mpich"].into_iter().filter_map(with_ranks) {
        let measured = measure(&sandbox, "$RUN -n 2 -- ./ranks mishaps");
        let (mpi, slack) = (&measured.report["mpi"], 0.04 + measured.seconds("no_cpu"));
        assert_near(number(&mpi["calls"][0]["time"]["waiting_seconds"]), 0.5, slack);
        let mut calls = mpi["calls"].as_array().unwrap().iter();
        let time = &calls.find(|call| call["place"]["call"] == "MPI_Wait").unwrap()["time"];
        assert!(time["waiting_seconds"] == 0.0 && number(&time["other_seconds"]) > 0.0, "{time}");
    }
}

#[test]
fn a_sender_waits_for_a_late_root_and_work_after_the_end_is_no_cause() {
    let Some(sandbox) = with_ranks("openmpi") else { return };
    let mpi = &measure(&sandbox, "$RUN -n 2 -- ./ranks gather").report["mpi"];
    assert!(number(&mpi["wait_states"]["mpi_collective_latereceiver"]) > 0.2, "{mpi}");
    assert_eq!(
        (&mpi["load"]["busiest_rank"], &mpi["load"]["excess"][0]["place"]["function"]),
        (&0.into(), &"refine".into())
    );
}
