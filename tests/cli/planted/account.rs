//! The kinds of time, against the programs' own clocks and against strace.

use super::*;

impl Measured {
    /// A program's clock cannot tell its wait from the wait for a CPU that follows it.
    #[track_caller]
    fn assert_waited(&self, kind: &str, by_its_clock: f64) {
        let (seconds, slack) = (self.seconds(kind), 0.05 + 0.1 * by_its_clock);
        let is_near = seconds <= by_its_clock + slack
            && seconds + self.seconds("no_cpu") >= by_its_clock - slack
            && seconds >= 0.3 * by_its_clock;
        assert!(is_near, "{kind} is not {by_its_clock} s:\n{}", self.ran.stderr);
    }

    fn own_clock(&self) -> f64 {
        self.ran.stdout.trim().parse().unwrap()
    }
}

#[test]
fn the_summary_opens_with_the_account_and_the_json_has_every_kind() {
    let Some(sandbox) = with_causes() else { return };
    let measured = measure(&sandbox, "$RUN ./causes sleep");
    let kinds = measured.report["time_spent"].as_array().unwrap().iter();
    assert_eq!(
        Vec::from_iter(kinds.map(|part| part["kind"].as_str().unwrap())).join(" "),
        "compute kernel memory mpi openmp io locks sleep gpu no_cpu other"
    );
    let first = measured.ran.stderr.split("\n\n").find(|part| !part.contains("Measured ")).unwrap();
    assert!(first.starts_with("Where the time went"), "{}", measured.ran.stderr);
    for shown in [first, &sandbox.read("out/report.html")] {
        assert_has(shown, &place(&sandbox, "causes.c", "await_result"));
        assert_has(shown, &place(&sandbox, "causes.c", "solve"));
    }
    assert!(!measured.ran.stderr.contains("\nPrograms\n"));
}

#[test]
fn waits_and_work_match_the_programs_own_clocks() {
    let Some(sandbox) = with_causes() else { return };
    for (script, kind, work) in [
        ("$RUN ./causes sleep", "sleep", 0.4),
        ("$RUN ./causes child", "sleep", 0.6),
        ("$RUN ./causes poll", "io", 0.6),
        ("sleep 1.5 | $RUN ./causes input", "io", 0.6),
    ] {
        let measured = measure(&sandbox, script);
        measured.assert_waited(kind, measured.own_clock());
        assert_near(measured.seconds("compute") + measured.seconds("kernel"), work, 0.2 * work);
    }
    let measured = measure(&sandbox, "$RUN ./causes lock");
    measured.assert_waited("locks", measured.own_clock() / 2.0);
}

#[test]
fn sleeping_matches_what_strace_sees() {
    let Some(sandbox) = with_causes().filter(|_| may_trace()) else { return };
    let traced = sandbox.sh("strace -cw -e trace=clock_nanosleep ./causes sleep").stderr;
    let row = traced.lines().find(|line| line.ends_with("clock_nanosleep")).unwrap();
    let by_strace: f64 = row.split_whitespace().nth(1).unwrap().parse().unwrap();
    // That was another run, in which the 40 sleeps may have been followed by other waits for a CPU.
    let measured = measure(&sandbox, "$RUN ./causes sleep");
    assert!(by_strace >= 0.8 && measured.seconds("sleep") < by_strace + 0.1, "{traced}");
    measured.assert_waited("sleep", by_strace.min(0.9));
}

#[test]
fn idle_helpers_do_not_hide_the_worker() {
    let Some(sandbox) = with_causes() else { return };
    let measured = measure(&sandbox, "$RUN ./causes helpers");
    assert_near(measured.seconds("compute") + measured.seconds("kernel"), 0.8, 0.15);
    measured.assert_healthy();
}

#[test]
fn a_scripts_programs_are_counted() {
    let Some(sandbox) = with_causes() else { return };
    let measured = measure(&sandbox, "$RUN ./steps.sh healthy");
    let programs = measured.report["programs"].as_array().unwrap();
    assert_eq!((&programs[0]["command"], &programs[0]["started"]), (&"causes".into(), &2.into()));
    assert_near(number(&programs[0]["cpu_seconds"]), 1.6, 0.15);
    assert_has(&measured.ran.stderr, "\nPrograms\n  Command ");
    measured.assert_healthy();
}

#[test]
fn idle_threads_of_openmp_count_wherever_they_were_asked_for() {
    let Some(sandbox) = built("cc -O1 -g -fopenmp -o team team.c") else { return };
    for start in ["$RUN -t 2", "OMP_NUM_THREADS=2 $RUN", "$RUN -- env OMP_NUM_THREADS=2,1"] {
        let measured = measure(&sandbox, &format!("{start} ./team"));
        assert!(measured.seconds("openmp") > 0.35 * measured.wall(), "{}", measured.ran.stderr);
    }
}
