//! The job's GPUs over time.

use std::path::Path;
use std::time::Duration;

use perfrig_machine::MIB;
use perfrig_sdk::{Column, Context, Error, Program, Remarks, Result, Results};
use perfrig_sdk::{Sample, Scope, Source, Table};

use crate::meter::Meter;
use crate::processes::{Owner, PASS_VARIABLE, Process, Processes};
use crate::topology::{self, Card};
use crate::visible::Lists;

/// How often to look which GPUs the job uses.
const POLL_EVERY: Duration = Duration::from_secs(1);
const OWN_MEMORY: &str = "the program's own memory on AMD's GPUs";

pub fn tasks_table() -> Table {
    let memory = Column::gauge("GPUMemMB", "MiB", "The program's GPU memory").integer();
    Table::new("Tasks", Scope::Task).column(memory).joins()
}

/// A card that is the job's, or may be.
struct Watched {
    card: Card,
    /// `None` if another rank records it.
    meter: Option<Meter>,
    /// Whether it was given to the job, or the job has used it.
    is_jobs: bool,
    /// The time of the last row that was left out because it was not yet known to be the job's.
    unused_until: f64,
    is_shared: bool,
}

impl Watched {
    fn is_used_by(&self, process: &Process) -> bool {
        self.card.devices.iter().any(|device| process.devices.contains_key(&device.id))
    }

    fn note_use(&mut self, processes: &[Process]) {
        self.is_jobs |=
            processes.iter().any(|it| it.owner != Owner::OutsideJob && self.is_used_by(it));
    }

    /// `others` is how many processes outside the job use it, if that can be told.
    fn sample(&mut self, others: Option<usize>, time: f64, sample: &mut Sample) {
        let Some(meter) = &mut self.meter else { return };
        if !self.is_jobs {
            self.unused_until = time;
            return meter.skip(sample);
        }
        if let Some(count) = others {
            sample.set_in(&meter.table.name, "OtherProcesses", count);
            self.is_shared |= count > 0;
        }
        meter.sample(sample);
    }

    fn explain(&self, seconds: f64, remarks: &mut Remarks) {
        let Some(meter) = self.meter.as_ref().filter(|_| self.is_jobs) else { return };
        let (name, from) = (&meter.table.name, self.unused_until);
        meter.explain(&self.card, remarks);
        if seconds < 1.0 {
            remarks.caveat("coarse: a GPU's sensors take up to a second to follow");
        }
        if self.is_shared {
            remarks.note(format!(
                "Another process shared {name}, and its work is in that GPU's figures."
            ));
        }
        if from > 0.05 * seconds {
            remarks.note(format!(
                "The job first used {name} after {from:.1} s. Its figures cover the time since, \
                 except any for energy, which cover the whole run."
            ));
        }
    }
}

pub struct Gpus {
    watched: Vec<Watched>,
    processes: Processes,
    /// Why the program's own memory is not recorded.
    no_own_memory: Option<&'static str>,
    seconds: f64,
}

fn watch(context: &mut Context, root: &Path, has_nvidia: bool) -> Result<Vec<Watched>> {
    let mut cards = topology::cards(root);
    if cards.is_empty() {
        return Err(Error::no_hardware("there is no AMD GPU", "use a node that has one"));
    }
    // A running program has variables of its own, and beside NVIDIA's GPUs they may mean those.
    let is_told = context.starts_program() && !has_nvidia;
    let lists = if is_told { Lists::from_environment() } else { Lists::default() };
    cards.retain(|card| !card.devices.is_empty());
    if cards.is_empty() {
        let reason = "this job may not open /dev/kfd, or any AMD GPU in /dev/dri";
        let remedy =
            "ask for a GPU, join the group that owns those files, or give them to the container";
        return Err(match lists.names_any() {
            true => Error::unavailable(reason, remedy),
            false => Error::no_hardware(reason, remedy),
        });
    }
    let given = lists.given(cards.iter().flat_map(|card| &card.devices));
    if let Some(given) = &given {
        cards.retain(|card| card.devices.iter().any(|device| given.contains(&device.index)));
    }
    if cards.is_empty() {
        let remedy = "ask for one, or see ROCR_VISIBLE_DEVICES and HIP_VISIBLE_DEVICES";
        return Err(Error::no_hardware("the job has no AMD GPU", remedy));
    }
    let watched = |card: Card| {
        let name = format!("GPU{}{}", card.number, if has_nvidia { "_AMD" } else { "" });
        let meter = context.claim_table(&name).then(|| Meter::new(&card, &name));
        Watched { card, meter, is_jobs: given.is_some(), unused_until: 0.0, is_shared: false }
    };
    Ok(cards.into_iter().map(watched).collect())
}

impl Gpus {
    fn has_gpu(&self) -> bool {
        self.watched.iter().any(|gpu| gpu.is_jobs)
    }

    fn awaits_use(&self) -> bool {
        self.watched.iter().any(|gpu| gpu.meter.is_some() && !gpu.is_jobs)
    }

    fn list_processes(&mut self, has_started: bool) -> Vec<Process> {
        let processes = self.processes.list(has_started);
        self.watched.iter_mut().for_each(|gpu| gpu.note_use(&processes));
        processes
    }
}

impl Source for Gpus {
    fn open(context: &mut Context) -> Result<Self> {
        let root = context.path("/");
        if !topology::has_driver(&root) {
            let remedy = "use a node with an AMD GPU and its driver";
            return Err(Error::no_hardware("the amdgpu driver is not loaded", remedy));
        }
        let has_nvidia = topology::has_nvidia_driver(&root);
        let watched = watch(context, &root, has_nvidia)?;
        let pass = context.pass_id().to_owned();
        let processes = Processes::new(&root, &pass);
        let obstacles = [
            (has_nvidia, "the column GPUMemMB is kept for NVIDIA's GPUs on this node"),
            (processes.is_in_container, "the driver gives process ids from outside this container"),
            (watched.iter().all(|gpu| gpu.card.is_apu()), "an APU shares the CPUs' memory"),
        ];
        let no_own_memory = obstacles.into_iter().find(|it| it.0).map(|it| it.1);
        let tables = watched.iter().filter_map(|gpu| Some(gpu.meter.as_ref()?.table.clone()));
        context.set_tables(no_own_memory.is_none().then(tasks_table).into_iter().chain(tables));
        context.set_env(PASS_VARIABLE, pass);
        let source = Self { watched, processes, no_own_memory, seconds: 0.0 };
        if source.awaits_use() {
            context.poll_every(POLL_EVERY);
        }
        Ok(source)
    }

    fn attach(&mut self, program: &Program) -> Result<()> {
        if program.parent_thread == 0 {
            self.processes.ancestor = program.pid;
        }
        Ok(())
    }

    fn sample(&mut self, sample: &mut Sample) -> Result<()> {
        self.seconds += sample.seconds();
        let processes = self.list_processes(!sample.is_first());
        let owned_by = |owner| processes.iter().filter(move |process| process.owner == owner);
        for gpu in &mut self.watched {
            let others = owned_by(Owner::OutsideJob).filter(|it| gpu.is_used_by(it)).count();
            gpu.sample((!self.processes.is_in_container).then_some(others), self.seconds, sample);
        }
        let is_running = !sample.is_first() && !sample.is_last();
        if is_running && self.no_own_memory.is_none() && self.has_gpu() {
            let bytes = owned_by(Owner::ThisRank).flat_map(|process| process.devices.values());
            sample.set("GPUMemMB", bytes.map(|bytes| *bytes as f64).sum::<f64>() / MIB);
        }
        Ok(())
    }

    fn poll(&mut self, _seconds: f64) -> Result<()> {
        if self.awaits_use() {
            self.list_processes(true);
        }
        Ok(())
    }

    fn finish(&mut self, results: &mut Results) -> Result<()> {
        let remarks = &mut results.remarks;
        self.watched.iter().for_each(|gpu| gpu.explain(self.seconds, remarks));
        if !self.has_gpu() {
            let reason = "this job may use AMD GPUs, but none was named or used";
            let why = Error::no_hardware(
                reason,
                "none is needed for a program that uses one; or set ROCR_VISIBLE_DEVICES",
            );
            remarks.unavailable("amdgpu", &why);
        } else if let Some(why) = self.no_own_memory {
            remarks.unavailable(OWN_MEMORY, &Error::unavailable(why, ""));
        }
        Ok(())
    }
}
