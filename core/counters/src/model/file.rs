//! The form of a CPU file.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use perfrig_machine::identity::Identity;
use serde::Deserialize;

use crate::error::{Invalid, invalid};

/// The fields of `/proc/cpuinfo` that tell models apart by number.
const NUMBERED: [&str; 5] = ["cpu family", "model", "stepping", "CPU implementer", "CPU part"];

/// The kinds of processor, each with a backend of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    X86,
    Arm,
    Power,
}

impl Family {
    /// Any other architecture gets its generic events from the x86 backend.
    pub const HERE: Self = match (cfg!(target_arch = "aarch64"), cfg!(target_arch = "powerpc64")) {
        (true, _) => Self::Arm,
        (_, true) => Self::Power,
        _ => Self::X86,
    };
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CpuFile {
    /// A file without one is only a part for others to extend.
    pub title: Option<String>,
    pub family: Option<Family>,
    /// LIKWID's directories for the model. They name it too.
    pub likwid: Vec<String>,
    pub extends: Vec<String>,
    #[serde(rename = "match")]
    pub matches: Vec<BTreeMap<String, String>>,
    /// Events that join every event string that uses none of their unit's counters.
    pub always: Option<String>,
    /// Bits that libpfm4 sets and the kernel decides itself.
    pub mode_bits: Option<u64>,
    /// The bits of each term, for where no sysfs tells.
    pub formats: BTreeMap<String, String>,
    pub units: BTreeMap<String, Unit>,
    /// By unit, libpfm4's name for it.
    pub libpfm4: BTreeMap<String, String>,
    /// By unit and name, the terms of each event.
    pub events: BTreeMap<String, BTreeMap<String, String>>,
    pub groups: BTreeMap<String, GroupEntry>,
}

/// A kind of counter. `#` stands for the number of a box, where there are several.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Unit {
    pub pmu: String,
    /// What older kernels call the PMU.
    pub older_pmu: Option<String>,
    /// The unit whose traffic is not the whole on a machine that has this one too.
    pub beside: Option<String>,
    /// What the counters' names start with. The first is the usual one.
    pub names: Vec<String>,
    /// How many counters a box has. With 0 there is one, whose name has no number.
    pub counters: u8,
    #[serde(default)]
    pub boxes: u8,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GroupEntry {
    /// A group without one is only a part for others to include.
    pub short: Option<String>,
    pub long: String,
    pub with: Vec<String>,
    pub events: String,
    pub metrics: String,
    /// The first that suits the machine takes its place.
    pub variants: Vec<Variant>,
}

/// Another group, for machines with other units.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Variant {
    pub group: String,
    pub has: String,
    pub lacks: Option<String>,
    /// Terms that the PMU of `has` must take.
    #[serde(default)]
    pub takes: String,
}

impl CpuFile {
    /// `file` is for messages.
    pub fn parse(text: &str, file: &str) -> Result<Self, Invalid> {
        let parsed: Self = toml::from_str(text).map_err(|error| {
            if let Err(syntax) = perfrig_settings::Document::parse(text, file.as_ref()) {
                return Invalid(syntax);
            }
            let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
            let (line, problem) = (before.matches('\n').count() + 1, error.message());
            let remedy = match problem.rsplit("expected ").next() {
                Some("a string") => "; write one text, in quotes",
                Some("a sequence") => "; write a list, in [brackets]",
                _ => "",
            };
            invalid!("{file}, line {line}: {problem}{remedy}")
        })?;
        // It would never match.
        let is_wrong = |(field, wanted): &(&String, &String)| {
            NUMBERED.iter().any(|name| name.eq_ignore_ascii_case(field)) && ranges(wanted).is_none()
        };
        match parsed.matches.iter().flatten().find(is_wrong) {
            Some((field, wanted)) => Err(invalid!(
                "{file}: in 'match', {field} is '{wanted}'; write numbers such as '5' or '0-4,0x1f'"
            )),
            None => Ok(parsed),
        }
    }

    pub fn fits(&self, identity: &Identity) -> bool {
        let holds = |(field, wanted): (&String, &String)| {
            identity.field(field).is_some_and(|actual| is_among(actual, wanted))
        };
        self.matches.iter().any(|rule| !rule.is_empty() && rule.iter().all(holds))
    }

    /// Takes from `base` what this file does not say itself.
    pub fn inherit(&mut self, base: Self) {
        fn fill<T>(own: &mut BTreeMap<String, T>, base: BTreeMap<String, T>) {
            base.into_iter().for_each(|(key, value)| _ = own.entry(key).or_insert(value));
        }
        self.always = self.always.take().or(base.always);
        self.mode_bits = self.mode_bits.or(base.mode_bits);
        fill(&mut self.formats, base.formats);
        fill(&mut self.units, base.units);
        fill(&mut self.libpfm4, base.libpfm4);
        fill(&mut self.groups, base.groups);
        for (unit, events) in base.events {
            fill(self.events.entry(unit).or_default(), events);
        }
    }
}

/// Decimal, or hexadecimal after `0x`.
pub fn number(text: &str) -> Option<u64> {
    match text.trim().to_ascii_lowercase().strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => text.trim().parse().ok(),
    }
}

/// A number must be in one of the ranges; a text must contain what is wanted.
fn is_among(actual: &str, wanted: &str) -> bool {
    let Some(actual) = number(actual) else {
        return actual.to_lowercase().contains(&wanted.to_lowercase());
    };
    ranges(wanted).iter().flatten().any(|range| range.contains(&actual))
}

fn ranges(text: &str) -> Option<Vec<RangeInclusive<u64>>> {
    let range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Some(number(first)?..=number(last)?).filter(|range| !range.is_empty())
    };
    text.split(',').map(range).collect()
}

impl Unit {
    /// The box that a counter's name means, if it is one of this unit's.
    pub fn box_of(&self, counter: &str, may_share: bool) -> Option<u32> {
        self.names.iter().find_map(|name| {
            let (before, after) = name.split_once('#').unwrap_or((name, ""));
            let mut rest = counter.strip_prefix(before)?;
            let mut number = 0;
            if name.contains('#') {
                let digits =
                    rest.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(rest.len());
                number = rest[..digits].parse().ok()?;
                rest = rest[digits..].strip_prefix(after)?;
            }
            let fits = match self.counters {
                0 => rest.is_empty(),
                count => rest.parse::<u8>().is_ok_and(|index| index < count || may_share),
            };
            (fits && (number == 0 || self.pmu.contains('#'))).then_some(number)
        })
    }

    pub fn counter(&self, number_of_box: u32, index: u8) -> String {
        let name =
            self.names.first().map_or("", String::as_str).replace('#', &number_of_box.to_string());
        if self.counters == 0 { name } else { format!("{name}{index}") }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_counters_name_leads_back_to_its_box(number in 0..200u32, index in 0..8u8) {
            let names = vec!["MBOX#C".into()];
            let (older_pmu, beside) = (None, None);
            let unit = Unit { pmu: "imc_#".into(), older_pmu, beside, names, counters: 4, boxes: 8 };
            let found = unit.box_of(&unit.counter(number, index), false);
            prop_assert_eq!(found, (index < 4).then_some(number));
        }

        #[test]
        fn an_error_names_file_and_line(text in "((title = |\\[units.A\\]|[\"é=a\\[]{0,3})\n?){0,5}") {
            let error = CpuFile::parse(&text, "my.toml").err();
            prop_assert!(error.is_none_or(|why| why.0.starts_with("my.toml, line ")));
        }
    }
}
