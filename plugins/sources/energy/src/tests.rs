//! Simulated machines: each is the files that its kernel would show.

use std::fmt::Display;
use std::io::Write;

use perfrig_sdk::Result;
use perfrig_sdk::testkit::{SourceRig, put};

const RANGE: u64 = 262_143_328_850;

struct Machine(tempfile::TempDir);

impl Machine {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn put(&self, path: &str, text: impl Display) {
        put(self.0.path(), path, text).unwrap();
    }

    fn zone(&self, id: &str, name: &str, microjoules: u64) {
        self.put(&format!("/sys/class/powercap/{id}/name"), name);
        self.put(&format!("/sys/class/powercap/{id}/max_energy_range_uj"), RANGE);
        self.put(&format!("/sys/class/powercap/{id}/energy_uj"), microjoules);
    }

    fn hwmon(&self, files: &[(&str, &str)]) {
        files.iter().for_each(|(file, text)| self.put(&format!("/sys/class/hwmon/{file}"), text));
    }

    fn open(&self, options: &[(&str, &str)]) -> Result<SourceRig> {
        SourceRig::open(super::plugin, self.0.path(), options)
    }

    fn start(&self) -> SourceRig {
        let mut rig = self.open(&[]).unwrap();
        assert_eq!(rig.sample(0.0).unwrap()["Joules"], 0.0);
        rig
    }
}

fn assert_close(actual: f64, expected: f64) {
    assert!((actual - expected).abs() < 1e-6, "{actual} is not {expected}");
}

#[test]
fn rapl_adds_packages_and_dram_and_nothing_twice() {
    let machine = Machine::new();
    let set = |seconds: u64| {
        for (id, name, watts) in [
            ("intel-rapl:0", "package-0", 100),
            ("intel-rapl:0:0", "core", 70),
            ("intel-rapl:0:1", "uncore", 5),
            ("intel-rapl:0:2", "dram", 20),
            ("intel-rapl:1", "package-1", 90),
            ("intel-rapl:1:0", "dram", 10),
            ("intel-rapl:10", "psys", 400),
            ("intel-rapl-mmio:0", "package-0", 100),
            ("intel-rapl-mmio:0:0", "dram", 20),
        ] {
            machine.zone(id, name, seconds * watts * 1_000_000);
        }
    };
    set(50);
    let mut rig = machine.start();
    set(52);
    let row = rig.sample(2.0).unwrap();
    assert_close(row["Joules"], 440.0);
    assert_close(row["Dram1Joules"], 20.0);
    assert_eq!(row["Power"], 220.0);
    assert_eq!(rig.tables()[0].covers, "CPU packages and DRAM (RAPL)");
    assert_eq!(rig.tables()[0].columns.len(), 6);
}

#[test]
fn wraps_are_counted_even_between_samples() {
    let machine = Machine::new();
    machine.zone("intel-rapl:0", "package-0", RANGE - 1_000_000);
    let mut rig = machine.start();
    machine.zone("intel-rapl:0", "package-0", 4_000_000);
    assert_close(rig.sample(1.0).unwrap()["Joules"], 5.0);

    machine.zone("intel-rapl:0", "package-0", RANGE / 2);
    rig.poll(200.0).unwrap();
    machine.zone("intel-rapl:0", "package-0", 4_000_000);
    assert_close(rig.sample(400.0).unwrap()["Joules"], 5.0 + RANGE as f64 * 1e-6);
    assert_eq!(rig.remarks().caveats, [""; 0]);

    rig.sample(3600.0).unwrap();
    assert!(rig.remarks().caveats[0].contains("wrapped unseen"));
}

#[test]
fn a_reset_is_not_taken_for_a_wrap() {
    let machine = Machine::new();
    machine.zone("intel-rapl:0", "package-0", 50_000_000);
    let mut rig = machine.start();
    for microjoules in [60_000_000, 1_000_000, 3_000_000] {
        machine.zone("intel-rapl:0", "package-0", microjoules);
        rig.sample(1.0).unwrap();
    }
    assert_close(rig.sample(1.0).unwrap()["Joules"], 12.0);
    assert_eq!(rig.remarks().caveats, ["a lower bound: a counter was reset"]);
}

#[test]
fn a_failed_reading_loses_no_energy() {
    let machine = Machine::new();
    machine.zone("intel-rapl:0", "package-0", 0);
    let mut rig = machine.start();
    machine.put("/sys/class/powercap/intel-rapl:0/energy_uj", "");
    assert!(rig.sample(1.0).unwrap().is_empty());
    machine.zone("intel-rapl:0", "package-0", 100_000_000);
    let row = rig.sample(1.0).unwrap();
    assert_close(row["Joules"], 100.0);
    assert_eq!(row["Power"], 50.0);
}

#[test]
fn a_counter_that_stands_still_is_not_zero_joules() {
    let machine = Machine::new();
    machine.zone("intel-rapl:0", "package-0", 77);
    let mut rig = machine.start();
    assert!(rig.sample(1.0).unwrap().is_empty());
    rig.finish().unwrap();
    assert!(rig.remarks().unavailable[0].reason.contains("did not advance"));
}

#[test]
fn cray_counters_come_first_and_parts_stay_out_of_the_total() {
    let machine = Machine::new();
    machine.zone("intel-rapl:0", "package-0", 0);
    let set = |node: u64, cpu: u64| {
        machine.put("/sys/cray/pm_counters/energy", format!("{node} J 1700000000000000 us"));
        machine.put("/sys/cray/pm_counters/cpu_energy", format!("{cpu} J 1700000000000000 us"));
        machine.put("/sys/cray/pm_counters/power", "612 W 1700000000000000 us");
    };
    set(9000, 4000);
    let mut rig = machine.start();
    set(9300, 4100);
    let row = rig.sample(0.5).unwrap();
    assert_eq!([row["Joules"], row["CpuJoules"], row["Power"]], [300.0, 100.0, 612.0]);
    rig.finish().unwrap();
    assert!(rig.remarks().caveats[0].starts_with("rough"));
}

#[test]
fn a_power_meter_is_integrated_and_says_so() {
    let machine = Machine::new();
    machine.hwmon(&[
        ("hwmon0/name", "amdgpu"),
        ("hwmon0/power1_average", "30000000"),
        ("hwmon1/device/name", "power_meter"),
        ("hwmon1/device/power1_average", "200000000"),
        ("hwmon1/device/power1_average_interval", "1000"),
    ]);
    let mut rig = machine.start();
    machine.hwmon(&[("hwmon1/device/power1_average", "300000000")]);
    assert_close(rig.sample(2.0).unwrap()["Joules"], 500.0);
    assert_eq!(rig.remarks().caveats, ["estimated from sampled power"]);
}

const METER: &str = "hwmon1/device/power1_average";

fn with_meter(microwatts: &str, milliseconds: &str) -> Machine {
    let machine = Machine::new();
    machine.hwmon(&[
        ("hwmon1/device/name", "power_meter"),
        (METER, microwatts),
        ("hwmon1/device/power1_average_interval", milliseconds),
    ]);
    machine
}

fn add_socket(machine: &Machine) {
    machine.hwmon(&[
        ("hwmon3/name", "amd_energy"),
        ("hwmon3/energy1_label", "Esocket0"),
        ("hwmon3/energy1_input", "5"),
    ]);
}

#[test]
fn a_meter_that_does_not_know_gives_no_power() {
    for unknown in ["4294967295000", "65535000000", "18446744073709551615", "-1000", "0"] {
        let machine = with_meter(unknown, "1000");
        assert!(machine.open(&[]).err().unwrap().reason().starts_with("hwmon1/power1"));

        machine.hwmon(&[(METER, "200000000")]);
        let mut rig = machine.start();
        machine.hwmon(&[(METER, unknown)]);
        assert!(rig.sample(1.0).unwrap().is_empty());
        machine.hwmon(&[(METER, "200000000")]);
        assert_close(rig.sample(1.0).unwrap()["Joules"], 400.0);

        machine.hwmon(&[(METER, unknown)]);
        add_socket(&machine);
        assert_eq!(machine.start().tables()[0].covers, "CPU sockets (hwmon)");
    }
}

#[test]
fn a_long_average_is_not_taken_for_a_short_run() {
    let machine = with_meter("200000000", "300000");
    let mut rig = machine.start();
    assert!(rig.sample(11.0).unwrap().is_empty());
    rig.finish().unwrap();
    assert!(rig.remarks().unavailable[0].reason.ends_with("averages over 300 s"));

    let mut rig = machine.start();
    assert_eq!(Vec::from_iter(rig.sample(300.0).unwrap()), [("Power".into(), 200.0)]);
    assert_close(rig.sample(2700.0).unwrap()["Joules"], 600_000.0);

    add_socket(&machine);
    assert_eq!(machine.start().tables()[0].covers, "CPU sockets (hwmon)");
    machine.hwmon(&[("hwmon1/device/power1_input", "350000000")]);
    assert_eq!(machine.start().sample(1.0).unwrap()["Power"], 350.0);
}

#[test]
fn a_counters_passing_zero_or_all_ones_adds_nothing() {
    for unknown in [0, u64::MAX] {
        let machine = Machine::new();
        machine.zone("intel-rapl:0", "package-0", RANGE / 2);
        let mut rig = machine.start();
        machine.zone("intel-rapl:0", "package-0", unknown);
        assert!(rig.sample(1.0).unwrap().is_empty());
        machine.zone("intel-rapl:0", "package-0", RANGE / 2 + 90_000_000);
        assert_close(rig.sample(1.0).unwrap()["Joules"], 90.0);
    }
}

#[test]
fn crays_unknown_power_and_jumps_are_left_out() {
    let machine = Machine::new();
    let set = |joules: u64, watts: u64| {
        machine.put("/sys/cray/pm_counters/energy", format!("{joules} J"));
        machine.put("/sys/cray/pm_counters/power", format!("{watts} W"));
    };
    set(0, 0);
    let mut rig = machine.start();
    set(900_000_000, u32::MAX.into());
    assert!(rig.sample(1.0).unwrap().is_empty());
    set(900_000_500, 0);
    assert_eq!(Vec::from_iter(rig.sample(1.0).unwrap()), [("Joules".into(), 500.0)]);
    assert!(rig.remarks().caveats[0].starts_with("a lower bound"));
}

#[test]
fn amd_sockets_are_added_without_their_cores() {
    let machine = Machine::new();
    let set = |count: &str| {
        machine.hwmon(&[("hwmon3/name", "amd_energy")]);
        for (number, label) in [(1, "Ecore000"), (2, "Esocket0"), (3, "Esocket1")] {
            machine.put(&format!("/sys/class/hwmon/hwmon3/energy{number}_label"), label);
            machine.put(&format!("/sys/class/hwmon/hwmon3/energy{number}_input"), count);
        }
    };
    set("1000000");
    let mut rig = machine.start();
    set("81000000");
    assert_close(rig.sample(1.0).unwrap()["Joules"], 160.0);
    set("5");
    assert_close(rig.sample(1.0).unwrap()["Joules"], 160.0);
    assert!(rig.remarks().caveats[0].contains("reset"));
}

#[test]
fn unknown_sensors_are_added_only_when_named() {
    let machine = Machine::new();
    machine.hwmon(&[
        ("hwmon0/name", "pmbus"),
        ("hwmon0/power1_input", "100000000"),
        ("hwmon0/power2_input", "90000000"),
    ]);
    assert!(machine.open(&[]).err().unwrap().reason().contains("may overlap"));
    assert!(machine.open(&[("hwmon", "x")]).err().unwrap().remedy().contains("hwmon0/power2"));
    let mut rig = machine.open(&[("hwmon", "hwmon0/power1")]).unwrap();
    rig.sample(0.0).unwrap();
    assert_eq!(rig.sample(1.0).unwrap()["Power"], 100.0);
}

/// The real kernel counts here: the simulated PMU's event is the CPU clock, at 100 J a second.
#[test]
fn the_power_pmu_is_scaled_by_sysfs() {
    let machine = Machine::new();
    for (file, text) in [
        ("type", "1"),
        ("cpumask", "0"),
        ("format/event", "config:0-7"),
        ("events/energy-pkg", "event=0x00"),
        ("events/energy-pkg.scale", "1e-7"),
    ] {
        machine.put(&format!("/sys/bus/event_source/devices/power/{file}"), text);
    }
    let mut rig = match machine.open(&[]) {
        Ok(rig) => rig,
        Err(why) => {
            assert!(why.reason().contains("perf_event"), "{why}");
            // Unlike `eprintln!`, this shows although the test passes.
            return std::io::stderr()
                .write_all(b"SKIPPED energy::power_pmu: needs root\n")
                .unwrap();
        }
    };
    let start = std::time::Instant::now();
    rig.sample(0.0).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(50));
    let joules = rig.sample(0.05).unwrap()["Joules"];
    assert!((4.9..=101.0 * start.elapsed().as_secs_f64()).contains(&joules), "{joules}");
}

#[test]
fn a_machine_without_sensors_says_so() {
    let why = Machine::new().open(&[]).err().unwrap();
    assert!(why.is_unavailable() && why.reason().contains("no RAPL"), "{why}");
}
