//! pthreads and OpenMP.

use super::*;

#[test]
fn each_thread_has_its_own_values() {
    let sandbox = built("gcc -O2 -pthread src/flow.c -o flow");
    let (_, tree) = measure(&sandbox, "--no-throttle -- ./flow threads 1 100000", 0);
    tree.assert_paths(
        "main=1 main/pthread_join=4 THREADS=0 THREADS/worker=4 THREADS/worker/leaf=400000 \
         THREADS/worker/quitter=4",
    );
    assert_eq!(tree.row("visits", "THREADS/worker/leaf"), [0.0, 1e5, 1e5, 1e5, 1e5]);
    // They end in pthread_exit, long before the program.
    assert!(tree.row("total", "THREADS/worker")[1] < tree.row("total", "main")[0] - 0.19);
    tree.assert_unqualified();

    let (_, tree) = measure(&sandbox, "-- ./flow straggle", 0);
    assert!(tree.row("total", "")[0] < tree.row("total", "")[1] - 0.1);

    let (_, tree) = measure(&sandbox, "-- ./flow threads 500 3", 0);
    assert_eq!(tree.visits_of("leaf"), 6000);
    assert_eq!(tree.definitions.locations.len(), 257);
}

fn openmp_programs() -> impl Iterator<Item = Sandbox> {
    compilers().map(|compiler| built(&format!("{compiler} -O2 -fopenmp src/openmp.c -o openmp")))
}

#[test]
fn workers_hang_under_the_parallel_region_and_wait_at_barriers() {
    for sandbox in openmp_programs() {
        let (_, tree) = measure(&sandbox, "-- ./openmp", 0);
        let region = "main/uneven/!$omp parallel @openmp.c:12";
        let row = |metric, inner: &str| tree.row(metric, &format!("{region}{inner}"));
        assert_eq!(tree.paths().len(), 6, "{:#?}", tree.paths());
        assert_eq!((row("visits", ""), row("visits", "/work")), (&[2.0; 3][..], &[4.0; 3][..]));
        assert_eq!(tree.row("visits", "main"), [1.0, 0.0, 0.0]);
        for (barrier, idle) in [("/!$omp barrier", [0, 2]), ("/!$omp implicit barrier", [1, 2])] {
            assert_eq!(row("visits", barrier), [2.0; 3]);
            assert!(
                idle.iter().all(|thread| row("time", barrier)[*thread] > 0.3),
                "{:?}",
                row("time", barrier)
            );
        }
        // A worker's sleep between the regions is no part of them.
        let totals = row("total", "");
        assert!(totals.iter().all(|total| (0.7..totals[0] + 0.01).contains(total)), "{totals:?}");
        tree.assert_unqualified();
    }
}

#[test]
fn loops_tasks_and_nested_regions_keep_their_counts() {
    for sandbox in openmp_programs() {
        let (ran, tree) = measure(&sandbox, "-- ./openmp others", 0);
        assert_eq!(ran.stdout, "45\n");
        assert_eq!(["item", "in_task", "in_inner"].map(|path| tree.visits_of(path)), [100, 10, 4]);
        assert_eq!(
            tree.visits_of("!$omp parallel @openmp.c:34/!$omp parallel @openmp.c:35/in_inner"),
            4
        );
        assert!(tree.paths().iter().all(|path| path.starts_with("main")), "{:#?}", tree.paths());
        tree.assert_unqualified();
    }
}
