//! What `report` makes of a directory whose perfrig was killed.

use std::fs;
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

/// Gives perfrig, once it has recorded 1.5 s, and the program, which uses 0.3 s of CPU time.
fn running(sandbox: &Sandbox) -> (Child, Pid) {
    let mut run = sandbox.perfrig("run -o out --interval 50ms -- sh -c");
    let (perfrig, program) =
        run.arg("./probe burn 0.3; sleep 0.1; echo $$; exec sleep 100").start();
    let seconds = || {
        let report = sandbox.report("out");
        assert_eq!(report["status"], "running");
        report["program"]["wall_time"]["value"].as_f64().unwrap_or(0.0)
    };
    let enough = seconds() + 1.5;
    wait_until("the journal has grown", || seconds() > enough);
    assert_eq!(sandbox.list("out"), ["experiment.json", "journal", "reproduce.sh"]);
    (perfrig, Pid::from_raw(program).unwrap())
}

#[test]
fn the_program_runs_on_and_report_recovers() {
    let sandbox = Sandbox::with_probe();
    let (mut perfrig, program) = running(&sandbox);
    perfrig.kill().unwrap();
    perfrig.wait().unwrap();
    // As if it had died in mid-write.
    sandbox.sh("truncate -s -5 out/journal/1.0");

    let text = sandbox.run("report out").stdout;
    let state = perfrig_machine::process::Stat::of(program.as_raw_pid() as u32).unwrap().state;
    kill_process(program, Signal::KILL).unwrap();
    assert_eq!(state, 'S');
    assert_has(&text, "Incomplete: recovered after perfrig was killed");
    assert_eq!(sandbox.run("report out").stdout, text);
    let mut files = sandbox.list("out");
    files.retain(|name| name != "profile.cubex");
    assert_eq!(
        files,
        ["counters.json", "experiment.json", "report.html", "reproduce.sh", "series.h5"]
    );

    let report = sandbox.report("out");
    assert!(report["status"] == "recovered" && report["exit"].is_null());
    assert_near(value(&report["program"]["cpu_time"]), 0.31, 0.025);
    assert_has(&report["program"]["cpu_time"]["caveats"].to_string(), "only the first");
    assert_eq!(report["program"]["wall_time"]["caveats"][0], "at least");
    if have("sh5util") {
        assert!(*sandbox.extract("out", "Tasks")["ExactTime"].last().unwrap() > 1.4);
    }
}

#[test]
fn reports_at_the_same_time_complete_it_once() {
    let sandbox = Sandbox::with_probe();
    let (mut perfrig, program) = running(&sandbox);
    let early = perfrig::Experiment::open(sandbox.path("out")).unwrap_err();
    assert_has(&early.to_string(), "still being measured");
    perfrig.kill().and_then(|()| perfrig.wait()).unwrap();
    kill_process(program, Signal::KILL).unwrap();
    // As a report leaves it that was killed in its turn.
    let dead = sandbox.read_json("out/experiment.json")["owner"].to_string();
    std::os::unix::fs::symlink(dead, sandbox.path("out/journal/turn-1")).unwrap();

    if !may_trace() {
        return;
    }
    // The first is held up as it begins to write, for long enough that the second could finish.
    let held_up = "strace -o calls -e inject=/^mkdir:delay_enter=1500000:when=1";
    let report = r#""$PERFRIG" report out"#;
    let ran = sandbox.sh(&format!("{held_up} {report} >a & sleep 0.3; {report} >b; wait $!"));
    assert_eq!(fs::read(sandbox.path("a")).unwrap(), fs::read(sandbox.path("b")).unwrap());
    assert!(!ran.stderr.contains("cannot"), "{}", ran.stderr);
    let late = perfrig::Experiment::open(sandbox.path("out")).unwrap();
    assert_has(&late.warnings().join("\n"), "perfrig was killed");
    assert!(
        !late.warnings().join("\n").contains("cannot") && !sandbox.path("out/journal").exists()
    );
}

#[test]
fn a_journal_that_is_not_all_understood_is_read_on_and_kept() {
    let sandbox = Sandbox::with_probe();
    let (mut perfrig, program) = running(&sandbox);
    perfrig.kill().and_then(|()| perfrig.wait()).unwrap();
    kill_process(program, Signal::KILL).unwrap();
    let mut journal = fs::read(sandbox.path("out/journal/1.0")).unwrap();
    let first = journal.windows(5).position(|word| word == b"alive").unwrap();
    journal[first..first + 5].copy_from_slice(b"later");
    fs::write(sandbox.path("out/journal/1.0"), journal).unwrap();

    let report = sandbox.report("out");
    assert!(value(&report["program"]["wall_time"]) > 1.5);
    assert_has(&report["warnings"].to_string(), "journal/1.0 is damaged or from a later perfrig");
    assert!(sandbox.path("out/journal/1.0").exists());
}

#[test]
fn a_copy_from_another_node_is_recovered_once_it_is_silent() {
    let sandbox = Sandbox::with_probe();
    let (mut perfrig, program) = running(&sandbox);
    sandbox.sh("cp -r out copy");
    kill_process(program, Signal::KILL).unwrap();
    assert_eq!(perfrig.wait().unwrap().code(), Some(137));
    assert_eq!(sandbox.report("out")["status"], "complete");

    let mut experiment = sandbox.read_json("copy/experiment.json");
    experiment["owner"]["pid_space"] = "another node".into();
    fs::write(sandbox.path("copy/experiment.json"), experiment.to_string()).unwrap();
    assert_eq!(sandbox.report("copy")["status"], "running");
    sandbox.sh("touch -d '1 hour ago' copy/experiment.json copy/journal/*");
    assert_eq!(sandbox.report("copy")["status"], "recovered");
    assert!(sandbox.path("copy/series.h5").exists() && sandbox.path("copy/journal/1.0").exists());
}

#[test]
fn finished_passes_survive_a_kill_in_a_later_one() {
    let sandbox = Sandbox::new();
    sandbox.install("repeat");
    let script = "[ $REPETITION = 1 ] && exit; until [ -s out/journal/2.0 ]; do sleep 0.01; done; kill -9 $PPID";
    let mut run = sandbox.perfrig("run --strategy repeat -o out -- sh -c");
    assert_eq!(run.arg(script).output().unwrap().status.code(), None);
    let passes = &sandbox.report("out")["passes"];
    assert!(passes[0]["exit"]["code"] == 0 && passes[1]["exit"].is_null(), "{passes}");
    assert_eq!(sandbox.list("out/passes"), ["1", "2"]);
}

#[test]
fn journals_that_cannot_be_read_at_the_end_are_kept_for_later() {
    let sandbox = Sandbox::new();
    let script = r#"shift 2; OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2 "$@"
        mv out/journal/1.0 aside; mkdir out/journal/1.0"#;
    sandbox.put("launch", format!("#!/bin/sh\n{script}"));
    let script = r#"chmod +x launch; "$PERFRIG" run -o out -n 2 --launcher ./launch -- true"#;
    assert_has(&sandbox.shell(script).expect(125).stderr, "journal/1.0");
    sandbox.sh("rmdir out/journal/1.0 && mv aside out/journal/1.0");
    assert_eq!(sandbox.report("out")["exit"]["code"], 0);
}
