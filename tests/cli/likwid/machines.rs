//! The exact attributes for x86 machines, and whole runs on simulated ones.

use super::cells;
use super::simulated::*;
use crate::support::*;

/// Each as `type:config[:config1]`, then `u` for user mode, the CPU it is opened on, and whom it serves.
fn attributes(sandbox: &Sandbox, request: &str) -> Vec<String> {
    let show = |perf: &perfrig_sdk::PerfEvent| {
        assert_eq!((perf.config2, perf.exclude_hv), (0, perf.exclude_kernel));
        let mut text = format!("{}:{:x}", perf.pmu_type, perf.config);
        text.extend((perf.config1 != 0).then(|| format!(":{:x}", perf.config1)));
        text.extend(perf.exclude_kernel.then_some(" u"));
        text.extend(perf.cpu.map(|cpu| format!(" @{cpu}")));
        text.extend(perf.serves.first().zip(perf.serves.last()).map(|(a, b)| format!(" {a}-{b}")));
        text
    };
    let events = resolve(sandbox, request).events;
    events
        .iter()
        .filter(|event| event.absent.is_none())
        .flat_map(|event| event.perf.iter().map(show))
        .collect()
}

#[test]
fn cascade_lake_is_programmed_from_its_sysfs() {
    let clx = intel_server(85, 7, &[0, 1, 3]);
    let fixed = ["0:1 u", "0:0 u", "0:9 u"];
    let sockets = ["11:2 @0 0-3", "11:2 @4 4-7", "12:ff @0 0-3", "12:ff @4 4-7"];
    assert_eq!(attributes(&clx, "clock"), [&fixed[..], &sockets].concat());
    assert_eq!(resolve(&clx, "CLOCK").events[3].scale, Some(2f64.powi(-32)));
    assert_eq!(attributes(&clx, "FLOPS_DP")[3..], ["4:4c7 u", "4:1c7 u", "4:10c7 u", "4:40c7 u"]);
    assert_eq!(
        attributes(&clx, "MEM")[11..],
        ["23:304 @0 0-3", "23:304 @4 4-7", "23:c04 @0 0-3", "23:c04 @4 4-7"]
    );
    let custom = "UOPS_ISSUED_ANY:PMC0:THRESHOLD=0x2:INVERT:EDGEDETECT:KERNEL,l1d.replacement,\
        cpu/event=0xb7,umask=1/:PMC3:MATCH0=0x1:MATCH1=0x2,r1a3";
    let programmed = ["4:284010e", "4:151 u", "4:1b7:20001 u", "4:1a3 u"];
    assert_eq!(attributes(&clx, custom), [&programmed[..], &fixed].concat());
    let partial = resolve(&clx, "CAS_COUNT_RD:MBOX0C0,CAS_COUNT_RD:MBOX1C0");
    assert_has(&partial.caveats[0], "also has uncore_imc_{3}");
}

#[test]
fn later_intel_servers_are_programmed_from_their_sysfs() {
    for (model, read, write) in [(106, "f04", "3004"), (143, "cf05", "f005"), (207, "cf05", "f005")]
    {
        let server = intel_server(model, 0, &[13]);
        let memory = attributes(&server, "MEM");
        assert_eq!(
            [&memory[3], &memory[6]],
            [&format!("33:{read} @0 0-3"), &format!("33:{write} @4 4-7")]
        );
        assert_eq!(attributes(&server, "TMA")[3..6], ["4:400 u", "4:8000 u", "4:8100 u"]);
    }
}

#[test]
fn zen_is_programmed_from_its_sysfs() {
    let zen = machine("AuthenticAMD", 25, 17, 1);
    pmu(&zen, "cpu", 4, "event=config:0-7,32-35 umask=config:8-15", "");
    pmu(&zen, "msr", 9, "event=config:0-63", "events/aperf=event=0x01 events/mperf=event=0x02");
    pmu(&zen, "amd_l3", 10, UNCORE, "cpumask=0,2,4,6");
    pmu(&zen, "amd_umc_12", 30, "event=config:0-7 rdwrmask=config:8-9", "cpumask=4");
    assert_eq!(
        attributes(&zen, "MEM"),
        ["9:1", "9:2", "4:c0 u", "4:76 u", "30:10a @4 4-7", "30:20a @4 4-7"]
    );
    assert_eq!(attributes(&zen, "TMA")[6], "4:1000001a0 u");
    assert_eq!(attributes(&zen, "L3CACHE")[1], "10:ff04 @2 2-3");
}

#[test]
fn an_unknown_hybrid_cpu_counts_generic_events_on_each_kind_of_core() {
    let hybrid = machine("GenuineIntel", 6, 151, 2);
    pmu(&hybrid, "cpu_core", 4, INTEL_CORE, "cpus=0-3");
    pmu(&hybrid, "cpu_atom", 10, INTEL_CORE, "cpus=4-7");
    assert_eq!(attributes(&hybrid, "CLOCK")[..2], ["0:a00000001 u 4-7", "0:400000001 u 0-3"]);
}

#[test]
fn topology_and_lists_follow_sysfs() {
    let sandbox = intel_server(85, 7, &[]);
    let text = sandbox.run("topology --sysroot root").stdout;
    assert_has(&text, "Sockets:\t\t2\nCores per socket:\t2\nThreads per core:\t2\n");
    assert_has(&text, "Socket 1:\t\t( 4 5 6 7 )");
    assert_eq!(sandbox.run("pin --sysroot root -p -c S1:0-1@S0:0").stdout, "4,6,0\n");
    sandbox.says("pin --sysroot root -c 9 true", 2, "choose among 0-7");
}

/// The simulated PMU points the real kernel at its CPU clock, which makes 1 W at this scale.
#[test]
fn a_sockets_energy_is_counted_for_a_part_of_the_socket() {
    if !is_root() {
        return skip("root");
    }
    let sandbox = machine("GenuineIntel", 6, 85, 7);
    let rapl = "cpumask=0 events/energy-pkg=event=0 events/energy-pkg.scale=1e-9";
    pmu(&sandbox, "power", 1, "event=config:0-7", rapl);
    let sensor = [("name", "coretemp"), ("temp1_label", "Package id 0"), ("temp3_label", "Core 1")];
    for (file, text) in sensor.into_iter().chain([("temp3_input", "47000")]) {
        sandbox.put(&format!("root/sys/class/hwmon/hwmon2/{file}"), text);
    }
    let counted = sandbox.run("counters --sysroot root -c 3,2,4 -g ENERGY -S 500ms --format json");
    let results = &counted.json()["results"][0];
    let [own, sibling, other] = cells(results, "Power [W]") else { panic!("{results}") };
    assert_near(value(own), 1.0, 0.2);
    assert_eq!(sibling["counted_under_cpu"], 3);
    assert_eq!(other["absent"], "PWR_PKG_ENERGY was not counted");
    assert_eq!(value(&cells(results, "Temperature [C]")[0]), 47.0);
    assert_has(&counted.stderr, "the kernel's power PMU has no event energy-ram");

    let power = sandbox.run("power --sysroot root -c 0 -s 500ms --format json").json();
    assert_near(power["domains"][0]["watts"].as_f64().unwrap(), 1.0, 0.2);
    sandbox.run("run --sysroot root -g ENERGY -o out -- sleep 0.5");
    assert_near(value(event(&sandbox.report("out"), "PWR_PKG_ENERGY")), 0.9, 0.41);

    super::markers::build(&sandbox, "cc");
    sandbox.put("pinned", "taskset -c 0 ./marked loop 400000000");
    sandbox.run("counters --sysroot root -m -g ENERGY -o m.json sh pinned");
    assert_near(
        value(&cells(&sandbox.read_json("m.json")["results"][0], "Power [W]")[0]),
        1.0,
        0.2,
    );
}
