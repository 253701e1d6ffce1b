//! Simulated machines: each is the files that its kernel would show.

use std::path::Path;

use perfrig_sdk::testkit::{SourceRig, put};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{interfaces, plugin};

const MIB: u64 = 1 << 20;

/// In each step, each interface receives 2 MiB in 20 packets and sends 1 MiB in 10.
fn set_interfaces(root: &Path, names: &[&str], step: u64) {
    let mut text = String::from("Inter-|   Receive    |  Transmit\n face |bytes packets|bytes\n");
    for name in names {
        let [bytes, packets] = [step * MIB, step * 10];
        let received = format!("{} {} 1 2 3 4 5 6", 2 * bytes, 2 * packets);
        text += &format!("{name:>6}:{received} {bytes} {packets} 7 8 9 10 11 12\n");
    }
    put(root, "/proc/net/dev", text).unwrap();
}

fn set_port(root: &Path, layer: &str, data: u64) {
    let port = "/sys/class/infiniband/mlx5_0/ports/1";
    put(root, &format!("{port}/link_layer"), layer).unwrap();
    for (counter, count) in
        [("rcv_data", data), ("xmit_data", 0), ("rcv_packets", data / 1024), ("xmit_packets", 0)]
    {
        put(root, &format!("{port}/counters/port_{counter}"), count).unwrap();
    }
}

fn sysfs(files: &[(&str, &str)]) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    for (file, text) in files {
        put(root.path(), &format!("/sys/class/net/{file}"), text).unwrap();
    }
    root
}

fn start(root: &Path, options: &[(&str, &str)]) -> SourceRig {
    let mut rig = SourceRig::open(plugin, root, options).unwrap();
    assert_eq!(rig.sample(0.0).unwrap()["InMB"], 0.0);
    rig
}

#[test]
fn bonded_and_virtual_interfaces_are_not_counted_again() {
    let root = sysfs(&[("eth0/device", ""), ("eth1/device", ""), ("bond0/lower_eth0", "")]);
    let names = ["lo", "eth0", "eth1", "bond0", "docker0", "veth12"];
    set_interfaces(root.path(), &names, 1000);
    let mut rig = start(root.path(), &[]);
    assert_eq!(rig.tables()[0].covers, "eth0, eth1");
    for step in [1001, 1002] {
        set_interfaces(root.path(), &names, step);
        let row = rig.sample(1.0).unwrap();
        let columns = ["PacketsIn", "PacketsOut", "InMB", "OutMB"];
        assert_eq!(columns.map(|name| row[name]), [40.0, 20.0, 4.0, 2.0]);
    }
}

#[test]
fn a_container_counts_its_virtual_interface() {
    let root = sysfs(&[("eth0.7/lower_eth0", "")]);
    set_interfaces(root.path(), &["lo", "eth0", "eth0.7"], 1);
    assert_eq!(start(root.path(), &[]).tables()[0].covers, "eth0");
}

#[test]
fn infiniband_data_counts_four_bytes_and_includes_ipoib() {
    let root = sysfs(&[("ib0/device", ""), ("ib0/type", "32")]);
    set_interfaces(root.path(), &["ib0"], 1);
    set_port(root.path(), "InfiniBand", 5 << 40);
    let mut rig = start(root.path(), &[]);
    set_interfaces(root.path(), &["ib0"], 2);
    set_port(root.path(), "InfiniBand", (5 << 40) + MIB);
    let row = rig.sample(1.0).unwrap();
    assert_eq!([row["InMB"], row["PacketsIn"], row["OutMB"]], [4.0, 1024.0, 0.0]);
}

#[test]
fn roce_adds_rdma_to_the_interface() {
    let root = sysfs(&[("eth0/device", ""), ("eth0/type", "1")]);
    set_interfaces(root.path(), &["eth0"], 1);
    set_port(root.path(), "Ethernet", 0);
    let mut rig = start(root.path(), &[]);
    set_interfaces(root.path(), &["eth0"], 2);
    set_port(root.path(), "Ethernet", MIB);
    assert_eq!(rig.sample(1.0).unwrap()["InMB"], 6.0);
}

#[test]
fn a_reset_or_full_counter_makes_a_lower_bound() {
    for (data, mebibytes, caveat) in [(MIB, 4.0, "reset"), (u32::MAX.into(), 0.0, "is full")] {
        let root = sysfs(&[]);
        set_port(root.path(), "InfiniBand", u32::MAX.into());
        let mut rig = start(root.path(), &[]);
        set_port(root.path(), "InfiniBand", data);
        assert_eq!(rig.sample(1.0).unwrap()["InMB"], mebibytes);
        assert!(rig.remarks().caveats.iter().any(|it| it.contains(caveat)));
    }
}

#[test]
fn loopback_counts_only_when_named() {
    let root = sysfs(&[]);
    set_interfaces(root.path(), &["lo"], 1);
    assert!(SourceRig::open(plugin, root.path(), &[]).err().unwrap().is_unavailable());
    let typo = SourceRig::open(plugin, root.path(), &[("interfaces", "l0")]).err().unwrap();
    assert!(typo.remedy().ends_with("some of: lo"), "{typo}");
    assert_eq!(start(root.path(), &[("interfaces", "lo")]).tables()[0].covers, "lo");
}

#[test]
fn proc_agrees_with_this_machines_sysfs() {
    let sent =
        || perfrig_machine::KernelFile::new("/sys/class/net/lo/statistics/tx_bytes").number();
    let before = sent().unwrap();
    let text = std::fs::read_to_string("/proc/net/dev").unwrap();
    let (_, traffic) = interfaces::parse(&text).find(|(name, _)| *name == "lo").unwrap();
    assert!((before..=sent().unwrap()).contains(&traffic[3]));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_line_gives_its_numbers_or_nothing(numbers in prop::collection::vec(any::<u64>(), 0..17)) {
        let words: Vec<String> = numbers.iter().map(u64::to_string).collect();
        let line = format!("  en0:{}", words.join("  "));
        let expected = numbers.get(9).map(|_| ("en0", [1, 9, 0, 8].map(|at| numbers[at])));
        prop_assert_eq!(interfaces::parse(&line).next(), expected);
    }
}
