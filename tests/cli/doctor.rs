//! `perfrig doctor` gives the cause and the remedy.

use serde_json::Value;

use crate::support::*;

fn check(checks: &Value, what: &str) -> String {
    let found = checks.as_array().unwrap().iter().find(|check| check["what"] == what);
    let check = found.unwrap_or_else(|| panic!("no {what} in {checks:#}"));
    let text = |key| check[key].as_str().unwrap_or_default();
    format!("{}: {}; {}", text("state"), text("detail"), text("remedy"))
}

#[test]
fn a_locked_down_node() {
    let sandbox = Sandbox::new();
    for (file, text) in [
        ("sys/class/powercap/intel-rapl:0/name", "package-0"),
        ("sys/class/powercap/intel-rapl:0/energy_uj", "1"),
        ("proc/sys/kernel/perf_event_paranoid", "3"),
        ("sys/bus/pci/devices/0000:3b:00.0/vendor", "0x10de"),
        ("sys/bus/pci/devices/0000:3b:00.0/class", "0x030200"),
    ] {
        sandbox.put(&format!("root/{file}"), text);
    }
    sandbox.sh("chmod 0 root/sys/class/powercap/*/energy_uj");
    sandbox.put("plugins/junk.so", "");
    let ran = sandbox.perfrig_unprivileged("doctor --sysroot root --format json").expect(0);
    let checks = ran.json();
    assert_has(&check(&checks, "task"), "works: table Tasks");
    assert_has(&check(&checks, "energy"), "unavailable: only root may read RAPL's");
    assert_has(&check(&checks, "energy"), "an administrator can");
    assert_has(&check(&checks, "perf_event rights"), "sysctl kernel.perf_event_paranoid=2");
    assert_has(
        &check(&checks, "nvidia: kernels and counters"),
        "no GPU driver is loaded; install NVIDIA's driver",
    );
    assert_has(&check(&checks, "warning"), "broken: ignoring plugin file");
    assert_eq!(ran.stderr, "");
}

#[test]
fn a_machine_without_a_pmu() {
    let sandbox = Sandbox::new();
    let cores = ["cpu", "cpu_core", "armv8_pmuv3", "armv8_pmuv3_0"];
    if cores
        .iter()
        .any(|pmu| std::path::Path::new("/sys/bus/event_source/devices").join(pmu).exists())
    {
        return skip("no PMU");
    }
    let text = sandbox.run("doctor").stdout;
    if !text.contains("task-clock") {
        return skip("perf_event");
    }
    assert_has(&text, "hardware counters: the kernel sees no hardware PMU");
    assert_has(&text, "remedy: measure on bare metal, or have the hypervisor");
    assert_eq!(sandbox.list("."), [""; 0]);
}
