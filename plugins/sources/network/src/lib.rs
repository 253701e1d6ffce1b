//! The node's network traffic: Slurm's `Network` table.

mod infiniband;
mod interfaces;
mod ports;
mod slingshot;

use perfrig_machine::MIB;
use perfrig_sdk::{Column, Context, Error, OptionKind, OptionSpec, Plugin, Result, Results};
use perfrig_sdk::{Sample, Scope, Source, Table};

use crate::interfaces::Interfaces;
use crate::ports::{Missed, Ports, Traffic};

struct Network {
    interfaces: Interfaces,
    ports: Ports,
    /// The sum of the rows so far.
    recorded: Traffic,
}

impl Network {
    fn names(&self) -> Vec<&str> {
        let ports = self.ports.counted.iter().map(|port| &port.name);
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
        self.ports.counted.retain(|port| wanted.contains(&port.name.as_str()));
        self.ports.missed.clear();
        Ok(())
    }
}

impl Source for Network {
    fn open(context: &mut Context) -> Result<Self> {
        let mut network = Self {
            interfaces: Interfaces::all(&context.path("/proc/net/dev")),
            ports: Ports::default(),
            recorded: [0; 4],
        };
        infiniband::find(&context.path("/sys/class/infiniband"), &mut network.ports);
        let repeated = slingshot::find(&context.path("/sys/class"), &mut network.ports);
        if let Some(list) = context.options().optional::<String>("interfaces")? {
            network.keep_named(&list)?;
        } else {
            let infiniband = network.ports.counted.iter().any(|port| port.carries_ipoib);
            network.interfaces.keep_outward(&context.path("/sys/class/net"), infiniband);
            network.interfaces.names.retain(|name| !repeated.contains(name));
        }
        let names = network.names();
        let missed = &network.ports.missed;
        let missed_names = Vec::from_iter(missed.iter().map(|port| port.name.as_str())).join(", ");
        if let Some(Missed { why, .. }) = missed.first() {
            if names.is_empty() {
                let reason = format!("{missed_names} cannot be counted: {}", why.reason());
                return Err(Error::unavailable(reason, why.remedy()));
            }
            context.remarks.caveat(format!("without {missed_names}"));
        }
        for Missed { name, why } in missed {
            context.remarks.unavailable(&format!("traffic on {name}"), why);
        }
        if let Some(port) = network.ports.counted.iter().find(|port| port.packets.is_none()) {
            let reason = format!("{} has no readable counters of them", port.name);
            context.remarks.unavailable("network packets", &Error::unavailable(reason, ""));
        }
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
        let (Ok(ip), Some(rdma)) = (self.interfaces.read(), self.ports.read()) else {
            if sample.is_first() {
                sample.remarks.caveat("a lower bound: a counter could not be read at the start");
            }
            return Ok(());
        };
        let now: Traffic = std::array::from_fn(|at| ip[at].saturating_add(rdma[at]));
        let before = std::mem::replace(&mut self.recorded, now);
        if self.ports.counted.iter().all(|port| port.packets.is_some()) {
            sample.set("PacketsIn", now[0] - before[0]);
            sample.set("PacketsOut", now[1] - before[1]);
        }
        sample.set("InMB", (now[2] - before[2]) as f64 / MIB);
        sample.set("OutMB", (now[3] - before[3]) as f64 / MIB);

        for caveat in [self.interfaces.tally.caveat(), self.ports.tally.caveat()] {
            caveat.into_iter().for_each(|caveat| sample.remarks.caveat(caveat));
        }
        Ok(())
    }

    fn finish(&mut self, results: &mut Results) -> Result<()> {
        if let Some(Missed { name, why }) = &self.ports.failed {
            results.remarks.unavailable(&format!("traffic after {name} failed"), why);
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
    let help = "The node's traffic on network interfaces and on fabrics' ports";
    Plugin::new("network", env!("CARGO_PKG_VERSION"), help)
        .option(OptionSpec::new("interfaces", OptionKind::Text, interfaces))
        .source::<Network>([table()])
}

perfrig_sdk::export_plugin!(plugin);

#[cfg(test)]
mod tests;
