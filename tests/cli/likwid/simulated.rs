//! The files of machines that the tests do not have, laid out as Linux's drivers do.

use crate::support::*;

pub const INTEL_CORE: &str = "event=config:0-7 umask=config:8-15 edge=config:18 any=config:21 \
    inv=config:23 cmask=config:24-31 offcore_rsp=config1:0-63";
pub const UNCORE: &str = "event=config:0-7 umask=config:8-15 edge=config:18 thresh=config:24-31";

/// Two sockets of two cores with two threads, under `root`.
pub fn machine(vendor: &str, family: u32, model: u32, stepping: u32) -> Sandbox {
    let sandbox = Sandbox::new();
    let identity = format!("vendor_id\t: {vendor}\ncpu family\t: {family}\nmodel\t\t: {model}");
    let name = "model name\t: Simulated @ 2.40GHz";
    sandbox.put("root/proc/cpuinfo", format!("{identity}\n{name}\nstepping\t: {stepping}"));
    sandbox.put("root/sys/devices/system/cpu/online", "0-7");
    for cpu in 0..8 {
        let put = |file: &str, text: String| {
            sandbox.put(&format!("root/sys/devices/system/cpu/cpu{cpu}/topology/{file}"), text);
        };
        put("core_siblings_list", format!("{}-{}", cpu & 4, cpu | 3));
        put("thread_siblings_list", format!("{}-{}", cpu & 6, cpu | 1));
        put("physical_package_id", (cpu / 4).to_string());
        put("core_id", (cpu / 2 % 2).to_string());
    }
    sandbox
}

/// `formats` and `files` are words of the form `NAME=TEXT`.
pub fn pmu(sandbox: &Sandbox, name: &str, pmu_type: u32, formats: &str, files: &str) {
    let directory = format!("root/sys/bus/event_source/devices/{name}");
    sandbox.put(&format!("{directory}/type"), pmu_type);
    for (folder, words) in [("format/", formats), ("", files)] {
        for (file, text) in words.split_whitespace().filter_map(|word| word.split_once('=')) {
            sandbox.put(&format!("{directory}/{folder}{file}"), text);
        }
    }
}

/// With RAPL, the U-box and the given memory channels.
pub fn intel_server(model: u32, stepping: u32, channels: &[u32]) -> Sandbox {
    let sandbox = machine("GenuineIntel", 6, model, stepping);
    pmu(&sandbox, "cpu", 4, INTEL_CORE, "");
    let rapl = "cpumask=0,4 events/energy-pkg=event=0x02 events/energy-pkg.unit=Joules \
        events/energy-pkg.scale=2.3283064365386962890625e-10";
    pmu(&sandbox, "power", 11, "event=config:0-7", rapl);
    pmu(&sandbox, "uncore_ubox", 12, UNCORE, "cpumask=0,4");
    for channel in channels {
        pmu(&sandbox, &format!("uncore_imc_{channel}"), 20 + channel, UNCORE, "cpumask=0,4");
    }
    sandbox
}

pub fn resolve(sandbox: &Sandbox, request: &str) -> perfrig_sdk::Group {
    let mut command = sandbox.perfrig("counters --sysroot root --dry-run --format json -g");
    serde_json::from_value(command.arg(request).expect(0).json()[0].take()).unwrap()
}
