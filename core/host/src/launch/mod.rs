//! A pass whose ranks a launcher starts, each under a wrapper of its own. They share nothing but
//! the journal directory.

mod wrapper;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::time::Instant;

use perfrig_batch::{Launch, Prepared};
use perfrig_experiment::{Durability, Launcher, Settings, write_file};
use perfrig_sdk::{OsText, Pass};
use serde::{Deserialize, Serialize};

pub use self::wrapper::{end_as, run_rank, run_unmeasured, take_seat};
use crate::pass::Runner;
use crate::process::{Held, Reaper};
use crate::store::Directory;
use crate::{Error, Warnings};

/// All that a wrapper needs to know. A launcher may hand it none of perfrig's environment.
#[derive(Serialize, Deserialize)]
struct Orders {
    number: usize,
    plan: Pass,
    settings: Settings,
    helper: Vec<OsText>,
    plugin_files: Vec<OsText>,
}

fn os_strings(words: &[OsText]) -> Vec<OsString> {
    words.iter().map(|word| word.as_os_str().into()).collect()
}

/// `None` if the pass needs no launcher.
pub fn prepare(
    runner: &Runner,
    launch: &Launch,
    plan: &Pass,
    orders: &Path,
) -> Result<Option<Prepared>, Error> {
    let wrapper =
        [os_strings(runner.helper), vec![crate::assist::RANK.into(), orders.into()]].concat();
    wrapped(runner, launch, plan, &wrapper)
}

/// The command of a pass, as it would be without wrappers.
pub fn shown(runner: &Runner, launch: &Launch, plan: &Pass) -> Result<Vec<OsText>, Error> {
    let launched = wrapped(runner, launch, plan, &[])?
        .map(|it| it.command.into_iter().map(Into::into).collect());
    Ok(launched.unwrap_or_else(|| runner.command.into()))
}

fn wrapped(
    runner: &Runner,
    launch: &Launch,
    plan: &Pass,
    wrapper: &[OsString],
) -> Result<Option<Prepared>, Error> {
    let prepared = launch.prepare(
        (plan.processes, plan.threads),
        runner.sets_processes,
        &os_strings(&runner.settings.launcher),
        wrapper,
    );
    prepared.map_err(|error| Error::Usage(error.to_string()))
}

pub fn run(
    runner: &Runner,
    (number, plan): (usize, &Pass),
    Prepared { command, warning }: Prepared,
    (directory, warnings): (&Directory, &Warnings),
) -> Result<Launcher, Error> {
    let plugin_files =
        runner.plugins.iter().filter_map(|it| it.file.as_ref().map(OsText::from)).collect();
    let (settings, helper) = (runner.settings.clone(), runner.helper.into());
    let orders = Orders { number, plan: plan.clone(), settings, helper, plugin_files };
    let text =
        serde_json::to_vec(&orders).map_err(|it| Error::system("describe the pass")(it.into()))?;
    write_file(&directory.orders(number), &text, 0o600, Durability::Cached)?;
    warning.and_then(|text| warnings.warn(&text));

    let command: Vec<OsText> = command.into_iter().map(Into::into).collect();
    let mut reaper = Reaper::new();
    let held = Held::fork(&command, &environment_of(plan), runner.signals)
        .map_err(Error::system("start a process"))?;
    let (pid, start) = (held.pid, Instant::now());
    let released = runner.release(held, &command);
    let (exit, end) =
        reaper.wait(pid, runner.signals).map_err(Error::system("wait for the launcher"))?;
    released.map(|()| Launcher { command, exit, wall_seconds: (end - start).as_secs_f64() })
}

/// The launcher gets it too, since it may be meant for MPI.
pub fn environment_of(plan: &Pass) -> BTreeMap<String, OsText> {
    let threads = plan.threads.map(|it| ("OMP_NUM_THREADS".into(), it.to_string().into()));
    threads.into_iter().chain(plan.environment.clone()).collect()
}
