//! `series summary`, on rows whose sums can be done by hand.

use serde_json::json;

use super::*;

fn summary(sandbox: &Sandbox, flags: &str) -> Value {
    sandbox.run(&format!("series summary --format json {flags}")).json()
}

#[test]
fn each_kind_of_column_is_added_up_in_its_own_way() {
    let energy = "t,NodePower,Socket0Power 0,900,1 10,100,1 30,200,1";
    let files = json!({
        "p/1_0_n.h5": {"node": "n", "start": 1010, "tables": {
            "Energy": energy,
            "Filesystem": "t,ReadMB.,WriteMB. 0,0,0 0,5000,70 10,5004,70 30,5007,71",
            "Network": "t,PacketsIn,PacketsOut,InMB.,OutMB. 0,0,0,0,0 10,900,900,2,1 30,900,0,3,0",
            "Tasks/0": "t,CPUTime.,RSS,ReadMB. 0,0,1,0 10,20,300,1 20,20,100,1 30,20,100,1",
            "Tasks/1": "t,CPUTime.,RSS,ReadMB. 0,0,1,0 10,15,50,0 20,15,200,4",
        }},
        "p/1_batch_n.h5": {"node": "n", "tables": {"Energy": "t,Power 0,50 10,50 40,170 45,20"}},
    });
    let Some(sandbox) = made(files) else { return };
    let all = summary(&sandbox, "p");
    for (name, amount, unit) in [
        ("energy", 5000.0, "J"),
        ("mean_power", 5000.0 / 30.0, "W"),
        ("cpu_time", 90.0, "s"),
        ("cpu_efficiency", 75.0, "%"),
        ("peak_task_memory", 300.0 * 1024.0, "B"),
        ("peak_memory", 350.0 * 1024.0, "B"),
        ("read", 7.0 * MIB, "B"),
        ("file_system_read", 7.0 * MIB, "B"),
        ("file_system_written", MIB, "B"),
        ("network_in", 5.0 * MIB, "B"),
    ] {
        let figure = &all["steps"][0]["figures"][name];
        assert_near(value(figure), amount, 1e-6);
        assert_eq!(figure["unit"], unit);
    }
    assert_eq!(all["steps"][0]["figures"]["written"], Value::Null);
    // The batch step adds only its 10 s before and its 5 s after step 0.
    assert_near(value(&all["job"]["energy"]), 5000.0 + 500.0 + 100.0, 1e-6);

    let late = &summary(&sandbox, "p --step 0 --time 10..")["steps"][0]["figures"];
    let figures = ["energy", "cpu_time", "file_system_read"].map(|name| value(&late[name]));
    assert_eq!(figures, [4000.0, 55.0, 3.0 * MIB]);
}

#[test]
fn only_a_node_far_from_the_others_is_outlying() {
    let node = |name: &str, watts: u32, cpu: u32| {
        let tables = json!({"Energy": format!("t,Power 0,1 10,{watts}"), "Tasks/0": format!("t,CPUTime. 0,0 10,{cpu}")});
        (format!("p/1_0_{name}.h5"), json!({"node": name, "tables": tables}))
    };
    let nodes = [
        node("a", 200, 19),
        node("b", 210, 18),
        node("c", 190, 4),
        node("d", 400, 19),
        node("e", 205, 20),
    ];
    let Some(sandbox) = made(Value::Object(nodes.into_iter().collect())) else { return };
    let text = sandbox.run("series summary p").stdout;
    assert_has(&text, "Outlying node c: CPU efficiency 20 %, median 95 %");
    assert_has(&text, "Outlying node d: Mean power 400 W, median 205 W");
    assert_eq!(text.matches("Outlying").count(), 2);
    assert_eq!(summary(&sandbox, "p -N a,b,e")["steps"][0]["outliers"], json!([]));
}

#[test]
fn slurms_oddities_give_no_wrong_figure() {
    let sandbox = with("real synthetic");
    let step = summary(&sandbox, "real -j 9.0 -N n2")["steps"][0].take();
    let totals = expected("9_Network_totals.csv");
    assert_eq!(
        value(&step["figures"]["network_in"]).to_string(),
        column(&totals, "Sum_PacketsIn")[1]
    );

    // The generated file system counts are random, so they fall.
    let step = summary(&sandbox, "synthetic -j 101.0")["steps"][0].take();
    assert_eq!(step["figures"]["file_system_read"], Value::Null);
    assert_has(&step["notes"].to_string(), "a running total falls");
    assert_eq!(step["figures"]["energy"]["detail"], "GPUs only");
    assert_eq!(sandbox.run("series summary real -j 11").stdout, "Nothing was recorded.\n");
}

#[test]
fn peak_memory_holds_when_nodes_sample_at_different_moments() {
    let node = |(task, offset): (usize, u32)| {
        let tables = json!({format!("Tasks/{task}"): "t,RSS 0,1048576 30,1048576 60,1048576"});
        let name = format!("n{task}");
        (
            format!("p/1_0_{name}.h5"),
            json!({"node": name, "start": 1000 + offset, "tables": tables}),
        )
    };
    let mut files = Value::Object([0, 8, 15, 23].into_iter().enumerate().map(node).collect());
    // A task that has ended holds nothing.
    let tables = json!({"Tasks/0": "t,RSS 0,500 30,500", "Tasks/1": "t,RSS 0,1 30,1 60,700"});
    files["p/1_1_n0.h5"] = json!({"node": "n0", "tables": tables});
    let Some(sandbox) = made(files) else { return };
    let all = summary(&sandbox, "p");
    let peaks = [0, 1].map(|step| value(&all["steps"][step]["figures"]["peak_memory"]));
    assert_eq!(peaks, [4096.0 * MIB, 700.0 * 1024.0]);
}

const PARTIAL: &str = "not measured all the time";

#[test]
fn a_power_of_zero_was_not_measured() {
    let files = json!({
        "p/1_0_n.h5": {"node": "n", "tables": {"Energy": "t,Power 0,0 10,200 20,0 30,0 40,200"}},
        "p/1_1_n.h5": {"node": "n", "tables": {"Energy": "t,Power 0,0 0,0 10,200 20,200"}},
    });
    let Some(sandbox) = made(files) else { return };
    let all = summary(&sandbox, "p");
    for (step, detail) in [(0, json!(PARTIAL)), (1, Value::Null)] {
        for (name, amount) in [("energy", 4000.0), ("mean_power", 200.0)] {
            let figure = &all["steps"][step]["figures"][name];
            assert_eq!((value(figure), &figure["detail"]), (amount, &detail));
        }
    }
}

#[test]
fn what_a_step_lacks_is_marked_in_the_figures_of_all_steps() {
    let cpu = "t,CPUTime. 0,0 10,5";
    let files = json!({
        "p/1_0_a.h5": {"node": "a", "tables": {"Energy": "t,Power 0,9 10,100", "Tasks/0": cpu}},
        "p/1_0_b.h5": {"node": "b", "tables": {"Tasks/1": "t,CPUTime. 0,0"}},
        "p/1_1_a.h5": {"node": "a", "start": 1010, "tables": {"Tasks/0": cpu}},
    });
    let Some(sandbox) = made(files) else { return };
    for (flags, cpu_time, partial) in [
        ("p --step 0 -N a", 5.0, [false, false]),
        ("p --step 0", 5.0, [true, true]),
        ("p -N a", 10.0, [false, true]),
    ] {
        let job = summary(&sandbox, flags)["job"].take();
        let figures = [&job["cpu_time"], &job["energy"]];
        assert_eq!(figures.map(value), [cpu_time, 1000.0]);
        assert_eq!(
            figures.map(|figure| figure["detail"].to_string().contains(PARTIAL)),
            partial,
            "{flags}"
        );
    }
}

#[test]
fn a_requeue_onto_other_nodes_is_pointed_out() {
    let tables = json!({"Tasks/0": "t,CPUTime. 0,0 10,5"});
    let files = json!({
        "p/1_0_a.h5": {"node": "a", "tables": tables},
        "p/1_0_b.h5": {"node": "b", "start": 2000, "tables": tables},
    });
    let Some(sandbox) = made(files) else { return };
    let all = summary(&sandbox, "p");
    assert_has(&all["steps"][0]["notes"].to_string(), "task 0 is on both a and b");
    assert_eq!(all["job"]["cpu_time"]["detail"], "of several runs");
    assert_eq!(summary(&sandbox, "p -N b")["steps"][0]["notes"], json!([]));
}
