//! A check that is loaded from a library.

use std::process::Command;

use super::*;

/// Has the plugin `trial` be a check too, which gives this kind of answer.
fn with_check(sandbox: &Sandbox, answer: &str, words: &str) -> Command {
    let mut command = sandbox.perfrig(words);
    command.env("TRIAL_CHECK", answer);
    command
}

fn with_trial() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.install("trial");
    sandbox
}

fn names(report: &Value) -> String {
    let checks = report["checks"].as_array().unwrap().iter();
    Vec::from_iter(checks.map(|check| check["name"].as_str().unwrap())).join(" ")
}

#[test]
fn a_sites_check_judges_its_source_and_its_text_stays_text() {
    let sandbox = with_trial();
    let ran = with_check(&sandbox, "finding", "run -o out --set trial.wide=on sleep 0.6").expect(0);
    assert_has(&ran.stderr, r"<b>\u{1b}[2J");
    assert_has(&ran.stderr, "The answer is 42, and wide is true.");
    let page = sandbox.read("out/report.html");
    assert!(
        !ran.stderr.contains('\x1b') && !page.contains("Title <b>") && page.contains("Title &")
    );

    let report = |flags: &str| {
        with_check(&sandbox, "finding", &format!("report out --format json{flags}"))
            .expect(0)
            .json()
    };
    sandbox.put(".config/perfrig/config.toml", "without = ['io']\n[plugins.trial]\nwide = false");
    assert_has(&finding(&report(""), "trial"), "wide is true");
    assert_has(&finding(&report(" --set trial.wide=no"), "trial"), "wide is false");
    assert_eq!(report("")["findings"][0]["check"], "trial");
    assert_eq!(
        names(&report("")),
        "hang overhead memory_limit memory_growth imports allocating page_faults \
         gil locks critical blas_threads crowded \
         syncs reopening metadata tiny_io shared_gpu contention gpu_copies gpu_waits starved_gpu tiny_kernels child \
         pipe lone_io io sleep turns interpreted schedule serial small_regions idle_cores tiny_messages \
         imbalance late_sender mpi idle_gpu unoptimised scalar_loop hot_line scalar \
         outlier memory_request trial unexplained"
    );
    assert!(names(&report(" --without overhead,trial")).ends_with("memory_request unexplained"));
    sandbox.says("report out --without idle", 2, "no plugin 'idle'");
}

#[test]
fn a_check_also_judges_what_was_measured_without_it() {
    let sandbox = Sandbox::new();
    sandbox.run("run -o out --without idle_cores sleep 0.6");
    sandbox.install("trial");
    let report =
        |input| with_check(&sandbox, "finding", "report --format json").arg(input).expect(0).json();
    for input in ["out", "out/series.h5"] {
        assert_unknown(&report(input), "trial", "Answer was not measured");
    }
    assert!(!names(&report("out")).contains("idle_cores"));
    sandbox.put(".config/perfrig/config.toml", "without = ['trial']");
    assert!(!names(&report("out")).contains("trial"));
}

#[test]
fn a_check_that_fails_costs_one_warning() {
    let sandbox = with_trial();
    sandbox.run("run -o out sleep 0.6");
    for (answer, fault, reason) in [
        ("finding", "panic:judge", "it panicked"),
        ("finding", "hang:judge", "it did not answer in 10 s"),
        ("nan", "", "it gave NaN as a share"),
        ("huge", "", "its advice has over 10000 bytes"),
        ("incomplete", "", "its advice is empty"),
    ] {
        let mut report = with_check(&sandbox, answer, "report out --format json");
        let ran = report.env("TRIAL_FAULT", fault).expect(0);
        assert_eq!(ran.warnings().len(), 1, "{}", ran.stderr);
        assert_has(&ran.stderr, &format!("going on without check 'trial': {reason}"));
        assert_unknown(&ran.json(), "trial", reason);
        assert_has(&finding(&ran.json(), "sleep"), "sleeps");
    }
    let ran = with_check(&sandbox, "nan", "plugins check plugins/trial.so").expect(1);
    assert_has(&ran.stdout, "FAILED   its check answers for a healthy run: it gave NaN");
    // A run that is too short is not put to it.
    let ran = with_check(&sandbox, "nan", "run -o short true").expect(0);
    assert!(ran.warnings().is_empty() || sandbox.report("short")["verdict"]["state"] != "unjudged");
}

#[test]
fn a_check_reads_what_a_profiler_has_given() {
    let sandbox = with_trial();
    sandbox.install("script");
    assert_has(
        &with_check(&sandbox, "profile", "run sleep 0.6").expect(0).stderr,
        "Look at /data/<big>.",
    );
}

#[test]
fn a_source_may_have_the_name_of_a_built_in_check_or_profiler() {
    let sandbox = with_trial();
    for name in ["io", "samples"] {
        let mut run = sandbox.perfrig(&format!("run --set {name}.wide=on true"));
        let ran = run.env("TRIAL_NAME", name).expect(0);
        assert_eq!(ran.warnings(), [""; 0]);
        assert_has(&ran.stderr, "Answer (whole device)");
    }
    let ran = with_check(&sandbox, "finding", "plugins").env("TRIAL_NAME", "io").expect(0);
    assert_has(&ran.stderr, "the name 'io' is taken");
}
