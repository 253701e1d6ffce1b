//! Chooses the filter for a strategy that builds on an earlier run: the user's, one that the user
//! edits now, or one generated from that run's profile.

mod earlier;
mod editor;

use std::path::{Path, PathBuf};

use perfrig_profile::{
    Filter, FilterCheck, ScoreRule, filter_by_rule, filter_for_budget, filter_template,
};
use perfrig_sdk::{Error, Next, OptionKind, OptionSpec, Pass, Plugin, Progress, Remarks, Result};

pub use crate::earlier::Earlier;

const DEFAULT_BUDGET: &str = "2%";
const MOST_WARNINGS: usize = 10;
/// The options that choose a filter, besides `filter` itself.
const CHOOSING: [&str; 4] = ["from", "overhead", "score-options", "edit-filter"];

/// Adds the options that [`Tuning::choose`] reads.
pub fn with_options(plugin: Plugin) -> Plugin {
    let option = OptionSpec::new;
    plugin
        .option(option(
            "filter",
            OptionKind::Path,
            "A filter in Score-P's format [default: a generated one]",
        ))
        .option(option(
            "edit-filter",
            OptionKind::Flag,
            "First open the filter, or a new one, in $EDITOR",
        ))
        .option(option(
            "from",
            OptionKind::Path,
            "The experiment to generate it from [default: the program's newest here]",
        ))
        .option(option(
            "overhead",
            OptionKind::Text,
            "What the generated filter may leave, as a share of the run time [default: 2%]",
        ))
        .option(option(
            "score-options",
            OptionKind::Text,
            "Generate it by scorep-score's rule instead: -g's options, or ''",
        ))
}

pub struct Tuning {
    pub filter: Filter,
    pub earlier: Option<Earlier>,
    remarks: Remarks,
}

fn invalid(error: impl std::fmt::Display) -> Error {
    Error::invalid(error.to_string())
}

impl Tuning {
    /// Whether the options name a filter, or a way to one.
    pub fn is_asked_for(progress: &Progress) -> bool {
        progress
            .options
            .iter()
            .any(|(name, value)| (name == "filter" || CHOOSING.contains(&name)) && value != "false")
    }

    pub fn choose(progress: &Progress) -> Result<Self> {
        let options = &progress.options;
        let (file, edits) = (
            options.optional::<PathBuf>("filter")?,
            options.optional("edit-filter")? == Some(true),
        );
        let rule = Rule::from_options(progress)?;
        let earlier = match options.optional::<PathBuf>("from")? {
            Some(path) => Some(
                Earlier::open(&path, progress).map_err(|why| invalid(format!("--from: {why}")))?,
            ),
            // A filter of the user's own needs no earlier run, so a damaged one does not matter.
            None if file.is_some() => Earlier::newest(progress).ok().flatten(),
            None => Earlier::newest(progress)?,
        };
        let mut tuning = Self { filter: Filter::default(), earlier, remarks: Remarks::default() };
        match file {
            Some(file) if !edits || file.exists() => {
                if edits && !progress.dry_run {
                    editor::open(&file)?;
                }
                tuning.read(&file)?;
            }
            file if edits => {
                let text = tuning.draft(&rule)?;
                tuning.filter = Filter::parse(&text).map_err(invalid)?;
                if !progress.dry_run {
                    let file = editor::create(file, progress.program.as_path(), &text)?;
                    editor::open(&file)?;
                    tuning.read(&file)?;
                }
            }
            _ => {
                let text = tuning.generate(&rule)?.ok_or_else(|| earlier::missing(progress))?;
                tuning.filter = Filter::parse(&text).map_err(invalid)?;
            }
        }
        Ok(tuning)
    }

    fn read(&mut self, file: &Path) -> Result<()> {
        self.filter = Filter::read(file).map_err(invalid)?;
        self.remarks = Remarks::default();
        // What an earlier filter has removed would seem not to exist.
        let Some(earlier) = self.earlier.as_ref().filter(|it| it.filter.is_none()) else {
            return Ok(());
        };
        if let Ok(check) = FilterCheck::new(&self.filter, &earlier.profile) {
            let (file, overhead) = (file.display(), check.overhead_left());
            self.remarks.note(format!(
                "going by {}, {file} should leave an overhead of {overhead}",
                earlier.name
            ));
            check
                .warnings()
                .iter()
                .take(MOST_WARNINGS)
                .for_each(|it| self.remarks.warn(format!("{file}: {it}")));
        }
        Ok(())
    }

    /// `None` without an earlier run.
    fn generate(&mut self, rule: &Rule) -> Result<Option<String>> {
        let Some(Earlier { name, profile, filter, doubt }) = &self.earlier else { return Ok(None) };
        let generated = match rule {
            Rule::Budget(budget) => filter_for_budget(profile, *budget, filter.as_ref()),
            Rule::Score(rule) => filter_by_rule(profile, rule, filter.as_ref()),
        };
        let generated = generated.map_err(invalid)?;
        let count = generated.excluded.len();
        let (more, plural) = (
            if filter.is_some() { " more than its own filter" } else { "" },
            if count == 1 { "" } else { "s" },
        );
        self.remarks.note(format!(
            "a filter generated from {name} excludes {count} function{plural}{more}, and should leave an overhead of {}",
            generated.overhead
        ));
        doubt.iter().for_each(|doubt| {
            self.remarks.warn(format!(
                "{doubt}, so the filter may miss frequent functions; name a better run with --from"
            ))
        });
        for name in generated.shared_names.iter().take(MOST_WARNINGS) {
            self.remarks.warn(format!(
                "several files have a function '{name}', and a filter can only exclude them all"
            ));
        }
        if !generated.meets_budget {
            self.remarks.warn("MPI and OpenMP calls alone cost more than the overhead budget");
        }
        Ok(Some(generated.text))
    }

    /// What a new filter starts as.
    fn draft(&mut self, rule: &Rule) -> Result<String> {
        let hints =
            filter_template(self.earlier.as_ref().map(|it| &it.profile)).map_err(invalid)?;
        Ok(self.generate(rule)?.map(|text| text + "\n").unwrap_or_default() + &hints)
    }

    /// The user's pass, with the filter and with exact counts.
    pub fn pass(&self, progress: &Progress) -> Pass {
        let mut pass = progress.base.clone();
        (pass.filter, pass.throttle) = (Some(self.filter.portable_text().into()), false);
        pass
    }

    /// Adds what the user should know, and has a repetition use this very filter.
    pub fn explain(&self, next: Next) -> Next {
        let mut next = CHOOSING.into_iter().fold(next, Next::repeat_without);
        next.remarks = self.remarks.clone();
        next.repeat_with_file("filter", self.filter.portable_text())
    }
}

enum Rule {
    Budget(f64),
    Score(ScoreRule),
}

impl Rule {
    fn from_options(progress: &Progress) -> Result<Self> {
        if let Some(list) = progress.options.optional::<String>("score-options")? {
            return list
                .parse()
                .map(Self::Score)
                .map_err(|why| invalid(format!("--score-options: {why}")));
        }
        let text = progress.options.optional("overhead")?.unwrap_or(DEFAULT_BUDGET.to_owned());
        // A bare number could be meant either way.
        let percent = text.trim().strip_suffix('%').and_then(|it| it.trim().parse::<f64>().ok());
        let percent = percent.filter(|it| *it > 0.0 && *it <= 10_000.0);
        percent.map(|it| Self::Budget(it / 100.0)).ok_or_else(|| {
            invalid(format!("--overhead cannot be '{text}'; give a percentage above 0, such as 2%"))
        })
    }
}
