//! Each obstacle has its own message, and the program runs all the same.

use perfrig_access::Fault;

use super::simulated_registers::*;
use super::*;

#[test]
fn a_busy_counter_is_refused_unless_it_is_forced() {
    let node = Node::new(CASCADE_LAKE);
    node.machine.set(0, 0x38d, 0xb0);
    let at_first = node.machine.controls();
    let cycles = |flags| {
        row(&node.count(flags, |machine| machine.run(0, 1000)), "CPU_CLK_UNHALTED_CORE").concat()
    };
    assert_has(
        &cycles("-M 1 -c 0 -g CLOCK"),
        "in use by the NMI watchdog, perf or another tool; -f",
    );
    assert_eq!(cycles("-M 1 -f -c 0 -g CLOCK"), "1000");
    assert_has(&cycles("-M 1 -f -c 0 -g CLOCK --execpid"), "drop --execpid");
    assert_eq!(node.machine.controls(), at_first);
    assert_has(&node.log(), "refused a counter: the counter is in use");
    assert_has(&node.log(), "took a counter that was in use");
}

#[test]
fn eio_and_a_cpuset_cost_only_their_own_cells() {
    let node = Node::new(CASCADE_LAKE);
    node.confine("0-4");
    let counted = node.count("-M 1 -c 0,4,5 -g CLOCK", |machine| {
        (0..8).for_each(|cpu| machine.run(cpu, 1000));
        machine.burn(0, 1);
        machine.state().failing.insert((0, 0x309));
    });
    let [eio, good, outside] = &row(&counted, "INSTR_RETIRED_ANY")[..] else { panic!() };
    assert_has(eio, "(EIO)");
    assert_eq!(good, "2000");
    assert_has(outside, "outside your cpuset");
    assert_eq!(row(&counted, "PWR_PKG_ENERGY")[0], "1");
    assert_has(&row(&counted, "PWR_PKG_ENERGY")[1], "allocate the whole socket");
    assert_has(&node.log(), "refused 3 counters on CPUs 5: the CPU is outside");
}

#[test]
fn a_stranger_is_told_the_group() {
    let node = Node::with(CASCADE_LAKE, |site| site.admission.group = 54_321);
    let ran = node
        .sandbox
        .perfrig_unprivileged("counters --sysroot root -M 1 -g CLOCK echo ran")
        .expect(0);
    assert_has(&ran.stdout, "ran\n");
    assert_has(&ran.stderr, "ask an administrator to add you to hpc");
    assert_has(&node.log(), "refused: perfrig-accessd serves only the members of group hpc");
    assert!(node.machine.state().reads.is_empty());
}

#[test]
fn the_kernels_obstacles_are_told_apart() {
    let mut node = Node::new(CASCADE_LAKE);
    let doctor = |node: &Node| {
        let checks = node.perfrig("doctor --without task,x86-perf --format json").expect(0).json();
        let own = checks.as_array().unwrap().iter().filter(|check| check["what"] == "msr");
        own.map(|check| format!("{} {}; {}\n", check["state"], check["detail"], check["remedy"]))
            .collect::<String>()
    };
    assert_eq!(doctor(&node), "\"works\" \"perfrig-accessd serves you\"; null\n");
    node.sandbox.put("root/proc/sys/kernel/nmi_watchdog", "1");
    assert_has(&doctor(&node), "sysctl kernel.nmi_watchdog=0");
    node.sandbox.put("root/sys/module/msr/parameters/allow_writes", "off");
    assert_has(&doctor(&node), "echo on > /sys/module/msr/parameters/allow_writes");
    node.sandbox.put("root/sys/kernel/security/lockdown", "none [integrity] confidentiality");
    assert_has(&doctor(&node), "\"partly\" \"kernel lockdown forbids");

    node.machine.state().refuses_writes = Some(Fault::Lockdown);
    let counted = node.count("-M 1 -c 0 -g CLOCK", |machine| machine.burn(0, 3));
    assert_has(&row(&counted, "INSTR_RETIRED_ANY")[0], "kernel lockdown forbids");
    assert_eq!(row(&counted, "PWR_PKG_ENERGY"), ["3"]);

    node.stop_daemon();
    std::fs::remove_file(node.sandbox.path("root/dev/cpu/0/msr")).unwrap();
    let both = doctor(&node);
    assert_has(&both, "modprobe msr");
    assert_has(&both, "systemctl enable --now perfrig-accessd.socket");
    let ran = node
        .perfrig("run --backend msr -g CLOCK -o out -- sh -c")
        .arg("sleep 0.1; exit 3")
        .expect(3);
    assert_has(&ran.stderr, "perfrig-accessd is not running");
    let runtime = &node.sandbox.report("out")["counters"][0]["metrics"][0];
    assert!(value(runtime) >= 0.1, "{runtime}");
}

#[test]
fn the_backend_is_used_only_when_it_is_named() {
    let node = Node::new(CASCADE_LAKE);
    node.perfrig("counters -f -g CLOCK true").expect(0);
    node.sandbox.put(".config/perfrig/config.toml", "backend = 'msr'");
    node.perfrig("counters --backend x86-perf -g CLOCK true").expect(0);
    node.perfrig("counters -g SOFTWARE true").expect(0);
    node.perfrig("run -o out -- true").expect(0);
    node.perfrig("counters --arch a64fx -a").expect(0);
    assert_eq!(node.log(), "");
    node.refuses("counters --backend mrs -a", "--backend: there is no backend 'mrs'");
    node.refuses("counters --backend arm -a", "another kind of processor");
}
