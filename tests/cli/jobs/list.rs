//! The job list.

use std::process::Stdio;

use super::*;

fn with_jobs(commands: &[&str]) -> Site {
    let site = Site::new();
    for command in commands {
        site.perfrig("run --submit -- sh -c").arg(command).expect(0);
    }
    site
}

#[test]
fn endings_are_known_after_slurm_has_forgotten() {
    let stopped = |id: u32, why: &str| {
        format!("echo 'error: *** JOB {id} ON n1 CANCELLED AT 2026-01-01T00:00:00{why} ***' >&2")
    };
    let kills_the_script = "read -r _ _ _ script _ < /proc/$PPID/stat; kill -9 $script";
    let site = with_jobs(&[
        "true",
        "exit 7",
        &stopped(3, " DUE TO TIME LIMIT"),
        &format!("{}; {kills_the_script}", stopped(4, "")),
        kills_the_script,
        "never starts",
        "was seen",
        "is accounted",
    ]);
    site.change(7, "PENDING", "NODE_FAIL");
    assert_has(&site.perfrig("jobs").expect(0).stdout, "perfrig_sh_initial_1x1_6  Priority");
    for id in 1..=5 {
        site.job(id).output().unwrap();
    }
    site.put("slurm/accounts", "8|FAILED|1:0|5|job\n8|CANCELLED by 0|0:0|9999999999|job");
    (1..=8).for_each(|id| site.forget(id));
    assert_eq!(site.states(), "completed failed timeout cancelled ended ended node_fail cancelled");
    let jobs = site.jobs();
    assert_eq!(jobs[1]["exit_status"], 7);
    assert_has(jobs[4]["remark"].as_str().unwrap(), "no word of how it ended");
    assert_has(jobs[5]["remark"].as_str().unwrap(), "no sign of a start; no results");
    site.perfrig("jobs wait 1").expect(0);
    site.perfrig("jobs wait 1 5").expect(1);
    site.perfrig("jobs wait 99").expect(2);
}

#[test]
fn silence_is_not_an_ending() {
    let site = with_jobs(&["true", "true"]);
    let hidden = site.perfrig("jobs --format json").env("SQUEUE_PARTITION", "other").expect(0);
    assert_eq!(states_of(&hidden.json()), "pending pending");
    // Another cluster with the same home.
    site.put("slurm/cluster", "there");
    assert_eq!(site.states(), "unknown unknown");
    site.put("slurm/cluster", "here");

    site.put("slurm/down", "");
    assert_has(&site.perfrig("jobs").expect(0).stderr, "Unable to contact slurm controller");
    site.perfrig("jobs cancel 1").expect(1);
    site.perfrig("jobs forget --ended").expect(0);
    let calls = || site.read("slurm/calls").lines().count();
    let before = calls();
    let mut wait = site.perfrig("jobs wait --format json");
    let mut waiting = wait.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("it has asked again", || calls() >= before + 2);
    assert!(waiting.try_wait().unwrap().is_none());
    (1..=2).for_each(|id| site.change(id, "PENDING", "COMPLETED"));
    fs::remove_file(site.path("slurm/down")).unwrap();
    let ran = Ran::from(waiting.wait_with_output().unwrap());
    assert_eq!((ran.status, &*states_of(&ran.json())), (Some(0), "completed completed"));
}

#[test]
fn a_reused_id_is_another_job_and_a_requeued_one_is_not() {
    let site = with_jobs(&["true", "true"]);
    site.put("slurm/jobs/1", "1|N/A|RUNNING|0|9999999999|0|None|job");
    site.job(2).expect(0);
    site.change(2, "RUNNING", "COMPLETED");
    assert_eq!(site.states(), "ended completed");
    site.put("slurm/jobs/2", "2|N/A|PENDING|0|9999999999|1|BeginTime|job");
    assert_eq!(site.states(), "ended pending");
    site.perfrig("jobs cancel 1").expect(0);
    assert!(!site.read("slurm/calls").contains("scancel"));
    // Its first run does not speak for the second.
    site.forget(2);
    assert_eq!(site.states(), "ended ended");
}

#[test]
fn cancel_and_forget() {
    let site = with_jobs(&["true", "true", "true"]);
    site.change(2, "PENDING", "RUNNING");
    site.perfrig("jobs cancel 1 2").expect(0);
    (1..=2).for_each(|id| site.forget(id));
    assert_eq!(site.states(), "cancelled cancelled pending");
    site.perfrig("jobs forget --ended").expect(0);
    assert_has(&site.perfrig("jobs forget 3").expect(0).stderr, "has not been cancelled");
    site.job(3).expect(0);
    assert_eq!(site.states(), "");
    assert_eq!(site.report("perfrig_sh_initial_1x1_3")["status"], "complete");
}

#[test]
fn a_script_that_is_submitted_by_hand_lists_itself() {
    let site = Site::new();
    site.shell(
        r#""$PERFRIG" run --script a.sh -o out -- true && sbatch -Q a.sh && sbatch -Q a.sh"#,
    )
    .expect(0);
    for id in 1..=2 {
        site.job(id).expect(0);
        site.forget(id);
    }
    assert_eq!(site.states(), "completed completed");
    let jobs = site.jobs();
    for (job, directory) in [(&jobs[0], "out"), (&jobs[1], "out.2")] {
        assert_eq!(job["experiments"], serde_json::json!([site.path(directory)]));
    }
}

#[test]
fn a_job_is_no_task_of_the_array_that_submitted_it() {
    let site = Site::new();
    let mut submit = site.perfrig("run --submit -- true");
    submit.env("SLURM_ARRAY_JOB_ID", "9").env("SLURM_ARRAY_TASK_ID", "3").expect(0);
    assert!(!site.read("slurm/ids/1/environment").contains("SLURM_ARRAY"));
}

#[test]
fn the_list_survives_crowds_and_kills() {
    let site = Site::new();
    let crowd = r#"for n in 1 2 3 4 5 6; do "$PERFRIG" run --submit -- true & "$PERFRIG" jobs & done; wait"#;
    assert_eq!(site.shell(crowd).expect(0).warnings(), [""; 0]);
    let jobs = site.jobs();
    let directories = jobs.as_array().unwrap().iter().map(|job| job["directory"].to_string());
    assert_eq!(directories.collect::<std::collections::BTreeSet<_>>().len(), 6);
    if !have("strace") {
        return;
    }
    for (words, call) in [("run --submit -- true", "fsync"), ("jobs forget --ended", "unlinkat")] {
        for nth in 1..=2 {
            site.change(nth + if call == "fsync" { 0 } else { 2 }, "PENDING", "COMPLETED");
            let inject = format!("-e trace={call} -e inject={call}:signal=KILL:when={nth}");
            site.shell(&format!(r#"strace {inject} "$PERFRIG" {words}; exit $?"#)).expect(137);
            let ran = site.perfrig("jobs --format json").expect(0);
            assert_eq!(ran.stderr, "");
            assert_has(&states_of(&ran.json()), "pending pending");
        }
    }
}

#[test]
fn format_1_stays_readable_and_damage_stays_local() {
    let site = Site::new();
    let put = |file: &str, text: &str| site.put(&format!(".local/state/perfrig/jobs/{file}"), text);
    let entry = r#"{"format": 1, "id": 4, "cluster": "here", "submitted": 1700000000, "strategy": "initial",
        "directory": "/gone", "identity": {"submit_time": 1700000001, "name": "a", "tasks": 3}, "later": 1}"#;
    put("4-ab/job.json", entry);
    put("4-ab/seen-0.json", r#"{"state": "completed", "exit_status": 0, "restarts": 0}"#);
    put(
        "4-ab/note-1.json",
        r#"{"state": "timeout", "exit_status": null, "restarts": 0, "id": 5, "log": ["/gone", 0]}"#,
    );
    put("5-ab/job.json", &entry[..40]);
    put("6-ab/job.json", r#"{"format": 2}"#);
    let ran = site.perfrig("jobs").expect(0);
    assert_has(&ran.stdout, "4    timeout  initial");
    assert_has(&ran.stdout, "tasks: 1 timeout, 1 completed, 1 ended");
    assert_has(&ran.stderr, "from a later perfrig");
    assert_eq!(ran.warnings().len(), 2);
    site.perfrig("jobs forget 5 6").expect(0);
    assert_eq!(site.perfrig("jobs").expect(0).stderr, "");
}
