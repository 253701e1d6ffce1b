//! `series summary`, on rows whose sums can be done by hand.

use serde_json::json;

use super::*;

fn summary(sandbox: &Sandbox, flags: &str) -> Value {
    sandbox.perfrig(&format!("series summary --format json {flags}")).expect(0).json()
}

#[test]
fn each_kind_of_column_is_added_up_in_its_own_way() {
    let energy = "t,NodePower,Socket0Power 0,900,1 10,100,1 30,200,1";
    let Some(sandbox) = made(json!({
        "p/1_0_n.h5": {"node": "n", "start": 1010, "tables": {
            "Energy": energy,
            "Filesystem": "t,ReadMB.,WriteMB. 0,0,0 0,5000,70 10,5004,70 30,5007,71",
            "Network": "t,PacketsIn,PacketsOut,InMB.,OutMB. 0,0,0,0,0 10,900,900,2,1 30,900,0,3,0",
            "Tasks/0": "t,CPUTime.,RSS,ReadMB. 0,0,1,0 10,20,300,1 20,20,100,1 30,20,100,1",
            "Tasks/1": "t,CPUTime.,RSS,ReadMB. 0,0,1,0 10,15,50,0 20,15,200,4",
        }},
        "p/1_batch_n.h5": {"node": "n", "tables": {"Energy": "t,Power 0,50 10,50 40,170 45,20"}},
    })) else {
        return;
    };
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
    let text = sandbox.perfrig("series summary p").expect(0).stdout;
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
    assert_eq!(
        sandbox.perfrig("series summary real -j 11").expect(0).stdout,
        "Nothing was recorded.\n"
    );
}
