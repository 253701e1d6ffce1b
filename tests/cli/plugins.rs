//! Plugins that work: loading, listing, options, several roles and several passes.

use crate::support::*;

fn names(command: &mut std::process::Command) -> Vec<String> {
    let listed = command.expect(0).json();
    listed
        .as_array()
        .unwrap()
        .iter()
        .map(|plugin| plugin["name"].as_str().unwrap().into())
        .collect()
}

#[test]
fn every_plugin_of_the_workspace_is_built_in() {
    let kinds = ["sources", "backends", "profilers", "strategies"]
        .map(|kind| checkout().join("plugins").join(kind));
    let mut crates: Vec<_> =
        kinds.iter().flat_map(perfrig_machine::entries).map(|entry| entry.0).collect();
    for (file, path) in perfrig_machine::entries(checkout().join("plugins/checks/standard/src")) {
        let is_check = std::fs::read_to_string(path).unwrap().contains("impl Check for");
        crates.extend(is_check.then(|| file.replace(".rs", "")));
    }
    // These two crates hold several plugins each.
    crates.retain(|name| name != "perf" && name != "standard");
    crates.extend(["arm", "power", "x86-perf", "detailed", "finetuned", "initial"].map(Into::into));
    crates.sort();
    assert_eq!(names(&mut Sandbox::new().perfrig("plugins list --format json")), crates);
}

#[test]
fn a_loaded_source_shows_everywhere() {
    let sandbox = Sandbox::new();
    sandbox.install("load");
    assert_has(&sandbox.run("plugins").stdout, "plugins/load.so");
    assert_has(&sandbox.run("plugins info load").stdout, "OneMinute  gauge  node  tasks");
    assert_has(&sandbox.run("run --help").stdout, "--set load.file=PATH");
    assert_has(&sandbox.run("doctor").stdout, "load: table Load");

    sandbox.put("loadavg", "2.50 1.00 1.00 1/100 999");
    let mut run = sandbox.perfrig("run -o out --set");
    let ran =
        run.arg(format!("load.file={}", sandbox.path("loadavg").display())).arg("true").expect(0);
    assert_has(&ran.stderr, "Load.OneMinute (whole node)  mean 2.50 tasks, peak 2.50 tasks");
    if have("h5dump") {
        assert_has(
            &sandbox.command("h5dump").arg("out/series.h5").expect(0).stdout,
            "\"OneMinute\"",
        );
    }
}

#[test]
fn plugins_come_from_the_data_directory_and_never_the_current_one() {
    let sandbox = Sandbox::new();
    std::fs::rename(sandbox.install("load"), sandbox.path("load.so")).unwrap();
    let list = || names(sandbox.perfrig("plugins --format json").env("PERFRIG_PLUGIN_PATH", ":"));
    assert!(!list().contains(&"load".into()));
    sandbox.sh("mkdir -p .local/share/perfrig/plugins; mv load.so .local/share/perfrig/plugins");
    assert!(list().contains(&"load".into()));
}

#[test]
fn a_strategys_options_are_flags_of_run() {
    let sandbox = Sandbox::new();
    sandbox.install("repeat");
    let help = sandbox.run("run --strategy repeat --help").stdout;
    assert_has(&help, "--times <INTEGER>");
    sandbox.says("run --times 2 -- true", 2, "needs '--strategy repeat'");
    let ran = sandbox.perfrig("run --strategy=repeat --times two -- true").expect(2);
    assert_has(&ran.stderr, "--times: repeat.times cannot be 'two'; give a whole number");
    let ran = sandbox.run("run --times 2 --strategy repeat -- printenv REPETITION");
    assert_eq!(ran.stdout, "1\n2\n");
    let again = sandbox.command("perfrig_printenv_repeat_1x1/reproduce.sh").expect(0);
    assert_eq!(again.stdout, "1\n2\n");
}

#[test]
fn the_top_level_shows_the_pass_that_the_strategy_names() {
    let sandbox = Sandbox::new();
    sandbox.install("repeat");
    let script = "[ $REPETITION = 2 ] || sleep 0.5; exit $((REPETITION - 1))";
    sandbox.perfrig("run --strategy repeat -o out -- sh -c").arg(script).expect(1);
    assert_eq!(sandbox.list("out/passes"), ["1", "2", "3"]);
    let files = ["counters.json", "experiment.json", "reproduce.sh", "series.h5"];
    assert_eq!(sandbox.list("out/passes/3"), files);
    assert_eq!(sandbox.report("out")["program"], sandbox.report("out/passes/2")["program"]);
    assert_eq!(sandbox.report("out/passes/3")["exit"]["code"], 2);
    sandbox.sh("cmp out/series.h5 out/passes/2/series.h5");
}

#[test]
fn every_pass_reads_the_same_input_or_does_not_run() {
    let sandbox = Sandbox::new();
    sandbox.install("repeat");
    let run = r#""$PERFRIG" run --strategy repeat -- wc -l"#;
    let ran = sandbox.sh(&format!("seq 9 > in; {{ read -r header; {run}; }} < in"));
    assert_eq!((&*ran.stdout, ran.warnings().len()), ("8\n8\n8\n", 0));
    for writer in ["seq 9", "{ sleep 0.5; seq 9; }", "seq 900000"] {
        let ran = sandbox.shell(&format!("{writer} | {run}")).expect(125);
        assert_eq!(ran.stdout.lines().count(), 1, "{writer}");
        assert_has(&ran.stderr, "standard input is a pipe that has been read");
    }
    let unread = r#"seq 9 | { sleep 0.5; "$PERFRIG" run --strategy repeat -- echo; cat; }"#;
    assert_eq!(sandbox.shell(unread).expect(0).stdout.lines().count(), 3 + 9);
}

#[test]
fn one_plugin_has_three_roles_sets_variables_and_leaves_files() {
    let sandbox = Sandbox::new();
    sandbox.install("trial");
    let mut run = sandbox.perfrig("run --strategy trial --wide -o out -- sh -c");
    let ran = run.arg(r#"echo "$OMP_NUM_THREADS" > "$TRIAL_LOG""#).expect(0);
    assert_eq!(ran.warnings(), [""; 0]);
    assert_has(&ran.stderr, "Answer (whole device)");
    assert_has(&ran.stderr, "Counters: GADGETS from trial, pass 2");
    assert_has(&ran.stderr, "1,000  [scaled from 50.0% of the time]");
    let log = std::fs::read_to_string(sandbox.path("out/passes/2/files/trial/device.log"));
    assert_eq!(log.unwrap(), "7\n");
    let groups = |file| sandbox.read_json(file)["groups"].as_array().unwrap().len();
    assert_eq!([groups("out/counters.json"), groups("out/passes/2/counters.json")], [2, 1]);
}

#[test]
fn the_host_names_no_plugin_and_no_plugin_uses_the_host() {
    let sandbox = Sandbox::new();
    let mut search = sandbox.command("grep");
    for name in names(&mut sandbox.perfrig("plugins --format json")) {
        search.args(["-e", &format!("\"{name}\"")]);
    }
    search.args(["-rE", "-e", "perfrig[-_](source|backend|profiler|strategy|check)[-_]"]);
    search.arg(checkout().join("core/host")).expect(1);
    sandbox
        .command("grep")
        .args(["-r", "perfrig[-_]host"])
        .arg(checkout().join("plugins"))
        .expect(1);
}
