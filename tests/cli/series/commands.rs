//! `perfrig series`: inputs, selections, formats and plots.

use serde_json::json;

use super::*;

#[test]
fn every_kind_of_input_gives_the_same_rows_and_merging_keeps_them() {
    let sandbox = with("real");
    let ran = sandbox.run("series merge real -j 2");
    assert_eq!(ran.stdout, "job_2.h5 holds 7 node-steps in 4 steps; 7 files merged, 0 deleted\n");
    let files: Vec<_> =
        sandbox.list("real/root").iter().map(|file| format!("real/root/{file}")).collect();
    for inputs in ["", "job_2.h5", "real", "real/root", "real job_2.h5", &files.join(" ")] {
        assert_all_of_job_2(&sandbox, inputs);
    }
    sandbox.says("series list real", 2, "jobs 2, 3, 4, 5, 6, 7, 8, 9, 11; choose one with --job");
    sandbox.says("series list real -j 99", 1, "no profile of job 99 in real");
    sandbox.perfrig("series merge real -j 2 -N n7").expect(2);
    sandbox.run("series merge real -j 2 -N n[2,10] --delete");
    assert_eq!(inputs_left(&sandbox), 4);
}

#[test]
fn selections_combine_and_json_has_the_same_cells() {
    let sandbox = with("synthetic");
    let words = "series extract synthetic -j 101 -s tasks --step 0 -N node[0002-0003] --task 1,3-4 --time 20..0:21";
    let csv = sandbox.run(words).stdout;
    let starts =
        ["Step", "0,node0002,3,20,", "0,node0002,3,21,", "0,node0003,4,20,", "0,node0003,4,21,"];
    let all = expected("101_Tasks_series.csv");
    assert!(
        csv.lines()
            .eq(all.lines().filter(|line| starts.iter().any(|start| line.starts_with(start)))),
        "{csv}"
    );
    let json = sandbox.perfrig(words).arg("--format=json").expect(0).json();
    let cells = json.as_array().unwrap().iter().map(|row| row["GPUMemMB"].to_string());
    assert!(cells.eq(column(&csv, "GPUMemMB")));
    assert_eq!((&json[3]["Node"], &json[3]["ElapsedTime"]), (&json!("node0003"), &json!(21)));
    let item =
        sandbox.run("series item synthetic -j 102 -d power --time ..30 --format json").json();
    assert_eq!(
        (&item[1]["ElapsedTime"], &item[1]["Sum"], &item[2]),
        (&json!(30), &json!(580), &Value::Null)
    );
    sandbox.says("series extract synthetic --time 9..3", 2, "--time");
}

#[test]
fn cells_that_an_experiment_did_not_measure_never_count() {
    let sandbox = Sandbox::new();
    sandbox.run("run -o out --interval 50ms -- sleep 0.4");
    let csv = sandbox.run("series extract out -s Tasks").stdout;
    let cells = column(&csv, "RSS");
    let sizes: Vec<f64> = cells.iter().filter_map(|cell| cell.parse().ok()).collect();
    assert!(cells.contains(&"") && !sizes.is_empty() && !sizes.contains(&0.0), "{csv}");
    let totals = sandbox.run("series extract out -s Tasks --totals --format json").json();
    assert_near(
        totals[0]["Avg_RSS"].as_f64().unwrap(),
        sizes.iter().sum::<f64>() / sizes.len() as f64,
        1e-6,
    );
    let item = sandbox.run("series item out -d RSS").stdout;
    assert!(column(&item, "MinValue").iter().map(|cell| cell.parse::<f64>().unwrap()).eq(sizes));
    let summary = sandbox.run("series summary out --format json").json();
    assert_near(
        value(&summary["job"]["cpu_time"]),
        value(&sandbox.report("out")["program"]["cpu_time"]),
        1e-6,
    );
}

#[test]
fn ranks_that_share_their_cpus_count_them_once() {
    let sandbox = Sandbox::new();
    if !have("mpirun.mpich") {
        return;
    }
    sandbox.run("run -o out -- mpirun.mpich -n 2 sleep 0.2");
    let summary = sandbox.run("series summary out").stdout;
    let cpus = rustix::thread::sched_getaffinity(None).unwrap().count();
    assert_has(&summary, "2 tasks");
    assert_has(&summary, &format!("of {cpus} CPU"));
}

#[test]
fn a_sites_own_store_is_read_like_slurms_and_never_sampled() {
    let sandbox = Sandbox::new();
    sandbox.install("logbook");
    sandbox.put("a.watts", "500 100\n510 200\n520 -\n530 50");
    let csv = sandbox.run("series extract a.watts -s energy").stdout;
    assert_eq!(column(&csv, "Power"), ["100.000000", "200.000000", "", "50.000000"]);
    assert_has(
        &sandbox.run("series summary a.watts").stdout,
        "2.50 kJ  whole nodes; not measured all the time",
    );
    sandbox.put("b.txt", "500 100");
    sandbox.says("series list b.txt", 1, "no other source plugin reads it");

    sandbox.run("run -o out -- true");
    let sources = sandbox.read_json("out/experiment.json")["settings"]["sources"].to_string();
    assert!(sources.contains("task") && !sources.contains("hdf5") && !sources.contains("logbook"));
    let read = |file| fs::read_to_string(checkout().join(file)).unwrap();
    assert_has(&read("docs/plugins.md"), &read("tests/plugins/logbook/src/lib.rs"));
}

#[test]
fn odd_names_stay_text() {
    let node = "=a,\"<b>&\u{1b}[2J";
    let files = json!({"p/1_0_n.h5": {"node": node, "tables": {"Energy": "t,Power 0,5 1,6"}}});
    let Some(sandbox) = made(files) else { return };
    let run = |words: &str| sandbox.run(&format!("series {words} p"));
    assert_has(&run("extract").stdout, r#"0,"'=a,""<b>&\u{1b}[2J",Energy,0,"#);
    assert_eq!(run("extract --format json").json()[0]["Node"], node);
    assert_has(&run("plot --format svg").stdout, "&lt;b&gt;&amp;");
    for words in ["list", "summary", "plot", "plot --format svg", "item -d power", "merge"] {
        let ran = run(words);
        assert!(!(ran.stdout + &ran.stderr).contains('\u{1b}'), "{words}");
    }
}

#[test]
fn a_plot_puts_each_sample_where_its_axes_say() {
    let table = "t,Joules 0,0 5,100 10,40";
    let files = json!({"p/1_0_n.h5": {"node": "n", "tables": {"Energy": table}}});
    let Some(sandbox) = made(files) else { return };
    let plot = sandbox.run("series plot p").stdout;
    assert_has(&plot, "Energy Joules [J]");
    assert_has(&plot, "\n  0 |*");
    let top = plot.lines().find_map(|line| line.strip_prefix("100 |")).unwrap();
    let axis = plot.lines().find(|line| line.contains("+--")).unwrap().trim();
    assert_near(top.find('*').unwrap() as f64, axis.len() as f64 / 2.0, 2.0);

    sandbox.run("series plot p -o power.svg");
    assert_has(&sandbox.read("power.svg"), "M90.0 268.0h.5L410.0 68.0L730.0 188.0");
    sandbox
        .command("python3")
        .args(["-c", "import xml.dom.minidom as x; x.parse('power.svg')"])
        .expect(0);
    assert_has(&with("synthetic").run("series plot synthetic -j 102").stdout, "mean of 22 tasks");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(
        with("real").perfrig("series extract real -j 2").stdout(writer).expect(0).stderr,
        ""
    );
}

#[test]
fn long_work_shows_a_bar_only_on_a_terminal() {
    if !have("script") || !have("flock") {
        return;
    }
    // Waiting for the lock makes the work long.
    let slow = r#"flock -o .job_2.h5.lock sh -c '"$PERFRIG" series merge real -j 2 &
        for i in $(seq 500); do ! grep -q "> FLOCK.* $! " /proc/locks || break; sleep 0.02; done
        sleep 0.6' | cat"#;
    let sandbox = with("real");
    let on_terminal =
        sandbox.command("script").args(["-qc", slow, "log"]).env("TERM", "xterm").expect(0);
    assert_has(&on_terminal.stdout, "0%");
    let ran = sandbox.sh(slow);
    assert_has(&ran.stdout, "7 files merged");
    assert!(!ran.stderr.contains('%'), "{}", ran.stderr);
}

#[test]
fn an_item_of_long_tables_has_every_row_once() {
    let sandbox = Sandbox::new();
    let Some(mut make) = rig(&sandbox, "make-slurm-job") else { return };
    make.args("p 1 3 2 4000 --ragged --series task".split(' ')).expect(0);
    let item = sandbox.run("series item p -d RSS").stdout;
    let totals = sandbox.run("series extract p --totals").stdout;
    let sum =
        |csv, name| column(csv, name).iter().map(|cell| cell.parse::<u64>().unwrap()).sum::<u64>();
    assert_eq!(sum(&item, "Sum"), sum(&totals, "Sum_RSS"));
    assert!(
        column(&item, "ElaspedTime").iter().enumerate().all(|(at, time)| *time == at.to_string())
    );
}
