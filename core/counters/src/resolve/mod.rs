//! From what `-g` was given to a group whose events the kernel can open.

mod event;
mod lookup;
mod machine;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use perfrig_machine::read_line;
use perfrig_sdk::{Catalog, Derived, Event, Group};

pub use self::machine::Machine;
use crate::definition::{self, Definition, Wanted};
use crate::error::{Invalid, invalid, read_text};
use crate::formula::Formula;
use crate::model::{Model, Variant, visible_entries};
use crate::results::TIME_SUFFIX;
use crate::terms::Terms;

const MAX_DEPTH: usize = 6;
const MAX_PARTS: usize = 8;
const INSTALLED_LIKWID: [&str; 2] =
    ["/usr/local/share/likwid/perfgroups", "/usr/share/likwid/perfgroups"];

pub struct Resolver {
    pub model: Model,
    pub machine: Machine,
}

/// Where a group's name leads.
enum Found {
    File(PathBuf),
    InModel(String),
}

impl Resolver {
    pub fn new(mut model: Model, machine: Machine) -> Self {
        for unit in model.file.units.values_mut() {
            let is_used = |older: &mut String| machine.first_pmu(older).is_some();
            if let Some(older) = unit.older_pmu.take_if(is_used) {
                unit.pmu = older;
            }
        }
        Self { model, machine }
    }

    fn suits(&self, variant: &Variant) -> Result<bool, Invalid> {
        let pmu_of = |key: &String| {
            let unit = self.model.file.units.get(key);
            let unit = unit.ok_or_else(|| invalid!("a variant names {key}, which is no unit"))?;
            Ok(self.machine.first_pmu(&unit.pmu))
        };
        let (own, other) = (pmu_of(&variant.has)?, variant.lacks.as_ref().map(pmu_of).transpose()?);
        let terms = Terms::parse(&variant.takes);
        Ok(other.flatten().is_none()
            && own.is_some_and(|pmu| terms.encode(&mut [0; 3], |field| pmu.format(field)).is_ok()))
    }

    /// By name in upper case: the user's group files, then the model's groups, then LIKWID's.
    fn named_groups(&self) -> BTreeMap<String, Found> {
        let for_model = |base: &Path| -> Vec<PathBuf> {
            let names = self.model.file.likwid.iter().chain([&self.model.name]);
            names.map(|name| base.join(name)).collect()
        };
        let files = |directories: Vec<PathBuf>| {
            directories.into_iter().flat_map(visible_entries).filter_map(|(file, path)| {
                Some((file.to_uppercase().strip_suffix(".TXT")?.to_owned(), Found::File(path)))
            })
        };
        let listed = std::env::var_os("PERFRIG_GROUP_PATH").unwrap_or_default();
        let listed = std::env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty());
        let mut own: Vec<_> =
            listed.flat_map(|base| [for_model(&base), vec![base]].concat()).collect();
        let home = std::env::var_os("HOME").map(|home| Path::new(&home).join(".likwid/groups"));
        own.extend(home.iter().flat_map(|base| for_model(base)));
        let shown = self.model.file.groups.iter().filter(|(_, group)| group.short.is_some());
        let shown = shown.map(|(name, _)| (name.to_uppercase(), Found::InModel(name.clone())));
        let likwids = INSTALLED_LIKWID.iter().flat_map(|base| for_model(base.as_ref())).collect();
        let mut groups = BTreeMap::new();
        for (name, found) in files(own).chain(shown).chain(files(likwids)) {
            groups.entry(name).or_insert(found);
        }
        groups
    }

    fn define(&self, found: &Found) -> Result<Definition, Invalid> {
        match found {
            Found::File(path) => definition::group_file(&read_text(path)?, &path.to_string_lossy()),
            Found::InModel(name) => {
                let mut definition = Definition::default();
                self.include(name, &mut definition, 0)?;
                Ok(definition)
            }
        }
    }

    /// Adds one of the model's groups, with `#` spelled out for every box.
    fn include(&self, name: &str, into: &mut Definition, depth: usize) -> Result<(), Invalid> {
        if into.parts.iter().any(|part| part == name) {
            return Ok(());
        }
        let place = format!("{}, group {name}", self.model.origin);
        let entry = self.model.file.groups.get(name).filter(|_| depth <= MAX_DEPTH);
        let entry = entry.ok_or_else(|| {
            invalid!("{place}: it is not defined, or 'with' goes more than {MAX_DEPTH} deep")
        })?;
        for variant in &entry.variants {
            if self.suits(variant).map_err(|why| why.within(&place))? {
                self.include(&variant.group, into, depth + 1)?;
                into.short = entry.short.clone().unwrap_or_default();
                return Ok(());
            }
        }
        if entry.with.len() > MAX_PARTS {
            return Err(invalid!("{place}: 'with' takes up to {MAX_PARTS} groups; nest them"));
        }
        entry.with.iter().try_for_each(|part| self.include(part, into, depth + 1))?;
        into.short = entry.short.clone().unwrap_or_default();
        if !into.long.contains(entry.long.trim()) {
            into.long = format!("{}\n{}", into.long, entry.long.trim()).trim().into();
        }
        let events = entry.events.lines().map(str::trim).filter(|line| !line.is_empty());
        let events: Result<Vec<_>, _> = events.map(definition::event_string).collect();
        let (boxed, plain): (Vec<_>, Vec<_>) = (events.map_err(|why| why.within(&place))?.concat())
            .into_iter()
            .partition(|wanted| wanted.counter.as_ref().is_some_and(|name| name.contains('#')));
        let mut spelled: Vec<(u32, Wanted)> = plain.into_iter().map(|wanted| (0, wanted)).collect();
        for wanted in boxed {
            let pattern = wanted.counter.clone().unwrap_or_default();
            for number in 0..self.boxes(&pattern) {
                let spell = |text: &str| text.replace('#', &number.to_string());
                let (event, counter) = (spell(&wanted.event), Some(spell(&pattern)));
                spelled.push((number, Wanted { event, counter, ..wanted.clone() }));
            }
        }
        spelled.sort_by_key(|(number, _)| *number);
        for (_, wanted) in spelled {
            if into.events.iter().all(|(_, known)| *known != wanted) {
                into.events.push((place.clone(), wanted));
            }
        }
        let is_metric = |line: &&str| line.trim().starts_with(|first| first != '#');
        for line in entry.metrics.lines().filter(is_metric) {
            let metric =
                definition::metric_line(line, &into.events).map_err(|why| why.within(&place))?;
            if into.metrics.iter().all(|(_, known)| known.name != metric.name) {
                let formula = self.sum_boxes(&metric.formula);
                into.metrics.push((place.clone(), Derived::new(&metric.name, &formula)));
            }
        }
        into.parts.push(name.into());
        Ok(())
    }

    /// Replaces `MBOX#C0` by `(MBOX0C0+MBOX1C0+...)`.
    fn sum_boxes(&self, formula: &str) -> String {
        let is_name = |sign: char| sign.is_ascii_alphanumeric() || sign == '#';
        let spell = |piece: &str| {
            let name = piece.trim_end_matches(|sign| !is_name(sign));
            if !name.contains('#') {
                return piece.to_owned();
            }
            let all = (0..self.boxes(name)).map(|number| name.replace('#', &number.to_string()));
            format!("({}){}", all.collect::<Vec<_>>().join("+"), &piece[name.len()..])
        };
        formula.split_inclusive(|sign| !is_name(sign)).map(spell).collect()
    }

    pub fn resolve(&self, request: &str) -> Result<Group, Invalid> {
        let (request, named) = (request.trim(), self.named_groups());
        let (name, path) = (request.to_uppercase(), Path::new(request));
        if let Some(found) = named.get(&name) {
            return self.build(&name, self.define(found)?);
        }
        let is_pmu_event =
            request.matches('/').count() % 2 == 0 && !request.starts_with(['/', '.']);
        if name.ends_with(".TXT") || request.contains('/') && (path.is_file() || !is_pmu_event) {
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            return self.build(&name, self.define(&Found::File(path.into()))?);
        }
        let mut wanted = definition::event_string(request)?;
        if !request.contains([':', ',', '/']) && !self.knows(request) {
            let events = self.model.file.events.values().flat_map(|of_unit| of_unit.keys());
            let known = named.keys().chain(events).map(String::as_str);
            let advice = perfrig_settings::likely(request, known)
                .unwrap_or("'perfrig counters -a' lists groups, and -e events".into());
            let model = &self.model.name;
            return Err(invalid!("CPU model {model} has no such group or event; {advice}"));
        }
        let always = self.model.file.always.as_deref().map(definition::event_string).transpose()?;
        for extra in always.into_iter().flatten() {
            let is_given = |given: &Wanted| {
                given.counter == extra.counter
                    || definition::plain_name(&given.event) == extra.event
            };
            wanted.extend((!wanted.iter().any(is_given)).then_some(extra));
        }
        let events = wanted.into_iter().map(|wanted| (wanted.event.clone(), wanted)).collect();
        self.build("Custom", Definition { events, ..Definition::default() })
    }

    fn build(&self, name: &str, definition: Definition) -> Result<Group, Invalid> {
        let mut taken = BTreeSet::new();
        for (place, Wanted { counter, .. }) in &definition.events {
            if let Some(counter) = counter.as_ref().filter(|name| !taken.insert(name.to_string())) {
                return Err(invalid!("{place}: counter {counter} is taken; choose another"));
            }
        }
        let mut group = Group::new(name, &definition.short, []);
        group.explanation = definition.long;
        for (place, wanted) in &definition.events {
            group.events.push(self.event(wanted, &mut taken).map_err(|why| why.within(place))?);
        }
        let leaders =
            group.events.iter().filter_map(|event| Some((event, event.share_of.as_ref()?)));
        if let Some((event, leader)) =
            leaders.into_iter().find(|(_, leader)| !taken.contains(*leader))
        {
            return Err(invalid!("{} is a share of counter {leader}; count that too", event.name));
        }
        for (place, metric) in definition.metrics {
            self.check(&place, &metric, &taken, &mut group).map_err(|why| why.within(place))?;
            group.metrics.push(metric);
        }
        let smt = || read_line(self.machine.sysroot.join("sys/devices/system/cpu/smt/active"));
        if definition.needs_no_smt && smt().as_deref() == Some("1") {
            group.caveats.push("the group is written for cores without SMT, which is on".into());
        }
        group.caveats.extend(self.boxes_left_out(&group.events));
        let left_out = self.units_left_out(&group.events);
        group.is_partial = !left_out.is_empty();
        group.caveats.extend(left_out);
        Ok(group)
    }

    /// Checks a formula's names, and notes the constants that it needs.
    fn check(
        &self,
        place: &str,
        metric: &Derived,
        counters: &BTreeSet<String>,
        group: &mut Group,
    ) -> Result<(), Invalid> {
        for name in Formula::parse(&metric.formula)?.names() {
            if name == "TIME" || counters.contains(name.strip_suffix(TIME_SUFFIX).unwrap_or(name)) {
                continue;
            }
            let topology = || self.machine.topology();
            let value = match name {
                "INVERSECLOCK" => self.machine.clock_hz().map(f64::recip),
                "NUM_SOCKETS" => topology().map(|known| known.sockets.len() as f64),
                "NUM_NUMADOMAINS" => topology().map(|known| known.memory_domains().len() as f64),
                // Some of LIKWID's own groups do this, and their other metrics are good.
                _ => {
                    group.caveats.push(format!("{place}: {name} is none of the group's counters"));
                    None
                }
            };
            group.constants.extend(value.map(|value| (name.to_owned(), value)));
        }
        Ok(())
    }

    /// `is_countable` says whether a group would give numbers here.
    pub fn catalog(&self, is_countable: impl Fn(&Group) -> bool) -> Catalog {
        let mut catalog = Catalog::default();
        for (name, found) in self.named_groups() {
            let group = self.define(&found).and_then(|defined| self.build(&name, defined));
            catalog.countable.extend(group.as_ref().is_ok_and(&is_countable).then(|| name.clone()));
            let help =
                group.map_or_else(|why| format!("Cannot be used: {why}"), |group| group.help);
            catalog.groups.push(Group::new(&name, &help, []));
        }
        for (key, unit) in &self.model.file.units {
            for number in 0..self.boxes(&unit.counter(0, 0)) {
                let pmu = unit.pmu.replace('#', &number.to_string());
                let counters = (0..unit.counters.max(1)).map(|index| unit.counter(number, index));
                catalog.counters.extend(counters.map(|counter| (counter, pmu.clone())));
            }
            for name in
                self.model.file.events.get(key).into_iter().flat_map(|of_unit| of_unit.keys())
            {
                let event = self.in_unit(key, &name.replace('#', "0"));
                let broken = |why: Invalid| Event::new(name, "", &format!("Cannot be used: {why}"));
                catalog.events.push(event.unwrap_or_else(broken));
            }
        }
        catalog
    }
}
