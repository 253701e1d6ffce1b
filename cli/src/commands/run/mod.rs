mod job_flags;
mod questions;
mod queue;
mod scorep;
mod window;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{Args as _, FromArgMatches};
use perfrig_batch::Launch;
use perfrig_batch::jobs::results;
use perfrig_batch::reproduce::Script;
use perfrig_experiment::Masked;
use perfrig_experiment::privacy::mask_command;
use perfrig_host::{
    Measured, OutputNames, PlannedPass, Plugins, Request, Warnings, measure, measure_as_peer,
};
use perfrig_journal::Peer;
use perfrig_sdk::{Exit, OsText};
use perfrig_settings::{Assignment, parse_interval};

use self::queue::Queue;
use self::scorep::{Freedom, adopt_variables};
use self::window::Window;
use super::report::{Length, conclude};
use crate::builtins::{ALWAYS_MARKERS, DEFAULT_STRATEGY, REGISTER_BACKEND};
use crate::output::{self, Failure, Format, failure, usage};
use crate::setup::{Setup, parse_assignment};

/// Not for users: it is how perfrig starts the wrapper of a rank, and its other helpers.
pub const HELPER_COMMAND: &str = "internal";

/// Measure a program, print a summary and keep the results in a directory
#[derive(clap::Args)]
#[command(
    args_override_self = true,
    override_usage = "perfrig run [OPTIONS] -- <PROGRAM> [ARGS]...\n       perfrig run [OPTIONS] --pid <PID>"
)]
pub struct Args {
    /// How to measure; see the list below
    #[arg(long, value_name = "NAME", default_value = DEFAULT_STRATEGY)]
    strategy: String,

    /// Where to keep the results [default: perfrig_PROGRAM_STRATEGY_PROCESSESxTHREADS]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,

    /// Start this many MPI ranks
    #[arg(short = 'n', long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..=1 << 20))]
    processes: Option<u32>,

    /// Set OMP_NUM_THREADS, and give each rank this many cores
    #[arg(short, long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..=65536))]
    threads: Option<u32>,

    /// Count this group, group file or list of events, as 'counters' takes them; may be repeated; '' names none
    #[arg(short, long = "group", value_name = "GROUP")]
    groups: Vec<String>,

    /// Look for marked regions even if the program's file shows none, as behind a script
    #[arg(short)]
    marker: bool,

    /// Time between samples, from 10ms [default: 1s]
    #[arg(long, value_name = "TIME", env = "PERFRIG_INTERVAL", value_parser = parse_interval)]
    interval: Option<f64>,

    /// What starts the ranks, with its options [default: the mpirun of the program's MPI, or srun]
    #[arg(long, value_name = "COMMAND", env = "PERFRIG_LAUNCHER")]
    launcher: Option<String>,

    /// Measure this process by itself, although srun or mpirun started it as one of several
    #[arg(long)]
    alone: bool,

    /// Count every call of an instrumented program, however much that slows it
    #[arg(long)]
    no_throttle: bool,

    /// Do not measure these functions; may be repeated
    #[arg(long, value_name = "FUNCTION,...")]
    exclude: Vec<String>,

    /// The most call paths for each rank, counted over its threads [default: 2000000; sampled, 500000]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(100..=1_000_000_000))]
    path_limit: Option<u64>,

    #[command(flatten)]
    window: Window,

    #[command(flatten)]
    setup: Setup,

    /// Print the passes instead of running them
    #[arg(long)]
    dry_run: bool,

    /// The form in which --dry-run prints them
    #[arg(long, value_enum, ignore_case = true, requires = "dry_run")]
    format: Option<Format>,

    /// Keep the text of source lines out of report.html
    #[arg(long)]
    no_source: bool,

    /// Print only warnings, and no summary
    #[arg(short, long)]
    quiet: bool,

    /// Print every line of the summary, and not only those that fit one screen
    #[arg(long, env = "PERFRIG_FULL", value_parser = clap::builder::FalseyValueParser::new())]
    full: bool,

    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required_unless_present_any = ["own_script", "pid"], trailing_var_arg = true)]
    command: Vec<OsString>,

    #[command(flatten)]
    pub queue: Queue,

    /// The values of the strategy's flags.
    #[arg(skip)]
    pub assignments: Vec<Assignment>,

    /// Whether the program was run directly, and has put perfrig in its place.
    #[arg(skip)]
    stands_in: bool,
}

pub fn this_perfrig() -> PathBuf {
    std::env::current_exe().unwrap_or("perfrig".into())
}

pub fn helper() -> Vec<OsText> {
    vec![this_perfrig().into(), HELPER_COMMAND.into()]
}

impl Args {
    /// For a caller that wants a measurement, and nothing printed.
    pub fn of_library(words: impl Iterator<Item = OsString>) -> Result<Self, Failure> {
        let command = Self::augment_args(clap::Command::new("run").no_binary_name(true));
        let parsed =
            command.try_get_matches_from(words).and_then(|given| Self::from_arg_matches(&given));
        let args =
            parsed.map_err(|error| usage(error.to_string().lines().next().unwrap_or_default()))?;
        if args.dry_run || args.queue.in_job || args.queue.is_wanted() {
            return Err(usage(
                "--dry-run and the queue's flags are for the command; leave them out",
            ));
        }
        Ok(args)
    }

    /// Finds a flag that `--pid`, `--delay` or `--for` rules out.
    fn refuse_misfits(&self) -> Result<(), Failure> {
        let first = |flags: &[(bool, &'static str)]| Some(flags.iter().find(|flag| flag.0)?.1);
        let to_start = [
            (!self.command.is_empty(), "a command"),
            (self.processes.is_some(), "-n"),
            (self.threads.is_some(), "-t"),
            (self.queue.is_wanted() || self.queue.in_job, "the flags for Slurm's queue"),
        ];
        if let Some(misfit) = first(&to_start).filter(|_| self.window.pid.is_some()) {
            return Err(usage(format!(
                "--pid measures a program that runs already; leave out either --pid or {misfit}"
            )));
        }
        let of_whole_run = [
            (self.marker, "-m"),
            (self.no_throttle, "--no-throttle"),
            (!self.exclude.is_empty(), "--exclude"),
        ];
        match first(&of_whole_run).zip(self.window.first_flag()) {
            Some((misfit, flag)) => Err(usage(format!(
                "calls and marked regions are counted only over a whole run; leave out either \
                 {flag} or {misfit}"
            ))),
            None => Ok(()),
        }
    }

    fn length(&self) -> Length {
        match (self.quiet, self.full) {
            (true, _) => Length::Nothing,
            (false, true) => Length::Full,
            (false, false) => Length::Screen,
        }
    }

    fn freedom(&self) -> Freedom {
        let given = &self.queue.given;
        let has_strategy = given.args_present()
            && given.value_source("strategy") == Some(ValueSource::CommandLine);
        Freedom { strategy: !has_strategy, default_name: self.stands_in }
    }

    /// Returns only if the program cannot take this process's place.
    fn run_unmeasured(&self, why: &str, warnings: &Warnings) -> Failure {
        let command: Vec<OsText> = self.command.iter().map(Into::into).collect();
        failure(perfrig_host::run_unmeasured(&command, self.threads, &why, warnings))
    }

    /// `perfrig` is what `reproduce.sh` calls.
    pub fn request(
        &self,
        perfrig: PathBuf,
        plugins: &Plugins,
        warnings: &Warnings,
    ) -> Result<Request, Failure> {
        self.refuse_misfits()?;
        let (mut given, files) = (self.setup.given(&self.assignments), self.setup.files());
        given.assignments.extend(parse_assignment(ALWAYS_MARKERS).ok().filter(|_| self.marker));
        let mut settings = plugins.settings(given, &files, warnings).map_err(failure)?;
        settings.base.processes = self.processes.unwrap_or(1);
        settings.base.threads = self.threads;
        settings.private =
            plugins.private_values(files, self.output.as_deref().unwrap_or(".".as_ref()));
        settings.private.extend(self.setup.private_value.clone());
        let named: Vec<String> =
            self.groups.iter().filter(|name| !name.is_empty()).cloned().collect();
        settings.chosen.processes = self.processes.is_some();
        settings.chosen.interval |= self.interval.is_some();
        settings.chosen.groups = !named.is_empty();
        let (mut groups, has_registers) =
            (self.groups.clone(), settings.backend.as_deref() == Some(REGISTER_BACKEND));
        if settings.chosen.groups {
            let check = |group: &String| plugins.resolve_group(group, &settings).map(drop);
            named.iter().try_for_each(check).map_err(failure)?;
            settings.base.groups = named;
        } else if has_registers && self.setup.backend.is_none() {
            // `reproduce.sh` gives the backend as a flag, which must not bring CLOCK there either.
            groups = vec![String::new()];
        } else if has_registers && groups.is_empty() {
            // Not for a site's default: every run would keep others from its CPUs' counters.
            settings.base.groups = vec!["CLOCK".into()];
        }
        settings.base.throttle = !self.no_throttle;
        settings.base.exclude = self.exclude.iter().flat_map(|list| split_names(list)).collect();
        settings.path_limit = self.path_limit;
        settings.no_source = self.no_source;
        if let Some(launcher) = &self.launcher {
            settings.launcher = launcher.split_whitespace().map(Into::into).collect();
        }
        let launcher = Vec::from_iter(settings.launcher.iter().map(|word| word.as_os_str().into()));
        if let (None, None, Some(count)) =
            (self.processes, self.window.pid, Launch::processes_by(&launcher, &self.command))
        {
            (settings.base.processes, settings.chosen.processes) = (count, true);
        }
        settings.base.interval = self.interval.unwrap_or(settings.base.interval);
        // In the settings, 1 process stands for no wish, so `-n 1` goes into the launcher's own line.
        let command = match self.processes {
            Some(1) => &Launch::with_one_process(&self.command).map_err(usage)?,
            _ => &self.command,
        };
        let running = self.window.apply(&mut settings)?;
        let command = running.unwrap_or_else(|| command.iter().map(Into::into).collect());
        let (strategy, is_alone) = (self.strategy.clone(), self.alone);
        Ok(Request {
            command: command.clone(),
            strategy: strategy.clone(),
            settings,
            output: self.output.clone(),
            reproduce: Script { perfrig, command, strategy, groups, is_alone },
            inform: if self.quiet { |_| {} } else { output::error },
            helper: helper(),
        })
    }
}

pub fn run(args: Args, plugins: &Plugins, warnings: &Warnings) -> Result<u8, Failure> {
    let peer = Peer::of_this_process()
        .filter(|_| !args.queue.is_wanted() && !args.dry_run && args.window.pid.is_none());
    let refusal = match carry_out(&args, peer, plugins, warnings) {
        Err(refusal @ Failure { status: 2 | 125, .. }) => refusal,
        result => return result,
    };
    // Other ranks would wait in MPI_Init for ever. Those that measure alone cannot be seen.
    let is_awaited = |peer: Peer| match args.alone || !peer.is_matched() {
        true => args.processes <= Some(1) && !Launch::parse(&args.command).has_launcher(),
        false => peer.is_awaited(args.output.as_deref()),
    };
    Err(if peer.is_some_and(is_awaited) {
        args.run_unmeasured(&refusal.message, warnings)
    } else {
        refusal
    })
}

/// Measures a program that has put perfrig in its place. It runs and ends as it would by itself.
pub fn stand_in(
    command: &[OsString],
    plugins: &Plugins,
    warnings: &Warnings,
) -> Result<u8, Failure> {
    let words = ["--quiet".into(), "--".into()].into_iter().chain(command.iter().cloned());
    let result = Args::of_library(words).and_then(|args| {
        carry_out(&Args { stands_in: true, ..args }, Peer::of_this_process(), plugins, warnings)
    });
    let command: Vec<OsText> = command.iter().map(Into::into).collect();
    result.map_err(|refusal| {
        failure(perfrig_host::run_unmeasured(&command, None, &refusal.message, warnings))
    })
}

/// How the program itself ended, even if its results could not be written.
fn own_exit(measured: &Measured, rank: u32) -> Option<Exit> {
    measured.experiment.main()?.ranks.iter().find(|record| record.rank == rank)?.exit
}

fn carry_out(
    args: &Args,
    peer: Option<Peer>,
    plugins: &Plugins,
    warnings: &Warnings,
) -> Result<u8, Failure> {
    let mut request = args.request(this_perfrig(), plugins, warnings)?;
    if args.queue.is_wanted() {
        let flags = Args::augment_args(clap::Command::new("run"));
        return args.queue.prepare(flags, request, plugins, warnings).map(|()| 0);
    }
    let peer = peer.filter(|_| !args.alone);
    let place = adopt_variables(&mut request, args.freedom(), peer.as_ref(), warnings);
    if args.dry_run {
        let passes = perfrig_host::dry_run(plugins, &request, warnings).map_err(failure)?;
        return print_passes(passes, args.format.unwrap_or_default()).map(|()| 0);
    }

    let in_job = args.output.as_deref().filter(|_| args.queue.in_job);
    let Some(peer) = peer.filter(Peer::is_matched) else {
        if let Some(place) = place {
            request.output = Some(place.claim_alone(peer.as_ref(), warnings));
        } else if let Some(peer) = peer {
            request.output =
                peer.own_output(args.output.as_deref().filter(|_| in_job.is_none()), warnings);
        }
        if let Some(directory) = in_job {
            request.output = Some(results::claim(directory).map_err(|why| Failure::new(125, why))?);
        }
        let measured = measure(plugins, &request, warnings).map_err(|error| {
            // With -n, the command as it stands is not what was asked for.
            match error.is_shortage() && args.processes.is_none() && args.window.pid.is_none() {
                true => args.run_unmeasured(&error.to_string(), warnings),
                false => failure(error),
            }
        })?;
        conclude(&measured, plugins, warnings, args.length());
        let exit = own_exit(&measured, 0).filter(|_| args.stands_in);
        return Ok(exit.map_or(measured.status, perfrig_process::end_as));
    };
    place.iter().for_each(|place| place.make_room(Some(&peer)));
    let name = |number| match &place {
        Some(place) => place.name(number),
        None => results::place(in_job.unwrap_or(Path::new("")), number),
    };
    let taken = |path: &Path| match &place {
        Some(place) => place.tell_of(path, warnings),
        None => _ = results::mark(path).err().and_then(|error| warnings.warn(&error.to_string())),
    };
    let places =
        (in_job.is_some() || place.is_some()).then_some(OutputNames { name: &name, taken: &taken });
    let part = measure_as_peer(&peer, plugins, &request, places, warnings).map_err(failure)?;
    let measured =
        part.measured.inspect(|measured| conclude(measured, plugins, warnings, args.length()));
    let exit =
        measured.filter(|_| args.stands_in).and_then(|measured| own_exit(&measured, peer.rank));
    Ok(perfrig_process::end_as(exit.unwrap_or(part.exit)))
}

fn print_passes(mut passes: Vec<PlannedPass>, format: Format) -> Result<(), Failure> {
    Masked::default().apply(passes.iter_mut().map(|planned| &mut planned.pass));
    let (count, mut texts) = (passes.len(), Vec::new());
    for (PlannedPass { pass, command }, number) in passes.iter_mut().zip(1..) {
        *command = mask_command(command.iter().map(OsText::as_os_str));
        texts.push(perfrig_report::describe_pass(
            format!("Pass {number} of {count}"),
            pass,
            command,
        ));
    }
    output::result(format, &passes, &texts.join("\n"))
}

/// At the commas that are not inside a C++ name's brackets.
fn split_names(list: &str) -> Vec<String> {
    let mut depth = 0i32;
    let names = list.split(|character| {
        depth += i32::from("(<".contains(character)) - i32::from(")>".contains(character));
        character == ',' && depth <= 0
    });
    names.map(str::trim).filter(|name| !name.is_empty()).map(Into::into).collect()
}
