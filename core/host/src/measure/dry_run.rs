//! What a measurement would do.

use std::path::Path;

use perfrig_batch::jobs::Plan;
use perfrig_batch::{Size, Subject};
use perfrig_process::Signals;
use perfrig_sdk::{Exit, Next, OsText, Pass, PassSummary};
use serde::Serialize;

use super::strategy::{StrategyDriver, announce};
use super::{Request, Setup, runner};
use crate::{Error, Plugins, Warnings, launch};

/// A strategy that goes by results may never stop without any.
const MOST_QUESTIONS: usize = 100;

#[derive(Serialize)]
pub struct PlannedPass {
    #[serde(flatten)]
    pub pass: Pass,
    /// Without perfrig's own wrapper.
    pub command: Vec<OsText>,
}

/// What the strategy would begin with, asked in earnest, so that it may ask the user in turn.
/// `None` if it failed.
fn first_answer(
    plugins: &Plugins,
    request: &Request,
    warnings: &Warnings,
) -> Result<Option<Next>, Error> {
    let setup = Setup::new(request)?;
    let signals = Signals::catch()?;
    let runner = runner(plugins, request, &setup, &signals);
    let driver = StrategyDriver::new(plugins.strategy(&request.strategy)?, &runner, &setup.subject);
    let next = driver.ask(&runner, &setup.subject, warnings)?;
    Ok(next.inspect(|next| announce(next, warnings, request.inform)))
}

/// The passes, if each succeeded and measured nothing. No file is written.
pub fn dry_run(
    plugins: &Plugins,
    request: &Request,
    warnings: &Warnings,
) -> Result<Vec<PlannedPass>, Error> {
    let setup = Setup::new(request)?;
    let signals = Signals::catch()?;
    let mut runner = runner(plugins, request, &setup, &signals);
    let mut driver =
        StrategyDriver::new(plugins.strategy(&request.strategy)?, &runner, &setup.subject);
    driver.progress.dry_run = true;
    let mut planned = Vec::new();
    for _ in 0..MOST_QUESTIONS {
        let next = driver.ask(&runner, &setup.subject, warnings)?;
        next.as_ref().inspect(|next| announce(next, warnings, request.inform));
        let passes: Vec<Pass> = next.as_ref().map_or_else(
            || driver.fallback().into_iter().collect(),
            |next| next.passes().cloned().collect(),
        );
        runner.sets_processes |= passes.iter().any(|pass| pass.processes > 1);
        let is_last = passes.is_empty() || next.is_none();
        for pass in passes {
            let command = launch::shown(&runner, &setup.subject.launch, &pass)?;
            let mut summary = PassSummary::default();
            (summary.pass, summary.exit) = (pass.clone(), Some(Exit::Code(0)));
            driver.progress.passes.push(summary);
            planned.push(PlannedPass { pass, command });
        }
        if is_last {
            return Ok(planned);
        }
    }
    warnings.warn("the strategy may ask for more or fewer passes, going by what they measure");
    Ok(planned)
}

/// Finds mistakes before a queued job waits for them, and what it needs.
pub fn plan_job(
    plugins: &Plugins,
    request: &mut Request,
    own_script: Option<&Path>,
    warnings: &Warnings,
) -> Result<Plan, Error> {
    // The job's MPI may not be loaded here.
    if request.settings.launcher.is_empty() {
        request.settings.launcher = vec!["srun".into()];
    }
    let inform = std::mem::replace(&mut request.inform, |_| {});
    let passes = dry_run(plugins, request, warnings)?;
    request.inform = inform;
    let mut first = first_answer(plugins, request, warnings)?.unwrap_or_default();
    let Request { strategy, settings, command, .. } = &*request;
    let options = &plugins.strategy(strategy)?.description.options;
    first.repeat.retain(|name, _| options.iter().any(|option| option.name == *name));
    let processes = passes.iter().map(|planned| planned.pass.processes).max().unwrap_or(1);
    let threads = passes.iter().filter_map(|planned| planned.pass.threads).max();
    let default_output = match own_script.and_then(Path::file_stem) {
        // Only the job will know its size.
        Some(script) => format!("perfrig_{}_{strategy}", script.display()),
        None => Subject::of(command).default_output(strategy, processes, threads),
    };
    Ok(Plan {
        command: request.words(),
        strategy: strategy.clone(),
        size: Size { processes, threads },
        chosen_processes: settings.chosen.processes.then_some(settings.base.processes),
        first,
        default_output: default_output.into(),
    })
}
