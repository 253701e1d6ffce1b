//! What is passed to a program built with Score-P. A stand-in leaves a profile by the real one.

use super::*;

fn run(sandbox: &Sandbox, words: &str, status: i32) -> (Ran, String) {
    run_with(sandbox, "", words, status)
}

/// `variables` are the user's, as in `A=1 B=2`.
fn run_with(sandbox: &Sandbox, variables: &str, words: &str, status: i32) -> (Ran, String) {
    let _ = fs::remove_file(sandbox.path("variables"));
    let sample = checkout().join("tests/data/cubex/calls/profile.cubex");
    let mut command = sandbox.perfrig(&format!("run {words}"));
    let ran = command
        .env("SAMPLE", sample)
        .envs(variables.split(' ').filter_map(|pair| pair.split_once('=')))
        .expect(status);
    (ran, sandbox.read("variables").replace(sandbox.path("").to_str().unwrap(), ""))
}

fn with_stand_in() -> Sandbox {
    let sandbox = with_sources();
    sandbox.sh("cc src/scorep.c -o app");
    sandbox
}

#[test]
fn its_directory_is_closed_from_the_start_if_it_gets_something_private() {
    let sandbox = with_stand_in();
    sandbox.put("f", excluding("hush"));
    let script = r#"umask 022; chmod 600 f
        SCOREP_FILTERING_FILE=f "$PERFRIG" run -o out/filtered -- ./app
        "$PERFRIG" run -o out/secret -- ./app --token=hush"#;
    let sample = checkout().join("tests/data/cubex/calls/profile.cubex");
    sandbox.shell(script).env("SAMPLE", sample).expect(0);
    assert_eq!(privacy::leaks(&sandbox, "out"), "");
    for run in ["out/filtered", "out/secret"] {
        assert_has(&sandbox.read("variables"), &format!("{run}/journal/private/scorep\n"));
        assert_eq!(privacy::mode(&sandbox, &format!("{run}/scorep")), "700");
        let report = sandbox.perfrig_unprivileged(&format!("report {run}")).expect(0);
        assert_has(&report.stdout, "hash_block");
    }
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
    let filter = sandbox.read("two/scorep/scorep.filter");
    assert!(filter.contains("MANGLED mix_leaf") && filter.contains("MANGLED setup"), "{filter}");
    assert_eq!(filter, sandbox.read("two/scorep.filter"));

    sandbox.put("none", "");
    let (ran, variables) =
        run(&sandbox, "--strategy detailed --filter none --from one -o three -- ./app", 0);
    assert_has(&variables, "SCOREP_ENABLE_TRACING=true\n");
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

#[test]
fn the_users_filter_stays_in_later_runs() {
    let users = "SCOREP_FILTERING_FILE=mine";
    for (variables, first) in
        [(users, "./app"), (users, "--exclude setup ./app"), ("", &format!("env {users} ./app"))]
    {
        let sandbox = with_stand_in();
        sandbox.put("mine", excluding("costly"));
        run_with(&sandbox, variables, &format!("-o one {first}"), 0);
        assert_has(&sandbox.read("one/scorep/scorep.filter"), "costly");
        run(&sandbox, "--strategy finetuned -o two ./app", 0);
        sandbox.put("mine", excluding("added"));
        run_with(&sandbox, users, "--strategy detailed -o three ./app", 0);
        let filter =
            perfrig_profile::Filter::read(sandbox.path("three/scorep/scorep.filter")).unwrap();
        let excluded =
            ["costly", "added", "mix_leaf", "main"].map(|name| filter.excludes("", name, ""));
        assert_eq!(excluded, [true, true, true, false], "{first}");
    }
}

#[test]
fn the_users_filter_needs_no_earlier_run_and_yields_to_the_flag() {
    let (sandbox, users) = (with_stand_in(), "SCOREP_FILTERING_FILE=mine");
    sandbox.put("mine", excluding("costly"));
    sandbox.put("other", excluding("named"));
    run_with(&sandbox, users, "--strategy finetuned -o one ./app", 0);
    assert_has(&sandbox.read("one/scorep/scorep.filter"), "costly");
    run_with(&sandbox, users, "--strategy finetuned --filter other -o two ./app", 0);
    assert_eq!(sandbox.read("two/scorep/scorep.filter").trim_end(), excluding("named"));
}

#[test]
fn variables_in_the_command_count_as_those_before_it() {
    let sandbox = with_stand_in();
    sandbox.put("mine", excluding("costly"));
    run(&sandbox, "-o one ./app", 0);
    let env = "env -u A SCOREP_FILTERING_FILE=mine SCOREP_TOTAL_MEMORY=1M SCOREP_EXPERIMENT_DIRECTORY=away";
    for (strategy, is_generated) in
        [("initial", false), ("finetuned --from one", true), ("detailed --from one", true)]
    {
        let _ = fs::remove_dir_all(sandbox.path("two"));
        let (_, variables) =
            run(&sandbox, &format!("--strategy {strategy} --exclude setup -o two {env} ./app"), 0);
        let filter =
            perfrig_profile::Filter::read(sandbox.path("two/scorep/scorep.filter")).unwrap();
        let excluded =
            ["costly", "setup", "mix_leaf", "main"].map(|name| filter.excludes("", name, ""));
        assert_eq!(excluded, [true, true, is_generated, false], "{strategy}");
        let is_traced = strategy.starts_with("detailed");
        let sizes = variables.lines().filter_map(|line| line.strip_prefix("SCOREP_TOTAL_MEMORY="));
        assert_eq!(
            sizes.filter(|size| *size != "1M").count(),
            usize::from(is_traced),
            "{variables}"
        );
    }
}

#[test]
fn a_trace_gets_memory_for_its_threads_and_counters_and_no_less_than_the_users() {
    let sandbox = with_stand_in();
    run(&sandbox, "-o one ./app", 0);
    sandbox.put("none", "");
    let megabytes = |variables: &str, flags: &str| {
        let words = format!("--strategy detailed --filter none --from one {flags} ./app");
        let (_, given) = run_with(&sandbox, variables, &words, 0);
        let setting = given.lines().find_map(|line| line.strip_prefix("SCOREP_TOTAL_MEMORY="));
        perfrig_settings::parse_size(setting.unwrap()).unwrap() >> 20
    };
    // scorep-score gives 98MB for this profile, and Score-P's default is 16.
    let plain = megabytes("", "");
    assert_eq!(plain, 114);
    assert_eq!(megabytes("SCOREP_TOTAL_MEMORY=2G", ""), 2048);
    assert_eq!(megabytes("SCOREP_TOTAL_MEMORY=1M", ""), plain);
    for (variables, flags) in
        [("", "-t 65"), ("OMP_NUM_THREADS=13,5", ""), ("", "env OMP_NUM_THREADS=65")]
    {
        assert!((128..=130).contains(&(megabytes(variables, flags) - plain)), "{variables}{flags}");
    }
    let sample = checkout().join("tests/data/cubex/calls");
    let with_two = sandbox.read(sample.join("score_c2.txt").to_str().unwrap());
    let with_two = with_two.lines().find(|line| line.contains("(SCOREP_TOTAL_MEMORY)")).unwrap();
    let with_two =
        perfrig_settings::parse_size(with_two.rsplit(' ').next().unwrap()).unwrap() >> 20;
    for variables in [
        "SCOREP_METRIC_PAPI=A,B",
        "SCOREP_METRIC_PERF=a:b SCOREP_METRIC_PERF_SEP=:",
        "SCOREP_METRIC_PAPI=A SCOREP_METRIC_RUSAGE=ru_utime",
    ] {
        assert!((15..=16).contains(&(megabytes(variables, "") - with_two)), "{variables}");
    }
}

#[test]
fn a_plain_program_with_score_ps_names_is_sampled() {
    let sandbox = Sandbox::new();
    sandbox.put(
        "a.c",
        "void SCOREP_User_RegionEnter(void) {} int SCOREP_ENABLED;
         __attribute__((weak)) void SCOREP_InitMeasurement(void);
         int main(void) { if (SCOREP_InitMeasurement) SCOREP_InitMeasurement(); }",
    );
    sandbox.sh("cc a.c");
    let passes = sandbox.run("run --dry-run --format json ./a.out").json();
    assert_eq!(passes[0]["stack_rate"], 293);
}
