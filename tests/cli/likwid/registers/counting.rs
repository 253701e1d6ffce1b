//! Groups, timelines and experiments, with counts that the test decides.

use super::simulated_registers::*;
use super::*;
use crate::likwid::simulated::{INTEL_CORE, pmu};

#[test]
fn clock_on_cascade_lake_gives_all_five_events() {
    let node = Node::new(CASCADE_LAKE);
    let at_first = node.machine.controls();
    let counted = node.count("-M 1 -c 1,2,5 -g CLOCK", |machine| {
        [(1, 1000), (5, 3000), (6, 999)].iter().for_each(|&(cpu, cycles)| machine.run(cpu, cycles));
        [(0, 20), (4, 30)].iter().for_each(|&(cpu, energy)| machine.burn(cpu, energy));
    });
    assert_eq!(row(&counted, "INSTR_RETIRED_ANY"), ["2000", "0", "6000"]);
    assert_eq!(row(&counted, "CPU_CLK_UNHALTED_CORE"), ["1000", "0", "3000"]);
    assert_eq!(row(&counted, "CPU_CLK_UNHALTED_REF"), ["500", "0", "1500"]);
    assert_eq!(row(&counted, "PWR_PKG_ENERGY"), ["20", "under 1", "30"]);
    assert_eq!(row(&counted, "UNCORE_CLOCK"), ["20000000", "under 1", "30000000"]);
    assert_eq!(row(&counted, "Clock [MHz]")[0], "4800");
    assert_eq!(node.machine.controls(), at_first);
    assert_has(&node.log(), "granted 13 counters on CPUs 1-2,5");

    let held = node.hold("power -M 1 -c 1 --format json");
    node.machine.burn(4, 6);
    let domains = held.finish().json()["domains"].take();
    assert_eq!([&domains[0]["joules"], &domains[1]["joules"]], [6.0, 3.0]);
}

#[test]
fn zen_merges_two_counters_for_flops() {
    for chip in [ZEN3, ZEN4] {
        let node = Node::new(chip);
        node.sandbox.put(".config/perfrig/config.toml", "backend = 'MSR'");
        let events = "RETIRED_INSTRUCTIONS:PMC0:KERNEL,RETIRED_SSE_AVX_FLOPS_ALL:PMC1,\
            INST_RETIRED_ANY,ACTUAL_CPU_CLOCK,MAX_CPU_CLOCK,RAPL_CORE_ENERGY,RAPL_PKG_ENERGY";
        let counted = node.count(&format!("-c 3 -g {events}"), |machine| {
            machine.run(3, 1000);
            machine.burn(2, 8);
        });
        let name = |event: &str| event.split(':').next().unwrap().to_owned();
        let values = events.split(',').flat_map(|event| row(&counted, &name(event)));
        assert_eq!(Vec::from_iter(values), ["2200", "32000", "2200", "1100", "550", "2", "8"]);
    }
}

#[test]
fn an_event_gets_a_counter_that_takes_it_or_none() {
    let node = Node::new(SAPPHIRE_RAPIDS);
    let events = "BRANCHES:PMC0,r0151:PMC7,r0224,r0412,r0813,r1025,r20c7,TOPDOWN_SLOTS,APERF,r0114:ANYTHREAD";
    let counted = node.count(&format!("--backend msr -c 0 -g {events}"), |machine| {
        // The first four take any event, and the others only some.
        let selects = (0x186..0x18c).map(|address| machine.get(0, address) & 0xffff);
        assert_eq!(Vec::from_iter(selects), [0x151, 0x224, 0x412, 0x813, 0xc4, 0x20c7]);
        machine.run(0, 1000);
    });
    let values =
        ["r0151", "r20c7", "TOPDOWN_SLOTS", "APERF"].map(|name| row(&counted, name).concat());
    assert_eq!(values, ["1000", "32000", "6000", "1100"]);
    assert_has(&row(&counted, "r1025")[0], "no counter left that takes it");
}

/// The simulated PMU points the real kernel at its software events.
#[test]
fn what_no_register_gives_goes_to_perf_event() {
    if !may_count() {
        return;
    }
    let node = Node::new(CASCADE_LAKE);
    let Some(cpu) = own_cpu() else { return };
    node.sandbox.put("held", "echo held; read -r _");
    let words =
        format!("counters -o out.json -M 1 -C {cpu} -g PAGE_FAULTS,CAS_COUNT_RD:MBOX0C0 sh held");
    let held = Held::new(&mut node.perfrig(&words));
    node.machine.run(cpu, 1000);
    held.finish();
    let counted = node.sandbox.read_json("out.json");
    assert_eq!(row(&counted, "INSTR_RETIRED_ANY"), ["2000"]);
    assert!(row(&counted, "PAGE_FAULTS")[0].parse::<f64>().unwrap() > 10.0);
    assert_has(&row(&counted, "CAS_COUNT_RD")[0], "the kernel has no uncore_imc PMU");

    let zen = Node::new(ZEN4);
    pmu(&zen.sandbox, "cpu", 1, INTEL_CORE, "");
    let indirect = |events: usize| {
        let request = vec!["r2"; events].join(",") + ",ACTUAL_CPU_CLOCK";
        let group =
            zen.perfrig("counters -M 1 --dry-run --format json -g").arg(request).expect(0).json();
        group[0]["events"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|event| event["indirect"] == true)
            .count()
    };
    // The kernel can let seven events take turns on six counters.
    assert_eq!([indirect(6), indirect(7)], [7, 1]);
}

#[test]
fn groups_take_turns_on_the_same_counters_in_a_timeline() {
    let node = Node::with(CASCADE_LAKE, |site| site.poll_every = Duration::from_secs(1000));
    let at_first = node.machine.controls();
    let mut expected = [0.0; 2];
    let counted =
        node.count("-M 1 -c 0 -t 30ms -g L1D_REPLACEMENT:PMC0 -g L2_RQSTS_MISS:PMC0", |machine| {
            for (turn, select) in [0x0151, 0x3f24, 0x0151, 0x3f24].into_iter().enumerate() {
                // The count is read once at the start of a turn, and once at its end.
                wait_until("the group has its turn", || {
                    let mut state = machine.state();
                    let is_on = state.values[&(0, 0x186)] & 0xffff == select
                        && state.reads.get(&(0, 0xc1)).is_some_and(|reads| reads % 2 == 1);
                    state
                        .values
                        .entry((0, 0xc1))
                        .and_modify(|count| *count = (*count + 500 * u64::from(is_on)) % (1 << 48));
                    is_on
                });
                expected[turn % 2] += 500.0;
            }
        });
    for (at, name) in ["L1D_REPLACEMENT", "L2_RQSTS_MISS"].into_iter().enumerate() {
        let lines = counted["timeline"].as_array().unwrap().iter().skip(at).step_by(2);
        let sum: f64 = lines.map(|line| crate::likwid::total(&line["results"], name)).sum();
        assert_eq!([sum, crate::likwid::total(&counted["results"][at], name)], [expected[at]; 2]);
    }
    assert_eq!(node.machine.controls(), at_first);
}

#[test]
fn energy_that_may_not_be_read_so_often_is_absent_or_scaled() {
    let node =
        Node::with(CASCADE_LAKE, |site| site.policy.energy_interval = Duration::from_millis(200));
    let counted = node.count("-M 1 -c 0 -t 20ms -g PWR_PKG_ENERGY", |machine| {
        for _ in 0..2 {
            machine.burn(0, 100);
            machine.state().reads.clear();
            wait_until("energy is read", || machine.state().reads.contains_key(&(0, 0x611)));
        }
    });
    let (mut joules, mut absent) = (0.0, 0);
    for line in counted["timeline"].as_array().unwrap() {
        let cell = &crate::likwid::cells(&line["results"], "PWR_PKG_ENERGY")[0];
        match cell["value"].as_f64() {
            Some(value) => joules += value * cell["coverage"].as_f64().unwrap_or(1.0),
            None => absent += usize::from(cell["absent"].to_string().contains("so short a time")),
        }
    }
    assert_near(joules, 200.0, 1e-6);
    assert!(absent > 0, "{counted}");
    assert_has(&counted["notes"].to_string(), "energy read at most every 200 ms");
}

#[test]
fn an_experiment_adds_up_the_programs_cpus() {
    let cpus = perfrig_machine::cpus::allowed(0).unwrap();
    let node = Node::new(CASCADE_LAKE);
    let Some(cpu) = own_cpu() else { return };
    let own: Vec<String> =
        cpus.iter().filter(|own| **own < 4 + cpu / 4 * 4).map(u32::to_string).collect();
    let script = format!(
        r#"taskset -c {} "$PERFRIG" run --sysroot root --backend msr -o out -- sh -c 'echo held; read -r _'"#,
        own.join(",")
    );
    let held = Held::new(&mut node.sandbox.shell(&script));
    (0..8).for_each(|cpu| node.machine.run(cpu, 1000));
    node.machine.burn(cpu, 20);
    assert_has(&held.finish().stderr, "all that ran on CPUs");
    let report = node.sandbox.report("out");
    assert_eq!(value(event(&report, "INSTR_RETIRED_ANY")), 2000.0 * own.len() as f64);
    assert_near(value(event(&report, "PWR_PKG_ENERGY")), 20.0, 1e-9);
    let metrics = report["counters"][0]["metrics"].as_array().unwrap();
    assert_eq!(value(metrics.iter().find(|metric| metric["name"] == "CPI").unwrap()), 0.5);
    assert_has(&node.sandbox.read("out/reproduce.sh"), "--backend msr");
}
