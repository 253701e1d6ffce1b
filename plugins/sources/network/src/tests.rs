//! Simulated machines: each is the files that its kernel would show.

use std::path::Path;

use perfrig_sdk::testkit::{SourceRig, put};
use proptest::prelude::*;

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
fn a_reset_makes_a_lower_bound_and_a_passing_zero_adds_nothing() {
    let root = sysfs(&[]);
    set_port(root.path(), "InfiniBand", 900 * MIB);
    let mut rig = start(root.path(), &[]);
    for (data, mebibytes) in [(0, 0.0), (901 * MIB, 4.0), (2 * MIB, 8.0)] {
        set_port(root.path(), "InfiniBand", data);
        assert_eq!(rig.sample(1.0).unwrap()["InMB"], mebibytes);
    }
    assert!(rig.remarks().caveats[0].contains("reset"));
}

#[test]
fn a_counter_that_fills_up_ends_the_rows() {
    let root = sysfs(&[]);
    set_port(root.path(), "InfiniBand", 5);
    let mut rig = start(root.path(), &[]);
    set_port(root.path(), "InfiniBand", u32::MAX.into());
    assert!(rig.sample(1.0).unwrap().is_empty());
    rig.finish().unwrap();
    assert!(rig.remarks().unavailable[0].reason.contains("is full"));
}

#[test]
fn a_port_without_numbers_is_named_unless_it_is_down() {
    for text in ["N/A (no PMA)", "4294967295", "18446744073709551615", ""] {
        let root = sysfs(&[("eth0/device", "")]);
        let port = "/sys/class/infiniband/mlx5_0/ports/1";
        set_port(root.path(), "InfiniBand", 5);
        put(root.path(), &format!("{port}/counters/port_xmit_data"), text).unwrap();
        let alone = SourceRig::open(plugin, root.path(), &[]).err().unwrap();
        assert!(alone.reason().starts_with("mlx5_0:1 cannot be counted"), "{alone}");

        set_interfaces(root.path(), &["eth0"], 1);
        let rig = start(root.path(), &[]);
        assert_eq!(rig.tables()[0].covers, "eth0");
        assert_eq!(rig.remarks().caveats, ["without mlx5_0:1"]);
        assert_eq!(rig.remarks().unavailable[0].what, "traffic on mlx5_0:1");
        put(root.path(), &format!("{port}/state"), "1: DOWN").unwrap();
        assert!(start(root.path(), &[]).remarks().unavailable.is_empty());
    }
}

#[test]
fn omni_path_counts_eight_bytes_and_efa_one() {
    let standard = ["port_rcv_packets", "port_xmit_packets", "port_rcv_data", "port_xmit_data"];
    let own = ["rx_pkts", "tx_pkts", "rx_bytes", "tx_bytes"];
    for (directory, files, bytes) in
        [("hfi1_0/ports/1/counters", standard, 8.0), ("rdmap0s31/ports/1/hw_counters", own, 1.0)]
    {
        let root = sysfs(&[]);
        let set = |step: u64| {
            for (file, count) in files.into_iter().zip([3, 4, MIB, 2 * MIB]) {
                let path = format!("/sys/class/infiniband/{directory}/{file}");
                put(root.path(), &path, step * count).unwrap();
            }
        };
        set(7);
        let mut rig = start(root.path(), &[]);
        set(8);
        let row = rig.sample(1.0).unwrap();
        let columns = ["PacketsIn", "PacketsOut", "InMB", "OutMB"];
        assert_eq!(columns.map(|name| row[name]), [3.0, 4.0, bytes, 2.0 * bytes]);
    }
}

#[test]
fn slingshot_counts_its_cards_and_not_their_interfaces_again() {
    let root = sysfs(&[("hsn0/device/vendor", "0x17db"), ("eth0/device/vendor", "0x8086")]);
    set_interfaces(root.path(), &["eth0", "hsn0"], 1);
    let caveats = start(root.path(), &[]).remarks().caveats.clone();
    assert_eq!(caveats, ["without Slingshot RDMA of hsn0"]);

    let set = |name: &str, count: u64| {
        let path = format!("/sys/class/cxi/cxi0/device/telemetry/hni_{name}");
        put(root.path(), &path, format!("{count}@1700000000.25")).unwrap();
    };
    let set_octets =
        |step: u64| ["rx", "tx"].map(|way| set(&format!("sts_{way}_ok_octets"), step * 50 * MIB));
    set_octets(1);
    let mut rig = start(root.path(), &[]);
    assert_eq!(rig.tables()[0].covers, "eth0, cxi0");
    set_octets(2);
    set_interfaces(root.path(), &["eth0", "hsn0"], 2);
    let row = rig.sample(1.0).unwrap();
    assert_eq!([row["InMB"], row["OutMB"]], [52.0, 51.0]);
    assert!(!row.contains_key("PacketsIn") && rig.remarks().caveats.is_empty());

    let set_packets = |count| {
        for class in 0..8 {
            set(&format!("pkts_recv_by_tc_{class}"), count);
            set(&format!("pkts_sent_by_tc_{class}"), 2 * count);
        }
    };
    set_packets(10);
    let mut rig = start(root.path(), &[]);
    set_packets(11);
    let row = rig.sample(1.0).unwrap();
    assert_eq!([row["PacketsIn"], row["PacketsOut"]], [8.0, 16.0]);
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
    #[test]
    fn a_line_gives_its_numbers_or_nothing(numbers in prop::collection::vec(any::<u64>(), 0..17)) {
        let words: Vec<String> = numbers.iter().map(u64::to_string).collect();
        let line = format!("  en0:{}", words.join("  "));
        let expected = numbers.get(9).map(|_| ("en0", [1, 9, 0, 8].map(|at| numbers[at])));
        prop_assert_eq!(interfaces::parse(&line).next(), expected);
    }
}
