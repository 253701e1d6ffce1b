//! sh5util's faults in merging.

use rustix::fs::{FlockOperation, flock};

use super::*;

const MERGE: &str = "sh5util -p real -u root -j 2";

fn steps(sandbox: &Sandbox, file: &str) -> Value {
    sandbox.perfrig("series list --format json").arg(file).expect(0).json()["steps"].take()
}

#[test]
fn fault_01_a_full_disk_deletes_nothing() {
    let sandbox = with("real");
    let script = format!(
        r#""$PERFRIG" {MERGE}.2 -o disk/job.h5; cp disk/job.h5 before.h5
        for free in 0 8 40 100; do
            fill $free
            "$PERFRIG" {MERGE} -o disk/job.h5 || echo "status $?"
            cmp before.h5 disk/job.h5
        done
        ls -A disk; ls real/root | grep -c ^2_; rm disk/filler
        "$PERFRIG" {MERGE} -o disk/job.h5; cp disk/job.h5 ."#
    );
    let Some(ran) = on_small_disk(&sandbox, &script) else { return };
    assert_eq!(ran.stdout, "status 1\n".repeat(4) + "filler\njob.h5\n6\n");
    assert_has(&ran.stderr, "cannot write disk/job.h5: No space left on device");
    assert_all_of_job_2(&sandbox, "job.h5");
}

#[test]
fn fault_02_merging_again_adds_late_files() {
    let sandbox = with("real");
    sandbox.sh("mv real/root/2_0_n10.h5 real/root/2_batch_n1.h5 .");
    sandbox.run(MERGE);
    sandbox.sh("mv 2_*.h5 real/root");
    sandbox.run(MERGE);
    assert_eq!(inputs_left(&sandbox), 0);
    assert_all_of_job_2(&sandbox, "job_2.h5");
}

#[test]
fn fault_03_each_skipped_file_is_named_and_kept() {
    let sandbox = with("real");
    sandbox.sh("cp -r real sound; cd real/root; truncate -s 9000 2_0_n1.h5; : > 2_0_n2.h5");
    damage_chunk(&sandbox, "real/root/2_0_n10.h5", 1);
    // As libhdf5 does while a step runs.
    let open = fs::File::open(sandbox.path("real/root/2_1_n1.h5")).unwrap();
    flock(&open, FlockOperation::LockExclusive).unwrap();
    for words in ["series extract real -j 2", MERGE] {
        let ran = sandbox.perfrig(words).expect(1);
        assert_has(&ran.stderr, "2_0_n1.h5: it is cut short, at 9000 of 31634 bytes");
        assert_has(&ran.stderr, "2_0_n10.h5: it is damaged: a chunk fails its checksum");
        assert_has(&ran.stderr, "2_0_n2.h5: it is still being written");
        assert_has(&ran.stderr, "2_1_n1.h5: it is still being written");
    }
    assert_eq!(inputs_left(&sandbox), 4);
    sandbox.run("sh5util -p sound -u root -j 2");
    assert_all_of_job_2(&sandbox, "job_2.h5");
}

#[test]
fn inside_its_own_job_a_merge_keeps_the_open_files_and_succeeds() {
    let sandbox = with("real");
    let hold = |name: &str| {
        let file = fs::File::open(sandbox.path(&format!("real/root/{name}"))).unwrap();
        flock(&file, FlockOperation::LockExclusive).unwrap();
        file
    };
    let (script, own_step) = (hold("2_batch_n1.h5"), hold("2_1_n1.h5"));
    let run = |words: &str, job: &str, status| {
        sandbox.perfrig(words).env("SLURM_JOB_ID", job).env("SLURM_STEP_ID", "1").expect(status)
    };
    run("series summary real -j 2", "3", 1);
    assert_has(&run("series summary real -j 2", "2", 0).stderr, "2_batch_n1.h5 is left out");
    run("series merge real -j 2", "2", 0);
    assert_has(&run(MERGE, "2", 0).stderr, "2_batch_n1.h5 is kept");
    assert_eq!(inputs_left(&sandbox), 2);

    // Damage is a loss there too.
    sandbox.sh("head -c 9000 real/root/2_1_n1.h5 > real/root/2_7_n1.h5");
    assert_has(&run(MERGE, "2", 1).stderr, "2_7_n1.h5: it is cut short");
    sandbox.sh("rm real/root/2_7_n1.h5");

    drop((script, own_step));
    sandbox.run(MERGE);
    assert_all_of_job_2(&sandbox, "job_2.h5");
}

#[test]
fn fault_04_the_suffix_counts_and_the_group_names_the_node() {
    let sandbox = with("real");
    sandbox.sh("cd real/root; mv 2_0_n2.h5 2_0_x.h5y.h5; cp 2_0_n1.h5 2_0_n1.h5.bak");
    let ran = sandbox.run(MERGE);
    assert_has(&ran.stderr, "2_0_n1.h5.bak is left alone");
    assert_has(&ran.stderr, "2_0_x.h5y.h5 holds node n2");
    assert_eq!(inputs_left(&sandbox), 1);
    assert_all_of_job_2(&sandbox, "job_2.h5");
}

#[test]
fn fault_05_every_step_has_its_true_number_of_nodes() {
    if !have("h5dump") {
        return;
    }
    let sandbox = with("real");
    sandbox.sh("truncate -s 5000 real/root/2_0_n2.h5");
    sandbox.perfrig(MERGE).expect(1);
    let nodes = [("0", 2), ("1", 2), ("2", 1), ("batch", 1)];
    let nodes = nodes.map(|(step, count)| (format!("/Steps/{step}/Number of Nodes"), count));
    for (attribute, count) in nodes.into_iter().chain([("/Number of Steps".into(), 4)]) {
        let dump = sandbox.command("h5dump").args(["-a", &attribute, "job_2.h5"]).expect(0);
        assert_has(&dump.stdout, &format!("(0): {count}\n"));
    }
}

#[test]
fn fault_06_a_step_is_honoured_and_other_job_ids_are_refused() {
    let sandbox = with("real");
    for (id, remedy) in [
        ("2,3", "one job at a time"),
        ("abc", "write a job id"),
        ("6_1", "own job id"),
        ("2.x", "not a step"),
    ] {
        assert_has(&sandbox.perfrig("sh5util -p real -u root -j").arg(id).expect(2).stderr, remedy);
    }
    sandbox.run(&format!("{MERGE}.1"));
    assert_eq!(inputs_left(&sandbox), 5);
    assert!(steps(&sandbox, "job_2.h5").as_object().unwrap().keys().eq(["1"]));
}

#[test]
fn fault_08_interactive_and_extern_steps_have_their_names() {
    let sandbox = with("real slurm.conf");
    sandbox.sh("cd real/root; mv 2_2_n1.h5 2_4294967290_n1.h5; mv 2_1_n2.h5 2_4294967292_n2.h5");
    sandbox.run(&format!("{MERGE} -S"));
    let mut files = vec!["job_2.h5"];
    if have("sh5util") {
        sandbox.sh(&format!("SLURM_CONF=slurm.conf {MERGE} -o theirs.h5"));
        files.push("theirs.h5");
    }
    for file in files {
        assert!(steps(&sandbox, file).as_object().unwrap().keys().eq([
            "0",
            "1",
            "batch",
            "extern",
            "interactive"
        ]));
        let ran =
            sandbox.perfrig("sh5util -j 2.interactive -E -s Energy -o - -i").arg(file).expect(0);
        assert_eq!(column(&ran.stdout, "Step"), ["interactive"]);
    }
}

#[test]
fn fault_10_options_for_extracting_never_merge() {
    let sandbox = with("real");
    for flags in ["--series=Energy --data=power", "-l Node:Totals", "-N n1", "-i x.h5", "-E -L"] {
        sandbox.perfrig(&format!("{MERGE} {flags}")).expect(2);
    }
    assert_eq!((inputs_left(&sandbox), sandbox.list(".")), (7, vec!["real".into()]));
}
