//! The node's network traffic: Slurm's `Network` table.

mod infiniband;
mod interfaces;

use perfrig_machine::MIB;
use perfrig_sdk::{Column, Context, Error, OptionKind, OptionSpec, Plugin, Result};
use perfrig_sdk::{Sample, Scope, Source, Table};

use crate::infiniband::Ports;
use crate::interfaces::Interfaces;

/// Packets in, packets out, bytes in, bytes out.
type Traffic = [u64; 4];

struct Network {
    interfaces: Interfaces,
    ports: Ports,
    /// The sum of the rows so far.
    recorded: Traffic,
}

impl Network {
    fn names(&self) -> Vec<&str> {
        let ports = self.ports.ports.iter().map(|port| &port.name);
        self.interfaces.names.iter().chain(ports).map(String::as_str).collect()
    }

    fn keep_named(&mut self, list: &str) -> Result<()> {
        let wanted: Vec<&str> = list.split(',').map(str::trim).collect();
        let present = self.names();
        if let Some(name) = wanted.iter().find(|name| !present.contains(name)) {
            return Err(Error::unavailable(
                format!("there is no interface or port '{name}'"),
                format!("set network.interfaces to some of: {}", present.join(", ")),
            ));
        }
        self.interfaces.names.retain(|name| wanted.contains(&name.as_str()));
        self.ports.ports.retain(|port| wanted.contains(&port.name.as_str()));
        Ok(())
    }
}

impl Source for Network {
    fn open(context: &mut Context) -> Result<Self> {
        let mut network = Self {
            interfaces: Interfaces::all(&context.path("/proc/net/dev")),
            ports: Ports::all(&context.path("/sys/class/infiniband")),
            recorded: [0; 4],
        };
        if let Some(list) = context.options().optional::<String>("interfaces")? {
            network.keep_named(&list)?;
        } else {
            let infiniband = network.ports.ports.iter().any(|port| port.carries_ip);
            network.interfaces.keep_outward(&context.path("/sys/class/net"), infiniband);
        }
        let names = network.names();
        if names.is_empty() {
            return Err(Error::unavailable(
                "there is no network interface that leads out of the node",
                "to count traffic inside it, use --set network.interfaces=lo",
            ));
        }
        context.set_tables([table().covers(names.join(", "))]);
        Ok(network)
    }

    fn sample(&mut self, sample: &mut Sample) -> Result<()> {
        let (Ok(ip), Ok(rdma)) = (self.interfaces.read(), self.ports.read()) else {
            if sample.is_first() {
                sample.remarks.caveat("a lower bound: a counter could not be read at the start");
            }
            return Ok(());
        };
        let now: Traffic = std::array::from_fn(|at| ip[at].saturating_add(rdma[at]));
        let before = std::mem::replace(&mut self.recorded, now);
        sample.set("PacketsIn", now[0] - before[0]);
        sample.set("PacketsOut", now[1] - before[1]);
        sample.set("InMB", (now[2] - before[2]) as f64 / MIB);
        sample.set("OutMB", (now[3] - before[3]) as f64 / MIB);

        let stuck = self.ports.saturated.then_some("a lower bound: a 32-bit port counter is full");
        for caveat in [self.interfaces.tally.caveat(), self.ports.tally.caveat(), stuck] {
            caveat.into_iter().for_each(|caveat| sample.remarks.caveat(caveat));
        }
        Ok(())
    }
}

fn table() -> Table {
    Table::new("Network", Scope::Node)
        .column(Column::difference("PacketsIn", "", "Packets received").integer())
        .column(Column::difference("PacketsOut", "", "Packets sent").integer())
        .column(Column::difference("InMB", "MiB", "Data received"))
        .column(Column::difference("OutMB", "MiB", "Data sent"))
}

fn plugin() -> Plugin {
    let interfaces = "The interfaces and ports to add up, such as eth0,mlx5_0:1";
    let help = "The node's traffic on network interfaces and InfiniBand ports";
    Plugin::new("network", env!("CARGO_PKG_VERSION"), help)
        .option(OptionSpec::new("interfaces", OptionKind::Text, interfaces))
        .source::<Network>([table()])
}

perfrig_sdk::export_plugin!(plugin);

#[cfg(test)]
mod tests;
