//! The job's GPUs over time, and in a detailed run their kernels and copies.

mod watched;

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use perfrig_sdk::account::GpuWork;
use perfrig_sdk::{
    Column, Context, Error, Metric, Program, Result, Results, Sample, Scope, Source, Table,
};

use self::watched::Watched;
use crate::cupti::Kernels;
use crate::nvml::{self, Meter, Owners, PASS_VARIABLE, Selection};

/// How often to look which GPUs the job uses and how much, and to empty the log of kernels.
const POLL_EVERY: Duration = Duration::from_secs(1);
/// The driver renews each process's utilisation at least this often, and in between has none.
const UTILIZATION_WINDOW: Duration = Duration::from_millis(950);

pub fn tasks_table() -> Table {
    Table::new("Tasks", Scope::Task)
        .column(Column::gauge("GPUMemMB", "MiB", "The program's GPU memory").integer())
        .column(Column::gauge("GPUUtilization", "%", "100 for each GPU that it keeps busy"))
        .joins()
}

pub struct Gpus {
    watched: Vec<Watched>,
    owners: Owners,
    /// Since when the processes' utilisation is still to be read.
    window: SystemTime,
    seconds: f64,
    kernels: Option<Kernels>,
}

fn no_gpu() -> Error {
    Error::no_hardware("the job has no GPU", "ask for one, or see CUDA_VISIBLE_DEVICES")
}

fn watch(context: &mut Context, sysroot: &std::path::Path) -> Result<Vec<Watched>> {
    let gpus = nvml::gpus(sysroot)?;
    let identities: Vec<_> = gpus.iter().map(|gpu| gpu.identity.clone()).collect();
    // A running program has variables of its own, but it soon shows which GPUs it uses.
    let selection = match context.starts_program() {
        true => Selection::from_environment(&identities),
        false => Selection::Unknown,
    };
    let (mut watched, mut names) = (Vec::new(), Vec::new());
    for (at, gpu) in gpus.into_iter().enumerate() {
        let is_given = matches!(&selection, Selection::Given(given) if given.contains(&at));
        if is_given || selection == Selection::Unknown {
            // The compute instances of one MIG instance share its table.
            let name = gpu.table_name();
            let meter =
                (!names.contains(&name) && context.claim_table(&name)).then(|| Meter::new(&gpu));
            watched.push(Watched::new(gpu, meter, is_given));
            names.push(name);
        }
    }
    if watched.is_empty() { Err(no_gpu()) } else { Ok(watched) }
}

fn time_kernels(context: &mut Context) -> Result<Option<Kernels>> {
    let when = context.options().get::<String>("kernels")?;
    let timeline = if when == "off" { None } else { context.timeline()? };
    (when == "on" || timeline.is_some()).then(|| Kernels::start(context, timeline)).transpose()
}

impl Gpus {
    fn set_tasks(&mut self, sample: &mut Sample) {
        let memory: Option<f64> = self.watched.iter().map(Watched::own_memory).sum();
        if let Some(mebibytes) = memory.filter(|_| !sample.is_last()) {
            sample.set("GPUMemMB", mebibytes);
        }
        if self.window.elapsed().is_ok_and(|age| age < UTILIZATION_WINDOW) {
            return;
        }
        let since = std::mem::replace(&mut self.window, SystemTime::now());
        let busy: Option<f64> = self.watched.iter_mut().map(|gpu| gpu.own_utilization(since)).sum();
        if let Some(percent) = busy.filter(|_| !sample.is_last()) {
            sample.set("GPUUtilization", percent);
        }
    }
}

impl Source for Gpus {
    fn open(context: &mut Context) -> Result<Self> {
        let sysroot: PathBuf = context.path("/");
        if !nvml::has_driver(&sysroot) {
            let remedy = "use a node with an NVIDIA GPU and its driver";
            return Err(Error::no_hardware("NVIDIA's driver is not loaded", remedy));
        }
        if context.starts_program() && Selection::hides_all() {
            return Err(no_gpu());
        }
        let watched = watch(context, &sysroot)?;
        let tables = watched.iter().filter_map(Watched::table).cloned();
        context.set_tables([tasks_table()].into_iter().chain(tables));
        let pass = context.pass_id().to_owned();
        context.set_env(PASS_VARIABLE, pass.clone());
        let kernels = time_kernels(context).unwrap_or_else(|why| {
            context.remarks.unavailable(Kernels::WHAT, &why);
            None
        });
        if kernels.is_some() || watched.iter().any(|gpu| gpu.table().is_some()) {
            context.poll_every(POLL_EVERY);
        }
        let owners = Owners::new(&sysroot, &pass);
        Ok(Self { watched, owners, window: SystemTime::now(), seconds: 0.0, kernels })
    }

    fn attach(&mut self, program: &Program) -> Result<()> {
        if program.parent_thread == 0 {
            self.owners.ancestor = program.pid;
        }
        Ok(())
    }

    fn sample(&mut self, sample: &mut Sample) -> Result<()> {
        self.seconds += sample.seconds();
        for gpu in &mut self.watched {
            gpu.sample(&mut self.owners, self.seconds, sample);
        }
        self.owners.forget_ended();
        if sample.is_first() {
            self.window = SystemTime::now();
        } else {
            self.set_tasks(sample);
        }
        self.kernels.iter_mut().filter(|_| !sample.is_last()).for_each(Kernels::catch_up);
        Ok(())
    }

    fn poll(&mut self, _seconds: f64) -> Result<()> {
        for gpu in self.watched.iter_mut().filter(|gpu| gpu.awaits_use()) {
            // The next sample meets any error again.
            let _ = gpu.list_processes(&mut self.owners);
        }
        self.watched.iter_mut().for_each(|gpu| gpu.follow_usage(false));
        self.kernels.iter_mut().for_each(Kernels::catch_up);
        Ok(())
    }

    fn finish(&mut self, results: &mut Results) -> Result<()> {
        self.watched.iter().for_each(|gpu| gpu.explain(self.seconds, &mut results.remarks));
        if !self.watched.iter().any(Watched::is_recorded) {
            let why = Error::no_hardware("this rank has used no GPU, or another records it", "");
            results.remarks.unavailable("nvidia", &why);
        }
        let own = self.watched.iter().filter(|gpu| gpu.is_recorded() && !gpu.is_others());
        let busy: Vec<f64> =
            own.map(Watched::busy_seconds).collect::<Option<_>>().unwrap_or_default();
        if let Some(most) = busy.iter().copied().reduce(f64::max) {
            let both = [(GpuWork::BUSY_TIME, busy.iter().sum()), (GpuWork::MOST_BUSY_TIME, most)];
            results
                .metrics
                .extend(both.map(|(name, value)| Metric::new(name, value, "s", Scope::Device)));
        }
        self.kernels.take().into_iter().for_each(|kernels| kernels.finish(results));
        Ok(())
    }
}
