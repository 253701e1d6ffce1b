//! Writes filters from a profile.

mod budget;
mod known;
mod rule;
mod template;

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

pub use self::budget::filter_for_budget;
pub use self::known::only_known_functions;
pub use self::rule::{ScoreRule, filter_by_rule};
pub use self::template::filter_template;
use perfrig_settings::format::printable;

use crate::filter::syntax::{REGIONS_BEGIN, REGIONS_END, literal};
use crate::overhead::{Costs, Overhead};
use crate::region_type::RegionType;
use crate::{Definitions, Filter, Region, marks};

const THROTTLED_REASON: &str =
    "throttled: it was called so often that its measurement was switched off";

#[derive(Clone, Debug)]
pub struct Generated {
    /// Every Score-P since 6.0 reads it.
    pub text: String,
    /// The names of the functions that it excludes beyond those of the filter it builds on.
    pub excluded: Vec<String>,
    /// Those of the names that functions in several files have. All of these go.
    pub shared_names: Vec<String>,
    /// What is left with it.
    pub overhead: Overhead,
    /// True also if there was no budget.
    pub meets_budget: bool,
}

impl Generated {
    fn new(
        heading: &[String],
        definitions: &Definitions,
        base: Option<&Filter>,
        exclusions: &[Exclusion],
        overhead: Overhead,
    ) -> Self {
        Self {
            text: filter_text(heading, definitions, base, exclusions),
            excluded: exclusions.iter().map(|exclusion| exclusion.region.name.clone()).collect(),
            shared_names: shared_names(definitions, exclusions),
            overhead,
            meets_budget: true,
        }
    }
}

/// A function to exclude, and why.
struct Exclusion<'a> {
    region: &'a Region,
    reason: String,
}

/// COLLAPSE has the paradigm of a user's region, but no function has its name.
fn is_function(region: &Region) -> bool {
    RegionType::can_filter(region)
        && region.name != marks::COLLAPSE_REGION
        && !region.name.is_empty()
}

fn comment(text: &mut String, indent: &str, lines: impl IntoIterator<Item = impl AsRef<str>>) {
    for line in lines {
        let _ = writeln!(text, "{}", format!("{indent}# {}", printable(line.as_ref())).trim_end());
    }
}

/// The comments in `heading`, the rules of `base`, then a block with the exclusions.
fn filter_text(
    heading: &[String],
    definitions: &Definitions,
    base: Option<&Filter>,
    exclusions: &[Exclusion],
) -> String {
    let mut text = String::new();
    comment(&mut text, "", heading);
    comment(&mut text, "", definitions.caveats().iter().map(|caveat| format!("Note: {caveat}")));
    if let Some(base) = base.filter(|base| !base.portable_text().is_empty()) {
        let _ = write!(text, "\n# The filter that this one builds on:\n{}", base.portable_text());
    }
    let _ = writeln!(text, "\n{REGIONS_BEGIN}\n  EXCLUDE");
    let namesakes = Namesakes::new(definitions);
    for Exclusion { region, reason } in exclusions {
        let place =
            if region.file.is_empty() { String::new() } else { format!(" in {}", region.file) };
        comment(&mut text, "    ", [&format!("{}{place}", region.name), reason]);
        let others = namesakes
            .of(region)
            .map(|other| format!("the function of this name in {} goes with it", other.file));
        comment(&mut text, "    ", others);
        let _ = writeln!(text, "    MANGLED {}\n", literal(&region.mangled_name));
    }
    text + REGIONS_END + "\n"
}

/// A rule takes out every function of its name, in whatever file.
fn overhead_left(costs: &Costs, base: Option<&Filter>, exclusions: &[Exclusion]) -> Overhead {
    let names: HashSet<&str> =
        exclusions.iter().map(|exclusion| exclusion.region.mangled_name.as_str()).collect();
    costs.predict(|region| {
        (names.contains(region.mangled_name.as_str()) && RegionType::can_filter(region))
            || base.is_some_and(|base| base.excludes_region(region))
    })
}

/// The regions by their mangled names.
struct Namesakes<'a>(HashMap<&'a str, Vec<&'a Region>>);

impl<'a> Namesakes<'a> {
    fn new(definitions: &'a Definitions) -> Self {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for region in &definitions.regions {
            by_name.entry(region.mangled_name.as_str()).or_default().push(region);
        }
        Self(by_name)
    }

    /// Those in other files.
    fn of(&self, region: &Region) -> impl Iterator<Item = &'a Region> {
        let same = self.0.get(region.mangled_name.as_str()).into_iter().flatten().copied();
        same.filter(|other| other.file != region.file)
    }
}

fn shared_names(definitions: &Definitions, exclusions: &[Exclusion]) -> Vec<String> {
    let namesakes = Namesakes::new(definitions);
    let is_shared = |region: &&Region| {
        namesakes.of(region).any(|other| !(other.is_throttled() && region.is_throttled()))
    };
    let regions = exclusions.iter().map(|exclusion| exclusion.region);
    regions.filter(is_shared).map(|region| region.name.clone()).collect()
}
