//! A site's profiler whose metrics or threads are unusual, beside a program with no samples.

use crate::calls::{WithMpi, installed_mpis};
use crate::support::*;

fn run(flags: &str) -> (Sandbox, Ran) {
    let sandbox = Sandbox::new();
    sandbox.install("script");
    let ran = sandbox.perfrig(&format!("run -o out {flags} -- true")).with_mpi().expect(0);
    (sandbox, ran)
}

#[test]
fn the_costs_of_a_rank_without_samples_belong_to_that_rank() {
    for mpi in installed_mpis() {
        // At this rate, `true` ends long before its first sample.
        let (sandbox, _) = run(&format!("--stack-rate 1 -n 2 --launcher mpirun.{mpi}"));
        let shown = sandbox.run("profile show out --metric read").stdout;
        assert_has(&shown, "2 threads in 2 processes");
        let shown = sandbox.run("profile show out --metric read --format json").json();
        assert_eq!(shown["lines"][0]["imbalance"]["max_over_mean"], 1.0);
    }
}

#[test]
fn the_names_of_counted_metrics_stay_reserved_when_nothing_is_counted() {
    for (fault, metric, title) in
        [("named", "time_script", "Time"), ("reserved", "bytes_sent_script", "Sent")]
    {
        let (sandbox, ran) = run(&format!("--stack-rate 0 --set script.fault={fault}"));
        assert_has(&ran.stderr, &format!("{title}: heaviest places"));
        sandbox.run(&format!("profile show out --metric {metric}"));
    }
}

#[test]
fn a_profiler_without_costs_leaves_no_profile_and_no_warning() {
    let (sandbox, ran) = run("--stack-rate 0 --set script.fault=idle");
    assert!(ran.warnings().is_empty() && !sandbox.path("out/profile.cubex").exists());
}

#[test]
fn amounts_that_cancel_out_have_no_shares() {
    let (sandbox, ran) = run("--set script.fault=cancel");
    let lines = sandbox.run("profile lines out --metric time_script").stdout;
    assert_has(&lines, "-100      -  main");
    assert!(ran.stderr.contains("-100 s") && !ran.stderr.contains("inf%"), "{}", ran.stderr);
}

#[test]
fn a_negative_count_or_a_nameless_metric_is_the_plugins_fault() {
    for (fault, why) in [("below", "the count read is negative"), ("nameless", "lacks a name")] {
        assert_has(run(&format!("--set script.fault={fault}")).1.warnings()[0], why);
    }
}
