//! The first finding names the cause and its line, and a healthy twin has none.

use super::*;

/// `$TWIN` is the argument that makes the program healthy.
#[track_caller]
fn assert_planted(script: &str, check: &str, functions: &[&str], words: &[&str]) {
    let Some(sandbox) = with_causes() else { return };
    let places = Vec::from_iter(functions.iter().map(|name| place(&sandbox, "causes.c", name)));
    let parts = places.iter().map(String::as_str).chain(words.iter().copied());
    measure(&sandbox, script).assert_cause(check, &Vec::from_iter(parts.chain(["can save"])));
    if script.contains("$TWIN") {
        measure(&sandbox, &format!("TWIN=healthy; {script}")).assert_healthy();
    }
}

#[test]
fn a_lock_is_named_with_its_waiter_and_its_holder() {
    if has_two_cpus() {
        let script = "$RUN -t 2 ./causes lock $TWIN";
        assert_planted(script, "locks", &["update", "rehash"], &["table_lock"]);
    }
}

#[test]
fn a_lock_that_is_taken_for_each_item_is_found() {
    if has_two_cpus() {
        assert_planted("$RUN ./causes brief-lock $TWIN", "locks", &[], &["tally (causes.c:"]);
    }
}

#[test]
fn more_threads_than_cpus_on_one_lock_are_not_just_crowded() {
    if has_two_cpus() {
        assert_planted("$RUN -t 4 ./causes hogged-lock", "locks", &["hog"], &["table_lock"]);
    }
}

#[test]
fn a_spin_lock_is_a_lock() {
    if has_two_cpus() {
        assert_planted("$RUN ./causes spin $TWIN", "locks", &["update_spinning"], &["spin"]);
    }
}

#[test]
fn a_sleep_under_a_lock_is_one_finding() {
    let script = "$RUN ./causes sleep-in-lock";
    assert_planted(script, "locks", &["refresh", "fetch"], &["Release the lock"]);
}

#[test]
fn a_lock_of_the_cpp_library_is_placed_in_the_users_code() {
    let build = "c++ -O2 -g -pthread -o cache cache.cpp";
    let Some(sandbox) = built(build).filter(|_| has_two_cpus()) else { return };
    let line = line_of(&sandbox, "cache.cpp", "Cache::insert");
    measure(&sandbox, "$RUN ./cache").assert_cause("locks", &["Cache::insert", &line]);
    measure(&sandbox, "$RUN ./cache healthy").assert_healthy();
}

#[test]
fn a_file_lock_is_named_with_its_file() {
    let holder = "flock ledger sh -c ': >held; sleep 2' & until [ -e held ]; do sleep 0.01; done";
    let script = format!(r#"[ "$TWIN" ] || {{ {holder}; }}; $RUN ./causes file-lock"#);
    if have("flock") {
        assert_planted(&script, "locks", &["append"], &["ledger"]);
    }
}

#[test]
fn a_producer_that_sleeps_is_blamed_and_not_its_consumer() {
    assert_planted("$RUN ./causes slow-giver", "sleep", &["give_items"], &[]);
}

#[test]
fn threads_that_take_turns_are_found() {
    if has_two_cpus() {
        assert_planted("$RUN ./causes turns $TWIN", "turns", &["take_turns", "solve"], &[]);
    }
}

#[test]
fn uneven_work_before_a_barrier_is_found() {
    if has_two_cpus() {
        assert_planted("$RUN ./causes barrier $TWIN", "turns", &["meet", "solve"], &["barrier"]);
    }
}

#[test]
fn polling_is_found() {
    assert_planted("$RUN ./causes sleep $TWIN", "sleep", &["await_result"], &["usleep"]);
    assert_planted("$RUN ./causes poll $TWIN", "io", &["await_event"], &["timeout"]);
}

#[test]
fn without_debug_information_the_function_is_named() {
    let Some(sandbox) = built("cc -O1 -pthread -o causes causes.c") else { return };
    measure(&sandbox, "$RUN ./causes sleep").assert_cause("sleep", &["await_result", "with -g"]);
}

#[test]
fn a_child_that_sleeps_is_one_finding_at_the_line_that_waits() {
    assert_planted("$RUN ./causes child $TWIN", "child", &["convert"], &["sleep"]);
    let Some(sandbox) = with_causes() else { return };
    measure(&sandbox, "$RUN ./causes workers").assert_healthy();
}

#[test]
fn input_that_comes_late_is_found() {
    let script = r#"{ [ "$TWIN" ] || sleep 2; } | $RUN ./causes input"#;
    assert_planted(script, "pipe", &["load"], &["outside the job"]);
}

#[test]
fn a_pipelines_slowest_stage_is_named() {
    let script = r#"cp causes filter
        $RUN sh -c "./causes produce $TWIN | ./filter consume""#;
    assert_planted(script, "pipe", &["solve", "emit"], &["waits for filter"]);
}

#[test]
fn a_script_that_polls_or_starts_many_commands_is_found() {
    let Some(sandbox) = built("true") else { return };
    measure(&sandbox, "$RUN ./steps.sh poll").assert_cause("sleep", &["steps.sh"]);
    measure(&sandbox, "$RUN ./steps.sh short").assert_cause("child", &["1,000 of them ran expr"]);
}

#[test]
fn threads_that_were_asked_for_and_never_worked_are_found() {
    if !has_two_cpus() {
        return;
    }
    for asking in ["$RUN -t 2", "OMP_NUM_THREADS=2 $RUN"] {
        let script = format!("{asking} ./causes serial");
        assert_planted(&script, "idle_cores", &["solve"], &["never started", "-fopenmp"]);
    }
    let Some(sandbox) = built("cc -O1 -g -fopenmp -o causes causes.c") else { return };
    let work = place(&sandbox, "causes.c", "solve");
    measure(&sandbox, "$RUN -t 2 ./causes serial").assert_cause("idle_cores", &[&work]);
    measure(&sandbox, "$RUN -t 2 ./causes serial healthy").assert_healthy();
}

#[test]
fn a_large_share_without_a_known_cause_is_a_finding() {
    let Some(sandbox) = with_causes() else { return };
    let measured = measure(&sandbox, "$RUN ./causes kernel");
    assert_eq!(measured.report["findings"][0]["check"], "unexplained", "{}", measured.ran.stderr);
    assert_has(&measured.report["findings"][0].to_string(), "draw (causes.c:");
}

#[test]
fn a_busy_machine_is_told_of_but_does_not_hide_a_fault() {
    let Some(sandbox) = with_causes() else { return };
    let cpu = perfrig_machine::cpus::allowed(0).unwrap().pop_last().unwrap();
    let beside_other_work = |mode: &str| {
        let script = format!(
            "taskset -c {cpu} sh -c 'until [ -e over ]; do :; done' &
             taskset -c {cpu} $RUN ./causes {mode}; : >over; wait; rm over"
        );
        measure(&sandbox, &script)
    };
    let starved = beside_other_work("compute");
    starved.assert_healthy();
    assert_eq!(starved.report["findings"][0]["check"], "contention", "{}", starved.ran.stderr);
    assert!(starved.seconds("no_cpu") > 0.3 * starved.wall(), "{}", starved.ran.stderr);
    beside_other_work("child").assert_cause("child", &[]);
}
