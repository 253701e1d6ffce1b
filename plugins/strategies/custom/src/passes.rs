//! From a recipe to its passes.

use perfrig_sdk::{OsText, Pass, Progress};

use crate::recipe::{Recipe, Sweep};

const MOST_PASSES: usize = 10_000;
const THREADS: &str = "OMP_NUM_THREADS";

/// As after `env` or `mpirun -x`.
fn is_in_command(variable: &str, progress: &Progress) -> bool {
    perfrig_batch::assigned(progress.command.iter().map(OsText::as_os_str), variable).is_some()
}

impl Sweep {
    /// A warning, if the user has chosen what it varies.
    fn conflict(&self, progress: &Progress) -> Option<String> {
        let Progress { base, chosen, .. } = progress;
        let replaced = |choice: &str, key: &str, source: &str| {
            format!(
                "the {choice} that you gave replaces the recipe's sweep over {key}; leave out {source} to run it"
            )
        };
        let (key, variable) = match self {
            Self::Processes(_) => {
                let (count, source) = (base.processes.to_string(), "-n and the launcher's count");
                return chosen.processes.then(|| replaced(&count, "processes", source));
            }
            Self::Threads(_) => ("threads", THREADS),
            Self::Variable(name, _) => (name.as_str(), name.as_str()),
        };
        match base.threads.filter(|_| variable == THREADS) {
            Some(count) => Some(replaced(&count.to_string(), key, "-t")),
            None => is_in_command(variable, progress)
                .then(|| replaced("value", key, &format!("the command's {variable}"))),
        }
    }
}

/// A warning for each sweep that [`list`] leaves out.
pub fn replaced_sweeps(recipe: &Recipe, progress: &Progress) -> Vec<String> {
    recipe.sweeps.iter().filter_map(|sweep| sweep.conflict(progress)).collect()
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
    pass.threads = base.threads.or(recipe.threads.filter(|_| !is_in_command(THREADS, progress)));
    pass.interval = recipe.interval.filter(|_| !chosen.interval).unwrap_or(base.interval);
    pass.throttle = base.throttle && recipe.throttle.unwrap_or(filter.is_none());
    pass.sources = recipe.sources.clone().unwrap_or(pass.sources);
    pass.groups = recipe.groups.clone().filter(|_| !chosen.groups).unwrap_or(pass.groups);
    pass.filter = filter.map(Into::into);
    let is_chosen =
        |name: &str| name == THREADS && base.threads.is_some() || is_in_command(name, progress);
    let variables = recipe.environment.iter().filter(|(name, _)| !is_chosen(name));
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
    let is_twice = |pass: &Pass| pass.threads.is_some() && pass.environment.contains_key(THREADS);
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
