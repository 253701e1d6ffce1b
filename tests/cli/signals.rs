//! However a signal is sent, the program gets it once. The probe exits with the number it got.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::support::*;

fn pid(id: u32) -> Pid {
    Pid::from_raw(id as i32).unwrap()
}

/// `send` gets perfrig's process id, which is also its group's.
fn assert_once(probe_argument: &str, send: impl Fn(u32, Signal)) {
    let sandbox = Sandbox::with_probe();
    for signal in [Signal::INT, Signal::TERM, Signal::USR1, Signal::ALARM] {
        let directory = format!("out{}", signal.as_raw());
        let mut run = sandbox.perfrig(&format!("run -o {directory} -- ./probe signals"));
        let (mut perfrig, _) = run.arg(probe_argument).process_group(0).start();
        send(perfrig.id(), signal);
        assert_eq!(perfrig.wait().unwrap().code(), Some(1), "{signal:?}");
        assert_eq!(sandbox.report(&directory)["status"], "complete");
    }
}

#[test]
fn sent_to_perfrig() {
    assert_once("0", |perfrig, signal| kill_process(pid(perfrig), signal).unwrap());
}

#[test]
fn sent_to_the_process_group() {
    assert_once("0", |perfrig, signal| kill_process_group(pid(perfrig), signal).unwrap());
}

#[test]
fn sent_to_a_group_that_the_program_has_left() {
    assert_once("1", |perfrig, signal| kill_process_group(pid(perfrig), signal).unwrap());
}

#[test]
fn sent_to_perfrig_and_its_group_as_timeout_does() {
    assert_once("0", |perfrig, signal| {
        kill_process(pid(perfrig), signal).unwrap();
        kill_process_group(pid(perfrig), signal).unwrap();
    });
}

fn send_to_each_process(perfrig: u32, signal: Signal) {
    use perfrig_machine::process::{children, threads};
    let children: Vec<_> = threads(perfrig).into_iter().filter_map(children).flatten().collect();
    for process in [perfrig].into_iter().chain(children) {
        kill_process(pid(process), signal).unwrap();
    }
}

#[test]
fn sent_to_each_process_as_slurm_does() {
    assert_once("0", send_to_each_process);
}

#[test]
fn sent_to_each_process_when_the_program_has_left_the_group() {
    assert_once("1", send_to_each_process);
}

#[test]
fn a_program_that_handles_it_and_succeeds_has_succeeded() {
    let sandbox = Sandbox::new();
    sandbox.install("trial");
    let script = "[ -e once ] || { touch once; exit; }; trap 'exit 0' TERM; kill $PPID; \
        for i in $(seq 600); do sleep 0.05; done; exit 1";
    // The strategy is slow to say that there is no third pass.
    let mut run = sandbox.perfrig("run --strategy trial -- sh -c");
    assert_eq!(run.arg(script).env("TRIAL_FAULT", "slow:next").expect(0).warnings(), [""; 0]);
}

#[test]
fn one_that_was_ignored_cancels_no_pass() {
    let sandbox = Sandbox::new();
    sandbox.install("repeat");
    let script =
        r#"trap '' INT; "$PERFRIG" run --strategy repeat -- sh -c 'kill -INT $PPID; echo'"#;
    assert_eq!(sandbox.shell(script).expect(0).stdout, "\n\n\n");
}

#[test]
fn time_spent_suspended_is_marked() {
    let sandbox = Sandbox::new();
    let mut run = sandbox.perfrig("run -o out --interval 0.1 -- sh -c");
    let (mut perfrig, _) = run.arg("sleep 0.3; echo $$; sleep 0.5").process_group(0).start();
    kill_process_group(pid(perfrig.id()), Signal::STOP).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(1600));
    kill_process_group(pid(perfrig.id()), Signal::CONT).unwrap();
    assert_eq!(perfrig.wait().unwrap().code(), Some(0));
    let report = sandbox.report("out");
    assert_has(&report["program"]["cores_used"]["caveats"].to_string(), "suspended");
    assert_eq!(report["warnings"].to_string(), "[]");
}

#[test]
fn one_to_the_group_does_not_hide_a_later_one_to_perfrig() {
    let sandbox = Sandbox::new();
    let script = "trap 'echo >> got' TERM; rounds=$(seq 600); echo $$; \
        for i in $rounds; do sleep 0.05; [ -e stop ] && exit; done";
    let (mut perfrig, _) = sandbox.perfrig("run -- sh -c").arg(script).process_group(0).start();
    let got = || std::fs::read(sandbox.path("got")).map_or(0, |lines| lines.len());
    kill_process_group(pid(perfrig.id()), Signal::TERM).unwrap();
    wait_until("the first has arrived", || got() == 1);
    std::thread::sleep(std::time::Duration::from_millis(500));
    kill_process(pid(perfrig.id()), Signal::TERM).unwrap();
    wait_until("the second has arrived", || got() == 2);
    sandbox.put("stop", "");
    perfrig.wait().unwrap();
}

/// Starts perfrig in a session with a terminal of its own, and gives the keyboard's end.
fn on_terminal(sandbox: &Sandbox, script: &str) -> (Child, File) {
    let (keyboard, terminal) = crate::jobs::terminal::open();
    let mut command = sandbox.command("setsid");
    command.args(["--ctty", PERFRIG, "run", "-q", "-o", "out", "--", "sh", "-c", script]);
    command.stdin(terminal.try_clone().unwrap()).stdout(terminal);
    (command.spawn().unwrap(), keyboard)
}

#[test]
fn the_terminal_and_its_ctrl_c_are_the_programs() {
    let sandbox = Sandbox::with_probe();
    let script = "[ -t 0 ] && [ -t 1 ] && read -r mode < /dev/tty && exec ./probe $mode";
    let (mut perfrig, mut keyboard) = on_terminal(&sandbox, script);
    keyboard.write_all(b"signals\n").unwrap();
    // The echo of what was typed, then the probe's line.
    assert_eq!(BufReader::new(&keyboard).lines().take(2).map(Result::unwrap).count(), 2);
    keyboard.write_all(b"\x03").unwrap();
    assert_eq!(perfrig.wait().unwrap().code(), Some(1));
    assert_eq!(sandbox.report("out")["exit"]["code"], 1);
}

#[test]
fn a_signal_ends_the_program_and_the_passes() {
    let sandbox = Sandbox::new();
    sandbox.install("repeat");
    let mut run = sandbox.perfrig("run --strategy repeat -o out -- sh -c");
    let (perfrig, _) = run.arg("echo $$; exec sleep 30").start();
    kill_process(pid(perfrig.id()), Signal::TERM).unwrap();
    let ran = Ran::from(perfrig.wait_with_output().unwrap());
    assert_eq!(ran.status, Some(143));
    assert_has(&ran.stderr, "stopping after pass 1");
    assert_eq!(sandbox.report("out")["exit"]["signal"], 15);
}
