//! The regions that a program marks, and the switch for recording.

use super::*;

fn marked(compiler: &str) -> Sandbox {
    built(&format!("--user {compiler} -pthread src/regions.c -o app"))
}

#[test]
fn regions_are_nodes_between_the_functions() {
    for compiler in ["gcc -O0", "gcc -O2", "clang -O2"] {
        if !have(compiler.split(' ').next().unwrap()) {
            continue;
        }
        let (_, tree) = measure(&marked(compiler), "-- ./app nested", 0);
        tree.assert_unqualified();
        tree.assert_paths(
            "main=1 main/steps=1 main/steps/phase=1 main/steps/phase/step=5 main/steps/phase/step/solve=5
             main/steps/phase/step/solve/work=5 main/steps/work=1",
        );
        let solve = tree.region("solve");
        assert_eq!(
            (&*solve.paradigm, &*solve.file, solve.first_line),
            ("user", "./src/regions.c", Some(21))
        );
    }
}

#[test]
fn threads_and_forked_children_have_their_own_visits() {
    let (_, tree) = measure(&marked("gcc -O2"), "-- ./app spread", 0);
    tree.assert_unqualified();
    assert_eq!(tree.row("visits", "THREADS/steps/phase/step/solve"), [0.0, 5.0, 0.0]);
    assert_eq!(tree.row("visits", "main/forks"), [1.0, 0.0, 0.0]);
    assert_eq!(tree.row("visits", "main/work"), [1.0, 0.0, 1.0]);
}

#[test]
fn nothing_is_shown_of_the_time_with_recording_off() {
    let sandbox = marked("gcc -O2 -fopenmp");
    let (ran, tree) = measure(&sandbox, "-- ./app off", 0);
    assert!(tree.sum("time", "main/MEASUREMENT OFF") >= 0.1, "{:#?}", tree.paths());
    assert_eq!(tree.visits_of("MEASUREMENT OFF"), 2);
    assert_eq!(
        [
            tree.visits_of("main/work"),
            tree.visits_of("main/switch_on/work"),
            tree.visits_of("work")
        ],
        [1, 1, 2]
    );
    assert!(
        !tree.paths().concat().contains("unrecorded") && !tree.paths().concat().contains("omp")
    );
    let alone = script(&sandbox, "SCOREP_ENABLE_PROFILING=false ./app off").expect(0);
    assert_eq!([ran.stdout, alone.stdout], ["01\n"; 2]);
}

#[test]
fn a_region_that_outlives_its_function_is_named_and_a_filter_mends_it() {
    let sandbox = marked("gcc -O2");
    let (_, tree) = measure(&sandbox, "-- ./app timer", 0);
    assert_has(tree.says("caveats"), "region 'timer' was ended where it was not open");
    let (_, tree) = measure(&sandbox, "--exclude begins -- ./app timer", 0);
    tree.assert_unqualified();
    tree.assert_paths(
        "main=1 main/timer=1 main/timer/work=1 main/timer/ends=1 main/ends=0 main/work=1",
    );
}

#[test]
fn filters_take_regions_by_name_and_by_file() {
    let sandbox = marked("gcc -O2");
    let (_, tree) = measure(&sandbox, "--exclude phase -- ./app nested", 0);
    assert_eq!((tree.visits_of("main/steps/step/solve"), tree.says("filtered")), (5, "true"));
    sandbox.put("f", "SCOREP_FILE_NAMES_BEGIN EXCLUDE */src/regions.c");
    measure(&sandbox, "--strategy finetuned --filter f -- ./app nested", 0).1.assert_paths("");
}

#[test]
fn long_and_countless_names_lose_no_visit() {
    let (_, tree) = measure(&marked("gcc -O2"), "-- ./app names", 0);
    assert_eq!(tree.visits_of(&"x".repeat(300)), 1);
    let steps = tree.paths().iter().filter(|path| path.starts_with("main/step ")).count() as u64;
    assert!(steps > 30_000);
    assert_eq!(steps + tree.visits_of("FURTHER USER REGIONS"), 40_000);
    assert_eq!(
        tree.says("caveats"),
        "the values that the program gave to Score-P's parameters and metrics are not recorded"
    );
}

#[test]
fn samples_do_not_count_a_regions_time_again() {
    let (_, tree) = measure(
        &built("--user --nocompiler gcc -O2 -pthread src/regions.c -o app"),
        "-- ./app spin",
        0,
    );
    tree.assert_paths("busy=1");
    tree.assert_unqualified();
}

#[test]
fn only_the_waits_of_recorded_calls_are_in_the_profile() {
    let Some(mpi) = installed_mpis().next().filter(|_| may_count()) else { return };
    let sandbox = built(&format!("--user mpicc.{mpi} -O2 -g -fopenmp src/unrecorded.c -o app"));
    put_filter(&sandbox, "f", "nothing");
    let words = format!("--strategy detailed --filter f -- mpirun.{mpi} -n 2 ./app");
    script(&sandbox, &format!(r#""$PERFRIG" run -o out {words}"#)).expect(0);
    let tree = Tree::read(&sandbox, "out");
    let within = |metric: &str, part: &str| -> f64 {
        let paths = tree.paths().into_iter().filter(|path| path.contains(part));
        paths.map(|path| tree.sum(metric, path.rsplit_once('=').unwrap().0)).sum()
    };
    // Each of the two ranks has a team. An unrecorded phase would add at least 0.5 s.
    for (metric, part, seconds) in [
        ("mpi_wait", "shown/MPI_Barrier", 0.3),
        ("mpi_wait", "both/MPI_Barrier", 0.2),
        ("mpi_barrier_wait", "both/MPI_Barrier", 0.2),
        ("mpi_barrier_wait", "", 0.5),
        ("omp_imbalance", "uneven", 0.4),
        ("omp_lock_wait", "", 0.4),
    ] {
        let found = within(metric, part);
        assert!((0.5 * seconds..seconds + 0.35).contains(&found), "{metric} in {part}: {found}");
    }
    let caveats = tree.says("caveats");
    assert_has(caveats, "waits are estimated where a call was made both with and without");
    assert_has(caveats, "there is no critical path");
}
