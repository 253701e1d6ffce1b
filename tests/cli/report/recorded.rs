//! Findings that need several nodes, a GPU or a PMU, from values put into a real experiment.

use serde_json::json;

use super::*;

fn with_experiment() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run("run -o base -- sleep 0.05");
    sandbox
}

fn column(name: &str, unit: &str, scope: &str, value: f64) -> Value {
    let kind = if ["s", "J"].contains(&unit) { "total" } else { "gauge" };
    json!({"name": name, "kind": kind, "scope": scope, "unit": unit, "value": value, "peak": value})
}

fn outcome(table: &str, scope: &str, columns: &[Value]) -> Value {
    let series =
        json!({"name": table, "scope": scope, "covers": "", "rows": 2, "columns": columns});
    json!({"plugin": table.to_lowercase(), "series": [series], "metrics": []})
}

/// One rank on each node, busy for 100 s. `change` gets each with its number.
fn report_of(sandbox: &Sandbox, nodes: u32, change: impl Fn(u32, &mut Value)) -> Value {
    altered(sandbox, ("base", "out"), |experiment| {
        let pass = &mut experiment["passes"][0];
        let rank = |number| {
            let mut rank = pass["ranks"][0].clone();
            (rank["rank"], rank["node"]) = (json!(number), json!(format!("n{number}")));
            (rank["wall_seconds"], rank["node_cpu_seconds"]) = (json!(100), json!(100));
            rank["outcomes"] =
                json!([outcome("Tasks", "task", &[column("CPUTime", "s", "task", 100.0)])]);
            change(number, &mut rank);
            Some(rank).filter(|value| !value.is_null())
        };
        pass["ranks"] = (0..nodes).filter_map(rank).collect();
        (pass["plan"]["processes"], pass["account"]) = (json!(nodes), Value::Null);
    });
    sandbox.report("out")
}

fn push(list: &mut Value, item: Value) {
    list.as_array_mut().unwrap().push(item);
}

#[test]
fn an_outlying_power_counts_only_on_a_node_of_ones_own() {
    let sandbox = with_experiment();
    let drawing = |joules: f64, busy: u32| {
        report_of(&sandbox, 4, |number, rank| {
            let joules = column("Joules", "J", "node", if number == 2 { joules } else { 3e4 });
            push(&mut rank["outcomes"], outcome("Energy", "node", &[joules]));
            rank["node_cpu_seconds"] = json!(if number == 2 { busy } else { 100 });
        })
    };
    assert_has(&finding(&drawing(5e4, 100), "outlier"), "On n2 the mean power is 500 W");
    assert_fine(&drawing(3.1e4, 100), &["outlier"]);
    assert_fine(&drawing(5e4, 900), &["outlier"]);
}

#[test]
fn a_node_with_ten_times_the_traffic_is_an_outlier() {
    let sandbox = with_experiment();
    let moving = |table: &str, (odd, usual, most): (u32, f64, f64), busy: u32| {
        report_of(&sandbox, 4, |number, rank| {
            let names = if table == "Network" { ["InMB", "OutMB"] } else { ["ReadMB", "WriteMB"] };
            let amount = if number == odd { most } else { usual };
            let columns = names.map(|name| column(name, "MiB", "node", amount));
            push(&mut rank["outcomes"], outcome(table, "node", &columns));
            rank["node_cpu_seconds"] = json!(busy);
        })
    };
    let alone = moving("Network", (2, 512.0, 5120.0), 100);
    assert_has(&finding(&alone, "outlier"), "Node n2 has 10 times the network traffic");
    assert_has(&finding(&alone, "outlier"), "No other work was seen there");
    let shared = moving("Filesystem", (2, 512.0, 5120.0), 900);
    assert_has(&finding(&shared, "outlier"), "file traffic");
    assert_has(&finding(&shared, "outlier"), "the traffic may be its own");
    // Three times as much, ten times a trickle, and the first node, which writes the results.
    for healthy in [(2, 512.0, 1536.0), (2, 5.0, 50.0), (0, 512.0, 5120.0)] {
        assert_fine(&moving("Filesystem", healthy, 100), &["outlier"]);
    }
}

#[test]
fn a_check_gives_its_value_and_limit_on_either_side() {
    let sandbox = with_experiment();
    for (seconds, result) in [(90.0, "fine"), (30.0, "found")] {
        let report = report_of(&sandbox, 1, |_, rank| {
            rank["outcomes"][0]["series"][0]["columns"][0]["value"] = json!(seconds);
        });
        let idle = check(&report, "idle_cores");
        let expected = json!([{"what": "cores with work", "value": seconds / 100.0, "limit": 0.6,
            "unit": "share", "is_found_below": true}]);
        assert_eq!((&idle["result"], &idle["measures"]), (&json!(result), &expected));
        let page = sandbox.run("report out --format html").stdout;
        assert_has(&page, &format!("cores with work: {seconds}% (lower limit 60%)"));
    }
}

#[test]
fn the_mean_power_adds_up_nodes_whose_records_end_at_different_times() {
    let sandbox = with_experiment();
    for early in [0, 1] {
        let report = report_of(&sandbox, 2, |number, rank| {
            let seconds = if number == early { 10.0 } else { 100.0 };
            let mut joules = column("Joules", "J", "node", 300.0 * seconds);
            joules["until"] = json!((number == early).then_some(seconds));
            push(&mut rank["outcomes"], outcome("Energy", "node", &[joules]));
        });
        assert_near(report["whole_node"]["mean_power"]["value"].as_f64().unwrap(), 600.0, 1e-6);
    }
}

#[test]
fn a_missing_rank_leaves_no_findings() {
    let sandbox = with_experiment();
    let slow = |number, rank: &mut Value| {
        if number == 1 {
            rank["outcomes"][0]["series"][0]["columns"][0]["value"] = json!(5);
        }
    };
    let whole = report_of(&sandbox, 4, slow);
    assert_has(&finding(&whole, "outlier"), "On n1 the mean CPU time of a task is 5.000 s");
    assert_has(&finding(&whole, "imbalance"), "the mean of all 4 is 76.250 s");

    let partial = report_of(&sandbox, 5, |number, rank| match number {
        3 => *rank = Value::Null,
        _ => slow(number, rank),
    });
    assert_eq!(
        (&partial["verdict"]["state"], &partial["findings"]),
        (&json!("partial"), &json!([]))
    );
    for form in ["text", "html"] {
        let shown = sandbox.run(&format!("report out --format {form}")).stdout;
        assert_has(&shown, "There is no record of 1 of the 5 ranks: 3.");
    }
}

#[test]
fn the_energy_of_a_job_that_lost_a_node_is_not_given_as_whole() {
    let report = report_of(&with_experiment(), 3, |number, rank| match number {
        1 => *rank = Value::Null,
        _ => {
            let joules = column("Joules", "J", "node", 3e4);
            push(&mut rank["outcomes"], outcome("Energy", "node", &[joules]));
        }
    });
    let energy = &report["whole_node"]["energy"];
    assert_eq!(energy["value"], 6e4);
    assert_eq!(energy["caveats"], json!(["only the nodes that left a record"]));
}

#[test]
fn a_gpu_is_idle_only_if_it_was_asked_for() {
    let sandbox = with_experiment();
    let with_gpu = |percent: f64, is_allocated: bool| {
        report_of(&sandbox, 1, |_, rank| {
            let mut gpu =
                outcome("GPU0", "device", &[column("Utilization", "%", "device", percent)]);
            let item = json!({"name": "axpy<float>", "values": [0.25]});
            let time = json!({"name": "Time", "kind": "total", "unit": "s"});
            gpu["breakdowns"] =
                json!([{"name": "GPU kernels", "columns": [time], "items": [item, item]}]);
            push(&mut rank["outcomes"], gpu);
            rank["outcomes"][0]["series"][0]["columns"][0]["value"] = json!(1);
            if is_allocated {
                push(
                    &mut rank["outcomes"][0]["metrics"],
                    json!({"name": "AllocatedGPUs", "value": 1}),
                );
            }
        })
    };
    assert_unknown(&with_gpu(0.0, false), "idle_gpu", "no GPU");
    let busy = with_gpu(85.0, true);
    assert_fine(&busy, &["idle_gpu"]);
    assert_unknown(&busy, "idle_cores", "the work is on the GPUs");
    assert_has(&finding(&with_gpu(3.0, true), "idle_gpu"), "GPU0 of n0 for 3.0% of the time");
    let text = sandbox.run("report out").stdout;
    assert_has(&text, "GPU0               busy 3 %");
    assert_has(&text, "GPU kernels\n  axpy<float>        Time 500 ms");
    assert_has(&sandbox.run("report out --format html").stdout, "axpy&lt;float&gt;<td>500 ms");
}

#[test]
fn scalar_arithmetic_counts_where_there_is_much_of_it() {
    let sandbox = with_experiment();
    let counting = |scalar: u64, packed: Option<u64>| {
        let count = |kind: &str, raw| json!({"event": format!("FP_ARITH_INST_RETIRED_{kind}_DOUBLE"), "raw": raw, "scope": "task"});
        let counts = [
            count("SCALAR", Some(scalar)),
            count("128B_PACKED", Some(0)),
            count("256B_PACKED", packed),
        ];
        let group = json!({"group": "FLOPS_DP", "backend": "x86-perf", "pass": 1, "rank": 0, "node": "n0",
            "caveats": [], "counts": counts, "metrics": []});
        sandbox.put("base/counters.json", json!({"format": 1, "groups": [group]}));
        report_of(&sandbox, 1, |_, _| {})
    };
    let giga = 1_000_000_000;
    assert_has(&finding(&counting(95 * giga, Some(5 * giga)), "scalar"), "5.0% is on vectors");
    assert_fine(&counting(30 * giga, Some(70 * giga)), &["scalar"]);
    assert_fine(&counting(1000, Some(0)), &["scalar"]);
    assert_unknown(&counting(95 * giga, None), "scalar", "FLOPS_DP");

    // The first release says only in words that a count is not whole.
    counting(95 * giga, Some(0));
    let whole = sandbox.read_json("out/counters.json");
    for (of_group, of_count) in [
        (json!(["partial: 40% was missed"]), json!(null)),
        (json!(["rough", "only the first 0.500 s"]), json!(null)),
        (json!([]), json!("rough; only the first 0.500 s")),
    ] {
        let mut counters = whole.clone();
        counters["groups"][0]["caveats"] = of_group;
        counters["groups"][0]["counts"][0]["caveat"] = of_count;
        sandbox.put("out/counters.json", counters);
        assert_unknown(&sandbox.report("out"), "scalar", "FLOPS_DP");
    }
    let caveats = &sandbox.report("out")["counters"][0]["events"][0]["caveats"];
    assert_eq!(*caveats, json!(["rough", "only the first 0.500 s"]));
}
