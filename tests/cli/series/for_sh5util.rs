//! What Slurm's own sh5util makes of an experiment's `series.h5`.

use perfrig_experiment::Totals;
use perfrig_sdk::wire::Row;
use perfrig_sdk::{Column, Scope, Table};
use perfrig_series::{NodeInfo, SeriesWriter};

use super::*;

fn sh5util(sandbox: &Sandbox, flags: &str) -> String {
    sandbox.put("slurm.conf", "ClusterName=test\nSlurmctldHost=localhost(127.0.0.1)");
    let words =
        format!("SLURM_CONF=slurm.conf sh5util -p . -j 1 -i out/series.h5 -o out.csv {flags}");
    sandbox.sh(&words);
    sandbox.read("out.csv")
}

fn numbers(csv: &str, name: &str) -> Vec<f64> {
    column(csv, name).iter().filter_map(|cell| cell.parse().ok()).collect()
}

#[test]
fn a_short_runs_levels_and_sums_are_those_that_were_measured() {
    if !have("sh5util") {
        return;
    }
    let sandbox = Sandbox::with_probe();
    sandbox.run("run -o out --interval 0.2 -- ./probe burn 0.7");
    let (totals, rows) = (sh5util(&sandbox, "-E -s Tasks"), sandbox.extract("out", "Tasks"));
    let ours = sandbox.run("series extract out -s Tasks").stdout;
    for name in ["RSS", "VMSize", "Threads", "Processes", "CPUsAllowed"] {
        let measured = numbers(&ours, name);
        assert_eq!(rows[name], measured);
        let mean = measured.iter().sum::<f64>() / measured.len() as f64;
        assert_near(numbers(&totals, &format!("Avg_{name}"))[0], mean, 1e-5);
    }
    assert_eq!(numbers(&sh5util(&sandbox, "-I -s Tasks -d RSS"), "MinValue"), rows["RSS"]);
    let program = &sandbox.report("out")["program"];
    assert_near(numbers(&totals, "Sum_CPUTime")[0], value(&program["cpu_time"]), 1e-3);
    assert!(numbers(&totals, "Min_CPUUtilization")[0] > 0.0, "{totals}");
    assert_eq!(rows["ExactTime"].last(), numbers(&ours, "ExactTime").last());
}

#[test]
fn a_run_within_one_interval_has_its_memory() {
    if !have("sh5util") {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.sh(r#"cc -O1 -o memory "$0"/tests/programs/memory.c"#);
    sandbox.run("run -o out --interval 1min -- ./memory hold 40");
    for (flags, name) in [("-E -s Tasks", "Avg_RSS"), ("-I -s Tasks -d RSS", "MaxValue")] {
        assert_near(numbers(&sh5util(&sandbox, flags), name)[0] / 1024.0, 41.0, 2.0);
    }
}

#[test]
fn gaps_change_no_figure_and_stay_gaps_for_perfrig() {
    if !have("sh5util") {
        return;
    }
    let table = Table::new("Energy", Scope::Node)
        .column(Column::gauge("Power", "W", "").integer())
        .column(Column::total("Joules", "J", "").integer())
        .column(Column::difference("Amount", "", "").integer())
        .column(Column::gauge("Never", "", "").integer());
    let rows = [(6, [0, 0, 0]), (7, [100, 100, 3]), (0, [0; 3]), (7, [300, 600, 5]), (0, [0; 3])];
    let rows = rows.map(|(measured, cells)| Row { measured, cells: [&cells[..], &[0]].concat() });
    let mut totals = Totals::new(table.clone());
    rows.iter().enumerate().for_each(|(at, row)| totals.add(at as f64, row, at == 4));

    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("out")).unwrap();
    let node = NodeInfo { name: "n", tasks: 1, cpus_per_task: 1, start: 1e9 };
    let writer = SeriesWriter::create(&sandbox.path("out/series.h5"), &[node]).unwrap();
    let mut output = writer.slurm_table("n", 0, 1e9, &table, &totals.summary().unwrap()).unwrap();
    rows.iter().enumerate().for_each(|(at, row)| output.push(at as f64, row).unwrap());
    output.finish().unwrap();
    writer.finish().unwrap();

    let theirs = sh5util(&sandbox, "-E -s Energy");
    let names = ["Min_Power", "Max_Power", "Avg_Power", "Max_Joules", "Sum_Amount"];
    assert_eq!(names.map(|name| numbers(&theirs, name)[0]), [100.0, 300.0, 200.0, 600.0, 8.0]);
    assert_eq!(column(&theirs, "Avg_Never"), ["nan"]);
    assert_eq!(sandbox.extract("out", "Energy")["Joules"], [0.0, 100.0, 100.0, 600.0, 600.0]);
    let ours = sandbox.run("series extract out").stdout;
    assert_eq!(column(&ours, "Power"), ["", "100", "", "300", ""]);
    assert_eq!(column(&ours, "Never"), [""; 5]);
}
