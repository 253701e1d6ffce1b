//! `run` with a job script instead of a measurement.

use std::path::PathBuf;

use clap::{ArgGroup, ArgMatches, Command};
use perfrig_batch::jobs::script::{OwnScript, Resources};
use perfrig_batch::jobs::script::{parse_name, parse_option, parse_time, quote};
use perfrig_batch::jobs::{NewJob, Order, Source, Warn, check_program};
use perfrig_batch::{Launch, Subject};
use perfrig_host::{Plugins, Request, Warnings, plan_job};

use super::{job_flags, questions};
use crate::commands::jobs;
use crate::output::{self, Failure, failure};

#[derive(clap::Args)]
#[command(next_help_heading = job_flags::QUEUE_HEADING, about = None, long_about = None)]
#[command(group(ArgGroup::new("queued").multiple(true).conflicts_with_all(["dry_run", "in_job"])))]
pub struct Queue {
    /// Write a job script to this new file instead of running
    #[arg(long, value_name = "FILE", group = "queued")]
    script: Option<PathBuf>,

    /// Submit a job script instead of running
    #[arg(long, group = "queued")]
    submit: bool,

    /// Open the job script in $EDITOR first
    #[arg(long, requires = "queued")]
    edit_script: bool,

    /// Show what your job script needs, and submit an adjusted copy; PROGRAM may be left out
    #[arg(long, value_name = "FILE", group = "queued")]
    own_script: Option<PathBuf>,

    /// The lines of your script to measure
    #[arg(long, value_name = "NUMBER,...", value_delimiter = ',', requires = "own_script")]
    launch_line: Vec<usize>,

    /// Submit the adjusted copy without asking
    #[arg(long, requires = "own_script")]
    yes: bool,

    /// The number of nodes
    #[arg(long, value_name = "COUNT", requires = "queued", value_parser = clap::value_parser!(u32).range(1..))]
    nodes: Option<u32>,

    /// The job's time limit, such as 30min, 2h or 1:30:00
    #[arg(long, value_name = "LIMIT", requires = "queued", value_parser = parse_time)]
    time: Option<String>,

    /// The job's partition
    #[arg(long, value_name = "NAME", requires = "queued", value_parser = parse_name)]
    partition: Option<String>,

    /// The account to charge
    #[arg(long, value_name = "NAME", requires = "queued", value_parser = parse_name)]
    account: Option<String>,

    /// Load this module in the job; may be repeated
    #[arg(long = "module", value_name = "NAME", requires = "queued", conflicts_with = "own_script", value_parser = parse_name)]
    modules: Vec<String>,

    /// Any other option of sbatch, such as --sbatch=--mem=4G; may be repeated
    #[arg(long, value_name = "OPTION", requires = "queued", allow_hyphen_values = true, value_parser = parse_option)]
    sbatch: Vec<String>,

    /// For job scripts: if DIR is taken, use DIR.2 and so on; in a job array, DIR/task-N
    #[arg(long, requires = "output")]
    pub in_job: bool,

    /// The whole command line, from which the job's is made.
    #[arg(skip)]
    pub given: ArgMatches,
}

impl Queue {
    pub fn is_wanted(&self) -> bool {
        self.submit || self.script.is_some() || self.own_script.is_some()
    }

    /// The flags, laid over `base`. Modules and options are added to it.
    fn resources(&self, base: Resources) -> Resources {
        Resources {
            nodes: self.nodes,
            time: self.time.clone().or(base.time),
            partition: self.partition.clone().or(base.partition),
            account: self.account.clone().or(base.account),
            modules: [base.modules, self.modules.clone()].concat(),
            options: [base.options, self.sbatch.clone()].concat(),
            ..base
        }
    }

    /// A request without a command gets that of the own script.
    fn source(&self, request: &mut Request, warn: Warn) -> Result<(Source, Resources), Failure> {
        let words = request.words();
        let launch = Launch::parse(&words);
        if let Some(path) = &self.own_script {
            let script = OwnScript::read(path)?;
            let program = launch.program().to_str().filter(|name| !name.is_empty());
            let chosen = match &self.launch_line[..] {
                [] => questions::choose(&script, program)?,
                lines => script.on_lines(lines)?,
            };
            if request.command.is_empty() {
                request.command = chosen[0].words.iter().map(Into::into).collect();
            }
            return Ok((Source::Own { script, chosen }, self.resources(Resources::default())));
        }
        check_program(launch.program().as_ref(), warn)?;
        let (source, site) = Source::of_site()?;
        let name = parse_name(&format!("perfrig-{}", Subject::of(&request.command).name)).ok();
        let resources = Resources { name, ..self.resources(site.with_srun(&words)) };
        Ok((source, resources))
    }

    /// Writes the job script, and submits it if that is asked for. `run` describes the flags.
    pub fn prepare(
        &self,
        run: Command,
        mut request: Request,
        plugins: &Plugins,
        warnings: &Warnings,
    ) -> Result<(), Failure> {
        let warn = &|text: &str| drop(warnings.warn(text));
        let submits = self.submit || self.yes || self.script.is_none();
        let (output, script) = (request.output.clone(), self.script.clone());
        let order = Order { list: jobs::list()?, output, script, submits };
        let is_free = request.output.as_deref().map_or(Ok(()), perfrig_journal::check_output);
        is_free.map_err(failure)?;
        order.check()?;
        let (source, resources) = self.source(&mut request, warn)?;
        let plan = plan_job(plugins, &mut request, self.own_script.as_deref(), warnings);
        let mut job = NewJob::create(order, plan.map_err(failure)?)?;
        let flags = job_flags::of(&self.given, run, plugins, &request.strategy, &job.inputs);
        let is_private = self.given.try_contains_id("private_value").unwrap_or(false);
        let text = job.write_script(&source, resources, &flags, is_private, warn)?;
        if let Source::Own { script, .. } = &source {
            output::say(script.diff(&text, &job.script).trim_end_matches('\n'));
        }

        let edited = if self.edit_script { perfrig_settings::edit(&job.script) } else { Ok(()) };
        let is_changed = || std::fs::read(&job.script).is_ok_and(|saved| saved != text.as_bytes());
        let is_kept = self.edit_script && is_changed() || self.script.is_some() && edited.is_ok();
        if is_kept {
            job.keep();
        }
        edited.map_err(|why| Failure::new(1, format!("{why}; set EDITOR")))?;
        let later = format!("'perfrig jobs submit {}' submits it", quote(&job.script)?);
        if !submits {
            output::error(&format!("wrote {}; {later}", job.script.display()));
            return Ok(());
        }
        let flags =
            [("time", &self.time), ("partition", &self.partition), ("account", &self.account)];
        let chosen = Vec::from_iter(
            flags.iter().filter_map(|(name, value)| value.as_ref().and(Some(*name))),
        );
        let confirmed =
            if self.yes || self.own_script.is_none() { Ok(()) } else { questions::confirm() };
        let submitted = confirmed.and_then(|()| jobs::submit(&job.script, &chosen));
        submitted.map(|()| job.keep()).map_err(|failure| match is_kept {
            true => Failure::new(failure.status, format!("{}; {later}", failure.message)),
            false => failure,
        })
    }
}
