//! Starting ranks, and one experiment of them all.

use super::mpi::installed;
use super::*;

#[test]
fn ranks_share_an_experiment_in_which_the_node_counts_once() {
    for mpi in installed() {
        let sandbox = Sandbox::with_probe();
        let launcher = format!("mpirun.{mpi}");
        let mut run = sandbox.perfrig(&format!(
            "run --interval 0.1 --stack-rate 0 -- {launcher} -np 3 probe burn 0.3"
        ));
        let ran = run.with_mpi().expect(0);
        assert_has(&ran.stderr, "All 3 ranks");
        let directory = "perfrig_probe_initial_3x1";
        assert_eq!(
            sandbox.list(directory),
            ["counters.json", "experiment.json", "report.html", "reproduce.sh", "series.h5"]
        );
        let report = sandbox.report(directory);
        let ranks =
            &sandbox.read_json(&format!("{directory}/experiment.json"))["passes"][0]["ranks"];
        let tables = |name: &str| ranks.to_string().matches(&format!(r#""name":"{name}""#)).count();
        assert_eq!((tables("Tasks"), tables("Network").max(1)), (3, 1));
        assert_near(value(&report["program"]["cpu_time"]), 0.95, 0.1);
        if !event(&report, "task-clock").is_null() {
            assert_near(value(event(&report, "task-clock")) * 1e-9, 0.95, 0.2);
        }
        if have("sh5util") {
            let seconds = sandbox.extract(directory, "Tasks")["CPUTime"].iter().sum();
            assert_near(seconds, value(&report["program"]["cpu_time"]), 1e-4);
        }
        sandbox.shell(&format!("{directory}/reproduce.sh -n 2 -o two")).with_mpi().expect(0);
        assert_eq!(sandbox.report("two")["processes"], 2);
    }
}

#[test]
fn threads_get_cores_where_there_are_enough() {
    let cpus = perfrig_machine::cpus::allowed(0).unwrap().len();
    for mpi in installed().filter(|_| cpus >= 2) {
        let sandbox = built(&format!("mpicc.{mpi} -O2 -w src/mpi.c -o mpi"));
        let (ran, _) = measure(&sandbox, &format!("-t 2 -- mpirun.{mpi} -np 1 ./mpi cpus"), 0);
        let (given, threads) = ran.stdout.trim().split_once(' ').unwrap();
        assert!(given.parse::<usize>().unwrap() >= 2 && threads == "2", "{}", ran.stdout);
        let (ran, _) = measure(&sandbox, &format!("-n 2 -t {cpus} -- ./mpi cpus"), 0);
        assert_eq!(ran.stdout, format!("{cpus} {cpus}\n").repeat(2));
        assert_has(&ran.stderr, &format!("{} threads must share {cpus} CPUs", 2 * cpus));
    }
}

#[test]
fn a_launcher_in_a_script_has_its_ranks_measured_here_and_a_warning() {
    for mpi in installed() {
        let sandbox = built(&format!("mpicc.{mpi} -O2 -w src/mpi.c -o mpi"));
        sandbox.put(
            "job",
            format!("OMPI_MCA_rmaps_base_oversubscribe=1 mpirun.{mpi} -np 2 ./mpi; true"),
        );
        let (ran, tree) = measure(&sandbox, "-- sh job", 0);
        assert_eq!(tree.row("bytes_sent", "main/pairs/MPI_Send")[..2], [80.0, 0.0]);
        assert_eq!(tree.definitions.processes[1].name, "MPI Rank 1");
        assert_has(ran.warnings()[0], "any ranks on other nodes were missed");

        sandbox.put("job", format!("OMPI_MCA_rmaps_base_oversubscribe=1 mpirun.{mpi} -np 1 ./mpi : -np 1 env -u PERFRIG_RUNTIME ./mpi"));
        assert_has(
            measure(&sandbox, "--stack-rate 0 -- sh job", 0).1.says("incomplete"),
            "only 1 of 2 MPI ranks",
        );
    }
}

#[test]
fn the_wrong_launcher_is_noticed() {
    if installed().count() == 2 {
        let sandbox = built("mpicc.mpich -O2 -w src/mpi.c -o mpi");
        let (ran, _) = measure(&sandbox, "-n 2 --launcher mpirun.openmpi -- ./mpi cpus", 0);
        assert_has(&ran.stderr, "the launcher belongs to another MPI");
    }
}

#[test]
fn statuses_and_failures_to_start_are_the_launchers() {
    for mpi in installed() {
        let sandbox = Sandbox::new();
        let run = |words: &str| {
            let mut command = sandbox.perfrig(&format!("run -n 2 --launcher mpirun.{mpi} {words}"));
            command.with_mpi();
            command
        };
        assert_has(&run("-o three -- sh -c").arg("exit 3").expect(3).stderr, "exit status 3");
        let ran = run("-o none -- ./missing").expect(127);
        assert_has(&ran.stderr, "cannot run './missing'");
        assert_has(&ran.stderr, "started no rank");
        assert!(!sandbox.path("none").exists());
    }
    let sandbox = Sandbox::new();
    let ran = sandbox.perfrig("run -n 2 -- /bin/true").env("PATH", "/none").expect(2);
    assert_has(&ran.stderr, "there is no mpirun");
}
