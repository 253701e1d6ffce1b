//! Nothing is ever lost.

use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use super::*;

const MERGE: &str = "sh5util -p real -u root -j 2";

/// strace kills the merge as it enters each call that changes a file, in turn.
#[test]
fn a_merge_can_be_killed_at_every_moment() {
    let sandbox = with("real");
    if !may_trace() {
        return;
    }
    sandbox.sh("mkdir start; mv real start; rm start/real/root/[!2]*");
    sandbox.perfrig(&format!("{MERGE}.2")).current_dir(sandbox.path("start")).expect(0);
    let mut kills = 0;
    for calls in ["flock", "write", "pwrite64", "fsync", "/^rename", "/^unlink"] {
        for number in 1.. {
            sandbox.sh("rm -rf real; cp -r start/* .");
            let mut strace = sandbox.command("strace");
            strace.args([
                "-o",
                "trace",
                &format!("-einject={calls}:signal=KILL:when={number}"),
                PERFRIG,
            ]);
            let status = strace.args(MERGE.split(' ')).status().unwrap();
            if status.success() {
                assert!(number > 1, "the merge never calls {calls}");
                break;
            }
            assert_eq!(status.signal(), Some(9));
            kills += 1;
            assert_all_of_job_2(&sandbox, "job_2.h5 real");
            sandbox.run(MERGE);
            assert_eq!(inputs_left(&sandbox), 0);
            assert_all_of_job_2(&sandbox, "job_2.h5");
            assert!(sandbox.list(".").iter().all(|name| !name.ends_with(".draft")));
        }
    }
    assert!(kills >= 25, "{kills}");

    // A power cut loses what is not synced, so the order matters too.
    sandbox.sh("rm -rf real; cp -r start/* .");
    sandbox.sh(&format!(r#"strace -o trace -e fsync,/^rename,/^unlink "$PERFRIG" {MERGE}"#));
    let trace = sandbox.read("trace");
    assert!(
        trace.lines().map(|line| &line[..5]).take(4).eq(["fsync", "renam", "fsync", "unlin"]),
        "{trace}"
    );
}

#[test]
fn merges_at_once_lose_nothing() {
    for _ in 0..6 {
        let sandbox = with("real");
        let start = |step: &str| {
            sandbox.perfrig(&format!("{MERGE}{step}")).stderr(Stdio::piped()).spawn().unwrap()
        };
        for merge in [".0", ".1", "", ".batch", "", ".2"].map(start) {
            let ran = Ran::from(merge.wait_with_output().unwrap());
            assert_eq!(ran.status, Some(0), "{}", ran.stderr);
        }
        assert_eq!(inputs_left(&sandbox), 0);
        assert_eq!(sandbox.list("."), ["job_2.h5", "real"]);
        assert_all_of_job_2(&sandbox, "job_2.h5");
    }
}

#[test]
fn inputs_are_kept_where_there_are_no_locks() {
    let sandbox = with("real");
    if !may_trace() {
        return;
    }
    let ran =
        sandbox.sh(&format!(r#"strace -o trace -e inject=flock:error=ENOSYS "$PERFRIG" {MERGE}"#));
    assert_has(&ran.stderr, "the inputs are kept");
    assert_eq!(inputs_left(&sandbox), 7);
    assert_all_of_job_2(&sandbox, "job_2.h5");
}

/// Seen from another node, the file of a running step may show no lock.
#[test]
fn a_file_without_rows_is_kept_and_later_replaces_its_empty_copy() {
    let sandbox = with("real unfinished");
    let ran = sandbox.run("sh5util -p unfinished -u root -j 10");
    assert_has(&ran.stderr, "10_1_n1.h5 is kept: it has no rows");
    assert_eq!(sandbox.list("unfinished/root"), ["10_1_n1.h5", "10_1_n10.h5", "10_batch_n1.h5"]);
    sandbox.sh("cp real/root/2_1_n1.h5 unfinished/root/10_1_n1.h5");
    sandbox.run("sh5util -p unfinished -u root -j 10");
    let ran = sandbox.run("sh5util -j 10.1 -E -s Task_0 -l Node:TimeSeries -o -");
    assert_eq!(ran.stdout, expected("2.1_task0_series.csv"));
}

#[test]
fn other_rows_for_a_merged_node_replace_nothing() {
    let sandbox = with("real");
    sandbox.run(&format!("{MERGE} -S"));
    sandbox.sh("cp real/root/2_1_n1.h5 real/root/2_2_n1.h5");
    sandbox.says("series extract job_2.h5 real -j 2", 1, "job_2.h5 has other rows");
    sandbox.says(MERGE, 1, "2_2_n1.h5: the output has other rows for node n1 in step 2");
    assert_eq!(inputs_left(&sandbox), 1);
    assert_all_of_job_2(&sandbox, "job_2.h5");
}

#[test]
fn an_output_that_cannot_be_carried_over_is_left_as_it_is() {
    let sandbox = with("real expected/job_2.h5");
    sandbox.put("notes.txt", "mine");
    sandbox.run("sh5util -p real -u root -j 3");
    damage_chunk(&sandbox, "job_2.h5", 0);
    for (output, why) in [
        ("notes.txt", "no HDF5 file"),
        ("job_3.h5", "it holds job 3"),
        ("job_2.h5", "fails its checksum"),
        ("real/root/2_0_n1.h5", "not a merged file"),
    ] {
        let before = fs::read(sandbox.path(output)).unwrap();
        sandbox.says(&format!("{MERGE} -o {output}"), 1, why);
        assert!(fs::read(sandbox.path(output)).unwrap() == before);
    }
    assert_eq!(inputs_left(&sandbox), 7);
}

#[test]
fn another_job_is_not_added_to_a_file_of_slurms_sh5util() {
    let sandbox = with("real expected/job_2.h5");
    let state = || (fs::read(sandbox.path("job_2.h5")).unwrap(), sandbox.list("real/root"));
    let before = state();
    let ran = sandbox.perfrig("sh5util -p real -u root -j 9 -o job_2.h5").expect(1);
    assert_has(&ran.stderr, "it holds job 2");
    assert!(state() == before);
}

#[test]
fn the_stored_job_counts_whatever_the_file_is_called() {
    let sandbox = with("real");
    sandbox.run("series merge real -j 2 -o my.h5");
    sandbox.sh("cp my.h5 job_9.h5; cp my.h5 9_1_n2.h5");
    for (command, status, why) in [
        ("series summary my.h5 -j 9", 1, "no profile of job 9"),
        ("series summary job_9.h5 -j 9", 1, "no profile of job 9"),
        ("sh5util -j 9 -i my.h5 -E -s Energy -o -", 1, "holds job 2"),
        ("series merge my.h5 real/root/9_0_n2.h5", 2, "files of jobs 2"),
        ("series merge 9_1_n2.h5 -o new.h5", 1, "it holds job 2"),
    ] {
        sandbox.says(command, status, why);
    }
    assert_all_of_job_2(&sandbox, "job_9.h5");
}

#[test]
fn merging_again_as_root_keeps_the_owner() {
    let sandbox = with("real");
    sandbox.run(&format!("{MERGE}.2"));
    let path = sandbox.path("job_2.h5");
    if chown(&path, Some(1234), Some(4321)).is_err() {
        return skip("root");
    }
    sandbox.sh("chmod 600 job_2.h5");
    sandbox.run(MERGE);
    let new = path.metadata().unwrap();
    assert_eq!((new.uid(), new.gid(), new.mode() & 0o777), (1234, 4321, 0o600));
    assert_all_of_job_2(&sandbox, "job_2.h5");
}
