//! What changed between experiments, and how a sweep scales.

mod changes;
mod error;
mod group;
mod page;
mod runs;
mod spread;
mod text;
mod words;

use serde::Serialize;

use self::changes::{Changes, Scaling, label};
pub use self::error::CompareError;
use self::group::{Group, RESOURCES};
pub use self::runs::Input;
use self::runs::Variant;
use crate::caveat::Caveat;
use crate::format::{percent, quantity};

const STRETCHED: &str = "other work or a quota took the CPUs, which stretches all wall times";

#[derive(Serialize)]
pub struct Comparison {
    format: u32,
    comparisons: Vec<Changes>,
    scaling: Vec<Scaling>,
    notes: Vec<String>,
    /// What [`Self::judge`] has found.
    pub regressions: Vec<String>,
    /// Whether the baseline has a run that another input lacks, or one of them has failed.
    #[serde(skip)]
    has_gaps: bool,
    #[serde(skip)]
    inputs: Vec<String>,
}

fn labelled<'a>(variants: impl Iterator<Item = &'a Variant> + Clone) -> Vec<(String, &'a Variant)> {
    variants
        .clone()
        .map(|variant| (label(&variant.shape, variants.clone().map(|other| &other.shape)), variant))
        .collect()
}

impl Comparison {
    /// The first input is the baseline. There must be one.
    pub fn new(inputs: &[Input]) -> Result<Self, CompareError> {
        let (mut notes, mut all) = (Vec::new(), Vec::new());
        let shared = runs::regions_of_both_tools(inputs);
        for input in inputs {
            all.push((input.name.as_str(), runs::variants(input, shared.as_ref(), &mut notes)?));
        }
        let mut has_gaps = !notes.is_empty();
        let (mut comparisons, mut scaling) = (Vec::new(), Vec::new());
        if all.iter().all(|input| input.1.len() == 1) {
            let columns: Vec<_> =
                all.iter().map(|(name, variants)| (*name, &variants[0])).collect();
            comparisons.push(Changes::new(String::new(), &columns));
            let points = labelled(columns.iter().map(|column| column.1));
            let is_sweep = points
                .iter()
                .all(|point| !point.0.is_empty() && point.1.command == points[0].1.command)
                && inputs.iter().all(|input| input.profiles.is_empty());
            scaling.extend(is_sweep.then(|| Scaling::new("the experiments", &points)));
        } else {
            for (name, variants) in all.iter().filter(|input| input.1.len() > 1) {
                scaling.push(Scaling::new(name, &labelled(variants.iter())));
            }
            let (first, others) = (&all[0], &all[1..]);
            let shared = |base: &Variant, others: &'_ [Variant]| {
                others.iter().position(|other| other.shape == base.shape)
            };
            if let Some(alien) = others
                .iter()
                .find(|input| first.1.iter().all(|base| shared(base, &input.1).is_none()))
            {
                return Err(CompareError::NothingInCommon(first.0.into(), alien.0.into()));
            }
            for (label, base) in labelled(first.1.iter()) {
                let mut columns = vec![(first.0, base)];
                for (name, variants) in others {
                    match shared(base, variants) {
                        Some(at) => columns.push((name, &variants[at])),
                        None => {
                            notes.push(format!("{name} has no run with {label}."));
                            has_gaps = true;
                        }
                    }
                }
                comparisons.extend((columns.len() > 1).then(|| Changes::new(label, &columns)));
            }
        }
        if comparisons.iter().any(|changes| changes.function_time.is_none())
            && all.iter().flat_map(|input| &input.1).any(|variant| variant.clock.is_some())
        {
            notes.push("Functions are compared only where all runs have whole profiles, all sampled or all instrumented.".into());
        }
        let variants = || all.iter().flat_map(|input| &input.1);
        if comparisons.iter().any(|changes| changes.function_time.is_some()) {
            for (name, variants) in &all {
                notes.extend(variants[0].folded.as_ref().map(|regions| {
                    format!("What only {name} has counts as its callers' time: {regions}.")
                }));
            }
            let sampled = variants().filter(|variant| variant.has_added_samples).count();
            if sampled > 0 && sampled < variants().count() {
                notes.push("Only some runs have stack samples: in the others, the time of code without hooks is its callers'.".into());
            }
            if variants().zip(variants().skip(1)).any(|(a, b)| !a.leaves_out_the_same(b)) {
                notes.push("The runs have different filters: a function that is filtered out has no visits, and unless samples find it, its time is its callers'.".into());
            }
        }
        for (name, _) in
            all.iter().filter(|input| input.1.iter().any(|variant| variant.is_stretched))
        {
            notes.push(format!("In {name}, {STRETCHED}."));
        }
        let (format, regressions) = (perfrig_experiment::FORMAT, Vec::new());
        let inputs = inputs.iter().map(|input| input.name.clone()).collect();
        Ok(Self { format, comparisons, scaling, notes, regressions, has_gaps, inputs })
    }

    /// Lists where the row of this name grew by more than the fraction `limit`. Whatever keeps it
    /// from telling is an error, so that a gate never passes for want of data.
    pub fn judge(&mut self, name: &str, limit: f64) -> Result<(), CompareError> {
        let refuse = |why: &str| CompareError::CannotJudge(name.into(), why.into());
        if self.has_gaps {
            return Err(refuse("some runs failed, are partial or have no counterpart"));
        }
        let plain = |text: &str| text.replace(['-', '_'], " ").to_lowercase();
        for changes in &self.comparisons {
            // A counter's row also answers to its name without the group's.
            let is_meant = |row: &&changes::Row| {
                let short = row.name.split_once(": ").filter(|_| row.group == Group::Counters);
                [row.name.as_str()]
                    .into_iter()
                    .chain(short.map(|parts| parts.1))
                    .any(|word| plain(word) == plain(name))
            };
            let row = changes.rows.iter().find(is_meant);
            let row =
                row.ok_or_else(|| refuse("no such row was measured; name one that the table has"))?;
            if row.caveats.iter().any(|caveat| {
                matches!(
                    caveat,
                    Caveat::OtherWork | Caveat::Throttled | Caveat::ThrottledAndSampled
                )
            }) {
                return Err(refuse(&Caveat::in_words(&row.caveats)));
            }
            let is_wall_time = match row.group {
                Group::Functions => changes.function_time == Some(runs::WALL_CLOCK),
                group => group == Group::Resources && row.name == RESOURCES[0],
            };
            if is_wall_time && changes.columns.iter().any(|column| column.is_stretched) {
                return Err(refuse(&format!(
                    "{STRETCHED}; measure again, or use --fail-on cpu-time"
                )));
            }
            let cells = row.cells.iter().map(Option::as_ref).collect::<Option<Vec<_>>>();
            let cells = cells.ok_or_else(|| refuse("not every experiment has measured it"))?;
            for (cell, column) in cells.iter().zip(&changes.columns).skip(1) {
                let (before, after) = (cells[0].spread.mean, cell.spread.mean);
                if after - before > limit * before.abs() {
                    let [before, after] = [before, after].map(|mean| quantity(mean, &row.unit));
                    let by = cell
                        .change
                        .map(|change| format!(" by {}", percent(change)))
                        .unwrap_or_default();
                    let noise = if cell.within_spread == Some(true) {
                        ", though within the spread"
                    } else {
                        ""
                    };
                    let place = format!("{} {}", column.name, changes.label);
                    self.regressions.push(format!(
                        "{} grew{by} in {}, from {before} to {after}{noise}",
                        row.name,
                        place.trim_end()
                    ));
                }
            }
        }
        Ok(())
    }
}
