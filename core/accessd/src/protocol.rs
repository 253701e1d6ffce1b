//! The messages. Each is one packet of a `SOCK_SEQPACKET` socket, with little-endian numbers.
//!
//! The server speaks first, with a [`Greeting`]. It then answers each [`Request`] with [`Totals`].

use std::collections::BTreeSet;
use std::time::Duration;

use crate::{Fault, Refusal};

const VERSION: u8 = 1;
/// The most counters that one client has, over all its CPUs.
pub const MOST_COUNTERS: usize = 10_000;
/// No message is longer, and the kernel's default socket buffer holds this much.
pub const MOST_BYTES: usize = 16 + 17 * MOST_COUNTERS;

/// In [`CounterSpec::select`]: count in user mode.
pub const USER: u64 = 1 << 16;
/// In [`CounterSpec::select`]: count in the kernel.
pub const KERNEL: u64 = 1 << 17;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Counter {
    General(u8),
    Fixed(u8),
    Aperf,
    Mperf,
    UncoreClock,
    Energy(Domain),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Domain {
    Package,
    AllCores,
    Graphics,
    Memory,
    Platform,
    OneCore,
}

impl Counter {
    pub fn code(self) -> u8 {
        match self {
            Self::General(number) => number & 0xf,
            Self::Fixed(number) => 0x10 | number & 0xf,
            Self::Aperf => 0x20,
            Self::Mperf => 0x21,
            Self::UncoreClock => 0x22,
            Self::Energy(domain) => 0x30 | domain as u8,
        }
    }

    pub fn from_code(code: u8) -> Option<Self> {
        use Domain::*;
        let domains = [Package, AllCores, Graphics, Memory, Platform, OneCore];
        match code {
            0x00..=0x0f => Some(Self::General(code)),
            0x10..=0x1f => Some(Self::Fixed(code & 0xf)),
            0x20 => Some(Self::Aperf),
            0x21 => Some(Self::Mperf),
            0x22 => Some(Self::UncoreClock),
            0x30.. => domains.get(usize::from(code - 0x30)).copied().map(Self::Energy),
            _ => None,
        }
    }
}

/// One counter on one CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CounterSpec {
    pub cpu: u32,
    pub counter: Counter,
    /// Laid out as an event select register, without the enable bit. A fixed counter takes only
    /// the modes, and a counter that cannot be set up takes 0.
    pub select: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    /// Names the client's counters, once and first. `force` takes those that other tools use.
    Open { force: bool, specs: Vec<CounterSpec> },
    /// Takes the counters, and has them count.
    Start,
    /// Reads the counters, and gives them back as they were.
    Stop,
    /// Reads those at these positions among the specs, in rising order.
    Read(Vec<u16>),
}

/// What a counter has counted since `Open`. Energy is in microjoules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Total {
    pub count: u64,
    /// The time that the count covers. Only rate-limited energy differs from [`Totals::time`].
    pub time: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Totals {
    /// For how long the counters have been started.
    pub time: Duration,
    /// For each position that a `Read` has named, and otherwise for each spec.
    pub each: Vec<Result<Total, Fault>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Greeting {
    Welcome {
        /// An energy register is read at most once in this time.
        energy_interval: Duration,
        /// What the server knows to be in the way of some counters or all.
        obstacle: Option<Fault>,
    },
    Refused(Refusal),
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (taken, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*taken)
    }

    fn byte(&mut self) -> Option<u8> {
        self.take().map(u8::from_le_bytes)
    }

    fn word(&mut self) -> Option<u64> {
        self.take().map(u64::from_le_bytes)
    }

    fn time(&mut self) -> Option<Duration> {
        self.word().map(Duration::from_nanos)
    }

    fn fault(&mut self) -> Option<Option<Fault>> {
        match self.byte()?.checked_sub(1) {
            None => Some(None),
            Some(at) => Fault::ALL.get(usize::from(at)).copied().map(Some),
        }
    }

    /// Items up to the end of the message.
    fn rest<T>(&mut self, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.0.is_empty() && items.len() < MOST_COUNTERS {
            items.push(item(self)?);
        }
        self.0.is_empty().then_some(items)
    }
}

fn fault_code(fault: Option<Fault>) -> u8 {
    fault.map_or(0, |fault| fault as u8 + 1)
}

fn nanoseconds(time: Duration) -> [u8; 8] {
    (time.as_nanos() as u64).to_le_bytes()
}

impl Request {
    pub fn encode(&self) -> Vec<u8> {
        match self {
            Self::Open { force, specs } => {
                let mut bytes = vec![1, u8::from(*force)];
                for CounterSpec { cpu, counter, select } in specs {
                    bytes.extend(cpu.to_le_bytes());
                    bytes.push(counter.code());
                    bytes.extend(select.to_le_bytes());
                }
                bytes
            }
            Self::Start => vec![2],
            Self::Stop => vec![3],
            Self::Read(positions) => [4]
                .into_iter()
                .chain(positions.iter().flat_map(|position| position.to_le_bytes()))
                .collect(),
        }
    }

    /// A counter named twice is refused, so the work for a request is bounded by the cpuset.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [1, force @ (0 | 1), rest @ ..] => {
                let specs = Reader(rest).rest(|reader| {
                    let cpu = u32::from_le_bytes(reader.take()?);
                    let counter = Counter::from_code(reader.byte()?)?;
                    Some(CounterSpec { cpu, counter, select: reader.word()? })
                })?;
                let distinct: BTreeSet<_> =
                    specs.iter().map(|spec| (spec.cpu, spec.counter)).collect();
                (distinct.len() == specs.len()).then_some(Self::Open { force: *force == 1, specs })
            }
            [2] => Some(Self::Start),
            [3] => Some(Self::Stop),
            [4, rest @ ..] => {
                let positions =
                    Reader(rest).rest(|reader| reader.take().map(u16::from_le_bytes))?;
                positions.is_sorted_by(|a, b| a < b).then_some(Self::Read(positions))
            }
            _ => None,
        }
    }
}

impl Totals {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut bytes = nanoseconds(self.time).to_vec();
        for total in &self.each {
            bytes.push(fault_code(total.err()));
            if let Ok(Total { count, time }) = total {
                bytes.extend(count.to_le_bytes());
                bytes.extend(nanoseconds(*time));
            }
        }
        bytes
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader(bytes);
        let time = reader.time()?;
        let each = reader.rest(|reader| match reader.fault()? {
            Some(fault) => Some(Err(fault)),
            None => Some(Ok(Total { count: reader.word()?, time: reader.time()? })),
        })?;
        Some(Self { time, each })
    }
}

impl Greeting {
    pub(crate) fn encode(&self) -> Vec<u8> {
        match self {
            Self::Welcome { energy_interval, obstacle } => {
                [&[VERSION, 0, fault_code(*obstacle)][..], &nanoseconds(*energy_interval)].concat()
            }
            Self::Refused(Refusal { reason, remedy }) => {
                [&[VERSION, 1], format!("{reason}\n{remedy}").as_bytes()].concat()
            }
        }
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [VERSION, 0, rest @ ..] => {
                let mut reader = Reader(rest);
                Some(Self::Welcome { obstacle: reader.fault()?, energy_interval: reader.time()? })
            }
            [VERSION, 1, text @ ..] => {
                let (reason, remedy) = str::from_utf8(text).ok()?.split_once('\n')?;
                Some(Self::Refused(Refusal::new(reason, remedy)))
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_fault_and_the_longest_answer_cross() {
        let total = Ok(Total { count: u64::MAX, time: Duration::from_nanos(7) });
        for each in [Fault::ALL.map(Err).to_vec(), vec![total; MOST_COUNTERS]] {
            let totals = Totals { time: Duration::from_secs(3), each };
            assert!(totals.encode().len() <= MOST_BYTES);
            assert_eq!(Totals::decode(&totals.encode()), Some(totals));
        }
    }
}
