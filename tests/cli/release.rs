//! What the first release stored, and a plugin that was written for it.

use std::path::PathBuf;

use crate::calls::Tree;
use crate::support::*;

pub fn kept() -> PathBuf {
    checkout().join("tests/data/release-0.1")
}

fn copy_of(name: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.command("cp").arg("-r").arg(kept().join(name)).arg(".").expect(0);
    sandbox
}

#[test]
fn its_experiment_opens_whole() {
    let sandbox = copy_of("experiment");
    let report = sandbox.report("experiment");
    assert_eq!((&report["status"], &report["processes"]), (&"complete".into(), &4.into()));
    let stored = sandbox.read_json("experiment/experiment.json");
    let ranks = stored["passes"][0]["ranks"].as_array().unwrap();
    let longest =
        ranks.iter().map(|rank| rank["wall_seconds"].as_f64().unwrap()).fold(0.0, f64::max);
    assert_eq!(value(&report["program"]["wall_time"]), longest);
    assert!(value(event(&report, "task-clock")) > 0.0);

    let tree = Tree::read(&sandbox, "experiment");
    assert_eq!(tree.row("bytes_sent", "main/MPI_Sendrecv"), [4.0, 8.0, 12.0, 16.0]);
    let series = sandbox.run("series summary experiment --format json").json();
    let cpu_time = value(&series["steps"][0]["figures"]["cpu_time"]);
    assert_near(cpu_time, value(&report["program"]["cpu_time"]), 1e-3);
    assert_has(&sandbox.run("report experiment --format html").stdout, "MPI_Sendrecv");
    sandbox.run("compare experiment experiment --fail-above 1%");
    sandbox.command("diff").arg("-r").arg(kept().join("experiment")).arg("experiment").expect(0);
}

#[test]
fn its_journal_is_completed() {
    let sandbox = copy_of("interrupted");
    sandbox.sh("touch -t 202001010000 interrupted/*.json interrupted/journal/*");
    let report = sandbox.report("interrupted");
    assert_eq!(report["status"], "recovered");
    assert!(value(&report["program"]["cpu_time"]) > 0.0);
    assert!(Tree::read(&sandbox, "interrupted").visits_of("heavy_sort") > 0);
}

#[test]
fn its_job_list_is_read() {
    let sandbox = copy_of("jobs");
    sandbox.sh("mkdir -p .local/state/perfrig; mv jobs .local/state/perfrig");
    let jobs = sandbox.perfrig("jobs --format json").env("PATH", "/none").expect(0).json();
    let facts = |job: &serde_json::Value| {
        format!("{} {} {}", job["strategy"], job["state"], job["exit_status"])
    };
    let jobs = Vec::from_iter(jobs.as_array().unwrap().iter().map(facts));
    assert_eq!(jobs, [r#""finetuned" "completed" 0"#, r#""initial" "failed" 3"#]);
}

/// The plugin must be in the sandbox's `plugins`.
pub fn assert_plugin_works(sandbox: &Sandbox) {
    let mut run = sandbox.perfrig("run -o out --strategy kept --step 6 -- sh -c");
    let ran = run.arg("echo $KEPT $OMP_NUM_THREADS").expect(0);
    assert_eq!((&*ran.stdout, ran.warnings()), ("set\nset 17\n", Vec::new()));
    assert_eq!(value(event(&sandbox.report("out"), "present")), 11.0);
    for shown in ["Kept.Ticks", "Half", "it is never there"] {
        assert_has(&ran.stderr, shown);
    }
}

#[test]
fn its_plugins_source_still_builds_and_works() {
    let sandbox = Sandbox::new();
    sandbox.install("kept");
    assert_plugin_works(&sandbox);
}
