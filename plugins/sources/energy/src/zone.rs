//! One sensor, and the energy that it has seen.

use std::io;
use std::path::PathBuf;

use perfrig_counters::Counter;
use perfrig_machine::KernelFile;

/// More than any zone draws. It says how soon a counter could wrap.
const MOST_WATTS: f64 = 1000.0;
/// More than any node draws. Firmware says "unknown" with all bits set, in 16 bits of watts or more.
const MOST_NODE_WATTS: f64 = 65_000.0;

/// In seconds. A power meter is read every second.
const LONGEST_POWER_GAP: f64 = 10.0;

pub fn is_possible_power(watts: f64) -> bool {
    watts > 0.0 && watts < MOST_NODE_WATTS
}

fn unknown(what: &str) -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidData,
        format!("the sensor says that its {what} is unknown"),
    )
}

pub enum Sensor {
    /// A file that counts energy. It starts again from zero after `range`, if that is known.
    Energy {
        file: KernelFile,
        joules_per_count: f64,
        range: Option<u64>,
    },
    /// A file that gives microwatts.
    Power(KernelFile),
    Perf {
        counter: Counter,
        joules_per_count: f64,
    },
}

impl Sensor {
    pub fn energy(path: PathBuf, joules_per_count: f64, range: Option<u64>) -> Self {
        Self::Energy { file: KernelFile::new(path), joules_per_count, range }
    }

    fn read(&mut self) -> io::Result<u64> {
        match self {
            Self::Energy { file, range, .. } => {
                let most = range.unwrap_or(i64::MAX as u64 - 1);
                Some(file.number()?).filter(|count| *count <= most).ok_or_else(|| unknown("energy"))
            }
            Self::Power(file) => Some(file.number()?)
                .filter(|microwatts| is_possible_power(*microwatts as f64 * 1e-6))
                .ok_or_else(|| unknown("power")),
            Self::Perf { counter, .. } => Ok(counter.read()?.count),
        }
    }
}

pub struct Zone {
    /// The start of its column's name.
    pub name: String,
    /// False for a part of another zone, which the total must not count again.
    pub in_total: bool,
    pub joules: f64,
    pub caveat: Option<&'static str>,
    /// Whether its meter gave no power for some of the time.
    pub has_gap: bool,
    sensor: Sensor,
    /// The latest reading and its time.
    latest: Option<(u64, f64)>,
}

impl Zone {
    /// Fails if the sensor cannot be read.
    pub fn open(name: String, mut sensor: Sensor) -> io::Result<Self> {
        sensor.read()?;
        let caveat = matches!(sensor, Sensor::Power(_)).then_some("estimated from sampled power");
        Ok(Self { name, in_total: true, joules: 0.0, caveat, has_gap: false, sensor, latest: None })
    }

    pub fn restart(&mut self) {
        (self.joules, self.latest) = (0.0, None);
    }

    /// Adds the energy since the latest reading. `now` is in seconds.
    pub fn advance(&mut self, now: f64) -> io::Result<()> {
        let reading = self.sensor.read()?;
        // A failed reading may show as 0, after which the counter goes on where it was.
        if reading == 0 && self.latest.is_some_and(|(before, _)| before > 0) {
            return Err(unknown("energy"));
        }
        let Some((before, then)) = self.latest.replace((reading, now)) else { return Ok(()) };
        let (joules_per_count, range) = match self.sensor {
            Sensor::Power(_) => {
                self.has_gap |= now - then > LONGEST_POWER_GAP;
                self.joules += (before as f64 + reading as f64) / 2.0 * 1e-6 * (now - then);
                return Ok(());
            }
            Sensor::Energy { joules_per_count, range, .. } => (joules_per_count, range),
            Sensor::Perf { joules_per_count, .. } => (joules_per_count, None),
        };
        if range.is_some_and(|range| (now - then) * MOST_WATTS > range as f64 * joules_per_count) {
            self.caveat = Some("a lower bound: the counter may have wrapped unseen");
        }
        // A counter that was reset, as by a suspend to RAM, falls like one that wrapped.
        let possible = |counts: &u64| {
            *counts as f64 * joules_per_count < 10.0 * MOST_WATTS * (now - then + 1.0)
        };
        let wrapped = range.and_then(|range| range.checked_sub(before)?.checked_add(reading));
        let is_no_jump =
            |counts: &u64| *counts as f64 * joules_per_count < MOST_NODE_WATTS * (now - then + 1.0);
        let grown = reading.checked_sub(before).filter(is_no_jump);
        let counts = match (grown, wrapped.filter(possible)) {
            (Some(counts), _) | (None, Some(counts)) => counts,
            (None, None) => {
                self.caveat = Some("a lower bound: a counter was reset");
                0
            }
        };
        self.joules += counts as f64 * joules_per_count;
        Ok(())
    }
}

/// The sensors of one kind, chosen so that those in the total do not overlap.
pub struct Meter {
    pub zones: Vec<Zone>,
    pub covers: String,
    /// How often the sensors get a new value, or over how long they average.
    pub update_seconds: f64,
    /// Watts for the total, where the hardware gives them.
    pub power: Option<KernelFile>,
}

impl Meter {
    /// A meter of RAPL's zones, which are named `Package...` and `Dram...`.
    pub fn rapl(zones: Vec<Zone>) -> Self {
        let dram = zones.iter().any(|zone| zone.name.starts_with("Dram"));
        let covers = if dram { "CPU packages and DRAM (RAPL)" } else { "CPU packages (RAPL)" };
        Self { zones, covers: covers.into(), update_seconds: 0.001, power: None }
    }
}

/// Turns a label such as `package-0-die-1` into `Package0Die1`.
pub fn column_name(label: &str) -> String {
    let words =
        label.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name: String = words.map(|word| word[..1].to_ascii_uppercase() + &word[1..]).collect();
    name.chars().take(48).collect()
}
