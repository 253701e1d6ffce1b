//! Measurements on several nodes of a real Slurm.

use serde_json::Value;

use super::cluster::Cluster;
use crate::calls::{Tree, installed_mpis};
use crate::support::*;

const ALLOCATION: &str = "--nodes 2 --ntasks 4 --ntasks-per-node 2";
/// Both nodes are this machine, where Open MPI's shared memory would collide.
pub const APART: &str = "export OMPI_MCA_btl=self,tcp OMPI_MCA_pml=ob1 OMPI_MCA_btl_tcp_if_include=lo \
    OMPI_MCA_mpi_yield_when_idle=1";

pub fn submit(cluster: &Cluster, name: &str, options: &str, lines: &str) -> String {
    let allow_root = "export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1";
    cluster.0.put(name, format!("#!/bin/sh\nset -ex\n{allow_root}\n{lines}"));
    let submit = format!("timeout 120 sbatch --parsable {options} -o {name}.log {name}");
    let ran = cluster.shell(&format!("{submit} || {{ cat {name}.log >&2; false; }}"), 0);
    ran.stdout.trim().into()
}

fn ranks(experiment: &Value) -> &[Value] {
    experiment["passes"][0]["ranks"].as_array().unwrap()
}

#[track_caller]
fn assert_whole(sandbox: &Sandbox, directory: &str) {
    let experiment = sandbox.read_json(&format!("{directory}/experiment.json"));
    assert_eq!(experiment["status"], "complete", "{directory}");
    let nodes = Vec::from_iter(ranks(&experiment).iter().map(|rank| rank["node"].clone()));
    assert_eq!(nodes, ["n1", "n1", "n2", "n2"], "{directory}");
    let tables = sandbox.command("h5ls").args(["-r", &format!("{directory}/series.h5")]).expect(0);
    let count = |part: &str| tables.stdout.matches(part).count();
    assert_eq!(["/Tasks/", "n1/Network ", "n2/Network "].map(count), [4, 1, 1], "{directory}");
    assert!(sandbox.list(directory).iter().all(|name| !name.contains("journal")));
}

fn every_way_of_launching(cluster: &Cluster) {
    let run = r#""$PERFRIG" run -q --set network.interfaces=lo"#;
    let mut lines = format!(
        "{run} -n 4 -o by-n -- ./probe burn 0.2
        {run} -- srun ./probe burn 0.2
        srun {run} -- ./probe burn 0.2\n"
    );
    let mut ways = Vec::new();
    for (mpi, pmi) in
        installed_mpis().map(|name| (name, if name == "mpich" { "pmi2" } else { "pmix" }))
    {
        lines += &format!("\"$PERFRIG\" instrument mpicc.{mpi} -O2 -w ring.c -o {mpi}\n");
        for (way, line) in [
            ("n", format!("{run} -o OUT -n 4 --")),
            ("mpirun-inside", format!("{run} -o OUT -- mpirun.{mpi}")),
            ("mpirun-outside", format!("mpirun.{mpi} {run} -o OUT --")),
            ("srun-inside", format!("{run} -o OUT -- srun --mpi={pmi}")),
            ("srun-outside", format!("srun --mpi={pmi} {run} -o OUT --")),
        ] {
            let directory = format!("{mpi}-{way}");
            lines += &format!("{} ./{mpi}\n", line.replace("OUT", &directory));
            ways.push(directory);
        }
    }
    submit(cluster, "ways", &format!("--wait {ALLOCATION}"), &format!("{APART}\n{lines}"));
    for directory in ["by-n", "perfrig_probe_initial_4x1", "perfrig_probe_initial_4x1_2"] {
        assert_whole(&cluster.0, directory);
        assert_near(value(&cluster.0.report(directory)["program"]["cpu_time"]), 0.85, 0.1);
    }
    for directory in ways {
        assert_whole(&cluster.0, &directory);
        let tree = Tree::read(&cluster.0, &directory);
        assert_eq!(tree.row("bytes_sent", "main/MPI_Sendrecv"), [4.0, 8.0, 12.0, 16.0]);
        tree.assert_unqualified();
    }
}

fn arrays_and_steps_side_by_side(cluster: &Cluster) {
    let step = r#"srun --overlap "$PERFRIG" run -q -- sleep 0.5"#;
    let options = "--wait --array 3-4 --nodes 2 --ntasks 2";
    let job = submit(cluster, "array", options, &format!("{step} &\n{step}\nwait $!"));
    for name in [3, 4].map(|task| format!("perfrig_sleep_initial_2x1_{job}_{task}")) {
        let steps = ["", "_2"].map(|suffix| {
            let experiment = cluster.0.read_json(&format!("{name}{suffix}/experiment.json"));
            assert_eq!((&experiment["status"], ranks(&experiment).len()), (&"complete".into(), 2));
            experiment["job"]["step"].clone()
        });
        assert_ne!(steps[0], steps[1]);
    }
}

/// The report is made where the job's processes cannot be seen, as on a login node.
fn report_from_afar(cluster: &Cluster, directory: &str) -> Ran {
    let report = format!(r#""$PERFRIG" report --format json {directory}"#);
    cluster.shell(&format!("unshare --pid --fork --mount-proc {report}"), 0)
}

/// Starts a job whose ranks sleep, each after it has left its wrapper's id and its own in `NAME.RANK`.
fn start_sleeping(cluster: &Cluster, name: &str, launch: &str, on_term: &str) -> String {
    let launch = launch.replace("RUN", &format!(r#""$PERFRIG" run --interval 0.2 -o {name} --"#));
    let program = format!(
        "sh -c 'trap {on_term} TERM; echo $PPID $$ > {name}.$SLURM_PROCID; exec sleep 300'"
    );
    let options = format!("{ALLOCATION} --no-requeue");
    let id = submit(cluster, &format!("{name}.sh"), &options, &format!("{launch} {program}"));
    wait_until("all ranks have written", || (0..4).all(|rank| cluster.0.has_started(name, rank)));
    id
}

fn await_end(cluster: &Cluster, ids: &[&str]) {
    let queue = format!("squeue -h -j {} 2>/dev/null || true", ids.join(","));
    wait_until("the jobs have ended", || cluster.shell(&queue, 0).stdout.is_empty());
}

fn jobs_that_end_badly(cluster: &Cluster, timed_out: &str) {
    let killed = start_sleeping(cluster, "killed", "RUN srun", r#""""#);
    let lost_rank = start_sleeping(cluster, "lost-rank", "srun RUN", "-");
    let lost_node = start_sleeping(cluster, "lost-node", "srun RUN", "-");
    assert_eq!(report_from_afar(cluster, "killed").json()["status"], "running");
    // Silence is no ending while Slurm says that the step goes on.
    cluster.shell("cp -r killed silent; touch -d '1 hour ago' silent/*.json silent/journal/*", 0);
    assert_eq!(report_from_afar(cluster, "silent").json()["status"], "running");
    cluster.shell(&format!("kill -9 $(cat lost-rank.1); scancel {killed} {lost_rank}"), 0);
    await_end(cluster, &[&killed, &lost_rank, timed_out]);
    cluster.shell("kill -9 $(cat lost-node.2 lost-node.3)", 0);
    cluster.shell("scontrol update node=n2 state=down reason=test", 0);
    await_end(cluster, &[&lost_node]);

    assert_has(&cluster.shell("cat timed-out.sh.log", 0).stdout, "DUE TO TIME LIMIT");
    let timed_out = cluster.0.read_json("timed-out/experiment.json");
    assert_eq!(timed_out["status"], "complete");
    assert!(ranks(&timed_out).iter().all(|rank| rank["exit"]["signal"] == 15));
    for (name, gap) in [
        ("killed", "stops before the end"),
        ("lost-rank", "the record of rank 1 on node n1 stops before the end"),
        ("lost-node", "the record of ranks 2-3 on node n2 stops before the end"),
    ] {
        assert_has(&report_from_afar(cluster, name).stderr, gap);
        assert_ne!(cluster.0.read_json(&format!("{name}/experiment.json"))["status"], "running");
        assert!(cluster.0.extract(name, "Tasks")["CPUTime"].len() >= 7);
    }
}

#[test]
#[ignore = "second tier: it starts Slurm"]
fn two_nodes_give_one_experiment_however_the_job_starts_and_ends() {
    let Some(cluster) = Cluster::start(&[("NODES", "n1 n2")]) else { return };
    let mut build =
        cluster.0.shell(r#"cc -O1 -pthread -o probe "$0"/probe.c; cp "$0"/calls/ring.c ."#);
    build.arg(checkout().join("tests/programs")).expect(0);
    // First, since Slurm looks at time limits only twice a minute.
    let timed_out = start_sleeping(&cluster, "timed-out", "srun RUN", "-");
    cluster.shell(&format!("scontrol update job={timed_out} EndTime=now+2seconds"), 0);
    every_way_of_launching(&cluster);
    arrays_and_steps_side_by_side(&cluster);
    jobs_that_end_badly(&cluster, &timed_out);
}

#[test]
#[ignore = "second tier: it starts Slurm"]
fn a_python_job_gets_the_launcher_that_works() {
    let Some(python) = crate::python::with_mpi4py() else { return };
    let rig = [("NODES", "n1 n2"), ("EXTRA_CONF", "DefMemPerCPU=500")];
    let Some(cluster) = Cluster::start(&rig) else { return };
    let (sandbox, python) = (&cluster.0, python.path.display());
    sandbox.sh(r#"cp "$0"/tests/programs/python/ranks.py ."#);
    sandbox.put("bind.sh", r#"echo "task $SLURM_PROCID"; exec "$@""#);
    sandbox.put("plain.py", "import os; os.system('printenv SLURM_PROCID')");
    sandbox.put("hidden.py", "__import__('ranks')");
    let job = |name: &str, command: String, status| {
        let flags = format!("--submit -n 2 --nodes 2 -o {name} --sbatch=--output={name}.log");
        let script = format!(
            r#"{APART} OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
            "$PERFRIG" run {flags} -- {command}"#
        );
        await_end(&cluster, &[cluster.shell(&script, 0).stdout.trim()]);
        let log = sandbox.read(&format!("{name}.log"));
        let experiment = sandbox.read_json(&format!("{name}/experiment.json"));
        let launcher = &experiment["passes"][0]["launcher"];
        assert_eq!(launcher["exit"]["code"] == 0, status == 0, "{launcher}\n{log}");
        (launcher["command"][0].as_str().unwrap().to_owned(), log)
    };
    let (launcher, log) = job("direct", format!("{python} ranks.py"), 0);
    assert!(launcher.starts_with("mpirun") && log.matches("sum 3\n").count() == 2, "{log}");
    let (launcher, log) = job("bound", format!("sh bind.sh {python} ranks.py"), 0);
    assert!(launcher == "srun" && log.matches("sum 3\n").count() == 2, "{log}");
    assert_has(&log, "task 1\n");
    let (launcher, log) = job("plain", format!("{python} plain.py"), 0);
    assert!(launcher == "srun" && log.lines().any(|line| line == "1"), "{log}");
    assert_has(&job("hidden", format!("{python} hidden.py"), 1).1, "give --launcher mpirun");
}
