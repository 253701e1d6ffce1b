//! What a measurement would do.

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
pub fn first_answer(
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
