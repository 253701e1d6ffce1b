//! HPE's Slingshot 11. A card's telemetry has all its traffic, and its interface only Ethernet's.

use std::path::Path;

use perfrig_machine::{KernelFile, entries, read_line};
use perfrig_sdk::Error;

use crate::ports::{Counter, Counters, Missed, Port, Ports};

const TRAFFIC_CLASSES: usize = 8;

fn port(name: String, telemetry: &Path) -> Port {
    let octets =
        |way| Counter(vec![KernelFile::new(telemetry.join(format!("hni_sts_{way}_ok_octets")))]);
    let packets = |way| {
        let path = |class| telemetry.join(format!("hni_pkts_{way}_by_tc_{class}"));
        let file = |class| KernelFile::new(path(class)).keep_open(false);
        Counter((0..TRAFFIC_CLASSES).map(file).collect())
    };
    Port {
        name,
        carries_ipoib: false,
        data: Counters { received: octets("rx"), sent: octets("tx") },
        bytes_per_count: 1,
        packets: Some(Counters { received: packets("recv"), sent: packets("sent") }),
    }
}

/// The name `hsn0` does not tell, since Slingshot 10 gives it to Mellanox's cards.
fn is_slingshot(interface: &Path) -> bool {
    let id = |name| read_line(interface.join("device").join(name)).unwrap_or_default();
    let vendor = id("vendor");
    vendor == "0x17db"
        || (vendor == "0x1590" && id("device") == "0x0371")
        || interface.join("device/cxi").exists()
}

/// Adds the cards to `ports`. Gives the interfaces whose traffic those count too.
pub fn find(sys_class: &Path, ports: &mut Ports) -> Vec<String> {
    let interfaces = entries(sys_class.join("net")).into_iter();
    let interfaces = interfaces.filter(|(_, path)| is_slingshot(path)).map(|(name, _)| name);
    let cards = entries(sys_class.join("cxi"));
    if cards.is_empty() {
        ports.missed.extend(interfaces.map(|name| Missed {
            name: format!("Slingshot RDMA of {name}"),
            why: Error::unavailable(
                "the interface counts only Ethernet frames, and there is no /sys/class/cxi",
                "in a container, mount the node's /sys",
            ),
        }));
        return Vec::new();
    }
    let (mut repeated, mut are_all_counted) = (Vec::new(), true);
    for (name, card) in cards {
        match ports.add(port(name, &card.join("device/telemetry"))) {
            true => {
                repeated.extend(entries(card.join("device/net")).into_iter().map(|(name, _)| name))
            }
            false => are_all_counted = false,
        }
    }
    repeated.extend(interfaces.filter(|_| are_all_counted));
    repeated
}
