//! `--pid`, `--delay` and `--for`: a part of a run.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use perfrig_machine::process::{self, Stat};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::*;

const STEP_SECONDS: f64 = 0.5;

fn with_steps() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sh(r#"cc -O1 -g -pthread -o steps "$0"/tests/programs/steps.c"#);
    // Opens the directory to the unprivileged user.
    sandbox.perfrig_unprivileged("--version").expect(0);
    sandbox
}

/// A script of the same user as `perfrig_unprivileged`, with that perfrig in `$PERFRIG`.
fn users_shell(sandbox: &Sandbox, script: &str) -> Command {
    let mut command = sandbox.shell(script);
    if is_root() {
        command.uid(NOBODY).gid(NOBODY).env("PERFRIG", sandbox.path("perfrig"));
    }
    command
}

fn signal(process: &Child, signal: Signal) {
    kill_process(Pid::from_child(process), signal).unwrap();
}

/// `./steps`, or a command that starts it. It ends when this is dropped, since its input does.
struct Steps {
    started: Child,
    pid: u32,
}

impl Steps {
    fn start(mut command: Command) -> Self {
        let (started, pid) = command.stdin(Stdio::piped()).start();
        Self { started, pid: pid as u32 }
    }

    fn step(&mut self) {
        self.started.stdin.as_mut().unwrap().write_all(b"+").unwrap();
        let mut line = String::new();
        BufReader::new(self.started.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, "done\n");
    }

    /// Checks that nothing has disturbed it, and gives what the command wrote to stderr.
    #[track_caller]
    fn end(self) -> String {
        let ran = Ran::from(self.started.wait_with_output().unwrap());
        assert_eq!((ran.status, &*ran.stdout), (Some(7), "0 cut short\n"), "{}", ran.stderr);
        ran.stderr
    }
}

/// Returns once it measures into `out`.
fn attach(sandbox: &Sandbox, pid: u32, flags: &str) -> Child {
    let mut command = sandbox.perfrig_unprivileged(&format!("run -o out --pid {pid} {flags}"));
    let perfrig = command.stderr(Stdio::piped()).spawn().unwrap();
    wait_until("perfrig measures", || sandbox.has_started("out", 0));
    perfrig
}

/// Checks that it exits with 0, and gives its summary.
#[track_caller]
fn summary_of(perfrig: Child) -> String {
    let ran = Ran::from(perfrig.wait_with_output().unwrap());
    assert_eq!(ran.status, Some(0), "{}", ran.stderr);
    ran.stderr
}

fn has_closed(sandbox: &Sandbox, rank: u32) -> bool {
    let journal = std::fs::read(sandbox.path(&format!("out/journal/1.{rank}")));
    String::from_utf8_lossy(&journal.unwrap_or_default()).contains("calls_settled")
}

#[track_caller]
fn assert_is_of_steps(report: &Value, steps: f64) {
    let program = &report["program"];
    assert_near(value(&program["cpu_time"]), steps * STEP_SECONDS, 0.09);
    let parts = value(&program["user_time"]) + value(&program["system_time"]);
    assert_near(parts, value(&program["cpu_time"]), 0.001);
    assert_near(value(&program["written"]), steps * 4.0 * MIB, 0.1 * MIB);
    assert_eq!(report["status"], "complete");
    assert!(!["partial", "failed"].contains(&report["verdict"]["state"].as_str().unwrap()));
}

#[test]
fn a_running_program_is_measured_in_the_window_alone_and_runs_on() {
    let sandbox = with_steps();
    for (ending, flags) in [(Signal::INT, ""), (Signal::TERM, "-g task-clock,page-faults")] {
        let mut steps = Steps::start(users_shell(&sandbox, "exec ./steps"));
        let perfrig = attach(&sandbox, steps.pid, flags);
        steps.step();
        signal(&perfrig, ending);
        let summary = summary_of(perfrig);
        assert_has(&summary, &format!("A part of a running program (process {})", steps.pid));
        assert_has(&summary, "the program ran on");
        assert!(!summary.contains("exit status"), "{summary}");

        let report = sandbox.report("out");
        assert_is_of_steps(&report, 1.0);
        assert_eq!((&report["exit"], &report["window"]["end"]), (&Value::Null, &"stopped".into()));
        assert!(report["window"]["from_seconds"].as_f64().unwrap() > 0.2);
        let program = &report["program"];
        assert!(value(&program["peak_memory"]) < 50.0 * MIB, "{program}");
        assert!(value(&program["peak_process_memory"]) > 99.0 * MIB, "{program}");
        assert_eq!(program["memory_ceiling"], Value::Null);
        assert!(value(&program["peak_threads"]) >= 7.0);
        if may_count() {
            // Unlike the scheduler's clock, this one runs on while a hypervisor takes the CPU.
            let seconds = value(event(&report, "task-clock")) * 1e-9;
            assert!((0.9..1.9).contains(&(seconds / STEP_SECONDS)), "{seconds}");
        }
        let kinds = report["time_spent"].as_array().unwrap().iter();
        let accounted: f64 = kinds.map(|kind| kind["seconds"].as_f64().unwrap()).sum();
        assert_near(accounted / value(&program["wall_time"]), 1.0, 0.02);
        let rank = &sandbox.read_json("out/experiment.json")["passes"][0]["ranks"][0];
        assert_eq!(rank["was_interrupted"], Value::Null);
        steps.step();
        steps.end();
        sandbox.sh("rm -r out");
    }
}

#[test]
fn the_record_describes_the_program_and_not_perfrig() {
    let sandbox = with_steps();
    let cpu = *perfrig_machine::cpus::allowed(0).unwrap().last().unwrap();
    let script = format!(
        "mkdir own && cd own && OMP_NUM_THREADS=3 SLURM_MEM_PER_NODE=90000 \
         exec taskset -c {cpu} ../steps --password=hunter22 'a b'"
    );
    let steps = Steps::start(users_shell(&sandbox, &script));
    let mut perfrig = sandbox.perfrig_unprivileged(&format!("run --pid {} --for 0.6s", steps.pid));
    let ran = perfrig.env("OMP_NUM_THREADS", "5").expect(0);
    assert_has(&ran.stderr, "OMP_NUM_THREADS=3");
    assert!(!ran.stderr.contains("--mem"), "{}", ran.stderr);

    let directory = "perfrig_steps_initial_1x3";
    let experiment = sandbox.read_json(&format!("{directory}/experiment.json"));
    assert_eq!(
        (&experiment["command"][0], &experiment["command"][2]),
        (&"../steps".into(), &"a b".into())
    );
    assert!(experiment["working_directory"].as_str().unwrap().ends_with("/own"));
    let rank = &experiment["passes"][0]["ranks"][0];
    assert_eq!(rank["cpus_allowed"], cpu.to_string());
    assert_eq!(rank["window"]["end"], "time_over");
    assert!(rank["wall_seconds"].as_f64().unwrap() >= 0.6);
    assert_eq!(value(&sandbox.report(directory)["program"]["memory_request"]), 90000.0 * MIB);
    sandbox.shell(&format!("grep -r hunter22 {directory}")).expect(1);

    let again = |output| users_shell(&sandbox, &format!("{directory}/reproduce.sh -o {output}"));
    assert_has(&again("second").expect(0).stderr, &format!("(process {})", steps.pid));
    assert_has(
        &sandbox
            .perfrig(&format!("compare {directory} second"))
            .output()
            .map(Ran::from)
            .unwrap()
            .stderr,
        "Only a part",
    );
    steps.end();
    assert_has(&again("third").expect(2).stderr, "no longer runs");
}

#[test]
fn measuring_ends_with_the_process_whether_or_not_it_is_waited_for() {
    let sandbox = with_steps();
    for script in ["exec ./steps", "./steps; exit $?"] {
        let mut steps = Steps::start(users_shell(&sandbox, script));
        let perfrig = attach(&sandbox, steps.pid, "--for 1h --interval 10ms");
        steps.step();
        // What a process does after perfrig's last reading is lost with it.
        let size = || sandbox.path("out/journal/1.0").metadata().unwrap().len();
        for _ in 0..2 {
            let before = size();
            wait_until("there are more rows", || size() > before);
        }
        drop(steps.started.stdin.take());
        let summary = summary_of(perfrig);
        assert_has(&summary, "to its end");
        assert_has(&summary, "exit status not known");
        assert_is_of_steps(&sandbox.report("out"), 1.0);
        steps.end();
        sandbox.sh("rm -r out");
    }
}

#[test]
fn children_that_come_and_go_are_counted_once() {
    let sandbox = with_steps();
    let script = "echo $$; while [ ! -e stop ]; do head -c 4096 steps >written; done";
    let (mut shell, pid) = users_shell(&sandbox, script).start();
    let used = || {
        let stat = Stat::of(pid as u32).unwrap();
        let own = stat.user_ticks + stat.system_ticks;
        process::seconds(own + stat.children_user_ticks + stat.children_system_ticks)
    };
    wait_until("it has a past", || used() > 0.3);
    let before = used();
    let ran = sandbox.perfrig_unprivileged(&format!("run -o out --pid {pid} --for 1")).output();
    let meanwhile = used() - before;
    sandbox.put("stop", "");
    shell.wait().unwrap();
    assert!(ran.unwrap().status.success());
    let report = sandbox.report("out");
    let seconds = value(&report["program"]["cpu_time"]);
    assert!(seconds > 0.0 && seconds < meanwhile + 0.05, "{seconds} of {meanwhile}");
    if may_count() {
        assert!(seconds > 0.5 * value(event(&report, "task-clock")) * 1e-9 - 0.03);
    }
}

#[test]
fn a_script_that_attaches_to_itself_is_not_charged_for_perfrig() {
    let sandbox = with_steps();
    users_shell(&sandbox, "$PERFRIG run -o out --pid $$ --for 0.3 --interval 10ms; exit $?")
        .expect(0);
    let program = &sandbox.report("out")["program"];
    assert_eq!((value(&program["cpu_time"]), value(&program["peak_processes"])), (0.0, 1.0));
}

#[test]
fn what_cannot_be_attached_to_is_refused_with_the_reason() {
    let sandbox = with_steps();
    let steps = Steps::start(users_shell(&sandbox, "exec ./steps"));
    let (pid, thread) = (steps.pid, process::threads(steps.pid)[1]);
    let mut zombie = sandbox.command("true").spawn().unwrap();
    wait_until("it has ended", || Stat::of(zombie.id()).unwrap().has_ended());
    sandbox.put("f", "SCOREP_REGION_NAMES_BEGIN EXCLUDE compute SCOREP_REGION_NAMES_END");
    sandbox.put("two.toml", "repetitions = 2");
    sandbox.put("threads.toml", "threads = 2");
    for (flags, message) in [
        // Above the kernel's highest id.
        ("--pid 4194305".into(), "no such process".into()),
        ("--pid 0".into(), "--pid".into()),
        (format!("--pid {}", zombie.id()), "has ended".into()),
        (format!("--pid {thread}"), format!("give --pid {pid}")),
        (format!("--pid {pid} -- true"), "either --pid or a command".into()),
        (format!("--pid {pid} -n 2"), "either --pid or -n".into()),
        (format!("--pid {pid} -t 2"), "either --pid or -t".into()),
        (format!("--pid {pid} --submit"), "Slurm's queue".into()),
        (format!("--pid {pid} --strategy custom --recipe two.toml"), "several times".into()),
        (
            format!("--pid {pid} --strategy custom --recipe threads.toml"),
            "start the program itself".into(),
        ),
        (format!("--pid {pid} --strategy detailed"), "cannot be used with --pid".into()),
        (
            format!("--pid {pid} --strategy finetuned --filter f"),
            "cannot be used with --pid".into(),
        ),
        ("--for 1 --strategy custom --recipe two.toml -- true".into(), "several times".into()),
        ("--delay 1 -m -- true".into(), "either --delay or -m".into()),
        ("--for 0 -- true".into(), "between 0.01s and a year".into()),
        ("--for 1e99 -- true".into(), "between 0.01s and a year".into()),
        ("--delay -1 -- true".into(), "between 0s and a year".into()),
        ("--delay soon -- true".into(), "write a time".into()),
    ] as [(String, String); 18]
    {
        assert_has(
            &sandbox.perfrig_unprivileged(&format!("run -o out {flags}")).expect(2).stderr,
            &message,
        );
        assert!(!sandbox.path("out").exists(), "{flags}");
    }
    assert_has(&sandbox.shell("exec $PERFRIG run --pid $$").expect(2).stderr, "perfrig itself");
    zombie.wait().unwrap();
    steps.end();
}

#[test]
fn another_users_process_is_refused() {
    if !needs("root", is_root()) {
        return;
    }
    let sandbox = with_steps();
    let steps = Steps::start(sandbox.command("./steps"));
    let ran = sandbox.perfrig_unprivileged(&format!("run --pid {}", steps.pid)).expect(2);
    assert_has(&ran.stderr, "belongs to user 0");
    steps.end();
}

#[test]
fn an_attached_process_that_ends_during_the_delay_leaves_nothing() {
    let sandbox = with_steps();
    let steps = Steps::start(users_shell(&sandbox, "exec ./steps"));
    let mut command =
        sandbox.perfrig_unprivileged(&format!("run -o out --pid {} --delay 1h", steps.pid));
    let perfrig = command.stderr(Stdio::piped()).spawn().unwrap();
    wait_until("perfrig waits", || sandbox.path("out/journal/1.0").exists());
    steps.end();
    let ran = Ran::from(perfrig.wait_with_output().unwrap());
    assert_eq!(ran.status, Some(125));
    assert_has(&ran.stderr, "ended before measuring began");
    assert!(!sandbox.path("out").exists());
}

#[test]
fn a_delay_leaves_out_the_start_of_a_run() {
    let sandbox = with_steps();
    // On a busy machine, the first step may still be under way after a short delay.
    let mut steps = [2, 8, 32].into_iter().find_map(|delay| {
        let flags = format!("run -o out --delay {delay} -- ./steps");
        let steps = Steps::start(sandbox.perfrig_unprivileged(&flags));
        std::thread::sleep(std::time::Duration::from_millis(500));
        if !sandbox.has_started("out", 0) {
            return Some(steps);
        }
        steps.end();
        sandbox.sh("rm -r out");
        None
    });
    let mut steps = steps.take().unwrap();
    wait_until("perfrig measures", || sandbox.has_started("out", 0));
    steps.step();
    steps.step();
    let summary = steps.end();
    assert_has(&summary, "after its start to its end");
    assert_has(&summary, "exit status 7");

    let report = sandbox.report("out");
    assert_near(value(&report["program"]["cpu_time"]), 2.0 * STEP_SECONDS, 0.09);
    assert_near(value(&report["program"]["written"]), 8.0 * MIB, 0.1 * MIB);
    assert!(value(&report["program"]["peak_memory"]) < 50.0 * MIB);
    assert!(report["window"]["from_seconds"].as_f64().unwrap() >= 2.0);
    assert_has(&sandbox.read("out/reproduce.sh"), "--delay ");
}

#[test]
fn after_its_window_a_program_is_waited_for_and_gets_signals() {
    let sandbox = with_steps();
    let mut steps = Steps::start(sandbox.perfrig_unprivileged("run -o out --for 0.2 -- ./steps"));
    wait_until("the window has closed", || has_closed(&sandbox, 0));
    let early = sandbox.perfrig_unprivileged("report --format json out").expect(0).json();
    assert_eq!(early["status"], "complete");
    steps.step();
    signal(&steps.started, Signal::TERM);
    let _input = steps.started.stdin.take();
    assert_eq!(steps.started.wait().unwrap().code(), Some(7));

    let report = sandbox.report("out");
    assert_eq!((&report["program"], &report["exit"]["code"]), (&early["program"], &7.into()));
    let rank = &sandbox.read_json("out/experiment.json")["passes"][0]["ranks"][0];
    assert_eq!(
        (&rank["was_interrupted"], &rank["window"]["end"]),
        (&true.into(), &"time_over".into())
    );
    assert!(!sandbox.path("out/journal").exists());
    assert_ne!(report["verdict"]["state"], "failed");
}

#[test]
fn programs_that_start_before_or_after_the_window_are_not_disturbed() {
    let sandbox = Sandbox::new();
    let script = "env echo before
        until grep -qs calls_settled out/journal/1.0; do sleep 0.05; done
        sleep 0.2; env echo after";
    let mut run = sandbox.perfrig_unprivileged("run -q -o out --delay 0.2 --for 0.2 -- sh -c");
    let ran = run.arg(script).expect(0);
    assert_eq!((&*ran.stdout, &*ran.stderr), ("before\nafter\n", ""));
}

#[test]
fn a_kill_after_the_window_loses_nothing() {
    let sandbox = with_steps();
    let mut steps = Steps::start(sandbox.perfrig_unprivileged("run -o out --for 1 -- ./steps"));
    wait_until("the window has closed", || has_closed(&sandbox, 0));
    signal(&steps.started, Signal::KILL);
    drop(steps.started.stdin.take());
    let mut rest = String::new();
    steps.started.stdout.take().unwrap().read_to_string(&mut rest).unwrap();
    steps.started.wait().unwrap();
    assert_eq!(rest, "0 cut short\n");

    let report = sandbox.report("out");
    assert_eq!((&report["status"], &report["exit"]), (&"complete".into(), &Value::Null));
    assert_ne!(report["verdict"]["state"], "partial");
    assert_eq!(report["program"]["cpu_time"]["caveats"], Value::Null);
    assert!(value(&report["program"]["user_time"]) > 0.0);
}

#[test]
fn a_program_that_ends_before_the_delay_keeps_its_status() {
    let sandbox = Sandbox::new();
    for status in [0, 3] {
        let mut command =
            sandbox.perfrig_unprivileged(&format!("run -o out{status} --delay 1h -- sh -c"));
        let ran = command.arg(format!("echo hello; exit {status}")).expect(status);
        assert_eq!(ran.stdout, "hello\n");
        assert_has(ran.warnings()[0], "ended before --delay was over");
        assert_has(&ran.stderr, "Nothing was measured");
        assert_eq!(sandbox.report(&format!("out{status}"))["program"]["cpu_time"], Value::Null);
    }
}

#[test]
fn each_rank_has_a_window_of_its_own() {
    let sandbox = Sandbox::new();
    sandbox.put("app", "until [ -e go ]; do sleep 0.05; done; exit 3");
    // It stands in for a launcher, and for srun before perfrig.
    sandbox.put(
        "srun",
        r#"#!/bin/sh
        while [ "$1" != "$PERFRIG" ]; do shift || exit; done
        export SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2
        SLURM_PROCID=0 "$@" & SLURM_PROCID=1 "$@"; wait $!"#,
    );
    for start in ["$PERFRIG run -n 2 --launcher ./srun", "./srun $PERFRIG run"] {
        let script = format!("chmod +x srun; {start} -o out --delay 0.2 --for 0.3 -- sh app");
        let job = sandbox.shell(&script).stderr(Stdio::piped()).spawn().unwrap();
        wait_until("the windows have closed", || (0..2).all(|rank| has_closed(&sandbox, rank)));
        assert_eq!(sandbox.report("out")["status"], "complete");
        sandbox.put("go", "");
        let ran = Ran::from(job.wait_with_output().unwrap());
        assert_eq!((ran.status, ran.warnings()), (Some(3), vec![]), "{}", ran.stderr);
        let ranks = &sandbox.read_json("out/experiment.json")["passes"][0]["ranks"];
        for rank in [&ranks[0], &ranks[1]] {
            assert_eq!(
                (&rank["window"]["end"], &rank["exit"]["code"]),
                (&"time_over".into(), &3.into())
            );
            assert!(rank["window"]["from_seconds"].as_f64().unwrap() >= 0.2);
        }
        sandbox.sh("rm -r out go");
    }
}

#[test]
fn a_whole_run_records_whether_it_was_ended_from_outside() {
    let sandbox = with_steps();
    let was_interrupted = |directory: &str| {
        sandbox.read_json(&format!("{directory}/experiment.json"))["passes"][0]["ranks"][0]["was_interrupted"]
            == true
    };
    Steps::start(sandbox.perfrig_unprivileged("run -o left -- ./steps")).end();
    let mut steps = Steps::start(sandbox.perfrig_unprivileged("run -o ended -- ./steps"));
    signal(&steps.started, Signal::TERM);
    let _input = steps.started.stdin.take();
    assert_eq!(steps.started.wait().unwrap().code(), Some(7));
    assert_eq!([was_interrupted("left"), was_interrupted("ended")], [false, true]);
}

#[test]
fn an_instrumented_program_is_told_that_its_calls_are_not_counted() {
    let sandbox = Sandbox::new();
    sandbox.sh(r#"$PERFRIG instrument cc -O1 -pthread -o steps "$0"/tests/programs/steps.c"#);
    let ran = sandbox.perfrig("run -o out --for 1h -- ./steps").expect(7);
    assert_has(&ran.stderr, "can be counted only over a whole run");
    let pass = &sandbox.read_json("out/experiment.json")["passes"][0];
    assert_eq!(
        (&pass["ranks"][0]["instrumented"], &pass["plan"]["stack_rate"]),
        (&false.into(), &293.into())
    );
}

#[test]
fn doctor_says_when_yama_is_in_the_way() {
    let sandbox = Sandbox::new();
    for (level, is_named) in [(0, false), (1, true)] {
        sandbox.put("root/proc/sys/kernel/yama/ptrace_scope", level);
        let text = sandbox.run("doctor --sysroot root").stdout;
        assert_eq!([text.contains("ptrace_scope is"), text.contains("--delay")], [is_named; 2]);
    }
}
