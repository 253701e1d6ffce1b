//! Gives one event its counter and its attributes.

use std::collections::{BTreeMap, BTreeSet};

use perf_event_open_sys::bindings::{PERF_TYPE_HARDWARE, PERF_TYPE_SOFTWARE};
use perfrig_machine::cpus;
use perfrig_sdk::{Error, Event, PerfEvent};
use perfrig_settings::likely;

use super::Resolver;
use super::lookup::GENERAL;
use super::machine::CORE_PMU;
use crate::definition::Wanted;
use crate::error::{Invalid, invalid};
use crate::model::number;
use crate::terms::Terms;
use crate::{Pmu, coretemp, libpfm, refusal};

impl Resolver {
    pub(super) fn event(
        &self,
        wanted: &Wanted,
        taken: &mut BTreeSet<String>,
    ) -> Result<Event, Invalid> {
        let name = &wanted.event;
        let counter = match &wanted.counter {
            Some(counter) => counter.clone(),
            None => self.free_counter(name, taken)?,
        };
        taken.insert(counter.clone());
        let (key, _, number) = self.unit_of(&counter).ok_or_else(|| {
            let model = &self.model.name;
            invalid!("CPU model {model} has no counter {counter}; 'perfrig counters -e' lists them")
        })?;
        let text = self.terms_in(key, number, name).ok_or_else(|| self.unknown(name))?;
        self.program(wanted, &counter, &text)
    }

    /// An event of the CPU file, on the first counter that takes it.
    pub(super) fn in_unit(&self, key: &str, name: &str) -> Result<Event, Invalid> {
        let text = self.in_file(key, 0, name).unwrap_or_default();
        let first = self.model.file.units[key].counter(0, 0);
        let wanted = Wanted { event: name.into(), ..Wanted::default() };
        self.program(&wanted, Terms::parse(&text).get("counter").unwrap_or(&first), &text)
    }

    fn unknown(&self, name: &str) -> Invalid {
        let file = &self.model.file;
        if let Some(Ok(event)) = (file.units.keys())
            .find(|key| self.in_file(key, 0, name).is_some())
            .map(|key| self.in_unit(key, name))
        {
            return invalid!("{name} needs a counter such as {}; write {name}:{0}", event.counter);
        }
        let otherwise = match libpfm::is_installed() {
            true => "'perfrig counters -E TEXT' searches the events",
            false => "'perfrig counters -E TEXT' searches the events, and libpfm4 would add more",
        };
        let known = file.events.values().flat_map(|events| events.keys()).map(String::as_str);
        let advice = likely(name, known).unwrap_or(otherwise.into());
        invalid!("CPU model {} has no event {name}; {advice}", self.model.name)
    }

    fn free_counter(&self, name: &str, taken: &BTreeSet<String>) -> Result<String, Invalid> {
        let key = self.unit_for(name).ok_or_else(|| self.unknown(name))?;
        let unit = self.model.file.units.get(key).ok_or_else(|| self.unknown(name))?;
        let terms = Terms::parse(&self.in_file(key, 0, name).unwrap_or_default());
        let count = if key == GENERAL { u8::MAX } else { unit.counters.max(1) };
        let choices: Vec<String> = match terms.get("counter") {
            Some(only) => vec![only.into()],
            None => (0..count).map(|index| unit.counter(0, index)).collect(),
        };
        let free = choices.into_iter().find(|counter| !taken.contains(counter));
        free.ok_or_else(|| invalid!("no counter is left for it; drop an event"))
    }

    fn program(&self, wanted: &Wanted, counter: &str, text: &str) -> Result<Event, Invalid> {
        let (origin, name) = (&self.model.origin, &wanted.event);
        let no_unit = || invalid!("{origin}: {name} names counter {counter}, which no unit has");
        let (_, unit, number) = self.unit_of(counter).ok_or_else(no_unit)?;
        let terms = Terms::parse(text);
        let after_semicolon =
            terms.caveat.as_deref().and_then(|text| text.split_whitespace().next());
        if let Some(term) = after_semicolon.filter(|word| word.contains('=')) {
            let remedy = "put ',' between terms, not ';'";
            return Err(invalid!("{origin}: in {name}, '{term}' would be a caveat; {remedy}"));
        }
        if let Some(only) = terms.get("counter").filter(|only| *only != counter) {
            return Err(invalid!("{name} can be counted on {only} only"));
        }
        let mut event = Event::new(&wanted.event, terms.get("unit").unwrap_or_default(), text);
        event.counter = counter.into();
        event.options = wanted.options.iter().map(|option| format!(":{option}")).collect();
        event.pmu = terms.get("pmu").unwrap_or(&unit.pmu).replace('#', &number.to_string());
        event.share_of = terms.get("share_of").map(Into::into);
        event.caveat.clone_from(&terms.caveat);
        if terms.get("implicit").is_some() {
            event.unfitted = true;
            event.absent = Some(Error::unavailable("the kernel sets this up by itself", ""));
        } else if event.pmu == coretemp::NAME {
            (event.gauge, event.scale) = (true, Some(1e-3));
        } else {
            let mut options = Terms::default();
            wanted.options.iter().for_each(|option| options.apply(option, event.pmu == CORE_PMU));
            self.place_on_pmus(&mut event, &terms, &options)?;
            let is_missing = self.machine.pmus_named(&event.pmu).is_empty();
            if is_missing && !self.machine.box_numbers(&unit.pmu).is_empty() {
                event.unfitted = true;
                event.absent = Some(Error::unavailable("this machine has fewer such units", ""));
            }
        }
        if self.machine.is_foreign() {
            event.absent = Some(Error::unavailable("it is for another machine", ""));
        }
        Ok(event)
    }

    fn place_on_pmus(
        &self,
        event: &mut Event,
        terms: &Terms,
        options: &Terms,
    ) -> Result<(), Invalid> {
        let is_core = event.pmu == CORE_PMU || Pmu::is_hybrid_name(&event.pmu);
        let is_software = event.pmu == "software";
        let in_kernel = terms.get("kernel").or(options.get("kernel")).is_some();
        let generic = terms.get("generic").map(|text| {
            number(text).ok_or_else(|| invalid!("generic takes a number, not '{text}'"))
        });
        let generic = generic.transpose()?;
        // Only the cores and the kernel's own events can tell the modes apart.
        let user_only = (is_core || is_software) && !in_kernel;
        let attributes = |pmu_type, [config, config1, config2]: [u64; 3]| {
            let mut perf = PerfEvent::default();
            (perf.pmu_type, perf.config, perf.config1, perf.config2) =
                (pmu_type, config, config1, config2);
            (perf.exclude_kernel, perf.exclude_hv) = (user_only, user_only);
            perf
        };
        if (generic.is_some() || is_software) && options.has_fields() {
            return Err(invalid!("the only option of {} is KERNEL", event.name));
        }
        let pmus = self.machine.pmus_named(&event.pmu);
        if is_software || pmus.is_empty() {
            let mut configs = [generic.unwrap_or(0), 0, 0];
            let format = |field: &str| self.model.file.formats.get(field).cloned();
            let encoded =
                terms.encode(&mut configs, format).and(options.encode(&mut configs, format));
            // Without sysfs, a model that states no formats cannot tell a wrong field from a right one.
            if !self.model.file.formats.is_empty() {
                encoded.clone()?;
            }
            if encoded.is_ok() && (generic.is_some() || terms.has_fields()) {
                event.perf.push(attributes(u32::from(is_software) * PERF_TYPE_SOFTWARE, configs));
            }
            event.absent = (!is_software).then(|| refusal::no_pmu(&event.pmu));
            return Ok(());
        }
        for pmu in &pmus {
            let (mut configs, format) = ([0; 3], |field: &str| pmu.format(field));
            let mut pmu_type = pmu.pmu_type;
            if let Some(generic) = generic {
                // On a hybrid CPU the upper half says which kind of core is meant.
                let kind = if pmus.len() > 1 { u64::from(pmu_type) << 32 } else { 0 };
                (pmu_type, configs[0]) = (PERF_TYPE_HARDWARE, kind | generic);
            } else if let Some(alias) = terms.get("alias") {
                let Some(listed) = pmu.terms(alias) else {
                    let reason = format!("the kernel's {} PMU has no event {alias}", pmu.name());
                    event.absent = Some(Error::unavailable(reason, ""));
                    return Ok(());
                };
                Terms::parse(&listed).encode(&mut configs, format)?;
                if terms.get("scaled").is_some() {
                    event.scale = pmu.scale(alias);
                    if event.unit.is_empty() {
                        event.unit = pmu.unit(alias).unwrap_or_default();
                    } else if event.scale.is_none() {
                        event.absent = Some(Error::unavailable("sysfs gives no scale for it", ""));
                    }
                }
            } else {
                terms.encode(&mut configs, format)?;
            }
            options.encode(&mut configs, format)?;
            let mut perf = attributes(pmu_type, configs);
            match pmu.cpumask().filter(|_| !pmu.is_core()) {
                Some(mask) => {
                    for (cpu, serves) in self.machine.domains(&mask) {
                        (perf.cpu, perf.serves) = (Some(cpu), serves);
                        event.perf.push(perf.clone());
                    }
                }
                None => {
                    perf.serves =
                        pmu.cpus().filter(|_| pmus.len() > 1).into_iter().flatten().collect();
                    event.perf.push(perf);
                }
            }
        }
        Ok(())
    }

    /// A group that leaves out a second kind of memory gives too low a sum.
    pub(super) fn units_left_out(&self, events: &[Event]) -> Vec<String> {
        let units = events.iter().filter_map(|event| self.unit_of(&event.counter));
        let used: BTreeSet<&str> = units.map(|(key, ..)| key).collect();
        let left_out = self.model.file.units.iter().filter(|(key, unit)| {
            unit.beside.as_deref().is_some_and(|other| used.contains(other))
                && !used.contains(&key[..])
                && self.machine.first_pmu(&unit.pmu).is_some()
        });
        let caveat =
            |(key, _)| format!("partial: it leaves out this machine's {key}, unlike -g MEM");
        left_out.map(caveat).collect()
    }

    /// A group that adds up several boxes of a unit, but not all, gives too low a sum.
    pub(super) fn boxes_left_out(&self, events: &[Event]) -> Vec<String> {
        let mut used: BTreeMap<&str, BTreeSet<u32>> = BTreeMap::new();
        for (_, unit, number) in events.iter().filter_map(|event| self.unit_of(&event.counter)) {
            used.entry(&unit.pmu).or_default().insert(number);
        }
        let left_out = |(pmu, used): (&str, BTreeSet<u32>)| {
            let others = &self.machine.box_numbers(pmu) - &used;
            (used.len() > 1 && !others.is_empty()).then(|| {
                let pmu = pmu.replace('#', &format!("{{{}}}", cpus::format(&others)));
                format!(
                    "this machine also has {pmu}, which the group leaves out, so sums may be low"
                )
            })
        };
        used.into_iter().filter_map(left_out).collect()
    }
}
