//! Ways of leaving a function other than by returning.

use super::*;

fn flows() -> impl Iterator<Item = Sandbox> {
    compilers().map(|compiler| built(&format!("{compiler} -O2 -pthread src/flow.c -o flow")))
}

#[test]
fn a_tail_call_is_a_call() {
    for sandbox in flows() {
        let (ran, tree) = measure(&sandbox, "-- ./flow tail", 0);
        assert_eq!(ran.stdout, "1 1\n");
        tree.assert_paths(
            "main=1 main/first=3 main/first/second=3 main/first/second/leaf=3 main/after=3 \
             main/sleeper=1 main/traced=1 main/traced/frames=1 main/next_puts=1",
        );
        tree.assert_unqualified();
        // The first jumps into the C library, and has neither less time nor the caller's.
        assert!(tree.sum("time", "main/sleeper") >= 0.1 && tree.sum("time", "main") >= 0.2);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn tail_calls_still_take_no_stack() {
    let sandbox = built("gcc -O2 -pthread src/flow.c -o flow");
    assert_eq!(sandbox.sh("./flow deep-tail 10000000").stdout, "1\n");
    let (ran, tree) = measure(&sandbox, "-- ./flow deep-tail 10000000", 0);
    assert_eq!(ran.stdout, "1\n");
    let calls = ["is_even", "is_odd", "COLLAPSE"].map(|name| tree.visits_of(name));
    assert_eq!((calls.iter().sum::<u64>(), tree.sum("visits", "main/after")), (10_000_001, 1.0));
}

#[test]
fn paths_past_the_limits_are_collapsed() {
    for sandbox in flows() {
        let (_, tree) = measure(&sandbox, "-- ./flow descend 399", 0);
        tree.assert_unqualified();
        let (ran, tree) = measure(&sandbox, "-- ./flow descend 50000", 0);
        assert_eq!(
            ["descend", "COLLAPSE", "main/after"].map(|path| tree.visits_of(path)),
            [399, 49601, 1]
        );
        assert_has(tree.says("collapsed"), "deeper than 400");
        assert_has(&ran.stderr, "deeper than 400");
        crate::pycubexr::read(&sandbox.path("out/profile.cubex"));

        for (limit, is_enough) in [(100, false), (5000, false), (40_000, true)] {
            let (_, tree) =
                measure(&sandbox, &format!("--path-limit {limit} -- ./flow branch 13"), 0);
            let calls = ["left", "right", "COLLAPSE"].map(|name| tree.visits_of(name));
            assert_eq!(calls.iter().sum::<u64>(), (1 << 14) - 1);
            assert_eq!(tree.says("collapsed").contains("--path-limit"), !is_enough);
            assert!(calls[0] + calls[1] <= limit);
        }
    }
}

#[test]
fn longjmp_ends_calls_when_it_leaves_them() {
    for sandbox in flows() {
        let (_, tree) = measure(&sandbox, "-- ./flow longjmp", 0);
        tree.assert_paths(
            "main=1 main/after=1 main/lander=2 main/lander/middle=2 main/lander/middle/jumper=2 \
             main/lander/compare=2",
        );
        tree.assert_unqualified();
        assert!(tree.sum("time", "main/lander") >= 0.1);
    }
}

#[test]
fn an_exception_ends_calls_when_it_is_caught() {
    for compiler in ["g++", "g++ -static-libstdc++", "clang++"]
        .into_iter()
        .filter(|compiler| compiler.starts_with('g') || have(compiler))
    {
        let sandbox = built(&format!("{compiler} -O2 src/throw.cpp -o throw"));
        let (_, tree) = measure(&sandbox, "-- ./throw", 0);
        let catcher = "main/catcher(void (*)())";
        for (path, visits) in [
            ("after()", 2.0),
            ("onward()/thrower()", 1.0),
            ("middle()/onward()/thrower()", 1.0),
            ("middle()/Tidy::~Tidy()", 1.0),
        ] {
            assert_eq!(tree.sum("visits", &format!("{catcher}/{path}")), visits);
        }
        assert!(tree.sum("time", catcher) >= 0.2);
        tree.assert_unqualified();
    }
}

#[test]
fn a_forked_child_is_a_process_of_its_own() {
    for sandbox in flows() {
        let (_, tree) = measure(&sandbox, "-- ./flow fork 2", 0);
        tree.assert_paths("main=1 main/spawn=2 main/in_child=2 main/after=1");
        assert_eq!(tree.row("visits", "main/in_child"), [0.0, 1.0, 1.0]);
        // It ends when it does, not with its parent.
        assert!(tree.row("total", "main")[2] < tree.row("time", "main")[0] - 0.1);
        tree.assert_unqualified();

        let (_, tree) = measure(&sandbox, "-- ./flow fork 100", 0);
        assert_eq!((tree.visits_of("in_child"), tree.definitions.locations.len()), (100, 65));
    }
}

#[test]
fn every_signal_handler_is_counted_under_what_it_interrupted() {
    for sandbox in flows() {
        let (ran, tree) = measure(&sandbox, "--no-throttle -- ./flow signals", 0);
        let handled: u64 = ran.stdout.trim().parse().unwrap();
        assert_eq!([tree.visits_of("handler"), tree.visits_of("handler/in_handler")], [handled; 2]);
        let inside =
            ["main/busy/handler", "main/busy/leaf/handler"].map(|path| tree.visits_of(path));
        assert!(inside.iter().sum::<u64>() >= 499 - 10, "{:#?}", tree.paths());
        assert_eq!((tree.sum("visits", "main/busy"), tree.sum("visits", "main/after")), (1.0, 1.0));
        tree.assert_unqualified();

        let (ran, tree) = measure(&sandbox, "--no-throttle -- ./flow escape", 0);
        assert_eq!(tree.visits_of("escaper").to_string(), ran.stdout.trim());
        assert_eq!(tree.visits_of("busy"), tree.visits_of("main/busy"));
        assert_eq!(tree.sum("visits", "main/after"), 1.0);
    }
}

#[test]
fn arguments_and_results_survive_the_hooks() {
    let has_avx = std::fs::read_to_string("/proc/cpuinfo").unwrap().contains(" avx2");
    for compiler in compilers() {
        let build =
            format!("{compiler} -O2 {} src/registers.c -o", if has_avx { "-mavx2" } else { "-w" });
        let sandbox = built(&format!("{build} hooked"));
        let plain = sandbox.sh(&format!("{build} plain && ./plain")).stdout;
        assert_eq!(sandbox.sh("./hooked").stdout, plain);
        for flags in ["", "--no-throttle", "--exclude vectors,extended,eight"] {
            assert_eq!(measure(&sandbox, &format!("{flags} -- ./hooked"), 0).0.stdout, plain);
        }
    }
}

#[test]
fn a_procedure_inside_another_ends_when_it_returns() {
    if have("gfortran") {
        let (_, tree) = measure(&built("gfortran -O0 src/inner.f90 -o inner"), "-- ./inner", 0);
        tree.assert_paths("main=1 main/MAIN__=1 main/MAIN__/host=1 main/MAIN__/host/inner=3");
        assert!(tree.sum("time", "main/MAIN__/host") >= 1.0);
        tree.assert_unqualified();
    }
}
