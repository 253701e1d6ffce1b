//! Job scripts and the job list on a real Slurm, which forgets jobs within seconds.

use super::cluster::Cluster;
use crate::jobs::states_of;
use crate::support::*;

#[test]
#[ignore = "second tier: it starts Slurm"]
fn jobs_keep_their_states_after_slurm_has_forgotten_them() {
    // Without the log of completed jobs, there is only what perfrig has kept.
    let rig = [
        ("NODES", "n1 n2 n3"),
        ("CPUS", "16"),
        ("MIN_JOB_AGE", "2"),
        ("EXTRA_CONF", "JobCompType=jobcomp/none\nDefMemPerCPU=10"),
    ];
    let Some(cluster) = Cluster::start(&rig) else { return };
    let sandbox = &cluster.0;
    let perfrig = |words: &str, status| cluster.shell(&format!(r#""$PERFRIG" {words}"#), status);
    let jobs = || perfrig("jobs --format json", 0).json();
    let measures = |directory: &str| wait_until(directory, || sandbox.has_started(directory, 0));
    sandbox.put(
        "array.sh",
        "#!/bin/bash\n#SBATCH --array=0-2 -N 2 -w n1,n2\nexec srun \\\n  sh -c 'exit $((SLURM_ARRAY_TASK_ID / 2))'",
    );

    let refused = perfrig("run --submit --partition nowhere -- true", 1);
    assert_has(&refused.stderr, "sbatch: error: invalid partition specified: nowhere\n");
    let submit =
        |words: &str| perfrig(&format!("run --submit {words}"), 0).stdout.trim().to_owned();
    let timed_out = submit("-o late --sbatch=-wn1 --time 5 -- sleep 300");
    let cancelled = submit("-o stopped --sbatch=-wn1 -- sleep 300");
    submit("-o lost --sbatch=-wn3 --sbatch=--no-requeue -- sleep 300");
    submit("-o ranks --sbatch=-xn3 --nodes 2 -n 4 -t 2 -- true");
    submit("-o fails --sbatch=-wn2 -- sh -c 'exit 3'");
    let held = submit("--sbatch=--hold -- true");
    // Without `exec`, the shell exits with 143 if Slurm's signal reaches its child first.
    let once = r#"sh -c '[ -n "$SLURM_RESTART_COUNT" ] || exec sleep 300'"#;
    let requeued = submit(&format!("-o twice --sbatch=-wn2 -- {once}"));
    submit("-o array --own-script array.sh --yes");
    perfrig(&format!("jobs cancel {held}"), 0);

    ["late", "stopped", "lost", "twice"].into_iter().for_each(measures);
    cluster.shell(
        &format!(
            "scontrol update job {timed_out} TimeLimit=0:01 EndTime=now+2; scancel {cancelled}
            scontrol requeue {requeued}; scontrol update node=n3 state=down reason=test"
        ),
        0,
    );
    let hurry =
        format!("scontrol update job {requeued} StartTime=now || :; squeue -h -t all; sleep 1");
    let start = std::time::Instant::now();
    while !cluster.shell(&hurry, 0).stdout.is_empty() {
        assert!(start.elapsed().as_secs() < 300, "{}", cluster.shell("squeue -t all", 0).stdout);
    }

    let listed = jobs();
    assert_eq!(
        states_of(&listed),
        "timeout cancelled node_fail completed failed cancelled completed failed",
        "{listed:#}"
    );
    assert_eq!(listed[4]["exit_status"], 3);
    assert_eq!(listed[7]["remark"], "tasks: 1 failed, 2 completed; 3 experiments");
    let ranks = |directory: &str| {
        let experiment = sandbox.read_json(&format!("{directory}/experiment.json"));
        let count = |list: &serde_json::Value| list.as_array().unwrap().len();
        (count(&experiment["passes"][0]["ranks"]), count(&experiment["nodes"]))
    };
    assert_eq!([ranks("ranks"), ranks("array/task-1")], [(4, 2), (2, 2)]);
    for (directory, signal) in [("late", Some(15)), ("twice", Some(15)), ("twice.2", None)] {
        assert_eq!(sandbox.report(directory)["exit"]["signal"].as_i64(), signal, "{directory}");
    }
    perfrig("jobs wait", 0);
    perfrig("jobs forget --ended", 0);
    assert_eq!(states_of(&jobs()), "");
}
