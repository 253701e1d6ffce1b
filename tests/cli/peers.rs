//! Ranks that a launcher starts, each with a `perfrig run` of its own. `second_tier/nodes.rs` does
//! the same under a real Slurm.

use std::process::{Child, Command, Stdio};

use crate::calls::{Tree, WithMpi, built, installed_mpis};
use crate::support::*;

/// A task as srun would start it, two to a node.
fn task(sandbox: &Sandbox, (rank, size): (u32, u32), script: &str) -> Command {
    let mut command = sandbox.shell(script);
    command.env("SLURM_JOB_ID", "7").env("SLURM_STEP_ID", "0");
    command.env("SLURM_PROCID", rank.to_string()).env("SLURM_STEP_NUM_TASKS", size.to_string());
    command.env("SLURMD_NODENAME", format!("n{}", rank / 2));
    command
}

fn step(sandbox: &Sandbox, size: u32, script: &str) -> Vec<Ran> {
    let start = |rank| task(sandbox, (rank, size), script).stderr(Stdio::piped()).spawn().unwrap();
    let tasks: Vec<Child> = (0..size).map(start).collect();
    tasks.into_iter().map(|task| task.wait_with_output().unwrap().into()).collect()
}

#[test]
fn the_launchers_count_comes_before_a_recipe_whose_values_stay_private() {
    let sandbox = Sandbox::new();
    sandbox.put("r", "processes = 3\ninterval = '200ms'\n[environment]\nA = 'hush'");
    let script = r#"umask 022; chmod 600 r
        exec "$PERFRIG" run --strategy custom --recipe r --interval 1 -o out -- \
            sh -c 'stat -c %a out/journal/. out/journal/1.$SLURM_PROCID >>modes.$SLURM_PROCID'"#;
    assert!(step(&sandbox, 2, script).iter().all(|rank| rank.status == Some(0)));
    assert_eq!(sandbox.sh("cat modes.*").stdout, "700\n600\n".repeat(2));
    let plan = &sandbox.read_json("out/experiment.json")["passes"][0]["plan"];
    assert_eq!([&plan["processes"], &plan["interval"]], [&serde_json::json!(2), &1.0.into()]);
    assert_eq!(crate::strategies::privacy::leaks(&sandbox, "out"), "");
}

#[test]
fn mpirun_may_start_perfrig() {
    for mpi in installed_mpis() {
        let sandbox = built(&format!("mpicc.{mpi} -O2 -w src/mpi.c -o mpi"));
        let mut run = sandbox.shell(&format!(r#"mpirun.{mpi} -np 2 "$PERFRIG" run -- ./mpi"#));
        let ran = run.with_mpi().env("OMPI_MCA_rmaps_base_oversubscribe", "1").expect(0);
        assert_eq!(ran.stderr.matches("All 2 ranks").count(), 1, "{}", ran.stderr);
        let directory = "perfrig_mpi_initial_2x1";
        let tree = Tree::read(&sandbox, directory);
        tree.assert_unqualified();
        assert_eq!(tree.row("bytes_sent", "main/pairs/MPI_Send"), [80.0, 0.0]);
        assert!(sandbox.list(directory).iter().all(|name| !name.contains("journal")));
    }
}

#[test]
fn each_rank_ends_as_its_program_and_one_prints_the_summary() {
    let sandbox = Sandbox::new();
    let script = r#"exec "$PERFRIG" run -o out -- sh -c '[ $SLURM_PROCID != 2 ] || kill $$; exit $SLURM_PROCID'"#;
    let ran = step(&sandbox, 4, script);
    assert_eq!(
        Vec::from_iter(ran.iter().map(|rank| rank.status)),
        [Some(0), Some(1), None, Some(3)]
    );
    assert_eq!(ran.iter().filter(|rank| rank.stderr.contains("All 4 ranks")).count(), 1);
    let experiment = sandbox.read_json("out/experiment.json");
    assert_eq!(experiment["status"], "complete");
    assert_eq!(experiment["nodes"].as_array().unwrap().len(), 2);
    assert_eq!((&experiment["job"]["id"], &experiment["job"]["step"]), (&7.into(), &"0".into()));

    let again = step(&sandbox, 4, r#""$PERFRIG" run -o out -- touch ran"#);
    assert!(
        again.iter().all(|rank| rank.status == Some(125) && rank.stderr.contains("already holds"))
    );
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn a_ranks_commands_go_to_an_experiment_each() {
    let sandbox = Sandbox::new();
    step(&sandbox, 3, r#"for n in 0 1; do "$PERFRIG" run -q -- sh -c "exit $n"; done"#);
    for (code, name) in ["perfrig_sh_initial_3x1", "perfrig_sh_initial_3x1_2"].iter().enumerate() {
        let experiment = sandbox.read_json(&format!("{name}/experiment.json"));
        let ranks = experiment["passes"][0]["ranks"].as_array().unwrap();
        assert_eq!(
            Vec::from_iter(ranks.iter().map(|rank| rank["exit"]["code"].clone())),
            [code; 3]
        );
    }
}

#[test]
fn a_node_figure_says_when_its_rank_ended_before_the_others() {
    let sandbox = Sandbox::new();
    sandbox.put("sys/class/powercap/intel-rapl:0/name", "package-0");
    sandbox.put("sys/class/powercap/intel-rapl:0/energy_uj", "0");
    sandbox.put("sys/class/powercap/intel-rapl:0/max_energy_range_uj", "1000000000");
    let run = |rank, program: &str| {
        let script = format!(r#""$PERFRIG" run -q -o out --sysroot . -- sh -c '{program}'"#);
        task(&sandbox, (rank, 2), &script)
    };
    let spend = "echo 5000000 > sys/class/powercap/intel-rapl:0/energy_uj";
    let (mut first, _) =
        run(0, &format!("echo 1; until [ -e second ]; do sleep 0.01; done; {spend}")).start();
    run(1, "touch second; sleep 1.5").expect(0);
    first.wait().unwrap();
    let energy = &sandbox.report("out")["whole_node"]["energy"];
    assert_eq!(value(energy), 5.0);
    assert_has(&energy["caveats"].to_string(), "only the first");
}

#[test]
fn report_names_the_ranks_and_nodes_that_were_lost() {
    let sandbox = Sandbox::new();
    let run = r#"exec "$PERFRIG" run -o out -- "#;
    let (mut lost, program) =
        task(&sandbox, (2, 6), &format!("{run} sh -c 'echo $$; exec sleep 60'")).start();
    task(&sandbox, (0, 6), &format!("{run} true")).expect(0);
    // A node that fails takes along what it had not sent yet.
    task(&sandbox, (4, 6), &format!("{run} true; : > out/journal/1.4").replace("exec", ""))
        .expect(0);
    wait_until("rank 2 has written", || sandbox.has_started("out", 2));
    assert_eq!(sandbox.report("out")["status"], "running");

    lost.kill().unwrap();
    lost.wait().unwrap();
    sandbox.sh(&format!("kill {program}"));
    let ran = sandbox.run("report out");
    assert_has(&ran.stderr, "ranks 1,3-5 of pass 1 left no record");
    assert_has(&ran.stderr, "nothing arrived from node n2");
    assert_has(&ran.stderr, "the record of rank 2 on node n1 stops before the end");
    assert_has(&ran.stdout, " of 6 ranks]");
    assert_eq!(sandbox.read_json("out/experiment.json")["status"], "recovered");
    assert!(sandbox.list("out").iter().all(|name| !name.contains("journal")));
}

#[test]
fn a_rank_by_itself_is_told_of_alone() {
    let sandbox = Sandbox::new();
    let run = |words: &str| task(&sandbox, (1, 4), &format!(r#""$PERFRIG" run {words} -- true"#));
    assert_has(&run("-o waiting").expect(0).stderr, "use --alone");
    run("-o alone --alone").expect(0);
    run("-o shell").env("SLURM_PTY_PORT", "1").expect(0);
    run("-o batch").env_remove("SLURM_STEP_ID").expect(0);
    for name in ["alone", "shell", "batch"] {
        assert_eq!(sandbox.read_json(&format!("{name}/experiment.json"))["status"], "complete");
    }
}

#[test]
fn what_needs_a_launcher_of_its_own_is_refused_before_anything_runs() {
    let sandbox = Sandbox::new();
    sandbox.put("twice.toml", "repetitions = 2");
    for (words, remedy) in [
        ("-n 3", "leave out the first launcher"),
        ("--strategy custom --recipe twice.toml", "perfrig run -- srun"),
    ] {
        let script = format!(r#""$PERFRIG" run {words} -- touch ran"#);
        assert_has(&task(&sandbox, (0, 2), &script).expect(2).stderr, remedy);
    }
    assert_eq!(sandbox.list(""), ["twice.toml"]);
}

#[test]
fn a_rank_that_cannot_use_the_directory_still_runs() {
    let sandbox = Sandbox::new();
    sandbox.put("file", "");
    let script = r#""$PERFRIG" run -o file/out -- sh -c 'exit 3'"#;
    assert_has(&task(&sandbox, (0, 2), script).expect(3).stderr, "runs unmeasured");

    let ran = step(&sandbox, 2, r#""$PERFRIG" run -o none -- ./missing"#);
    assert!(ran.iter().all(|rank| rank.status == Some(127)) && !sandbox.path("none").exists());
}

#[test]
fn in_a_job_script_the_ranks_take_the_next_directory_together() {
    let sandbox = Sandbox::new();
    let run = r#""$PERFRIG" run -q --in-job -o out -- true"#;
    sandbox.shell(run).env("SLURM_JOB_ID", "6").expect(0);
    assert!(step(&sandbox, 3, &format!("{run}; {run}")).iter().all(|rank| rank.status == Some(0)));
    assert_eq!(sandbox.list(""), ["out", "out.2", "out.3"]);
    for name in ["out.2", "out.3"] {
        let experiment = sandbox.read_json(&format!("{name}/experiment.json"));
        assert_eq!(experiment["passes"][0]["ranks"].as_array().unwrap().len(), 3);
        assert_eq!(std::fs::read(sandbox.path(&format!("{name}/job.id"))).unwrap(), b"7\n");
    }
}

#[test]
fn variables_that_are_left_over_from_an_outer_step_do_not_count() {
    let sandbox = Sandbox::new();
    let run = r#"SLURM_PTY_PORT=1 SLURM_TASK_PID=$$ "$PERFRIG" run -q"#;
    let ran = step(&sandbox, 2, &format!("exec </dev/null; {run} -o step -- true; exit"));
    assert!(ran.iter().all(|rank| rank.status == Some(0)));
    assert_eq!(sandbox.read_json("step/experiment.json")["passes"][0]["ranks"][1]["rank"], 1);

    sandbox.put("slurm_script", format!("{run} -o batch -- true; exit"));
    task(&sandbox, (0, 2), "sh ./slurm_script </dev/null").expect(0);
    let batch = sandbox.read_json("batch/experiment.json");
    assert!(batch["status"] == "complete" && batch["job"]["step"] != "0", "{batch}");
}
