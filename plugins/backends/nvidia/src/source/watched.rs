//! A GPU that is the job's or may be, and the processes on it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::error::NvmlError;
use perfrig_machine::MIB;
use perfrig_sdk::{Error, Remarks, Sample, Table};

use crate::nvml::{Gpu, Meter, Owner, Owners, Usage};

const TASK_COLUMNS: &str = "the program's own share of the GPU, and whether it was shared";

struct Process {
    owner: Owner,
    mebibytes: Option<f64>,
}

pub struct Watched {
    gpu: Gpu,
    /// `None` if another rank records it.
    meter: Option<Meter>,
    usage: Usage,
    /// Whether it was given to the job, or the job has used it.
    is_jobs: bool,
    is_lost: bool,
    /// The time of the last row that was left out because it was not yet known to be the job's.
    unused_until: f64,
    /// By process id. `None` if the latest listing failed.
    processes: Option<BTreeMap<u32, Process>>,
    /// Those that were there before the program.
    earlier: BTreeSet<u32>,
    has_started: bool,
    most_outsiders: usize,
    has_had_job: bool,
    /// Why, at some time, the processes could not be told apart, or their utilisation read.
    doubt: Option<String>,
    no_utilization: Option<String>,
}

impl Watched {
    pub fn new(gpu: Gpu, meter: Option<Meter>, is_given: bool) -> Self {
        Self {
            gpu,
            meter,
            usage: Usage::default(),
            is_jobs: is_given,
            is_lost: false,
            unused_until: 0.0,
            processes: None,
            earlier: BTreeSet::new(),
            has_started: false,
            most_outsiders: 0,
            has_had_job: false,
            doubt: None,
            no_utilization: None,
        }
    }

    pub fn table(&self) -> Option<&Table> {
        self.meter.as_ref().map(|meter| &meter.table)
    }

    pub fn awaits_use(&self) -> bool {
        self.meter.is_some() && !self.is_jobs && !self.is_lost
    }

    pub fn is_recorded(&self) -> bool {
        self.meter.is_some() && self.is_jobs
    }

    /// Only the rank that records it asks.
    pub fn follow_usage(&mut self, is_last: bool) {
        if self.is_recorded() && !self.is_lost && self.gpu.identity.instance.is_none() {
            self.usage.catch_up(&self.gpu.card, is_last);
        }
    }

    /// Whether it was given to the job, but only others were seen on it.
    pub fn is_others(&self) -> bool {
        self.most_outsiders > 0 && !self.has_had_job
    }

    pub fn busy_seconds(&self) -> Option<f64> {
        self.usage.seconds().filter(|_| !self.is_lost)
    }

    pub fn list_processes(&mut self, owners: &mut Owners) -> Result<(), NvmlError> {
        self.processes = None;
        let mut processes = BTreeMap::new();
        for listed in self.gpu.device.running_compute_processes()? {
            let owner = match owners.of(listed.pid) {
                Owner::Nobody => continue,
                Owner::Unknown(why) => {
                    // What comes with the program is most likely the program.
                    self.is_jobs |= self.has_started && !self.earlier.contains(&listed.pid);
                    Owner::Unknown(why)
                }
                owner => owner,
            };
            self.has_had_job |= matches!(owner, Owner::ThisRank | Owner::OtherRank);
            self.is_jobs |= self.has_had_job;
            self.earlier.extend((!self.has_started).then_some(listed.pid));
            let mebibytes = match listed.used_gpu_memory {
                UsedGpuMemory::Used(bytes) => Some(bytes as f64 / MIB),
                UsedGpuMemory::Unavailable => None,
            };
            processes.insert(listed.pid, Process { owner, mebibytes });
        }
        let doubt = processes.values().find_map(|process| match process.owner {
            Owner::Unknown(why) if self.is_jobs => Some(why.to_owned()),
            _ => None,
        });
        self.processes = doubt.is_none().then_some(processes);
        self.doubt = doubt.or(self.doubt.take());
        Ok(())
    }

    fn owned_by(&self, owner: Owner) -> Option<impl Iterator<Item = (&u32, &Process)>> {
        Some(self.processes.as_ref()?.iter().filter(move |(_, process)| process.owner == owner))
    }

    fn read(&mut self, owners: &mut Owners, sample: &mut Sample) -> Result<(), NvmlError> {
        self.has_started = !sample.is_first();
        match self.list_processes(owners) {
            Err(lost @ (NvmlError::GpuLost | NvmlError::ResetRequired)) => return Err(lost),
            Err(error) => self.doubt = Some(format!("NVML does not list its processes: {error}")),
            Ok(()) => {}
        }
        self.has_started = true;
        let outsiders = self.owned_by(Owner::OutsideJob).map(Iterator::count);
        let Some(meter) = &mut self.meter else { return Ok(()) };
        // A first row alone makes no table, and lets the energy count from the start.
        if !self.is_jobs && !sample.is_first() {
            meter.skip();
            return Ok(());
        }
        if let Some(count) = outsiders {
            sample.set_in(&meter.table.name, "OtherProcesses", count);
            self.most_outsiders = self.most_outsiders.max(count);
        }
        meter.sample(&self.gpu, sample)
    }

    pub fn sample(&mut self, owners: &mut Owners, time: f64, sample: &mut Sample) {
        if self.is_lost {
            return;
        }
        if let Err(error) = self.read(owners, sample) {
            (self.is_lost, self.processes) = (true, None);
            if self.is_jobs {
                let name = self.gpu.table_name();
                sample.remarks.caveat(format!("{name} was lost after {time:.1} s"));
                sample.remarks.warn(format!(
                    "{name} is lost and no longer measured ({error}); an administrator can look \
                     for Xid errors in dmesg, and reset it"
                ));
            }
        }
        match sample.is_first() {
            true => self.usage.start(),
            false => self.follow_usage(sample.is_last()),
        }
        if !self.is_jobs {
            self.unused_until = time;
        }
    }

    pub fn own_memory(&self) -> Option<f64> {
        if self.is_lost && !self.is_jobs {
            return Some(0.0);
        }
        self.owned_by(Owner::ThisRank)?.map(|(_, process)| process.mebibytes).sum()
    }

    pub fn own_utilization(&mut self, since: SystemTime) -> Option<f64> {
        if self.own_memory() == Some(0.0) {
            return Some(0.0);
        }
        let own: Vec<u32> = self.owned_by(Owner::ThisRank)?.map(|(pid, _)| *pid).collect();
        let since = since.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_micros() as u64;
        let samples = match self.gpu.device.process_utilization_stats(since) {
            // Idle processes have no samples.
            Err(NvmlError::NotFound) => Vec::new(),
            other => other.map_err(|why| self.no_utilization = Some(why.to_string())).ok()?,
        };
        let mean = |pid: &u32| {
            let own = samples.iter().filter(|sample| sample.pid == *pid);
            let own = own.map(|sample| f64::from(sample.sm_util));
            // A value that is not available has all bits set.
            let sum: Option<f64> = own.clone().map(|busy| (busy <= 100.0).then_some(busy)).sum();
            Some(sum? / own.count().max(1) as f64)
        };
        own.iter().map(mean).sum()
    }

    pub fn explain(&self, seconds: f64, remarks: &mut Remarks) {
        if let Some(why) = &self.doubt {
            remarks.unavailable(TASK_COLUMNS, &Error::unavailable(why, ""));
        }
        if let Some(why) = &self.no_utilization {
            let why = Error::unavailable(format!("NVML says: {why}"), "");
            remarks.unavailable("the program's own GPU utilisation", &why);
        }
        let Some(meter) = self.meter.as_ref().filter(|_| self.is_jobs) else { return };
        let name = &meter.table.name;
        meter.explain(&self.gpu, remarks);
        if seconds < 1.0 {
            remarks.caveat("coarse: a GPU's sensors take up to a second to follow");
        }
        if self.most_outsiders > 0 {
            remarks.note(format!(
                "Another process shared {name}, and its work is in that GPU's figures."
            ));
        }
        if self.unused_until > 0.05 * seconds {
            let from = self.unused_until;
            remarks.note(format!(
                "The job first used {name} after {from:.1} s. Its energy covers the whole run, \
                 and its other figures the time since."
            ));
        }
    }
}
