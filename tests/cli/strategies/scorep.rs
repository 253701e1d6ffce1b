//! What is passed to a program built with Score-P. A stand-in leaves a profile by the real one.

use super::*;

fn run(sandbox: &Sandbox, words: &str, status: i32) -> (Ran, String) {
    let _ = fs::remove_file(sandbox.path("variables"));
    let sample = checkout().join("tests/data/cubex/calls/profile.cubex");
    let ran = sandbox.perfrig(&format!("run {words}")).env("SAMPLE", sample).expect(status);
    (ran, text_of(sandbox, "variables").replace(sandbox.path("").to_str().unwrap(), ""))
}

fn with_stand_in() -> Sandbox {
    let sandbox = with_sources();
    sandbox.shell("cc src/scorep.c -o app").expect(0);
    sandbox
}

#[test]
fn all_strategies_drive_it_through_its_variables() {
    let sandbox = with_stand_in();
    let (ran, variables) = run(&sandbox, "-o one -- ./app", 0);
    let always = "SCOREP_ENABLE_PROFILING=true\nSCOREP_EXPERIMENT_DIRECTORY=one/scorep\nSCOREP_PROFILING_BASE_NAME=profile\n";
    assert_eq!(variables, always);
    assert_has(&ran.stderr, "visits  hash_block");
    assert_has(&ran.stderr, "an assumed 70 ns");
    assert_eq!(sandbox.list("one/scorep"), ["profile.cubex"]);

    let (_, variables) = run(&sandbox, "--strategy finetuned --exclude setup -o two -- ./app", 0);
    assert_has(&variables, "SCOREP_FILTERING_FILE=two/");
    let filter = text_of(&sandbox, "two/scorep/scorep.filter");
    assert!(filter.contains("MANGLED mix_leaf") && filter.contains("MANGLED setup"), "{filter}");
    assert_eq!(filter, text_of(&sandbox, "two/scorep.filter"));

    // scorep-score gives 98MB for this profile.
    sandbox.put("none", "");
    let (ran, variables) =
        run(&sandbox, "--strategy detailed --filter none --from one -o three -- ./app", 0);
    assert_has(&variables, "SCOREP_ENABLE_TRACING=true\n");
    assert_has(&variables, "SCOREP_TOTAL_MEMORY=98MB\n");
    assert_has(&ran.stderr, "Score-P's trace will take about");

    sandbox.put("r.toml", "repetitions = 2");
    let (_, variables) =
        run(&sandbox, "--strategy custom --recipe r.toml -o four -- env A=1 ./app", 0);
    assert_has(&variables, "=four/scorep-2\n");
    assert!(sandbox.path("four/passes/2/profile.cubex").exists());
    assert!(sandbox.list("four").iter().all(|name| !name.contains("renamed")));
}

#[test]
fn a_missing_profile_gets_its_likely_cause() {
    let sandbox = with_stand_in();
    for (how, status, cause) in [
        ("abort", 134, "SCOREP_TOTAL_MEMORY"),
        ("_exit", 0, "ended by _exit"),
        ("segv", 139, "SIGSEGV"),
    ] {
        let (ran, _) = run(&sandbox, &format!("-o {how} -- ./app {how}"), status);
        assert_has(ran.warnings()[0], "Score-P left no profile");
        assert_has(ran.warnings()[0], cause);
    }
}
