//! One card's table.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use perfrig_machine::{KernelFile, MIB, read_line};
use perfrig_sdk::{Column, Error, Remarks, Sample, Scope, Table};

use crate::energy;
use crate::topology::Card;

/// The counter advances in steps, so it gives no power for a shorter row.
const SHORTEST_FOR_ENERGY: f64 = 0.5;

pub fn table(name: &str) -> Table {
    let columns = [
        Column::total("Joules", "J", "Energy"),
        Column::gauge("Power", "W", "Power"),
        Column::gauge("Utilization", "%", "How busy the GPU is"),
        Column::gauge("MemoryUtilization", "%", "How busy its memory is"),
        Column::gauge("MemoryMB", "MiB", "Allocated memory"),
        Column::gauge("SMClock", "MHz", "The compute units' clock"),
        Column::gauge("MemoryClock", "MHz", "The memory's clock"),
        Column::gauge("Temperature", "°C", "At the chip's edge, or else at its hottest spot"),
        Column::gauge("OtherProcesses", "", "Not the job's"),
    ];
    columns.into_iter().fold(Table::new(name, Scope::Device), Table::column)
}

/// What the user is told is missing.
fn quantity(column: &str) -> &'static str {
    match column {
        "Joules" => "energy",
        "Power" => "power",
        "Utilization" => "utilisation",
        "MemoryUtilization" => "memory utilisation",
        "MemoryMB" => "memory",
        "Temperature" => "temperature",
        _ => "clocks",
    }
}

/// A sensor that is not there may give 0, or all bits set.
fn is_possible(column: &str, value: f64) -> bool {
    match column {
        "Utilization" | "MemoryUtilization" => value <= 100.0,
        "Temperature" => value > 0.0 && value < 250.0,
        "MemoryMB" => value < 1e9,
        _ => value > 0.0 && value < 65_000.0,
    }
}

struct Sensor {
    column: &'static str,
    /// The first that gives a value counts.
    files: Vec<KernelFile>,
    /// How many of a file's units make one of the column's.
    units: f64,
}

impl Sensor {
    fn read(&mut self) -> Result<f64, String> {
        let mut why = "the driver has no file for it".into();
        for file in &mut self.files {
            match file.number().map(|number| number as f64 / self.units) {
                Ok(value) if is_possible(self.column, value) => return Ok(value),
                Ok(_) => why = "the driver has no value for it".into(),
                Err(error) => why = error.to_string(),
            }
        }
        Err(why)
    }
}

fn sensors(card: &Card) -> Vec<Sensor> {
    let (device, hwmon) = (&card.directory, &card.hwmon());
    let sensor = |column, directory: &PathBuf, names: &[&str], units| {
        let paths = names.iter().map(|name| directory.join(name)).filter(|path| path.exists());
        Sensor { column, files: paths.map(KernelFile::new).collect(), units }
    };
    vec![
        sensor("Power", hwmon, &["power1_average", "power1_input"], 1e6),
        sensor("Utilization", device, &["gpu_busy_percent"], 1.0),
        sensor("MemoryUtilization", device, &["mem_busy_percent"], 1.0),
        sensor("MemoryMB", device, &["mem_info_vram_used"], MIB),
        sensor("SMClock", hwmon, &["freq1_input"], 1e6),
        sensor("MemoryClock", hwmon, &["freq2_input"], 1e6),
        // The edge, and the junction. An MI300 has only the second.
        sensor("Temperature", hwmon, &["temp1_input", "temp2_input"], 1e3),
    ]
}

/// The columns that would mislead on this card, and why.
fn left_out(card: &Card) -> BTreeMap<&'static str, String> {
    let split = "the driver gives it for the whole card, which is split into partitions";
    let all = [
        ("Utilization", card.is_partitioned(), split),
        ("MemoryUtilization", card.is_partitioned(), split),
        ("MemoryMB", card.is_apu(), "it shares the CPUs' memory"),
        ("Joules", !card.counts_energy(), "only the MI200 and later have a known counter"),
    ];
    all.into_iter().filter(|it| it.1).map(|(column, _, why)| (column, why.into())).collect()
}

pub struct Meter {
    pub table: Table,
    sensors: Vec<Sensor>,
    status: PathBuf,
    /// `gpu_metrics`, while its counter can be followed.
    counter: Option<PathBuf>,
    first_joules: Option<f64>,
    latest_joules: f64,
    /// Whether that is of the row before.
    is_latest_fresh: bool,
    has_slept: bool,
    /// The columns that have had a value, and the latest reason why each had none.
    read: BTreeSet<&'static str>,
    refused: BTreeMap<&'static str, String>,
}

impl Meter {
    pub fn new(card: &Card, name: &str) -> Self {
        let (mut sensors, refused) = (sensors(card), left_out(card));
        sensors.retain(|sensor| !refused.contains_key(sensor.column));
        Self {
            table: table(name).covers(card.model()),
            sensors,
            status: card.directory.join("power/runtime_status"),
            counter: card.counts_energy().then(|| card.directory.join("gpu_metrics")),
            first_joules: None,
            latest_joules: 0.0,
            is_latest_fresh: false,
            has_slept: false,
            read: BTreeSet::new(),
            refused,
        }
    }

    /// Older kernels wake a suspended GPU for a reading, and newer ones refuse it.
    fn is_suspended(&self) -> bool {
        read_line(&self.status).is_some_and(|status| status == "suspended")
    }

    fn set(&mut self, sample: &mut Sample, column: &'static str, value: Result<f64, String>) {
        match value {
            Ok(value) => {
                sample.set_in(&self.table.name, column, value);
                self.read.extend((column != "Joules" || !sample.is_first()).then_some(column));
            }
            Err(why) => drop(self.refused.insert(column, why)),
        }
    }

    /// Gives the mean power since the row before, if the counter tells it.
    fn sample_energy(&mut self, sample: &mut Sample, is_suspended: bool) -> Option<f64> {
        let counter = self.counter.as_ref()?;
        let joules = match is_suspended {
            true => Err("it was suspended".into()),
            false => std::fs::read(counter)
                .map_err(|why| format!("cannot read {}: {why}", counter.display()))
                .and_then(|table| energy::joules(&table)),
        };
        let was_fresh = std::mem::replace(&mut self.is_latest_fresh, joules.is_ok());
        if sample.is_first() {
            (self.first_joules, self.latest_joules) = (joules.clone().ok(), 0.0);
        }
        let (Some(first), Ok(now)) = (self.first_joules, joules.clone()) else {
            // Without a first reading, no later one tells the run's energy.
            self.refused.extend(joules.err().map(|why| ("Joules", why)));
            return None;
        };
        let before = std::mem::replace(&mut self.latest_joules, now);
        if now < before {
            let name = &self.table.name;
            sample
                .remarks
                .note(format!("{name}'s energy ends early, since its counter was reset."));
            self.refused.insert("Joules", "its counter was reset".into());
            self.counter = None;
            return None;
        }
        // A counter that stands still is not a GPU that uses no energy.
        let joules = (sample.is_first() || now > first).then_some(now);
        self.set(sample, "Joules", joules.ok_or("its counter stands still".into()));
        (was_fresh && now > before && sample.seconds() >= SHORTEST_FOR_ENERGY)
            .then(|| (now - before) / sample.seconds())
    }

    /// For a card that the job has not used so far. Its energy will still count from the start.
    pub fn skip(&mut self, sample: &mut Sample) {
        if sample.is_first() && self.counter.is_some() {
            self.sample_energy(sample, self.is_suspended());
        } else {
            self.is_latest_fresh = false;
        }
    }

    pub fn sample(&mut self, sample: &mut Sample) {
        let is_suspended = self.is_suspended();
        self.has_slept |= is_suspended && !sample.is_first();
        let watts = self.sample_energy(sample, is_suspended);
        for at in 0..self.sensors.len() {
            let sensor = &mut self.sensors[at];
            let column = sensor.column;
            let value = match (column, watts) {
                // After its end, the program's memory is free again.
                ("MemoryMB", _) if sample.is_last() => continue,
                ("Power", Some(watts)) => Ok(watts),
                // The kernel suspends only a GPU that has nothing to do.
                ("Utilization", _) if is_suspended => Ok(0.0),
                _ if is_suspended => Err("it was suspended".into()),
                _ => sensor.read(),
            };
            self.set(sample, column, value);
        }
    }

    /// Says why columns are empty, and what else the others include.
    pub fn explain(&self, card: &Card, remarks: &mut Remarks) {
        let (name, has_power) = (&self.table.name, self.read.contains("Power"));
        let is_second_die = card.is_one_of_two_dies() && !has_power && !self.has_slept;
        let mut missing = BTreeMap::<&str, BTreeSet<&str>>::new();
        for (column, why) in self.refused.iter().filter(|(column, _)| !self.read.contains(*column))
        {
            let why = match *column {
                "Power" | "Joules" if is_second_die => {
                    "the first die of an MI250 reports both dies'"
                }
                _ => why,
            };
            missing.entry(why).or_default().insert(quantity(column));
        }
        for (why, what) in missing {
            let what = format!("{name}'s {}", Vec::from_iter(what).join(", "));
            remarks.unavailable(&what, &Error::unavailable(why, ""));
        }
        let notes = [
            (
                card.is_one_of_two_dies(),
                "The first die of an MI250 has the power and energy of both.",
            ),
            (card.is_apu(), "An APU's power and energy include those of its CPUs."),
            (card.is_partitioned(), "A partitioned GPU's figures are those of all its partitions."),
        ];
        notes.iter().filter(|note| note.0 && has_power).for_each(|note| remarks.note(note.1));
        if self.has_slept && has_power {
            remarks.note(format!(
                "{name} was suspended for a part of the run. That counts as idle, and is left out \
                 of its other figures."
            ));
        }
    }
}
