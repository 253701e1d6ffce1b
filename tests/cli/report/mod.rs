//! Findings, the page and comparisons.

mod checks;
mod compare;
mod findings;
mod inputs;
mod memory;
mod page;
mod recorded;
mod summary;

use serde_json::Value;

pub use self::inputs::write_job;
use crate::support::*;

/// A sandbox that holds `./faults`, built by these words.
pub fn with_faults(compiler: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let script = format!(r#"{compiler} -O1 -w -pthread -o faults "$0"/tests/programs/faults.c"#);
    sandbox.sh(&script);
    sandbox
}

#[track_caller]
fn check<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["checks"].as_array().unwrap().iter().find(|entry| entry["name"] == name).unwrap()
}

#[track_caller]
fn assert_fine(report: &Value, names: &[&str]) {
    for name in names {
        assert_eq!(check(report, name)["result"], "fine", "{name}: {report:#}");
    }
}

#[track_caller]
fn assert_unknown(report: &Value, name: &str, reason: &str) {
    assert_has(check(report, name)["reason"].as_str().unwrap_or("it has a result"), reason);
}

/// The finding's evidence and advice.
#[track_caller]
fn finding(report: &Value, name: &str) -> String {
    let found =
        report["findings"].as_array().unwrap().iter().find(|finding| finding["check"] == name);
    let found = found.unwrap_or_else(|| panic!("no {name} in {report:#}"));
    ["title", "evidence", "advice"].map(|key| found[key].as_str().unwrap()).join(" ")
}

/// Copies an experiment, and has `change` put other values into its `experiment.json`.
pub fn altered(sandbox: &Sandbox, (from, to): (&str, &str), change: impl FnOnce(&mut Value)) {
    let script = format!("mkdir -p {to} && cp -R {from}/. {to}");
    sandbox.sh(&script);
    let mut experiment = sandbox.read_json(&format!("{from}/experiment.json"));
    change(&mut experiment);
    sandbox.put(&format!("{to}/experiment.json"), experiment);
}

/// Sets the mean number of threads that were ready to run in each rank. With 0, none has waited
/// for a CPU, whatever else this machine was doing.
fn set_runnable(experiment: &mut Value, threads: f64) {
    // It would tell what did happen.
    experiment["passes"][0]["account"].take();
    for rank in experiment["passes"][0]["ranks"].as_array_mut().unwrap() {
        let outcomes = rank["outcomes"].as_array_mut().unwrap();
        let task = outcomes.iter_mut().find(|outcome| outcome["plugin"] == "task").unwrap();
        let metrics = task["metrics"].as_array_mut().unwrap();
        metrics.retain(|metric| metric["name"] != "RunnableThreads");
        metrics.push(serde_json::json!({"name": "RunnableThreads", "value": threads}));
    }
}

/// Sets the total or mean of a column of the first rank's `Tasks`.
fn set_column(experiment: &mut Value, name: &str, value: f64) {
    let outcomes = experiment["passes"][0]["ranks"][0]["outcomes"].as_array_mut().unwrap();
    let task = outcomes.iter_mut().find(|outcome| outcome["plugin"] == "task").unwrap();
    let columns = task["series"][0]["columns"].as_array_mut().unwrap();
    columns.iter_mut().find(|column| column["name"] == name).unwrap()["value"] = value.into();
}

/// What the page's scripts draw from.
#[track_caller]
pub fn page_data(page: &str) -> Value {
    let json = page.split_once(r#"type="application/json">"#).unwrap().1;
    serde_json::from_str(json.split_once("</script>").unwrap().0).unwrap()
}

#[track_caller]
fn chart<'a>(data: &'a Value, title: &str) -> &'a Value {
    let mut charts = data["timeline"]["charts"].as_array().unwrap().iter();
    charts.find(|chart| chart["title"] == title).unwrap_or_else(|| panic!("no chart {title}"))
}

fn peak(chart: &Value) -> f64 {
    let highs = chart["high"].as_array().unwrap().iter().filter_map(Value::as_f64);
    highs.fold(0.0, f64::max) * chart["factor"].as_f64().unwrap()
}
