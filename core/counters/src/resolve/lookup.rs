//! Finds an event's terms: in the CPU file, in sysfs or in libpfm4.

use super::Resolver;
use super::machine::CORE_PMU;
use crate::definition::plain_name;
use crate::libpfm;
use crate::model::{Family, Unit};

/// The unit of the cores' general counters.
pub const GENERAL: &str = "PMC";

impl Resolver {
    /// The unit and box of a counter. The kernel shares out general counters, so any number is good.
    pub(super) fn unit_of(&self, counter: &str) -> Option<(&str, &Unit, u32)> {
        let mut units = self.model.file.units.iter();
        units.find_map(|(key, unit)| Some((&key[..], unit, unit.box_of(counter, key == GENERAL)?)))
    }

    /// How many boxes a counter's unit has, on this machine or in the model.
    pub(super) fn boxes(&self, counter: &str) -> u32 {
        let Some((_, unit, _)) = self.unit_of(&counter.replace('#', "0")) else { return 1 };
        let present = self.machine.box_numbers(&unit.pmu).last().map(|last| last + 1);
        present.unwrap_or(0).max(unit.boxes.into()).max(1)
    }

    pub(super) fn in_file(&self, unit: &str, number: u32, name: &str) -> Option<String> {
        let spell = |text: &str| text.replace('#', &number.to_string());
        let (name, mut events) = (plain_name(name), self.model.file.events.get(unit)?.iter());
        events.find(|(known, _)| plain_name(&spell(known)) == name).map(|(_, terms)| spell(terms))
    }

    fn in_sysfs(&self, pmu: &str, name: &str) -> Option<String> {
        let names = self.machine.pmus_named(pmu).into_iter().flat_map(|pmu| pmu.event_names());
        let alias = names.into_iter().find(|alias| plain_name(alias) == plain_name(name))?;
        Some(format!("alias={alias}"))
    }

    fn in_libpfm(&self, unit: &str, name: &str) -> Option<String> {
        let file = &self.model.file;
        let detected =
            || (unit == GENERAL && !self.machine.is_foreign()).then(libpfm::detected_core);
        let pmus = file.libpfm4.get(unit).cloned().or_else(|| detected()?)?;
        let codes = pmus.split(' ').find_map(|pmu| libpfm::encode(pmu, &plain_name(name)))?;
        let family = file.family.unwrap_or(Family::HERE);
        let mode_bits = file.mode_bits.unwrap_or(match family {
            Family::X86 => 0x53_0000,
            Family::Arm => 0xf800_0000,
            Family::Power => 0,
        });
        let config = codes.first()? & !mode_bits;
        // Event 0 stands for a fixed counter, and libpfm4 gives some top-down events those codes.
        if family == Family::X86 && unit == GENERAL && config & 0xff == 0 {
            return None;
        }
        let config1 = codes.get(1).map(|code| format!(",config1={code:#x}")).unwrap_or_default();
        Some(format!("config={config:#x}{config1}"))
    }

    /// The terms of an event on a given unit.
    pub(super) fn terms_in(&self, key: &str, number: u32, name: &str) -> Option<String> {
        let pmu = self.model.file.units.get(key)?.pmu.replace('#', &number.to_string());
        if let Some((pmu, terms)) = name.strip_suffix('/').and_then(|rest| rest.split_once('/')) {
            let alias = self.in_sysfs(pmu, terms).map(|alias| format!("{alias},scaled"));
            return Some(format!("pmu={pmu},{}", alias.as_deref().unwrap_or(terms)));
        }
        let raw = name.strip_prefix('r').and_then(|hex| u64::from_str_radix(hex, 16).ok());
        (self.in_file(key, number, name))
            .or_else(|| raw.map(|config| format!("config={config:#x}")))
            .or_else(|| self.in_sysfs(&pmu, name))
            .or_else(|| self.in_libpfm(key, name))
    }

    /// The unit for an event that came without a counter. One with boxes is never chosen, since
    /// a single box would pass for the whole.
    pub(super) fn unit_for(&self, name: &str) -> Option<&str> {
        let units = self.model.file.units.iter().filter(|(_, unit)| !unit.pmu.contains('#'));
        let mut keys = units.map(|(key, _)| &key[..]);
        let is_elsewhere = name.split_once('/').is_some_and(|(pmu, _)| pmu != CORE_PMU);
        let general = if is_elsewhere { "EVENT" } else { GENERAL };
        (keys.clone().find(|key| self.in_file(key, 0, name).is_some()))
            .or_else(|| self.terms_in(general, 0, name).map(|_| general))
            .or_else(|| keys.find(|key| self.terms_in(key, 0, name).is_some()))
    }

    pub(super) fn knows(&self, name: &str) -> bool {
        self.model.file.units.keys().any(|key| self.in_file(key, 0, name).is_some())
            || self.unit_for(name).is_some()
    }
}
