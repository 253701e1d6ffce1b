//! What `report` takes, and what the page holds.

use perfrig_sdk::wire::Row;
use perfrig_sdk::{Column, Scope, Table};
use perfrig_series::{NodeInfo, SeriesWriter};

use super::*;

fn data_file(name: &str) -> std::path::PathBuf {
    checkout().join("tests/data").join(name)
}

#[test]
fn the_page_has_the_columns_of_other_plugins_and_keeps_arguments_as_text() {
    let sandbox = Sandbox::new();
    sandbox.install("load");
    sandbox.put("loadavg", "7.5 1 1");
    let words = "run -q -o out --interval 20ms --set load.file=loadavg -- sh -c";
    sandbox
        .perfrig(&words.replace("loadavg", sandbox.path("loadavg").to_str().unwrap()))
        .args(["sleep 0.3", "</title><script>alert(1)</script>"])
        .expect(0);
    let page = sandbox.read("out/report.html");
    assert_eq!(page, sandbox.run("report out --format html").stdout);
    assert_has(&page, "&lt;/title&gt;&lt;script&gt;alert(1)");
    assert_has(&page, "load.file=");
    assert!(!page.contains("<script>alert"));
    let data = page_data(&page);
    let load = chart(&data, "Load.OneMinute");
    assert_eq!(
        (peak(load), &load["whose"], &load["minor"]),
        (7.5, &"whole node".into(), &false.into())
    );

    sandbox.sh("truncate -s 500 out/series.h5");
    assert_has(sandbox.run("report out").warnings()[0], "lacks the time series");
}

#[test]
fn a_slurm_job_is_reported_from_its_merged_file_or_from_its_parts() {
    let sandbox = Sandbox::new();
    let merged = data_file("slurm/expected/job_2.h5");
    let report = sandbox.report(merged.to_str().unwrap());
    let summary = sandbox.perfrig("series summary --format json").arg(&merged).expect(0).json();
    assert_eq!((&report["steps"], &report["job_id"]), (&summary["steps"], &2.into()));

    let mut parts = sandbox.shell(r#""$PERFRIG" report --format html "$0"/2_*.h5"#);
    let data = page_data(&parts.arg(data_file("slurm/real/root")).expect(0).stdout);
    let steps = summary["steps"].as_array().unwrap().iter().filter(|step| step["step"] != "batch");
    let memory = steps.map(|step| value(&step["figures"]["peak_task_memory"])).fold(0.0, f64::max);
    assert_near(peak(chart(&data, "Memory")), memory, 1e-3 * memory);

    let mut running = sandbox.shell(r#""$PERFRIG" report "$0"/*.h5"#);
    assert_has(&running.arg(data_file("slurm/unfinished/root")).expect(0).stdout, "is partial");
    let mut mixed = sandbox.shell(r#""$PERFRIG" report "$0"/[25]_*.h5"#);
    assert_has(&mixed.arg(data_file("slurm/real/root")).expect(2).stderr, "several jobs");
    sandbox.put("notes.txt", "no profile");
    sandbox.says("report notes.txt", 1, "notes.txt");
}

#[test]
fn the_efficiencies_of_a_score_p_profile_follow_from_cube_dumps_values() {
    let directory = data_file("cubex/stencil");
    let lines = |name: &str| {
        let text = std::fs::read_to_string(directory.join(name)).unwrap();
        text.lines()
            .map(|line| line.split(',').map(String::from).collect())
            .collect::<Vec<Vec<_>>>()
    };
    let (paths, values) = (lines("cnodes.csv"), lines("excl.csv"));
    let time = values[0].iter().position(|field| field.trim() == "time").unwrap();
    let (mut useful, mut total) = ([0.0; 4], [0.0; 4]);
    for line in &values[1..] {
        let name = paths.iter().find(|row| row[0] == line[0]).unwrap().join(",");
        let (thread, seconds): (usize, f64) =
            (line[1].parse().unwrap(), line[time].parse().unwrap());
        total[thread] +=
            if name.contains("MPI_Init") || name.contains("MPI_Finalize") { 0.0 } else { seconds };
        useful[thread] +=
            if name.contains("MPI_") || name.contains("barrier") { 0.0 } else { seconds };
    }
    let most = |all: [f64; 4]| all.into_iter().fold(0.0, f64::max);
    let report = Sandbox::new().report(directory.to_str().unwrap());
    let efficiency =
        |name: &str| report["efficiency"][name].as_f64().unwrap_or_else(|| panic!("{report:#}"));
    assert_near(efficiency("load_balance"), useful.iter().sum::<f64>() / 4.0 / most(useful), 1e-4);
    assert_near(efficiency("communication"), most(useful) / most(total), 1e-4);
}

#[test]
fn a_function_that_holds_the_time_of_throttled_ones_says_so() {
    let ran = crate::samples::sandbox_with_throttled_run().perfrig("report run").expect(0);
    assert_has(&ran.stdout, "  main  [with its throttled callees]\n");
    assert_has(&ran.stdout, "  MPI_Barrier\n");
}

#[test]
fn a_profile_gives_only_the_efficiencies_that_it_supports() {
    let sandbox = Sandbox::new();
    let marked = |marks: &[(&str, &str)]| {
        let mut profile = crate::made_profile::MadeProfile::new(2, 1);
        let root = profile.call(None, "PARALLEL", &[(1, 0.0)]);
        profile.region("PARALLEL").paradigm = "mpi".into();
        let main = profile.call(Some(root), "main", &[(1, 8.0), (1, 2.0)]);
        profile.call(Some(main), "MPI_Init", &[(1, 5.0)]);
        profile.call(Some(main), "MPI_Wait", &[(1, 2.0), (1, 8.0)]);
        marks.iter().for_each(|(key, value)| profile.mark(&format!("perfrig::{key}"), value));
        profile.write(&sandbox.path("profile.cubex"));
        let report = sandbox.report("profile.cubex");
        ["parallel", "load_balance", "communication"].map(|key| report["efficiency"][key].as_f64())
    };
    assert_eq!(marked(&[]), [0.5, 0.625, 0.8].map(Some));
    assert_eq!(marked(&[("sampled", "9000")]), [None, Some(0.625), None]);
    assert_eq!(marked(&[("sampled", "90")]), [None; 3]);
    assert_eq!(marked(&[("sampled", "9000"), ("missed_seconds", "20")]), [None; 3]);
    assert_eq!(marked(&[("incomplete", "rank 2 was killed")]), [None; 3]);
    assert_eq!(marked(&[("seconds_per_visit", "0.9")]), [None; 3]);
}

/// Each task has 1 MiB, but for one row of the last, which has 1 GiB.
pub fn write_job(path: &std::path::Path, tasks: u32, rows: u64) {
    let table = Table::new("Tasks", Scope::Task)
        .column(Column::gauge("CPUUtilization", "%", ""))
        .column(Column::gauge("RSS", "KiB", "").integer());
    let node = NodeInfo { name: "n1", tasks: tasks as usize, cpus_per_task: 1, start: 1e9 };
    let writer = SeriesWriter::create(path, &[node]).unwrap();
    for task in 0..tasks {
        let mut output = writer.table("n1", task, 1e9, &table, rows).unwrap();
        for row in 0..rows {
            let noise = (row * 7919 + u64::from(task) * 104_729) % 1009;
            let memory = if (task, row) == (tasks - 1, rows / 3) { 1 << 20 } else { 1 << 10 };
            let cells = vec![(noise as f64 / 10.09).to_bits(), memory];
            output.push(row as f64, &Row { measured: 3, cells }).unwrap();
        }
        output.finish().unwrap();
    }
    writer.finish().unwrap();
}

#[test]
fn a_large_job_makes_a_small_page_that_keeps_its_peak() {
    let sandbox = Sandbox::new();
    for (tasks, rows) in [(1000, 30), (1, 86_400)] {
        let name = format!("{tasks}.h5");
        write_job(&sandbox.path(&name), tasks, rows);
        let page = sandbox.perfrig("report --format html").arg(name).expect(0).stdout;
        assert!(page.len() < 1_000_000, "{} bytes", page.len());
        assert_near(peak(chart(&page_data(&page), "Memory")), 1024.0 * MIB, MIB);
    }
}

#[test]
fn a_large_profile_makes_a_small_page_that_keeps_its_heaviest_path() {
    let (sandbox, mut profile) = (Sandbox::new(), crate::made_profile::MadeProfile::new(2, 1));
    let main = profile.call(None, "main", &[(1, 1.0)]);
    for number in 0..1100 {
        let name = format!("f{number}{}", "<T>".repeat(130));
        profile.call(Some(main), &name, &[(1, if number == 1099 { 9.0 } else { 0.001 })]);
    }
    profile.write(&sandbox.path("large.cubex"));
    let page = sandbox.run("report large.cubex --format html").stdout;
    assert!(page.len() < 1_500_000, "{} bytes", page.len());
    assert!(
        page_data(&page)["code"]["functions"][1]["name"].as_str().unwrap().starts_with("f1099<T>")
    );
    assert_has(&page, "call paths are left out");
}
