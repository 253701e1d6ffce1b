//! The files of a new job: its script, the strategy's inputs, and the directory for its results.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use perfrig_experiment::draft::write_new;
use perfrig_experiment::privacy::{Limit, has_secret, mask_script};
use perfrig_experiment::{Input, input_mode};
use perfrig_sdk::{Next, OsText};
use perfrig_settings::Defaults;

use crate::environment::number;
use crate::jobs::script::{Candidate, OwnScript, Resources, Template, Tracking, quote, quote_all};
use crate::jobs::{Error, JobDefaults, List, Warn, results};
use crate::{Launch, Size};

const SCRIPT_FILE: &str = "job.sh";

/// Where the user wants the job's files.
pub struct Order {
    pub list: List,
    pub output: Option<PathBuf>,
    pub script: Option<PathBuf>,
    /// Whether it is submitted at once, and so needs its directory.
    pub submits: bool,
}

/// What the script is made from.
pub enum Source {
    /// `origins` are the files that the template and the site's options come from.
    Template {
        template: Template,
        origins: Vec<PathBuf>,
    },
    Own {
        script: OwnScript,
        chosen: Vec<Candidate>,
    },
}

impl Source {
    /// The template and the resources that the settings files ask for.
    pub fn of_site() -> Result<(Self, Resources), Error> {
        let mut origins = Defaults::files();
        let site = JobDefaults::load(&origins).map_err(Error::Invalid)?;
        let template = site.template.as_deref().map_or(Ok(Template::default()), Template::read)?;
        let options_in = |file: &PathBuf| JobDefaults::load(std::slice::from_ref(file));
        origins.retain(|file| options_in(file).is_ok_and(|options| options != Default::default()));
        origins.extend(site.template);
        Ok((Self::Template { template, origins }, site.resources))
    }
}

/// What the job is going to measure.
pub struct Plan {
    pub command: Vec<OsString>,
    pub strategy: String,
    /// Of the largest passes.
    pub size: Size,
    /// The number of processes, if the user has given one.
    pub chosen_processes: Option<u32>,
    /// The strategy's first answer, which settles some of its options.
    pub first: Next,
    /// The results' directory, unless the user has named one.
    pub default_output: PathBuf,
}

fn absolute(path: &Path) -> Result<PathBuf, Error> {
    let unusable = |why| Error::Invalid(format!("cannot use '{}': {why}", path.display()));
    Ok(std::path::absolute(path).map_err(unusable)?.components().collect())
}

/// A module or the template may bring a program that is not in `PATH` here.
pub fn check_program(program: &Path, warn: Warn) -> Result<(), Error> {
    if perfrig_machine::find_program(program.as_ref()).is_none() {
        if program.is_relative() && program.components().count() > 1 {
            return Err(Error::NotExecutable(program.into()));
        }
        let name = program.display();
        warn(&format!("there is no program {name} here; the job must be able to find it"));
    }
    Ok(())
}

impl Order {
    /// The script's name must be free, and so must the directory of any job that is yet to write there.
    pub fn check(&self) -> Result<(), Error> {
        if let Some(path) = self.script.as_ref().filter(|path| path.symlink_metadata().is_ok()) {
            return Err(Error::Invalid(format!(
                "--script: {} exists, and perfrig overwrites nothing; name a new file",
                path.display()
            )));
        }
        let Some(directory) = self.output.as_ref().filter(|path| path.exists()) else {
            return Ok(());
        };
        let (whole, jobs) =
            (absolute(directory)?, self.list.jobs(&[], &|_| {}).unwrap_or_default());
        let is_promised =
            jobs.iter().any(|job| job.directory.as_path() == whole && !job.state.is_over());
        let is_taken = is_promised || results::is_claimed(directory);
        if is_taken { Err(Error::Taken(directory.clone())) } else { Ok(()) }
    }
}

/// Its files are removed when it is dropped, unless they are kept.
pub struct NewJob {
    pub script: PathBuf,
    /// The strategy's options that are settled: with a file, or to be left out.
    pub inputs: BTreeMap<String, Option<PathBuf>>,
    tracking: Tracking,
    plan: Plan,
    made: Vec<PathBuf>,
}

impl NewJob {
    /// Makes all but the script.
    pub fn create(order: Order, plan: Plan) -> Result<Self, Error> {
        let directory = match &order.output {
            None if order.submits => results::reserve(&plan.default_output)?,
            None => results::unused(&plan.default_output),
            Some(directory) => directory.clone(),
        };
        let script = order.script.unwrap_or_else(|| results::unused(&directory.join(SCRIPT_FILE)));
        let tracking = Tracking::new(order.list.path, plan.strategy.clone(), absolute(&directory)?);
        let mut job = Self { script, inputs: BTreeMap::new(), tracking, plan, made: Vec::new() };
        if order.submits && (order.output.is_none() || !directory.exists()) {
            fs::create_dir_all(&directory).map_err(perfrig_experiment::Error::write(&directory))?;
            job.made.push(directory);
        }
        for (option, text) in &job.plan.first.repeat {
            let mut file = absolute(&job.script)?.into_os_string();
            file.push(format!(".{option}"));
            let file = results::unused(file.as_ref());
            if let Some(text) = text {
                let origins = job.plan.first.origins.get(option).into_iter().flatten();
                let limit = Limit::of(origins.map(OsText::as_path), &file.with_file_name(""));
                write_new(&file, text, limit.apply(input_mode(option, text)))?;
                job.made.push(file.clone());
            }
            job.inputs.insert(option.clone(), text.as_ref().map(|_| file));
        }
        Ok(job)
    }

    /// Gives the script's text. `flags` are for its `perfrig run`, and `is_private` if one of their
    /// values is.
    pub fn write_script(
        &mut self,
        source: &Source,
        mut resources: Resources,
        flags: &[OsString],
        is_private: bool,
        warn: Warn,
    ) -> Result<String, Error> {
        let Plan { command, size, chosen_processes, .. } = &self.plan;
        let perfrig = std::env::current_exe().unwrap_or("perfrig".into());
        let (tracking, directory) = (self.tracking.lines(&perfrig)?, &self.tracking.directory);
        let start = format!("{} run --in-job -o {}", quote(&perfrig)?, quote(directory)?);
        let mut pieces = vec![start, quote_all(flags)?, "--".into()];
        pieces.retain(|piece| !piece.is_empty());
        resources.threads = size.threads;
        let (text, origins) = match source {
            Source::Own { script, chosen } => {
                resources.tasks = *chosen_processes;
                let copy = script.adjust(&resources, &tracking, chosen, &pieces.join(" "));
                (copy, std::slice::from_ref(&script.path))
            }
            Source::Template { template, origins } => {
                resources.tasks = self.tasks(&resources, warn);
                check_threads(&resources, warn);
                let mut run = format!("{} {}", pieces.join(" \\\n    "), quote_all(command)?);
                if let Some(file) = standard_input(&resources, warn) {
                    run += &format!(" <{}", quote(file)?);
                }
                (
                    template.fill(&resources, &tracking, &absolute(".".as_ref())?, &run)?,
                    &origins[..],
                )
            }
        };
        let has_secret = has_secret(command.iter().map(OsString::as_os_str));
        let limit = match is_private || has_secret || mask_script(&text) != text {
            true => Limit::OWNER_ONLY,
            false => Limit::of(origins, &absolute(&self.script)?.with_file_name("")),
        };
        write_new(&self.script, &text, limit.apply(0o777))?;
        self.made.push(self.script.clone());
        Ok(text)
    }

    /// Without a number from anyone, the allocation decides.
    fn tasks(&self, resources: &Resources, warn: Warn) -> Option<u32> {
        let launch = Launch::parse(&self.plan.command);
        match self.plan.size.processes {
            1 if launch.has_launcher() => launch.processes(),
            1 if resources.nodes > Some(1) => {
                warn("the program will run once, on the first node; for more, give -n");
                None
            }
            processes => Some(processes),
        }
    }

    pub fn keep(&mut self) {
        self.made.clear();
    }
}

impl Drop for NewJob {
    fn drop(&mut self) {
        for path in self.made.iter().rev() {
            let _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
        }
    }
}

/// The file that the job's program is to read, as it would here.
fn standard_input(resources: &Resources, warn: Warn) -> Option<PathBuf> {
    let input = Input::of_this_process().filter(|_| !resources.has_option(&["--input", "-i"]))?;
    if input.redirection().is_none() && matches!(input, Input::File { size: 1.., .. }) {
        warn("the job will not get this standard input; give --sbatch=--input=FILE");
    }
    input.redirection().map(Into::into)
}

/// A run here would take its threads from the shell, and a job does not get their CPUs.
fn check_threads(resources: &Resources, warn: Warn) {
    let is_sized = resources.has_option(&["--cpus-per-task", "-c", "--exclusive"]);
    if let (Some(count @ 2u32..), None, false) =
        (number("OMP_NUM_THREADS"), resources.threads, is_sized)
    {
        warn(&format!(
            "OMP_NUM_THREADS is {count}, but the job asks for one CPU for each task; give -t {count}"
        ));
    }
}
