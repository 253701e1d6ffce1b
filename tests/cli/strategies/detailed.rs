use std::collections::BTreeMap;

use serde_json::Value;

use super::*;

/// Checks that each thread's visits nest, as Perfetto needs them to.
fn read_timeline(sandbox: &Sandbox, directory: &str) -> Vec<Value> {
    let json = sandbox
        .command("gzip")
        .args(["-dc", &format!("{directory}/trace.json.gz")])
        .expect(0)
        .json();
    let events = json["traceEvents"].as_array().unwrap().clone();
    let mut open: BTreeMap<u64, Vec<f64>> = BTreeMap::new();
    for visit in events.iter().filter(|event| event["ph"] == "X") {
        let ends = open.entry(visit["tid"].as_u64().unwrap()).or_default();
        let [start, length] = ["ts", "dur"].map(|key| visit[key].as_f64().unwrap());
        ends.retain(|end| *end > start + 5e-4);
        assert!(ends.last().is_none_or(|end| start + length < end + 5e-4), "{visit}");
        ends.push(start + length);
    }
    events
}

fn named<'a>(events: &'a [Value], name: &'a str) -> impl Iterator<Item = &'a Value> {
    events.iter().filter(move |event| event["name"] == name)
}

#[test]
fn the_timeline_has_every_visit_and_the_series_and_was_foreseen() {
    let sandbox = after_initial_run();
    let (ran, tree) = measure(&sandbox, "--strategy detailed --overhead 20% -- ./calls 100", 0);
    let announced = ran.stderr.split("\nMeasured").next().unwrap();
    assert_has(announced, "the timeline will have about 10303 visits");
    assert_has(announced, "the program will run ");
    let events = read_timeline(&sandbox, "out");
    assert_eq!(
        ["main", "hash_block", "fib"].map(|name| named(&events, name).count()),
        [1, 10_000, 0]
    );
    let microseconds: f64 =
        named(&events, "heavy_sort").map(|event| event["dur"].as_f64().unwrap()).sum();
    assert_near(microseconds * 1e-6, tree.sum("total", "main/run_round/heavy_sort"), 1e-4);
    let main = named(&events, "main").next().unwrap();
    let wall = value(&sandbox.report("out")["program"]["wall_time"]);
    assert!(main["ts"].as_f64().unwrap() + main["dur"].as_f64().unwrap() < 1e6 * wall + 1e3);
    assert!(
        named(&events, "Tasks.CPUTime (s/s)")
            .any(|event| event["args"]["value"].as_f64() > Some(0.05))
    );
    assert_eq!(sandbox.read_json("out/experiment.json")["passes"][0]["plan"]["interval"], 0.1);
    let size = sandbox.path("out/trace.json.gz").metadata().unwrap().len();
    assert!((10303 * 4..10303 * 17).contains(&size), "{size}");
}

#[test]
fn a_timeline_that_would_be_too_large_ends_early_with_its_callers() {
    let sandbox = after_initial_run();
    sandbox.put("few", excluding("fib"));
    let (ran, tree) =
        measure(&sandbox, "--strategy detailed --filter few --trace-size 300kB -- ./calls 2", 0);
    assert_has(&ran.stderr, "the timeline would take at least");
    assert_has(&ran.stderr, "the timeline ends early");
    assert!(sandbox.path("out/trace.json.gz").metadata().unwrap().len() <= 300 << 10);
    let events = read_timeline(&sandbox, "out");
    assert_eq!((named(&events, "main").count(), tree.visits_of("mix_leaf")), (1, 200_000));
    assert!(named(&events, "mix_leaf").count() > 3000);
    sandbox.says("run --strategy detailed --trace-size 1 -- ./calls", 2, "--trace-size");
}

#[test]
fn ranks_threads_and_a_crash_are_in_the_timeline() {
    for mpi in crate::calls::installed_mpis().take(1) {
        let sandbox = built(&format!("mpicc.{mpi} -O2 -fopenmp src/stencil.c -o stencil"));
        sandbox.put("leaves", excluding("average4 abs_diff"));
        measure(&sandbox, "--strategy detailed --filter leaves -n 2 -t 2 -- ./stencil 32 3", 0);
        let events = read_timeline(&sandbox, "out");
        let names = ["relax_row", "MPI_Sendrecv", "!$omp parallel @stencil.c:44", "thread_name"];
        assert_eq!(names.map(|name| named(&events, name).count()), [96, 12, 12, 4]);
    }
    let sandbox = built("gcc -O2 -pthread src/flow.c -o flow");
    sandbox.put("none", "");
    measure(&sandbox, "--strategy detailed --filter none -- ./flow end segv", 139);
    assert!(
        named(&read_timeline(&sandbox, "out"), "ending")
            .any(|event| event["dur"].as_f64() >= Some(1e5))
    );
}

#[test]
fn a_program_that_is_not_instrumented_gets_its_series() {
    let sandbox = Sandbox::with_probe();
    sandbox.run("run -- sleep 0.3");
    sandbox.run("run --strategy detailed -- sleep 0.3");
    let ran = sandbox.run("run --strategy detailed -o out -- ./probe burn 0.3");
    assert_has(&ran.stderr, "time series, but no functions");
    assert!(named(&read_timeline(&sandbox, "out"), "Tasks.RSS (KiB)").count() >= 2);
}

#[test]
fn each_group_gets_a_pass_and_its_counts_go_to_the_call_paths() {
    let sandbox = built("gcc -O2 -pthread src/pages.c -o pages");
    sandbox.put("none", "");
    let (ran, tree) = measure(
        &sandbox,
        "--strategy detailed --filter none -g SOFTWARE -g minor-faults -- ./pages",
        0,
    );
    assert_has(&ran.stderr, "the program will run 3 times");
    let report = sandbox.report("out");
    if report["unavailable"].to_string().contains("perf_event_paranoid is 3") {
        return skip("perf_event");
    }
    for (directory, tree) in
        [("out", &tree), ("out/passes/3", &Tree::read(&sandbox, "out/passes/3"))]
    {
        let faults = |path| tree.row("minor-faults", path).to_vec();
        assert_near(faults("main/touch")[0], 1000.0, 20.0);
        assert_near(faults("THREADS/worker/touch")[1], 300.0, 20.0);
        assert!(faults("main/idle")[0] < 20.0, "{directory}");
    }
    assert_near(tree.row("PAGE_FAULTS", "main/touch")[0], 1000.0, 20.0);
    assert_near(tree.row("PAGE_FAULTS", "THREADS/worker/touch")[1], 300.0, 20.0);
    // The times are still the first pass's.
    assert_eq!(
        tree.row("time", "main/idle"),
        Tree::read(&sandbox, "out/passes/1").row("time", "main/idle")
    );
    let software = report["counters"]
        .as_array()
        .unwrap()
        .iter()
        .find(|counted| counted["group"] == "SOFTWARE")
        .unwrap();
    assert!(!software["metrics"].as_array().unwrap().is_empty(), "{software}");
    assert!(tree.definitions.metrics.len() > 10);
    tree.assert_unqualified();

    let (ran, tree) =
        measure(&sandbox, "--strategy detailed --filter none -g minor-faults -- ./pages close", 0);
    assert_eq!(ran.stdout, "intact\n".repeat(2));
    assert_has(tree.says("caveats"), "or the program closed them");
    assert_eq!(tree.definitions.metrics.len(), 8);
}
