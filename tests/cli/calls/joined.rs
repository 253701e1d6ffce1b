//! Several profilers in one tree: exact visits beside sampled times, and a site's own costs.

use serde_json::Value;

use super::*;

/// It has `./built`, `./plain` and `./static`, with a library that is not instrumented.
pub fn with_phases() -> Sandbox {
    let sandbox = with_sources();
    let script = r#"cc -O1 -g -fopenmp -shared -fPIC -DLIBRARY src/phases.c -o libplain.so &&
        cc -O1 -g src/phases.c ./libplain.so -pthread -o plain &&
        "$PERFRIG" instrument gcc -O2 -g -fopenmp src/phases.c ./libplain.so -pthread -o built &&
        cc -O1 -c -DLIBRARY src/phases.c && "$PERFRIG" instrument gcc -O1 -static src/phases.c phases.o -pthread -o static"#;
    sandbox.shell(script).expect(0);
    sandbox
}

fn share(tree: &Tree, function: &str) -> f64 {
    tree.time_between("", function) / tree.time_between("", "")
}

fn kill_all(sandbox: &Sandbox, perfrig: &mut std::process::Child) {
    let family = perfrig_machine::process::with_descendants(vec![perfrig.id()]);
    let family = Vec::from_iter(family.iter().map(u32::to_string)).join(" ");
    sandbox.shell(&format!("kill -STOP {family}; kill -KILL {family}; true")).expect(0);
    perfrig.wait().unwrap();
}

fn lines(sandbox: &Sandbox, words: &str) -> Vec<Value> {
    let shown =
        sandbox.perfrig(&format!("profile lines out --format json {words}")).expect(0).json();
    shown["lines"].as_array().unwrap().clone()
}

#[test]
fn a_function_that_grows_after_its_throttling_keeps_its_time() {
    let sandbox = with_phases();
    let (ran, tree) = measure(&sandbox, "-- ./built late", 0);
    assert!(tree.region("dot").is_throttled() && share(&tree, "solve/dot") > 0.7, "{}", ran.stderr);
    assert_eq!(tree.visits_of("solve"), 1);

    let scored = sandbox.perfrig("score out").expect(0).stdout;
    let all = scored.lines().find(|line| line.trim_start().starts_with("ALL")).unwrap();
    let seconds: f64 = all.split_whitespace().nth(3).unwrap().parse().unwrap();
    assert_near(seconds, tree.time_between("", ""), 0.01);

    sandbox.shell("mv out first").expect(0);
    let (ran, tree) = measure(&sandbox, "--strategy finetuned --from first -- ./built late", 0);
    assert!(share(&tree, "solve/dot") > 0.7, "{}", ran.stderr);
    // It was filtered, so its visits are absent, and not 0.
    let shown = sandbox.perfrig("profile show out --flat --format json").expect(0).json();
    assert_eq!(
        (&shown["lines"][0]["name"], &shown["lines"][0]["visits"]),
        (&"dot".into(), &Value::Null)
    );

    let compared = sandbox.perfrig("compare first out").expect(0).stdout;
    assert_has(&compared, "[throttled: its time is from samples]");

    sandbox.put("job", "./built late");
    let (ran, tree) = measure(&sandbox, "--strategy finetuned --from first -- sh job", 0);
    assert!(share(&tree, "solve/dot") > 0.7, "{}", ran.stderr);

    let (_, tree) = measure(&sandbox, "--exclude dot -- ./built late", 0);
    assert_eq!(share(&tree, "dot"), 0.0);

    measure(&sandbox, "--without samples -- ./built late", 0);
    let compared = sandbox.perfrig("compare first out").expect(0).stdout;
    assert_has(&compared, "Only some runs have stack samples");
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
fn a_plain_library_is_found_behind_a_tail_call_and_in_parallel_regions() {
    let sandbox = with_phases();
    let (_, tree) = measure(&sandbox, "-- ./built tail team parallel", 0);
    assert!(tree.sum("time", "main/pass_on/crunch") > 0.35, "{:?}", tree.paths());
    assert!(tree.sum("time", "main") > 0.45);
    assert!(tree.time_between("main/team/!$omp parallel @", "/crunch") > 0.55);
    assert!(tree.time_between("main/!$omp parallel/omp construct @phases.c", "") > 0.55);
}

#[test]
fn samples_without_callers_are_named_or_stand_by_themselves() {
    let sandbox = with_phases();
    let (_, tree) = measure(&sandbox, "-- ./built deep", 0);
    assert!(tree.sum("time", "main") > 0.45);
    assert_has(tree.says("caveats"), "the samples do not tell those callers: deep");
    assert!(tree.sum("time", "THREADS/[unknown callers]/deep") > 0.35, "{:?}", tree.paths());

    let (_, tree) = measure(&sandbox, "-- ./built chain", 0);
    assert!(tree.sum("time", "main/chain/pass_on") > 0.45);
    assert_has(tree.says("caveats"), "the samples do not tell those callers: crunch");
}

#[test]
fn samples_without_callers_count_where_no_timed_function_had_the_time() {
    let sandbox = with_phases();
    let main = "void *deep(void *), own(double); int main(void) { deep(0), deep(0), own(0.1); }";
    sandbox.put("host.c", main);
    let build = r#""$PERFRIG" instrument gcc -O1 -shared -fPIC -Dmain=unused src/phases.c -o libown.so &&
        cc -O1 host.c ./libown.so ./libplain.so -fopenmp -o host"#;
    sandbox.shell(build).expect(0);
    let (_, tree) = measure(&sandbox, "-- ./host", 0);
    assert_eq!(tree.visits_of("own"), 1);
    assert!(tree.sum("time", "[unknown callers]/deep") > 0.6, "{:?}", tree.paths());
    let wall = value(&sandbox.report("out")["program"]["wall_time"]);
    assert!(tree.time_between("", "") < 1.1 * wall + 0.1);
}

#[test]
fn a_plain_program_after_exec_is_not_counted_twice() {
    let sandbox = with_phases();
    let (_, tree) = measure(&sandbox, "-- ./built exec ./plain 0.8", 0);
    assert!(share(&tree, "own") > 0.7, "{:?}", tree.paths());
}

#[test]
fn workers_are_not_counted_twice_after_a_kill() {
    if !have("clang") {
        return;
    }
    let sandbox = with_phases();
    let build = "instrument clang -O1 -w -fopenmp -Dnoipa=noinline src/phases.c ./libplain.so";
    sandbox.perfrig(build).expect(0);
    let mut perfrig = sandbox.perfrig("run -q -o out -- ./a.out team teams").spawn().unwrap();
    let has = |part: &str| sandbox.path(&format!("out/journal/1.0.part-{part}")).exists();
    // On a busy machine, the first samples may all be the first caller's.
    let saved = || sandbox.path("out/journal/1.0.part-samples").metadata()?.modified();
    wait_until("both parts are saved", || has("calls") && has("samples"));
    let first = saved().unwrap();
    wait_until("they are saved again", || saved().is_ok_and(|time| time != first));
    kill_all(&sandbox, &mut perfrig);
    sandbox.perfrig("report out").expect(0);
    let tree = Tree::read(&sandbox, "out");
    assert_has(tree.says("caveats"), "after the last saved samples");
    assert_eq!(tree.time_between("THREADS", ""), 0.0, "{:?}", tree.paths());
    assert!(tree.time_between("main/team", "/crunch") > 0.3, "{:?}", tree.paths());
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
        kill_all(&sandbox, &mut perfrig);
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

#[test]
fn samples_keep_their_lines_and_inlined_functions() {
    let sandbox = with_phases();
    let source = std::fs::read_to_string(sandbox.path("src/phases.c")).unwrap();
    let hot = 1 + source.lines().position(|line| line.contains("the hot line")).unwrap();
    for program in ["plain", "built"] {
        let (_, tree) = measure(&sandbox, &format!("-- ./{program} 0.5"), 0);
        assert!(share(&tree, "own") > 0.8);
        let first = &lines(&sandbox, "")[0];
        let found =
            ["function", "kind", "inlined_in"].map(|key| first[key].as_str().unwrap_or_default());
        assert_eq!((found, &first["line"]), (["spin", "inlined", "own"], &hot.into()), "{first}");
        assert_has(first["file"].as_str().unwrap(), "src/phases.c");
        assert_has(first["module"].as_str().unwrap(), program);
    }
}

#[test]
fn a_loaded_profiler_adds_its_metrics_frames_and_resources_to_the_tree() {
    let sandbox = with_phases();
    sandbox.install("script");
    for command in ["./built 0.3", "./plain 0.3", "true"] {
        let (ran, tree) = measure(&sandbox, &format!("-- {command}"), 0);
        let roots = tree.definitions.call_paths.iter().filter(|path| path.parent.is_none());
        let mains = tree.definitions.regions.iter().filter(|region| region.name == "main");
        assert_eq!((roots.count(), mains.count(), tree.definitions.locations.len()), (1, 1, 1));
        assert_eq!(tree.sum("read", "main/load/load"), 4106.0);
        // Its time is another measurement, and does not add to perfrig's.
        assert_eq!(tree.sum("time_script", "main/load"), 100.0);
        let first = &lines(&sandbox, "--metric read")[0];
        assert_eq!(
            (&first["kind"], &first["resource"]["name"]),
            (&"interpreted".into(), &"/data/<big>".into())
        );
        assert_has(&ran.stderr, "load (job.py:8), file /data/<big>");
        assert!(
            !std::fs::read_to_string(sandbox.path("out/report.html")).unwrap().contains("<big>")
        );
    }
    for fault in ["panic", "number", "nan"] {
        let (ran, tree) =
            measure(&sandbox, &format!("--set script.fault={fault} -- ./built 0.1"), 0);
        assert_has(ran.warnings()[0], "going on without profiler 'script'");
        assert_eq!((tree.visits_of("own"), tree.definitions.metrics.len()), (1, 8));
    }
    let (_, tree) = measure(&sandbox, "--without script,calls -- ./built 0.5", 0);
    assert!(tree.definitions.samples().is_some() && tree.definitions.metrics.len() == 1);
}
