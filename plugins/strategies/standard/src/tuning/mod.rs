//! Chooses the filter for a strategy that builds on an earlier run: the user's, one that the user
//! edits now, or one generated from that run's profile.

mod earlier;
mod editor;
mod variables;

use std::path::{Path, PathBuf};

use perfrig_batch::scorep::{FILTER as FILTER_VARIABLE, TRACING, parse_switch};
use perfrig_profile::{
    Filter, FilterCheck, ScoreRule, filter_by_rule, filter_for_budget, filter_template,
    only_known_functions,
};
use perfrig_sdk::{
    Error, Instrumentation, Next, OptionKind, OptionSpec, Pass, Plugin, Progress, Remarks, Result,
};

pub use self::earlier::Earlier;
pub use self::variables::{users_filter, variable};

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
            "The experiment to generate it from [default: the program's newest good one here]",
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
    /// The one in `SCOREP_FILTERING_FILE`, on which a generated filter builds.
    users: Option<Filter>,
    /// The files that the filter is made from.
    origins: Vec<PathBuf>,
    remarks: Remarks,
}

fn invalid(error: impl std::fmt::Display) -> Error {
    Error::invalid(error.to_string())
}

fn is_traced_by_variable(progress: &Progress) -> bool {
    progress.instrumentation != Instrumentation::ScoreP
        && variable(TRACING, progress).is_some_and(|value| parse_switch(&value) == Some(true))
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
            None if file.is_some() => Earlier::best(progress).ok().flatten(),
            None => Earlier::best(progress)?,
        };
        let users = if file.is_none() { users_filter(progress)? } else { None };
        let (users_file, users) = users.unzip();
        let is_generated = file.as_ref().is_none_or(|file| !file.exists());
        let generated_from = earlier.iter().filter(|_| is_generated).flat_map(Earlier::files);
        let origins = generated_from.chain(users_file).collect();
        let mut tuning = Self {
            filter: Filter::default(),
            earlier,
            users,
            origins,
            remarks: Remarks::default(),
        };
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
                    let file =
                        editor::create(file, progress.program.as_path(), &text, &tuning.origins)?;
                    editor::open(&file)?;
                    tuning.read(&file)?;
                }
            }
            // Score-P's script has said all that is to be left out.
            _ if is_traced_by_variable(progress) && !Self::is_asked_for(progress) => {
                tuning.filter = tuning.users.clone().unwrap_or_default();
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
        // What the profile lacks would seem not to exist, and to cost nothing.
        let is_whole = |earlier: &&Earlier| earlier.filter.is_none() && !earlier.is_of_other_tool;
        let Some(earlier) = self.earlier.as_ref().filter(is_whole) else {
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
                .for_each(|warning| self.remarks.warn(format!("{file}: {warning}")));
        }
        Ok(())
    }

    /// `None` with neither an earlier run nor a filter of the user's.
    fn generate(&mut self, rule: &Rule) -> Result<Option<String>> {
        let users = self.users.as_ref().map(Filter::portable_text);
        if users.is_some() {
            self.remarks.note(format!("the rules of {FILTER_VARIABLE} stay"));
        }
        let Some(Earlier { name, profile, filter, doubt, is_of_other_tool }) = &self.earlier else {
            return Ok(users.map(Into::into));
        };
        let own = filter.as_ref().map_or("", Filter::portable_text);
        let filter = match users.filter(|users| !own.contains(users)) {
            Some(users) => &Some(Filter::parse(&[own, users].concat()).map_err(invalid)?),
            None => filter,
        };
        let generated = match rule {
            Rule::Budget(budget) => filter_for_budget(profile, *budget, filter.as_ref()),
            Rule::Score(rule) => filter_by_rule(profile, rule, filter.as_ref()),
        };
        let generated = generated.map_err(invalid)?;
        let count = perfrig_settings::format::counted(generated.excluded.len(), "function");
        let more = if filter.is_some() { " more than the filter that it builds on" } else { "" };
        self.remarks.note(format!(
            "a filter generated from {name} excludes {count}{more}, and should leave an overhead of {}",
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
        if *is_of_other_tool {
            self.remarks.note(format!(
                "Score-P and perfrig instrument different functions, so it also excludes all that {name} lacks"
            ));
            let filter = Filter::parse(&generated.text).map_err(invalid)?;
            return Ok(Some(only_known_functions(&filter, profile)));
        }
        Ok(Some(generated.text))
    }

    /// What a new filter starts as.
    fn draft(&mut self, rule: &Rule) -> Result<String> {
        let hints = filter_template(self.earlier.as_ref().map(|earlier| &earlier.profile))
            .map_err(invalid)?;
        Ok(self.generate(rule)?.map(|text| text + "\n").unwrap_or_default() + &hints)
    }

    /// Whether the run may measure functions that the earlier one's tool does not instrument.
    pub fn may_keep_unknown_functions(&self) -> bool {
        let is_of_other_tool =
            self.earlier.as_ref().is_some_and(|earlier| earlier.is_of_other_tool);
        is_of_other_tool && !self.filter.excludes("", "", "")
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
        let next = self.origins.iter().fold(next, |next, file| next.made_from("filter", file));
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
        let percent =
            text.trim().strip_suffix('%').and_then(|digits| digits.trim().parse::<f64>().ok());
        let percent = percent.filter(|percent| *percent > 0.0 && *percent <= 10_000.0);
        percent.map(|percent| Self::Budget(percent / 100.0)).ok_or_else(|| {
            invalid(format!("--overhead cannot be '{text}'; give a percentage above 0, such as 2%"))
        })
    }
}
