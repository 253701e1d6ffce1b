//! Hardware counters for each kernel.

use std::path::PathBuf;

use perfrig_counters::results::{Column, Evaluation};
use perfrig_machine::process::{field, number_field};
use perfrig_sdk::{Backend, Catalog, Context, Count, Error, Group, Hardware, Metric, Program};
use perfrig_sdk::{Result, Results, Scope};

use crate::cupti::{Cupti, Injection, Launches, no_rights};
use crate::groups;
use crate::nvml::{self, Gpu, Selection};

/// CAP_SYS_ADMIN and CAP_PERFMON.
const PROFILING_CAPABILITIES: u64 = 1 << 21 | 1 << 38;

pub struct Counters {
    sysroot: PathBuf,
    model: Option<String>,
    devices: Vec<u32>,
    cupti: Cupti,
    injection: Result<Injection>,
    launches: Option<Launches>,
}

impl Counters {
    /// The job's, in CUDA's order as far as that is known.
    fn gpus(&self) -> Result<Vec<Gpu>> {
        if !nvml::has_driver(&self.sysroot) {
            return Err(nvml::why_no_driver(&self.sysroot));
        }
        let mut gpus = nvml::gpus(&self.sysroot)?;
        let identities: Vec<_> = gpus.iter().map(|gpu| gpu.identity.clone()).collect();
        if let Selection::Given(given) = Selection::from_environment(&identities) {
            let mut all: Vec<_> = gpus.into_iter().map(Some).collect();
            gpus = given.iter().filter_map(|at| all[*at].take()).collect();
        }
        match (gpus.len(), self.devices.iter().max()) {
            (0, _) => Err(Error::unavailable("the job has no GPU", "see CUDA_VISIBLE_DEVICES")),
            (count, Some(highest)) if *highest as usize >= count => Err(Error::invalid(format!(
                "there is no GPU {highest}; the job has {count}, numbered from 0 as CUDA does"
            ))),
            _ => Ok(gpus),
        }
    }

    /// `None` for a GPU that is too new to be known.
    fn chip(&self) -> Result<Option<String>> {
        let Some(model) = &self.model else {
            let chip =
                self.gpus()?[self.devices.first().map_or(0, |device| *device as usize)].chip();
            let known = self.cupti.find()?.chips;
            return Ok(known.into_iter().find(|name| Some(name.as_str()) == chip));
        };
        let chips = self.cupti.find()?.chips;
        let chip = chips.iter().find(|name| name.eq_ignore_ascii_case(model)).cloned();
        let unknown = || format!("CUPTI knows no chip '{model}'; take one of {}", chips.join(", "));
        chip.map(Some).ok_or_else(|| Error::invalid(unknown()))
    }

    /// Only a forecast, since the driver has further ways to grant them.
    fn lacks_rights(&self) -> bool {
        let read = |path| std::fs::read_to_string(self.sysroot.join(path)).unwrap_or_default();
        let status = read("proc/self/status");
        let held =
            field(&status, "CapEff").and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
        number_field(&read("proc/driver/nvidia/params"), "RmProfilingAdminOnly") == Some(1)
            && held.unwrap_or(0) & PROFILING_CAPABILITIES == 0
    }

    /// Gives each event this chip's name for it, its unit and its description.
    fn fit(&self, group: &mut Group, chip: &str) -> Result<()> {
        for event in &mut group.events[1..] {
            let names = [Some(event.name.clone()), groups::other_spelling(&event.name)];
            let tried = names.iter().flatten().map(|name| self.cupti.schedule(chip, &[name]));
            let mut tried = tried.filter(|answer| !answer.as_ref().is_err_and(Error::is_invalid));
            let Some(known) = tried.next().transpose()?.and_then(|mut events| events.1.pop())
            else {
                let advice = match event.name.contains('.') {
                    true => "-e lists those that it has",
                    false => "add a suffix: .sum or .avg for a counter, .pct for a ratio",
                };
                return Err(Error::invalid(format!(
                    "{chip} has no metric {}; {advice}",
                    event.name
                )));
            };
            // CUPTI's unit is that of the name before its suffix.
            event.unit = match known.unit.as_str() {
                "nanosecond" if !event.gauge => "ns".into(),
                "byte" if !event.gauge => "B".into(),
                _ => String::new(),
            };
            (event.name, event.help) = (known.name, known.help);
        }
        let passes = self.cupti.schedule(chip, &metrics(group))?.0;
        group.constants.insert("PASSES".into(), passes.into());
        group.caveats.extend(groups::replay_caveat(passes.into()));
        Ok(())
    }
}

fn metrics(group: &Group) -> Vec<&str> {
    group.events.iter().skip(1).map(|event| event.name.as_str()).collect()
}

impl Backend for Counters {
    fn open(context: &mut Context) -> Result<Self> {
        Ok(Self {
            sysroot: context.path("/"),
            model: context.model().map(Into::into),
            devices: context.devices().into(),
            cupti: Cupti::locate(context)?,
            injection: Injection::prepare(context),
            launches: None,
        })
    }

    fn hardware(&mut self) -> Result<Hardware> {
        let (chip, mut hardware) = (self.chip()?, Hardware::default());
        hardware.kind = chip.unwrap_or_else(|| "not known".into());
        hardware.name.clone_from(&hardware.kind);
        if self.model.is_none() {
            let gpus = self.gpus()?;
            let first = &gpus[self.devices.first().map_or(0, |device| *device as usize)];
            hardware.name.clone_from(&first.identity.model);
            hardware.details.push(("GPUs".into(), gpus.len().to_string()));
            hardware.details.extend(
                nvml::library()?.sys_driver_version().map(|version| ("Driver".into(), version)),
            );
        }
        hardware.details.push(("CUPTI".into(), self.cupti.find()?.library));
        Ok(hardware)
    }

    fn catalog(&mut self) -> Result<Catalog> {
        let mut catalog = Catalog::default();
        catalog.groups = groups::listed();
        if let Ok(Some(chip)) = self.chip() {
            catalog.events = self.cupti.metrics(&chip)?;
        }
        Ok(catalog)
    }

    fn resolve(&mut self, request: &str) -> Result<Group> {
        let mut group = groups::parse(request)?;
        let fit = |chip: Option<String>| chip.map_or(Ok(()), |chip| self.fit(&mut group, &chip));
        let absent = match self.chip().and_then(fit) {
            Err(why) if why.is_invalid() => return Err(why),
            Err(why) => Some(why),
            Ok(()) => (self.model.is_none() && self.lacks_rights()).then(no_rights),
        };
        group.events.iter_mut().for_each(|event| event.absent.clone_from(&absent));
        Ok(group)
    }

    fn start(&mut self, group: &Group, _program: &Program) -> Result<()> {
        // The program may bring a CUPTI of its own, so only a missing GPU settles it now.
        self.gpus()?;
        let group =
            if group.events.is_empty() { self.resolve(&group.name)? } else { group.clone() };
        let injection = self.injection.as_mut().map_err(|why| why.clone())?;
        injection.order(&self.cupti, &metrics(&group), &self.devices)?;
        self.launches = Some(Launches::new(group, self.devices.clone(), self.sysroot.clone()));
        Ok(())
    }

    fn set_counting(&mut self, _counting: bool) -> Result<()> {
        Ok(())
    }

    fn read(&mut self) -> Result<Vec<Count>> {
        let (Ok(injection), Some(launches)) = (&mut self.injection, &mut self.launches) else {
            return Ok(Vec::new());
        };
        injection.drain(|line| launches.take(line));
        Ok(launches.counts())
    }

    fn finish(&mut self, results: &mut Results) -> Result<()> {
        let Some(launches) = &self.launches else { return Ok(()) };
        let (group, breakdown) = (launches.group(), launches.breakdown());
        if breakdown.items.is_empty() {
            return Ok(());
        }
        // The passes that were made count, not those that were expected.
        let expected =
            group.constants.get("PASSES").and_then(|passes| groups::replay_caveat(*passes as u64));
        let limits = group.caveats.iter().filter(|caveat| Some(*caveat) != expected.as_ref());
        limits.chain(&breakdown.caveats).for_each(|caveat| results.remarks.caveat(caveat));
        results.breakdowns.push(breakdown);
        let columns = [Column { counts: launches.counts_of(None), ..Column::default() }];
        for row in (Evaluation { group, columns: &columns }).metrics() {
            let (name, unit) =
                row.name.trim_end_matches(']').split_once(" [").unwrap_or((&row.name, ""));
            results.metrics.extend(
                row.cells[0].value().map(|value| Metric::new(name, value, unit, Scope::Task)),
            );
        }
        Ok(())
    }
}
