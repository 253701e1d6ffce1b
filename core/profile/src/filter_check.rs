//! What each rule of a filter does to a profile, and what measuring would then cost.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

use perfrig_settings::format::{counted, grouped, printable};
use serde::Serialize;

use crate::filter::rule::Subject;
use crate::filter::{Filter, Names, advice};
use crate::overhead::{Costs, Overhead};
use crate::region_type::RegionType;
use crate::score::size_text;
use crate::text::{at_least, some_of};
use crate::{Error, Estimate, Profile, Score};

/// Each guess tries many patterns on every region.
const MOST_GUESSES: usize = 30;

#[derive(Serialize)]
pub struct FilterCheck<'a> {
    rules: Vec<RuleCheck<'a>>,
    /// The regions that were visited and that the filter excludes.
    excluded: Vec<&'a str>,
    visited_regions: u64,
    before: Outcome,
    after: Outcome,
    warnings: Vec<String>,
    caveats: Vec<String>,
}

#[derive(Serialize)]
struct Outcome {
    overhead: Overhead,
    estimate: Estimate,
}

#[derive(Default, Serialize)]
struct RuleCheck<'a> {
    line: usize,
    action: &'static str,
    subject: Subject,
    pattern: &'a str,
    /// The regions that it matches, among those that can be filtered.
    matches: Vec<&'a str>,
    /// For how many of them it has the last word.
    decides: u64,
    /// The visits of those.
    visits: u64,
    at_least: bool,
    warning: Option<String>,
    suggestion: Option<String>,
    #[serde(skip)]
    unfilterable: Vec<&'a str>,
    #[serde(skip)]
    overruled_by: Option<usize>,
}

impl<'a> FilterCheck<'a> {
    pub fn new(filter: &'a Filter, profile: &'a Profile) -> Result<Self, Error> {
        let (costs, score) = (Costs::new(profile)?, Score::new(profile, Some(filter), 0)?);
        let regions = &profile.definitions().regions;
        let mut rules = match_rules(filter, &score);
        let mut guesses = 0..MOST_GUESSES;
        for (position, rule) in rules.iter_mut().enumerate() {
            rule.warning = rule.why_useless(filter);
            if rule.matches.is_empty() && rule.unfilterable.is_empty() && guesses.next().is_some() {
                rule.suggestion = advice::likely_fix(&filter.rules, position, regions);
            }
        }
        let visited =
            || regions.iter().zip(&score.regions).filter(|(_, score)| score.sums.visits > 0);
        let still_throttled =
            visited().filter(|(region, score)| region.is_throttled() && !score.filtered);
        let still_throttled: Vec<&str> = still_throttled.map(|(region, _)| &*region.name).collect();
        Ok(Self {
            warnings: warnings(&rules, &still_throttled),
            rules,
            excluded: visited()
                .filter(|(_, score)| score.filtered)
                .map(|(region, _)| &*region.name)
                .collect(),
            visited_regions: visited().count() as u64,
            before: Outcome {
                overhead: costs.predict(|_| false),
                estimate: crate::estimate(profile, None)?,
            },
            after: Outcome {
                overhead: costs.predict(|region| filter.excludes_region(region)),
                estimate: score.estimate,
            },
            caveats: score.caveats(),
        })
    }

    pub fn overhead_left(&self) -> Overhead {
        self.after.overhead
    }

    /// What is likely wrong with the filter. The text form leaves these out.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

fn match_rules<'a>(filter: &'a Filter, score: &Score<'a>) -> Vec<RuleCheck<'a>> {
    let checks = filter.rules.iter().map(|rule| RuleCheck {
        line: rule.line,
        action: if rule.excludes { "EXCLUDE" } else { "INCLUDE" },
        subject: rule.subject,
        pattern: &rule.text,
        ..RuleCheck::default()
    });
    let mut checks: Vec<RuleCheck> = checks.collect();
    let mut regions: Vec<_> = score.definitions.regions.iter().zip(&score.regions).collect();
    regions.sort_by_key(|(_, score)| std::cmp::Reverse(score.sums.visits));
    for (region, score) in regions {
        let (name, names) = (&region.name, Names::of(region));
        let deciding = filter.deciding_rules(names);
        let excluding = deciding.into_iter().flatten().find(|rule| filter.rules[*rule].excludes);
        for subject in Subject::ALL {
            let last = deciding[usize::from(subject != Subject::File)];
            for position in BTreeSet::from_iter(filter.matching(subject, names).concat()) {
                let check = &mut checks[position];
                if !RegionType::can_filter(region) {
                    check.unfilterable.push(name);
                    continue;
                }
                check.matches.push(name);
                // An INCLUDE cannot rescue what the other list excludes.
                let winner = if last == Some(position) && !filter.rules[position].excludes {
                    excluding.or(last)
                } else {
                    last
                };
                if winner == Some(position) {
                    check.decides += 1;
                    check.visits += score.sums.visits;
                    check.at_least |= score.sums.at_least;
                } else {
                    check.overruled_by = check.overruled_by.or(winner);
                }
            }
        }
    }
    checks
}

impl RuleCheck<'_> {
    fn why_useless(&self, filter: &Filter) -> Option<String> {
        if self.matches.is_empty() && self.unfilterable.is_empty() {
            return Some("matches nothing".into());
        }
        if self.matches.is_empty() {
            let names = some_of(self.unfilterable.iter().copied());
            return Some(format!("matches only what cannot be filtered: {names}"));
        }
        let winner = &filter.rules[self.overruled_by.filter(|_| self.decides == 0)?];
        let why = match (winner.subject == Subject::File) == (self.subject == Subject::File) {
            true => "the last rule that matches decides",
            false => "a function is filtered if either its file or its name is excluded",
        };
        // Saying the same thing twice does no harm.
        (winner.excludes != (self.action == "EXCLUDE"))
            .then(|| format!("is overruled by '{}' in line {}: {why}", winner.text, winner.line))
    }
}

fn warnings(rules: &[RuleCheck], still_throttled: &[&str]) -> Vec<String> {
    let about_rule = |rule: &RuleCheck| {
        let RuleCheck { line, pattern, warning, suggestion, .. } = rule;
        let suggestion = suggestion.as_ref().map(|fix| format!(": {fix}")).unwrap_or_default();
        Some(format!("line {line}: '{pattern}' {}{suggestion}", warning.as_ref()?))
    };
    let mut warnings: Vec<String> = rules.iter().filter_map(about_rule).collect();
    let unexplained = |rule: &RuleCheck| {
        rule.matches.is_empty() && rule.unfilterable.is_empty() && rule.suggestion.is_none()
    };
    if rules.iter().any(unexplained) {
        warnings.push(
            "a profile lacks the functions that were filtered, inlined or never called".into(),
        );
    }
    if rules.is_empty() {
        warnings.push("the filter has no rules, so it excludes nothing".into());
    }
    if !still_throttled.is_empty() {
        let names = some_of(still_throttled.iter().copied());
        warnings.push(format!(
            "the filter keeps what was throttled: {names}; exclude that for exact counts"
        ));
    }
    warnings
}

impl Display for FilterCheck<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        for rule in &self.rules {
            let subject = match rule.subject {
                Subject::File => " file",
                Subject::Name => "",
                Subject::MangledName => " MANGLED",
            };
            writeln!(
                out,
                "line {}: {}{subject} {}",
                rule.line,
                rule.action,
                printable(rule.pattern)
            )?;
            if rule.matches.is_empty() {
                writeln!(out, "    {}", printable(rule.warning.as_deref().unwrap_or_default()))?;
                continue;
            }
            let (matches, names) =
                (rule.matches.len() as u64, some_of(rule.matches.iter().copied()));
            write!(out, "    matches {}, ", counted(matches, "region"))?;
            if rule.decides < matches {
                write!(out, "decides for {}, ", grouped(rule.decides))?;
            }
            let (at_least, visits) = (at_least(rule.at_least), counted(rule.visits, "visit"));
            writeln!(out, "with {at_least}{visits}: {}", printable(&names))?;
        }
        let (excluded, visited) =
            (self.excluded.len() as u64, counted(self.visited_regions, "visited region"));
        writeln!(out, "\nThe filter excludes {} of {visited}.\n", grouped(excluded))?;
        let [before, after] = [&self.before, &self.after].map(|Outcome { overhead, estimate }| {
            let bound = |figure: String| format!("{}{figure}", at_least(estimate.at_least));
            [
                bound(grouped(estimate.visits)),
                bound(size_text(estimate.trace_bytes)),
                overhead.to_string(),
            ]
        });
        writeln!(out, "{:<20}{:<32}with the filter", "", "as profiled")?;
        let titles = ["Visits", "Score-P's trace", "Predicted overhead"];
        for ((title, before), after) in titles.into_iter().zip(before).zip(after) {
            writeln!(out, "{title:<20}{before:<31} {after}")?;
        }
        writeln!(out, "\nBasis: {}.", self.after.overhead.basis())?;
        self.caveats.iter().try_for_each(|caveat| writeln!(out, "Note: {}", printable(caveat)))
    }
}
