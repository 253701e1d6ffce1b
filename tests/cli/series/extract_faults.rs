//! sh5util's faults in extracting.

use std::collections::BTreeSet;
use std::os::unix::fs::FileTypeExt;

use serde_json::json;

use super::*;

/// What `sh5util` writes for job 2 with these flags.
fn job_2(flags: &str, status: i32) -> Ran {
    with("expected/job_2.h5").perfrig(&format!("sh5util -o - -j 2{flags}")).expect(status)
}

fn distinct<'a>(csv: &'a str, name: &str) -> Vec<&'a str> {
    BTreeSet::from_iter(column(csv, name)).into_iter().collect()
}

#[test]
fn fault_07_a_step_is_exactly_that_step() {
    for step in ["0", "batch"] {
        assert_eq!(distinct(&job_2(&format!(".{step} -E -s Tasks"), 0).stdout, "Step"), [step]);
    }
}

#[test]
fn fault_09_the_manuals_names_work() {
    assert_eq!(job_2(" -E -s Task", 0).stdout, expected("2_Tasks_totals.csv"));
    assert_eq!(
        job_2(".1 -E -s Task_0 -l node:timeseries", 0).stdout,
        expected("2.1_task0_series.csv")
    );
    assert_eq!(
        distinct(&job_2(".2 -E", 0).stdout, "Series"),
        ["Energy", "Filesystem", "Network", "Task_0"]
    );
    assert_eq!(job_2(" -L", 0).stdout, "Energy\nFilesystem\nNetwork\nTasks\n");
    for (series, items) in [
        (
            "Task",
            "CPU_Frequency=CPUFrequency CPU_Time=CPUTime CPU_Utilization=CPUUtilization VM_Size=VMSize",
        ),
        ("Task", "Read_Megabytes=ReadMB Write_Megabytes=WriteMB"),
        ("Filesystem", "Megabytes_Read=ReadMB Megabytes_Write=WriteMB"),
        (
            "Network",
            "Packets_In=PacketsIn Packets_Out=PacketsOut Megabytes_In=InMB Megabytes_Out=OutMB",
        ),
    ] {
        for (typed, own) in items.split(' ').map(|pair| pair.split_once('=').unwrap()) {
            let ran = job_2(&format!(".2 -I -s {series} -d {typed}"), 0);
            assert_has(&ran.stderr, &format!("accumulated {own} Value"));
        }
    }
    assert_has(&job_2(" -I -d ReadMB", 2).stderr, "in the series Filesystem, Tasks; choose one");
}

#[test]
fn fault_11_a_step_without_the_series_gets_a_note() {
    let sandbox = with("expected/job_10.h5 expected/job_11.h5");
    let ran = sandbox.run("sh5util -j 10 -E -s Tasks -o -");
    assert_eq!(column(&ran.stdout, "Node"), ["n1", "n10"]);
    assert_has(
        &ran.stderr,
        "Tasks was not recorded on n1 in step 1, n10 in step 1, n1 in step batch",
    );
    let ran = sandbox.run("sh5util -j 11 -I -s Tasks -d RSS -o -");
    assert_eq!(ran.stdout.lines().count(), 1);
    assert_has(&ran.stderr, "Tasks was not recorded");
}

#[test]
fn fault_12_unknown_names_are_errors_and_lists_work() {
    for (flags, message) in [
        (" -E -l Node", "Node:TimeSeries"),
        (" -E -N n1,n3", "no node here is called n3; choose from n1, n10, n2"),
        (".7 -E", "no step 7; choose from 0, 1, 2, batch"),
        (" -E -s Power", "no series 'Power'"),
        (" -E -s Task_9", "no such task"),
        (" -I -s Energy -d RSS", "no item 'RSS'; choose from Power"),
    ] {
        let ran = job_2(flags, 2);
        assert_has(&ran.stderr, message);
        assert_eq!(ran.stdout, "");
    }
    for list in ["n2,n10", "n[2-10]"] {
        assert_eq!(
            distinct(&job_2(&format!(" -E -s Energy -N {list}"), 0).stdout, "Node"),
            ["n10", "n2"]
        );
    }
    let words = "sh5util -j 2 -i 2_1_n2.h5 -E -s Tasks -l Node:TimeSeries -o -";
    assert_eq!(with("real/root/2_1_n2.h5").run(words).stdout, expected("2.1_n2_series.csv"));
}

#[test]
fn fault_13_columns_that_some_tables_lack_are_kept() {
    let files = json!({
        "p/1_0_a.h5": {"node": "a", "tables": {"Energy": "t,GPU0Power 0,5"}},
        "p/1_0_b.h5": {"node": "b", "tables": {"Energy": "t,GPU1Power,GPU0Power 0,7,6"}},
    });
    let Some(sandbox) = made(files) else { return };
    let csv = |flags| sandbox.run(&format!("sh5util -j 1 -i p -E -s Energy -o - {flags}")).stdout;
    assert_eq!(
        csv("-l Node:TimeSeries"),
        "Step,Node,ElapsedTime,EpochTime,GPU0Power,GPU1Power\n0,a,0,1000,5,\n0,b,0,1000,6,7\n"
    );
    assert_eq!(column(&csv(""), "Avg_GPU1Power"), ["", "7.000000"]);
}

#[test]
fn fault_14_an_item_of_many_tables_and_of_real_numbers_works() {
    let (item, rows) = (
        job_2(".0 -I -s Tasks -d CPUTime", 0).stdout,
        job_2(".0 -E -s Task_5 -l Node:TimeSeries", 0).stdout,
    );
    let mut cells = column(&item, "Task_5 n10");
    cells.retain(|cell| !cell.is_empty());
    assert_eq!(cells, column(&rows, "CPUTime"));
    assert_eq!(column(&item, "NumNodes")[0], "6");
}

#[test]
fn fault_15_a_real_item_has_times_and_nodes() {
    let ran = job_2(".0 -I -s Tasks -d CPUUtilization", 0);
    assert_has(&ran.stdout, "\n0,2,0 n1,2.000000,2 n1,6.000000,22.000000,3.666667,6,");
    assert_has(&ran.stderr, "Value (22.000000) occurred at Time=2,");
}

#[test]
fn fault_16_rows_are_paired_by_time() {
    // b starts 2 s later and misses a sample. c starts a whole interval later.
    let files = json!({
        "p/1_0_a.h5": {"node": "a", "tables": {"Energy": "t,Power 0,1 0,2 30,3 60,4"}},
        "p/1_0_b.h5": {"node": "b", "start": 1002, "tables": {"Energy": "t,Power 0,10 60,30 90,40"}},
        "p/1_0_c.h5": {"node": "c", "start": 1030, "tables": {"Energy": "t,Power 0,100 30,200"}},
    });
    let Some(sandbox) = made(files) else { return };
    let csv = sandbox.run("sh5util -j 1 -i p -I -s Energy -d Power -o -").stdout;
    assert_eq!(column(&csv, "ElaspedTime"), ["0", "0", "30", "60", "92"]);
    assert_eq!(column(&csv, "Sum"), ["11", "2", "103", "234", "40"]);
    assert_eq!(column(&csv, "Energy b"), ["10", "", "", "30", "40"]);
    assert_eq!(column(&csv, "MinValue"), ["1", "2", "3", "4", "40"]);
}

#[test]
fn fault_17_each_table_has_a_labelled_column() {
    let csv = job_2(" -I -s Tasks -d RSS", 0).stdout;
    let header = "Step,ElaspedTime,MinNode,MinValue,MaxNode,MaxValue,Sum,Avg,NumNodes,\
        Task_0 n1,Task_1 n1,Task_2 n1,Task_3 n1,Task_5 n10,Task_4 n2,Task_1 n2\n";
    assert!(csv.starts_with(header), "{csv}");
    assert!(csv.lines().all(|line| line.split(',').count() == 16));
    let mut cells = column(&csv, "Task_1 n2");
    cells.retain(|cell| !cell.is_empty());
    assert_eq!(cells, column(&expected("2.1_n2_series.csv"), "RSS"));
}

#[test]
fn fault_18_a_bad_chunk_is_reported_and_no_row_is_invented() {
    let sandbox = with("expected/job_103.h5");
    damage_chunk(&sandbox, "job_103.h5", 3);
    let ran = sandbox.perfrig("sh5util -j 103 -E -s Energy -l Node:TimeSeries -o -").expect(1);
    assert_has(&ran.stderr, "skipped 10 of the 700 rows of Energy on node000");
    let sound = expected("103_Energy_series.csv");
    let mut sound = sound.lines();
    assert!(ran.stdout.lines().all(|line| sound.any(|known| known == line)));
    assert_eq!(ran.stdout.lines().count(), 1391);
    assert_eq!(
        column(&sandbox.perfrig("sh5util -j 103 -E -s Energy -o -").expect(1).stdout, "Node").len(),
        1
    );
    assert_has(&sandbox.perfrig("series summary job_103.h5").expect(1).stdout, "only 1 of 2 nodes");
}

#[test]
fn fault_19_an_output_that_cannot_be_written_is_an_error() {
    let sandbox = with("expected/job_2.h5");
    sandbox.says("sh5util -j 2 -I -s Tasks -d RSS -o no/x.csv", 1, "cannot write no/x.csv");
    let script = r#"echo old > disk/x.csv; fill 4
        "$PERFRIG" sh5util -j 2 -E -l Node:TimeSeries -o disk/x.csv || echo "status $?"
        ls -A disk; cat disk/x.csv
        "$PERFRIG" series extract job_2.h5 > disk/y.csv || echo "status $?""#;
    let Some(ran) = on_small_disk(&sandbox, script) else { return };
    assert_eq!(ran.stdout, "status 1\nfiller\nx.csv\nold\nstatus 1\n");
    assert_has(&ran.stderr, "cannot write disk/x.csv: No space left");
}

#[test]
fn fault_20_an_output_never_destroys_an_input_or_a_special_file() {
    let sandbox = with("expected/job_2.h5 expected/job_3.h5");
    sandbox.sh("ln -s job_2.h5 link; mkfifo pipe");
    for output in ["job_2.h5", "link", "job_3.h5"] {
        assert_has(
            &sandbox.perfrig("sh5util -j 2 -E -o").arg(output).expect(2).stderr,
            "would be lost",
        );
    }
    let script = r#"cat pipe & "$PERFRIG" sh5util -j 2 -E -s Energy -o pipe; wait"#;
    assert_eq!(sandbox.sh(script).stdout, expected("2_Energy_totals.csv"));
    sandbox.perfrig("series merge job_2.h5 -o pipe").expect(2);
    assert!(sandbox.path("pipe").metadata().unwrap().file_type().is_fifo());
}

#[test]
fn fault_21_no_configuration_is_needed() {
    let sandbox = with("expected/job_2.h5");
    for (flags, part) in [
        ("-V", "sh5util"),
        ("-h", "--item-extract"),
        ("-U", "--jobs"),
        ("-j 2 -L -s Energy", "Power"),
    ] {
        let ran = sandbox
            .perfrig(&format!("sh5util {flags}"))
            .env("SLURM_CONF", "none/slurm.conf")
            .expect(0);
        assert_has(&ran.stdout, part);
    }
    assert_has(
        &sandbox.perfrig("sh5util -j 2").env("SLURM_CONF", "none/slurm.conf").expect(2).stderr,
        "with -p",
    );
}
