//! The three workloads, whose headers give their exact counts.

use super::*;
use crate::pycubexr;

#[test]
fn calls_has_the_counts_of_its_header() {
    for compiler in compilers() {
        let sandbox = built(&format!("{compiler} -O2 src/calls.c -o calls"));
        let (ran, tree) = measure(&sandbox, "--no-throttle -- ./calls 20", 0);
        assert_eq!(ran.stdout, "checksum eebb28fa74debda6\n");
        tree.assert_unqualified();
        let names = "main setup run_round heavy_sort heavy_smooth hash_block mix_leaf clamp_leaf fib rotl fold";
        let visits: Vec<_> = names.split(' ').map(|name| tree.visits_of(name)).collect();
        assert_eq!(visits, [1, 1, 20, 20, 20, 2000, 2_000_000, 2_000_000, 167_220, 0, 0]);
        assert_eq!(tree.row("visits", "main/run_round/fib/fib"), [40.0]);

        let [total, min, max] =
            ["total", "min_time", "max_time"].map(|metric| tree.sum(metric, "main/run_round"));
        assert!(0.0 < min && 20.0 * min <= total && total <= 20.0 * max && max < total);
        let wall = value(&sandbox.report("out")["program"]["wall_time"]);
        assert!(0.2 * wall < tree.sum("total", "") && tree.sum("total", "") < wall);

        let region = tree.region("hash_block");
        assert_eq!(region.file, sandbox.path("src/calls.c").to_str().unwrap());
        // Clang's line tables have only the line of the brace.
        assert_eq!(region.first_line, Some(if compiler == "gcc" { 40 } else { 41 }));
        assert_has(&ran.stderr, "2,000 visits  hash_block");
        assert!(sandbox.report("out")["call_paths"]["overhead_seconds"].as_f64() > Some(0.004));
    }
}

#[test]
fn throttling_erases_the_leaves_and_says_so() {
    for compiler in compilers() {
        let sandbox = built(&format!("{compiler} -O2 src/calls.c -o calls"));
        let (ran, tree) = measure(&sandbox, "-- ./calls 200", 0);
        let throttled = tree.definitions.regions.iter().filter(|region| region.is_throttled());
        let mut throttled: Vec<_> = throttled.map(|region| region.name.as_str()).collect();
        throttled.sort();
        assert_eq!(throttled, ["clamp_leaf", "fib", "mix_leaf"]);
        tree.assert_unqualified();
        assert!((8000..2_000_000).contains(&tree.visits_of("mix_leaf")));
        assert_eq!(tree.row("total", "main/run_round/hash_block/mix_leaf"), [0.0]);
        assert_eq!(tree.row("visits", "main/run_round/hash_block"), [20_000.0]);
        assert_eq!(tree.row("visits", "main/run_round/heavy_sort"), [200.0]);
        assert_has(&ran.stderr, "their time is their callers'");
        assert_has(&sandbox.run("report out").stdout, "200 visits  heavy_sort");
    }
}

#[test]
fn particles_has_its_counts_and_names_through_exceptions() {
    for compiler in ["g++", "clang++"].into_iter().filter(|compiler| have(compiler)) {
        let sandbox = built(&format!("{compiler} -O2 src/particles.cpp -o particles"));
        let (ran, tree) = measure(&sandbox, "--no-throttle -- ./particles 100 throw", 0);
        assert_eq!(ran.stdout, "checksum 4729a8039de9ae5e\n");
        tree.assert_unqualified();
        for (name, visits) in [
            ("sim::Drag::apply(sim::Particle const&) const", 200_000),
            ("sim::Spring::apply(sim::Particle const&) const", 200_000),
            ("sim::wrap(long)", 200_000),
            ("sim::wrap(int)", 200_000),
            ("main/sim::validate(long)/sim::check(long)", 100),
        ] {
            assert_eq!(tree.visits_of(name), visits, "{name}");
        }
        assert_eq!(tree.region("sim::wrap(long)").mangled_name, "_ZN3sim4wrapEl");
        assert_eq!(tree.paths().iter().filter(|path| path.contains("validate")).count(), 2);
    }
}

#[test]
fn stencil_has_its_counts_with_both_mpis_and_pycubexr_agrees() {
    for mpi in mpi::installed() {
        let sandbox = built(&format!("mpicc.{mpi} -O2 -fopenmp src/stencil.c -o stencil"));
        let (ran, tree) = measure(&sandbox, "--no-throttle -n 4 -t 2 -- ./stencil 64 5", 0);
        assert!(ran.stdout.starts_with("checksum "), "{}", ran.stdout);
        tree.assert_unqualified();
        let row = "main/sweep/!$omp parallel @stencil.c:44/relax_row";
        assert_eq!(tree.row("visits", row), [40.0; 8]);
        let names = "average4 abs_diff sweep exchange_halo MPI_Sendrecv MPI_Allreduce MPI_Reduce";
        let visits: Vec<_> = names.split(' ').map(|name| tree.visits_of(name)).collect();
        assert_eq!(visits, [20480, 20480, 20, 20, 40, 20, 4]);
        let halo = 64.0 * 8.0 * 5.0;
        let sent = [halo, 0.0, 2.0 * halo, 0.0, 2.0 * halo, 0.0, halo, 0.0];
        assert_eq!(tree.row("bytes_sent", "main/exchange_halo/MPI_Sendrecv"), sent);
        assert_eq!(tree.definitions.processes[3].name, "MPI Rank 3");
        assert_eq!(tree.definitions.locations[7].name, "OMP thread 1");

        for path in pycubexr::read(&sandbox.path("out/profile.cubex")).into_iter().flatten() {
            let name = path.names[1..].join("/");
            for (theirs, ours) in
                [("visits", "visits"), ("time", "total"), ("max_time", "max_time")]
            {
                assert_eq!(path.values[theirs], tree.row(ours, &name), "{theirs} of {name}");
            }
        }
    }
}
