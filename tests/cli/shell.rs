//! To a shell and to any other parent, perfrig ends and stops as its program does.

use std::os::unix::process::{CommandExt, ExitStatusExt};

use perfrig_machine::process::Stat;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::calls::{WithMpi, installed_mpis};
use crate::jobs::terminal::Terminal;
use crate::support::*;

fn send(process: u32, signal: Signal) {
    kill_process(Pid::from_raw(process as i32).unwrap(), signal).unwrap();
}

fn is_stopped(process: u32) -> bool {
    Stat::of(process).is_some_and(|stat| stat.state == 'T')
}

/// A script, unlike an interactive shell, gets Ctrl-C itself and goes by how its child ended.
fn assert_ctrl_c_ends_the_loop(sandbox: &Sandbox, words: &str) {
    let script = format!(
        r#"for turn in 1 2; do "$PERFRIG" {words} sh -c 'echo $$; exec sleep 60'; touch went-on; exit; done"#
    );
    let mut bash = sandbox.command("env");
    bash.args(["--default-signal=INT", "bash", "-c", &script]).with_mpi();
    let (mut bash, _) = bash.env("OMPI_MCA_rmaps_base_oversubscribe", "1").process_group(0).start();
    kill_process_group(Pid::from_raw(bash.id() as i32).unwrap(), Signal::INT).unwrap();
    assert_eq!(bash.wait().unwrap().signal(), Some(2), "{words}");
    assert!(!sandbox.path("went-on").exists(), "{words}");
}

#[test]
fn ctrl_c_ends_a_loop_once_the_results_are_written() {
    let sandbox = Sandbox::new();
    for words in ["run -o out --", "counters -g SOFTWARE -o counts.txt", "pin"] {
        assert_ctrl_c_ends_the_loop(&sandbox, words);
    }
    assert!(sandbox.path("out/report.html").exists());
    assert_has(&sandbox.read("counts.txt"), "SOFTWARE");
    for mpi in installed_mpis() {
        assert_ctrl_c_ends_the_loop(&sandbox, &format!("run -o {mpi} -- mpirun.{mpi} -np 1"));
    }
}

#[test]
fn ctrl_c_counts_after_a_failed_pass_and_between_passes() {
    let sandbox = Sandbox::new();
    sandbox.install("repeat");
    let run = |script: &str| {
        let mut run = sandbox.command("env");
        run.args(["--default-signal=INT", PERFRIG, "run", "--strategy", "repeat", "sh", "-c"]);
        run.arg(script).process_group(0).output().unwrap().status
    };
    assert_eq!(run("[ $REPETITION = 1 ] && exit 3; kill -INT 0; sleep 60").signal(), Some(2));
    assert_eq!(run("trap 'exit 0' INT; sleep 0.2; kill -INT 0; sleep 60").signal(), Some(2));
}

#[test]
fn a_status_that_only_looks_like_a_signal_stays_a_status() {
    let sandbox = Sandbox::new();
    let ran = sandbox.perfrig("run -q -- sh -c").arg("exit 139").expect(139);
    assert_eq!((ran.status, &*ran.stderr), (Some(139), ""));
}

#[test]
fn a_crash_is_told_even_when_quiet() {
    let sandbox = Sandbox::new();
    for (name, number, notice) in
        [("SEGV", 11, "Segmentation fault"), ("ABRT", 6, "Aborted"), ("KILL", 9, "Killed")]
    {
        for words in ["run -q --", "counters -g SOFTWARE", "pin"] {
            let mut perfrig = sandbox.perfrig(&format!("{words} sh -c"));
            let ran = perfrig.arg(format!("ulimit -c 0; kill -{name} $$")).expect(128 + number);
            assert_eq!(ran.status, Some(128 + number), "{words}");
            assert_has(&ran.stderr, &format!("perfrig: the program ended: {notice}"));
        }
    }
    let ran = sandbox.perfrig("run -q -- sh -c").arg("kill -PIPE $$").expect(141);
    assert_eq!((ran.status, &*ran.stderr), (Some(141), ""));
}

#[test]
fn a_signal_that_ends_no_program_is_not_told_as_a_crash() {
    let sandbox = Sandbox::new();
    sandbox.install("repeat");
    let mut run = sandbox.perfrig("run --strategy repeat sh -c");
    let ran = run.arg("trap 'exit 0' TERM; kill $PPID; while sleep 0.1; do :; done").expect(143);
    assert_has(&ran.stderr, "signal 15 arrived before the program started");
    assert!(!ran.stderr.contains("the program ended"), "{}", ran.stderr);
}

fn interactive_bash(sandbox: &Sandbox) -> Terminal {
    let mut bash = sandbox.command("env");
    bash.args(["--default-signal", "bash", "--norc", "--noediting", "-i"]).env("PS1", "ready> ");
    Terminal::start(bash)
}

#[test]
fn a_program_that_stops_itself_gives_the_terminal_back() {
    let sandbox = Sandbox::new();
    let mut terminal = interactive_bash(&sandbox);
    for (words, name, number) in
        [("run -q --", "STOP", 19), ("run -q --", "TSTP", 20), ("pin", "TTIN", 21)]
    {
        let script = format!("kill -{name} $$; kill -{name} $$; exit 7");
        terminal.answer("ready> ", &format!("$PERFRIG {words} sh -c '{script}'"));
        for status in [128 + number, 128 + number, 7] {
            terminal.answer("ready> ", "echo status=$?");
            terminal.see(&format!("status={status}"));
            if status != 7 {
                terminal.answer("ready> ", "fg");
            }
        }
    }
    terminal.answer("ready> ", "exit 0");
    terminal.finish(0);
}

#[test]
fn the_program_decides_what_ctrl_z_does() {
    let sandbox = Sandbox::new();
    let mut terminal = interactive_bash(&sandbox);
    // It stops once, after it has tidied up, as an editor does.
    sandbox.put(
        "editor",
        "trap 'sleep 0.3; echo tidied; trap - TSTP; kill -TSTP $$; exit 7' TSTP
        sleep 0.3; echo editing; while :; do :; done",
    );
    sandbox.put("deaf", "trap '' TSTP; sleep 0.3; echo listening; read word; sleep 0.3; exit 8");
    terminal.answer("ready> ", "$PERFRIG run -q -- sh editor");
    terminal.see("editing");
    terminal.press("\x1a");
    assert_has(&terminal.see("Stopped"), "tidied");
    terminal.answer("ready> ", "fg; echo status=$?");
    terminal.see("status=7");
    terminal.answer("ready> ", "$PERFRIG run -q -- sh deaf; echo status=$?");
    terminal.see("listening");
    terminal.press("\x1a\r");
    terminal.see("status=8");
}

#[test]
fn without_job_control_either_process_may_be_continued() {
    let sandbox = Sandbox::new();
    for continues_perfrig in [false, true] {
        let mut run = sandbox.perfrig("run -q -- sh -c");
        let (mut perfrig, program) =
            run.arg("echo $$; kill -STOP $$; exit 7").process_group(0).start();
        wait_until("perfrig has stopped", || is_stopped(perfrig.id()));
        assert!(is_stopped(program as u32));
        send(if continues_perfrig { perfrig.id() } else { program as u32 }, Signal::CONT);
        wait_until("perfrig has ended", || perfrig.try_wait().unwrap().is_some());
        assert_eq!(perfrig.wait().unwrap().code(), Some(7));
    }
}

#[test]
fn a_stop_that_is_sent_to_perfrig_is_the_programs_and_so_is_its_death() {
    let sandbox = Sandbox::new();
    let mut run = sandbox.command("env");
    run.args(["--default-signal=TSTP", PERFRIG, "run", "-q", "-o", "out", "sh", "-c"]);
    let (mut perfrig, program) =
        run.arg("sleep 0.3; echo $$; exec sleep 60").process_group(0).start();
    send(perfrig.id(), Signal::TSTP);
    wait_until("both have stopped", || is_stopped(program as u32) && is_stopped(perfrig.id()));
    send(program as u32, Signal::KILL);
    wait_until("perfrig has ended", || perfrig.try_wait().unwrap().is_some());
    assert_eq!(sandbox.report("out")["exit"]["signal"], 9);
}
