//! What NVIDIA's libraries answered on an H100, and what perfrig measured there.
//! `tests/data/gpu/README.md` says how each was recorded.

use serde_json::json;

use super::*;

fn data(name: &str) -> PathBuf {
    checkout().join("tests/data/gpu").join(name)
}

#[test]
fn cuptis_records_give_the_work_that_the_program_did() {
    let Some(node) = Node::new("H") else { return };
    node.sandbox.shell("gzip -dc \"$0\" >cupti.txt").arg(data("cupti.txt.gz")).expect(0);
    let ran =
        node.perfrig("run -o out --set nvidia.kernels=on -- ./app replay cupti.txt").expect(0);
    assert!(ran.warnings().is_empty(), "{}", ran.stderr);
    let outcome = node.outcomes("out").remove(0);
    let values = |breakdown, item| {
        let breakdown = named(&outcome["breakdowns"], breakdown);
        assert_eq!(breakdown["caveats"], Value::Null);
        named(&breakdown["items"], item)["values"].clone()
    };
    let work = values("GPU kernels", "work(long)");
    assert_eq!(
        [&work[0], &values("GPU kernels", "bump<int>(int*)")[0]],
        [&json!(200.0), &json!(3000.0)]
    );
    assert_near(work[1].as_f64().unwrap(), 0.8, 0.001);
    assert_eq!(values("GPU copies", "Host to device")[1], 640.0 * 1048576.0);
    // Four streams ran side by side, and the graphs took 3 ms.
    assert_near(value(named(&outcome["metrics"], "GPUKernelTime")), 0.203, 0.002);
}

#[test]
fn nvmls_answers_give_what_nvidia_smi_showed_meanwhile() {
    let Some(node) = Node::new("H") else { return };
    let mut run = node.perfrig("run -o out --interval 0.6 -- sleep 3.4");
    run.env("LD_LIBRARY_PATH", node.libraries.join("recorded")).env("RECORDING", data("nvml.txt"));
    let ran = run.env("CUDA_VISIBLE_DEVICES", "0").expect(0);
    assert!(ran.warnings().is_empty(), "{}", ran.stderr);
    let outcome = node.outcomes("out").remove(0);
    let table = named(&outcome["series"], "GPU0");
    assert_eq!(table["covers"], "NVIDIA H100 80GB HBM3");

    let shown = std::fs::read_to_string(data("nvidia-smi.csv")).unwrap();
    let midway = shown.lines().nth(4).unwrap().split(", ");
    let midway =
        Vec::from_iter(midway.map(|cell| cell.split(' ').next().unwrap().parse::<f64>().unwrap()));
    let [watts, busy, memory, clock, memory_clock, degrees] = midway[..] else { panic!("{shown}") };
    let peaks = [
        ("Utilization", busy),
        ("MemoryMB", memory),
        ("SMClock", clock),
        ("MemoryClock", memory_clock),
        ("Temperature", degrees),
    ];
    for (column, expected) in peaks {
        assert_near(named(&table["columns"], column)["peak"].as_f64().unwrap(), expected, 1.0);
    }
    // That run took 3.44 s, and had 150 kernels of 5 ms, each on one of 132 multiprocessors.
    assert_near(value(named(&table["columns"], "Joules")), 3.44 * watts, 15.0);
    assert_near(value(named(&outcome["metrics"], "GPUBusyTime")), 0.75, 0.03);
    assert_near(
        named(&table["columns"], "SMActivity")["peak"].as_f64().unwrap(),
        busy / 132.0,
        0.02,
    );
}

#[test]
fn each_planted_cause_is_found_and_its_twin_is_healthy() {
    let sandbox = Sandbox::new();
    sandbox.shell("tar xf \"$0\"").arg(data("experiments.tar.gz")).expect(0);
    let all = [
        ("causes-starved", "starved_gpu", "while prepare(double) runs"),
        ("causes-fed", "", ""),
        ("causes-tiny", "tiny_kernels", "from update(CUstream_st*) (causes.cu:52)"),
        ("causes-graph", "", ""),
        (
            "causes-wait",
            "gpu_waits",
            "in cudaDeviceSynchronize, called from await_step() (causes.cu:55)",
        ),
        ("causes-value", "gpu_waits", "A small copy in each step"),
        ("causes-free", "gpu_waits", "cudaMallocAsync"),
        ("causes-queued", "", ""),
        ("causes-pageable", "gpu_copies", "cudaMallocHost"),
        ("causes-pinned", "gpu_copies", "Copies in each step"),
        (
            "causes-in-stream",
            "gpu_copies",
            "called from send(void const*, CUstream_st*) (causes.cu:57)",
        ),
        ("causes-overlapped", "", ""),
        ("train-healthy", "", ""),
        ("train-loader", "starved_gpu", "DataLoader that calls Pictures.__getitem__ (train.py:"),
        (
            "train-one-worker",
            "starved_gpu",
            "Meanwhile the heaviest work is in Pictures.__getitem__",
        ),
        ("train-workers", "", ""),
        ("train-tiny", "tiny_kernels", "torch.compile"),
        ("train-graph", "", ""),
        ("train-item", "gpu_waits", "called from logged (train.py:"),
        ("train-pageable", "gpu_copies", "pin_memory"),
        ("products-healthy", "", ""),
        ("products-starved", "starved_gpu", "prepare (products.py:"),
    ];
    assert_eq!(sandbox.list(".").len(), all.len());
    for (name, check, words) in all {
        let report = sandbox.report(name);
        let is_of_start = |it: &&Value| it["check"] == "imports";
        let found = Vec::from_iter(
            report["findings"].as_array().unwrap().iter().filter(|it| !is_of_start(it)),
        );
        let checks = Vec::from_iter(found.iter().map(|it| it["check"].as_str().unwrap()));
        assert_eq!(checks.concat(), check, "{name}: {found:?}");
        assert_has(&json!(found).to_string(), words);
        let judged =
            report["checks"].as_array().unwrap().iter().find(|it| it["name"] == "starved_gpu");
        assert_ne!(judged.unwrap()["result"], "unknown", "{name}");
    }
}
