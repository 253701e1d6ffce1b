//! Launchers that are not installed here. A stand-in sets the variables that each is known to set.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

/// It starts three ranks of what follows its options, and answers `--version`.
fn install(sandbox: &Sandbox, name: &str, version: &str, variables: &str) {
    let script = format!(
        r#"#!/bin/sh
        [ "$1" != --version ] || {{ echo '{version}'; exit; }}
        : > options
        while [ "$1" != "$PERFRIG" ]; do printf '%s ' "$1" >> options; shift; done
        for rank in 0 1 2; do env {variables} RANK=$rank "$@" & ranks="$ranks $!"; done
        for rank in $ranks; do wait $rank || status=$?; done
        exit $status"#
    );
    sandbox.put(name, script);
    std::fs::set_permissions(sandbox.path(name), PermissionsExt::from_mode(0o755)).unwrap();
    // Like MPI_Init, it waits for all ranks.
    sandbox.put(
        "app",
        "touch came-$RANK; for try in $(seq 600); do
        [ -e came-0 ] && [ -e came-1 ] && [ -e came-2 ] && exit; sleep 0.05; done; exit 99",
    );
}

struct Known {
    command: &'static str,
    version: &'static str,
    variables: &'static str,
    /// For `-n 3 -t 2`.
    options: &'static str,
}

const KNOWN: [Known; 7] = [
    Known {
        command: "mpiexec",
        version: "Intel(R) MPI Library for Linux* OS, Version 2021.17",
        variables: "PMI_RANK=$rank PMI_SIZE=3 I_MPI_HYDRA_UUID=$$",
        options: "-n 3",
    },
    Known {
        command: "mpiexec",
        version: "mpiexec version 1.8.0",
        variables: "PALS_RANKID=$rank PALS_APID=$$",
        options: "--depth 2 --cpu-bind depth -n 3",
    },
    Known {
        command: "flux run",
        version: "",
        variables: "PMI_RANK=$rank PMI_SIZE=3 FLUX_JOB_ID=$$",
        options: "run -c 2 -n 3",
    },
    Known {
        command: "flux -p run",
        version: "",
        variables: "FLUX_TASK_RANK=$rank FLUX_JOB_SIZE=3 FLUX_JOB_ID=$$ PALS_RANKID=$rank",
        options: "-p run -c 2 -n 3",
    },
    Known {
        command: "aprun",
        version: "",
        variables: "ALPS_APP_PE=$rank ALPS_APP_ID=$$",
        options: "-d 2 -n 3",
    },
    Known {
        command: "jsrun",
        version: "",
        variables: "JSM_NAMESPACE_RANK=$rank JSM_NAMESPACE_SIZE=3 PMIX_RANK=$rank PMIX_NAMESPACE=$$",
        options: "-c 2 -b packed:2 -n 3",
    },
    Known {
        command: "ibrun",
        version: "",
        variables: "MV2_COMM_WORLD_RANK=$rank MV2_COMM_WORLD_SIZE=3 MPIRUN_ID=$$ SLURM_PROCID=0",
        options: "-n 3",
    },
];

fn with_launcher(known: &Known) -> Sandbox {
    let sandbox = Sandbox::new();
    let name = known.command.split(' ').next().unwrap();
    install(&sandbox, name, known.version, known.variables);
    sandbox
}

#[track_caller]
fn assert_whole(sandbox: &Sandbox, directory: &str) {
    let experiment = sandbox.read_json(&format!("{directory}/experiment.json"));
    let pass = &experiment["passes"][0];
    assert_eq!(experiment["status"], "complete");
    assert_eq!(
        (pass["ranks"].as_array().unwrap().len(), &pass["plan"]["processes"]),
        (3, &3.into())
    );
    assert_eq!(sandbox.report(directory)["processes"], 3);
}

#[test]
fn each_launcher_may_start_perfrig() {
    for known in &KNOWN {
        let sandbox = with_launcher(known);
        let line = format!(r#"./{} "$PERFRIG" run -o out -- sh app"#, known.command);
        let ran = sandbox.shell(&line).expect(0);
        assert_eq!(ran.stderr.matches("All 3 ranks").count(), 1, "{line}\n{}", ran.stderr);
        assert_whole(&sandbox, "out");
    }
}

#[test]
fn perfrig_gives_each_launcher_its_own_options() {
    for known in &KNOWN {
        let (sandbox, launcher) = (with_launcher(known), format!("./{}", known.command));
        let options = || sandbox.read("options");
        let mut run = sandbox.perfrig("run -o named -n 3 -t 2 --launcher");
        run.args([&launcher, "sh", "app"]).expect(0);
        assert_eq!(options().trim_end(), known.options);
        assert_whole(&sandbox, "named");
        sandbox.run(&format!("run -o own -n 3 -t 2 -- {launcher} -n 9 sh app"));
        assert_eq!(options().trim_end(), known.options);
        sandbox.run(&format!("run -o unsized -- {launcher} sh app"));
        assert_whole(&sandbox, "unsized");
    }
}

#[test]
fn a_job_script_is_measured_at_its_launcher() {
    for launch in ["flux run -n 3", "aprun -n 3", "jsrun -n 3", "ibrun"] {
        let sandbox = Sandbox::new();
        let chores = format!("./prepare\nflux resource list\n{launch} mkdir x");
        sandbox.put("job", format!("#!/bin/bash\n{chores}\n{launch} ./solver\n./tidy"));
        sandbox.run("run --own-script job --script copy");
        let copy = sandbox.read("copy");
        assert_has(&copy, &format!(" -- {launch} ./solver"));
    }
}

#[test]
fn ranks_without_a_size_wait_for_those_that_come_late() {
    let sandbox = Sandbox::new();
    let rank = |rank| format!(r#"PMIX_RANK={rank} PMIX_NAMESPACE=a "$PERFRIG" run -q"#);
    let first = format!("{} touch first & until [ -e first ]; do sleep 0.01; done", rank(1));
    sandbox.sh(&format!("{first}; {} touch a & {} touch b; wait", rank(0), rank(2)));
    assert_whole(&sandbox, "perfrig_touch_initial_Nx1");

    sandbox.sh(&format!("{} -o one true", rank(0)));
    assert_eq!(sandbox.report("one")["processes"], 1);
    let late = sandbox.shell(&format!("{} -o one sh -c 'exit 3'", rank(1))).expect(3);
    assert_has(&late.stderr, "runs unmeasured");
}

#[test]
fn ranks_that_cannot_be_matched_all_run() {
    for variables in ["PMI_RANK=$rank PMI_SIZE=3", "PMIX_RANK=$rank"] {
        let sandbox = Sandbox::new();
        install(&sandbox, "launch", "", variables);
        let line = r#"rm -f came-*; ./launch "$PERFRIG" run -q -o out -- sh app"#;
        assert_eq!(sandbox.shell(line).expect(0).warnings().len(), 1);
        for directory in ["out", "out/rank-1", "out/rank-2"] {
            assert_eq!(sandbox.report(directory)["exit"]["code"], 0);
        }
        assert_has(&sandbox.shell(line).expect(0).stderr, "runs unmeasured");
    }
}

#[test]
fn a_rank_that_alone_is_refused_leaves_nobody_waiting() {
    for words in ["-o out --set no.such=1", "-o taken", "--alone -o taken"] {
        let sandbox = Sandbox::new();
        sandbox.run("run -o taken -- true");
        sandbox.put("app", "touch came-$RANK; until [ -e came-1 ]; do sleep 0.05; done");
        let rank = |rank, words| {
            let variables = format!("RANK={rank} PMI_RANK={rank} PMI_SIZE=2 FLUX_JOB_ID=f1");
            format!(r#"{variables} timeout 60 "$PERFRIG" run -q {words} -- sh app"#)
        };
        let (first, second) = (rank(0, "-o out"), rank(1, words));
        let script =
            format!("{first} & until [ -e came-0 ]; do sleep 0.01; done; {second}; wait $!");
        assert_has(&sandbox.shell(&script).expect(0).stderr, "runs unmeasured");
        assert_has(
            &sandbox.report("out")["warnings"].to_string(),
            "rank 1 of pass 1 left no record",
        );
    }
}

#[test]
fn a_directory_that_only_this_node_has_stops_no_rank() {
    let sandbox = Sandbox::new();
    let run = |job: &str, status| {
        let mut run = sandbox.perfrig("run -q -o local -- true");
        run.envs([("PMI_RANK", "0"), ("PMI_SIZE", "2"), ("FLUX_JOB_ID", job)]).expect(status)
    };
    run("f1", 0);
    assert_has(&run("f2", 0).stderr, "runs unmeasured");
}
