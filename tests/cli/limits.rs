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
    if is_root() {
        limited.args(["--reuid=65534", "--regid=65534", "--clear-groups"]);
    }
    limited.args(["prlimit", "--nproc=1"]).arg(run.get_program());
    assert_has(&limited.args(["run", "sh", "-c", "exit 7"]).expect(7).stderr, "runs unmeasured");
}

#[test]
fn call_paths_stay_within_a_limit_on_addresses() {
    let sandbox = built("cc -O1 -w -pthread src/flow.c -o flow");
    under(&sandbox, "-v 120000", "run -q --no-throttle -o out -- ./flow branch 19", 0);
    assert_has(Tree::read(&sandbox, "out").says("collapsed"), "ulimit -v");
}
