//! Kernels and copies under the lines that launched them, through the stand-in for CUDA's driver.

use std::collections::BTreeMap;

use serde_json::json;

use super::*;

/// The line of `steps.c` that has this comment.
fn line(comment: &str) -> u64 {
    let source = include_str!("../../programs/gpu/steps.c");
    source.lines().position(|line| line.ends_with(&format!("/* {comment} */"))).unwrap() as u64 + 1
}

fn by_line(node: &Node, metric: &str) -> BTreeMap<u64, f64> {
    let lines = node
        .sandbox
        .run(&format!("profile lines out --metric {metric} --min-percent 0 --format json"))
        .json();
    let own = lines["own_lines"].as_array().unwrap().iter();
    own.map(|it| (it["line"].as_u64().unwrap(), (1e6 * value(it)).round() / 1e6)).collect()
}

fn expected<const N: usize>(all: [(&str, f64); N]) -> BTreeMap<u64, f64> {
    all.map(|(comment, value)| (line(comment), value)).into()
}

fn checks(report: &Value) -> Vec<&str> {
    let found =
        report["findings"].as_array().unwrap().iter().map(|it| it["check"].as_str().unwrap());
    // The machine may be busy.
    found.filter(|check| !["contention", "crowded"].contains(check)).collect()
}

#[test]
fn a_default_run_counts_each_launch_and_copy_at_its_line() {
    let Some(node) = Node::new("H") else { return };
    let ran = node.perfrig("run -o out -- ./steps known").expect(0);
    assert!(ran.stdout == "done\n" && ran.warnings().is_empty(), "{}", ran.stderr);
    let copies = [
        ("pageable in", 1000.0),
        ("pinned out", 2000.0),
        ("pinned in", 3000.0),
        ("flat", 210.0),
        ("solid", 420.0),
    ];
    assert_eq!(by_line(&node, "gpu_bytes"), expected(copies));
    // Neither the launch that fails counts, nor those that are only captured.
    let mut calls = expected([
        ("linked", 300.0),
        ("by name", 300.0),
        ("from the driver", 300.0),
        ("beside the capture", 1.0),
        ("graph", 4.0),
    ]);
    calls.extend(expected(copies).into_keys().map(|line| (line, 1.0)));
    assert_eq!(by_line(&node, "gpu_calls"), calls);
    let stacks = node.sandbox.run("profile dump out --metric gpu_calls --format folded").stdout;
    assert_has(&stacks, "known_work;launch_three_ways;solve<double>(double*) 800");
    assert_has(&stacks, "known_work;launch_three_ways;halo 100");

    let report = node.sandbox.report("out");
    let all = report["gpu"]["calls"].as_array().unwrap();
    for (comment, kind, is_pageable) in [
        ("pageable in", "to_gpu", true),
        ("pinned out", "to_host", false),
        ("pinned in", "to_gpu", false),
        ("flat", "to_gpu", false),
        ("solid", "to_host", true),
    ] {
        let calls = all.iter().find(|it| it["place"]["line"] == line(comment)).unwrap();
        let found = [&calls["kind"], &calls["is_pageable"], &calls["gpu_seconds"]];
        assert_eq!(found, [&json!(kind), &json!(is_pageable), &Value::Null], "{comment}");
    }
    assert_eq!(report["gpu"]["gpus"], json!([{"id": "GPU-c0c0c0c0-c0c0-c0c0", "processes": 1}]));
}

#[test]
fn timed_kernels_have_their_seconds_at_their_lines_and_in_their_ranges() {
    let Some(node) = Node::new("H") else { return };
    let ran = node.perfrig("run -o out --strategy detailed -- ./steps known").expect(0);
    let mut seconds = expected([
        ("linked", 0.03),
        ("by name", 0.06),
        ("from the driver", 0.09),
        ("beside the capture", 70e-6),
        ("graph", 200e-6),
    ]);
    seconds.extend(
        ["pageable in", "pinned out", "pinned in", "flat", "solid"].map(|it| (line(it), 50e-6)),
    );
    assert_eq!(by_line(&node, "gpu_time"), seconds);
    assert!(!node.sandbox.path("out/traces.otf2").exists(), "{}", ran.stderr);

    let outcome = node.outcomes("out").remove(0);
    let ranges = &named(&outcome["breakdowns"], "NVTX ranges")["items"];
    for (name, seconds) in [("all", 0.18027), ("mine: graphs", 270e-6), ("copies", 250e-6)] {
        let values = &named(ranges, name)["values"];
        assert_eq!([&values[0], &values[2]], [&json!(1.0), &json!(seconds)], "{name}");
    }
    assert_near(value(named(&outcome["metrics"], "GPUKernelTime")), 0.18027, 1e-9);
    assert_near(value(named(&outcome["metrics"], "GPUCopyTime")), 250e-6, 1e-9);
    assert_has(&node.sandbox.sh("gzip -dc out/trace.json.gz").stdout, "mine: graphs");
    assert_has(&ran.stderr, "The GPU's own time\n  Kernels ");
}

#[test]
fn without_counter_rights_there_are_still_kernels_copies_and_series() {
    let Some(node) = Node::new("H") else { return };
    let mut run = node.perfrig("run -o out -g GPU_FLOPS_SP -- ./steps known");
    let ran =
        run.env("FAIL", "cuptiProfilerInitialize 35").env("CUDA_VISIBLE_DEVICES", "0").expect(0);
    for part in [
        "901 kernels",
        "3 calls, 4.11 KiB",
        "a mean of 25",
        "NVreg_RestrictProfilingToAdminUsers=0",
    ] {
        assert_has(&ran.stderr, part);
    }
}

#[test]
fn a_script_that_loads_the_driver_later_has_its_own_lines() {
    let Some(node) = Node::new("H").filter(|_| have("python3")) else { return };
    let script = r#"from ctypes import *
cuda, context, kernel = CDLL("libcuda.so.1"), c_void_p(), c_void_p()
cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(byref(context), 0), cuda.cuModuleGetFunction(byref(kernel), None, b"k")
def launch(): cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None)
for at in range(50):
    launch()
    cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None)
    launch(), sum(range(1000000))
"#;
    node.sandbox.put("job.py", script);
    node.perfrig("run -o out -- python3 job.py").expect(0);
    assert_eq!(by_line(&node, "gpu_calls"), [(4, 100.0), (7, 50.0)].into());
}

#[test]
fn forked_workers_that_start_cuda_are_counted() {
    let Some(node) = Node::new("HH").filter(|_| have("python3")) else { return };
    let script = r#"from ctypes import *
import multiprocessing, sys
CDLL(sys.argv[1])
def work(device):
    cuda, context, kernel = CDLL("libcuda.so.1"), c_void_p(), c_void_p()
    cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(byref(context), device), cuda.cuModuleGetFunction(byref(kernel), None, b"k")
    for at in range(30): cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None), sum(range(1000000))
for device in range(2): multiprocessing.get_context("fork").Process(target=work, args=[device]).start()
"#;
    node.sandbox.put("job.py", script);
    for loaded_before in ["libcuda.so.1", "libgomp.so.1", "libm.so.6"] {
        node.sandbox.sh("rm -rf out");
        node.perfrig("run -o out -- python3 job.py").arg(loaded_before).expect(0);
        assert_eq!(by_line(&node, "gpu_calls"), [(7, 60.0)].into(), "{loaded_before}");
        let work = &node.sandbox.report("out")["gpu"];
        assert_eq!([&work["processes"], &work["used_gpus"]], [2, 2], "{loaded_before}");
    }
}

#[test]
fn work_between_the_steps_is_blamed_only_while_the_gpu_is_idle() {
    let Some(node) = Node::new("H") else { return };
    node.perfrig("run -o starved -- ./steps starved").env("CUDA_VISIBLE_DEVICES", "0").expect(0);
    let report = node.sandbox.report("starved");
    assert_eq!(checks(&report), ["starved_gpu"], "{report}");
    assert_has(report["findings"][0]["title"].as_str().unwrap(), "while prepare runs");
    assert_has(
        &report["findings"][0].to_string(),
        &format!("prepare (steps.c:{})", line("prepare")),
    );

    node.perfrig("run -o fed -- ./steps fed").env("CUDA_VISIBLE_DEVICES", "0").expect(0);
    let report = node.sandbox.report("fed");
    assert_eq!(checks(&report), [""; 0], "{report}");
    let wait = report["places"].as_array().unwrap().iter().find(|it| it["kind"] == "gpu").unwrap();
    assert_eq!(
        [&wait["place"]["line"], &wait["place"]["call"]],
        [&json!(line("wait")), &json!("cuStreamSynchronize")]
    );
}

#[test]
fn a_touch_of_another_gpu_and_programs_in_a_row_are_healthy() {
    for script in ["./steps stray", "./steps known; ./steps fed; ./steps fed"] {
        let Some(node) = Node::new("HH") else { return };
        node.perfrig("run -o out -- sh -c")
            .arg(script)
            .env("CUDA_VISIBLE_DEVICES", "0,1")
            .expect(0);
        let report = node.sandbox.report("out");
        assert_eq!((checks(&report), &report["gpu"]["processes"]), (vec![], &json!(1)), "{report}");
    }
}

#[test]
fn a_strangers_work_on_another_gpu_hides_no_cause() {
    let Some(node) = Node::new("HH") else { return };
    let mut stranger = node.command("./steps", "fed 1").spawn().unwrap();
    node.sandbox.put("processes", format!("1 0 {} 900 90", stranger.id()));
    node.perfrig("run -o out -- ./steps starved").env("CUDA_VISIBLE_DEVICES", "0,1").expect(0);
    stranger.wait().unwrap();
    let report = node.sandbox.report("out");
    assert_eq!(checks(&report), ["starved_gpu"], "{report}");
}

#[test]
fn ranks_on_one_gpu_are_a_fault_only_beside_an_unused_one() {
    for (gpus, device, expected) in
        [("HH", "0", &["shared_gpu"][..]), ("HH", "$OMPI_COMM_WORLD_RANK", &[]), ("H", "0", &[])]
    {
        let Some(node) = Node::new(gpus).filter(|_| have("mpirun.openmpi")) else { return };
        let mut launch = node.command("mpirun.openmpi", "--allow-run-as-root --oversubscribe -n 2");
        launch.arg(PERFRIG).args("run -o out -- sh -c".split(' '));
        launch.env("CUDA_VISIBLE_DEVICES", &"0,1"[..2 * gpus.len() - 1]);
        launch.arg(format!("exec ./steps fed {device}")).expect(0);
        let report = node.sandbox.report("out");
        assert_eq!(checks(&report), expected, "{gpus} {device}: {report}");
        if !expected.is_empty() {
            assert_eq!(report["findings"][0]["title"], "All 2 ranks use one GPU");
            assert_has(
                &report["findings"][0].to_string(),
                &format!("main (steps.c:{})", line("step")),
            );
        }
    }
}

#[test]
fn the_programs_own_profiler_gets_cupti_and_all_its_records() {
    for words in [
        "--set nvidia.kernels=on -- ./own_profiler",
        "--set nvidia.kernels=on -- ./own_profiler by-name",
    ] {
        let Some(node) = Node::new("H") else { return };
        assert_eq!(node.perfrig(&format!("run -o out {words}")).expect(0).stdout, "0 5\n");
        let outcome = node.outcomes("out").remove(0);
        let kernels = named(&outcome["breakdowns"], "GPU kernels");
        assert_eq!(
            kernels["items"],
            json!([{"name": "before", "instance": 0, "values": [3.0, 30e-6]}])
        );
        assert_has(&kernels["caveats"].to_string(), "a profiler of its own");
        assert!(named(&outcome["metrics"], "GPUKernelTime").is_null());
    }
    let Some(node) = Node::new("H") else { return };
    // A program that calls CUPTI from its own code may have done so already, unseen.
    let ran = node.perfrig("run --set nvidia.kernels=on -- ./tool").expect(0);
    assert_eq!(ran.stdout, "0 5\n");
    assert_has(&ran.stderr, "another profiler is in the process");
    let counted = node.perfrig("counters -G 0 -W MEM ./own_profiler").expect(0);
    assert!(counted.stdout.contains("0 5\n"), "{}", counted.stdout);
}
