//! The ports of fabrics, whose RDMA traffic passes no network interface.

use std::io;

use perfrig_machine::{KernelFile, Tally};
use perfrig_sdk::Error;

/// Packets in, packets out, bytes in, bytes out.
pub type Traffic = [u64; 4];

/// A count that is the sum of some files.
pub struct Counter(pub Vec<KernelFile>);

impl Counter {
    fn read(&mut self) -> io::Result<u64> {
        let mut sum = 0u64;
        for file in &mut self.0 {
            // Slingshot's files have `COUNT@SECONDS`.
            let count = file.text()?.trim().split('@').next().and_then(|count| count.parse().ok());
            let count: u64 = count.ok_or_else(|| io::Error::other("a counter gives no number"))?;
            // InfiniBand's counters stop at their end, and old adapters have 32 bits.
            if [u32::MAX.into(), u64::MAX].contains(&count) {
                return Err(io::Error::other("a counter is full, and has stopped"));
            }
            sum = sum.saturating_add(count);
        }
        Ok(sum)
    }
}

/// What is received and what is sent.
pub struct Counters {
    pub received: Counter,
    pub sent: Counter,
}

impl Counters {
    pub fn read(&mut self) -> io::Result<[u64; 2]> {
        Ok([self.received.read()?, self.sent.read()?])
    }
}

pub struct Port {
    /// Such as `mlx5_0:1` or `cxi0`.
    pub name: String,
    /// Whether it counts IP over InfiniBand too.
    pub carries_ipoib: bool,
    pub data: Counters,
    pub bytes_per_count: u64,
    /// `None` if they cannot be read.
    pub packets: Option<Counters>,
}

impl Port {
    fn read(&mut self) -> io::Result<Traffic> {
        let [bytes_in, bytes_out] =
            self.data.read()?.map(|count| count.saturating_mul(self.bytes_per_count));
        let [packets_in, packets_out] = self.packets.as_mut().map_or(Ok([0; 2]), Counters::read)?;
        Ok([packets_in, packets_out, bytes_in, bytes_out])
    }
}

/// A port whose traffic is in no sum.
pub struct Missed {
    pub name: String,
    pub why: Error,
}

#[derive(Default)]
pub struct Ports {
    pub counted: Vec<Port>,
    pub missed: Vec<Missed>,
    pub tally: Tally<4>,
    /// The port that failed in the latest reading.
    pub failed: Option<Missed>,
}

impl Ports {
    /// Counts the port if its data can be read, and says whether so.
    pub fn add(&mut self, mut port: Port) -> bool {
        if let Err(error) = port.data.read() {
            let why = Error::unavailable(error.to_string(), "");
            self.missed.push(Missed { name: port.name, why });
            return false;
        }
        port.packets.take_if(|packets| packets.read().is_err());
        self.counted.push(port);
        true
    }

    pub fn read(&mut self) -> Option<Traffic> {
        // All before any, so that a failure leaves no half round.
        let read = |port: &mut Port| {
            port.read().map_err(|error| Missed {
                name: port.name.clone(),
                why: Error::unavailable(error.to_string(), ""),
            })
        };
        self.failed = None;
        let readings: Result<Vec<_>, _> = self.counted.iter_mut().map(read).collect();
        let readings = readings.map_err(|port| self.failed = Some(port)).ok()?;
        for (port, reading) in self.counted.iter().zip(readings) {
            self.tally.update(&port.name, reading);
        }
        Some(self.tally.end_round())
    }
}
