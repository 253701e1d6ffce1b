//! Jobs on a real Slurm, on 127.0.0.1. What they leave is compared with the real sh5util's results.

use super::cluster::Cluster;
use crate::support::*;

#[test]
#[ignore = "second tier: it starts Slurm"]
fn a_real_job_gives_what_the_real_sh5util_gives() {
    let Some(cluster) = Cluster::start(&[("NODES", "n1 gpu_a.rack1"), ("FAKE_COUNTERS", "1")])
    else {
        return;
    };
    let sandbox = &cluster.0;
    sandbox.put(
        "job.sh",
        r#"#!/bin/sh
        srun -n 3 timeout 4 sh -c 'while :; do :; done'
        srun -n 2 sleep 3
        "$PERFRIG" sh5util -S -j 1 -o ours.h5 2> inside.log
        echo $? > inside.status"#,
    );
    cluster.shell("timeout 200 sbatch --wait --profile=all -N 2 -n 3 job.sh", 0);
    // Slurm closes the batch step's file a moment after the job has ended.
    wait_until("all files are closed", || {
        sandbox.perfrig("series list slurm/profile").output().unwrap().status.success()
    });

    // Inside the job, the batch step's file was still open.
    assert_eq!(cluster.shell("cat inside.status", 0).stdout, "0\n");
    let log = cluster.shell("cat inside.log", 0).stdout;
    assert!(log.contains("/1_batch_") && log.contains("is kept"), "{log}");

    cluster.shell(r#"sh5util -S -j 1 -o theirs.h5; "$PERFRIG" sh5util -j 1 -o ours.h5"#, 0);
    assert_eq!(sandbox.list("slurm/profile/root"), [""; 0]);
    crate::series::assert_same_nodes(sandbox, "theirs.h5", "ours.h5");
    for series in ["Tasks", "Energy", "Network", "Filesystem"] {
        for mode in ["-E -l Node:Totals", "-E -l Node:TimeSeries", "-L"] {
            let run = |tool: &str, file: &str| {
                let words = format!("{tool} -j 1 -s {series} {mode} -i {file}");
                cluster
                    .shell(
                        &format!(
                            ": > out.csv; {words} -o out.csv; [ ! -f out.csv ] || cat out.csv"
                        ),
                        0,
                    )
                    .stdout
            };
            let theirs = run("sh5util", "theirs.h5");
            assert!(theirs.lines().count() >= 3, "{theirs}");
            assert_eq!(run(r#""$PERFRIG" sh5util"#, "theirs.h5"), theirs);
            assert_eq!(run(r#""$PERFRIG" sh5util"#, "ours.h5"), theirs);
            assert_eq!(run("sh5util", "ours.h5"), theirs);
        }
    }

    let summary = sandbox.run("series summary ours.h5 --format json").json();
    let [busy, idle] = [0, 1].map(|step| &summary["steps"][step]["figures"]);
    assert!(value(&busy["cpu_time"]) > value(&idle["cpu_time"]), "{summary}");
    // The rig's made-up power is between 180 and 320 W on each of the two nodes.
    assert_near(value(&busy["mean_power"]), 500.0, 140.0);
}
