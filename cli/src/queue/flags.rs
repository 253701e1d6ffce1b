//! The flags of `run` that send it to the queue.

use std::path::PathBuf;

use clap::{ArgGroup, ArgMatches};
use perfrig_batch::jobs::script::{Resources, parse_name, parse_option, parse_time};

use crate::commands::jobs::OVERRULING;

#[derive(clap::Args)]
#[command(next_help_heading = "Slurm's queue", about = None, long_about = None)]
#[command(group(ArgGroup::new("queued").multiple(true).conflicts_with_all(["dry_run", "in_job"])))]
pub struct Queue {
    /// Write a job script to this new file instead of running
    #[arg(long, value_name = "FILE", group = "queued")]
    pub(super) script: Option<PathBuf>,

    /// Submit a job script instead of running
    #[arg(long, group = "queued")]
    pub(super) submit: bool,

    /// Open the job script in $EDITOR first
    #[arg(long, requires = "queued")]
    pub(super) edit_script: bool,

    /// Show what your job script needs, and submit an adjusted copy; PROGRAM may be left out
    #[arg(long, value_name = "FILE", group = "queued")]
    pub own_script: Option<PathBuf>,

    /// The lines of your script to measure
    #[arg(long, value_name = "NUMBER,...", value_delimiter = ',', requires = "own_script")]
    pub(super) launch_line: Vec<usize>,

    /// Submit the adjusted copy without asking
    #[arg(long, requires = "own_script")]
    pub(super) yes: bool,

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

    /// Those of sbatch's that a flag is to come before.
    pub(super) fn overruled_variables(&self) -> Vec<&'static str> {
        let flags = OVERRULING.into_iter().zip([&self.time, &self.partition, &self.account]);
        flags.filter(|(_, flag)| flag.is_some()).map(|((variable, _), _)| variable).collect()
    }

    /// The flags, laid over `base`. Modules and options are added to it.
    pub(super) fn resources(&self, base: Resources) -> Resources {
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
}
