//! Kernels and copies, through the injected library and a stand-in for CUPTI.

use serde_json::json;

use super::*;

fn timed(node: &Node, words: &str) -> Command {
    let mut command = node.perfrig(&format!("run -o out --set nvidia.kernels=on -- {words}"));
    command.env("CUDA_VISIBLE_DEVICES", "0");
    command
}

fn kernels(node: &Node) -> Value {
    named(&node.outcomes("out")[0]["breakdowns"], "GPU kernels").clone()
}

#[test]
fn a_detailed_run_has_each_kernel_and_copy_in_the_report_and_the_trace() {
    let Some(node) = Node::new("HHH") else { return };
    let work = "launch _Z4axpyIdEvPT_i 12000 10 close fork copy in 4096 copy in 4096 copy out 100 \
                copy peer 7 reset threads plain 500 100 device 1 graph plain 30";
    let mut run = node.perfrig(&format!("run -o out --strategy detailed -- ./app {work}"));
    let ran = run.env("CUDA_VISIBLE_DEVICES", "2,0").expect(0);
    assert!(ran.stdout.starts_with("done\n") && ran.warnings().is_empty(), "{}", ran.stderr);
    let breakdowns = &node.outcomes("out")[0]["breakdowns"];
    let expected = json!([
        {"name": "plain", "instance": 2, "values": [2000.0, 0.2]},
        {"name": "axpy<double>(double*, int)", "instance": 2, "values": [12000.0, 0.12]},
        {"name": "plain", "instance": 0, "values": [1.0, 30e-6]},
    ]);
    assert_eq!((&breakdowns[0]["items"], &breakdowns[0]["caveats"]), (&expected, &Value::Null));
    let copies = &breakdowns[1]["items"];
    assert_eq!(named(copies, "Host to device")["values"], json!([2.0, 8192.0, 100e-6]));
    assert_eq!(named(copies, "Device to host")["values"][1], 100.0);
    assert_eq!(named(copies, "Device to device")["values"][1], 7.0);

    let text = node.sandbox.sh("gzip -dc out/trace.json.gz").stdout;
    let trace: Value = serde_json::from_str(&text).unwrap();
    let spans: Vec<_> = trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["ph"] == "X")
        .collect();
    assert_eq!(spans.len(), 14005);
    assert_eq!(spans[0]["dur"], 10.0);
    assert!((1.0..60e6).contains(&spans[0]["ts"].as_f64().unwrap()), "{}", spans[0]);
    assert_has(&text, "GPU2, stream 7");
    assert_has(&ran.stderr, "axpy<double>");
}

#[test]
fn a_full_timeline_leaves_the_sums_whole() {
    let Some(node) = Node::new("H") else { return };
    let words = "run -o out --strategy detailed --trace-size 256kB -- ./app launch k 30000 1";
    assert_has(&node.perfrig(words).expect(0).stderr, "lacks the later kernels");
    assert_eq!(kernels(&node)["items"][0]["values"][0], 30000.0);
}

#[test]
fn nothing_is_injected_unasked() {
    let Some(node) = Node::new("H") else { return };
    for words in ["", "--strategy detailed --set nvidia.kernels=off"] {
        assert!(
            !node.perfrig(&format!("run {words} -- env")).expect(0).stdout.contains("INJECTION")
        );
    }
}

#[test]
fn what_is_missing_makes_a_lower_bound() {
    let Some(node) = Node::new("H") else { return };
    let script =
        "./app launch k 5 10; ./app launch k 2 10 launch k 1 0 drop 4 sleep 3 launch k 1 10 vanish";
    timed(&node, "sh -c").arg(script).expect(7);
    let kernels = kernels(&node);
    let values = &kernels["items"][0]["values"];
    // The flush of the third second may just have caught the last.
    assert!([json!([8.0, 70e-6]), json!([9.0, 80e-6])].contains(values), "{values}");
    for caveat in [
        "did not exit in order",
        "4 launches or copies were missed",
        "1 kernels or copies have none",
    ] {
        assert_has(&kernels["caveats"].to_string(), caveat);
    }
}

#[test]
fn a_limit_on_file_sizes_does_not_kill_the_program() {
    let Some(node) = Node::new("H") else { return };
    let ran = timed(&node, "sh -c").arg("ulimit -f 2000; ./app launch k 40000 1").expect(0);
    assert_eq!(ran.stdout, "done\n");
    assert_has(&kernels(&node)["caveats"].to_string(), "a lower bound");
}

#[test]
fn each_obstacle_has_a_remedy_and_the_program_runs_on() {
    for (variable, setting, message) in [
        ("FAIL", "cuptiSubscribe 39", "another profiler is in the process"),
        ("CUDA_INJECTION64_PATH", "nsys.so", "run without Nsight"),
        ("VERSION", "17", "version 17 is not supported"),
        ("VERSION", "140000", "--set nvidia.cupti=DIR"),
        ("FAIL", "cuptiActivityEnable 15", "failed with CUPTI_ERROR_NOT_INITIALIZED"),
    ] {
        let Some(node) = Node::new("H") else { return };
        let ran = timed(&node, "./app launch k 5 10").env(variable, setting).expect(0);
        assert_eq!((ran.stdout.as_str(), kernels(&node)), ("done\n", Value::Null));
        assert_has(&node.outcomes("out")[0]["unavailable"].to_string(), message);
    }
}
