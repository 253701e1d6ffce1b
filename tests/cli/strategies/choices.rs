//! What the user has chosen comes before a recipe or a strategy.

use serde_json::{Value, json};

use super::*;

const RECIPE: &str = r#"processes = 2
interval = "200ms"
groups = ["SOFTWARE"]
sources = ["task", "network"]
throttle = true
[environment]
OMP_NUM_THREADS = 7
"#;
const CUSTOM: &str = "--strategy custom --recipe r.toml";

fn passes(sandbox: &Sandbox, words: &str) -> Value {
    sandbox.run(&format!("run --dry-run --format json {words}")).json()
}

#[test]
fn flags_come_before_a_recipe_even_with_the_default_values() {
    let sandbox = Sandbox::new();
    sandbox.put("r.toml", RECIPE);
    let keys = ["processes", "threads", "interval", "groups", "sources", "throttle", "environment"];
    let values = |pass: &Value| Value::from_iter(keys.map(|key| pass[key].clone()));
    assert_eq!(
        values(&passes(&sandbox, &format!("{CUSTOM} -- srun true"))[0]),
        json!([2, null, 0.2, ["SOFTWARE"], ["task", "network"], true, {"OMP_NUM_THREADS": "7"}])
    );

    let flags = "-n 1 -t 1 --interval 1s -g GENERIC --without network --no-throttle";
    sandbox.run(&format!("run {CUSTOM} {flags} -o first -- true"));
    sandbox.sh("first/reproduce.sh -o again");
    for name in ["first", "again"] {
        assert_eq!(
            values(&sandbox.read_json(&format!("{name}/experiment.json"))["passes"][0]["plan"]),
            json!([1, 1, 1.0, ["GENERIC"], ["task"], false, {}])
        );
    }
}

#[test]
fn a_launchers_own_count_comes_before_a_recipe() {
    let sandbox = Sandbox::new();
    sandbox.put("r.toml", RECIPE);
    let own = passes(&sandbox, &format!("{CUSTOM} -- srun -n 1 true"));
    assert_eq!(own[0]["command"], json!(["srun", "-n", "1", "true"]));
    let mut named = sandbox.perfrig(&format!("run --dry-run {CUSTOM} --launcher"));
    assert_has(&named.args(["srun -n 3", "true"]).expect(0).stdout, "srun -n 3 true\n");
}

#[test]
fn a_repetition_leaves_to_the_recipe_what_the_run_did_whatever_the_settings_are_by_then() {
    let sandbox = Sandbox::new();
    sandbox.put("r.toml", RECIPE.replace("processes = 2", ""));
    sandbox.run(&format!("run {CUSTOM} -o first -- true"));
    let settings = "interval = 3\nwithout = ['task']\n[plugins.network]\ninterfaces = 'lo'";
    sandbox.put(".config/perfrig/config.toml", settings);
    sandbox.sh("PERFRIG_INTERVAL=4 first/reproduce.sh -o again");
    let [first, again] =
        ["first", "again"].map(|run| sandbox.read_json(&format!("{run}/experiment.json")));
    assert_eq!(first["passes"][0]["plan"]["interval"], 0.2);
    assert_eq!(again["passes"][0]["plan"], first["passes"][0]["plan"]);
    assert_eq!(again["settings"]["options"]["network"], first["settings"]["options"]["network"]);
}

#[test]
fn a_flag_replaces_a_sweep_with_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.put("r.toml", "[sweep]\nprocesses = [1, 2]\nthreads = [1, 2, 4]");
    for (words, key, count, left) in [
        ("-t 1 -- srun true", "threads", 1, 2),
        ("-n 1 -- true", "processes", 1, 3),
        ("-- srun -n 5 true", "processes", 5, 3),
    ] {
        let ran = sandbox.run(&format!("run --dry-run --format json {CUSTOM} {words}"));
        assert_has(&ran.stderr, &format!("replaces the recipe's sweep over {key}"));
        let counts =
            ran.json().as_array().unwrap().iter().map(|pass| pass[key].clone()).collect::<Vec<_>>();
        assert_eq!(counts, vec![Value::from(count); left]);
    }
}

#[test]
fn a_variable_in_the_command_comes_before_a_recipe() {
    let sandbox = Sandbox::new();
    let recipe =
        "[environment]\nA = 1\n[sweep]\nthreads = [1, 2]\n[sweep.environment]\nB = [1, 2, 3]";
    sandbox.put("r.toml", recipe);
    for (command, count, warnings, environment) in [
        ("true A=5 -x B=5", 6, 0, json!({"A": "1", "B": "1"})),
        ("env C=5 true A=5", 6, 0, json!({"A": "1", "B": "1"})),
        ("env -u C A=5 B=5 true", 2, 1, json!({})),
        ("srun /usr/bin/env OMP_NUM_THREADS=5 true", 3, 1, json!({"A": "1", "B": "1"})),
        ("srun --export=ALL,A=5,OMP_NUM_THREADS=5 true", 3, 1, json!({"B": "1"})),
        ("mpirun -x A=5 -x B true", 6, 0, json!({"B": "1"})),
        ("mpiexec -genv B 5 true", 2, 1, json!({"A": "1"})),
        ("flux run --env=A=5 --env B true", 6, 0, json!({"B": "1"})),
    ] {
        let words = format!("run --dry-run --format json {CUSTOM} -- {command}");
        let ran = sandbox.run(&words);
        let passes = ran.json();
        assert_eq!(passes.as_array().unwrap().len(), count, "{command}");
        assert_eq!(passes[0]["environment"], environment, "{command}");
        assert_eq!(
            ran.stderr.matches("replaces the recipe's sweep").count(),
            warnings,
            "{command}"
        );
    }
}

#[test]
fn detailed_keeps_a_chosen_interval_and_group() {
    let sandbox = Sandbox::new();
    let detailed = |flags: &str| passes(&sandbox, &format!("--strategy detailed {flags} -- true"));
    assert_eq!(detailed("")[0]["interval"], 0.1);
    assert_eq!(detailed("--interval 1s")[0]["interval"], 1.0);
    let labels = |passes: Value| {
        Value::from_iter(passes.as_array().unwrap().iter().map(|pass| pass["label"].clone()))
    };
    assert_eq!(labels(detailed("-g GENERIC")), json!(["timeline", "GENERIC"]));
    assert_eq!(labels(detailed("--without x86-perf,arm,power,msr")), json!(["timeline"]));

    sandbox.run("run --strategy detailed -o first -- true");
    let again = sandbox.sh("first/reproduce.sh --dry-run --format json").json();
    assert_eq!(again, detailed(""));
    sandbox.put(".config/perfrig/config.toml", "interval = 1");
    assert_eq!(detailed("")[0]["interval"], 1.0);
}

#[test]
fn a_plugin_that_knows_nothing_of_choices_is_held_to_them() {
    let sandbox = Sandbox::new();
    sandbox.install("repeat");
    let flags = "--interval 1s -g SOFTWARE --without network --exclude f --no-throttle -t 2";
    let words = format!("run --dry-run --format json --strategy repeat --afresh {flags} -- true");
    let ran = sandbox.run(&words);
    let keys = ["interval", "groups", "sources", "exclude", "throttle", "threads"];
    assert_eq!(
        Value::from_iter(keys.map(|key| ran.json()[0][key].clone())),
        json!([1.0, ["SOFTWARE"], ["task"], ["f"], false, 2])
    );
    assert_has(&ran.stderr, "strategy 'repeat' asks for another interval than yours");
}

#[test]
fn a_thread_count_in_the_command_must_agree_with_the_flag() {
    let sandbox = Sandbox::new();
    let ran = sandbox.perfrig("run -t 2 -- env OMP_NUM_THREADS=5 true").expect(2);
    assert_has(&ran.stderr, "-t 2 contradicts the command's OMP_NUM_THREADS=5");
    sandbox.run("run -t 2 -- env OMP_NUM_THREADS=2,1 true");
}
