//! What one task's rows come to.

use perfrig_machine::MIB;
use perfrig_sdk::Column;
use perfrig_sdk::check::IoPhases;

use super::rates::Level;

/// A task that moves this many MiB in a second, and keeps under half a core busy, waits for them.
const LEAST_IO_RATE: f64 = 5.0;
const MOST_CPU_PERCENT: f64 = 50.0;

#[derive(Clone, Debug, Default)]
pub struct Trace {
    pub step: String,
    pub node: String,
    pub task: String,
    pub cpus: Option<f64>,
    pub seconds: f64,
    pub cpu_seconds: Option<f64>,
    pub peak_memory: Option<f64>,
    pub peak_gpu_memory: Option<f64>,
    /// The integral of the utilisation, and the time that it covers.
    pub gpu_use: Option<(f64, f64)>,
    /// `None` if its I/O was not measured.
    pub io: Option<IoPhases>,
    /// When the latest phase of I/O began and ended.
    pub latest_io: (f64, f64),
}

/// The positions of Slurm's columns.
pub struct Places([Option<usize>; 6]);

impl Places {
    pub fn new(columns: &[Column]) -> Self {
        let names = ["CPUTime", "RSS", "ReadMB", "WriteMB", "GPUMemMB", "GPUUtilization"];
        Self(names.map(|name| columns.iter().position(|column| column.name == name)))
    }
}

impl Trace {
    pub fn add(&mut self, places: &Places, cells: &[Option<f64>], levels: &[Option<Level>]) {
        let [cpu, memory, read, written, gpu_memory, gpu] = places.0.map(|at| levels[at?]);
        let raise = |peak: &mut Option<f64>, level: Option<Level>, factor: f64| {
            *peak = level.map(|level| peak.unwrap_or(0.0).max(level.1 * factor)).or(*peak);
        };
        raise(&mut self.peak_memory, memory, 1024.0);
        raise(&mut self.peak_gpu_memory, gpu_memory, MIB);
        if let Some(((from, to), percent)) = gpu.filter(|level| level.0.1 > level.0.0) {
            let (integral, seconds) = self.gpu_use.unwrap_or_default();
            self.gpu_use = Some((integral + percent * (to - from), seconds + to - from));
        }
        // A last row in the same second as the one before it gives no level, but its time counts.
        if let Some(seconds) = places.0[0].and_then(|at| cells[at]) {
            self.cpu_seconds = Some(self.cpu_seconds.map_or(0.0, |sum| sum + seconds));
        }
        let Some(((from, to), cores)) = cpu else { return };
        self.seconds += to - from;
        let Some(rate) = read.zip(written).map(|(read, written)| read.1 + written.1) else {
            return;
        };
        let io = self.io.get_or_insert_default();
        if rate >= LEAST_IO_RATE && 100.0 * cores < MOST_CPU_PERCENT {
            io.seconds += to - from;
            io.idle_seconds += (to - from) * (1.0 - cores);
            io.bytes += rate * MIB * (to - from);
            let start = if self.latest_io.1 == from { self.latest_io.0 } else { from };
            self.latest_io = (start, to);
            if to - start > io.longest_to - io.longest_from {
                (io.longest_from, io.longest_to) = self.latest_io;
            }
        }
    }
}
