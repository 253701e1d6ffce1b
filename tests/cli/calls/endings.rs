//! A profile is there however the program ends.

use rustix::process::{Pid, Signal, kill_process};

use super::*;

fn assert_open_calls_were_closed(tree: &Tree) {
    tree.assert_paths("main=1 main/leaf=1 main/ending=1");
    let [time, longest] = ["time", "max_time"].map(|metric| tree.sum(metric, "main/ending"));
    assert!((0.1..30.0).contains(&time) && time == longest, "{time} {longest}");
}

#[test]
fn a_crash_leaves_an_incomplete_profile() {
    let sandbox = built("gcc -O2 -pthread src/flow.c -o flow");
    for (how, status, why) in [
        ("segv", 139, "flow was ended by SIGSEGV"),
        ("abort", 134, "flow was ended by SIGABRT"),
        ("_exit", 0, "flow ended without its exit handlers, as by _exit or exec"),
        ("exit", 3, ""),
    ] {
        let (ran, tree) = measure(&sandbox, &format!("-- ./flow end {how}"), status);
        assert_open_calls_were_closed(&tree);
        assert_eq!(tree.says("incomplete"), why);
        assert_has(&ran.stderr, why);
    }
}

#[test]
fn a_kill_leaves_an_incomplete_profile() {
    let sandbox = built("gcc -O2 -pthread src/flow.c -o flow");
    for (signal, name) in [(Signal::TERM, "SIGTERM"), (Signal::KILL, "SIGKILL")] {
        let (mut perfrig, program) =
            sandbox.perfrig(&format!("run -o {name} -- ./flow end wait")).start();
        kill_process(Pid::from_raw(program).unwrap(), signal).unwrap();
        assert_eq!(perfrig.wait().unwrap().code(), Some(128 + signal.as_raw()));
        let tree = Tree::read(&sandbox, name);
        assert_open_calls_were_closed(&tree);
        assert_has(tree.says("incomplete"), name);
    }
}

#[test]
fn the_profile_is_recovered_when_perfrig_is_killed_too() {
    let sandbox = built("gcc -O2 -pthread src/flow.c -o flow");
    let (mut perfrig, program) = sandbox.perfrig("run -o out -- ./flow end wait").start();
    perfrig.kill().and_then(|()| perfrig.wait()).unwrap();
    kill_process(Pid::from_raw(program).unwrap(), Signal::KILL).unwrap();
    assert_has(&sandbox.run("report out").stdout, "until perfrig was killed");
    assert_open_calls_were_closed(&Tree::read(&sandbox, "out"));
}

#[test]
fn a_scripts_programs_end_when_they_do_and_may_be_deleted() {
    let sandbox = built("gcc -O2 -pthread src/flow.c -o flow");
    sandbox.put("script", "./flow end segv; rm flow; sleep 1");
    let (_, tree) = measure(&sandbox, "-- sh script", 0);
    assert_open_calls_were_closed(&tree);
    let wall = value(&sandbox.report("out")["program"]["wall_time"]);
    assert!(tree.sum("total", "main") < wall - 0.8);
    assert_has(tree.says("incomplete"), "flow ended without its exit handlers");
}

#[test]
fn a_daemon_that_the_program_leaves_does_not_make_its_profile_incomplete() {
    let sandbox = Sandbox::new();
    let child = r#"close(1); close(2); execlp("sleep", "sleep", "3", (char *)0);"#;
    let main = format!("int main(void) {{ if (!fork()) {{ {child} }} usleep(100000); }}");
    sandbox.put("daemon.c", format!("#include <unistd.h>\n{main}"));
    sandbox.run("instrument gcc -O2 daemon.c -o daemon");
    assert_eq!(measure(&sandbox, "-- ./daemon", 0).1.says("incomplete"), "");
}

#[test]
fn limits_on_memory_and_files_never_stop_the_program() {
    let sandbox = built("gcc -O2 -pthread src/flow.c -o flow");
    for (limit, directory) in [("-f 4000", "small"), ("-v 2000000", "narrow")] {
        let script =
            format!(r#"ulimit {limit}; exec "$PERFRIG" run -o {directory} -- ./flow threads 20 3"#);
        let status = sandbox.shell(&script).output().unwrap().status.code();
        assert_eq!(sandbox.report(directory)["exit"]["code"], 0);
        let tree = Tree::read(&sandbox, directory);
        assert_eq!(status, Some(if tree.visits_of("leaf") < 240 { 125 } else { 0 }));
        assert_eq!(tree.visits_of("leaf") < 240, tree.says("incomplete").contains("no memory"));
    }
}
