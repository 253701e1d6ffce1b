//! Listings and dry runs for a named chip, with NVIDIA's real CUPTI and no driver.

use super::*;

fn counters(sandbox: &Sandbox, cupti: &Path, words: &str) -> Command {
    let mut command = sandbox.perfrig("counters --set");
    command.arg(format!("nvidia.cupti={}/lib", cupti.display())).args(words.split(' '));
    command
}

fn has_no_driver() -> bool {
    needs("no NVIDIA driver", !Path::new("/proc/driver/nvidia").exists())
}

#[test]
fn every_group_has_its_names_and_passes() {
    let sandbox = Sandbox::new();
    let groups = sandbox.run("counters -G 0 -a --format json").json();
    assert_eq!(names(&groups)[..5], ["DATA", "FLOPS_DP", "FLOPS_HP", "FLOPS_SP", "MEM"]);
    for (version, chip) in
        [("13.0", "GA100"), ("13.0", "gh100"), ("13.0", "GB202"), ("12.6", "GH100")]
    {
        let Some(cupti) = wheel(version) else { continue };
        // Some Blackwell chips spell the memory's metrics in another way.
        let is_spot_check = chip == "GB202" || version != "13.0";
        for name in if is_spot_check { vec!["ROOFLINE_DP"] } else { names(&groups) } {
            let words = format!("-W {name} --dry-run --arch {chip} --format json");
            let group = &counters(&sandbox, &cupti, &words).expect(0).json()[0];
            let is_replayed = name.starts_with("ROOFLINE");
            assert_eq!(
                group["constants"]["PASSES"],
                if is_replayed { 2.0 } else { 1.0 },
                "{words}"
            );
            assert_eq!(group["caveats"].to_string().contains("replayed"), is_replayed);
            let events = group["events"].as_array().unwrap();
            assert!(
                events.iter().all(|event| event["help"] != "" && event["absent"].is_null()),
                "{group}"
            );
        }
    }
}

#[test]
fn metrics_are_listed_and_checked() {
    let Some(cupti) = wheel("13.0") else { return };
    let sandbox = Sandbox::new();
    let run = |words, status| counters(&sandbox, &cupti, words).expect(status);
    let listed = run("-G 0 -e --arch GH100", 0).stdout;
    assert_has(&listed, "Found 3650 metric(s) for GH100");
    assert_has(&listed, "\ndram__bytes_read, counter, # of bytes read from DRAM\n");
    assert_has(&run("-E SM__THROUGHPUT --arch GA100", 0).stdout, "sm__throughput, throughput, ");

    let slow = run("-W sm__throughput.avg.pct_of_peak_sustained_elapsed --dry-run --arch GH100", 0);
    assert_has(&slow.stdout, "PASSES: 8\nNote: each kernel is replayed: it runs 8 times");
    for (words, message) in [
        (
            "-W dram__bytes.sum,sm__nothing.sum --dry-run --arch GH100",
            "GH100 has no metric sm__nothing.sum; -e",
        ),
        ("-W dram__bytes --dry-run --arch GH100", "add a suffix"),
        ("-W FLOPS --dry-run --arch GH100", "take one of DATA, FLOPS_DP"),
        ("-W MEM --dry-run --arch H100", "--arch: CUPTI knows no chip 'H100'; take one of GV100"),
        ("-W MEM -g CLOCK true", "-g does not go with -G or -W"),
        ("-G 0,x -W MEM true", "as in 0,2-3"),
    ] {
        assert_has(&run(words, 2).stderr, message);
    }
}

#[test]
fn a_cupti_that_cannot_serve_is_explained() {
    let sandbox = Sandbox::new();
    let ask = |cupti: &Path| counters(&sandbox, cupti, "-G 0 -e --arch GH100").expect(2).stderr;
    assert_has(&ask(&sandbox.path("none")), "no CUPTI that fits was found");
    // Without a driver, this one crashes in its first call.
    if let Some(cupti) = wheel("13.2").filter(|_| has_no_driver()) {
        assert_has(&ask(&cupti), "does not work without NVIDIA's driver; use a node with a GPU");
    }
}

/// The whole way into the program, as far as the real library goes without a driver.
#[test]
fn the_real_cupti_refuses_inside_the_program_which_runs_on() {
    let (Some(node), Some(cupti)) = (Node::new("H"), wheel("13.0")) else { return };
    let script = "import ctypes, os; ctypes.CDLL(os.environ['CUDA_INJECTION64_PATH']).InitializeInjection(); print('on')";
    if !have("python3") || !has_no_driver() {
        return;
    }
    node.sandbox.command("cp").arg(node.libraries.join("libnvidia-ml.so.1")).arg(".").expect(0);
    let mut run = node.perfrig("run -o out --set nvidia.kernels=on -- python3 -c");
    run.arg(script).env("LD_LIBRARY_PATH", node.sandbox.path("")).env("CUDA_HOME", cupti);
    let ran = run.env("CUDA_VISIBLE_DEVICES", "0").expect(0);
    assert_eq!(ran.stdout, "on\n");
    assert_has(&node.outcomes("out")[0].to_string(), "version 130001 does not fit this driver");
}
