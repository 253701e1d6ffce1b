//! Several profilers in one tree: exact visits beside sampled times, and a site's own costs.

use serde_json::Value;

use super::*;

/// It has `./built`, `./plain` and `./static`, with a library that is not instrumented.
fn with_phases() -> Sandbox {
    let sandbox = with_sources();
    let script = r#"cc -O1 -g -shared -fPIC -DLIBRARY src/phases.c -o libplain.so &&
        cc -O1 -g src/phases.c ./libplain.so -pthread -o plain &&
        "$PERFRIG" instrument gcc -O1 -g src/phases.c ./libplain.so -pthread -o built &&
        cc -O1 -c -DLIBRARY src/phases.c && "$PERFRIG" instrument gcc -O1 -static src/phases.c phases.o -pthread -o static"#;
    sandbox.shell(script).expect(0);
    sandbox
}

fn share(tree: &Tree, function: &str) -> f64 {
    tree.time_between("", function) / tree.time_between("", "")
}

#[test]
fn a_function_that_grows_after_its_throttling_keeps_its_time() {
    let sandbox = with_phases();
    let (ran, tree) = measure(&sandbox, "-- ./built late", 0);
    assert!(tree.region("dot").is_throttled() && share(&tree, "solve/dot") > 0.7, "{}", ran.stderr);
    assert_eq!(tree.visits_of("solve"), 1);

    sandbox.shell("mv out first").expect(0);
    let (ran, tree) = measure(&sandbox, "--strategy finetuned --from first -- ./built late", 0);
    assert!(share(&tree, "solve/dot") > 0.7, "{}", ran.stderr);
    // It was filtered, so its visits are absent, and not 0.
    let shown = sandbox.perfrig("profile show out --flat --format json").expect(0).json();
    assert_eq!(
        (&shown["lines"][0]["name"], &shown["lines"][0]["visits"]),
        (&"dot".into(), &Value::Null)
    );

    let (_, tree) = measure(&sandbox, "--exclude dot -- ./built late", 0);
    assert_eq!(share(&tree, "dot"), 0.0);
}

#[test]
fn a_plain_library_gets_its_cpu_time_and_leaves_sleep_to_its_caller() {
    let sandbox = with_phases();
    let (_, tree) = measure(&sandbox, "-- ./built drive back", 0);
    assert!(tree.sum("time", "main/drive/crunch") > 0.35, "{:?}", tree.paths());
    assert!(tree.sum("time", "main/drive") > 0.3);
    assert!(tree.sum("total", "main/drive") >= 1.5);
    // A function that the library calls back is timed, and the samples do not count it again.
    assert_eq!(tree.visits_of("own"), 1);
    assert!(tree.sum("time", "main/own") >= 0.4 && tree.sum("time", "main/call_back") > 0.25);
    let wall = value(&sandbox.report("out")["program"]["wall_time"]);
    assert_near(tree.time_between("", ""), wall, 0.05 * wall + 0.1);
}

#[test]
fn plain_programs_and_threads_stand_beside_instrumented_ones() {
    let sandbox = with_phases();
    sandbox.put("job", "./built 0.1 && ./plain late");
    let (_, tree) = measure(&sandbox, "-- sh job", 0);
    assert!(share(&tree, "own") < 0.25 && share(&tree, "solve/dot") > 0.6, "{:?}", tree.paths());
    assert_eq!(tree.visits_of("own"), 1);
    assert_has(tree.says("caveats"), "some processes are not instrumented");

    let (_, tree) = measure(&sandbox, "-- ./built thread", 0);
    assert!(tree.row("time", "THREADS/helper")[1] > 0.4, "{:?}", tree.paths());

    let (_, tree) = measure(&sandbox, "--stack-rate 0 -- sh job", 0);
    assert_has(
        tree.says("caveats"),
        "code that is not instrumented, and there are no stack samples",
    );
}

#[test]
fn a_program_that_cannot_reach_the_runtime_is_sampled() {
    let sandbox = with_phases();
    for command in ["./static 0.6", "env -i ./built 0.6"] {
        let (ran, tree) = measure(&sandbox, &format!("-- {command}"), 0);
        assert!(
            tree.definitions.samples().is_some() && share(&tree, "own") > 0.8,
            "{}",
            ran.stderr
        );
        assert_has(&ran.stderr, "could not load perfrig's runtime");
    }
}

#[test]
fn a_rank_that_is_not_instrumented_is_sampled_and_named() {
    if !have("mpirun") {
        return;
    }
    let sandbox = with_phases();
    let launch = "-- mpirun --oversubscribe -np 1 ./built 0.5 : -np 1 ./plain 0.5";
    let (_, tree) = measure(&sandbox, launch, 0);
    assert!(
        tree.row("time", "main/own").iter().all(|seconds| *seconds > 0.35),
        "{:?}",
        tree.paths()
    );
    assert_eq!(tree.row("visits", "main/own"), [1.0, 0.0]);
    assert_has(tree.says("caveats"), "the program of rank 1 is not instrumented");

    let (_, tree) = measure(&sandbox, &format!("--stack-rate 0 {launch}"), 0);
    assert_has(tree.says("incomplete"), "rank 1 is not instrumented, and has no stack samples");
}

#[test]
fn a_kill_of_every_process_leaves_the_profile_so_far_or_says_that_there_is_none() {
    let sandbox = with_phases();
    for (program, awaited) in [("built", "part-calls"), ("plain", "part-samples"), ("plain", "")] {
        let _ = std::fs::remove_dir_all(sandbox.path("out"));
        let mut perfrig =
            sandbox.perfrig(&format!("run -q -o out -- ./{program} 600")).spawn().unwrap();
        wait_until("there is something to save", || match awaited {
            "" => sandbox.has_started("out", 0),
            part => sandbox.path(&format!("out/journal/1.0.{part}")).exists(),
        });
        let family = perfrig_machine::process::with_descendants(vec![perfrig.id()]);
        let family = Vec::from_iter(family.iter().map(u32::to_string)).join(" ");
        sandbox.shell(&format!("kill -STOP {family}; kill -KILL {family}; true")).expect(0);
        perfrig.wait().unwrap();
        let report = sandbox.perfrig("report out").expect(0).stdout;
        if sandbox.path("out/profile.cubex").exists() || !awaited.is_empty() {
            let tree = Tree::read(&sandbox, "out");
            assert!(share(&tree, "own") > 0.8, "{report}");
            assert_has(
                tree.says("incomplete"),
                "perfrig was killed, and had saved about the first",
            );
        } else {
            assert_has(&report, "perfrig was killed before it had saved them");
        }
    }
}
