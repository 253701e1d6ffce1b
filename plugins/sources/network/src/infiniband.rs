//! InfiniBand, Omni-Path and RoCE ports, whose RDMA traffic passes no network interface.

use std::io;
use std::path::Path;

use perfrig_machine::{KernelFile, Tally, entries, read_line};

use crate::Traffic;

/// The data counters count four bytes at a time.
const BYTES_PER_COUNT: u64 = 4;

pub struct Port {
    /// Such as `mlx5_0:1`.
    pub name: String,
    /// False for RoCE, where the port counts RDMA and the Ethernet interface the rest.
    pub carries_ip: bool,
    files: [KernelFile; 4],
}

pub struct Ports {
    pub ports: Vec<Port>,
    pub tally: Tally<4>,
    /// Whether a 32-bit counter has stuck at its end, as those of old adapters do.
    pub saturated: bool,
}

impl Ports {
    /// Finds the ports whose counters can be read.
    pub fn all(sys_class_infiniband: &Path) -> Self {
        let mut ports = Vec::new();
        for (adapter, directory) in entries(sys_class_infiniband) {
            for (number, port) in entries(directory.join("ports")) {
                let mut files =
                    ["port_rcv_packets", "port_xmit_packets", "port_rcv_data", "port_xmit_data"]
                        .map(|counter| KernelFile::new(port.join("counters").join(counter)));
                if files[2].number().is_ok() {
                    let layer = read_line(port.join("link_layer"));
                    let carries_ip = layer.as_deref() != Some("Ethernet");
                    ports.push(Port { name: format!("{adapter}:{number}"), carries_ip, files });
                }
            }
        }
        Self { ports, tally: Tally::default(), saturated: false }
    }

    pub fn read(&mut self) -> io::Result<Traffic> {
        // All before any, so that a failure leaves no half round.
        let mut readings = vec![[0; 4]; self.ports.len()];
        for (port, reading) in self.ports.iter_mut().zip(&mut readings) {
            for (file, count) in port.files.iter_mut().zip(reading) {
                *count = file.number()?;
            }
        }
        for (port, reading) in self.ports.iter().zip(readings) {
            self.saturated |= reading.contains(&u32::MAX.into());
            self.tally.update(&port.name, reading);
        }
        let [packets_in, packets_out, data_in, data_out] = self.tally.end_round();
        let bytes = |data: u64| data.saturating_mul(BYTES_PER_COUNT);
        Ok([packets_in, packets_out, bytes(data_in), bytes(data_out)])
    }
}
