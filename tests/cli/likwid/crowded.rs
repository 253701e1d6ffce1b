//! Markers and call paths when counters or descriptors are scarce.

use serde_json::Value;

use super::cells;
use super::simulated::*;
use crate::calls::Tree;
use crate::support::*;

const DETAILED: &str = r#""$PERFRIG" run --strategy detailed --filter none -o out"#;

/// Makes `./marked` and the instrumented `./crowd`, of one source.
fn build(sandbox: &Sandbox) {
    sandbox.put("none", "");
    let script = r#"cc -shared -fPIC -o pmu.so "$FROM/small_pmu.c" -ldl &&
        "$PERFRIG" counters --write-headers . && set -- -O1 -I. -pthread "$FROM/calls/crowd.c" -ldl &&
        cc "$@" -o marked && "$PERFRIG" instrument cc "$@" -o crowd"#;
    sandbox.sh(&format!(r#"FROM=$0/tests/programs; {script}"#));
}

/// Every event of the region has counted each thread's ten page faults.
#[track_caller]
fn assert_region_is_whole(section: &Value, threads: usize) {
    for event in section["events"].as_array().unwrap() {
        let counted = cells(section, event["name"].as_str().unwrap());
        assert_eq!(counted.len(), threads);
        counted.iter().for_each(|cell| assert_near(value(cell), 12.0, 2.0));
    }
}

/// `name` is an event of `group`, which does not fit the PMU that `machine` is given.
fn check_small_pmu(machine: &Sandbox, group: &str, name: &str) {
    build(machine);
    let run = |script: &str| {
        let mut command = machine.shell(&format!("export LD_PRELOAD=$PWD/pmu.so; {script}"));
        command.env("FREE_COUNTERS", "6").env("PERFRIG_SYSROOT", machine.path("root")).expect(0)
    };
    run(&format!(r#""$PERFRIG" counters -m -g {group} -o marked.json ./marked 2 0"#));
    assert_region_is_whole(&machine.read_json("marked.json")["results"][0], 2);

    let ran = run(&format!("{DETAILED} -g {group} -g L2CACHE -- ./crowd 50 0"));
    assert_has(&ran.stderr, &format!("group {group} is counted only for the whole program"));
    let report = machine.report("out");
    let whole = report["counters"].as_array().unwrap().iter().find(|entry| entry["group"] == group);
    let events = whole.unwrap()["events"].as_array().unwrap();
    assert!(value(events.iter().find(|event| event["name"] == name).unwrap()) > 500.0);
    assert!(!whole.unwrap()["metrics"].as_array().unwrap().is_empty());
}

#[test]
fn a_group_that_the_nmi_watchdog_leaves_no_room_for_is_counted() {
    if !may_count() {
        return;
    }
    let skylake = machine("GenuineIntel", 6, 85, 4);
    pmu(&skylake, "cpu", 4242, INTEL_CORE, "");
    check_small_pmu(&skylake, "FLOPS_DP", "FP_ARITH_INST_RETIRED_SCALAR_DOUBLE");
    // A group that fits still goes to the call paths.
    let misses = Tree::read(&skylake, "out").sum("L2_RQSTS_MISS", "THREADS/worker/touch");
    assert_near(misses, 550.0, 50.0);
}

#[test]
fn events_that_need_the_same_counter_are_counted() {
    if !may_count() {
        return;
    }
    let power11 = machine("", 0, 0, 0);
    power11.put("root/proc/cpuinfo", "cpu\t: Power11\nrevision\t: 2.0 (pvr 0082 0200)");
    pmu(&power11, "cpu", 4242, "event=config:0-59", "");
    check_small_pmu(&power11, "BRANCH", "PM_BR_MPRED_CMPL");
}

#[test]
fn threads_find_descriptors_and_the_program_keeps_its_limit() {
    let Some(sandbox) = may_count().then(Sandbox::new) else { return };
    build(&sandbox);
    let hard = rustix::process::getrlimit(rustix::process::Resource::Nofile).maximum;
    for (limit, threads, files) in [("-n 1024", 384, 500), ("-Sn 1024", 1100, 650)] {
        if hard.is_some_and(|hard| hard < 4 * threads as u64) {
            return skip("a hard limit of 4,400 descriptors");
        }
        let run = |command: &str| {
            let script = format!("rm -rf out; ulimit {limit}; {command} {threads} {files}");
            assert_has(&sandbox.sh(&script).stdout, "limit 1024\n");
        };
        run(r#""$PERFRIG" counters -m -g page-faults:SW0 -o marked.json ./marked"#);
        let region = &sandbox.read_json("marked.json")["results"][0];
        let counted = cells(region, "page-faults").iter().filter(|cell| value(cell) >= 10.0);
        assert_eq!(counted.count(), threads);

        run(&format!("{DETAILED} -g minor-faults -- ./crowd"));
        let faults = Tree::read(&sandbox, "out").sum("minor-faults", "THREADS/worker/touch");
        assert_near(faults / threads as f64, 11.0, 1.0);
    }
    let script = format!("rm -rf out; ulimit -n 128; {DETAILED} -g minor-faults -- ./crowd 200 20");
    assert_has(&sandbox.sh(&script).stderr, "raise ulimit -n");
}

#[test]
fn a_preloaded_fcntl_may_use_much_stack() {
    let Some(sandbox) = may_count().then(Sandbox::new) else { return };
    build(&sandbox);
    let script = r#"cc -shared -fPIC -o deep.so "$0"/tests/programs/deep_fcntl.c"#;
    sandbox.sh(script);
    let markers = r#""$PERFRIG" counters -m -g page-faults:SW0 ./marked"#;
    for command in [markers, &format!("{DETAILED} -g minor-faults -- ./crowd")] {
        let script = format!("ulimit -Sn 256; LD_PRELOAD=$PWD/deep.so {command} 4 1");
        assert_has(&sandbox.sh(&script).stdout, "limit 256\n");
    }
}

#[test]
fn a_run_opens_more_events_than_its_soft_limit_allows() {
    let Some(sandbox) = may_count().then(Sandbox::new) else { return };
    let events: Vec<_> = (0..60).map(|at| format!("software/config=2/:EVENT{at}")).collect();
    sandbox.put("limit", "ulimit -Sn");
    let script =
        format!(r#"ulimit -Sn 64; "$PERFRIG" run -o out -g {} -- sh limit"#, events.join(","));
    assert_eq!(sandbox.sh(&script).stdout, "64\n");
    let counts = sandbox.read_json("out/counters.json")["groups"][0]["counts"].take();
    let is_counted = |count: &&Value| count["raw"].as_u64() > Some(0);
    assert!(counts.as_array().unwrap().iter().filter(is_counted).count() >= 60, "{counts}");
}
