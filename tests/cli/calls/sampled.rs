//! Profiles of programs that are not instrumented.

use perfrig_runtime::preload::timers::why_no_sampling;

use super::*;
use crate::support::needs;

/// A sandbox in which `script` has built plain programs. `None` if they could not be sampled.
fn plain(script: &str) -> Option<Sandbox> {
    if !may_count() {
        return None;
    }
    let sandbox = with_sources();
    sandbox.shell(script).expect(0);
    Some(sandbox)
}

const HOT: &str = "gcc -O2 -fomit-frame-pointer -pthread src/hot.c -o hot";

/// At a rate that gives enough samples of functions that take a tenth of a second.
fn measure(sandbox: &Sandbox, words: &str, status: i32) -> (Ran, Tree) {
    super::measure(sandbox, &format!("--stack-rate 499 {words}"), status)
}

/// A busy host takes samples away, and adds those of time that it has stolen from this machine.
#[track_caller]
fn assert_seconds(actual: f64, expected: f64) {
    assert_near(actual, expected, 0.4 * expected);
}

#[test]
fn time_goes_to_the_callers_that_spent_it_and_nothing_is_invented() {
    let Some(sandbox) = plain(&HOT.replace("-O2", "-O2 -g")) else { return };
    let (ran, tree) = super::measure(&sandbox, "-- ./hot", 0);
    assert_seconds(tree.sum("time", "main/heavy/leaf"), 0.3);
    assert_seconds(tree.sum("time", "main/light/leaf"), 0.1);
    assert_seconds(tree.sum("total", ""), 0.4);
    assert!(
        tree.region("leaf").file.ends_with("src/hot.c") && tree.region("leaf").first_line.is_some()
    );
    assert!(tree.definitions.metrics.iter().all(|metric| metric.name.ends_with("time")));
    let samples = tree.definitions.samples().unwrap();
    assert_near(tree.sum("total", ""), samples as f64 / 293.0, 1e-6);
    assert_has(&ran.stderr, "leaf");

    let call_paths = &sandbox.read_json("out/experiment.json")["passes"][0]["call_paths"];
    assert_eq!(call_paths["samples"], samples);
    assert!(
        call_paths["regions"][0]["visits"].is_null() && call_paths["overhead_seconds"].is_null()
    );
    assert_has(&sandbox.run("profile show out").stdout, "sampled: times are CPU times");
    sandbox.says("profile dump out", 0, "sampled");
    sandbox.put("filter", "SCOREP_REGION_NAMES_BEGIN EXCLUDE leaf SCOREP_REGION_NAMES_END");
    for words in [
        "score out",
        "score -g out",
        "filter check filter out",
        "run --strategy finetuned -- ./hot",
        "run --strategy finetuned --from out -- ./hot",
    ] {
        let ran = Ran::from(sandbox.perfrig(words).output().unwrap());
        assert_ne!(ran.status, Some(0), "{words}");
        assert_has(&ran.stderr, "is sampled, so it has no visit counts");
        assert_has(&ran.stderr, "perfrig instrument");
    }
    let (_, tree) = measure(&sandbox, "-- ./hot crash", 137);
    assert_seconds(tree.sum("time", "main/heavy/leaf"), 0.3);
}

#[test]
fn the_rate_can_be_set_and_short_runs_get_no_profile() {
    let Some(sandbox) = plain(HOT) else { return };
    let (_, tree) = super::measure(&sandbox, "--stack-rate 1000 -- ./hot light", 0);
    assert_near(tree.sum("total", ""), tree.definitions.samples().unwrap() as f64 / 1e3, 1e-6);
    assert_seconds(tree.sum("total", ""), 0.1);
    sandbox.run("run -o off --stack-rate 0 -- ./hot light");
    sandbox.run("run -o short -- true");
    assert!(
        !sandbox.path("off/profile.cubex").exists()
            && !sandbox.path("short/profile.cubex").exists()
    );
    assert_has(
        &sandbox.read_json("short/experiment.json")["unavailable"].to_string(),
        "too few stack samples",
    );
    for rate in ["-1", "10001", "fast"] {
        sandbox.says(&format!("run --stack-rate={rate} -- true"), 2, "stack-rate");
    }
}

#[test]
fn unusual_frames_are_followed() {
    let Some(sandbox) = plain(&format!("{HOT} && {HOT}-static -static 2> /dev/null")) else {
        return;
    };
    for program in ["hot", "hot-static"] {
        let (_, tree) = measure(&sandbox, &format!("-- ./{program} frames"), 0);
        assert_seconds(tree.sum("time", "main/realigned/leaf"), 0.1);
        assert_seconds(tree.sum("total", "main/asks_the_time"), 0.1);
        assert_seconds(tree.time_between("main/", "/handler/leaf"), 0.1);
        assert_seconds(tree.sum("time", "main/roomy/leaf"), 0.3);
    }
    let (_, tree) = measure(&sandbox, "--path-limit 100 -- ./hot deep", 0);
    assert_seconds(tree.sum("time", "COLLAPSE/leaf"), 0.3);
    assert_has(tree.says("collapsed"), "--path-limit");
}

#[test]
fn threads_children_and_programs_that_are_gone_are_covered() {
    let Some(sandbox) = plain(&format!("{HOT} && cp hot other")) else { return };
    sandbox.put("script", "./hot family ./other; rm hot other");
    let (_, tree) = measure(&sandbox, "-- sh script", 0);
    let names = tree.definitions.locations.iter().map(|location| {
        format!("{}: {}", tree.definitions.processes[location.process].name, location.name)
    });
    assert_eq!(
        Vec::from_iter(names)[..3],
        ["Process: Master thread", "Process: Pthread thread 1", "Process 1: Master thread"]
    );
    assert_seconds(tree.row("time", "main/heavy/leaf")[0], 0.3);
    assert_seconds(tree.row("time", "THREADS/in_thread/leaf")[1], 0.1);
    assert_seconds(tree.row("time", "main/in_child/leaf")[2], 0.1);
    assert_seconds(tree.row("time", "main/light/leaf")[2], 0.1);
    assert_eq!(tree.region("other").paradigm, "measurement");
    assert!(!sandbox.run("profile show out").stdout.contains("max/mean"));
}

#[test]
fn libraries_are_named_from_their_own_debug_files_only() {
    let build = r#"for name in linked stale bare; do
        gcc -O2 -g -shared -fPIC -DLIBRARY -Dhidden=in_$name -Wl,--build-id=none src/hot.c -o $name.so
        objcopy --only-keep-debug $name.so $name.debug
        objcopy --strip-all --add-gnu-debuglink=$name.debug $name.so
    done; mkdir .debug; cp linked.debug stale.debug; mv linked.debug .debug; rm bare.debug"#;
    let Some(sandbox) = plain(&format!("{HOT} && {build}")) else { return };
    // Each takes the addresses of the one before.
    let (_, tree) = measure(&sandbox, "-- ./hot libraries ./linked.so ./stale.so ./bare.so", 0);
    assert_seconds(tree.sum("time", "main/exported/in_linked"), 0.1);
    assert!(tree.region("in_linked").file.ends_with("hot.c"));
    for name in ["stale", "bare"] {
        let prefix = format!("{name}.so+0x");
        assert_eq!(
            tree.definitions
                .regions
                .iter()
                .filter(|region| region.name.starts_with(&prefix))
                .count(),
            1
        );
    }
    assert_has(tree.says("caveats"), "for want of symbols or a debug file for bare.so, stale.so");
}

#[test]
fn the_c_library_is_named_by_its_build_id() {
    if !std::path::Path::new("/usr/share/doc/libc6-dbg").exists() {
        return skip("package libc6-dbg");
    }
    let Some(sandbox) = plain(HOT) else { return };
    let (_, tree) = measure(&sandbox, "-- ./hot frames", 0);
    assert!(
        tree.definitions.regions.iter().all(|region| !region.name.starts_with("libc.so")),
        "{:#?}",
        tree.paths()
    );
    assert!(tree.region("__pthread_kill_implementation").file.ends_with("libc.so.6"));
}

#[test]
fn the_kernels_time_is_shown_or_said_to_be_missing() {
    let Some(sandbox) = plain(HOT) else { return };
    if is_root() || paranoid() < 2 {
        let (_, tree) = measure(&sandbox, "-- ./hot kernel", 0);
        assert_seconds(tree.time_between("main/reads_zeros", "/[kernel]"), 0.2);
    } else {
        skip("root");
    }
    if paranoid() != 2 {
        return skip("perf_event_paranoid at 2");
    }
    sandbox.sh(&format!("{HOT}-static -static 2> /dev/null"));
    sandbox.perfrig_unprivileged("run -o timed -- ./hot kernel").expect(0);
    if needs("harmless CPU timers", why_no_sampling().is_none()) {
        let tree = Tree::read(&sandbox, "timed");
        assert_seconds(tree.time_between("main/reads_zeros", "/[kernel]"), 0.2);
    }
    sandbox.perfrig_unprivileged("run -o user --stack-rate 499 -- ./hot-static kernel").expect(0);
    let tree = Tree::read(&sandbox, "user");
    assert_seconds(tree.sum("time", "main/light/leaf"), 0.1);
    assert_seconds(tree.says("missed_seconds").parse().unwrap(), 0.2);
    assert_has(tree.says("caveats"), "% of the CPU time is missing");
    assert_has(tree.says("caveats"), "time in the kernel, since kernel.perf_event_paranoid is 2");
}

#[test]
fn lost_records_are_owned_up_to_and_later_samples_still_get_their_names() {
    let Some(sandbox) = plain(HOT) else { return };
    // The first program fills the buffers, so that nothing tells of the second one's start.
    let script = "kill -STOP $PPID; ./hot; ./hot long 300 & sleep 0.1; kill -CONT $PPID; wait";
    sandbox.put("script", script);
    let (_, tree) = measure(&sandbox, "-- sh script", 0);
    assert_has(tree.says("caveats"), "times when perfrig fell behind");
    assert_seconds(tree.sum("time", "main/heavy/leaf"), 0.3);
    assert_near(
        tree.sum("total", "main") + tree.says("missed_seconds").parse::<f64>().unwrap(),
        1.0,
        0.15,
    );
    // The times of its functions are too short to be set against another run's.
    let ran = sandbox.sh(r#""$PERFRIG" compare out --format json || true"#);
    // On a busy machine the stop is long enough to count as a suspension, and nothing is compared.
    if !ran.stderr.contains("The run was suspended") {
        let comparison = ran.json();
        assert!(comparison["comparisons"][0]["function_time"].is_null(), "{comparison:#}");
    }
}

#[test]
fn without_perf_event_timers_give_the_samples_or_it_says_why_not() {
    let sandbox = with_sources();
    sandbox
        .sh(&format!("{HOT} && {HOT}-static -static 2> /dev/null && gcc src/forbid.c -o forbid"));
    if needs("harmless CPU timers", why_no_sampling().is_none()) {
        sandbox.sh(r#"./forbid "$PERFRIG" run -o timed -- ./hot family ./hot"#);
        let tree = Tree::read(&sandbox, "timed");
        assert_seconds(tree.sum("time", "main/heavy/leaf"), 0.3);
        assert_seconds(tree.sum("time", "THREADS/in_thread/leaf"), 0.1);
        assert_seconds(tree.sum("time", "main/in_child/leaf"), 0.1);
    }
    let ran = sandbox.sh(r#"./forbid "$PERFRIG" run -o out -- ./hot-static"#);
    let is_it = |line: &&str| line.trim().starts_with("stack samples");
    assert_has(ran.stderr.lines().find(is_it).expect(&ran.stderr), "perf_event");
    let compute = &sandbox.report("out")["time_spent"][0];
    assert_eq!(compute["kind"], "compute");
    assert_seconds(compute["seconds"].as_f64().unwrap(), 0.4);
}

#[test]
fn large_frames_keep_their_callers_when_those_change_often() {
    let Some(sandbox) = plain(HOT) else { return };
    let (_, tree) = measure(&sandbox, "-- ./hot alternate", 0);
    let [often, seldom] =
        ["often", "seldom"].map(|name| tree.sum("total", &format!("main/{name}/huge")));
    assert_seconds(often + seldom, 1.0);
    assert_near(often / (often + seldom), 0.75, 0.15);
    let is_invented = |path: &String| path.contains("between/huge");
    assert!(!tree.paths().iter().any(is_invented), "{:#?}", tree.paths());
}

#[test]
fn openmp_waiting_is_told_from_the_teams_work() {
    for compiler in compilers() {
        let Some(sandbox) = plain(&format!("{compiler} -O2 -g -fopenmp src/hot_parallel.c -o hot"))
        else {
            return;
        };
        let (_, tree) =
            measure(&sandbox, "-t 2 -- env OMP_WAIT_POLICY=active KMP_USE_YIELD=0 ./hot", 0);
        let region =
            tree.definitions.regions.iter().find(|region| region.role == "parallel").unwrap();
        assert!(region.name.starts_with("!$omp parallel @hot_parallel.c:"), "{}", region.name);
        let work = tree.row("time", &format!("main/team/{}/work", region.name));
        assert_seconds(work[0], 0.1);
        assert_seconds(work[1], 0.3);
        assert_eq!(tree.definitions.locations[1].name, "OMP thread 1");
        assert!(compiler != "gcc" || region.name.ends_with(" in team"), "{}", region.name);
        assert!(tree.row("time", "main/team/!$omp runtime")[0] > 0.02, "{compiler}");
        assert_eq!(tree.region("!$omp runtime").paradigm, "openmp");
    }
}

#[test]
fn each_rank_has_its_work_and_its_waiting_in_mpi() {
    for mpi in installed_mpis() {
        let build = format!(
            "mpicc.{mpi} -O2 -fopenmp -DWITH_MPI src/hot_parallel.c -o hot && mpif90.{mpi} -O1 src/hot.F90 -o fortran"
        );
        let Some(sandbox) = plain(&build) else { return };
        // The shell must not be taken for the rank.
        sandbox.put("script", "./hot; true");
        let c = format!("--launcher mpirun.{mpi} -- sh script");
        for (words, work, seconds, wait) in [
            (&*c, "work", 0.4, "MPI_Allreduce"),
            ("-- ./fortran", "grid::relax", 0.3, "MPI_Barrier"),
        ] {
            let (_, tree) = measure(&sandbox, &format!("-n 2 {words}"), 0);
            let Definitions { processes, locations, regions, call_paths, .. } = &tree.definitions;
            let [first, second] = ["MPI Rank 0", "MPI Rank 1"].map(|name| {
                locations
                    .iter()
                    .position(|location| processes[location.process].name == name)
                    .unwrap()
            });
            assert_seconds(tree.row("time", &format!("main/{work}"))[second], seconds);
            assert!(tree.row("time", &format!("main/{wait}"))[first] > 0.02, "{mpi} {wait}");
            assert_eq!(tree.region(wait).paradigm, "mpi");
            let mut callers = call_paths.iter().filter_map(|path| path.parent);
            assert!(
                callers.all(|caller| regions[call_paths[caller].region].paradigm != "mpi"),
                "{:#?}",
                tree.paths()
            );
            assert_eq!(tree.says("incomplete"), "");
        }
    }
}

#[test]
#[ignore = "second tier: it takes 11 s of CPU time"]
fn a_long_run_is_sampled_less_often() {
    let Some(sandbox) = plain(HOT) else { return };
    let (_, tree) = measure(&sandbox, "-- ./hot long 10500", 0);
    assert_near(tree.sum("total", "main"), 10.8, 1.0);
    assert_seconds(tree.sum("time", "main/heavy/leaf"), 0.3);
    assert!((tree.definitions.samples().unwrap() as f64) < 499.0 * tree.sum("total", "") - 50.0);
}

#[test]
fn rusts_functions_have_their_own_names_in_both_manglings() {
    if !have("rustc") {
        return;
    }
    let Some(sandbox) = plain("") else { return };
    sandbox.put(
        "a.rs",
        "use std::hint::black_box;
        trait Step { fn step(&self) -> f64; }
        struct Fast;
        struct Slow;
        impl Step for Slow { #[inline(never)] fn step(&self) -> f64 { (0..90_000_000).fold(0., |sum, n| black_box(sum + n as f64)) } }
        impl Step for Fast { #[inline(never)] fn step(&self) -> f64 { (0..30_000_000).fold(1., |sum, n| black_box(sum + n as f64)) } }
        fn main() { black_box(Slow.step() + Fast.step()); }",
    );
    for flags in ["", "-C symbol-mangling-version=v0"] {
        // rustup finds its toolchains through the real home directory.
        let mut rustc = Command::new("rustc");
        rustc
            .current_dir(sandbox.path(""))
            .args(["-O", "a.rs"])
            .args(flags.split_whitespace())
            .expect(0);
        let (_, tree) = measure(&sandbox, "./a", 0);
        for name in ["<a::Slow as a::Step>::step", "<a::Fast as a::Step>::step"] {
            assert!(tree.time_between("", name) > 0.0, "{:#?}", tree.paths());
        }
    }
}
