//! From a recipe to its passes.

use perfrig_sdk::{Pass, Progress};

use crate::recipe::{Recipe, Sweep};

const MOST_PASSES: usize = 10_000;
const THREADS: &str = "OMP_NUM_THREADS";

impl Sweep {
    /// If the user has chosen what it varies: the recipe's key, and that choice.
    fn conflict(&self, Progress { base, chosen, .. }: &Progress) -> Option<(&str, u32)> {
        match self {
            Self::Processes(_) if chosen.processes => Some(("processes", base.processes)),
            Self::Threads(_) => Some(("threads", base.threads?)),
            Self::Variable(name, _) if name == THREADS => Some((THREADS, base.threads?)),
            _ => None,
        }
    }
}

/// A warning for each sweep that [`list`] leaves out.
pub fn replaced_sweeps(recipe: &Recipe, progress: &Progress) -> Vec<String> {
    let warning = |(key, count)| {
        let flag = if key == "processes" { "-n and the launcher's count" } else { "-t" };
        format!(
            "the {count} that you gave replaces the recipe's sweep over {key}; leave out {flag} to run it"
        )
    };
    recipe.sweeps.iter().filter_map(|sweep| sweep.conflict(progress)).map(warning).collect()
}

/// What the user has chosen comes before a sweep, and a sweep before the rest of the recipe.
pub fn list(
    recipe: &Recipe,
    progress: &Progress,
    filter: Option<&str>,
) -> Result<Vec<Pass>, String> {
    let Progress { base, chosen, .. } = progress;
    let mut pass = base.clone();
    pass.processes = recipe.processes.filter(|_| !chosen.processes).unwrap_or(base.processes);
    pass.threads = base.threads.or(recipe.threads);
    pass.interval = recipe.interval.filter(|_| !chosen.interval).unwrap_or(base.interval);
    pass.throttle = base.throttle && recipe.throttle.unwrap_or(filter.is_none());
    pass.sources = recipe.sources.clone().unwrap_or(pass.sources);
    pass.groups = recipe.groups.clone().filter(|_| !chosen.groups).unwrap_or(pass.groups);
    pass.filter = filter.map(Into::into);
    let variables =
        recipe.environment.iter().filter(|(name, _)| *name != THREADS || base.threads.is_none());
    pass.environment.extend(variables.map(|(name, value)| (name.clone(), value.into())));

    let sweeps = || recipe.sweeps.iter().filter(|sweep| sweep.conflict(progress).is_none());
    let rounds = recipe.repetitions.unwrap_or(1) as usize;
    let count = sweeps().map(Sweep::len).fold(rounds, usize::saturating_mul);
    if count > MOST_PASSES {
        return Err(format!("it makes more than {MOST_PASSES} passes; split it into several"));
    }
    let mut combinations = vec![pass];
    for sweep in sweeps() {
        let vary = |pass: Pass| (0..sweep.len()).map(move |step| sweep.apply(step, pass.clone()));
        combinations = combinations.into_iter().flat_map(vary).collect();
    }
    // The variable would win, and the pass would be recorded with threads that it did not have.
    let is_twice = |it: &Pass| it.threads.is_some() && it.environment.contains_key(THREADS);
    if combinations.iter().any(is_twice) {
        return Err(format!("it sets {THREADS}, and so does 'threads'; remove one of them"));
    }
    let round = |round: usize| {
        let number = move |pass: &Pass| {
            if rounds > 1 { labelled(pass.clone(), &format!("#{round}")) } else { pass.clone() }
        };
        combinations.iter().map(number)
    };
    Ok((1..=rounds).flat_map(round).collect())
}

fn labelled(mut pass: Pass, word: &str) -> Pass {
    pass.label = format!("{} {word}", pass.label).trim_start().into();
    pass
}

impl Sweep {
    fn len(&self) -> usize {
        match self {
            Self::Processes(counts) | Self::Threads(counts) => counts.len(),
            Self::Variable(_, values) => values.len(),
        }
    }

    fn apply(&self, step: usize, mut pass: Pass) -> Pass {
        let word = match self {
            Self::Processes(counts) => {
                pass.processes = counts[step];
                format!("processes={}", counts[step])
            }
            Self::Threads(counts) => {
                pass.threads = Some(counts[step]);
                format!("threads={}", counts[step])
            }
            Self::Variable(name, values) => {
                pass.environment.insert(name.clone(), (&values[step]).into());
                format!("{name}={}", values[step])
            }
        };
        labelled(pass, &word)
    }
}
