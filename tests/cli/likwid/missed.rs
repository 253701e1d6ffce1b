//! Work that counters do not see is never shown as 0.

use serde_json::Value;

use super::simulated::{machine, pmu};
use super::{cells, total};
use crate::support::*;

fn two_cpus() -> Option<[u32; 2]> {
    let allowed: Vec<u32> = perfrig_machine::cpus::allowed(0).unwrap().into_iter().collect();
    allowed.first_chunk().copied().or_else(|| {
        skip("CPUs to move between");
        None
    })
}

/// With `./closed`, a copy of the probe that no ordinary user can read.
fn with_closed_probe() -> Sandbox {
    let sandbox = Sandbox::with_probe();
    sandbox.sh("cp probe closed; chmod 111 closed");
    sandbox.put("child", "./closed burn 0.8");
    sandbox.put("half", "./probe burn 0.3; ./closed burn 0.3");
    sandbox
}

#[track_caller]
fn assert_absent(section: &Value, reason: &str) {
    for name in ["TASK_CLOCK", "PAGE_FAULTS"] {
        let reasons = cells(section, name).iter().map(|cell| cell["absent"].as_str());
        reasons.for_each(|given| assert_has(given.unwrap_or(&section.to_string()), reason));
    }
    assert!(cells(section, "CPU time [s]").iter().all(|cell| cell["value"].is_null()));
}

#[test]
fn work_on_other_cpus_is_absent_or_has_its_share() {
    let Some([listed, other]) = two_cpus().filter(|_| may_count()) else { return };
    let sandbox = Sandbox::with_probe();
    sandbox.put("away", format!("exec taskset -c {other} ./probe burn 0.8"));
    sandbox.put(
        "both",
        format!("taskset -c {listed} ./probe burn 0.1; taskset -c {other} ./probe burn 0.3"),
    );
    let count = |words: &str| {
        let mut command = sandbox.perfrig(&format!("counters -c {listed} -g SOFTWARE {words}"));
        command.env("LIKWID_IGNORE_CPUSET", "1").expect(0)
    };
    let away = count("--format json sh away");
    assert_absent(&away.json()["results"][0], "CPUs that are not measured");
    assert_has(&away.stderr, "% of the CPU time was not counted");
    assert_has(&count("-O sh away").stdout, "\nTASK_CLOCK,SW0,-");
    let lines = count("-t 100ms sh away").stderr;
    assert_has(lines.lines().rfind(|line| line.starts_with("1 ")).unwrap(), " - - - -");

    let both = &count("--format json sh both").json()["results"][0];
    assert_near(both["events"][0]["missed_share"].as_f64().unwrap(), 0.75, 0.15);
    assert_eq!(both["metrics"][1]["missed_share"], both["events"][0]["missed_share"]);
    assert!(both["metrics"][0]["missed_share"].is_null() && total(both, "CPU time [s]") > 0.08);
    assert_has(&count("sh both").stdout, "| Missed CPU time [%] |");
    assert_has(&count("-O sh both").stdout, "TABLE,Group 1 Missed,SOFTWARE,4");

    let pinned = "counters -C N:0 -g SOFTWARE --format json ./probe burn 0.1";
    assert!(sandbox.run(pinned).json()["results"][0]["partial"].is_null());
}

#[test]
fn a_program_that_the_kernel_does_not_follow_has_no_counts() {
    if !needs("perf_event", paranoid() <= 2) {
        return;
    }
    let sandbox = with_closed_probe();
    let count = |words: &str| {
        let words = format!("counters -g SOFTWARE --format json {words}");
        sandbox.perfrig_unprivileged(&words).expect(0).json()
    };
    for words in ["./closed burn 0", "sh child", "-S 600ms ./closed burn 0.8"] {
        assert_absent(&count(words)["results"][0], "cannot be read");
    }
    let timeline = count("-t 100ms sh child")["timeline"].take();
    assert_absent(&timeline[timeline.as_array().unwrap().len() / 2]["results"], "cannot be read");
    let half = &count("sh half")["results"][0];
    assert_near(half["events"][0]["missed_share"].as_f64().unwrap(), 0.5, 0.2);

    // A program that sleeps has really done nothing.
    let sleeping = count("-t 100ms sleep 1")["timeline"].take();
    let is_zero =
        |line: &Value| cells(&line["results"], "TASK_CLOCK").iter().all(|cell| cell["raw"] == 0);
    assert!(sleeping.as_array().unwrap().iter().any(is_zero));
}

#[test]
fn many_forks_are_no_loss() {
    let Some(sandbox) = may_count().then(Sandbox::new) else { return };
    sandbox.sh(r#"cc -O1 -o memory "$0"/tests/programs/memory.c"#);
    for words in ["1 3000", "200 60"] {
        let words = format!("counters -g SOFTWARE --format json ./memory forks {words}");
        let section = &sandbox.run(&words).json()["results"][0];
        assert!(section["partial"].is_null() && total(section, "CPU time [s]") > 0.0, "{section}");
    }
}

#[test]
fn a_run_has_no_counts_or_samples_of_it_and_says_why() {
    if !needs("perf_event", paranoid() <= 2) {
        return;
    }
    let sandbox = with_closed_probe();
    let run = |directory: &str, words: &str| {
        sandbox.perfrig_unprivileged(&format!("run -o {directory} {words}")).expect(0);
        sandbox.report(directory)
    };
    for (directory, words) in
        [("1", "-- ./closed burn 0.3"), ("2", "-- sh child"), ("3", "-g SOFTWARE -- sh child")]
    {
        let report = run(directory, words);
        let counts =
            &sandbox.read_json(&format!("{directory}/counters.json"))["groups"][0]["counts"];
        assert!(counts.as_array().unwrap().iter().all(|count| count["raw"].is_null()), "{counts}");
        let unavailable = report["unavailable"].to_string();
        assert_has(&unavailable, "% of the CPU time was not counted");
        assert_has(&unavailable, "no samples of programs that are setuid or cannot be read");
    }
    for (directory, flags, name) in [("4", "", "task-clock"), ("5", "-g SOFTWARE", "TASK_CLOCK")] {
        let report = run(directory, &format!("{flags} -- sh half"));
        assert_has(&event(&report, name)["caveats"].to_string(), "partial: ");
    }
}

#[test]
fn a_thread_that_leaves_its_socket_gives_no_count_of_it() {
    if !needs("root", is_root()) || !needs("CPUs 0 and 1", two_cpus() == Some([0, 1])) {
        return;
    }
    let sandbox = machine("GenuineIntel", 6, 85, 7);
    sandbox.put("root/sys/devices/system/cpu/online", "0-1");
    for (cpu, file) in (0..2).flat_map(|cpu| ["core", "thread"].map(|kind| (cpu, kind))) {
        let place = format!("root/sys/devices/system/cpu/cpu{cpu}/topology");
        sandbox.put(&format!("{place}/{file}_siblings_list"), cpu);
        sandbox.put(&format!("{place}/physical_package_id"), cpu);
    }
    let rapl = "cpumask=0,1 events/energy-pkg=event=0 events/energy-pkg.scale=1e-9";
    pmu(&sandbox, "power", 1, "event=config:0-7", rapl);
    let source = "#include \"perfrig-marker.h\"\nint sched_setaffinity(int, long, long *);\n\
        int main() { perfrig_region_start(\"stays\"); perfrig_region_stop(\"stays\");\n\
        perfrig_region_start(\"moves\"); sched_setaffinity(0, 8, &(long){2});\n\
        perfrig_region_stop(\"moves\"); }";
    sandbox.put("moving.c", source);
    let script = r#""$PERFRIG" counters --write-headers . && cc moving.c -ldl &&
        "$PERFRIG" counters --sysroot root -m -g ENERGY --format json taskset -c 0 ./a.out"#;
    let regions = sandbox.sh(script).json()["results"].take();
    assert!(total(&regions[0], "PWR_PKG_ENERGY") > 0.0);
    assert_has(&cells(&regions[1], "PWR_PKG_ENERGY")[0].to_string(), "moved to another socket");
}
