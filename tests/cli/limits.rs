//! A program that runs under a limit by itself runs under perfrig too.

use crate::calls::{Tree, built};
use crate::support::*;

fn under(sandbox: &Sandbox, limit: &str, command: &str, status: i32) -> Ran {
    let mut bash = sandbox.command("bash");
    bash.args(["-c", &format!(r#"rm -rf out; ulimit {limit}; exec "$PERFRIG" {command}"#)]);
    bash.expect(status)
}

#[test]
fn a_modest_limit_costs_no_result() {
    let sandbox = Sandbox::with_probe();
    // Where malloc's arenas would just fit, they would leave no room for anything else.
    let addresses = (120..=200).step_by(8).map(|megabytes| format!("-v {megabytes}000"));
    for limit in addresses.chain(["-d 40000", "-n 40", "-s 64", "-l 0"].map(Into::into)) {
        let ran = under(&sandbox, &limit, "run -q -o out -- sh -c './probe burn 0.1; exit 7'", 7);
        assert_eq!(ran.stderr, "", "{limit}");
        assert!(sandbox.path("out/report.html").exists(), "{limit}");
    }
}

#[test]
fn a_limit_that_leaves_no_room_to_measure_leaves_the_program_running() {
    let sandbox = Sandbox::new();
    for limit in ["-d 8000", "-n 8"] {
        let ran = under(&sandbox, limit, "run -t 3 -o out -- sh -c 'exit $OMP_NUM_THREADS'", 3);
        assert_has(&ran.stderr, "runs unmeasured");
        assert!(!sandbox.path("out").exists());
    }
    // Root has no limit on processes.
    let run = sandbox.perfrig_unprivileged("");
    let mut limited = sandbox.command("setpriv");
    // Only a user who has no other process can count on room for some.
    let (limit, script) = match is_root() {
        true => ("--nproc=10", "true | true | true | true | sleep 0.1 && exit 7"),
        false => ("--nproc=1", "exit 7"),
    };
    if is_root() {
        limited.args(["--reuid=64999", "--regid=64999", "--clear-groups"]);
    }
    limited.args(["prlimit", limit]).arg(run.get_program()).args(["run", "sh", "-c", script]);
    assert_has(&limited.expect(7).stderr, "runs unmeasured: ulimit -u");
}

#[test]
fn call_paths_stay_within_a_limit_on_addresses() {
    let sandbox = built("cc -O1 -w -pthread src/flow.c -o flow");
    under(&sandbox, "-v 120000", "run -q --no-throttle -o out -- ./flow branch 19", 0);
    assert_has(Tree::read(&sandbox, "out").says("collapsed"), "ulimit -v");
}

#[test]
fn call_paths_that_a_limit_on_file_size_cuts_are_no_success() {
    let sandbox = built("cc -O1 -w -pthread src/flow.c -o flow");
    for limit in ["-f 100", "-f 2000"] {
        let ran = under(&sandbox, limit, "run --no-throttle -o out -- ./flow branch 15", 125);
        assert_has(&ran.stderr, "raise ulimit -f");
        assert!(!ran.stderr.contains("--path-limit") && !ran.stderr.contains("-static"), "{limit}");
    }
}

#[test]
fn a_perfrig_that_runs_out_of_memory_waits_for_the_program() {
    let sandbox = Sandbox::new();
    for (own, status) in [(7, 7), (0, 125)] {
        // That is how Rust ends when an allocation fails.
        let script = format!("sleep 0.2; kill -ABRT $PPID; sleep 0.3; exit {own}");
        let ran = under(&sandbox, "-v 900000", &format!("run -o out -- sh -c '{script}'"), status);
        assert_has(&ran.stderr, "out of memory");
    }
}
