//! The ports in `/sys/class/infiniband`: InfiniBand, Omni-Path, RoCE and EFA.

use std::path::Path;

use perfrig_machine::{KernelFile, entries, read_line};

use crate::ports::{Counter, Counters, Port, Ports};

fn counters(directory: &Path, received: &str, sent: &str) -> Counters {
    let counter = |name| Counter(vec![KernelFile::new(directory.join(name))]);
    Counters { received: counter(received), sent: counter(sent) }
}

/// udev may have renamed the adapter, so its driver counts too.
fn is_omni_path(adapter: &str, directory: &Path) -> bool {
    let driver = directory.join("device/driver").read_link().unwrap_or_default();
    adapter.starts_with("hfi") || adapter.starts_with("opa") || driver.ends_with("hfi1")
}

pub fn find(sys_class_infiniband: &Path, ports: &mut Ports) {
    for (adapter, directory) in entries(sys_class_infiniband) {
        // RDMA in software goes through an interface, which counts it.
        if adapter.starts_with("rxe")
            || adapter.starts_with("siw")
            || directory.join("parent").exists()
        {
            continue;
        }
        for (number, path) in entries(directory.join("ports")) {
            let name = format!("{adapter}:{number}");
            let (standard, own) = (path.join("counters"), path.join("hw_counters"));
            let layer = read_line(path.join("link_layer"));
            let mut port = match read_line(own.join("rx_bytes")).is_some() && !standard.exists() {
                true => Port {
                    name,
                    carries_ipoib: false,
                    data: counters(&own, "rx_bytes", "tx_bytes"),
                    bytes_per_count: 1,
                    packets: Some(counters(&own, "rx_pkts", "tx_pkts")),
                },
                false => Port {
                    name,
                    carries_ipoib: layer.as_deref() != Some("Ethernet"),
                    data: counters(&standard, "port_rcv_data", "port_xmit_data"),
                    // Omni-Path counts flits.
                    bytes_per_count: if is_omni_path(&adapter, &directory) { 8 } else { 4 },
                    packets: Some(counters(&standard, "port_rcv_packets", "port_xmit_packets")),
                },
            };
            let is_down =
                read_line(path.join("state")).is_some_and(|state| state.ends_with("DOWN"));
            if !is_down || port.data.read().is_ok() {
                ports.add(port);
            }
        }
    }
}
