//! A program that is run as Score-P's job scripts do, and the variables that those set.

use std::os::unix::process::ExitStatusExt;

use perfrig_machine::process::Stat;

use super::*;

fn with_app() -> Sandbox {
    built("gcc -O2 src/direct.c -o app")
}

#[test]
fn it_leaves_a_profile_and_runs_as_it_would_alone() {
    let sandbox = with_app();
    let ran = script(&sandbox, "echo typed | ./app 3 '' 'a b' --help").expect(3);
    assert_eq!((&*ran.stdout, &*ran.stderr), ("[./app][3][][a b][--help] typed\n", "once\n"));
    let [directory] = &starting_with(&sandbox, "scorep-2")[..] else {
        panic!("{:?}", sandbox.list("."))
    };
    assert_eq!(Tree::read(&sandbox, directory).visits_of("main/noise"), 5);

    let mut dying = sandbox.command(sandbox.path("app"));
    let ended = dying.arg("dies").env("SCOREP_EXPERIMENT_DIRECTORY", "died").output().unwrap();
    assert_eq!(ended.status.signal(), Some(libc::SIGUSR1));
    assert_eq!(Tree::read(&sandbox, "died").visits_of("noise"), 2);
}

#[test]
fn a_signal_to_its_first_id_reaches_it() {
    let sandbox = with_app();
    for signal in [libc::SIGTERM, libc::SIGKILL] {
        let (mut first, program) = sandbox.command(sandbox.path("app")).arg("waits").start();
        sandbox.sh(&format!("kill -{signal} {}", first.id()));
        assert_eq!(first.wait().unwrap().signal(), Some(signal));
        wait_until("the program ends", || {
            Stat::of(program as u32).is_none_or(|stat| stat.has_ended())
        });
    }
}

#[test]
fn it_just_runs_where_it_cannot_or_must_not_be_measured() {
    let sandbox = with_links();
    let build = r#"mkdir own && cp "$PERFRIG" own && ln -s perfrig own/scorep && own/scorep gcc src/direct.c -o app"#;
    script(&sandbox, build).expect(0);
    for (line, warning) in [
        ("SCOREP_ENABLE_PROFILING=no ./app 7", ""),
        ("SCOREP_EXPERIMENT_DIRECTORY=app/below ./app 7", "runs unmeasured"),
        ("bash -c 'exec -a other ./app 7'", "under another name"),
        ("own/perfrig run -q -o outer -- env -i ./app 7", "could not load"),
        ("cp /bin/false own/perfrig; ./app 7", ""),
        ("rm own/perfrig; ./app 7 <&-", ""),
    ] {
        let ran = script(&sandbox, line).expect(7);
        assert!(
            ran.stdout.ends_with("[7] \n") && ran.stderr.matches("once\n").count() == 1,
            "{line}: {}",
            ran.stderr
        );
        assert!(
            ran.warnings().iter().all(|text| !warning.is_empty() && text.contains(warning)),
            "{line}: {}",
            ran.stderr
        );
        assert_eq!(starting_with(&sandbox, "scorep"), [""; 0], "{line}");
    }
}

#[test]
fn an_earlier_experiment_is_renamed_unless_it_must_stay() {
    let sandbox = with_app();
    let lines = "export SCOREP_EXPERIMENT_DIRECTORY=out/; ./app 0 && ./app 0 second &&
        SCOREP_OVERWRITE_EXPERIMENT_DIRECTORY=false ./app 0 the third";
    assert_has(script(&sandbox, lines).expect(0).warnings()[0], "this one is in out_2");
    let visits = starting_with(&sandbox, "out")
        .into_iter()
        .map(|name| Tree::read(&sandbox, &name).visits_of("noise"));
    assert_eq!(Vec::from_iter(visits), [3, 2, 4]);

    let mut waiting = sandbox.command(sandbox.path("app"));
    let (mut running, program) =
        waiting.arg("waits").env("SCOREP_EXPERIMENT_DIRECTORY", "busy").start();
    script(&sandbox, &format!("SCOREP_EXPERIMENT_DIRECTORY=busy ./app 0; kill {program}"))
        .expect(0);
    running.wait().unwrap();
    assert_eq!(starting_with(&sandbox, "busy"), ["busy", "busy_2"]);
}

#[test]
fn the_ranks_of_a_launch_share_one_directory_also_the_second_time() {
    for mpi in installed_mpis() {
        let sandbox = built(&format!("--mpp=mpi mpicc.{mpi} -O2 -w src/mpi.c -o mpi"));
        let lines = format!(
            "mpirun.{mpi} -n 2 ./mpi && export SCOREP_EXPERIMENT_DIRECTORY=out SCOREP_TIMER=tsc &&
            mpirun.{mpi} -n 2 ./mpi && SCOREP_ENABLE_TRACING=true mpirun.{mpi} -n 2 ./mpi"
        );
        assert_eq!(script(&sandbox, &lines).expect(0).warnings().len(), 2, "one for each launch");
        let directories =
            [starting_with(&sandbox, "scorep-"), starting_with(&sandbox, "out")].concat();
        assert_eq!(directories.len(), 3, "{directories:?}");
        for directory in directories {
            assert_eq!(
                Tree::read(&sandbox, &directory).row("visits", "main/pairs/MPI_Irecv"),
                [21.0; 2]
            );
        }
        assert_eq!(sandbox.read_json("out/experiment.json")["strategy"], "detailed");
    }
}

#[test]
fn the_variables_steer_perfrig_run_and_its_flags_come_first() {
    let sandbox = with_sources();
    sandbox.sh(r#""$PERFRIG" instrument gcc -O2 "$0"/tests/programs/scorep/direct.c -o app"#);
    put_filter(&sandbox, "f", "noise");
    let variables = "SCOREP_FILTERING_FILE=f SCOREP_EXPERIMENT_DIRECTORY=named SCOREP_ENABLE_TRACING=1 \
        SCOREP_TOTAL_MEMORY=1G SCOREP_METRIC_PAPI=PAPI_TOT_CYC SCOREP_WRAPPER=off";
    let ran = script(&sandbox, &format!(r#"{variables} "$PERFRIG" run -q -- ./app 0"#)).expect(0);
    assert_eq!(ran.stdout, "[./app][0] \n", "it runs once");
    let named = Vec::from_iter(ran.warnings().iter().filter_map(|line| line.split(' ').nth(2)));
    assert_eq!(named, ["SCOREP_METRIC_PAPI", "SCOREP_TOTAL_MEMORY"]);
    assert!(
        sandbox.path("named/trace.json.gz").exists()
            && sandbox.read("named/scorep.filter").contains("noise")
    );
    assert_eq!(Tree::read(&sandbox, "named").visits_of("noise"), 0);
    assert_eq!(script(&sandbox, "named/reproduce.sh").expect(0).stdout, "[./app][0] \n");
    assert_eq!(starting_with(&sandbox, "named"), ["named"]);

    script(
        &sandbox,
        &format!(r#""$PERFRIG" run --strategy initial -o given -- env {variables} ./app 0"#),
    )
    .expect(0);
    assert!(!sandbox.path("given/trace.json.gz").exists());
    assert_eq!(Tree::read(&sandbox, "given").visits_of("noise"), 0);
    // A script may run a program for which they are meant.
    script(
        &sandbox,
        r#"SCOREP_EXPERIMENT_DIRECTORY=theirs SCOREP_FILTERING_FILE=none "$PERFRIG" run -- true"#,
    )
    .expect(0);
    assert!(!sandbox.path("theirs").exists());
}

#[test]
fn a_bad_filter_stops_the_run_before_it_begins() {
    let sandbox = with_app();
    sandbox.put("f", "\nEXCLUDE noise");
    for (line, status) in [("./app 0", 1), (r#""$PERFRIG" run -- ./app 0"#, 2)] {
        let ran = script(&sandbox, &format!("SCOREP_FILTERING_FILE=f {line}")).expect(status);
        assert_has(&ran.stderr, "SCOREP_FILTERING_FILE: f, line 2");
        assert_eq!(ran.stdout, "");
    }
}
