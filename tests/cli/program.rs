//! Measuring changes nothing for the program.

use crate::support::*;

#[test]
fn streams_and_status_are_the_programs() {
    let sandbox = Sandbox::new();
    let script = r#"printf 'a\0b' | "$PERFRIG" run -o out -- sh -c 'cat; echo own >&2; exit 42'"#;
    let ran = sandbox.shell(script).expect(42);
    assert_eq!(ran.stdout, "a\0b");
    assert!(ran.stderr.starts_with("own\n\nMeasured sh -c "), "{}", ran.stderr);
    assert_eq!(sandbox.report("out")["exit"]["code"], 42);
}

#[test]
fn report_prints_the_summary_of_the_run() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run("run -- sleep 0.05");
    let again = sandbox.run("report perfrig_sleep_initial_1x1");
    assert_eq!(ran.stderr, format!("\n{}", again.stdout));
    for label in ["Wall time", "CPU time", "Cores used", "Peak memory", "I/O"] {
        assert_has(&again.stdout, label);
    }
}

#[test]
fn the_program_inherits_what_perfrig_did() {
    let sandbox = Sandbox::new();
    let looks = [
        "env",
        "ls /proc/self/fd",
        "grep -E ^(Sig(Blk|Ign|Cgt)|Cpus_allowed|Umask|NSpgid|NSsid) /proc/self/status",
        "cat /proc/self/limits /proc/self/timerslack_ns",
    ];
    let starts = [r#"exec "$@""#, r#"exec env --ignore-signal --block-signal=USR2 "$@" <&- 7>&1"#];
    for (start, look) in starts.iter().flat_map(|start| looks.map(|look| (start, look))) {
        let output = |prefix: &[&str]| {
            let ran = sandbox.shell(start).arg("sh").args(prefix).args(look.split(' ')).expect(0);
            let lines = ran.stdout.lines().filter(|line| !line.starts_with("PERFRIG_RUNTIME="));
            lines.collect::<Vec<_>>().join("\n")
        };
        assert_eq!(output(&[PERFRIG, "run", "--"]), output(&[]), "{start}: {look}");
    }
}

#[test]
fn a_crash_still_leaves_results() {
    for (signal, number) in [("SEGV", 11), ("KILL", 9), ("ABRT", 6)] {
        let sandbox = Sandbox::with_probe();
        let script = format!("ulimit -c 0; ./probe burn 0.1; kill -{signal} $$");
        let ran = sandbox.perfrig("run -o out -- sh -c").arg(script).expect(128 + number);
        assert_has(&ran.stderr, &format!("ended by SIG{signal}"));
        let report = sandbox.report("out");
        assert_eq!(report["exit"]["signal"], number);
        assert_near(value(&report["program"]["cpu_time"]), 0.12, 0.02);
    }
}

#[test]
fn a_program_that_cannot_start_leaves_nothing() {
    let sandbox = Sandbox::new();
    sandbox.put("data", "text");
    sandbox.says("run -- no-such", 127, "cannot run 'no-such'");
    sandbox.says("run -- ./data", 126, "chmod +x");
    sandbox.perfrig("run -o out -- ./data").expect(126);
    assert_eq!(sandbox.list("."), ["data"]);
}

#[test]
fn a_closed_or_full_stderr_leaves_the_status_alone() {
    let sandbox = Sandbox::new();
    sandbox.shell(r#""$PERFRIG" run -- sh -c 'exit 3' 2>&-"#).expect(3);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    sandbox.perfrig("run -- false").stderr(writer).expect(1);
}

#[test]
fn arguments_after_the_program_are_its_own() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run("run -q echo -o x --strategy y --help");
    assert_eq!((&*ran.stdout, &*ran.stderr), ("-o x --strategy y --help\n", ""));
}

#[test]
fn reproduce_keeps_awkward_text_as_it_is() {
    use std::os::unix::ffi::OsStrExt;
    let sandbox = Sandbox::new();
    let place = sandbox.path("it's a $place");
    std::fs::create_dir(&place).unwrap();
    let words = [&b"a b"[..], b"", b"'\"", b"$(touch x) `id` *", b"two\nlines\x1b[2J", b"\xff\\"];
    let mut run = sandbox.perfrig("run -o first -t 3 --interval 20ms -- sh -c");
    run.args([r#"printf '[%s]' "$PWD" "$OMP_NUM_THREADS" "$OMP_PLACES" "$@" | od -c"#, "sh"]);
    run.args(words.map(std::ffi::OsStr::from_bytes)).current_dir(&place);
    let first = run.env("OMP_PLACES", "{0}, $x").env("API_TOKEN", "secret").expect(0);
    assert!(!first.stderr.contains('\x1b'));

    let script = place.join("first/reproduce.sh");
    assert!(!String::from_utf8_lossy(&std::fs::read(&script).unwrap()).contains("secret"));
    assert_eq!(sandbox.command(&script).env_remove("PERFRIG").expect(0).stdout, first.stdout);
    let [first, second] = ["first", "perfrig_sh_initial_1x3"]
        .map(|name| sandbox.read_json(&format!("it's a $place/{name}/experiment.json")));
    assert_eq!([&first["settings"], &first["command"]], [&second["settings"], &second["command"]]);
    sandbox.command(&script).args(["-o", "third", "--interval", "1"]).expect(0);
    assert!(place.join("third/series.h5").exists());
}
