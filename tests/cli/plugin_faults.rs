//! A plugin that fails costs one line, and the measurement goes on.

use std::process::Command;

use crate::support::*;

/// Measures with `run`, and gives the one line that the fault cost.
#[track_caller]
fn one_warning(sandbox: &Sandbox, run: &mut Command) -> String {
    run.env("RUST_BACKTRACE", "1").args(["-q", "-o", "out", "--interval", "10ms", "--"]);
    let ran = run.args(["sh", "-c", "sleep 0.5; echo ran; exit 5"]).expect(5);
    assert_eq!(ran.stdout, "ran\n");
    assert!(ran.warnings().len() == 1 && ran.stderr.lines().count() == 1, "{}", ran.stderr);
    let report = sandbox.report("out");
    assert_eq!(report["warnings"].as_array().unwrap().len(), 1);
    assert!(
        report["program"]["cpu_time"]["caveats"].is_null()
            && value(&report["program"]["cpu_time"]) > 0.0
    );
    std::fs::remove_dir_all(sandbox.path("out")).unwrap();
    ran.stderr
}

fn with_fault(fault: &str, flags: &str) -> String {
    let sandbox = Sandbox::new();
    sandbox.install("trial");
    one_warning(&sandbox, sandbox.perfrig(&format!("run {flags}")).env("TRIAL_FAULT", fault))
}

/// Side by side, since each mostly waits.
fn at_each(places: &[&str], check: impl Fn(&str) + Sync) {
    std::thread::scope(|scope| places.iter().for_each(|place| drop(scope.spawn(|| check(place)))));
}

#[test]
fn it_panics() {
    let places =
        ["describe", "open", "attach", "first", "sample", "finish", "drop", "start", "read"];
    at_each(&places, |place| {
        let warning = with_fault(&format!("panic:{place}"), "");
        assert_has(&warning, "it panicked at tests/plugins/trial/src/lib.rs:");
        assert_has(&warning, "asked to, on two lines");
    });
}

#[test]
fn it_returns_an_error() {
    at_each(&["open", "attach", "first", "sample", "finish", "start", "read"], |place| {
        assert_has(&with_fault(&format!("error:{place}"), ""), "'trial': asked to");
    });
}

#[test]
fn it_hangs_in_a_sample() {
    at_each(&["first", "sample", "read"], |place| {
        assert_has(&with_fault(&format!("hang:{place}"), ""), "'trial': it hung in a sample");
    });
}

#[test]
#[ignore = "second tier: it waits 20 s"]
fn it_hangs_elsewhere() {
    at_each(&["describe", "open", "attach", "finish", "drop"], |place| {
        assert_has(&with_fault(&format!("hang:{place}"), ""), " while ");
    });
}

#[test]
fn a_hang_holds_up_no_other_source_and_marks_its_own_numbers() {
    let sandbox = Sandbox::new();
    sandbox.install("trial");
    let mut run = sandbox.perfrig("run -o out --interval 10ms -- sleep 1");
    let ran = run.env("TRIAL_FAULT", "hang:sample").expect(0);
    assert_has(&ran.stderr, "Trial.Samples (whole device)  2  [only the first ");
    if have("sh5util") {
        assert!(sandbox.extract("out", "Tasks")["ExactTime"].len() > 10);
    }
}

#[test]
fn a_strategy_fails_or_refuses() {
    for fault in ["panic:next", "error:next"] {
        assert_has(&with_fault(fault, "--strategy trial"), "going on without strategy 'trial'");
    }
    let sandbox = Sandbox::new();
    sandbox.install("trial");
    let mut run = sandbox.perfrig("run --strategy trial -- touch started");
    let ran = run.env("TRIAL_FAULT", "refuse:next").expect(125);
    assert_has(&ran.stderr, "strategy 'trial' cannot measure: asked to; do not ask");
    assert_eq!(sandbox.list("."), ["plugins"]);
}

#[test]
fn it_is_truncated() {
    let sandbox = Sandbox::new();
    let file = sandbox.install("load");
    let whole = std::fs::read(&file).unwrap();
    let padded = |length: usize| [&whole[..length], &vec![0; whole.len() - length]].concat();
    let cuts =
        [20, 100, 5000, whole.len() / 10, whole.len() - 1].map(|length| whole[..length].to_vec());
    for damaged in cuts.into_iter().chain([padded(5000), padded(whole.len() / 10)]) {
        std::fs::write(&file, damaged).unwrap();
        let ran = sandbox.run("plugins");
        assert_has(&ran.stderr, "load.so: it is truncated or damaged");
    }
    one_warning(&sandbox, &mut sandbox.perfrig("run --set load.file=x"));
}

#[test]
fn it_is_not_a_plugin() {
    let sandbox = Sandbox::new();
    sandbox.put("plugins/x.so", "text");
    assert_has(
        &one_warning(&sandbox, &mut sandbox.perfrig("run")),
        "x.so: it is not a shared library",
    );
    for (source, expected) in [
        (
            "__attribute__((constructor)) void die(void) { __builtin_trap(); }",
            "not a perfrig plugin",
        ),
        ("int perfrig_plugin_x = 1;", "another plugin interface"),
        ("char perfrig_plugin_x[4096] = {1};", "another plugin interface"),
        (
            "char perfrig_plugin_x[4096]; void gone(void); void f(void) { gone(); }",
            "cannot be loaded",
        ),
    ] {
        sandbox.put("x.c", source);
        sandbox.sh("cc -shared -fPIC -o plugins/x.so x.c");
        assert_has(&one_warning(&sandbox, &mut sandbox.perfrig("run")), expected);
    }
}

#[test]
fn it_has_another_abi_and_spoils_no_later_plugin() {
    let sandbox = Sandbox::new();
    sandbox.install("other-abi");
    sandbox.install("repeat");
    let warning = one_warning(&sandbox, &mut sandbox.perfrig("run --strategy repeat --times 1"));
    assert_has(&warning, "other-abi.so: it was built for another plugin interface");
}

#[test]
fn it_repeats_a_name() {
    let sandbox = Sandbox::new();
    sandbox.install("trial");
    let warning =
        |variable, value| one_warning(&sandbox, sandbox.perfrig("run").env(variable, value));
    assert_has(&warning("TRIAL_NAME", "task"), "the name 'task' is taken by a built-in plugin");
    assert_has(&warning("TRIAL_TABLE", "Tasks"), "'trial': another source gives table Tasks");
    sandbox.install("load");
    assert_has(&warning("TRIAL_NAME", "load"), "trial.so: the name 'load' is taken by ");
}
