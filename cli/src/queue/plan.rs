//! Finds mistakes before a job waits for them, and what the job needs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use perfrig_batch::Launch;
use perfrig_batch::jobs::script::Resources;
use perfrig_batch::jobs::{List, results};
use perfrig_experiment::Input;
use perfrig_host::{Plugins, Request, Warnings};
use perfrig_machine::find_program;
use perfrig_sdk::OsText;

use crate::commands::run::failure;
use crate::output::Failure;

pub struct Plan {
    /// Processes and threads, of the largest passes.
    pub size: (u32, Option<u32>),
    /// The strategy's options that are settled now: the text of a file, or to be left out.
    pub inputs: BTreeMap<String, Option<String>>,
    /// The files that those texts were made from.
    pub origins: BTreeMap<String, Vec<OsText>>,
}

pub fn rehearse(
    request: &mut Request,
    plugins: &Plugins,
    warnings: &Warnings,
) -> Result<Plan, Failure> {
    // The job's MPI may not be loaded here.
    if request.settings.launcher.is_empty() {
        request.settings.launcher = vec!["srun".into()];
    }
    let inform = std::mem::replace(&mut request.inform, |_| {});
    let passes = perfrig_host::dry_run(plugins, request, warnings).map_err(failure)?;
    request.inform = inform;
    let first = perfrig_host::first_answer(plugins, request, warnings).map_err(failure)?;
    let (mut inputs, origins) = first.map(|it| (it.repeat, it.origins)).unwrap_or_default();
    let options = &plugins.strategy(&request.strategy)?.description.options;
    inputs.retain(|name, _| options.iter().any(|it| it.name == *name));
    let processes = passes.iter().map(|it| it.pass.processes).max().unwrap_or(1);
    Ok(Plan {
        size: (processes, passes.iter().filter_map(|it| it.pass.threads).max()),
        inputs,
        origins,
    })
}

/// A module or the template may bring a program that is not in `PATH` here.
pub fn check_program(launch: &Launch, warnings: &Warnings) -> Result<(), Failure> {
    let program = Path::new(launch.program());
    let name = program.display();
    if find_program(launch.program()).is_some() {
        return Ok(());
    }
    if program.is_relative() && program.components().count() > 1 {
        let message =
            format!("{name} is not an executable file; check the name, or build it first");
        return Err(Failure { message, status: if program.exists() { 126 } else { 127 } });
    }
    warnings.warn(&format!("there is no program {name} here; the job must be able to find it"));
    Ok(())
}

fn has_option(resources: &Resources, starts: &[&str]) -> bool {
    resources.options.iter().any(|option| starts.iter().any(|it| option.starts_with(*it)))
}

/// The file that the job's program is to read, as it would here.
pub fn standard_input(resources: &Resources, warnings: &Warnings) -> Option<PathBuf> {
    let input = Input::of_this_process().filter(|_| !has_option(resources, &["--input", "-i"]))?;
    if input.redirection().is_none() && matches!(input, Input::File { size: 1.., .. }) {
        warnings.warn("the job will not get this standard input; give --sbatch=--input=FILE");
    }
    input.redirection().map(Into::into)
}

/// What a run here would take from the shell, and a job does not.
pub fn check_surroundings(resources: &Resources, warnings: &Warnings) {
    let threads = std::env::var("OMP_NUM_THREADS").ok().and_then(|it| it.parse::<u32>().ok());
    let is_sized = resources.threads.is_some()
        || has_option(resources, &["--cpus-per-task", "-c", "--exclusive"]);
    if let Some(count) = threads.filter(|count| *count > 1 && !is_sized) {
        warnings.warn(&format!(
            "OMP_NUM_THREADS is {count}, but the job asks for one CPU for each task; give -t {count}"
        ));
    }
}

/// An `-o` must be free, of results and of a job that is yet to write them.
pub fn check_output(directory: &Path, list: &List) -> Result<(), Failure> {
    perfrig_journal::check_output(directory).map_err(|error| failure(error.into()))?;
    let whole = absolute(directory)?;
    let is_promised = || {
        let jobs = list.look(&[]).map(|it| it.jobs).unwrap_or_default();
        jobs.iter().any(|job| job.directory.as_path() == whole && !job.state.is_over())
    };
    if directory.exists() && (results::is_claimed(directory) || is_promised()) {
        let name = directory.display();
        let message = format!("{name} belongs to another job; choose another directory with -o");
        return Err(Failure { message, status: 125 });
    }
    Ok(())
}

pub fn absolute(path: &Path) -> Result<PathBuf, Failure> {
    let unusable =
        |why| Failure { message: format!("cannot use '{}': {why}", path.display()), status: 2 };
    Ok(std::path::absolute(path).map_err(unusable)?.components().collect())
}
