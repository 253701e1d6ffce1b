//! The values with which Slurm's files say "unknown" count in no figure.

use serde_json::json;

use super::*;

const ALL_ONES: u64 = u64::MAX;
const NO_VAL: u64 = 0xffff_fffe;

fn node_with(tables: Value) -> Option<Sandbox> {
    made(json!({"p/1_0_n.h5": {"node": "n", "tables": tables}}))
}

fn step(sandbox: &Sandbox) -> Value {
    sandbox.run("series summary p --format json").json()["steps"][0].take()
}

fn check(sandbox: &Sandbox, name: &str) -> Value {
    let mut checks = sandbox.report("p/1_0_n.h5")["checks"].take();
    let mut checks = checks.as_array_mut().unwrap().iter_mut();
    checks.find(|check| check["name"] == name).unwrap()["result"].take()
}

#[test]
fn unset_gpu_columns_give_no_figure_and_hide_no_finding() {
    // The last is what the stack held, as a pointer and as a real number.
    for gpu in ["17592186044415,1.8446744073709552e19", "4294967294,-1", "140737488346624,6.9e-310"]
    {
        let rows: String = (0..20).map(|row| format!(" {},0.3,1,{gpu},900", 30 * row)).collect();
        let table = format!("t,CPUTime.,CPUUtilization.,GPUMemMB,GPUUtilization.,RSS{rows}");
        let Some(sandbox) = node_with(json!({"Tasks/0": table})) else { return };
        assert!(!step(&sandbox)["figures"].to_string().contains("GPU"), "{gpu}");
        assert_eq!(check(&sandbox, "idle_cores"), "found");
        sandbox.says("series plot p -d GPUMemMB", 0, "nothing to draw");
        let page = sandbox.run("report p/1_0_n.h5 --format html").stdout;
        assert!(!page.contains("GPUMemMB"), "{gpu}");

        let ours = sandbox.run("series extract p").stdout;
        assert_eq!([column(&ours, "GPUMemMB")[1], column(&ours, "GPUUtilization")[1]], ["", ""]);
        let words = "sh5util -j 1 -E -s Tasks -l Node:TimeSeries -i p/1_0_n.h5 -o -";
        let theirs = sandbox.run(words).stdout;
        assert_eq!(column(&theirs, "GPUMemMB")[1], gpu.split(',').next().unwrap());
    }
}

#[test]
fn each_column_keeps_its_known_rows() {
    let (kibibytes, mebibytes) = (ALL_ONES >> 10, (ALL_ONES >> 20) as f64);
    let tables = json!({
        "Tasks/0": format!(
            "t,CPUFrequency,CPUTime.,CPUUtilization.,GPUMemMB,RSS,VMSize,Pages,WriteMB. \
             0,0,0,0,70000,{kibibytes},{kibibytes},{ALL_ONES},0 \
             10,2000000,20,200,64,300,900,4,1 \
             20,{NO_VAL},1.8e16,1.8e17,64,{NO_VAL},900,4,{mebibytes} \
             30,2000000,20,200,64,100,900,4,2"
        ),
        "Energy": format!("t,Power 0,{NO_VAL} 10,200 20,65535 30,200 40,0"),
        "Network": format!(
            "t,PacketsIn,PacketsOut,InMB.,OutMB. 0,0,0,0,0 10,9,9,2,1 20,{ALL_ONES},9,{mebibytes},1 30,9,9,3,1"
        ),
        "Filesystem": format!("t,ReadMB.,WriteMB. 0,5,5 10,{mebibytes},6 20,9,7"),
    });
    let Some(sandbox) = node_with(tables) else { return };
    let figures = step(&sandbox)["figures"].take();
    for (name, amount, is_partial) in [
        ("cpu_time", 40.0, true),
        ("peak_task_memory", 300.0 * 1024.0, false),
        ("peak_memory", 300.0 * 1024.0, false),
        ("peak_gpu_memory", 64.0 * MIB, false),
        ("written", 3.0 * MIB, true),
        ("mean_power", 200.0, true),
        ("network_in", 5.0 * MIB, true),
        ("network_out", 3.0 * MIB, false),
        ("file_system_read", 4.0 * MIB, false),
    ] {
        let marked = figures[name]["detail"].to_string().contains("not measured all the time");
        assert_eq!((value(&figures[name]), marked), (amount, is_partial), "{name}");
    }
    assert_eq!(figures["cpu_efficiency"], Value::Null);
    assert_ne!(check(&sandbox, "idle_cores"), "found");

    let totals = sandbox.run("series extract p -s Tasks --totals").stdout;
    let names = ["Avg_CPUFrequency", "Avg_CPUUtilization", "Avg_RSS", "Max_VMSize", "Max_Pages"];
    let cells = names.map(|name| column(&totals, name)[0].parse::<f64>().unwrap());
    assert_eq!(cells, [2e6, 200.0, 200.0, 900.0, 4.0]);
    let item = sandbox.run("series item p -s Energy -d Power").stdout;
    assert_eq!(column(&item, "Sum"), ["200", "200"]);
}

#[test]
fn a_gpu_without_readings_is_left_out_of_the_energy() {
    let rows = format!("t,GPU0Power,GPU1Power 0,100,{NO_VAL} 10,100,{NO_VAL}");
    let Some(sandbox) = node_with(json!({"Energy": rows})) else { return };
    let energy = step(&sandbox)["figures"]["energy"].take();
    assert_eq!((value(&energy), &energy["detail"]), (1000.0, &json!("only some of the GPUs")));
}

#[test]
fn a_wrapped_row_of_the_sysfs_plugin_spoils_its_sum() {
    // After a failed reading, its next row holds all bytes since the step's start.
    let rows = format!(
        "t,PacketsIn,PacketsOut,InMB.,OutMB. 0,0,0,0,0 10,5000,70,0,0 20,{},70,0,0 30,5001,70,0,0",
        ALL_ONES - 4999
    );
    let Some(sandbox) = node_with(json!({"Network": rows})) else { return };
    let figures = step(&sandbox)["figures"].take();
    assert_eq!((&figures["network_in"], value(&figures["network_out"])), (&Value::Null, 210.0));
}

#[test]
fn xccs_energy_is_each_intervals_and_a_row_from_before_the_step_is_none_of_it() {
    let tables = json!({"Energy": "t,Energy,CurrPower 0,0,100 10,1000,100 20,900,90"});
    let Some(sandbox) = node_with(tables) else { return };
    let plot = sandbox.run("series plot p -d Energy").stdout;
    assert_has(&plot, "since the previous sample");

    let early = "import h5py; t = h5py.File('p/1_0_n.h5', 'r+')['n/Energy']; \
                 row = t[0]; row['ElapsedTime'] = 2**64 - 3; t[0] = row";
    python(&sandbox).unwrap().args(["-c", early]).expect(0);
    let step = step(&sandbox);
    assert_eq!([&step["seconds"], &step["figures"]["energy"]["value"]], [10.0, 900.0]);
}
