//! Against what Slurm's sh5util wrote, and against the HDF Group's tools.

use super::*;

#[test]
fn all_recorded_commands_give_what_sh5util_gave_where_it_is_right() {
    let sandbox = with("real synthetic unfinished damaged expected cases.tsv");
    sandbox.sh(r#"mkdir ours; ln -s "$PERFRIG" sh5util"#);
    let (mut identical, has_h5diff) = (0, have("h5diff"));
    for case in sandbox.read("cases.tsv").lines().skip(1) {
        let [file, _, status, command] = case.split('\t').collect::<Vec<_>>()[..] else { panic!() };
        let command = command.replace("-o expected", "-o ours").replace("> expected", "> ours");
        sandbox.shell(&format!("./{command}")).expect(i32::from(status == "255"));
        let ours = file.replace("expected", "ours");
        if file.ends_with(".h5") {
            if has_h5diff {
                assert_same_nodes(&sandbox, file, &ours);
            }
        } else if status == "0" && !file.contains("_item_") {
            assert_eq!(sandbox.read(&ours), sandbox.read(file), "{case}");
            identical += 1;
        }
    }
    assert!(identical > 55, "{identical}");

    // Where the tables keep step, only the labels of tasks and the width of the lines differ.
    for name in [
        "2.1_item_Filesystem_Reads",
        "2.2_item_Energy_Power",
        "3_item_Tasks_RSS",
        "101_item_Tasks_GPUMemMB",
    ] {
        let (csv, stdout) = (format!("{name}.csv"), format!("{name}.stdout"));
        let lines = |csv: &str| {
            csv.lines()
                .skip(usize::from(name.contains("Tasks")))
                .map(|line| line.trim_end_matches(',').to_owned())
                .collect::<Vec<_>>()
        };
        assert_eq!(lines(&sandbox.read(&format!("ours/{csv}"))), lines(&expected(&csv)));
        assert_eq!(sandbox.read(&format!("ours/{stdout}")), expected(&stdout));
    }
}

#[test]
fn our_merged_files_are_read_by_sh5util_and_dump_like_its_own() {
    let sandbox = with("real expected slurm.conf");
    sandbox.run("sh5util -p real -u root -j 2");
    if have("sh5util") {
        let extract = "SLURM_CONF=slurm.conf sh5util -p . -j 2 -E -s Tasks -l Node:TimeSeries";
        sandbox.sh(extract);
        assert_eq!(sandbox.read("extract_2.csv"), expected("2_Tasks_series.csv"));
    }
    if have("h5dump") {
        let dump = |file: &str| {
            let dump =
                sandbox.command("h5dump").args(["-p", "-g", "/Steps/0", file]).expect(0).stdout;
            dump.split_once('\n').unwrap().1.to_owned()
        };
        assert_eq!(dump("job_2.h5"), dump("expected/job_2.h5"));
    }
}

#[test]
fn default_names_are_sh5utils() {
    let sandbox = with("expected/job_2.h5");
    sandbox.put(".extract_2.csv.a1B2c3.draft", "left by an extract that was killed");
    sandbox.run("sh5util --jobs=2 --extract --series=Energy");
    sandbox.run("sh5util -j2.2 -IsEnergy -d power");
    assert_eq!(sandbox.list("."), ["Energy_power_2.csv", "extract_2.csv", "job_2.h5"]);
    assert_eq!(sandbox.read("extract_2.csv"), expected("2_Energy_totals.csv"));
}

#[test]
fn repacked_files_are_read_and_merged_through_the_library() {
    if !have("h5repack") {
        return;
    }
    let sandbox = with("real");
    let repack = |flags: &str, file: &str| {
        sandbox.sh(&format!("h5repack {flags} {file} new && mv new {file}"));
    };
    repack("-f GZIP=6 -m 1", "real/root/2_0_n1.h5");
    repack("-L", "real/root/2_0_n2.h5");
    repack("-f NONE -l CONTI", "real/root/2_1_n1.h5");
    assert_all_of_job_2(&sandbox, "real");
    sandbox.run("series merge real -j 2.0 --delete");
    repack("-L -f SHUF -f GZIP=1 -m 1", "job_2.h5");
    sandbox.run("series merge real -j 2 --delete");
    assert_eq!(inputs_left(&sandbox), 0);
    assert_all_of_job_2(&sandbox, "job_2.h5");
}

#[test]
fn the_profile_directory_comes_from_slurms_configuration() {
    let sandbox = with("real");
    sandbox.put("etc/acct_gather.conf", "\u{feff}# Profiles\r\nprofilehdf5dir\t= real\r");
    let run = |words| sandbox.perfrig(words).env("SLURM_CONF", "etc/slurm.conf").expect(0);
    assert_has(&run("series list -j 9").stdout, "gpu_a.rack1,n2");
    run("sh5util -j 2 -u 0");
    assert_eq!(inputs_left(&sandbox), 0);
    assert_eq!(run("series extract -j 2 -s energy").stdout, expected("2_Energy_series.csv"));
    assert_has(&run("sh5util -j 2 -u 0").stderr, "sh5util: No node-step files found for jobid 2\n");
}

#[test]
fn an_integer_in_gpu_utilization_is_read_as_one() {
    let table = "t,GPUUtilization. 0,2.1e-322 1,0 2,7.5";
    let file = serde_json::json!({"p/1_0_n.h5": {"node": "n", "tables": {"Tasks/0": table}}});
    let Some(sandbox) = made(file) else { return };
    let csv = sandbox.run("series extract p").stdout;
    assert_eq!(column(&csv, "GPUUtilization"), ["43.000000", "0.000000", "7.500000"]);
}
