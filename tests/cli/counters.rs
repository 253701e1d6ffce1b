//! The perf backend against `perf stat`. Hardware events are tested in the guests.

use crate::support::*;

#[test]
fn software_events_of_the_tree_agree_with_perf() {
    let Some(sandbox) = may_count().then(Sandbox::with_probe) else { return };
    sandbox.run("run -o out -- ./probe children 40");
    let report = sandbox.report("out");
    // The task clock misses the end of each process, and includes time that a hypervisor takes.
    let clock = value(event(&report, "task-clock")) * 1e-9 / value(&report["program"]["cpu_time"]);
    assert!((0.7..3.0).contains(&clock), "{clock}");
    let stored = &sandbox.read_json("out/counters.json")["groups"][0];
    assert_eq!([&stored["group"], &stored["counts"][3]["event"]], ["GENERIC", "page-faults"]);
    if have("perf") {
        let stat = sandbox.sh("perf stat -x, -e page-faults ./probe children 40");
        let faults: f64 = stat.stderr.split(',').next().unwrap().parse().unwrap();
        assert_near(stored["counts"][3]["raw"].as_f64().unwrap(), faults, 0.05 * faults);
    }
}

#[test]
fn an_ordinary_user_gets_no_false_zeros() {
    let sandbox = Sandbox::new();
    let ran = sandbox.perfrig_unprivileged("run -o out -- sleep 0.01").expect(0);
    let report = sandbox.report("out");
    let switches = event(&report, "context-switches");
    if paranoid() < 2 {
        return assert!(value(switches) >= 1.0);
    }
    assert!(switches.is_null());
    assert_has(&ran.stderr, &format!("kernel.perf_event_paranoid is {}", paranoid()));
    let faults = event(&report, "page-faults");
    assert!(faults.is_null() || faults["caveats"][0] == "user mode only", "{faults}");
}
