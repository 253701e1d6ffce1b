//! `counters -G -W`, through the injected library and a stand-in for the range profiler, in which
//! the mth metric of a kernel of size n is n times m.

use super::*;

fn count(node: &Node, words: &str) -> Command {
    node.perfrig(&format!("counters -o out.json {words}"))
}

/// A row's values for each GPU, of one kernel or in total.
fn row(node: &Node, kernel: Option<&str>, name: &str) -> Vec<Option<f64>> {
    let json = node.sandbox.read_json("out.json");
    let section = json["results"]
        .as_array()
        .unwrap()
        .iter()
        .find(|section| section["region"].as_str() == kernel);
    let section = section.unwrap_or_else(|| panic!("no {kernel:?} in {json:#}"));
    let row =
        [&section["events"], &section["metrics"]].map(|list| named(list, name)["cells"].as_array());
    let value = |cell: &Value| cell["value"].as_f64().map(|number| (number * 1e6).round() / 1e6);
    row.into_iter().flatten().flatten().map(value).collect()
}

#[test]
fn operations_are_counted_for_each_kernel_and_in_total() {
    let Some(node) = Node::new("HHH") else { return };
    let work = "./app launch _Z3addPd 3 1000000 launch bad 2 -1 device 0 threads b 25 1000 reset \
                launch b 1 1000 device 1 launch b 1 7 device 2 launch b 2 1000000";
    let ran = count(&node, &format!("-G 0,2 -W flops_dp {work}")).expect(0);
    assert_eq!(ran.stdout, "done\n");
    assert!(
        !ran.stderr.contains("replay") && !ran.stderr.contains("lower bound"),
        "{}",
        ran.stderr
    );
    // add + mul + 2 fma is 9 times the size.
    assert_eq!(row(&node, Some("add(double*)"), "DP [MFLOP]"), [Some(27.0)]);
    assert_eq!(row(&node, Some("b"), "launches"), [Some(101.0), Some(2.0)]);
    assert_eq!(row(&node, None, "DP [MFLOP]"), [Some(27.909), Some(18.0)]);
    assert_eq!(node.sandbox.read_json("out.json")["results"][2]["columns"][1]["gpu"], 2);

    let text = node.perfrig(&format!("counters -G 0 -W FLOPS_DP {work}")).expect(0).stdout;
    for part in
        ["GPU name:\tNVIDIA H100", "Region add(double*), Group 1: FLOPS_DP", "GPU 0", " 9000000 |"]
    {
        assert_has(&text, part);
    }
    let csv = node.perfrig("counters -O -G 0 -W MEM ./app launch a,b 1 5").expect(0).stdout;
    assert_has(&csv, "TABLE,\"Region a,b\",Group 1 Raw,MEM,4");
    assert!(!(text + &csv).contains("NaN"));
}

#[test]
fn rates_are_over_the_kernels_time_and_replay_is_announced() {
    let Some(node) = Node::new("H") else { return };
    let ran = count(&node, "-W ROOFLINE_DP ./app launch k 2 1000000").expect(0);
    assert_has(&ran.stderr, "each kernel is replayed: it runs 2 times");
    for (name, expected) in [
        ("Kernel time [s]", 0.012),
        ("DP [MFLOP/s]", 1500.0),
        ("Memory bandwidth [MBytes/s]", 1500.0),
        ("Operational intensity [FLOP/Byte]", 1.0),
    ] {
        assert_eq!(row(&node, None, name), [Some(expected)], "{name}");
    }
    count(&node, "-W MEM ./app launch k 1 1000000").expect(0);
    assert_eq!(row(&node, None, "Memory write data volume [GBytes]"), [Some(0.002)]);
    assert_eq!(row(&node, None, "Memory bandwidth [MBytes/s]"), [Some(1000.0)]);
}

#[test]
fn metrics_of_the_whole_device_are_counted() {
    let Some(node) = Node::new("H") else { return };
    count(&node, "-W pcie__read_bytes.sum ./app launch k 2 10").expect(0);
    assert_eq!(row(&node, None, "pcie__read_bytes.sum"), [Some(20.0)]);
}

#[test]
fn a_ratio_is_a_mean_and_not_a_sum() {
    let Some(node) = Node::new("H") else { return };
    let ratio = "l1tex__t_sector_hit_rate.pct";
    let words = format!("-W {ratio},GPU_TIME_DURATION_SUM:T ./app launch k 1 10 launch k 1 30");
    assert_has(&count(&node, &words).expect(0).stderr, "weighted by their time");
    assert_eq!(row(&node, Some("k"), ratio), [Some(25.0)]);
    assert_eq!(row(&node, None, "gpu__time_duration.sum"), [Some(80.0)]);
}

#[test]
fn graphs_stay_intact_and_a_crash_loses_nothing() {
    let Some(node) = Node::new("H") else { return };
    let ran =
        count(&node, "-G 0 -W DATA ./app launch k 1 5 graph g 5 launch k 1 5 vanish").expect(7);
    assert_has(&ran.stderr, "a lower bound: kernels in CUDA graphs");
    assert_eq!(row(&node, None, "launches"), [Some(2.0)]);
    count(&node, "-G 0 -W DATA ./app graph g 5").expect(0);
    assert_eq!(row(&node, None, "launches"), [None]);
    count(&node, "-G 0 -W DATA ./app").expect(0);
    assert_eq!(row(&node, None, "launches"), [Some(0.0)]);
}

#[test]
fn launches_that_cannot_be_reported_make_a_lower_bound() {
    let Some(node) = Node::new("H") else { return };
    let ran =
        count(&node, "-G 0 -W MEM sh -c").arg("ulimit -f 20; ./app launch k 1000 1").expect(0);
    assert!(row(&node, None, "launches")[0].unwrap() < 1000.0);
    assert_has(&ran.stderr, "a lower bound: a process did not report its exit");
}

#[test]
fn each_obstacle_has_a_remedy_and_the_program_runs_on() {
    let Some(node) = Node::new("H") else { return };
    let rights = "(ERR_NVGPUCTRPERM); an administrator can set";
    for (variable, setting, launches, message) in [
        ("FAIL", "cuptiProfilerGetCounterAvailability 35", None, rights),
        ("FAIL", "cuptiRangeProfilerEnable 35", None, rights),
        ("FAIL", "cuptiRangeProfilerSetConfig 26", None, "dcgmi profile --pause"),
        ("FAIL", "cuptiSubscribe 39", None, "another profiler is in the process"),
        ("CUDA_INJECTION64_PATH", "nsys.so", None, "CUDA_INJECTION64_PATH is set"),
        ("VERSION", "17", None, "version 17 is not supported"),
        ("PERFRIG_SYSROOT", ".", None, "there is no NVIDIA GPU"),
        (
            "FAIL",
            "cuptiRangeProfilerDecodeData 999 3",
            Some(3.0),
            "a lower bound: counting has stopped",
        ),
    ] {
        let ran =
            count(&node, "-G 0 -W MEM ./app launch k 5 1 reset").env(variable, setting).expect(0);
        assert_has(&ran.stderr, message);
        assert_eq!((ran.stdout.as_str(), row(&node, None, "launches")), ("done\n", vec![launches]));
    }
    assert_has(&count(&node, "-G 0 -W MEM true").expect(0).stderr, "has not started CUDA");
    assert_has(
        &count(&node, "-G 1 -W MEM ./app").expect(2).stderr,
        "there is no GPU 1; the job has 1",
    );
    count(&node, "-G 0 -W MEM ./missing").expect(127);
}

#[test]
fn run_counts_a_gpu_group_into_the_experiment() {
    let Some(node) = Node::new("HH") else { return };
    let mut run = node.perfrig("run -o out -g GPU_FLOPS_SP -- ./app launch k 2 1000000");
    let ran = run.env("CUDA_VISIBLE_DEVICES", "1").expect(0);
    let group = &node.sandbox.read_json("out/counters.json")["groups"][0];
    assert_near(value(named(&group["metrics"], "SP")), 18.0, 1e-9);
    assert_eq!(
        (&group["counts"][0]["raw"], &group["counts"][0]["instance"]),
        (&2.into(), &1.into())
    );
    assert_has(&ran.stderr, "tensor");

    let both = node.perfrig("run -g GPU_MEM --set nvidia.kernels=on -- ./app").expect(0);
    assert_has(both.warnings()[0], "another plugin sets CUDA_INJECTION64_PATH");
}

#[test]
fn missing_rights_are_foreseen() {
    let Some(node) = Node::new("H") else { return };
    assert_has(&node.perfrig("doctor").expect(0).stdout, "kernels and counters: NVIDIA H100");
    node.sandbox.put("root/proc/driver/nvidia/params", "RmProfilingAdminOnly: 1");
    assert_has(&node.perfrig("doctor").expect(0).stdout, "NVreg_RestrictProfilingToAdminUsers=0");
    // It is only a forecast, but it explains a vague refusal.
    let mut command = count(&node, "-W MEM ./app launch k 1 1");
    command.expect(0);
    assert_eq!(row(&node, None, "launches"), [Some(1.0)]);
    assert_has(
        &command.env("FAIL", "cuptiRangeProfilerEnable 999").expect(0).stderr,
        "ERR_NVGPUCTRPERM",
    );
}
